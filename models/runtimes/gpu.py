"""One GPU as both GPU runtimes use it: torch's memory, and a stream of its own."""

import timeit
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch

from models.arrays import Device
from models.errors import DeviceMemoryError
from models.runtimes.nvidia_driver import GpuUnusableError, require_driver


class Gpu:
    def __init__(self, index: int) -> None:
        package = f"torch {torch.__version__}"
        if torch.version.cuda is None:
            raise GpuUnusableError(f"{package} is built without CUDA; see docs/install.md")
        require_driver(package, int(torch.version.cuda.partition(".")[0]))
        if index >= torch.cuda.device_count():
            raise GpuUnusableError(f"{package} sees no GPU {index}")
        torch.cuda.set_device(index)
        self.device = Device(torch, f"cuda:{index}")
        self.stream = torch.cuda.Stream(index)
        major, minor = torch.cuda.get_device_capability(index)
        self.name = f"{torch.cuda.get_device_name(index)} (sm{major}{minor})"

    def seconds(self, work: Callable[[], object], *, repeats: int) -> list[float]:
        """Of each run, until the GPU has finished it."""

        def run_to_end() -> None:
            work()
            self.stream.synchronize()

        return timeit.repeat(run_to_end, number=1, repeat=repeats)

    @contextmanager
    def active(self) -> Iterator[None]:
        try:
            with torch.inference_mode(), torch.cuda.stream(self.stream):
                yield
        except RuntimeError as error:
            # cuDNN and cuBLAS report their own failed allocations as plain errors.
            text = str(error).lower()
            if isinstance(error, torch.OutOfMemoryError) or "out of memory" in text or "alloc" in text:
                torch.cuda.empty_cache()
                raise DeviceMemoryError(f"{self.name} ran out of memory") from error
            raise
