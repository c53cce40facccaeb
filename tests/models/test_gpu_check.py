"""`make gpu-check`, with the CPU in the GPU's place. No timing here says anything about a GPU."""

import json
import os
import re
import subprocess
import sys

import numpy as np
import pytest
import torch
from onnx import numpy_helper

from benchmarks.gpu import __main__ as command
from benchmarks.gpu import networks
from models.bundle import SHIPPED_BUNDLES, Bundle
from models.errors import ModelError
from models.networks.onnx import load_network, read_graph
from models.runtimes.nvidia_driver import count_gpus
from tests.helpers.fake_gpu import HostGpu

SHIPPED = [Bundle.open(folder) for folder in sorted(SHIPPED_BUNDLES.iterdir())]


@pytest.fixture(scope="module")
def small_bundles(tmp_path_factory):
    """The shipped weights, with a small part of each reference case: that round the strongest find."""
    root = tmp_path_factory.mktemp("bundles")
    for bundle in SHIPPED:
        (folder := root / bundle.folder.name).mkdir()
        manifest, images = bundle.manifest.model_dump(mode="json"), {}
        with np.load(bundle.folder / bundle.manifest.reference.name) as reference:
            for name, network in manifest["networks"].items():
                (folder / network["file"]["name"]).symlink_to(bundle.folder / network["file"]["name"])
                image, logits = reference[f"{name}.image"], reference[f"{name}.logits"][0]
                peak = np.array(np.unravel_index(logits.argmax(), logits.shape)) * network["output_stride"]
                side = 16 if logits.ndim == 3 else 32
                starts = (peak - side // 2).clip(0, np.array(image.shape[1:]) - side)
                images[f"{name}.image"] = image[:, *map(slice, starts, starts + side)]
                network["input_shape"] = [3 * side] * logits.ndim
        np.savez(folder / bundle.manifest.reference.name, **images)
        (folder / "manifest.json").write_text(json.dumps(manifest))
    return root


def test_torch_and_numpy_alone_time_and_compare_every_shipped_network(small_bundles, tmp_path):
    arguments = [sys.executable, "-m", "tests.models.bare_host", small_bundles]
    run = subprocess.run(arguments, cwd=command.ROOT, env=os.environ | {"OUT": str(tmp_path)}, capture_output=True)
    said = run.stdout.decode()
    assert run.returncode == 0, said + run.stderr.decode()
    assert (tmp_path / "gpu-check.txt").read_text() == said
    for case in (f"{bundle.folder.name} {name}" for bundle in SHIPPED for name in bundle.manifest.networks):
        assert re.search(rf"{case}: [\d.]+ ms; eager fp32 [\d.]+ ms", said)
        assert float(re.search(rf"{case}: agrees .* differ by ([\d.]+)%", said)[1]) > 0  # so it was in fp16
    assert re.search(r"cbct segmenter: .* Dice canal \d", said)
    assert "for lack of SimpleITK, onnx, openvino, pydantic" in said


def test_a_network_that_disagrees_or_fails_costs_no_other_figure(small_bundles, tmp_path, monkeypatch):
    def load(case, _):
        if case.name == "finder":
            raise ModelError("It cannot be built.")
        assert "ct_mandible finder: FAILED" in (tmp_path / "gpu-check.txt").read_text()  # saved as it came
        module = case.module()
        return lambda image: module(image[None])[0].roll(1, 1)

    gpu, cases = HostGpu(), [case for case in networks.cases_in(small_bundles) if case.folder.name == "ct_mandible"]
    monkeypatch.setattr(gpu, "active", torch.inference_mode)
    monkeypatch.setattr(gpu, "seconds", lambda work, repeats: [1.0] * repeats)
    stand_ins = {"Gpu": lambda _: gpu, "cases_in": lambda _: cases, "on_cuda": load, "find_spec": lambda _: None}
    for name, value in stand_ins.items():
        monkeypatch.setattr(command, name, value)
    monkeypatch.setenv("OUT", str(tmp_path))
    assert command.main() == 1
    assert "ct_mandible segmenter: DISAGREES" in (tmp_path / "gpu-check.txt").read_text()


@pytest.mark.skipif(bool(count_gpus()), reason="there is an NVIDIA GPU")
def test_without_a_gpu_no_figure_is_given(tmp_path, monkeypatch):
    monkeypatch.setenv("OUT", str(tmp_path))
    assert command.main().startswith("There is no GPU to check")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("bundle", SHIPPED, ids=lambda bundle: bundle.folder.name)
def test_the_weights_are_those_that_onnx_reads(bundle):
    network = bundle.manifest.networks["finder"]
    stored = {tensor.name: tensor for tensor in read_graph(bundle.path_of(network)).graph.initializer}
    for name, value in load_network(bundle, network).state_dict().items():
        if not name.endswith("num_batches_tracked"):
            np.testing.assert_array_equal(value, numpy_helper.to_array(stored[name]))
