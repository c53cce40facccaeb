"""The reference case that a runtime must reproduce before it may serve."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from models.errors import ModelError

if TYPE_CHECKING:  # `make gpu-check` runs without pydantic
    from models.bundle import Bundle

RELATIVE_TOLERANCE = 0.01  # of the logits, in root mean square; bf16 uses about a quarter of it
DECIDED_LOGIT = 0.5  # a voxel at least this far from the threshold must fall on the same side
# An nnU-Net has no threshold: its largest logit wins. Each of its many norms also magnifies the rounding before it.
IMPORTED_TOLERANCE = 0.03
IMPORTED_CHANGED_SHARE = 0.001
_STRIDE = 3  # every third voxel is stored, which keeps the file small


def expand(image: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    nearest: tuple[Any, ...] = (..., *np.ix_(*(np.arange(count) // _STRIDE for count in shape)))
    return np.asarray(image[nearest], np.float32)


def _thin(values: np.ndarray, axes: int) -> np.ndarray:
    every_third: tuple[Any, ...] = (..., *[slice(None, None, _STRIDE)] * axes)
    return np.asarray(values[every_third])


def write_reference(path: Path, cases: Mapping[str, tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]]) -> None:
    """`cases` gives, for each network's name, an input with channels first, and the network in fp32."""
    arrays: dict[str, np.ndarray] = {}
    for name, (image, network) in cases.items():
        arrays[f"{name}.image"] = stored = _thin(image, image.ndim - 1).astype(np.float16)
        arrays[f"{name}.logits"] = _thin(network(expand(stored, image.shape[1:])), image.ndim - 1).astype(np.float16)
    np.savez_compressed(path, allow_pickle=False, **arrays)


def check_reference(bundle: "Bundle", name: str, network: Callable[[np.ndarray], np.ndarray]) -> None:
    with np.load(bundle.folder / bundle.manifest.reference.name) as stored:
        image, expected = stored[f"{name}.image"], stored[f"{name}.logits"].astype(np.float32)
    shape = bundle.manifest.networks[name].input_shape
    logits = _thin(network(expand(image, shape)), len(shape))
    error = np.linalg.norm(logits - expected) / np.linalg.norm(expected)
    if bundle.manifest.imported:
        best, second = np.sort(expected, 0)[:-3:-1]
        changed = (logits.argmax(0) != expected.argmax(0)) & (best - second > DECIDED_LOGIT)
        tolerance, most_changed = IMPORTED_TOLERANCE, IMPORTED_CHANGED_SHARE * changed.size
    else:
        changed = (logits * expected < 0) & (np.abs(expected) > DECIDED_LOGIT)
        tolerance, most_changed = RELATIVE_TOLERANCE, 0
    if changed.sum() > most_changed or not error <= tolerance:  # written so that NaN fails
        raise ModelError(
            f"the {name} did not reproduce the bundle's reference case: error {error:.1%} "
            f"(limit {tolerance:.0%}), {changed.sum()} voxels on the wrong side"
        )
