"""Every runtime on this machine against fp32 torch. `make gpu-check` runs this on a full install."""

import os
from functools import partial

import numpy as np
import pytest

from benchmarks.runtimes import EagerTorch
from models.bundle import SHIPPED_BUNDLES, Bundle
from models.runtimes.selection import Models, candidates, count_gpus
from models.runtimes.torch_cuda import TorchCudaRuntime
from pipelines.canal import segmentation as canal
from pipelines.cephalometry.tracing import trace
from pipelines.cephalometry.training.datasets import read_radiographs
from pipelines.cephalometry.training.int8 import MOST_SHIFT_MM
from pipelines.geometry.upright import Upright
from pipelines.mandible.segmentation import segment
from pipelines.simulator.cephalogram import average_cephalogram
from pipelines.training.scores import dice
from tests.helpers.common import read_series
from tests.helpers.fake_gpu import HostGpu
from tests.models.bare_host import round_as_a_gpu_does

KINDS = {"simulated CBCT": "cbct", "average cephalogram": "lateral_ceph", "real cephalogram": "lateral_ceph"}


def jaw_masks(scan, model):
    found = segment(scan, model)
    whole = np.zeros((2, *scan.voxels.shape), bool)
    whole[(..., *found.window)] = found.bone, found.crowns
    return whole


def canal_mask(scan, model):
    return sum(field.at(scan.lattice).values for field in canal.segment(scan, model).canals) > 0.5


def landmarks_mm(pixels, mm_per_px, model):
    return trace(pixels, 1.0, model).points * mm_per_px


def job_for(name, fixture):
    if name == "simulated CBCT":
        return partial(canal_mask, Upright(fixture("cbct")).scan)
    if name == "average cephalogram":
        return partial(landmarks_mm, *average_cephalogram()[:2])
    if name == "real cephalogram":
        radiograph = read_radiographs(fixture("real_data") / "aariz", "validation")[0]
        return partial(landmarks_mm, radiograph.pixels(), radiograph.mm_per_px)
    if name == "simulated CT":
        return partial(jaw_masks, Upright(fixture("head").volume).scan)
    return partial(jaw_masks, Upright(read_series((fixture("real_data") / "dicom" / name).iterdir())[0].volume).scan)


def run(kind, job, options, name):
    return Models({kind: Bundle.open(SHIPPED_BUNDLES / kind)}, options, name, lazy=True).run(kind, job)


@pytest.fixture(scope="module", params=["simulated CT", "head-ct-male", "head-ct-female", *KINDS])
def case(request):
    kind, job = KINDS.get(request.param, "ct_mandible"), job_for(request.param, request.getfixturevalue)
    return kind, job, run(kind, job, {"torch": partial(EagerTorch, "cpu")}, "torch")[0]


def assert_agreement(case, options, name):
    kind, job, expected = case
    actual, description = run(kind, job, options, name)
    if kind == "lateral_ceph":
        shifts = np.linalg.norm(actual - expected, axis=1)
        print(f"{description}: landmarks move by {shifts.mean():.3f} mm on average, {shifts.max():.3f} at most")
        assert shifts.max() <= (MOST_SHIFT_MM if " int8 " in description else 0.05)
    elif kind == "cbct":
        print(f"{description}: Dice of the canals {dice(actual, expected):.4f}")
        assert dice(actual, expected) >= 0.998
    else:
        scores = [dice(actual[0], expected[0]), dice(actual.any(0), expected.any(0)), dice(actual[1], expected[1])]
        print(f"{description}: Dice of bone, whole jaw and crowns {np.round(scores, 5)}")
        assert min(scores[:2]) >= 0.998
        assert scores[2] >= 0.99  # crowns are small, and nearly all surface


@pytest.mark.parametrize("name", ["tensorrt", "torch", "openvino"])
def test_a_runtime_agrees_with_fp32_torch(name, case, tmp_path_factory):
    if name != "openvino" and not count_gpus() and not os.environ.get("JAWNODE_REQUIRE_GPU"):
        pytest.skip("there is no NVIDIA GPU")
    assert_agreement(case, candidates(gpu=0, engine_folder=tmp_path_factory.getbasetemp() / "real-engines"), name)


@pytest.mark.parametrize("case", ["simulated CT", "average cephalogram"], indirect=True)
def test_the_cuda_runtimes_half_precision_network_agrees_when_run_on_the_cpu(case, monkeypatch):
    round_as_a_gpu_does(monkeypatch.setattr)
    assert_agreement(case, {"torch": partial(TorchCudaRuntime, HostGpu())}, "torch")
