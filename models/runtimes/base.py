"""The runtime interface, and a bundle loaded on one."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import Protocol, TypeAlias

import numpy as np

from models.arrays import Array, Device
from models.bundle import Bundle, Network
from models.self_check import check_reference

# A float32 image, with channels first if it has several, to new float32 logits with channels first.
Executable: TypeAlias = Callable[[Array], Array]


class Runtime(Protocol):
    device: Device

    @property
    def description(self) -> str:
        """Recorded in every result."""

    def load(self, bundle: Bundle, network: Network) -> Executable: ...

    def active(self) -> AbstractContextManager[None]:
        """Surrounds all work on the device. Raises DeviceMemoryError when its memory runs out."""


class Model:
    """A bundle on a runtime that has reproduced the bundle's reference case."""

    def __init__(self, bundle: Bundle, runtime: Runtime) -> None:
        self.bundle, self.runtime = bundle, runtime
        with runtime.active():
            self.networks = {name: runtime.load(bundle, network) for name, network in bundle.manifest.networks.items()}
            for name in self.networks:
                check_reference(bundle, name, partial(self.on_host, name))

    def on_host(self, name: str, image: np.ndarray) -> np.ndarray:
        device = self.runtime.device
        return device.download(self.networks[name](device.upload(image)))

    def probabilities(self, name: str, image: Array) -> Array:
        device, values = self.runtime.device, self.networks[name](image)

        def squash(channel: Array) -> None:
            """The sigmoid, in place and in a form that cannot overflow."""
            channel *= 0.5
            device.xp.tanh(channel, out=channel)
            channel += 1
            channel *= 0.5

        device.for_each(squash, values)
        return values
