"""OpenVINO on the CPU."""

import os
from contextlib import AbstractContextManager, nullcontext

import numpy as np

from models.arrays import HOST, Array
from models.bundle import Bundle, Network
from models.runtimes.base import Executable


class OpenVinoRuntime:
    device = HOST

    def __init__(self) -> None:
        os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"  # the import reports to an analytics service otherwise
        import openvino

        self._core = openvino.Core()
        self._precision = "bf16" if "BF16" in self._core.get_property("CPU", "OPTIMIZATION_CAPABILITIES") else "f32"
        self.description = f"OpenVINO {openvino.__version__.split('-')[0]} {self._precision} on CPU"

    def active(self) -> AbstractContextManager[None]:
        return nullcontext()

    def load(self, bundle: Bundle, network: Network) -> Executable:
        settings = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_PRECISION_HINT": self._precision,
            "ENABLE_CPU_PINNING": False,  # the receiver shares these cores
        }
        request = self._core.compile_model(bundle.path_of(network), "CPU", settings).create_infer_request()

        def execute(image: Array) -> Array:
            return request.infer([np.ascontiguousarray(image)[None, None]], share_inputs=True)[0][0]

        return execute
