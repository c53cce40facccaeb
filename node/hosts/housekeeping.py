"""What a receiver does on a timer: retention, sweeping, and echoing its peers."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

from sqlalchemy import select
from sqlalchemy.orm import selectinload

from node.config.settings import Config, Peer
from node.hosts.heartbeat import Heartbeat
from node.hosts.loop import Loop
from node.index.database import Sessions, reading
from node.index.tables import AT_REST, Series, Study
from node.lifecycle.folders import folders_in_use
from node.lifecycle.queue import WorkQueue
from node.monitoring import host_metrics
from node.peers.echo import check_peer
from node.receive.store import Intake
from node.storage.removals import empty_bin
from node.storage.retention import apply_retention, remove_unused
from node.storage.spool import Spool

_MINUTE, _HOUR, _DAY = 60, 3600, 86400
_UNUSED_SECONDS = 3


class Housekeeper:
    def __init__(
        self, config: Config, spool: Spool, sessions: Sessions, intake: Intake, queue: WorkQueue, heartbeat: Heartbeat
    ) -> None:
        self._config, self._spool, self._sessions = config, spool, sessions
        self._intake, self._queue, self._heartbeat = intake, queue, heartbeat

    def recover_files(self) -> float:
        empty_bin(self._spool, self._sessions)  # first, or a deleted study could be entered again
        with reading(self._sessions) as session:
            living = self._heartbeat.living(session)
        self._intake.recover(living)
        return _MINUTE

    @contextmanager
    def on_a_timer(self) -> Iterator[None]:
        """Each job runs at the start too, and each peer has its own, so that a silent one delays nothing."""
        loops = [Loop("The recovery of files", self.recover_files), Loop("The housekeeper", self._tidy)]
        loops.append(Loop("The removal of unused images", self._remove_unused))
        for title, peer in self._config.destinations.items():
            loops.append(Loop(f"The echo of {title}", partial(self._echo, peer)))
        try:
            yield
        finally:
            for loop in loops:
                loop.stop(seconds=0)

    def _echo(self, peer: Peer) -> float:
        """More often while it is down, or it would be shown as down long after its return."""
        return _MINUTE if check_peer(self._config, peer, self._sessions) else 5 * _MINUTE

    def _remove_unused(self) -> float:
        """Often, because a migration can fill a disk in minutes."""
        remove_unused(self._config, self._spool, self._sessions, self._heartbeat.leads)
        return _UNUSED_SECONDS

    def _tidy(self) -> float:
        if self._heartbeat.leads():
            apply_retention(self._config.retention, self._spool, self._sessions, self._heartbeat.leads)
            sweep(self._spool, self._sessions)
            self._queue.forget_before(time.time() - _DAY)
            self._heartbeat.forget_the_dead()
        else:
            host_metrics.STUDIES_OVERDUE.set(0)  # it may have led before
        return _HOUR


def sweep(spool: Spool, sessions: Sessions) -> None:
    """Removes the partial results of attempts that were killed or overtaken, and the folders of emptied days."""
    now = time.time()
    recent = select(Series).join(Study).where(Study.last_received_at > now - _DAY, Series.state.in_(AT_REST))
    with reading(sessions) as session:
        every = session.scalars(recent.options(selectinload(Series.results)).execution_options(yield_per=500))
        kept = {series.id: folders_in_use(series) for series in every}
    for series_id, folders in kept.items():
        spool.drop_results_except(series_id, folders, before=now - _HOUR)
    for folder in (spool.root / "images").iterdir():
        with suppress(OSError):  # it is not empty
            if folder.stat().st_mtime < now - _HOUR:
                folder.rmdir()
