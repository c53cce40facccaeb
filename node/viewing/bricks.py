"""A volume in a nameless file, laid out in cubes, so that a plane of any slant touches a small part of it.

The process then holds little, however large the scan is, and the system caches as much as it has room for.
"""

import mmap
from pathlib import Path
from tempfile import TemporaryFile
from typing import TypeAlias

import numpy as np

_Sides: TypeAlias = tuple[np.ndarray, np.ndarray]

_EDGE = 32  # voxels; a cube of 16-bit ones is as much as Linux maps at one page fault


class Bricks:
    def __init__(self, values: np.ndarray, folder: Path) -> None:
        self._shape = values.shape
        _, rows, columns = counts = [-(-count // _EDGE) for count in values.shape]
        layer = np.zeros((_EDGE, rows * _EDGE, columns * _EDGE), values.dtype)
        # Each run of a cube's width counts as one item, which NumPy moves several times quicker.
        runs = layer.view(f"V{_EDGE * values.itemsize}").reshape(_EDGE, rows, _EDGE, columns).transpose(1, 3, 0, 2)
        cubes = np.empty(runs.shape, runs.dtype)
        with TemporaryFile(dir=folder) as file:
            for start in range(0, len(values), _EDGE):
                part = values[start : start + _EDGE]
                layer[: len(part), : part.shape[1], : part.shape[2]] = part
                cubes[:] = runs
                # Cube by cube: Linux may cache a longer write in pieces of 2 MB, and maps each piece whole.
                file.writelines(cubes.reshape(rows * columns, -1).view(np.uint8))
            file.flush()
            self._mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        self._values = np.frombuffer(self._mapped, values.dtype)
        # A voxel's place in the file is the sum of one offset for each axis. The last is repeated, for its neighbour.
        self._offsets = []
        for axis, count in enumerate(values.shape):
            brick, within = np.divmod(np.arange(count + 1).clip(max=count - 1), _EDGE)
            self._offsets.append(brick * _EDGE**3 * int(np.prod(counts[axis + 1 :])) + within * _EDGE ** (2 - axis))

    def at(self, indices: np.ndarray) -> np.ndarray:
        """Interpolated linearly at (3, n) indices; NaN beyond the outermost voxels."""
        is_beyond, sides, shares = np.zeros(indices.shape[1], bool), [], []
        for along, offsets, count in zip(indices, self._offsets, self._shape, strict=True):
            within = along.clip(0, count - 1)
            is_beyond |= np.abs(along - within) > 0.5
            whole = np.floor(within)
            lower = whole.astype(np.intp)
            sides.append((offsets.take(lower, mode="clip"), offsets[1:].take(lower, mode="clip")))
            shares.append(np.subtract(within, whole, out=within))

        low, high = (self._blended(side, sides[1:], shares[1:]) for side in sides[0])
        values = _mixed(low, high, shares[0])
        values[is_beyond] = np.nan
        return values

    def _blended(self, places: np.ndarray, sides: list[_Sides], shares: list[np.ndarray]) -> np.ndarray:
        """No closure: one that calls itself would keep each image's arrays until the next garbage collection."""
        if not sides:
            return np.asarray(self._values.take(places, mode="clip"), np.float32)
        low, high = (self._blended(places + side, sides[1:], shares[1:]) for side in sides[0])
        return _mixed(low, high, shares[0])

    def let_go(self) -> None:
        """Of the pages that have been read."""
        self._mapped.madvise(mmap.MADV_DONTNEED)


def _mixed(low: np.ndarray, high: np.ndarray, share: np.ndarray) -> np.ndarray:
    """In the place of `high`."""
    high -= low
    high *= share
    high += low
    return high
