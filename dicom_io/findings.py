"""What a pipeline returns, and what it is told about a series. Plain values, with no DICOM encoding."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np


class Code(NamedTuple):
    value: str
    scheme: str
    meaning: str


@dataclass(frozen=True)
class SeriesFacts:
    """What the headers say, for deciding whether a series is worth decoding."""

    sop_class_name: str
    is_ct_image: bool
    is_own_result: bool
    image_type: frozenset[str]  # the values that every image has
    maker: str  # manufacturer and model
    description: str  # of the series and its protocol


@dataclass(frozen=True, eq=False)
class Segment:
    label: str
    anatomy: Code
    colour: tuple[int, int, int]
    window: tuple[slice, ...]  # where `mask` lies in the source volume
    mask: np.ndarray
    volume_mm3: float


@dataclass(frozen=True, eq=False)
class Findings:
    title: str
    segments: tuple[Segment, ...]  # they never overlap, and none is empty
    caveats: tuple[str, ...]
    confidence: float
    more_may_arrive: bool  # the series looks unfinished, so publishing should wait longer


@dataclass(frozen=True)
class Declined:
    """No result: the series is not ours (skipped), or no result from it could be trusted (refused)."""

    status: Literal["skipped", "refused"]
    reason: str
    more_may_arrive: bool = False
