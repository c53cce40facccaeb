"""OpenVINO on the CPU."""

import os
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from copy import copy
from functools import cache
from typing import Self

import numpy as np
from threadpoolctl import threadpool_limits

from models.arrays import HOST, Array
from models.bundle import Bundle, Network
from models.runtimes.base import Executable


@cache
def limit_blas_threads() -> None:
    """After each resampling NumPy's BLAS threads would go on spinning, on the cores that the network needs.

    Finding them holds the dynamic loader's lock and waits for the GIL, so an import on another thread can deadlock it.
    """
    threadpool_limits(1, user_api="blas")


class OpenVinoRuntime:
    device = HOST

    def __init__(self, *, full_precision: bool = False) -> None:
        os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"  # the import reports to an analytics service otherwise
        import openvino

        self._core = openvino.Core()
        self._version = openvino.__version__.split("-")[0]
        self._is_quick_in = () if full_precision else self._core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
        self.precision = "bf16" if "BF16" in self._is_quick_in else "f32"
        limit_blas_threads()

    @property
    def description(self) -> str:
        return f"OpenVINO {self._version} {self.precision} on CPU"

    def suited_to(self, bundle: Bundle) -> Self:
        """In int8, where the CPU has no bf16 and the bundle was measured to bear it."""
        suited, networks = copy(self), bundle.manifest.networks.values()
        if self.precision == "f32" and "INT8" in self._is_quick_in and any(it.int8_limits for it in networks):
            suited.precision = "int8"
        return suited

    def int8_limits(self, bundle: Bundle, network: Network, images: Iterable[np.ndarray]) -> dict[str, float]:
        from models.runtimes.int8 import measure_limits

        return measure_limits(self._core, self._core.read_model(bundle.path_of(network)), images)

    def active(self) -> AbstractContextManager[None]:
        return nullcontext()

    def load(self, bundle: Bundle, network: Network) -> Executable:
        from openvino import Tensor  # not before its telemetry is off

        from models.runtimes.int8 import quantise

        settings = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_PRECISION_HINT": "bf16" if self.precision == "bf16" else "f32",
            "ENABLE_CPU_PINNING": False,  # the receiver shares these cores
        }
        graph = self._core.read_model(bundle.path_of(network))
        if self.precision == "int8" and network.int8_limits:
            quantise(graph, network.int8_limits)
        request = self._core.compile_model(graph, "CPU", settings).create_infer_request()

        def execute(image: Array) -> Array:
            logits = np.empty(network.output_shape, np.float32)
            request.set_output_tensor(Tensor(logits[None], shared_memory=True))
            batch = np.ascontiguousarray(image).reshape(network.batch_shape)
            request.infer([batch], share_inputs=True, share_outputs=True)
            return logits

        return execute
