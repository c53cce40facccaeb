"""The dispatcher alone, on series that the tests put in place."""

from threading import Event

import pytest
from sqlalchemy import literal_column, update

from node.hosts.bell import answering
from node.hosts.heartbeat import Heartbeat
from node.index.database import database_url
from node.index.outcome import Computed, Outcome
from node.index.tables import Series
from node.lifecycle.queue import WorkQueue
from node.lifecycle.settling import Dispatcher
from tests.node.receive.test_intake import Site, slices

SKIPPED = Computed(outcome=Outcome(status="skipped", reason="No jaw."), folder="")


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path)
    site.arriving = set()
    heartbeat, queue = Heartbeat(site.config, site.sessions, "all"), WorkQueue(database_url(tmp_path))
    heartbeat.stand_for_leader(lambda: site.arriving)
    config = site.config.model_copy(update={"settle_seconds": 0})
    site.dispatcher = Dispatcher(config, site.spool, site.sessions, queue, heartbeat, on_publish=lambda: None)
    site.tick = site.dispatcher.tick
    yield site
    queue.close()


def test_a_series_that_cannot_be_published_or_has_lost_its_workflow_fails_alone(site):
    for number, (state, outcome) in enumerate(
        [("settling", literal_column("'[1]'")), ("processing", None), ("settling", SKIPPED)]
    ):
        site.store(*slices())
        site.execute(update(Series).filter_by(id=number + 1).values(state=state, outcome=outcome))
    site.tick()
    assert [series.state for series in sorted(site.all(Series), key=lambda item: item.id)] == [
        "failed",
        "failed",
        "skipped",
    ]


def test_an_open_association_holds_a_study_but_not_for_ever(site, monkeypatch):
    site.store(*slices(StudyInstanceUID="1.2"))
    site.execute(update(Series).values(state="settling", outcome=SKIPPED))
    site.arriving.add("1.2")
    site.tick()
    assert site.all(Series.state) == ["settling"]
    monkeypatch.setattr("node.lifecycle.readiness.LONGEST_OPEN_SECONDS", 0)
    site.tick()
    assert site.all(Series.state) == ["skipped"]


def test_work_starts_without_a_pause_once_a_study_is_over_and_the_workers_are_woken(site, monkeypatch):
    monkeypatch.setattr("node.lifecycle.starting._PAUSE_SECONDS", 3600)
    woken = Event()
    site.store(*slices(StudyInstanceUID="1.2"))
    site.arriving.add("1.2")
    site.tick()
    assert (site.all(Series.state), site.dispatcher.is_idle, woken.is_set()) == (["receiving"], False, False)
    site.arriving.clear()
    with answering("sqlite", "workers", woken.set):
        site.tick()
    assert (site.all(Series.state), woken.is_set()) == (["queued"], True)
    site.tick()
    assert site.dispatcher.is_idle
