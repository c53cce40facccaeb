"""The processes that hold the open scans. One that hangs or dies takes only its own scan with it."""

import math
import os
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from dicom_io.errors import InputError
from node.viewing.orders import Shown
from node.workers.process import WHOLE_SCAN, Child, Wording
from node.workers.tuning import give_back_memory

if TYPE_CHECKING:
    from node.viewing.scan import Scan

MOST_OPEN = 8
_IDLE_SECONDS = 600
_PATIENCE_SECONDS = 120
_NICENESS = 5  # receiving comes first
_STARVED_SECONDS, _INSISTING_SECONDS = 0.25, 30  # after an image that took so long, it does not give way for so long
_WORDING = Wording(
    "Reading the scan", "The scan was closed, or its decoder crashed. Try again.", "The scan cannot be shown"
)


class Opening(NamedTuple):
    files: list[Path]
    folder: Path
    least_free_gb: float
    first: Shown


class _Process(Child):
    """When it ends, its nameless files go with it."""

    def __init__(self) -> None:
        super().__init__(_WORDING, idle_seconds=_IDLE_SECONDS, prepare=_prepare, rest=_rest)
        self.turn, self.is_open = Lock(), False
        self._starved_at = -math.inf

    def ask(self, method: str, arguments: tuple[object, ...], *, gives_way: bool) -> object:
        started = time.monotonic()
        gives_way &= not WHOLE_SCAN.locked() and started > self._starved_at + _INSISTING_SECONDS
        answer = self.call(_ask_in_spare_time if gives_way else _ask, method, arguments, seconds=_PATIENCE_SECONDS)
        if gives_way and time.monotonic() - started > _STARVED_SECONDS:
            self._starved_at = time.monotonic()
        return answer


class OpenScans:
    def __init__(self) -> None:
        self._lock = Lock()
        self._open: OrderedDict[Hashable, _Process] = OrderedDict()  # the one that was used longest ago first
        self._spare: _Process | None = None

    def warm_up(self) -> None:
        """So that the next scan need not wait for a process to start."""
        with self._lock:
            if not (self._spare and self._spare.is_alive):
                self._spare = _Process()

    def ask(
        self,
        key: Hashable,
        opening: Callable[[], Opening],
        method: Literal["facts", "plane", "panorama"],
        *arguments: object,
        gives_way: bool = False,
    ) -> Any:
        """Calls a method of the `Scan`. The key must change when its images do.

        With `gives_way`, it uses only what time the cores have to spare, as long as there is some.
        """
        process = self._process_for(key)
        with process.turn:
            if not process.is_open:
                asked = opening()
                with WHOLE_SCAN:
                    process.call(_open, asked, seconds=_PATIENCE_SECONDS, opens=next(iter(asked.files), None))
                process.is_open = True
            return process.ask(method, arguments, gives_way=gives_way)

    def _process_for(self, key: Hashable) -> _Process:
        with self._lock:
            if not (key in self._open and self._open[key].is_alive):
                self._open = OrderedDict(item for item in self._open.items() if item[1].is_alive)
                if len(self._open) >= MOST_OPEN:
                    self._open.popitem(last=False)[1].stop()
                spare, self._spare = self._spare, None
                self._open[key] = spare if spare and spare.is_alive else _Process()
            self._open.move_to_end(key)
            return self._open[key]


_scan: "Scan | None" = None  # in the child, as all below


def _prepare() -> None:
    os.nice(_NICENESS)
    import_module("node.viewing.scan")


def _open(opening: Opening) -> None:
    from node.viewing.scan import Scan  # the parent needs none of these heavy imports

    global _scan
    try:
        _scan = Scan(*opening)
    except OSError as error:
        raise InputError(f"{_WORDING.failed} ({error.strerror}).") from error
    finally:
        give_back_memory()


def _ask(method: str, arguments: tuple[object, ...]) -> object:
    try:
        return getattr(_scan, method)(*arguments)
    except OSError as error:
        raise InputError(f"{_WORDING.failed} ({error.strerror}).") from error


def _ask_in_spare_time(method: str, arguments: tuple[object, ...]) -> object:
    """In a thread of its own, since a thread cannot get its priority back."""
    with ThreadPoolExecutor(1, initializer=_become_idle) as pool:
        return pool.submit(_ask, method, arguments).result()


def _become_idle() -> None:
    """A thread that is merely nice keeps its core for milliseconds, and receipt would wait for that at each image."""
    with suppress(AttributeError, OSError):  # only Linux has this
        os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))


def _rest() -> None:
    if _scan:
        _scan.rest()
