"""Segments as smooth fields on an even grid in patient space, and shaded views of them."""

from collections.abc import Sequence

import numpy as np
from PIL import Image
from scipy import ndimage

from dicom_io.findings import Segment
from dicom_io.volume import Geometry
from models.resampling import Box, crop, resample

_PITCH_MM = 0.9
_LEVEL = 0.45  # a little under a half, so that smoothing does not eat thin bone
_RAY_STEP_MM = 0.7
_RAYS_PER_PIXEL = 0.65  # along each side; the view is enlarged afterwards, which also softens its edges
_PROBES = np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]])  # four samples give a gradient


class Solid:
    def __init__(self, segments: Sequence[Segment], geometry: Geometry) -> None:
        self._segments, self._axes = segments, geometry.axes
        lattices = [crop(geometry.lattice, segment.window) for segment in segments]
        box = Box.covering(lattices[0])
        for lattice in lattices[1:]:
            box = box.union(Box.covering(lattice))
        grid = box.padded(3 * _PITCH_MM).lattice_at(_PITCH_MM)
        self._origin = geometry.positions[0] + np.array([axis[0] for axis in grid]) @ self._axes
        self._to_indices = np.linalg.inv(self._axes * _PITCH_MM).T
        self._shares = [
            resample(segment.mask, lattice, grid) for segment, lattice in zip(segments, lattices, strict=True)
        ]
        smoothing = np.maximum(0.5 * geometry.spacing_mm, 0.6) / _PITCH_MM
        self._field = ndimage.gaussian_filter(sum(self._shares), smoothing, truncate=2.5)
        inside = self._field > _LEVEL
        core = inside.copy()
        for axis in range(3):
            core &= np.roll(inside, 1, axis) & np.roll(inside, -1, axis)
        shell = np.column_stack(np.unravel_index(np.flatnonzero(inside & ~core), inside.shape))
        self.surface_points = self._origin + shell * _PITCH_MM @ self._axes

    def _at(self, field: np.ndarray, points: np.ndarray) -> np.ndarray:
        indices = self._to_indices @ (points - self._origin).T
        return np.asarray(ndimage.map_coordinates(field, indices, order=1, prefilter=False))

    def render(self, camera: np.ndarray, panel: tuple[int, int], background: tuple[int, int, int]) -> np.ndarray:
        """`camera` holds the patient directions of the picture's right, its down, and the line of sight."""
        width, height = size = [round(count * _RAYS_PER_PIXEL) for count in panel]
        seen = self.surface_points @ camera.T
        middle = (seen.min(0) + seen.max(0)) / 2
        mm_per_pixel = max((np.ptp(seen[:, :2], axis=0) / size).max() * 1.16, 0.1)
        spots = ((seen - middle)[:, :2] / mm_per_pixel + np.array(size) / 2).astype(int)

        # Splatting the surface gives each ray a start just short of it; rays then need only a few steps.
        nearest, furthest = np.full((height, width), np.inf), np.full((height, width), -np.inf)
        np.maximum.at(furthest, (spots[:, 1], spots[:, 0]), seen[:, 2])
        np.minimum.at(nearest, (spots[:, 1], spots[:, 0]), seen[:, 2])
        footprint = 2 * int(np.ceil(_PITCH_MM / mm_per_pixel)) + 1
        nearest = ndimage.minimum_filter(nearest, footprint)
        rows, columns = np.nonzero(np.isfinite(nearest))
        across = (np.stack([columns, rows], 1) + 0.5 - np.array(size) / 2) * mm_per_pixel + middle[:2]
        points = np.column_stack([across, nearest[rows, columns] - 2 * _RAY_STEP_MM]) @ camera
        hit = self._march(points, camera[2], ndimage.maximum_filter(furthest, footprint)[rows, columns])
        points, rows, columns = points[hit], rows[hit], columns[hit]

        slope = sum(np.outer(self._at(self._field, points + 0.5 * probe @ camera), probe) for probe in _PROBES)
        inward = slope / (np.linalg.norm(slope, axis=1, keepdims=True) + 1e-9)
        light = np.clip(inward @ np.array([0.35, 0.5, 0.79]), 0, 1)
        depth = (points @ camera[2] - seen[:, 2].min()) / (np.ptp(seen[:, 2]) + 1e-9)
        shade = (0.22 + 0.62 * light + 0.2 * inward[:, 2].clip(0)) * (1 - 0.3 * depth)
        owners = np.argmax([self._at(share, points + 0.5 * inward @ camera) for share in self._shares], 0)
        tints = 0.55 * np.array([segment.colour for segment in self._segments]) + 0.45 * 255
        picture = np.full((height, width, 3), background, np.uint8)
        picture[rows, columns] = (tints[owners] * shade[:, None] + 35 * light[:, None] ** 24).clip(0, 255)
        return np.asarray(Image.fromarray(picture).resize(panel, Image.Resampling.BICUBIC))

    def _march(self, points: np.ndarray, sight: np.ndarray, last_depths: np.ndarray) -> np.ndarray:
        """Moves each point along the line of sight onto the surface, and says which ones met it."""
        hit, flying = np.zeros(len(points), bool), np.arange(len(points))
        before = np.zeros(len(points), np.float32)
        while flying.size:
            step = np.where(before > 0.02, _RAY_STEP_MM, 3 * _RAY_STEP_MM)
            points[flying] += step[:, None] * sight
            now = self._at(self._field, points[flying])
            arrived = now > _LEVEL
            overshoot = step[arrived] * (now[arrived] - _LEVEL) / (now[arrived] - before[arrived])
            points[flying[arrived]] -= overshoot[:, None] * sight
            hit[flying[arrived]] = True
            going_on = ~arrived & (points[flying] @ sight < last_depths[flying] + _PITCH_MM)
            flying, before = flying[going_on], now[going_on]
        return hit
