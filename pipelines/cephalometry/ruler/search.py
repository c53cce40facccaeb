"""Where a ruler may lie: straight lines along which the greys keep going up and down."""

from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from pipelines.cephalometry.face_view import Patch

_CELL = (10, 2)  # pixels along and across the lines, over which the ripple is averaged
_SLANTS = np.radians([0, *(side * angle for angle in (1, 2, 3.5, *range(5, 46, 2)) for side in (1, -1))])
_SLANTS_AT_ONCE = 7  # more would outgrow the cache
_LENGTHS_MM = (14, 40)
_APART_MM, _CROSSING_MM = 1.0, 8.0  # from a line that was tried: any other, and one at another slant
_LEAST_RIPPLE = 0.1
_MOST_LINES = 10


def likely_lines(
    patch: Patch, is_allowed: Callable[[np.ndarray], np.ndarray], *, lying: bool
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """A place on each and its direction, the likeliest first. They are within 45 degrees of standing, or of lying."""
    order = slice(None, None, -1 if lying else 1)
    ripple = _ripple(patch.greys.T if lying else patch.greys)
    if not ripple.size:
        return
    rows, columns = np.indices(ripple.shape)
    cell_mm = np.array(_CELL[::-1]) * patch.step_mm
    places = patch.origin + ((np.stack([columns, rows], 2) + 0.5) * cell_mm - patch.step_mm / 2)[..., order]
    ripple *= is_allowed(places)

    best, slants = _line_scores(ripple, cell_mm[1])
    is_likely = best >= _LEAST_RIPPLE
    best, slants, places = best[is_likely], slants[is_likely], places[is_likely]
    for _ in range(_MOST_LINES):
        if not best.any():
            return
        at = best.argmax()
        direction = np.array([np.sin(slants[at]), np.cos(slants[at])])[order]
        yield places[at], direction
        aside = np.abs((places - places[at]) @ (direction[1], -direction[0]))
        is_crossing = (aside < _CROSSING_MM) & (np.abs(slants - slants[at]) > 0.1)
        best[(aside < _APART_MM) | is_crossing] = 0


def _line_scores(ripple: np.ndarray, row_mm: float) -> tuple[np.ndarray, np.ndarray]:
    """For each cell, the mean ripple along the best line through it, and that line's slant."""
    best, slants = np.zeros((2, *ripple.shape), np.float32)
    rows, columns = ripple.shape
    reaches = [round(mm / row_mm / 2) for mm in _LENGTHS_MM]
    margin = max(reaches) + 1
    middle = np.arange(rows) + margin
    for group in np.array_split(_SLANTS, len(_SLANTS) // _SLANTS_AT_ONCE):
        # Sheared so that each slant's lines are columns, and laid side by side.
        shifts = np.rint(np.arange(rows) * np.tan(group)[:, None] * _CELL[0] / _CELL[1]).astype(int)
        widths = columns + np.ptp(shifts, axis=1)
        starts = (widths.cumsum() - widths + shifts.max(1))[:, None] - shifts
        sums = np.zeros((rows + 2 * margin, widths.sum()), np.float32)
        lines = sliding_window_view(sums, columns, 1, writeable=True)
        lines[middle, starts] = ripple
        for above, row in pairwise(sums):  # several times as fast as `cumsum` down the rows
            row += above
        for slant, own in zip(group, starts, strict=True):
            short, long = ((lines[middle + n, own] - lines[middle - n - 1, own]) / (2 * n + 1) for n in reaches)
            short += long
            np.putmask(slants, short > best, slant)
            np.maximum(best, short, out=best)
    return best * (ripple > 0), slants


def _ripple(greys: np.ndarray) -> np.ndarray:
    """How much each cell both rises and falls down its columns. A single edge does only one of the two."""
    rows, columns = (len(greys) - 2) // _CELL[0], greys.shape[1] // _CELL[1]
    narrow = sum(greys[:, start : columns * _CELL[1] : _CELL[1]] for start in range(_CELL[1]))
    slope = (np.asarray(narrow)[2:] - np.asarray(narrow)[:-2])[: rows * _CELL[0]].reshape(rows, _CELL[0], columns)
    rises, falls = (ndimage.uniform_filter1d(part.clip(0).mean(1), 3, 0) for part in (slope, -slope))
    return np.asarray(np.sqrt(np.minimum(rises, falls).clip(0)))  # the root favours a long line over a strong spot
