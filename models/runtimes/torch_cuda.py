"""torch on CUDA, in half precision."""

import torch

from models.bundle import Bundle, Network
from models.networks.onnx import load_network
from models.runtimes.base import Executable
from models.runtimes.cuda_network import CudaNetwork
from models.runtimes.gpu import Gpu


class TorchCudaRuntime:
    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        self.device, self.active = gpu.device, gpu.active
        self.description = f"torch {torch.__version__} fp16 on {gpu.name}"

    def load(self, bundle: Bundle, network: Network) -> Executable:
        return CudaNetwork(load_network(bundle, network), network.batch_shape, self._gpu)
