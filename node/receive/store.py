"""Keeps what a peer sent: on disk first, then in the index."""

import logging
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from threading import Lock
from typing import Any

from sqlalchemy import event, update
from sqlalchemy.orm import Session

from dicom_io.errors import InputError
from dicom_io.network.incoming_instance import Ended, Received, Route
from dicom_io.reading.headers import read_header
from node import audit
from node.audit.coalescing import Recent
from node.config.settings import Config
from node.index.database import Sessions, database_file, quick_write
from node.index.site_tables import Batch
from node.monitoring import host_metrics
from node.receive.indexing import OWNER, Entry, Shortcut, index_values, indexed_path, record
from node.storage.checksum import sealed_by, sealing
from node.storage.preallocation import Slots
from node.storage.spool import Spool

log = logging.getLogger(__name__)

_TRANSFER_SECONDS = 60  # for so long, one audit event answers for what a sender sends of a study
_RECOVERED = Route("recovered after a crash")


class Intake:
    def __init__(self, config: Config, spool: Spool, sessions: Sessions, host: str) -> None:
        self._limits, self._spool, self._sessions, self._host = config.limits, spool, sessions, host
        self._slots = Slots(spool, sessions, host)
        self._is_sqlite = not config.server
        self._shortcut = Shortcut(database_file(spool.root)) if self._is_sqlite else None
        self._turn = Lock() if self._is_sqlite else nullcontext()  # queueing is quicker than SQLite's sleep and retry
        self._audited = Recent(_TRANSFER_SECONDS)
        self.on_stored: Callable[[], None] = lambda: None
        self.on_ended: Callable[[Ended], None] = lambda _: None

    def check_room(self) -> None:
        """What is left is for the index, and for the results of the studies that were accepted."""
        self._spool.check_room(self._limits.min_free_gb)

    def slot(self) -> AbstractContextManager[Path]:
        """An empty file for one instance. It is removed afterwards, unless `store` has taken it."""
        self.check_room()
        return self._slots.slot()

    def store(self, sender: str, received: Received) -> None:
        """Returns once the instance would survive a power cut."""
        with sealing(received.path, sender, received.digest):
            header = received.header()
        try:
            entry = self._index(sender, received.route, index_values(header, self._relative(received.path)))
        except InputError:
            raise
        except Exception:
            self._slots.doubt(received.path)
            raise
        self._slots.keep(received.path)
        host_metrics.count_instance(sender, received.size)
        if entry.surplus:
            with suppress(OSError):  # a copy that the disk can no longer read may not go either
                (self._spool.root / entry.surplus).unlink()
        self.on_stored()

    def recover(self, living: Collection[str]) -> None:
        """After a crash: whole files that the index lacks are entered, and partial ones are removed."""
        for folder in self._slots.abandoned(living):
            try:
                files = sorted((self._spool.root / folder).glob("*.dcm"))
                self._spool.remove_images([file for file in files if not self._adopt(file)])
            except OSError as error:
                log.error("The files in %s wait for the disk: %s", folder, error.strerror)
            else:
                self._slots.forget(folder)

    def close(self) -> None:
        self._slots.close()
        if self._shortcut:
            with self._turn:
                self._shortcut.close()

    def _index(self, sender: str, route: Route, values: dict[str, Any]) -> Entry:
        folder, most = values["path"].rpartition("/")[0], self._limits.max_instances_per_study
        with self._turn:
            is_audited = ("received", _transfer(sender, route, values)) in self._audited
            if is_audited and self._shortcut and self._shortcut.add(sender, values, owner=self._host, most_images=most):
                return Entry()
        with self._turn, quick_write(self._sessions) as session:
            if session.connection().execute(OWNER, {"folder": folder}).scalar() != self._host:
                raise OSError("this receiver was silent for too long, and another has taken over its files")
            entry = self._enter(session, sender, route, values)
        if entry.must_sync and self._is_sqlite:
            with self._turn, self._sessions.begin() as session:
                session.execute(update(Batch).filter_by(folder=folder).values(syncs=Batch.syncs + 1))
        return entry

    def _enter(self, session: Session, sender: str, route: Route, values: dict[str, Any]) -> Entry:
        entry = record(session, sender, values, self._spool.root, most_images=self._limits.max_instances_per_study)
        *_, subject = transfer = _transfer(sender, route, values)
        if entry.is_first or (entry.event, transfer) not in self._audited:
            audit.record(session, entry.event, subject, actor=sender, origin=route.address, protocol=route.protocol)
            event.listen(session, "after_commit", lambda _: self._audited.add((entry.event, transfer)))
        return entry

    def _adopt(self, file: Path) -> bool:
        if (sender := sealed_by(file)) is None:
            return False
        try:
            values = index_values(header := read_header(file), path := self._relative(file))
            with self._turn, quick_write(self._sessions) as session:
                # Of two versions the indexed one stands: a replacement is acknowledged only once its row is synced.
                if known := indexed_path(session, header):
                    return known == path
                self._enter(session, sender, _RECOVERED, values)
        except InputError:
            return False
        log.info("Entered an instance that was on disk but not in the index")
        return True

    def _relative(self, file: Path) -> str:
        return "/".join(file.parts[len(self._spool.root.parts) :])


def _transfer(sender: str, route: Route, values: dict[str, Any]) -> tuple[str, Route, audit.Subject]:
    return sender, route, audit.Subject(values["study_uid"], values["patient_id"], values["patient_name"])
