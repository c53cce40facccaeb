"""Slices that arrive after a reviewer has corrected a volume's result."""

from dataclasses import replace

import numpy as np
import pytest

from dicom_io.writers.ct import ct_images
from node.operations import correction, details, review
from node.processing import drafting
from tests.helpers import plans
from tests.helpers.in_process_node import Site
from tests.helpers.work import caller, receive, work_off

RESECTION = {"resection": {"ends": ["right-angle", "chin"]}}


@pytest.fixture
def planned(pacs, models, tmp_path, monkeypatch):
    """Gives a site that has sent a resection's plan, and the slices that it lacks."""
    plans.use_boxes(monkeypatch)
    monkeypatch.setattr("pipelines.mandible.correction.restored", dict)
    monkeypatch.setattr("node.operations.correction.draft_in_child", drafting.draft)
    monkeypatch.setattr("node.processing.drafting._desks", {})

    def plan(*, is_cut):
        def seen(volume, **options):
            is_short = len(volume.voxels) < 16
            return replace(
                plans.analyse(volume, **options), keep=lambda: {"a": np.r_[0]}, more_may_arrive=is_cut and is_short
            )

        monkeypatch.setattr("pipelines.mandible.pipeline.analyse", lambda volume, *_: seen(volume))
        monkeypatch.setattr("pipelines.mandible.correction.interpret", lambda _, *given, **rest: seen(*given, **rest))
        images = ct_images(plans.boxed_jaw(has_gap=False))
        receive(site, images[:14])
        (outline,) = settle(site, models).results
        correction.correct(caller(site), 1, outline.id, RESECTION)
        review.release(caller(site), 1, [next(it.id for it in settle(site, models).results if it.part)])
        assert settle(site, models).state == "delivered" and len(pacs.stored) == 2
        return site, images[14:]

    with Site(tmp_path, {"port": pacs.port, "objects": ["sr"]}).listening() as site:
        yield plan


def settle(site, models):
    work_off(site, models)
    site.deliver()
    return details.study(caller(site), 1).series[0]


def test_slices_beyond_the_jaw_leave_a_correction_as_it_is(planned, pacs, models):
    site, late = planned(is_cut=False)
    receive(site, late)
    series = settle(site, models)
    assert series.state == "delivered" and len(pacs.stored) == 2
    assert sorted((it.part, it.standing) for it in series.results) == [("", "cleared"), ("plan", "cleared")]
    assert correction.draft(caller(site), 1, series.results[0].id).defects


def test_slices_that_may_show_more_of_it_give_a_new_result_which_is_held_and_says_why(planned, pacs, models):
    site, late = planned(is_cut=True)
    receive(site, late)
    series = settle(site, models)
    assert series.state == "held" and len(pacs.stored) == 2
    assert "has changed since Dr Ødegård" in series.reason and "make it again" in series.reason
    review.release(caller(site), 1, [])
    assert settle(site, models).state == "delivered" and len(pacs.stored) == 3
    assert pacs.stored[-1].PredecessorDocumentsSequence
