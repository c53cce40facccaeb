"""Evenly spaced ticks in the greys along one line. Each tick is found on its own, so no harmonic can pass for them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

_FAINTEST = 0.012  # of the face's range of greys
_FEWEST = 7
_UNEVEN = 0.2  # of a gap
_SCATTER = 0.06  # of a gap, in root mean square
# The least correlation of each tick's greys with the next one's, by their count. A word's letters may be even too.
_ALIKE = ((7, 25), (0.92, 0.7))


@dataclass(frozen=True)
class Ticks:
    """In samples along the line."""

    first: float
    gap: float
    count: int
    error: float  # the gap's standard error, as a share of it

    @property
    def last(self) -> float:
        return self.first + self.gap * (self.count - 1)


def find_ticks(greys: np.ndarray, gap: float) -> Iterator[tuple[int, Ticks]]:
    """Bright or dark ones, about `gap` samples apart, along each row. With that row's number."""
    waves = ndimage.gaussian_filter1d(greys, gap / 8) - ndimage.gaussian_filter1d(greys, gap / 2)
    signed = np.stack([waves, -waves], 1)
    before, here, after = signed[..., :-2], signed[..., 1:-1], signed[..., 2:]
    floor = np.maximum(_FAINTEST, 0.2 * ndimage.maximum_filter1d(here, round(2.5 * gap)))
    is_peak = (here > before) & (here >= after) & (here > floor)
    for row, sign in np.argwhere(is_peak.sum(2) >= _FEWEST).tolist():
        at = np.flatnonzero(is_peak[row, sign])
        left, top, right = (part[row, sign, at] for part in (before, here, after))
        ticks = _fitted(_longest_run(at + 1 + (right - left) / (2 * (2 * top - left - right))))
        if ticks and _likeness(waves[row], ticks) >= np.interp(ticks.count, *_ALIKE):
            yield row, ticks


def _longest_run(peaks: np.ndarray) -> np.ndarray:
    gaps = np.diff(peaks)
    breaks = np.flatnonzero(np.abs(np.diff(np.log(gaps))) > 1.5 * _UNEVEN) + 1
    edges = np.concatenate([[0], breaks, [len(gaps)]])
    longest = np.diff(edges).argmax()
    return peaks[edges[longest] : edges[longest + 1] + 1]


def _fitted(peaks: np.ndarray) -> Ticks | None:
    """A ruler's end looks like one more tick, a little out of step, and is dropped."""
    while len(peaks) >= _FEWEST:
        numbers = np.arange(len(peaks)) - (len(peaks) - 1) / 2
        gap = float(numbers @ peaks / (numbers @ numbers))
        misses = peaks - peaks.mean() - gap * numbers
        scatter = float(np.sqrt(misses @ misses / (len(peaks) - 2)))
        if max(abs(misses[0]), abs(misses[-1])) > max(2 * scatter, 0.02 * gap) or scatter > _SCATTER * gap:
            peaks = peaks[1:] if abs(misses[0]) > abs(misses[-1]) else peaks[:-1]
            continue
        error = scatter / float(np.sqrt(numbers @ numbers)) / gap
        return Ticks(float(peaks.mean() + gap * numbers[0]), gap, len(peaks), error)
    return None


def _likeness(wave: np.ndarray, ticks: Ticks) -> float:
    places = ticks.first + ticks.gap * (np.arange(ticks.count)[:, None] + np.linspace(-0.5, 0.5, 12, endpoint=False))
    each = np.interp(places, np.arange(len(wave)), wave)
    each -= each.mean(1, keepdims=True)
    each /= np.linalg.norm(each, axis=1, keepdims=True)
    return float(np.mean(np.vecdot(each[1:], each[:-1])))
