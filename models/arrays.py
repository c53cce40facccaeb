"""Where arrays live. Code written against `Device` runs unchanged on NumPy and on torch."""

from dataclasses import dataclass
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = Any  # a NumPy array or a torch tensor, whichever the device holds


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

    def zeros(self, shape: tuple[int, ...]) -> Array:
        return self.xp.zeros(shape, dtype=self.xp.float32, device=self.name)


HOST = Device(np, "cpu")
