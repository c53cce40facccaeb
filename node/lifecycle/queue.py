"""The durable workflow that takes one revision of a series to its outcome, on DBOS."""

import logging
import time
from collections.abc import Callable, Collection
from contextlib import ExitStack, closing, suppress
from datetime import UTC, datetime
from functools import partial
from threading import Timer
from typing import TypeAlias, TypeVar

from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer, EnqueueOptions
from dbos import error as dbos_errors
from sqlalchemy.orm import Session

from node.hosts.bell import answering, ring
from node.hosts.heartbeat import Heartbeat
from node.index.database import OUTAGES, Sessions, reading, trouble
from node.index.tables import Series
from node.lifecycle.priorities import is_radiograph_job
from node.lifecycle.work import Work
from node.storage.spool import Spool
from node.workers.pool import Pool
from node.workers.worker import Stopping

log = logging.getLogger(__name__)

T = TypeVar("T")
Revision: TypeAlias = tuple[int, int]  # a series' number, and its revision

# Not the release: DBOS runs only workflows of its own version. Change it only with the steps' order.
_WORKFLOW_VERSION = "1"
_APPLICATION, _WORKFLOW = "jawnode", "process_series"
_VOLUMES, _RADIOGRAPHS = _WORKFLOW, "process_radiographs"  # queues; earlier releases put everything in the first
_WRAP_UP_SECONDS = 0.015  # that DBOS takes to note the end of a workflow, before it has room for the next
_UNFINISHED = ["ENQUEUED", "PENDING"]
_DRAIN_SECONDS, _TAKEOVER_POLL_SECONDS = 10, 2


def _workflow_id(series_id: int, revision: int) -> str:
    return f"series-{series_id}-{revision}"


class WorkQueue:
    """The dispatcher's end."""

    def __init__(self, url: str) -> None:
        DBOS.migrate(url)
        self._client = DBOSClient(system_database_url=url, serializer=DBOSPortableJSONSerializer())

    def register(self, workers: int, *, poll_seconds: float) -> None:
        """A host takes only what it can start: a series in hand would go before a more urgent one that comes later."""
        for name in (_VOLUMES, _RADIOGRAPHS):
            self._client.register_queue(
                name, worker_concurrency=workers, polling_interval_sec=poll_seconds, application_name=_APPLICATION
            )

    def enqueue(self, session: Session, series: Series) -> None:
        """In the caller's transaction, so a series is never marked as queued without being so."""
        key = series.id, series.revision
        options = EnqueueOptions(
            workflow_name=_WORKFLOW,
            queue_name=_RADIOGRAPHS if is_radiograph_job(series.priority) else _VOLUMES,
            priority=series.priority,
            workflow_id=_workflow_id(*key),
            app_version=_WORKFLOW_VERSION,
        )
        self._client.enqueue_in_transaction(session, options, *key)
        ring(session, "workers")

    def without_work(self, in_flight: Collection[Revision]) -> tuple[list[Revision], list[Revision]]:
        """Those whose workflow has ended, and those whose workflow is of a version that no worker runs."""
        unfinished = self._client.list_workflows(status=_UNFINISHED, load_input=False, load_output=False)
        versions = {status.workflow_id: status.app_version for status in unfinished}
        ended = [key for key in in_flight if _workflow_id(*key) not in versions]
        return ended, [key for key in in_flight if versions.get(_workflow_id(*key)) not in (None, _WORKFLOW_VERSION)]

    def forget_before(self, moment: float) -> None:
        """The index has all that matters of a workflow that has ended."""
        until = datetime.fromtimestamp(moment, UTC).isoformat()
        ended = ["SUCCESS", "ERROR", "CANCELLED", "MAX_RECOVERY_ATTEMPTS_EXCEEDED"]
        find = partial(self._client.list_workflows, status=ended, end_time=until, load_input=False, load_output=False)
        while old := find(limit=500):
            self._client.delete_workflows([status.workflow_id for status in old])

    def close(self) -> None:
        self._client.destroy()


class Executor:
    """The worker's end."""

    def __init__(self, url: str, spool: Spool, sessions: Sessions, pool: Pool, heartbeat: Heartbeat) -> None:
        self._sessions, self._heartbeat, work = sessions, heartbeat, Work(spool, sessions, pool.process)
        self._is_closed, self._listening = False, ExitStack()
        DBOS(
            config={
                "name": _APPLICATION,
                "system_database_url": url,
                "application_version": _WORKFLOW_VERSION,
                "executor_id": heartbeat.name,
                "serializer": DBOSPortableJSONSerializer(),
                "enable_otlp": False,
                "log_level": "WARNING",
            }
        )
        compute = DBOS.step(name="compute", retries_allowed=True)(lambda *key: self._patiently(work.compute, *key))
        record = DBOS.step(name="record", retries_allowed=True)(lambda *values: self._patiently(work.record, *values))

        @DBOS.workflow(name=_WORKFLOW)
        def process_series(series_id: int, revision: int) -> None:
            if computed := compute(series_id, revision):
                record(series_id, revision, computed)
            Timer(_WRAP_UP_SECONDS, self.wake).start()

        with closing(WorkQueue(url)) as queue:  # before the launch, after which DBOS takes a second to notice a queue
            queue.register(pool.size, poll_seconds=2.0 if url.startswith("sqlite") else 0.25)
        DBOS.launch()
        self._listening.enter_context(answering(url, "workers", self.wake))

    def wake(self) -> None:
        with suppress(dbos_errors.DBOSException):  # it is shutting down
            for queue in (_RADIOGRAPHS, _VOLUMES):
                DBOS.wake_queue(queue)

    def take_over(self) -> float:
        """Returns to the queue what was started by a host without a heartbeat, such as this node before a crash."""
        started = DBOS.list_workflows(
            status="PENDING", app_version=_WORKFLOW_VERSION, load_input=False, load_output=False
        )
        with reading(self._sessions) as session:
            living: Collection[str] = self._heartbeat.living(session) if started else ()
        dead = {status.executor_id for status in started if status.executor_id and status.executor_id not in living}
        if dead and (recovered := DBOS.recover_workflows(sorted(dead))):
            log.info("Took over %d series from a host that has stopped", len(recovered))
        return _TAKEOVER_POLL_SECONDS

    def close(self) -> None:
        """Work that does not end in time is taken over by another host, or at the next start."""
        self._listening.close()
        DBOS.destroy(destroy_registry=True, workflow_completion_timeout_sec=_DRAIN_SECONDS)
        self._is_closed = True

    def _patiently(self, step: Callable[..., T], *arguments: object) -> T:
        """A database that is down or full is not the series' fault."""
        while not self._is_closed:
            try:
                return step(*arguments)
            except OUTAGES as error:
                log.warning("Waiting for the database: %s", trouble(error))
                time.sleep(2)
        raise Stopping
