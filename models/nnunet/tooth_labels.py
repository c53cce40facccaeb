"""Tells a model's lower teeth apart by four questions, which take far less memory than sixteen labels would."""

import re
from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np

from models.nnunet.structures import words_of

Question: TypeAlias = tuple[Sequence[str], Sequence[str]]  # is the best label among the first, or among the second?

IMPLANT = "implant"
POSITIONS = 8
_NAMES = (
    "central incisor", "lateral incisor", "canine", "first premolar", "second premolar",
    "first molar", "second molar", "third molar|wisdom",
)  # fmt: skip
_BITS = ("bit 0", "bit 1", "bit 2", "bit 3")


def code_of(label: str) -> int | None:
    """The position from the midline, and 8 more on the side that the label calls left."""
    words = words_of(label)
    if fdi := re.search(r"(?<!\d)([34])([1-8])(?!\d)", label):
        return int(fdi[2]) - 1 + POSITIONS * (fdi[1] == "3")
    position = next((at for at, name in enumerate(_NAMES) if re.search(name, " ".join(words))), None)
    if position is None or not {"left", "right"} & set(words):
        return None
    return position + POSITIONS * ("left" in words)


def questions(lower_teeth: Sequence[str], labels: Sequence[str]) -> dict[str, Question]:
    """Empty unless the model has a label for each of the 16 teeth."""
    codes = {label: code for label in lower_teeth if (code := code_of(label)) is not None}
    if len(set(codes.values())) < 2 * POSITIONS:
        return {}
    asked: dict[str, Question] = {
        name: (
            [each for each in codes if codes[each] >> bit & 1],
            [each for each in codes if not codes[each] >> bit & 1],
        )
        for bit, name in enumerate(_BITS)
    }
    if implants := [label for label in labels if IMPLANT in words_of(label)]:
        asked[IMPLANT] = implants, [label for label in labels if label not in implants]
    return asked


def codes_from(answers: Mapping[str, np.ndarray], window: tuple[slice, ...], *, half: int) -> np.ndarray:
    """Each voxel's likeliest tooth, from 0 to 15. Its position from the midline is that modulo POSITIONS."""
    return np.asarray(sum((answers[name][window] > half).view(np.uint8) << bit for bit, name in enumerate(_BITS)))
