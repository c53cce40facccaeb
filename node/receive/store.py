"""Keeps what a peer sent: on disk first, then in the index."""

import logging
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from dicom_io.errors import InputError
from dicom_io.network.incoming_instance import Received, Route, SeriesKey
from dicom_io.reading.headers import read_header
from node.config.settings import Config
from node.index.database import Sessions
from node.index.tables import storable
from node.monitoring import host_metrics
from node.receive.entering import Newcomer, Registrar
from node.receive.indexing import index_values
from node.storage.checksum import seal, sealed_by
from node.storage.preallocation import Slots
from node.storage.spool import Spool

log = logging.getLogger(__name__)

_RECOVERED = Route("recovered after a crash")


class Intake:
    def __init__(self, config: Config, spool: Spool, sessions: Sessions, host: str) -> None:
        self._limits, self._spool = config.limits, spool
        self._slots, self._registrar = Slots(spool, sessions, host), Registrar(config, spool.root, sessions, host)
        self.on_stored: Callable[[], None] = lambda: None
        self.on_ended: Callable[[Collection[SeriesKey]], None] = lambda _: None

    def check_room(self) -> None:
        """What is left is for the index, and for the results of the studies that were accepted."""
        self._spool.check_room(self._limits.min_free_gb)

    def slot(self) -> AbstractContextManager[Path]:
        """An empty file for one instance. It is removed afterwards, unless `store` has taken it."""
        self.check_room()
        return self._slots.slot()

    def store(self, sender: str, received: Received) -> None:
        """Returns once the instance would survive a power cut."""
        values = index_values(received.header(), self._relative(received.path))
        seal(received.path, sender, received.digest)
        try:
            entry = self._registrar.enter(Newcomer(sender, received.route, values))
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

    def transfer_ended(self, series: Collection[SeriesKey]) -> None:
        self.on_ended({(storable(study_uid), storable(uid)) for study_uid, uid in series})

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
        self._registrar.close()

    def _adopt(self, file: Path) -> bool:
        if (sender := sealed_by(file)) is None:
            return False
        try:
            values = index_values(header := read_header(file), path := self._relative(file))
            known = self._registrar.adopt(Newcomer(sender, _RECOVERED, values), header)
        except InputError:
            return False
        if not known:
            log.info("Entered an instance that was on disk but not in the index")
        # Of two versions the indexed one stands: a replacement is acknowledged only once its row is synced.
        return known in (None, path)

    def _relative(self, file: Path) -> str:
        return "/".join(file.parts[len(self._spool.root.parts) :])
