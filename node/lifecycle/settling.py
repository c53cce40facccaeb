"""The dispatcher. It starts work when a sender pauses or ends, and publishes it when nothing more is to come."""

import logging
import math
import time
from collections import deque
from collections.abc import Callable, Collection

from sqlalchemy import bindparam, select, update
from sqlalchemy.orm import Session

from node.config.settings import Config
from node.delivery.outbox import resume_deliveries
from node.hosts.bell import ring
from node.hosts.clock import steady
from node.hosts.heartbeat import Heartbeat
from node.index.database import OUTAGES, Sessions, quick_write, reading
from node.index.tables import Series, Study
from node.lifecycle.folders import folders_in_use
from node.lifecycle.publishing import publish, reconsider
from node.lifecycle.queue import WorkQueue
from node.lifecycle.readiness import LONGEST_OPEN_SECONDS, Readiness, has_alike
from node.lifecycle.starting import Starter
from node.lifecycle.states import UNPUBLISHED, change_state, reopen
from node.lifecycle.superseding import other_volumes
from node.lifecycle.waiting import IN_THE_QUEUE, WAITING, WAITING_RADIOGRAPHS, Quiet, Seen
from node.storage.spool import Spool

log = logging.getLogger(__name__)

_SHORTEST_TICK_SECONDS, _BUSY_TICK_SECONDS, _IDLE_TICK_SECONDS = 0.025, 0.1, 1.0
_SWEEP_SECONDS = 30
_CROWD = 50  # waiting series. Each round looks at them all, so with more, no event brings a round forward.
_IN_ERROR = "Processing ended in an internal error, which the node's log describes. Retry the study."
_STATES_AT_WORK = select(Series.state).where(Series.state.in_(UNPUBLISHED)).distinct()
_LOCK_STUDY = select(Study.id).where(Study.uid == bindparam("uid")).with_for_update()
_MARK_END = (
    update(Series)
    .where(Series.study_id == bindparam("study"), Series.uid == bindparam("series"))
    .where(Series.last_received_at <= bindparam("at"))  # else another transfer has begun since
    .values(ended_at=Series.last_received_at)
)


