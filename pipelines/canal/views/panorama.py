"""The curved reformat along the arch, seen from the front: the patient's right is on the picture's left."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
from scipy import ndimage

from pipelines.canal.chart.roots import Body
from pipelines.canal.course import Canal
from pipelines.canal.frame.arch import Arch
from pipelines.canal.measurements import Measured
from pipelines.canal.surroundings import Scene

SLAB_MM = 8.0
PITCH_MM = 0.35
_LAYERS = 7
_BELOW_MM, _ABOVE_MM = 18, 40  # of a canal's lowest point, at the least
_CELL_MM, _LEAN_MM = 2.0, 5.0
_REACH_MM = 16


class Panorama:
    def __init__(self, scene: Scene, arch: Arch, canals: Sequence[Measured], teeth: Iterable[Body]) -> None:
        self._scene, self._arch = scene, arch
        self._held = [*(it.placed.wall[::4] for it in canals), *(it.outline[::8] for it in teeth)]
        levels = np.concatenate([canal.placed.line.height for canal in canals])
        self.heights = np.arange(max(levels.max() + 10, levels.min() + _ABOVE_MM), levels.min() - _BELOW_MM, -PITCH_MM)
        self._along = np.arange(0, self._arch.length_mm, PITCH_MM)
        self.shape = len(self.heights), len(self._along)
        self._canals = [it.placed.canal for it in canals]

    @cached_property
    def greys(self) -> np.ndarray:
        """The mean through the slab; NaN beyond the scan."""
        scene, outward = self._scene, self._arch.outward(self._along)
        sheet = self._arch.points(self._along, self.lean, self.heights[:, None])
        depths = np.linspace(-SLAB_MM / 2, SLAB_MM / 2, _LAYERS)
        order = int(scene.upright.scan.spacing_mm.max() > PITCH_MM)  # finer voxels need no interpolation
        return np.asarray(sum(scene.grey_at(sheet + depth * outward, order=order) for depth in depths) / _LAYERS)

    @cached_property
    def lean(self) -> np.ndarray:
        """How far outward the slab lies at each pixel: it leans with the bone, through the teeth and the canals."""
        along, outward, height = self._arch.places(np.vstack([self._scene.cloud[::2], *self._held]))
        near, size = np.abs(outward) < _REACH_MM, np.array(self.shape)
        cells, where = np.ceil(size * PITCH_MM / _CELL_MM).astype(int), ((self.heights[0] - height)[near], along[near])
        count, total = (
            ndimage.gaussian_filter(
                np.histogram2d(*where, cells, np.outer(size * PITCH_MM, (0, 1)), weights=weights)[0],
                _LEAN_MM / _CELL_MM,
            )
            for weights in (None, outward[near])
        )
        return np.asarray(ndimage.zoom(total / (count + 0.01), size / cells, order=1))

    def place(self, points: np.ndarray) -> np.ndarray:
        """(n, 2) of column and row."""
        along, _, height = self._arch.places(points)
        return np.column_stack([along / PITCH_MM, (self.heights[0] - height) / PITCH_MM])

    @cached_property
    def shadows(self) -> list[np.ndarray]:
        """Over a half where each canal lies, at any depth."""
        return [self._shadow(canal) for canal in self._canals]

    def _shadow(self, canal: Canal) -> np.ndarray:
        columns, rows = self.place(canal.voxels).round().astype(int).clip(0, np.array(self.shape[::-1]) - 1).T
        hit = np.zeros(self.shape, np.float32)
        hit[rows, columns] = 1
        hit = ndimage.maximum_filter(hit, int(np.ceil(canal.voxel_mm / PITCH_MM)))
        return np.asarray(ndimage.gaussian_filter(hit, 0.7))
