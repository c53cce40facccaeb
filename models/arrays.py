"""Where arrays live. Code written against `Device` runs unchanged on NumPy and on torch."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from types import ModuleType
from typing import Any, TypeAlias, TypeVar

import numpy as np

Array: TypeAlias = Any  # a NumPy array or a torch tensor, whichever the device holds
T = TypeVar("T")
U = TypeVar("U")

_HELPERS = min(4, os.cpu_count() or 1) - 1  # beside the calling thread
_THREADS = ThreadPoolExecutor(max(1, _HELPERS))


@dataclass(frozen=True)
class Device:
    xp: ModuleType
    name: str

    def upload(self, values: np.ndarray) -> Array:
        return self.xp.asarray(np.ascontiguousarray(values), device=self.name)

    def download(self, values: Array) -> np.ndarray:
        return np.asarray(self.xp.asarray(values, device="cpu"))

    def as_float(self, values: Array) -> Array:
        return self.xp.asarray(values, dtype=self.xp.float32)

    def for_each(self, work: Callable[[T], object], items: Iterable[T]) -> None:
        """Independent pieces of work. torch spreads each over its device itself; NumPy needs threads."""
        waiting = iter(list(items))  # which threads can share

        def drain() -> None:
            for item in waiting:
                work(item)

        helpers = [_THREADS.submit(drain) for _ in range(_HELPERS if self.xp is np else 0)]
        drain()
        for helper in helpers:
            if not helper.cancel():
                helper.result()

    def both(self, first: Callable[[], T], second: Callable[[], U]) -> tuple[T, U]:
        """On the CPU side by side, so that one's single-threaded steps leave no core idle."""
        if self.xp is not np:
            return first(), second()
        with ThreadPoolExecutor(1) as pool:
            other = pool.submit(second)
            return first(), other.result()

    def multiply(self, first: Array, second: Array, *, into: Array) -> None:
        """The matrix product. Only NumPy can write one straight into a part of an array."""
        if self.xp is np:
            np.matmul(first, second, out=into)
        else:
            into[...] = first @ second

    def zeros(self, shape: tuple[int, ...]) -> Array:
        return self.xp.zeros(shape, dtype=self.xp.float32, device=self.name)


HOST = Device(np, "cpu")
