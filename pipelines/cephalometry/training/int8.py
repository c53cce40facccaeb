"""Lets a tracer run in int8, provided that this changes nothing that matters on images that it has not seen."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from models.bundle import Bundle
from models.errors import ModelError
from models.preprocessing.radiograph import RadiographPreprocessing, standardised
from models.runtimes.base import Model
from models.runtimes.openvino_cpu import OpenVinoRuntime
from pipelines.cephalometry.heatmaps import OUTERMOST, look
from pipelines.cephalometry.training.atlas import facing_right
from pipelines.cephalometry.training.datasets import LabelledCephalogram

MOST_SHIFT_MM = 0.2
_CALIBRATION_IMAGES = 24
_LEAST_UNSEEN = 20


def with_int8(bundle: Bundle, seen: Sequence[LabelledCephalogram], unseen: Sequence[LabelledCephalogram]) -> Bundle:
    """The bundle as it is then saved."""
    if len(unseen) < _LEAST_UNSEEN or shifts_mm(quick := calibrated(bundle, seen), unseen).max() > MOST_SHIFT_MM:
        return bundle
    quick.save()
    return quick


def calibrated(bundle: Bundle, cephalograms: Sequence[LabelledCephalogram]) -> Bundle:
    preprocessing, tracer = bundle.preprocessing(RadiographPreprocessing), bundle.manifest.networks["tracer"]
    images = (
        standardised(*radiograph.view(preprocessing.face_box(points[OUTERMOST]), tracer.input_shape[0]))
        for radiograph, points in map(facing_right, cephalograms[:: len(cephalograms) // _CALIBRATION_IMAGES + 1])
    )
    tracer = tracer.model_copy(update={"int8_limits": OpenVinoRuntime().int8_limits(bundle, tracer, images)})
    networks = bundle.manifest.networks | {"tracer": tracer}
    return Bundle(bundle.folder, bundle.manifest.model_copy(update={"networks": networks}))


def shifts_mm(bundle: Bundle, cephalograms: Sequence[LabelledCephalogram]) -> np.ndarray:
    """(image, landmark): how far int8 moves each from where fp32 puts it."""
    exact, quick = OpenVinoRuntime(full_precision=True), OpenVinoRuntime()
    quick.precision = "int8"
    try:
        tracers = [partial(Model(bundle, runtime).on_host, "tracer") for runtime in (exact, quick)]
    except ModelError:  # it fails its reference case
        return np.array([[np.inf]])
    preprocessing, size = (
        bundle.preprocessing(RadiographPreprocessing),
        bundle.manifest.networks["tracer"].input_shape[0],
    )
    shifts = []
    for labelled in cephalograms:
        radiograph, points = facing_right(labelled)
        first, second = (look(radiograph, preprocessing.face_box(points[OUTERMOST]), it, size).points for it in tracers)
        shifts.append(np.linalg.norm(first - second, axis=1) * labelled.mm_per_px)
    return np.array(shifts)
