"""How the commands that serve until they are stopped learn of it."""

import signal
import time
from collections.abc import Callable
from types import FrameType


def on_stop_signals(handler: Callable[[int, FrameType | None], object] = signal.default_int_handler) -> None:
    """By default, a `kill` then tidies up as Ctrl-C does."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, handler)


def idle_until(is_over: Callable[[], bool]) -> None:
    """In naps: a signal that reaches another thread is acted on only when the main one wakes."""
    while not is_over():
        time.sleep(0.2)
