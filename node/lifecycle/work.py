"""The two steps that take one revision of a series to its outcome. Either may be repeated."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

from sqlalchemy.orm import Session

from node.hosts.bell import ring
from node.index.database import Sessions, reading
from node.index.outcome import Computed, Outcome
from node.index.tables import Series
from node.lifecycle.priorities import is_radiograph_job
from node.lifecycle.publishing import other_reconstructions, sent_results
from node.lifecycle.states import change_state
from node.storage.spool import Spool
from node.workers.worker import Job

log = logging.getLogger(__name__)

UNFINISHED = "The series looks unfinished; waiting for more images."
_NO_IMAGES = "Retention has removed its images. Send or pull the study again."
_POSTPONED = "The node's disk has a fault: {}. The series waits, and is tried again until that is mended."


def _job_for(series: Series, root: Path, folder: str) -> Job:
    return Job(
        files=[root / instance.path for instance in series.instances],
        names={root / instance.path: f"The image with UID {instance.uid}" for instance in series.instances},
        folder=root / folder,
        sent=sent_results(series),
        others=other_reconstructions(series),
        forced=series.forced,
        corrections={uid: item for uid, item in (series.corrections or {}).items() if not item.is_set_aside},
        earlier=[row.content for row in sorted(series.results, key=lambda row: row.stands)],
        spent={row.content.result_id for row in series.results if row.withdrawal and not row.withdrawal.is_wrong},
        is_radiograph=is_radiograph_job(series.priority),
    )


class Work:
    def __init__(self, spool: Spool, sessions: Sessions, process: Callable[[Job], Outcome]) -> None:
        self._spool, self._sessions, self._process = spool, sessions, process

    def compute(self, series_id: int, revision: int) -> dict[str, Any] | None:
        """The outcome as JSON, or None if there is none to record."""
        folder = self._spool.new_result_folder(series_id)
        with self._sessions.begin() as session:
            if not (series := self._at_work(session, series_id, revision)):
                return None
            change_state(series, "processing", series.reason)
        with reading(self._sessions) as session:
            if not (series := self._at_work(session, series_id, revision)):
                return None
            job = _job_for(series, self._spool.root, folder)
        try:
            outcome = self._process(job) if job.files else Outcome(status="skipped", reason=_NO_IMAGES)
            with reading(self._sessions) as session:
                if not self._at_work(session, series_id, revision):
                    return None
            if outcome.results:
                self._spool.sync_result(folder)
        except OSError as error:
            self._spool.discard(folder)
            self._postpone(series_id, revision, error)
            return None
        return Computed(outcome=outcome, folder=folder).model_dump(mode="json")

    def record(self, series_id: int, revision: int, stored: dict[str, Any]) -> None:
        with self._sessions.begin() as session:
            if (series := self._at_work(session, series_id, revision)) and series.state == "processing":
                series.outcome = computed = Computed.model_validate(stored)
                series.is_volume |= bool((candidate := computed.outcome.candidate) and not candidate.is_fragment)
                change_state(series, "settling", UNFINISHED if computed.outcome.more_may_arrive else "")
                ring(session, "dispatcher")

    def _postpone(self, series_id: int, revision: int, error: OSError) -> None:
        """It gives up its turn, so that one unreadable file holds up no other series."""
        log.error("Series %d waits for the disk: %s", series_id, error.strerror)
        with self._sessions.begin() as session:
            if series := self._at_work(session, series_id, revision):
                series.is_postponed = True
                change_state(series, "processing", _POSTPONED.format(error.strerror))

    def _at_work(self, session: Session, series_id: int, revision: int) -> Series | None:
        """The state counts too: a host that was only slow may come here after another has done the work."""
        if not (series := session.get(Series, series_id)):
            self._spool.discard(self._spool.results_of(series_id))  # what the worker wrote after the deletion
            return None
        return series if series.revision == revision and series.state in ("queued", "processing") else None
