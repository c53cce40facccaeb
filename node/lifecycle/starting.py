"""When work on a series starts, and whether it needs a worker at all."""

import math
import time
from collections import Counter

from sqlalchemy.orm import Session

from node.config.settings import Config
from node.delivery.deliveries import backoff_seconds
from node.hosts.clock import steady
from node.hosts.heartbeat import Heartbeat
from node.index.database import Sessions, reading
from node.index.outcome import Computed
from node.index.tables import Series
from node.lifecycle.priorities import Turns
from node.lifecycle.queue import WorkQueue
from node.lifecycle.states import change_state
from node.lifecycle.triage import Triage, triage
from node.lifecycle.waiting import Quiet, Seen
from node.processing.analysis import declined

_PAUSE_SECONDS = 0.5  # of silence on a series, after which work on it starts
_PAUSE_GROWTH = 4.0  # each time that more images make that work useless
_RECONNECT_SECONDS = 0.05  # in which a sender that splits a volume has opened its next association
# How often the end of a transfer starts the work. Some senders open an association for each image.
_QUICK_STARTS_OF_A_VOLUME, _QUICK_STARTS_OF_RADIOGRAPHS = 1, 3


class Starter:
    def __init__(self, config: Config, sessions: Sessions, queue: WorkQueue, heartbeat: Heartbeat) -> None:
        self._config, self._sessions, self._queue, self._heartbeat = config, sessions, queue, heartbeat
        self._turns = Turns()
        self._starts: Counter[int] = Counter()  # of work on each series, since it was last published
        self._quick_starts: Counter[int] = Counter()  # these do not lengthen its pause
        self._retry_at: dict[tuple[int, int], float] = {}  # by series and revision

    def forget(self, series_id: int) -> None:
        self._starts.pop(series_id, None)
        self._quick_starts.pop(series_id, None)

    def advance(self, seen: Seen, quiet: Quiet) -> float:
        """Starts it if it is due. Returns how soon it must be looked at again."""
        starts, silence = self._starts[seen.id], quiet.of_series(seen)
        if seen.is_postponed:
            key = seen.id, seen.revision
            if steady() >= self._retry_at.setdefault(key, steady() + backoff_seconds(max(starts, 1))):
                del self._retry_at[key]
                self._start(seen, self._starts)
            return math.inf
        due_in = _PAUSE_SECONDS * _PAUSE_GROWTH ** min(starts, 3) - silence
        if due_in <= 0:
            return self._start(seen, self._starts)
        quick_in, settled_in = (
            self._until_quick_start(seen, silence),
            self._config.settle_seconds - quiet.of_study(seen),
        )
        if min(quick_in, settled_in) > 0:
            return min(due_in, quick_in, settled_in)
        if seen.study_uid in self._heartbeat.studies_arriving():
            return due_in
        return self._start(seen, self._starts if settled_in <= 0 else self._quick_starts)

    def _until_quick_start(self, seen: Seen, silence: float) -> float:
        most = _QUICK_STARTS_OF_RADIOGRAPHS if seen.may_be_radiograph else _QUICK_STARTS_OF_A_VOLUME
        if not seen.has_ended or self._quick_starts[seen.id] >= most:
            return math.inf
        return 0 if seen.may_be_radiograph else _RECONNECT_SECONDS - silence

    def _start(self, seen: Seen, starts: Counter[int]) -> float:
        with reading(self._sessions) as session:  # no file is read under the lock
            if not (series := _as_seen(session, seen)):
                return 0
            found, was_asked_for = triage(series, self._config.data_dir, self._config), series.is_asked_for
        with self._sessions.begin() as session:
            if not (series := _as_seen(session, seen)) or series.is_asked_for != was_asked_for:
                return 0
            if found.verdict:
                series.outcome, series.is_postponed = Computed(outcome=declined(found.verdict), folder=""), False
                series.unused_since = None if series.results or seen.uploaded_by else time.time()
                change_state(series, "settling")
            else:
                self._enqueue(session, series, found)
        starts[seen.id] += 1
        return 0 if found.verdict else math.inf

    def _enqueue(self, session: Session, series: Series, found: Triage) -> None:
        sender = series.study.uploaded_by or min(series.senders, default="")
        series.priority = self._turns.place(session, sender, found.priority, found.image_class, found.images)
        if series.is_postponed:  # its timeline goes on saying what it waits for
            series.revision, series.is_postponed = series.revision + 1, False
        else:
            change_state(series, "queued")
        self._queue.enqueue(session, series)


def _as_seen(session: Session, seen: Seen) -> Series | None:
    series = seen.unchanged(session)
    return series if series and series.last_received_at == seen.received_at else None
