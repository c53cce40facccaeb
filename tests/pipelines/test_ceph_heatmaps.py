"""From the tracer's heatmaps to landmarks."""

import numpy as np
import pytest

from models.preprocessing.radiograph import Raster
from pipelines.cephalometry.heatmaps import look
from pipelines.cephalometry.landmarks import SYMBOLS

IMAGE = Raster(np.random.default_rng(0).random((128, 128), np.float32))
HERE, THERE = (40, 90), (100, 30)


def looked(stray_lead, near=None):
    rows, columns = np.indices((128, 128), np.float32)
    peaks = [top - ((rows - y) ** 2 + (columns - x) ** 2) / 2 for top, (y, x) in ((10, HERE), (10 + stray_lead, THERE))]
    logits = np.repeat(np.maximum(*peaks)[None], len(SYMBOLS), 0)
    return look(IMAGE, IMAGE.square, lambda _: logits, 128, near=near and np.tile(near, (len(SYMBOLS), 1)))


def test_a_stray_peak_far_from_the_finders_place_moves_nothing_and_raises_no_doubt():
    assert looked(1).points[0] == pytest.approx(THERE)
    assert looked(1, near=(45, 84)).points[0] == pytest.approx(HERE)
    alone = looked(-50).spreads[0]
    assert looked(-3).spreads[0] > 3 * alone
    assert looked(-3, near=(45, 84)).spreads[0] == pytest.approx(alone, rel=0.01)


def test_a_tracer_that_is_sure_overrules_the_finder():
    assert looked(12, near=HERE).points[0] == pytest.approx(THERE)
