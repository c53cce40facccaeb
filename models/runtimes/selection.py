"""Chooses the first runtime that works, and keeps the CPU ready behind a GPU."""

import ctypes
import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal, TypeAlias, TypeVar

from models.bundle import Bundle
from models.errors import DeviceMemoryError, ModelError, RuntimeUnavailableError
from models.runtimes.base import Model, Runtime
from models.runtimes.openvino_cpu import OpenVinoRuntime

log = logging.getLogger(__name__)

RuntimeName: TypeAlias = Literal["tensorrt", "torch", "openvino"]
RuntimeChoice: TypeAlias = Literal["auto", RuntimeName]
Candidates: TypeAlias = Mapping[RuntimeName, Callable[[], Runtime]]
Cause: TypeAlias = Literal["absent", "failed", "out_of_memory"]
T = TypeVar("T")


@dataclass(frozen=True)
class PassedOver:
    runtime: RuntimeName
    cause: Cause
    reason: str


def count_gpus() -> int:
    """Asks the NVIDIA driver itself, which spares a CPU host the seconds that importing torch takes."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return 0
    count = ctypes.c_int(0)
    return 0 if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)) else count.value


def _on_gpu(name: RuntimeName, index: int, engine_folder: Path) -> Runtime:
    if index >= count_gpus():
        raise RuntimeUnavailableError(f"the NVIDIA driver reports no GPU {index}")
    try:
        from models.runtimes.gpu import Gpu
        from models.runtimes.tensorrt_gpu import TensorRtRuntime
        from models.runtimes.torch_cuda import TorchCudaRuntime
    except ModuleNotFoundError as error:
        raise RuntimeUnavailableError(f'{error.name} is not installed; pip install ".[gpu]"') from error
    return TensorRtRuntime(Gpu(index), engine_folder) if name == "tensorrt" else TorchCudaRuntime(Gpu(index))


def candidates(*, gpu: int, engine_folder: Path) -> Candidates:
    return {
        "tensorrt": partial(_on_gpu, "tensorrt", gpu, engine_folder),
        "torch": partial(_on_gpu, "torch", gpu, engine_folder),
        "openvino": OpenVinoRuntime,
    }


class Models:
    """Every pipeline's bundle on the chosen runtime. Use it from one thread."""

    def __init__(self, bundles: Mapping[str, Bundle], options: Candidates, choice: RuntimeChoice = "auto") -> None:
        self.bundles = bundles
        self.passed_over: list[PassedOver] = []
        for name in options if choice == "auto" else [choice]:
            try:
                self._chosen = self._load(name, options[name]())
                break
            except Exception as error:  # a driver or a vendor's library may raise anything
                self._pass_over(name, "absent" if isinstance(error, RuntimeUnavailableError) else "failed", error)
        else:
            reasons = "; ".join(f"{item.runtime}: {item.reason}" for item in self.passed_over)
            lead = "No runtime works" if choice == "auto" else "The pinned runtime cannot be used"
            raise ModelError(f"{lead} ({reasons}).")
        self.runtime, self.description = name, next(iter(self._chosen.values())).runtime.description
        # Loaded now, so that no study waits for it.
        self._reserve = self._chosen if name == "openvino" else self._load("openvino", options["openvino"]())

    def _load(self, name: RuntimeName, runtime: Runtime) -> dict[str, Model]:
        try:
            return {pipeline: Model(bundle, runtime) for pipeline, bundle in self.bundles.items()}
        except ModelError as error:
            if name != "openvino" or not isinstance(runtime, OpenVinoRuntime) or runtime.precision == "f32":
                raise
            self._pass_over(name, "failed", f"in {runtime.precision}, {error}")
            return self._load(name, OpenVinoRuntime(full_precision=True))

    def _pass_over(self, name: RuntimeName, cause: Cause, reason: object) -> None:
        log.log(logging.INFO if cause == "absent" else logging.WARNING, "Not using %s: %s", name, reason)
        self.passed_over.append(PassedOver(name, cause, str(reason)))

    def run(self, pipeline: str, job: Callable[[Model], T]) -> tuple[T, str]:
        """The job's result, and the description of the runtime that made it."""
        model = self._chosen[pipeline]
        try:
            with model.runtime.active():
                return job(model), model.runtime.description
        except DeviceMemoryError as error:
            self._pass_over(self.runtime, "out_of_memory", error)
        model = self._reserve[pipeline]
        return job(model), model.runtime.description

    def take_passed_over(self) -> list[PassedOver]:
        """What was passed over since the last call."""
        taken, self.passed_over = self.passed_over, []
        return taken
