"""Finds the jaw and the rough course of its canals, then runs the fine networks only where those lie."""

from dataclasses import replace

import numpy as np

from models.arrays import HOST
from models.preprocessing.cbct import ConeBeamPreprocessing
from models.preprocessing.ct import Scan
from models.resampling import Box, Lattice, crop
from models.runtimes.base import Model
from models.sliding_window import tent_over
from pipelines.canal.canal_map import CanalMap
from pipelines.canal.regions import canal_regions, positions
from pipelines.canal.teeth.instances import separate
from pipelines.canal.teeth.network import TIP_ERROR_MM, map_dentition
from pipelines.canal.teeth.numbering import with_teeth
from pipelines.canal.teeth.outputs import NETWORK
from pipelines.geometry.fields import Field
from pipelines.geometry.finder import Overview

_GLANCE_MM = 3.0
_AROUND_HEAD_MM = 15
_LEAST_JAW_MM3 = 1500
_WORTH_A_LOOK = 0.25
_SNAP_VOXELS = 4  # patches lie on a grid, so that a rounding error in one network seldom moves those of the next
_RIM_VOXELS = 10  # a patch sees too little round what lies this near its faces
_MOST_PATCHES = 40  # in one region; a whole canal takes about six


def segment(scan: Scan, model: Model) -> CanalMap | None:
    """None if no mandible is found."""
    return segment_from(overview) if (overview := overview_of(scan, model)) else None


def overview_of(scan: Scan, model: Model) -> Overview | None:
    """None if the scan is empty."""
    preprocessing = model.bundle.preprocessing(ConeBeamPreprocessing)
    scan = scan.on(model.runtime.device)
    whole = Box.covering(scan.lattice)
    levels = preprocessing.levels(scan, whole)
    head = scan.extent_over(sum(levels) / 2, every_mm=_GLANCE_MM)
    if head is None:
        return None
    lattice = whole.lattice_at(preprocessing.finder_spacing_mm)
    lattice = crop(lattice, head.padded(_AROUND_HEAD_MM).window(lattice))
    return Overview(model, scan, preprocessing.sample(scan, lattice, levels), lattice, preprocessing.limits[0])


def segment_from(overview: Overview) -> CanalMap | None:
    scan, model, lattice = overview.scan, overview.model, overview.lattice
    preprocessing, (jaw, rough) = model.bundle.preprocessing(ConeBeamPreprocessing), overview.probabilities
    if np.count_nonzero(jaw > 0.5) * preprocessing.finder_spacing_mm**3 < _LEAST_JAW_MM3:
        return None
    regions = canal_regions(rough > _WORTH_A_LOOK, lattice, preprocessing.canal_margin_mm)
    canals, found = scan.device.both(
        lambda: tuple(_follow(scan, model, region, course) for region, course in regions),
        lambda: _jaw_and_teeth(scan, model, Field(jaw, lattice)),
    )
    return replace(found, canals=canals)


def _jaw_and_teeth(scan: Scan, model: Model, rough_jaw: Field) -> CanalMap:
    if NETWORK not in model.networks:
        return CanalMap(rough_jaw, ())
    seen = map_dentition(scan, model, rough_jaw)
    return with_teeth(CanalMap(Field(seen.jaw, seen.lattice), (), tip_error_mm=TIP_ERROR_MM), separate(seen))


def _follow(scan: Scan, model: Model, region: Box, course: np.ndarray) -> Field:
    """Patches cover the rough course, and then whatever canal they themselves show beyond it."""
    preprocessing, device = model.bundle.preprocessing(ConeBeamPreprocessing), scan.device
    size = np.array(model.bundle.manifest.networks["segmenter"].input_shape)
    region = region.at_least((size + 1) * preprocessing.spacing_mm)
    origin, step = Box.covering(scan.lattice).low, _SNAP_VOXELS * preprocessing.spacing_mm
    first, last = np.ceil((region.low - origin) / step), np.floor((region.high - origin) / step)
    last = np.maximum(last, first + size // _SNAP_VOXELS)
    region = Box(origin + first * step, origin + last * step)
    lattice = region.lattice(tuple(((last - first) * _SNAP_VOXELS).astype(int)))
    shape, levels = np.array([len(axis) for axis in lattice]), preprocessing.levels(scan, region)
    wanted = ((course - [axis[0] for axis in lattice]) / preprocessing.spacing_mm).round().astype(int)
    patches: list[tuple[np.ndarray, np.ndarray]] = []
    while len(wanted) and len(patches) < _MOST_PATCHES:
        corner = _corner_for(wanted, size).clip(0, shape - size)
        patch = crop(lattice, _window(corner, size))
        inputs = device.zeros((4, *size))
        inputs[0] = preprocessing.sample(scan, patch, levels)
        for channel, place in enumerate(positions(patch, region), 1):
            inputs[channel] = device.upload(place)
        probability = device.download(model.probabilities("segmenter", inputs)[0])
        patches.append((corner, probability))
        wanted = np.vstack([wanted, corner + 2 * np.argwhere(probability[::2, ::2, ::2] > 0.5)])
        for done, _ in patches:
            clear = ((wanted >= done + _RIM_VOXELS) | (done == 0)) & (
                (wanted < done + size - _RIM_VOXELS) | (done + size == shape)
            )
            wanted = wanted[~clear.all(1)]
    return _blended(patches, size, lattice)


def _corner_for(wanted: np.ndarray, size: np.ndarray) -> np.ndarray:
    """A patch that holds the foremost point, and as many of its neighbours as fit."""
    reach = size - 2 * _RIM_VOXELS - 2 - _SNAP_VOXELS
    near = wanted[np.argsort(np.abs(wanted - wanted[wanted[:, 1].argmin()]).max(1), kind="stable")]
    lows, highs = np.minimum.accumulate(near), np.maximum.accumulate(near)
    last = np.count_nonzero((highs - lows <= reach).all(1)) - 1
    return np.asarray(((lows[last] + highs[last] + 1 - size) // 2 + _SNAP_VOXELS // 2) // _SNAP_VOXELS * _SNAP_VOXELS)


def _window(corner: np.ndarray, size: np.ndarray) -> tuple[slice, ...]:
    return tuple(map(slice, corner, corner + size))


def _blended(patches: list[tuple[np.ndarray, np.ndarray]], size: np.ndarray, lattice: Lattice) -> Field:
    first = np.min([corner for corner, _ in patches], 0)
    shape = np.max([corner for corner, _ in patches], 0) + size - first
    total, weight = np.zeros((2, *shape), np.float32)
    tent = tent_over(tuple(size), HOST)
    for corner, probability in patches:
        total[_window(corner - first, size)] += probability * tent
        weight[_window(corner - first, size)] += tent
    return Field(np.divide(total, weight, out=total, where=weight > 0), crop(lattice, _window(first, shape)))
