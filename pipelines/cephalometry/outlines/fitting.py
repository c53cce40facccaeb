"""A face's outlines, by name, in nominal millimetres."""

import numpy as np

from pipelines.cephalometry.face_view import FaceView
from pipelines.cephalometry.outlines.edges import drawn_to_edge
from pipelines.cephalometry.outlines.shapes import bent, teeth, with_crests
from pipelines.cephalometry.outlines.templates import STROKES, Places

_STEP_MM = 0.3
_MARGIN_MM = 7


def outlines_of(view: FaceView, *, to_edges: bool) -> dict[str, np.ndarray]:
    landmarks = with_crests(view.landmarks)
    strokes = [bent(stroke, landmarks) for stroke in STROKES]
    places = np.concatenate([points for points, _ in strokes])
    patch = view.patch(places.min(0) - _MARGIN_MM, places.max(0) + _MARGIN_MM, _STEP_MM) if to_edges else None
    outlines: dict[str, np.ndarray] = {}
    for stroke, (points, reach_mm) in zip(STROKES, strokes, strict=True):
        line = drawn_to_edge(points, reach_mm, patch, stroke.edge) if patch else points
        outlines[stroke.name] = np.vstack([outlines[stroke.name], line[1:]]) if stroke.name in outlines else line
    return outlines | teeth(view.landmarks)


def carried(outlines: dict[str, np.ndarray], before: Places, after: Places) -> dict[str, np.ndarray]:
    """As moved landmarks take them along. Only the stretches next to such a landmark change."""
    result, (start, end) = outlines | teeth(after), map(with_crests, (before, after))
    for name in {stroke.name for stroke in STROKES} & outlines.keys():
        pins = {node for stroke in STROKES if stroke.name == name for node in stroke.nodes if isinstance(node, str)}
        line = outlines[name]
        indices, names = zip(
            *sorted((int(np.linalg.norm(line - start[pin], axis=1).argmin()), pin) for pin in pins), strict=True
        )
        shifts = np.array([end[pin] - start[pin] for pin in names])
        result[name] = line + np.column_stack([np.interp(np.arange(len(line)), indices, axis) for axis in shifts.T])
    return result
