"""Looking at an image through one network: where each landmark is, and how sure that is."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from models.preprocessing.radiograph import RadiographPreprocessing, Raster, standardised
from models.resampling import Box
from pipelines.cephalometry.landmarks import SYMBOLS

NEGATIVE = "negative"  # the finder's last output
OUTERMOST = [SYMBOLS.index(symbol) for symbol in ("N", "Po", "Go", "Me", "Sn")]
_NEAR_CELLS = 8  # a second peak further away than this widens the spread, but does not move the landmark
# About 15 mm. A peak further than this from where the finder saw a landmark is taken for a thousandth as likely.
_FINDERS_CELLS, _STRAY_LOGITS = 12, 7.0


@dataclass(frozen=True, eq=False)
class Look:
    box: Box
    points: np.ndarray  # (landmark, 2) as (y, x) on the image
    spreads: np.ndarray  # each heatmap's mean distance from its landmark, in sides of the box
    presence: np.ndarray  # the chance that each landmark is in the box at all
    is_negative: bool

    def face_box(self, preprocessing: RadiographPreprocessing) -> Box:
        return preprocessing.face_box(self.points[OUTERMOST])


def look(
    radiograph: Raster,
    box: Box,
    network: Callable[[np.ndarray], np.ndarray],
    size: int,
    *,
    sign: int = 1,
    near: np.ndarray | None = None,
) -> Look:
    """A sign of -1 turns a negative over. `near` is roughly where the landmarks are."""
    logits = network(sign * standardised(*radiograph.view(box, size))[None])
    is_negative = len(logits) > len(SYMBOLS) and bool(logits[-1].mean() > 0)
    logits = logits[: len(SYMBOLS)]
    cells = logits.shape[-1]
    index = np.arange(cells, dtype=np.float32)
    if near is not None:
        away = np.abs(index - ((near - box.low) / box.size * cells - 0.5).astype(np.float32).T[..., None])
        above, beside = (away - _FINDERS_CELLS).clip(0, _STRAY_LOGITS)  # gradual, so that no landmark jumps at an edge
        logits = logits - np.maximum(above[:, :, None], beside[:, None])
    highest = np.unravel_index(logits.reshape(len(logits), -1).argmax(1), (cells, cells))
    peaks = logits[np.arange(len(logits)), *highest]
    chances = np.exp(logits - peaks[:, None, None])
    totals = chances.sum((1, 2))
    rows, columns = (np.abs(index - place[:, None]) <= _NEAR_CELLS for place in highest)
    by_row, by_column = (chances @ columns[:, :, None])[..., 0] * rows, (rows[:, None] @ chances)[:, 0] * columns
    centres = np.stack([by_row @ index, by_column @ index], 1) / by_row.sum(1, keepdims=True)
    down, across = ((index - centre[:, None]) ** 2 for centre in centres.T)
    spreads = np.vecdot(chances, np.sqrt(down[:, :, None] + across[:, None])).sum(1) / totals / cells
    points = box.low + (centres + 0.5) / cells * box.size
    return Look(box, points, spreads, expit(peaks + np.log(totals)), is_negative)
