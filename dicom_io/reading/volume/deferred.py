"""Voxels whose slices are decoded when they are first read. Most of a head CT lies away from the jaw."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

_WHOLE_AXES = (slice(None), slice(None, None, -1))


@dataclass(frozen=True, eq=False, repr=False)
class DeferredVoxels(NDArrayOperatorsMixin):
    """Stands in for the array, and never hands out a voxel that has not been decoded.

    Turning and flipping it decode nothing, an index decodes the slices that it touches, and any other use decodes all.
    """

    _values: np.ndarray
    _numbers: np.ndarray  # of each voxel's slice
    _waiting: Collection[int]  # the numbers of the slices that are not decoded yet
    _decode: Callable[[Sequence[int]], None]

    @classmethod
    def of(cls, values: np.ndarray, waiting: Collection[int], decode: Callable[[Sequence[int]], None]) -> np.ndarray:
        numbers = np.broadcast_to(np.arange(len(values), dtype=np.int32)[:, None, None], values.shape)
        return cast(np.ndarray, cls(values, numbers, waiting, decode))

    def __getitem__(self, key: Any) -> Any:
        parts, numbers = key if isinstance(key, tuple) else (key,), self._numbers[key]
        if all(isinstance(part, slice) and part in _WHOLE_AXES for part in parts):
            return replace(self, _values=self._values[key], _numbers=numbers)
        if self._waiting and numbers.size:
            once = tuple(slice(None if stride else 1) for stride in numbers.strides)
            self._decode(np.unique(numbers[once]).tolist())
        return self._values[key]

    def transpose(self, *axes: Any) -> "DeferredVoxels":
        return replace(self, _values=self._values.transpose(*axes), _numbers=self._numbers.transpose(*axes))

    def __len__(self) -> int:
        return len(self._values)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self[...], dtype, copy=copy)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # among them, NumPy's ways to the bare memory
            raise AttributeError(name)
        return getattr(self._values if name in ("shape", "ndim", "size", "dtype") else self[...], name)
