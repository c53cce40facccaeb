"""The ruler and the outlines: read from the pixels once, and then carried along with the landmarks."""

from dataclasses import replace

import numpy as np

from dicom_io.drawing import ONLY_LANDMARKS, Outline, Place, Survey
from dicom_io.radiograph import Radiograph
from models.preprocessing.radiograph import Raster
from pipelines.cephalometry.face_view import FaceView, face_size
from pipelines.cephalometry.landmarks import SYMBOLS, Tracing
from pipelines.cephalometry.outlines.fitting import carried, outlines_of
from pipelines.cephalometry.ruler.reading import read_ruler

OUTLINES_NOTE = f"The outlines are templates, fitted to the landmarks and the image. {ONLY_LANDMARKS}."
_UNMOVED_PX = 0.011  # results keep landmarks to two decimals
_NO_PIXELS = np.zeros((2, 2), np.uint8)


def surveyed(radiograph: Radiograph, tracing: Tracing) -> Survey:
    view = FaceView(Raster(radiograph.pixels, radiograph.aspect), tracing.points, tracing.is_negative)
    spacing, size_px = radiograph.spacing, face_size(tracing.points * (1, radiograph.aspect))
    ruler = read_ruler(view, spacing.column_mm * size_px if spacing else None)
    return Survey(ruler, _stored(outlines_of(view, to_edges=True), view), _by_symbol(tracing.points))


def survey_at(survey: Survey | None, points: np.ndarray, aspect: float) -> Survey:
    """With its outlines on these landmarks. Where it has none, they are the bare templates."""
    survey, view = survey or Survey(), FaceView(Raster(_NO_PIXELS, aspect), points)
    if survey.outlines:
        before = np.array([survey.landmarks[symbol] for symbol in SYMBOLS])
        if np.abs(before - points).max() < _UNMOVED_PX:
            return survey
        outlines = {outline.name: view.nominal(np.array(outline.points)) for outline in survey.outlines}
        outlines = carried(outlines, dict(zip(SYMBOLS, view.nominal(before), strict=True)), view.landmarks)
    else:
        outlines = outlines_of(view, to_edges=False)
    return replace(survey, outlines=_stored(outlines, view), landmarks=_by_symbol(points))


def _places(points: np.ndarray) -> tuple[Place, ...]:
    return tuple((x, y) for x, y in points.round(2).tolist())


def _by_symbol(points: np.ndarray) -> dict[str, Place]:
    return dict(zip(SYMBOLS, _places(points), strict=True))


def _stored(outlines: dict[str, np.ndarray], view: FaceView) -> tuple[Outline, ...]:
    return tuple(Outline(name, _places(view.stored(line))) for name, line in outlines.items())
