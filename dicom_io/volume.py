"""A stack of slices in the patient's space. Patient coordinates are (x, y, z) in mm: left, back, up."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

SPARSE_MM = 4.0


def sparse_step(heights_mm: np.ndarray) -> int:
    """The n for which every nth slice is enough to look a scan over. Of JPEG 2000, only these are always decoded."""
    steps = np.diff(heights_mm)
    step = min(int(SPARSE_MM / np.median(steps)), len(heights_mm) // 8)
    return step if step > 2 and step * steps.max() < 1.1 * SPARSE_MM else 1  # else they are few, or uneven


def about_forty(heights_mm: np.ndarray) -> slice:
    """That many slices or somewhat more, from among the sparse ones where those are enough."""
    step = max(1, len(heights_mm) // 40)
    return slice(None, None, step - step % sparse_step(heights_mm) or step)


@dataclass(frozen=True, eq=False)
class Geometry:
    """Slices may be unevenly spaced, and sheared by a tilted gantry."""

    positions: np.ndarray  # (slice, 3): each first pixel's centre, in order along the normal
    along_row: np.ndarray  # unit vector in which the column index grows
    along_column: np.ndarray  # unit vector in which the row index grows
    row_spacing_mm: float
    column_spacing_mm: float
    rows: int
    columns: int

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.positions), self.rows, self.columns

    @cached_property
    def lattice(self) -> tuple[np.ndarray, ...]:
        """Voxel centres in mm along each index axis; between slices, measured along the normal."""
        heights = (self.positions - self.positions[0]) @ np.cross(self.along_row, self.along_column)
        return heights, np.arange(self.rows) * self.row_spacing_mm, np.arange(self.columns) * self.column_spacing_mm

    @cached_property
    def axes(self) -> np.ndarray:
        """Row i is how far a point moves in the patient for each mm along `lattice[i]`."""
        across_slices = (self.positions[-1] - self.positions[0]) / self.lattice[0][-1]
        return np.array([across_slices, self.along_column, self.along_row])

    @property
    def steps_mm(self) -> np.ndarray:
        return np.diff(self.lattice[0])

    @property
    def spacing_mm(self) -> np.ndarray:
        return np.array([np.median(self.steps_mm), self.row_spacing_mm, self.column_spacing_mm])

    @cached_property
    def voxel_mm3(self) -> np.ndarray:
        """One voxel's volume in each slice."""
        return np.asarray(np.gradient(self.lattice[0]) * self.row_spacing_mm * self.column_spacing_mm)

    @cached_property
    def gaps(self) -> np.ndarray:
        """Indices of the slices after which some are missing.

        Three equal steps in a row are the scanner's choice; a step well over the nearest such is a gap.
        """
        steps = self.steps_mm
        same = np.isclose(steps[1:], steps[:-1], rtol=0.1)
        run_starts = np.flatnonzero(same[1:] & same[:-1])
        regular = np.unique(run_starts[:, None] + np.arange(3))
        if not regular.size:
            return np.flatnonzero(steps > 1.5 * np.median(steps))
        following = np.searchsorted(regular, np.arange(len(steps)))
        before, after = (steps[regular[index.clip(0, len(regular) - 1)]] for index in (following - 1, following))
        return np.flatnonzero(steps > 1.5 * np.maximum(before, after))

    def to_patient(self, indices: np.ndarray) -> np.ndarray:
        """(..., 3) of (slice, row, column) to patient coordinates."""
        offsets = indices * np.array([1.0, self.row_spacing_mm, self.column_spacing_mm])
        offsets[..., 0] = np.interp(indices[..., 0], np.arange(len(self.positions)), self.lattice[0])
        return np.asarray(self.positions[0] + offsets @ self.axes)

    def to_indices(self, points: np.ndarray) -> np.ndarray:
        """Patient coordinates to fractional indices; beyond the stack, to one slice outside it."""
        return self._as_indices((points - self.positions[0]) @ np.linalg.inv(self.axes))

    def grid_indices(self, first_row: np.ndarray, shifts: np.ndarray) -> np.ndarray:
        """As (3, row, column), of a row of points that is moved by each of the shifts. Several times quicker."""
        across, down = (it @ np.linalg.inv(self.axes) for it in (first_row - self.positions[0], shifts))
        planes = np.add(down.T[:, :, None], across.T[:, None], order="C")
        self._as_indices(np.moveaxis(planes, 0, -1))
        return np.asarray(planes, np.float32)

    def _as_indices(self, indices: np.ndarray) -> np.ndarray:
        """In place, from millimetres along the axes."""
        heights = np.pad(self.lattice[0], 1, mode="reflect", reflect_type="odd")
        indices[..., 0] = np.interp(indices[..., 0], heights, np.arange(len(heights)) - 1)
        indices[..., 1] /= self.row_spacing_mm
        indices[..., 2] /= self.column_spacing_mm
        return np.asarray(indices)


@dataclass(frozen=True, eq=False)
class Volume:
    voxels: np.ndarray  # int16 (slice, row, column), rescaled: Hounsfield units on a CT. Reading may decode them
    geometry: Geometry
    thickness_mm: np.ndarray | None = None  # of each slice, as stated, or 0
    placed_slice: int | None = None  # if the file places only this one, and the others may lie on either side of it

    def reversed(self) -> "Volume":
        """With the slices on the other side of the placed one."""
        positions = self.geometry.positions
        geometry = replace(self.geometry, positions=(2 * positions[self.placed_slice or 0] - positions)[::-1])
        return Volume(self.voxels[::-1], geometry, None if self.thickness_mm is None else self.thickness_mm[::-1])
