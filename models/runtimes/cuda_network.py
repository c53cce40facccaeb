"""One network on CUDA: half precision, channels-last, and a CUDA graph where it measures faster.

It needs torch and NumPy alone, so that `make gpu-check` times this very code on any GPU's host.
"""

from collections.abc import Callable

import torch
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from models.networks.layers import channels_last
from models.runtimes.gpu import Gpu

_BATCH_NORMS = (nn.BatchNorm2d, nn.BatchNorm3d)


class CudaNetwork:
    """Takes the module over, and keeps it: a captured graph reads its weights, but does not keep them alive."""

    def __init__(self, module: nn.Module, batch_shape: tuple[int, ...], gpu: Gpu) -> None:
        torch.backends.cudnn.benchmark = True  # shapes never change
        for block in list(module.modules()):
            if isinstance(block, nn.Sequential) and any(isinstance(layer, _BATCH_NORMS) for layer in block):
                block[0], block[1] = fuse_conv_bn_eval(block[0], block[1]), nn.Identity()  # type: ignore[arg-type, type-var]
        module.to(gpu.device.name, torch.half, memory_format=channels_last(module))  # type: ignore[call-overload]
        self._module, self._gpu = module, gpu
        self._staged = staged = torch.zeros(batch_shape, dtype=torch.half, device=gpu.device.name)

        def eager() -> torch.Tensor:
            return module(staged)[0]  # type: ignore[no-any-return]

        self._forward = min(eager, self._captured(eager), key=self._seconds) if staged.is_cuda else eager

    def __call__(self, image: torch.Tensor) -> torch.Tensor:
        self._staged.copy_(image)
        return self._forward().to(torch.float32, memory_format=torch.contiguous_format)

    def _captured(self, forward: Callable[[], torch.Tensor]) -> Callable[[], torch.Tensor]:
        self._seconds(forward)  # cuDNN must choose its kernels before the capture
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=self._gpu.stream):
            logits = forward()

        def replay() -> torch.Tensor:
            graph.replay()
            return logits

        return replay

    def _seconds(self, forward: Callable[[], torch.Tensor]) -> float:
        return min(self._gpu.seconds(forward, repeats=5))
