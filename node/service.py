"""Puts the node together, and takes it apart in the reverse order."""

import logging
import os
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager

from dicom_io.errors import JawnodeError
from dicom_io.network.incoming_instance import SeriesKey
from node import web
from node.audit.forwarding import Forwarder
from node.audit.start_stop import audited_run
from node.config.settings import Config
from node.delivery.outbox import Outbox
from node.hosts.bell import answering
from node.hosts.heartbeat import Heartbeat
from node.hosts.housekeeping import Housekeeper
from node.hosts.loop import Loop
from node.hosts.status import pair, serving_lock
from node.index.database import Sessions, database_url, open_database
from node.index.site_tables import Role
from node.lifecycle.queue import Executor, WorkQueue
from node.lifecycle.settling import Dispatcher
from node.monitoring import endpoints
from node.receive.listeners import listening
from node.receive.store import Intake
from node.storage.spool import Spool
from node.workers.pool import Pool
from node.workers.tuning import taking_long_turns

log = logging.getLogger(__name__)

_FOLLOWER_POLL_SECONDS = 1


@contextmanager
def running_node(config: Config, role: Role = "all") -> Iterator[Sessions]:
    """It receives while its models load, since the spool is durable. If they fail, it stops."""
    if role != "all" and not config.server:
        raise JawnodeError(f"--role {role} needs a PostgreSQL database_url in the config; see docs/install.md.")
    with ExitStack() as parts:
        parts.callback(os.umask, os.umask(0o077))  # patient data is for the service's user alone
        parts.enter_context(taking_long_turns())
        config.data_dir.mkdir(parents=True, exist_ok=True)
        if not config.server:
            parts.enter_context(serving_lock(config.data_dir))
        pool = None if role == "receiver" else Pool(config)  # first, so that it warms up beside the rest
        if pool:
            parts.callback(pool.stop)
        spool, sessions = Spool(config.data_dir), open_database(config.data_dir, config.server, config.audit)
        if config.server:
            pair(config.data_dir, sessions)
        parts.enter_context(audited_run(config, sessions, role))
        url, heartbeat = database_url(config.data_dir, config.server), Heartbeat(config, sessions, role)
        parts.callback(heartbeat.leave)
        beating = Loop("The heartbeat", heartbeat.beat)
        parts.callback(beating.stop)

        working = parts.enter_context(ExitStack())  # it starts after the listeners, and stops after them too
        dispatcher = None
        if role == "worker":
            parts.enter_context(web.serving(config))
        else:
            queue = WorkQueue(url)
            dispatcher = _start_receiving(parts, config, spool, sessions, queue, heartbeat, beating)
        if pool:
            log.info("The models are being loaded; what arrives meanwhile waits for them")
            heartbeat.workers = pool.status
            pool.wait_until_warm()
            executor = Executor(url, spool, sessions, pool, heartbeat)
            if dispatcher:
                dispatcher.wake_workers = executor.wake
            working.callback(executor.close)
            working.callback(Loop("The takeover", executor.take_over).stop)
        parts.enter_context(endpoints.watching(config, sessions, heartbeat))
        if role == "worker":
            log.info("Ready: this worker is taking studies")
        else:
            log.info("Ready: %s is listening on %s:%d", config.dicom.ae_title, config.dicom.host, config.dicom.port)
        yield sessions


def _start_receiving(
    parts: ExitStack,
    config: Config,
    spool: Spool,
    sessions: Sessions,
    queue: WorkQueue,
    heartbeat: Heartbeat,
    beating: Loop,
) -> Dispatcher:
    parts.callback(queue.close)
    intake = Intake(config, spool, sessions, heartbeat.name)
    parts.callback(intake.close)
    housekeeper = Housekeeper(config, spool, sessions, intake, queue, heartbeat)
    housekeeper.recover_files()  # before a resend could meet an index that lacks the first copy

    def if_leading(work: Callable[[], float]) -> Callable[[], float]:
        return lambda: work() if heartbeat.leads() else _FOLLOWER_POLL_SECONDS

    if config.audit.syslog_host:
        parts.callback(Loop("The audit forwarder", if_leading(Forwarder(config, sessions).tick)).stop)
    outboxes = []
    for title, peer in config.destinations.items():
        outboxes.append(Loop(f"The outbox for {title}", if_leading(Outbox(config, peer, sessions).tick)))
        parts.callback(outboxes[-1].stop)

    def wake_outboxes() -> None:
        for loop in outboxes:
            loop.wake()

    listeners = parts.enter_context(listening(config, sessions, intake))
    heartbeat.stand_for_leader(listeners.studies_arriving)
    # It stops before the listeners do, or it would take the associations that they end for finished studies.
    dispatcher = Dispatcher(config, spool, sessions, queue, heartbeat, on_publish=wake_outboxes)
    dispatching = Loop("The dispatcher", dispatcher.tick)
    parts.callback(dispatching.stop)

    def wake_dispatcher() -> None:
        if not dispatcher.is_crowded:
            dispatching.wake()

    def transfer_ended(series: Collection[SeriesKey]) -> None:
        dispatcher.transfer_ended(series)
        wake_dispatcher()
        if config.server:  # the leader may be another host, which learns of it from this one's row
            beating.wake()

    intake.on_stored = lambda: dispatching.wake() if dispatcher.is_idle else None
    intake.on_ended = transfer_ended
    parts.enter_context(answering(database_url(config.data_dir, config.server), "dispatcher", wake_dispatcher))
    parts.enter_context(housekeeper.on_a_timer())
    return dispatcher
