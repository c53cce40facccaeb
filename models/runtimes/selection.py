"""Chooses the first runtime that works, and keeps the CPU ready behind a GPU."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import starmap
from pathlib import Path
from typing import Literal, TypeAlias, TypeVar

from models.bundle import Bundle
from models.errors import DeviceMemoryError, ModelError, RuntimeUnavailableError
from models.runtimes.base import Model, Runtime
from models.runtimes.nvidia_driver import GpuUnusableError, require_gpu
from models.runtimes.nvidia_driver import count_gpus as count_gpus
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


def _on_gpu(name: RuntimeName, index: int, engine_folder: Path) -> Runtime:
    require_gpu(index)
    try:
        from models.runtimes.engines import import_tensorrt
        from models.runtimes.gpu import Gpu
        from models.runtimes.tensorrt_gpu import TensorRtRuntime
        from models.runtimes.torch_cuda import TorchCudaRuntime
    except ModuleNotFoundError as error:
        extra = "gpu" if name == "tensorrt" else "torch"
        raise GpuUnusableError(f'{error.name} is not installed; pip install ".[{extra}]"') from error
    if name == "torch":
        return TorchCudaRuntime(Gpu(index))
    import_tensorrt()  # before the GPU is opened, so that a runtime that is not installed is only "absent"
    return TensorRtRuntime(Gpu(index), engine_folder)


def candidates(*, gpu: int, engine_folder: Path) -> Candidates:
    return {
        "tensorrt": partial(_on_gpu, "tensorrt", gpu, engine_folder),
        "torch": partial(_on_gpu, "torch", gpu, engine_folder),
        "openvino": OpenVinoRuntime,
    }


class Models:
    """Every pipeline's bundle, each on the first runtime that reproduces its reference case. Use it from one thread.

    A service loads them all at once, so that no study waits. With `lazy`, each is loaded and checked when first used.
    With `gpu_is_meant`, a GPU that cannot be used is a failure, and not just absent.
    """

    def __init__(
        self,
        bundles: Mapping[str, Bundle],
        options: Candidates,
        choice: RuntimeChoice = "auto",
        *,
        lazy: bool = False,
        gpu_is_meant: bool = False,
    ) -> None:
        self.bundles, self._options, self._choice = bundles, options, choice
        self._gpu_is_meant = gpu_is_meant and choice != "openvino"
        self.passed_over: list[PassedOver] = []
        self._started: dict[RuntimeName, Runtime | PassedOver] = {}
        self._chosen: dict[str, tuple[RuntimeName, Model]] = {}
        self._on_cpu: dict[str, Model] = {}
        for pipeline in () if lazy else bundles:
            self.load(pipeline)
            self._cpu_model(pipeline)

    @property
    def runtime(self) -> str:
        return ", ".join(dict.fromkeys(name for name, _ in self._chosen.values()))

    @property
    def description(self) -> str:
        return "; ".join(dict.fromkeys(starmap(self._describe, self._chosen.values())))

    def _describe(self, name: RuntimeName, model: Model) -> str:
        is_fallback = self._gpu_is_meant and name == "openvino"
        return model.runtime.description + (", because the GPU cannot be used" if is_fallback else "")

    def load(self, pipeline: str) -> Model:
        if pipeline not in self._chosen:
            self._chosen[pipeline] = self._choose(pipeline)
        return self._chosen[pipeline][1]

    def _choose(self, pipeline: str) -> tuple[RuntimeName, Model]:
        failures = []
        for name in self._options if self._choice == "auto" else [self._choice]:
            if isinstance(runtime := self._start(name), PassedOver):
                failures.append(runtime)
                continue
            try:
                return name, self._cpu_model(pipeline) if name == "openvino" else Model(self.bundles[pipeline], runtime)
            except Exception as error:  # a driver or a vendor's library may raise anything
                failures.append(self._pass_over(name, "failed", error))
        reasons = "; ".join(f"{item.runtime}: {item.reason}" for item in failures)
        lead = "No runtime works" if self._choice == "auto" else "The pinned runtime cannot be used"
        raise ModelError(f"{lead} for the {pipeline} model ({reasons}).")

    def _start(self, name: RuntimeName) -> Runtime | PassedOver:
        if name not in self._started:
            try:
                self._started[name] = self._options[name]()
            except Exception as error:
                is_missed = self._gpu_is_meant and isinstance(error, GpuUnusableError)
                is_absent = isinstance(error, RuntimeUnavailableError) and not is_missed
                self._started[name] = self._pass_over(name, "absent" if is_absent else "failed", error)
        return self._started[name]

    def _cpu_model(self, pipeline: str) -> Model:
        if pipeline not in self._on_cpu:
            if isinstance(runtime := self._start("openvino"), PassedOver):
                raise ModelError(f"OpenVINO cannot be used: {runtime.reason}")
            if isinstance(runtime, OpenVinoRuntime):
                runtime = runtime.suited_to(self.bundles[pipeline])
            try:
                self._on_cpu[pipeline] = Model(self.bundles[pipeline], runtime)
            except ModelError as error:
                if not isinstance(runtime, OpenVinoRuntime) or runtime.precision == "f32":
                    raise
                self._pass_over("openvino", "failed", f"in {runtime.precision}, {error}")
                self._on_cpu[pipeline] = Model(self.bundles[pipeline], OpenVinoRuntime(full_precision=True))
        return self._on_cpu[pipeline]

    def _pass_over(self, name: RuntimeName, cause: Cause, reason: object) -> PassedOver:
        log.log(logging.INFO if cause == "absent" else logging.WARNING, "Not using %s: %s", name, reason)
        self.passed_over.append(PassedOver(name, cause, str(reason)))
        return self.passed_over[-1]

    def run(self, pipeline: str, job: Callable[[Model], T]) -> tuple[T, str]:
        """The job's result, and the description of the runtime that made it."""
        model = self.load(pipeline)
        try:
            with model.runtime.active():
                return job(model), model.runtime.description
        except DeviceMemoryError as error:
            self._pass_over(self._chosen[pipeline][0], "out_of_memory", error)
        model = self._cpu_model(pipeline)
        return job(model), model.runtime.description

    def take_passed_over(self) -> list[PassedOver]:
        """What was passed over since the last call."""
        taken, self.passed_over = self.passed_over, []
        return taken
