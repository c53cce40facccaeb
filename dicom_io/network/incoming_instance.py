"""One instance on its way from the network to disk. It is never whole in memory."""

import logging
import os
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import TypeAlias

import xxhash
from pydicom import Dataset

from dicom_io.errors import InputError
from dicom_io.network.alike_headers import START_BYTES, AlikeHeaders
from dicom_io.reading.headers import text

log = logging.getLogger(__name__)

SUCCESS, OUT_OF_RESOURCES, CANNOT_UNDERSTAND = 0x0000, 0xA700, 0xC000  # PS3.4 B.2.3
_PREAMBLE_BYTES, _PREFIX = 128, b"DICM"  # PS3.10 7.1
_ROOM_CHECK_BYTES = 2**26
_WRITE_BACK_BYTES = 2**14

SeriesKey: TypeAlias = tuple[str, str]  # the UIDs of a study and of its series


@dataclass(frozen=True)
class Route:
    protocol: str = ""
    address: str = ""  # the sender's


@dataclass(frozen=True)
class Received:
    path: Path  # whole and closed, but not synced
    digest: str  # of what follows the preamble
    size: int
    header: Callable[[], Dataset]  # reads it, without its pixels, or raises InputError
    route: Route = Route()


@dataclass(frozen=True)
class Answer:
    status: int
    comment: str = ""


@contextmanager
def _temporary_slot() -> Iterator[Path]:
    with NamedTemporaryFile(prefix="jawnode-") as file:
        yield Path(file.name)


@dataclass(frozen=True)
class Sink:
    """`slot` lends an empty file, and removes it unless `store` has kept it.

    `store` is given the sender's AE title, and must not return before the instance is durable.
    InputError from any of these refuses the instance for good. Any other error asks the sender to try again.
    Either way, `on_failure` is told the sender's AE title and address, and the cause.
    `on_ended` is told the series that a transfer stored, once that has ended in good order.
    """

    store: Callable[[str, Received], None]
    slot: Callable[[], AbstractContextManager[Path]] = _temporary_slot
    check_room: Callable[[], None] = lambda: None
    max_instance_mb: int = 4096
    on_failure: Callable[[str, str, str], None] = lambda *_: None
    on_ended: Callable[[Collection[SeriesKey]], None] = lambda _: None


class Transfer:
    """An association, or a STOW-RS request."""

    def __init__(self, sink: Sink, sender: str, route: Route) -> None:
        self.sink, self.sender, self.route = sink, sender, route
        self.headers = AlikeHeaders()
        self.study_uid = ""  # of the last instance; more of it may be on the wire
        self.stored: set[SeriesKey] = set()

    def end_in_good_order(self) -> None:
        self.study_uid = ""
        if self.stored:
            self.sink.on_ended(self.stored)


class Arrival:
    """After a failure it drops the rest of its bytes, so that the sender can be told why and go on."""

    def __init__(self, transfer: Transfer) -> None:
        self._transfer, self._sink, self._sender, self._route = transfer, transfer.sink, transfer.sender, transfer.route
        self._hash, self._size, self._start = xxhash.xxh3_128(), 0, b""
        self._slot, self._file = ExitStack(), ExitStack()
        self._written_back = _WRITE_BACK_BYTES  # the start is read and sealed later
        self._failure: Answer | None = None
        self.header: Dataset | None = None
        try:
            self._path = self._slot.enter_context(self._sink.slot())
            self._descriptor = os.open(self._path, os.O_WRONLY)
            self._file.callback(os.close, self._descriptor)
        except Exception as error:
            self._fail(error)

    def write(self, piece: bytes | memoryview) -> None:
        if self._failure:
            return
        before, self._size = self._size, self._size + len(piece)
        try:
            if self._size > self._sink.max_instance_mb * 2**20:
                raise InputError(f"the instance is over the limit of {self._sink.max_instance_mb} MB")
            if before // _ROOM_CHECK_BYTES != self._size // _ROOM_CHECK_BYTES:
                self._sink.check_room()
            self._start += piece[: START_BYTES - len(self._start)]
            self._hash.update(piece[max(_PREAMBLE_BYTES - before, 0) :])
            if before < _PREAMBLE_BYTES:  # the preamble is the spool's to write, never the sender's
                blank = min(_PREAMBLE_BYTES - before, len(piece))
                piece = bytes(blank) + piece[blank:]
            while piece:
                piece = piece[os.write(self._descriptor, piece) :]
            self._start_writing_back()
        except Exception as error:
            self._fail(error)

    def finish(self, *, only_study: str | None = None) -> Answer:
        if self._failure:
            return self._failure
        try:
            if not self._start.startswith(_PREFIX, _PREAMBLE_BYTES):
                raise InputError("the instance is not a DICOM file: it has no DICM prefix")
            self._file.close()
            header = self._read_header
            if only_study and text(header(), "StudyInstanceUID") != only_study:
                raise InputError("the instance is of another study than the address names")
            self._sink.store(
                self._sender, Received(self._path, self._hash.hexdigest(), self._size, header, self._route)
            )
        except Exception as error:
            return self._fail(error)
        if self.header is not None:
            self._transfer.stored.add((self._transfer.study_uid, text(self.header, "SeriesInstanceUID")))
        self.close()
        return Answer(SUCCESS)

    def close(self) -> None:
        """Nothing stays of an instance that was not stored."""
        with self._slot:
            self._file.close()

    def _start_writing_back(self) -> None:
        """On Linux this advice starts the disk on whole pages, which leaves less for the sync."""
        count = (self._size - self._written_back) // _WRITE_BACK_BYTES * _WRITE_BACK_BYTES
        if count > 0 and hasattr(os, "posix_fadvise"):
            os.posix_fadvise(self._descriptor, self._written_back, count, os.POSIX_FADV_DONTNEED)
            self._written_back += count

    def _read_header(self) -> Dataset:
        if self.header is None:
            self.header = self._transfer.headers.read(self._path, self._start)
            self._transfer.study_uid = text(self.header, "StudyInstanceUID")
        return self.header

    def _fail(self, error: Exception) -> Answer:
        if isinstance(cause := error.__cause__, OSError) and cause.errno:  # the disk is at fault, not the file
            error = cause
        if isinstance(error, InputError):
            log.warning("Refused an instance from %r: %s", self._sender, error)
            self._failure = Answer(CANNOT_UNDERSTAND, str(error))
        else:  # whatever went wrong, the sender must keep its copy and try again
            trace = None if isinstance(error, OSError) else error
            log.error("Could not store an instance from %r: %s", self._sender, error, exc_info=trace)
            self._failure = Answer(OUT_OF_RESOURCES, "the node could not store the instance")
        self._sink.on_failure(self._sender, self._route.address, self._failure.comment)
        self.close()
        return self._failure
