"""Settings of the whole process."""

import ctypes
import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def tune_process() -> None:
    """For the start of a process, before its imports and its threads."""
    # Threads that work in NumPy need the GIL briefly but often, and by default wait 5 ms for it each time.
    sys.setswitchinterval(0.00005)
    # A series makes many small objects that live until it is done; looking for cycles among them is wasted.
    gc.set_threshold(100_000)
    # With a heap for each thread, glibc keeps hundreds of megabytes that the next series cannot use.
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)
        # That one keeps some of what is freed, or the kernel would take it back and zero it for each large array.
        mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)
        mallopt(_M_TRIM_THRESHOLD, 192 * 2**20)


@contextmanager
def taking_long_turns() -> Iterator[None]:
    """For the node's own process. Each thread that waits for the GIL wakes at every interval, and it has dozens."""
    before = sys.getswitchinterval()
    sys.setswitchinterval(0.001)
    try:
        yield
    finally:
        sys.setswitchinterval(before)


def give_back_memory() -> None:
    """For a process that will now wait on a person. Tuned so, it would keep the scan that it has finished with."""
    gc.collect()
    if malloc_trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        malloc_trim(0)
