"""Each side runs in processes of its own, whose time and memory are watched from outside."""

import multiprocessing
import os
import re
import time
from concurrent.futures import ProcessPoolExecutor, wait
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.speed.table import NotMeasuredError

MOST_SECONDS = 120
MOST_GB = round(0.5 * psutil.virtual_memory().total / 1e9)


def family(pid):
    return [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]


def peak_gb(pid):
    """The sum of each process's own peak, which is never less than their joint one."""
    total_kb = 0
    for process in family(pid):
        with suppress(OSError, TypeError):  # it has just ended
            total_kb += int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1])
    return total_kb * 1024 / 1e9


def reset_peak(pid):
    for process in family(pid):
        Path(f"/proc/{process.pid}/clear_refs").write_text("5")


def cpu_seconds(pid):
    return sum(sum(process.cpu_times()[:2]) for process in family(pid))


def kill(pid):
    with suppress(psutil.NoSuchProcess):
        for process in family(pid):
            process.kill()


def watch(pid, has_ended):
    """Returns the peak memory last seen. `has_ended` should wait a moment for the end."""
    deadline, peak = time.monotonic() + MOST_SECONDS, 0.0
    while not has_ended():
        peak = max(peak, peak_gb(pid))
        if peak > MOST_GB or time.monotonic() > deadline:
            kill(pid)
            raise NotMeasuredError(f"stopped at {MOST_GB} GB" if peak > MOST_GB else f"stopped at {MOST_SECONDS} s")
    return peak


class Child:
    """A process that stays warm between calls. One that fails is replaced at the next."""

    def __init__(self):
        self._pool = None

    def call(self, function, *arguments):
        if not self._pool:
            self._pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
            self._pid = self._pool.submit(os.getpid).result()
        future = self._pool.submit(function, *arguments)
        try:
            watch(self._pid, lambda: wait([future], 0.25).done)
            return future.result()
        except BaseException:
            self.close()
            raise

    def close(self):
        if self._pool:
            kill(self._pid)
            self._pool.shutdown()
            self._pool = None
