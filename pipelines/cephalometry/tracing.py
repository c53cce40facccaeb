"""The two stages: find the face on the whole image, then place each landmark in the face's own box."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dicom_io.findings import Declined
from models.preprocessing.radiograph import RadiographPreprocessing, Raster
from models.resampling import Box
from models.runtimes.base import Model
from pipelines.cephalometry.heatmaps import Look, look
from pipelines.cephalometry.landmarks import Tracing
from pipelines.cephalometry.orientation import faces_right, turned, turned_points

NOT_A_CEPHALOGRAM = Declined("skipped", "This image is not a lateral cephalogram.")

_LEAST_PIXELS = 128
_SMALLEST_FACE_PIXELS = 250  # across the face box: about 0.65 mm a pixel
_LEAST_PRESENCE = 0.8
_SETTLED = 0.06  # of the box; training moves it further than this
_UNCERTAIN = 0.0105  # of the face box, which is about 1.7 mm on an adult
_MOST_UNCERTAIN = 14
_MOST_MISFIT = 0.08  # of the face box, in root mean square; the oddest training cephalogram has 0.059

Stage = Callable[..., Look]  # `look`, given its network and size


@dataclass(frozen=True, eq=False)
class Sighting:
    """All on the image as it is when the face looks to the right."""

    radiograph: Raster
    coarse: Look
    fine: Look
    is_mirrored: bool
    is_negative: bool


def sight(radiograph: Raster, stages: Mapping[str, Stage], preprocessing: RadiographPreprocessing) -> Sighting | None:
    coarse = stages["finder"](radiograph, radiograph.square)
    if coarse.presence.mean() < _LEAST_PRESENCE / 2:
        return None
    # Every version of an image is first turned into the same one, so that all give the same landmarks.
    is_mirrored, is_negative = not faces_right(coarse.points[:, ::-1]), coarse.is_negative
    sign = -1 if is_negative else 1
    if is_mirrored or is_negative:
        radiograph = Raster(radiograph.pixels[:, ::-1], radiograph.aspect) if is_mirrored else radiograph
        coarse = stages["finder"](radiograph, radiograph.square, sign=sign)
    if coarse.presence.mean() < _LEAST_PRESENCE or coarse.is_negative or not faces_right(coarse.points[:, ::-1]):
        return None
    tracer = partial(stages["tracer"], radiograph, sign=sign, near=coarse.points)
    fine = tracer(coarse.face_box(preprocessing))
    if fine.face_box(preprocessing).shift_from(fine.box) > _SETTLED * fine.box.size[0]:
        fine = tracer(fine.face_box(preprocessing))
    return (
        Sighting(radiograph, coarse, fine, is_mirrored, is_negative)
        if fine.presence.mean() >= _LEAST_PRESENCE
        else None
    )


def trace(pixels: np.ndarray, aspect: float, model: Model, forced: bool = False) -> Tracing | Declined:
    """`aspect` is a pixel's height over its width. `forced` lifts the resolution limit."""
    if min(pixels.shape) < _LEAST_PIXELS or pixels[::8, ::8].min() == pixels[::8, ::8].max():
        return NOT_A_CEPHALOGRAM
    preprocessing = model.bundle.preprocessing(RadiographPreprocessing)
    stages = {
        name: partial(look, network=partial(model.on_host, name), size=network.input_shape[0])
        for name, network in model.bundle.manifest.networks.items()
    }
    # The networks know only upright heads. The image as stored goes first, so an upright one costs nothing more.
    for turns in range(4):
        image = turned(Raster(pixels, aspect), turns)
        if found := sight(image, stages, preprocessing):
            tracing = _judged(found, preprocessing, forced)
            if isinstance(tracing, Declined):
                return tracing
            errors = tracing.expected_errors * aspect ** (turns % 2)  # on its side, a pixel's width was its height
            return replace(tracing, points=turned_points(tracing.points, image, -turns), expected_errors=errors)
    return NOT_A_CEPHALOGRAM


def _judged(found: Sighting, preprocessing: RadiographPreprocessing, forced: bool) -> Tracing | Declined:
    """In pixels of the image that `sight` was given."""
    fine, side = found.fine, found.fine.box.size[0]
    pixels, aspect = found.radiograph.pixels, found.radiograph.aspect
    errors = np.array(preprocessing.error_scales) * fine.spreads**preprocessing.error_power
    extent = Box.covering(found.radiograph.lattice)
    off_radiograph = ((fine.points < extent.low) | (fine.points > extent.high)).any(1)
    uncertain = (errors > _UNCERTAIN) | off_radiograph | (fine.presence < 0.5)
    doubts = {
        "the image has too few pixels": not forced and side / max(aspect, 1) < _SMALLEST_FACE_PIXELS,
        f"{uncertain.sum()} of its landmarks are unclear or lie outside it": uncertain.sum() > _MOST_UNCERTAIN,
        "its landmarks do not form a face": misfit(fine.points, np.array(preprocessing.mean_shape)) > _MOST_MISFIT,
    }
    if reasons := [reason for reason, applies in doubts.items() if applies]:
        return Declined("refused", f"This lateral cephalogram cannot be traced reliably: {'; '.join(reasons)}.")
    y, x = fine.points.T
    points = np.column_stack([pixels.shape[1] - 1 - x if found.is_mirrored else x, y / aspect])
    return Tracing(points, errors * side, uncertain, found.is_negative, float(np.mean(1 - errors / 0.05).clip(0)))


def misfit(points: np.ndarray, shape: np.ndarray) -> float:
    """What is left between them, in the shape's units, after the points are moved, turned and scaled onto it."""
    moved, fixed = (np.dot(item - item.mean(0), [1, 1j]) for item in (points, shape))
    return float(np.sqrt(np.mean(np.abs(moved * np.vdot(moved, fixed) / np.vdot(moved, moved) - fixed) ** 2)))