class Dispatcher:
    def __init__(
        self,
        config: Config,
        spool: Spool,
        sessions: Sessions,
        queue: WorkQueue,
        heartbeat: Heartbeat,
        *,
        on_publish: Callable[[], None],
    ) -> None:
        self._config, self._spool, self._sessions, self._queue = config, spool, sessions, queue
        self._heartbeat, self._on_publish = heartbeat, on_publish
        self._starter = Starter(config, sessions, queue, heartbeat)
        self._readiness = Readiness(config, sessions, heartbeat, Quiet())
        self._leads_since, self._swept_at = 0.0, -math.inf
        self._ended: deque[tuple[str, str, float]] = deque()  # a study's and a series' UID, and when
        self.wake_workers: Callable[[], None] = lambda: None  # those of this host, once it has any
        self.is_idle, self.is_crowded = True, False

    def transfer_ended(self, series: Collection[tuple[str, str]]) -> None:
        """From any thread, with the UIDs of each study and series. Not for an abort: that sender may come again."""
        self._ended.extend([(*uids, time.time()) for uids in series])

    def tick(self) -> float:
        """Returns when to look again. While `is_idle`, an arrival should bring that forward."""
        self.is_idle, self.is_crowded = True, False  # before it looks, or it could miss one
        self._record_ends()
        if (leads_since := self._heartbeat.leads_since) is None:
            return _IDLE_TICK_SECONDS
        if leads_since != self._leads_since:
            resume_deliveries(self._sessions, list(self._config.destinations))
            self._leads_since, self._readiness.quiet = leads_since, Quiet()
            self._on_publish()
        with reading(self._sessions) as session:  # the lock is for those that are due
            states = set(session.scalars(_STATES_AT_WORK))
            waiting = [Seen(*row) for row in session.execute(WAITING)] if states else []
        self.is_idle, self.is_crowded = "receiving" not in states, len(waiting) > _CROWD
        if "queued" in states:
            self.wake_workers()
        seconds = self._round(waiting)
        if steady() - self._swept_at > _SWEEP_SECONDS:
            self._swept_at = steady()
            self._readiness.quiet.forget_unasked(LONGEST_OPEN_SECONDS)
            self._rescue_abandoned()
        if self.is_crowded:
            return _BUSY_TICK_SECONDS
        return min(max(seconds, _SHORTEST_TICK_SECONDS), _BUSY_TICK_SECONDS) if states else _IDLE_TICK_SECONDS

    def _record_ends(self) -> None:
        """In the index, since another host may lead."""
        if not (ended := [self._ended.popleft() for _ in range(len(self._ended))]):
            return
        with quick_write(self._sessions) as session:
            # The receivers lock a study's row before its series, and the studies in order.
            for study_uid, series_uid, at in sorted(ended):
                study_id = session.scalar(_LOCK_STUDY, {"uid": study_uid})
                session.connection().execute(_MARK_END, {"study": study_id, "series": series_uid, "at": at})
            if not self._heartbeat.leads():
                ring(session, "dispatcher")

    def _round(self, waiting: list[Seen]) -> float:
        """Hundreds of series can be due at once, so it looks up from them now and then for a radiograph."""
        seconds, looked_at = math.inf, steady()
        self._readiness.begin_round()
        for seen in sorted(waiting, key=lambda seen: not seen.may_be_radiograph):
            seconds = min(seconds, self._advance(seen))
            if steady() - looked_at > _BUSY_TICK_SECONDS and not seen.may_be_radiograph:
                self._record_ends()
                with reading(self._sessions) as session:
                    radiographs = [Seen(*row) for row in session.execute(WAITING_RADIOGRAPHS)]
                seconds, looked_at = min(seconds, self._round(radiographs)), steady()
        return seconds

    def _advance(self, seen: Seen) -> float:
        """Returns how soon it is due."""
        try:
            if seen.state != "settling":
                return self._starter.advance(seen, self._readiness.quiet)
            if self._readiness.seems_ready(seen):
                self._publish(seen)
            elif (seconds := self._readiness.seconds_left(seen)) > 0:
                return seconds
        except OUTAGES:
            raise
        except OSError as error:
            log.error("Study %d, series %d waits for the disk: %s", seen.study_id, seen.id, error.strerror)
        except Exception:  # one series must not stop those behind it
            log.exception("Study %d, series %d could not go on", seen.study_id, seen.id)
            self._fail(seen, reconsidering=False)
        return math.inf

    def _publish(self, seen: Seen) -> None:
        with self._sessions.begin() as session:
            if not (series := self._readiness.ready(session, seen)):
                return
            publish(series, self._config)
            self._reconsider(session, series)
            kept, has_deliveries = folders_in_use(series), series.unused_since is None
        self._forget(seen)
        if has_deliveries:
            self._on_publish()
        self._spool.drop_results_except(seen.id, kept)

    def _reconsider(self, session: Session, series: Series) -> None:
        """Once every outcome is known: whichever is published last brings this about."""
        if has_alike(session, series.study_id, series.modality, UNPUBLISHED):
            return
        has_slices = series.is_volume or (series.outcome and series.outcome.outcome.candidate)
        if has_slices or series.modality in {"CT", *(other.modality for other in other_volumes(series))}:
            reconsider(series.study, self._config)

    def _rescue_abandoned(self) -> None:
        """No series may wait for a workflow that ended in an error, or for one that no worker can run."""
        with reading(self._sessions) as session:
            in_flight = {(row[0], row[1]): Seen(*row) for row in session.execute(IN_THE_QUEUE)}
        ended, outdated = self._queue.without_work(in_flight)
        for key in outdated:
            with self._sessions.begin() as session:
                if series := in_flight[key].unchanged(session):
                    reopen(series, "The node was upgraded while this series waited, so it starts again.")
        for key in ended:
            self._fail(in_flight[key], reconsidering=True)

    def _fail(self, seen: Seen, *, reconsidering: bool) -> None:
        with self._sessions.begin() as session:
            if series := seen.unchanged(session):
                series.outcome, series.is_postponed = None, False
                change_state(series, "failed", _IN_ERROR)
                if reconsidering:
                    self._reconsider(session, series)
        self._forget(seen)

    def _forget(self, seen: Seen) -> None:
        self._starter.forget(seen.id)
        self._readiness.forget(seen.id)
