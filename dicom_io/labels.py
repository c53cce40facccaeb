"""Where labels can stand beside their points without covering one another."""

from collections.abc import Sequence

import numpy as np

_BEARINGS = np.linspace(0, 2 * np.pi, 16, endpoint=False)
_DIRECTIONS = np.column_stack([np.cos(_BEARINGS), np.sin(_BEARINGS)])
_GAPS = np.array([0.35, 0.9, 1.6, 2.5, 3.6, 5.0])  # from a point to its label's edge, in heights of a label
_ROUNDS = 2


def place_labels(
    points: np.ndarray, sizes: np.ndarray, lines: Sequence[np.ndarray] = (), bounds: Sequence[float] | None = None
) -> np.ndarray:
    """The centres of boxes of these widths and heights, all (n, 2) and in one unit.

    They also keep off the points, inside (0, 0) to `bounds`, and where they can off the lines' vertices.
    """
    height = sizes[:, 1].max()
    ink = np.concatenate([np.empty((0, 2)), *lines])
    # From a box's centre to its edge, in each direction.
    reach = (sizes[:, None] / 2 / np.abs(_DIRECTIONS).clip(1e-9)).min(2)
    steps = (reach[:, None] + height * _GAPS[:, None])[..., None] * _DIRECTIONS
    options = points[:, None] + steps.reshape(len(points), -1, 2)
    if bounds is not None:
        options = options.clip(sizes[:, None] / 2, np.array(bounds) - sizes[:, None] / 2)

    xs, ys = np.ascontiguousarray(options.transpose(2, 0, 1))

    def covers(number: int, others: np.ndarray, margins: np.ndarray | float) -> np.ndarray:
        """(other, option) bool."""
        across, down = (sizes[number] / 2 + margins).T[..., None]
        return np.asarray((np.abs(xs[number] - others[:, :1]) < across) & (np.abs(ys[number] - others[:, 1:]) < down))

    ink_x, ink_y = np.ascontiguousarray(ink.T)
    is_near = (np.abs(ink_x - points[:, :1]) < 5 * height) & (np.abs(ink_y - points[:, 1:]) < 5 * height)
    gaps, is_other = np.repeat(_GAPS, len(_BEARINGS)), ~np.eye(len(points), dtype=bool)
    costs = [
        gaps
        + 100 * covers(number, points, height / 4).sum(0)
        + 0.3 * covers(number, ink[is_near[number]], 0).sum(0).clip(max=5)
        + 0.4 * covers(number, points[is_other[number]], height * 0.7).sum(0)  # it could be taken for that one's
        for number in range(len(points))
    ]
    crowding = (np.linalg.norm(points[:, None] - points, axis=2) < 3 * height).sum(1)
    centres = np.full(points.shape, np.inf)
    for number in np.tile(np.argsort(-crowding, kind="stable"), _ROUNDS):
        centres[number] = np.inf
        centres[number] = options[number, np.argmin(costs[number] + 1000 * covers(number, centres, sizes / 2).sum(0))]
    return centres


def leader(point: np.ndarray, centre: np.ndarray, size: np.ndarray) -> np.ndarray | None:
    """The line from a point to the edge of its label, if the two are too far apart to be seen as a pair."""
    nearest = point.clip(centre - size / 2, centre + size / 2)
    return np.array([point, nearest]) if np.linalg.norm(nearest - point) > 0.6 * size[1] else None
