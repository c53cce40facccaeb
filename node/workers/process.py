"""Calls functions in a process of its own. A codec can hang or kill its process, which must not be the node's."""

import atexit
import logging
import multiprocessing
import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from threading import BoundedSemaphore, Lock, Thread
from typing import NamedTuple, TypeVar

from dicom_io.errors import InputError, JawnodeError
from dicom_io.library_settings import configure_pydicom
from node.monitoring.logs import start_logging
from node.workers.tuning import tune_process

log = logging.getLogger(__name__)

T = TypeVar("T")

_LOOK_SECONDS = 1  # between two looks at the files that it has open
_TURNS = BoundedSemaphore(2)  # each can take a core and much memory from the pipelines
WHOLE_SCAN = Lock()  # is held while a child opens a scan for a reviewer: only then is all of one in memory


class Gone(InputError):
    """The child crashed, or had just ended by itself."""


class Wording(NamedTuple):
    work: str  # as in "Reading the file took longer than..."
    crashed: str
    failed: str  # without its full stop; the kind of error follows


def _nothing() -> None:
    pass


class Child:
    """For one caller at a time. It ends by itself when it is idle, or when a file that it has open is deleted."""

    def __init__(
        self,
        wording: Wording,
        *,
        idle_seconds: float,
        prepare: Callable[[], None] = _nothing,
        rest: Callable[[], None] = _nothing,
    ) -> None:
        """The child calls `prepare` first, and `rest` after each answer."""
        context = multiprocessing.get_context("spawn")
        self._wording, (self._pipe, theirs) = wording, context.Pipe()
        arguments = theirs, wording.failed, idle_seconds, prepare, rest
        self._process = context.Process(target=_serve, args=arguments, daemon=True)
        with theirs:
            start_shielded(self._process)

    @property
    def is_alive(self) -> bool:
        return self._process.is_alive()

    def call(self, function: Callable[..., T], *arguments: object, seconds: float, opens: Path | None = None) -> T:
        """A JawnodeError or OSError of the child is raised here. `opens` is a file whose content it will keep."""
        try:
            self._pipe.send((function, arguments, opens))
            if not self._pipe.poll(seconds):
                self.stop()
                raise InputError(f"{self._wording.work} took longer than {seconds:g} s, and was stopped.")
            answer: T | Exception = self._pipe.recv()
        except (EOFError, OSError) as error:
            self.stop()
            raise Gone(self._wording.crashed) from error
        if isinstance(answer, Exception):
            raise answer
        return answer

    def stop(self) -> None:
        self._process.kill()
        self._process.join()


def call_in_child(function: Callable[..., T], *arguments: object, seconds: float) -> T:
    """In a child for this call alone."""
    wording = Wording(
        "Reading the file", "The file could not be read: its decoder crashed.", "The file could not be read"
    )
    with _TURNS:
        child = Child(wording, idle_seconds=seconds)
        try:
            return child.call(function, *arguments, seconds=seconds)
        finally:
            child.stop()


def _serve(
    pipe: Connection, failed: str, idle_seconds: float, prepare: Callable[[], None], rest: Callable[[], None]
) -> None:
    """It looks at the files itself, since a command, another host or retention may be what deletes them."""
    settle_in()
    start_logging()  # which leaves out an exception's message, as that may quote a file
    prepare()
    opened: set[Path] = set()
    used_at = looked_at = time.monotonic()
    with suppress(EOFError, ConnectionError):  # the parent is gone
        while (now := time.monotonic()) < used_at + idle_seconds:
            if now >= looked_at + _LOOK_SECONDS:
                if not all(map(Path.exists, opened)):
                    return
                looked_at = now
            if pipe.poll(_LOOK_SECONDS):
                function, arguments, opens = pipe.recv()
                opened |= {opens} if opens and opens.exists() else set()
                pipe.send(_answer(function, arguments, failed))
                rest()
                used_at = time.monotonic()


def _answer(function: Callable[..., object], arguments: tuple[object, ...], failed: str) -> object:
    try:
        return function(*arguments)
    except (JawnodeError, OSError) as error:
        return error
    except Exception as error:
        log.exception(failed)
        return InputError(f"{failed} ({type(error).__name__}); the log has the details.")


def start_shielded(process: BaseProcess) -> None:
    """The child inherits the mask. Else a Ctrl-C during its imports, before `settle_in`, would print a traceback."""
    resource_tracker.ensure_running()  # starting that would lift the mask
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        process.start()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def settle_in() -> None:
    """What every child does first."""
    for number in (signal.SIGINT, signal.SIGTERM):  # these reach the whole process group; the parent decides
        signal.signal(number, signal.SIG_IGN)
    tune_process()
    configure_pydicom()
    Thread(target=_die_with_parent, daemon=True).start()


@atexit.register  # after the imports above, and so it runs before the hook of multiprocessing
def _kill_children() -> None:
    """They ignore the SIGTERM of that hook, which would then wait for them."""
    for child in multiprocessing.active_children():
        if child.daemon:
            child.kill()


def _die_with_parent() -> None:
    """Else a series would hold the cores or the GPU after a crash, and one that hangs would do so for ever."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
