"""Draws a line to the edge near it: the smoothest path along which the greys fall outwards."""

import numpy as np
from scipy import ndimage

from pipelines.cephalometry.face_view import Patch
from pipelines.cephalometry.outlines.templates import Edge

_ACROSS_MM = 0.2
_FAINT = 0.004  # a fall in a step, of the face's range of greys, below which an edge is taken for noise
_PULL = 0.25  # the cost of going as far from the template as is allowed


def drawn_to_edge(points: np.ndarray, reach_mm: np.ndarray, patch: Patch, edge: Edge) -> np.ndarray:
    for share in edge.shares:
        tangents = np.gradient(ndimage.gaussian_filter1d(points, 2, 0, mode="nearest"), axis=0)
        outwards = tangents[:, ::-1] * (1, -1) / np.linalg.norm(tangents, axis=1, keepdims=True).clip(1e-9)
        steps = int(share * reach_mm.max() / _ACROSS_MM) + 5
        offsets = np.arange(-steps, steps + 1) * _ACROSS_MM
        greys = patch.at(points[:, None] + offsets[:, None] * outwards[:, None])
        if edge.beyond:
            darkest = ndimage.uniform_filter(greys, (3, 5), mode="nearest").min(1, keepdims=True)
            greys = 4 * edge.beyond * np.log((greys - darkest).clip(0) + edge.beyond)
        fall = -ndimage.gaussian_filter(greys, (0.8, 1.7), order=(0, 1), mode="nearest")
        # Contrast changes along an outline, so each edge is judged against those near it.
        strongest = ndimage.uniform_filter1d(np.abs(fall).max(1), 9)[:, None]
        spent = np.abs(offsets) / (share * reach_mm[:, None] + 1e-6)
        cost = np.where(spent <= 1, _PULL * spent**2 - np.tanh(1.5 * fall / (strongest + _FAINT)), np.inf)
        bends = edge.stiffness * (offsets[:, None] - offsets) ** 2
        shifts = ndimage.gaussian_filter1d(offsets[_cheapest_path(cost, bends)], 1.3, mode="nearest")
        points = points + (shifts.clip(-reach_mm, reach_mm))[:, None] * outwards
    smooth = ndimage.gaussian_filter1d(points, 1, 0, mode="nearest")
    smooth[[0, -1]] = points[[0, -1]]
    return np.asarray(points + (smooth - points) * reach_mm.clip(max=1)[:, None])


def _cheapest_path(cost: np.ndarray, bends: np.ndarray) -> np.ndarray:
    """A column for each row. `bends` are the costs of going from one column to another.

    Each row's finite costs lie round its middle, and only those are looked at.
    """
    width = cost.shape[1]
    spans = [slice(skipped, width - skipped) for skipped in np.isfinite(cost).argmax(1).tolist()]
    totals = [cost[0, spans[0]]]
    for row, before, span in zip(cost[1:], spans, spans[1:], strict=False):
        totals.append(row[span] + np.minimum.reduce(totals[-1][:, None] + bends[before, span]))
    path = [spans[-1].start + int(totals[-1].argmin())]
    for total, span in zip(totals[-2::-1], spans[-2::-1], strict=True):
        path.append(span.start + int((total + bends[path[-1], span]).argmin()))
    return np.array(path[::-1])
