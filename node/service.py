"""Puts the node together, and takes it apart in the reverse order."""

import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

from prometheus_client import start_http_server

from dicom_io.errors import JawnodeError
from dicom_io.receiver import Receiver
from dicom_io.sender import Destination
from node.config import Config
from node.database import Sessions, open_database
from node.dispatcher import Dispatcher
from node.intake import Intake, is_listed
from node.loop import Loop
from node.outbox import Outbox, resume_deliveries
from node.pool import Pool
from node.spool import Spool
from node.status import serving_lock
from node.workflow import Workflow

log = logging.getLogger(__name__)


@contextmanager
def running_node(config: Config) -> Iterator[Sessions]:
    """It listens only once its models are loaded, so no study waits for an engine to be built."""
    with ExitStack() as parts:
        parts.callback(os.umask, os.umask(0o077))  # patient data is for the service's user alone
        config.data_dir.mkdir(parents=True, exist_ok=True)
        parts.enter_context(serving_lock(config.data_dir))
        pool = Pool(config)
        parts.callback(pool.stop)
        spool, sessions = Spool(config.data_dir), open_database(config.data_dir)
        parts.enter_context(_metrics_server(config))
        pool.wait_until_warm()
        workflow = Workflow(spool, sessions, pool)
        parts.callback(workflow.close)

        resume_deliveries(sessions, list(config.destinations))
        outboxes = []
        for title, address in config.destinations.items():
            outbox = Outbox(
                ae_title=config.dicom.ae_title,
                destination=Destination(title, *address),
                data_dir=config.data_dir,
                sessions=sessions,
            )
            outboxes.append(Loop(f"The outbox for {title}", outbox.tick))
            parts.callback(outboxes[-1].stop)

        def wake_outboxes() -> None:
            for loop in outboxes:
                loop.wake()

        receiver = Receiver(
            ae_title=config.dicom.ae_title,
            address=(config.dicom.host, config.dicom.port),
            is_known=partial(is_listed, config),
            store=Intake(spool, sessions).store,
        )
        parts.callback(receiver.close)
        dispatcher = Dispatcher(
            config, spool, sessions, workflow, studies_arriving=receiver.studies_arriving, on_publish=wake_outboxes
        )
        parts.callback(Loop("The dispatcher", dispatcher.tick).stop)
        log.info("%s is listening on %s:%d", config.dicom.ae_title, config.dicom.host, config.dicom.port)
        yield sessions


@contextmanager
def _metrics_server(config: Config) -> Iterator[None]:
    try:
        server, _ = start_http_server(config.web.port, config.web.host)
    except OSError as error:
        address = f"{config.web.host}:{config.web.port}"
        raise JawnodeError(
            f"Cannot serve metrics on {address}: {error.strerror}. Change [web] in the config."
        ) from error
    with server:
        try:
            yield
        finally:
            server.shutdown()
