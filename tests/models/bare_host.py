"""`make gpu-check` as on a host with torch and NumPy alone, with the CPU in the GPU's place.

python -m tests.models.bare_host BUNDLES
"""

import sys
from contextlib import nullcontext
from functools import partial
from importlib.metadata import packages_distributions
from pathlib import Path
from types import SimpleNamespace

_WITH_TORCH = {"torch", "numpy", "filelock", "fsspec", "mpmath", "networkx", "sympy", "typing_extensions", "jawnode"}


def round_as_a_gpu_does(patch):
    """Weights and activations are rounded to fp16 and sums kept in fp32. Most CPUs are very slow at fp16 itself."""
    import torch

    def in_fp32(operation, *arguments):
        assert arguments[0].dtype == arguments[1].dtype
        floats = (value.float() if isinstance(value, torch.Tensor) else value for value in arguments)
        return operation(*floats).to(arguments[0].dtype)

    patch(torch.cuda, "stream", lambda _: nullcontext())
    for name in ("conv2d", "conv3d", "conv_transpose2d", "conv_transpose3d"):
        patch(torch.nn.functional, name, partial(in_fp32, getattr(torch.nn.functional, name)))


def main():
    for module, packages in packages_distributions().items():
        if not _WITH_TORCH.intersection(packages) and module not in sys.stdlib_module_names:
            sys.modules[module] = None
    import torch

    from benchmarks.gpu import __main__ as command
    from benchmarks.gpu import networks
    from models.arrays import Device

    class HostGpu(command.Gpu):
        def __init__(self, _):
            self.device, self.name = Device(torch, "cpu"), "the CPU"
            self.stream = SimpleNamespace(synchronize=lambda: None)

    round_as_a_gpu_does(setattr)
    command.Gpu, command.BUNDLES = HostGpu, Path(sys.argv[1])
    networks.WARM_UPS, networks.RUNS = 0, 1
    return command.main()


if __name__ == "__main__":
    sys.exit(main())
