"""Reads the ruler in front of the face. The face's size says only which of 1, 2 and 5 mm the ticks are apart."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dicom_io.drawing import Ruler
from pipelines.cephalometry.face_view import FACE_MM, FaceView, Patch
from pipelines.cephalometry.ruler.search import likely_lines
from pipelines.cephalometry.ruler.ticks import find_ticks

# Ticks' gaps in mm, and the fewest pixels that each may span. Finer ticks than the pixels can show alias to wider ones.
_GAPS = {1: 2.5, 2: 3.0, 5: 3.0}
# S-N plus N-Me. The range is well short of 1 to 2, so that only one of those gaps can fit.
_FACE_SIZES_MM = (140, 225)
# Ticks 2.5 mm, 4 mm or a part of an inch apart fit too, and are off by a fifth or more. They make no face of these
# sizes from one of 154 to 208 mm, as in training. No ruler has a gap near 1 mm.
_SURE_SIZES_MM = {1: (148, 214), 2: (167, 192), 5: (167, 192)}
_ENLARGEMENTS = (0.97, 1.18)  # of a header's spacing over the ruler's, if it confirms the gap
_AHEAD_MM, _ABOVE_MM, _BELOW_MM = 130, 120, 40  # how far from nasion and menton to look
_STEP_MM, _SAMPLE_MM, _REACH_MM = 0.2, 0.1, 70
_ACROSS_MM = np.array([-0.3, 0, 0.3])
_SHORTEST_TICK_MM, _LONGEST_TICK_MM = 0.9, 12
_SHORTEST_MM = 12
_LARGEST_ERROR = 0.004
_END_MM = 0.1  # how far a ruler's end or a longer tick may pull the ticks beside it
_AGREEMENT = 0.03
_ONE_RULER_MM = 10


@dataclass(frozen=True, eq=False)
class _Reading:
    ends: np.ndarray
    tick_mm: int
    length_mm: int
    error: float

    @property
    def face_mm(self) -> float:
        return FACE_MM * self.length_mm / math.dist(*self.ends)

    def is_sure(self, stated_face_mm: float | None) -> bool:
        """That its ticks are `tick_mm` apart, and have no gap near that."""
        smallest, largest = _SURE_SIZES_MM[self.tick_mm]
        is_confirmed = _ENLARGEMENTS[0] <= (stated_face_mm or 0) / self.face_mm <= _ENLARGEMENTS[1]
        return is_confirmed or smallest <= self.face_mm <= largest


def read_ruler(view: FaceView, stated_face_mm: float | None = None) -> Ruler | None:
    """None unless it is sure: also if two rulers, or two parts of one, disagree.

    `stated_face_mm` is S-N plus N-Me by the header's spacing, whether or not that allows for magnification.
    """
    readings = _readings(view)
    if not any(reading.is_sure(stated_face_mm) for reading in readings):
        return None
    # The ruler on the nose rest lies in the midline. One that the device draws is further out, and may be a little off.
    nearest = min(reading.ends[:, 0].min() for reading in readings)
    on_it = [reading for reading in readings if reading.ends[:, 0].min() < nearest + _ONE_RULER_MM]
    best = min(on_it, key=lambda reading: reading.error + _END_MM / reading.length_mm)
    if not all(math.isclose(reading.face_mm, best.face_mm, rel_tol=_AGREEMENT) for reading in readings):
        return None
    start, end = ((x, y) for x, y in view.stored(best.ends).round(2).tolist())
    return Ruler(start, end, float(best.length_mm), float(best.tick_mm))


def _readings(view: FaceView) -> list[_Reading]:
    nasion, menton = view.landmarks["N"], view.landmarks["Me"]
    profile = np.array([nasion, view.landmarks["Pn"], view.landmarks["PogS"]])
    low = np.array([profile[:, 0].min(), nasion[1] - _ABOVE_MM])
    patch = view.patch(low, np.array([nasion[0] + _AHEAD_MM, menton[1] + _BELOW_MM]), _STEP_MM)

    def is_in_front(places: np.ndarray) -> np.ndarray:
        """Teeth, braces and the chain of a necklace are evenly spaced too."""
        return np.asarray(places[..., 0] > np.interp(places[..., 1], profile[:, 1], profile[:, 0]))

    if patch is None:
        return []
    for lying in (False, True):
        lines = list(likely_lines(patch, is_in_front, lying=lying))
        if lines and (readings := [it for it in _along(patch, lines, view.pixel_mm) if is_in_front(it.ends).all()]):
            return readings
    return []


def _along(patch: Patch, lines: list[tuple[np.ndarray, np.ndarray]], pixel_mm: float) -> Iterator[_Reading]:
    places, directions = np.stack(lines, 1)
    starts, normals = places - _REACH_MM * directions, directions[:, None, ::-1] * (1, -1)
    samples = starts[:, None] + np.arange(0, 2 * _REACH_MM, _SAMPLE_MM)[:, None] * directions[:, None]
    greys = patch.at(samples + _ACROSS_MM[:, None, None, None] * normals).mean(0)
    for tick_mm, fewest_pixels in _GAPS.items():
        for line, ticks in find_ticks(greys, tick_mm / _SAMPLE_MM):
            ends = starts[line] + np.outer([ticks.first, ticks.last], directions[line]) * _SAMPLE_MM
            reading = _Reading(ends, tick_mm, tick_mm * (ticks.count - 1), ticks.error)
            if (
                _FACE_SIZES_MM[0] <= reading.face_mm <= _FACE_SIZES_MM[1]
                and reading.length_mm >= _SHORTEST_MM
                and ticks.error <= _LARGEST_ERROR
                and ticks.gap * _SAMPLE_MM >= fewest_pixels * pixel_mm
                and _has_ticks_shape(patch, ends, ticks.count, pixel_mm)
            ):
                yield reading


def _has_ticks_shape(patch: Patch, ends: np.ndarray, count: int, pixel_mm: float) -> bool:
    """Longer than the steps of a slanted edge's pixels, and shorter than a grid's stripes or lines of text."""
    along = ends[1] - ends[0]
    normal = np.array([along[1], -along[0]]) / np.linalg.norm(along)
    shares = np.linspace(0, 1, 8 * (count - 1), endpoint=False)
    least_mm = max(_SHORTEST_TICK_MM, 2.5 * pixel_mm)
    offsets = np.append(least_mm * np.linspace(-1.5, 1.5, 13), (-_LONGEST_TICK_MM, _LONGEST_TICK_MM))
    greys = patch.at(ends[0] + shares[:, None] * along + offsets[:, None, None] * normal)
    waves = (greys - greys.mean(1, keepdims=True)) * np.hanning(len(shares)) @ np.exp(2j * np.pi * shares * (count - 1))
    near, far = waves[:-2], np.abs(waves[-2:])
    strongest = near[np.abs(near).argmax()]
    in_step = np.count_nonzero((near / strongest).real > 0.4)
    return bool(in_step >= 4 and far.max() < 0.3 * abs(strongest))
