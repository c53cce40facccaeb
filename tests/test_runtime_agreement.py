"""Every runtime on this machine against fp32 torch. `make gpu-check` runs this and skips nothing."""

import os
from contextlib import nullcontext
from functools import partial

import numpy as np
import pytest
import torch

from benchmarks.runtimes import EagerTorch
from models.runtimes.openvino_cpu import OpenVinoRuntime
from models.runtimes.selection import Models, candidates, count_gpus
from models.runtimes.torch_cuda import TorchCudaRuntime
from pipelines.mandible.segmentation import segment
from pipelines.scores import dice
from pipelines.upright import Upright
from tests.fake_gpu import HostGpu
from tests.support import read_series


def masks(models, scan):
    found, _ = models.run("ct_mandible", partial(segment, scan))
    whole = np.zeros((2, *scan.voxels.shape), bool)
    whole[(..., *found.window)] = found.bone, found.crowns
    return whole


@pytest.fixture(scope="module", params=["simulated", "head-ct-male", "head-ct-female"])
def case(request, bundle):
    if request.param == "simulated":
        volume = request.getfixturevalue("head").volume
    else:
        volume = read_series((request.getfixturevalue("real_data") / "dicom" / request.param).iterdir())[0].volume
    scan = Upright(volume).scan
    yardstick = Models(
        {"ct_mandible": bundle}, {"torch": partial(EagerTorch, "cpu"), "openvino": OpenVinoRuntime}, "torch"
    )
    return scan, masks(yardstick, scan)


def assert_agreement(models, case):
    scan, expected = case
    actual = masks(models, scan)
    scores = [dice(actual[0], expected[0]), dice(actual.any(0), expected.any(0)), dice(actual[1], expected[1])]
    print(f"{models.description}: Dice of bone, whole jaw and crowns {np.round(scores, 5)}")
    assert min(scores[:2]) >= 0.998
    assert scores[2] >= 0.99  # crowns are small, and nearly all surface


@pytest.mark.parametrize("name", ["tensorrt", "torch", "openvino"])
def test_a_runtime_agrees_with_fp32_torch(name, case, bundle, tmp_path_factory):
    if name != "openvino" and not count_gpus() and not os.environ.get("JAWNODE_REQUIRE_GPU"):
        pytest.skip("there is no NVIDIA GPU")
    options = candidates(gpu=0, engine_folder=tmp_path_factory.getbasetemp() / "real-engines")
    assert_agreement(Models({"ct_mandible": bundle}, options, name), case)


def test_the_cuda_runtimes_half_precision_network_agrees_when_run_on_the_cpu(case, bundle, monkeypatch):
    """Weights and activations are rounded to fp16 and sums kept in fp32, as a GPU does."""
    monkeypatch.setattr(torch.cuda, "stream", lambda _: nullcontext())
    for name in ("conv3d", "conv_transpose3d"):  # most CPUs have no fp16 convolution of usable speed
        monkeypatch.setattr(torch.nn.functional, name, partial(in_fp32, getattr(torch.nn.functional, name)))
    options = {"torch": partial(TorchCudaRuntime, HostGpu()), "openvino": OpenVinoRuntime}
    assert_agreement(Models({"ct_mandible": bundle}, options, "torch"), case)


def in_fp32(operation, *arguments):
    assert arguments[0].dtype == arguments[1].dtype == torch.half
    return operation(*(value.float() if isinstance(value, torch.Tensor) else value for value in arguments)).half()
