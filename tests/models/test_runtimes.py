"""Selection, fail-over and the engine cache. Engines are really built; their execution is emulated."""

import shutil
import subprocess
import sys
from contextlib import nullcontext
from functools import partial
from unittest.mock import create_autospec

import numpy as np
import onnx
import pytest
import torch

from models.bundle import SHIPPED_BUNDLES, Bundle, StoredFile
from models.errors import ModelError, RuntimeUnavailableError
from models.runtimes.engines import EngineCache, half_precision_graph, import_tensorrt
from models.runtimes.openvino_cpu import OpenVinoRuntime
from models.runtimes.selection import Models, candidates, count_gpus
from models.runtimes.tensorrt_gpu import TensorRtRuntime
from pipelines.geometry.upright import Upright
from pipelines.mandible.segmentation import segment
from pipelines.training.scores import dice
from tests.helpers.common import lacking
from tests.helpers.fake_gpu import HostGpu, emulated_engine
from tests.helpers.nnunet import PLANS, imported_bundle

SHIPPED = [
    pytest.param(bundle, network, id=f"{folder.name}-{name}")
    for folder in sorted(SHIPPED_BUNDLES.iterdir())
    for bundle in [Bundle.open(folder)]
    for name, network in bundle.manifest.networks.items()
]


@pytest.fixture(autouse=True)
def no_cuda_stream(monkeypatch):
    monkeypatch.setattr(torch.cuda, "stream", lambda _: nullcontext())


@pytest.fixture(scope="module")
def trt():
    try:
        return import_tensorrt()
    except RuntimeUnavailableError:
        lacking("tensorrt-rtx")


@pytest.fixture(scope="module")
def built(trt, bundle, tmp_path_factory):
    """A folder of real engines, and the ONNX file that each was built from."""
    folder = tmp_path_factory.mktemp("engines")
    cache = EngineCache(folder, trt, HostGpu().name)
    return folder, {
        cache.build(bundle, network): bundle.path_of(network) for network in bundle.manifest.networks.values()
    }


@pytest.fixture
def tensorrt(trt, bundle, built, tmp_path, monkeypatch):
    """Options whose first is TensorRT, on a filled cache. Only plans in `sources` load."""

    class Rig:
        folder = shutil.copytree(built[0], tmp_path / "engines")
        cache = EngineCache(folder, trt, HostGpu().name)
        options = {"tensorrt": partial(TensorRtRuntime, HostGpu(), folder), "openvino": OpenVinoRuntime}  # noqa: RUF012
        sources, builds = dict(built[1]), []

    build = EngineCache.build

    def recorded_build(cache, bundle, network):
        Rig.builds.append(network.file.name)
        Rig.sources[plan := build(cache, bundle, network)] = bundle.path_of(network)
        return plan

    runtime = create_autospec(trt.Runtime, instance=True, spec_set=True)
    runtime.deserialize_cuda_engine.side_effect = lambda plan: (
        emulated_engine(trt, Rig.sources[plan]) if plan in Rig.sources else None
    )
    monkeypatch.setattr(trt, "Runtime", lambda logger: runtime)
    monkeypatch.setattr(EngineCache, "build", recorded_build)
    Rig.runtime = runtime
    return Rig


def assert_correct_result(models, head, made_by):
    found, runtime = models.run("ct_mandible", partial(segment, Upright(head.volume).scan))
    assert dice(found.bone, head.bone[found.window]) > 0.95
    assert runtime.startswith(made_by)


def causes(models):
    return [(item.runtime, item.cause) for item in models.take_passed_over()]


@pytest.mark.parametrize(("shipped", "network"), SHIPPED)
def test_an_fp16_engine_builds_for_every_shipped_network(shipped, network, trt, tmp_path):
    graph = onnx.load_from_string(half_precision_graph(shipped.path_of(network)))
    onnx.checker.check_model(graph, full_check=True)
    assert onnx.TensorProto.FLOAT not in {tensor.data_type for tensor in graph.graph.initializer}
    cache = EngineCache(tmp_path, trt, "any")
    plan = cache.build(shipped, network)
    assert len(plan) > shipped.path_of(network).stat().st_size / 3
    assert cache.cached(network) == plan
    assert list(tmp_path.iterdir()) == [cache.path_of(network)]


@pytest.mark.parametrize("name", PLANS)
def test_an_imported_model_gets_an_engine_that_passes_the_self_check(name, tensorrt):
    imported = imported_bundle(name)
    assert Models({"cbct": imported}, tensorrt.options).runtime == "tensorrt"
    assert tensorrt.builds == [network.file.name for network in imported.manifest.networks.values()]


@pytest.mark.parametrize("name", PLANS)
def test_instance_norm_stays_in_fp32_between_fp16_convolutions(name):
    imported = imported_bundle(name)
    graph = onnx.load_from_string(half_precision_graph(imported.path_of(imported.manifest.networks["fold_0"])))
    graph = onnx.shape_inference.infer_shapes(graph, check_type=True, strict_mode=True).graph
    types = {value.name: value.type.tensor_type.elem_type for value in (*graph.input, *graph.value_info)}
    types |= {tensor.name: tensor.data_type for tensor in graph.initializer}

    def taken_by(operation):
        return {types[name] for node in graph.node if node.op_type == operation for name in node.input if name}

    assert taken_by("InstanceNormalization") == {onnx.TensorProto.FLOAT}
    assert taken_by("Conv") == {onnx.TensorProto.FLOAT16}


def test_the_real_classes_take_the_arguments_that_we_pass(trt):
    assert "name: str, memory: " in trt.IExecutionContext.set_tensor_address.__doc__
    assert "stream_handle: " in trt.IExecutionContext.execute_async_v3.__doc__
    assert "serialized_engine: " in trt.Runtime.deserialize_cuda_engine.__doc__


def test_other_weights_or_another_gpu_or_version_miss_the_cache(trt, bundle, built, monkeypatch):
    network, name = bundle.manifest.networks["finder"], HostGpu().name
    retrained = network.model_copy(update={"file": StoredFile(name=network.file.name, sha256="0" * 64)})
    assert EngineCache(built[0], trt, name).cached(network)
    assert EngineCache(built[0], trt, name).cached(retrained) is None
    assert EngineCache(built[0], trt, "Another (sm90)").cached(network) is None
    monkeypatch.setattr(trt, "__version__", "99.0")
    assert EngineCache(built[0], trt, name).cached(network) is None


def test_corrupt_and_stale_engines_are_rebuilt_and_tensorrt_serves(tensorrt, bundle, head):
    finder, segmenter = bundle.manifest.networks.values()
    path = tensorrt.cache.path_of(finder)
    path.write_bytes(path.read_bytes()[:-100])
    del tensorrt.sources[tensorrt.cache.cached(segmenter)]
    models = Models({"ct_mandible": bundle}, tensorrt.options)
    assert tensorrt.builds == ["finder.onnx", "segmenter.onnx"]
    assert_correct_result(models, head, "tensorrt")
    assert causes(models) == []
    Models({"ct_mandible": bundle}, tensorrt.options)
    assert len(tensorrt.builds) == 2


def test_an_engine_that_stays_corrupt_falls_to_the_next_runtime(tensorrt, bundle, head, caplog):
    tensorrt.runtime.deserialize_cuda_engine.side_effect = lambda plan: None
    models = Models({"ct_mandible": bundle}, tensorrt.options)
    assert_correct_result(models, head, "OpenVINO")
    assert causes(models) == [("tensorrt", "failed")]
    assert "Not using tensorrt: TensorRT cannot load the engine" in caplog.text


def test_a_failing_build_falls_to_the_next_runtime(tensorrt, trt, bundle, head, monkeypatch):
    shutil.rmtree(tensorrt.folder)
    monkeypatch.setattr(trt.Builder, "build_serialized_network", lambda *_: None)
    models = Models({"ct_mandible": bundle}, tensorrt.options)
    assert "could not build" in models.passed_over[0].reason
    assert_correct_result(models, head, "OpenVINO")
    with pytest.raises(ModelError, match=r"pinned runtime cannot be used.*could not build"):
        Models({"ct_mandible": bundle}, tensorrt.options, "tensorrt")


class Faulty(OpenVinoRuntime):
    description = "faulty"

    def __init__(self, fault):
        super().__init__()
        self.fault, self.active = fault, HostGpu().active

    def load(self, bundle, network):
        execute = super().load(bundle, network)
        return lambda image: self.fault(execute(image))


@pytest.mark.parametrize(
    "fault",
    [lambda logits: logits + 1, lambda logits: logits[..., ::-1], lambda logits: np.where(logits > 3, np.nan, logits)],
    ids=["biased", "mirrored", "nan"],
)
def test_a_wrong_self_check_falls_to_the_next_runtime(fault, bundle, head):
    models = Models({"ct_mandible": bundle}, {"torch": partial(Faulty, fault), "openvino": OpenVinoRuntime})
    assert "did not reproduce the bundle's reference case" in models.passed_over[0].reason
    assert_correct_result(models, head, "OpenVINO")


def test_a_cpu_that_fails_the_self_check_in_bf16_serves_in_full_precision(bundle, head):
    runtime = Faulty(lambda logits: logits + 1)
    runtime.load = Faulty(runtime.fault).load  # at whatever precision this CPU really has
    runtime.precision = "bf16"
    models = Models({"ct_mandible": bundle}, {"openvino": lambda: runtime})
    assert causes(models) == [("openvino", "failed")]
    assert " f32 " in models.description
    assert_correct_result(models, head, "OpenVINO")


def test_a_lazy_bundle_is_checked_at_its_first_use_and_falls_back_alone():
    plain, residual = imported_bundle("plain"), imported_bundle("residual")
    runtime = Faulty(lambda logits: logits)
    options = {"torch": lambda: runtime, "openvino": OpenVinoRuntime}
    models = Models({"first": plain, "second": residual, "never used": None}, options, lazy=True)
    assert models.run("first", lambda model: model.bundle) == (plain, "faulty")
    runtime.fault = np.negative
    assert models.run("second", lambda model: model.bundle)[1].startswith("OpenVINO")
    assert causes(models)[0] == ("torch", "failed")
    assert models.runtime == "torch, openvino"


def test_running_out_of_gpu_memory_fails_over_for_that_study_only(bundle, head):
    runtime = Faulty(lambda logits: logits)
    models = Models({"ct_mandible": bundle}, {"torch": lambda: runtime, "openvino": OpenVinoRuntime})

    def out_of_memory(_):
        raise torch.OutOfMemoryError("CUDA out of memory")

    working, runtime.fault = runtime.fault, out_of_memory
    assert_correct_result(models, head, "OpenVINO")
    assert causes(models) == [("torch", "out_of_memory")]
    runtime.fault = working
    assert_correct_result(models, head, "faulty")


@pytest.mark.skipif(count_gpus() > 0, reason="describes a machine without a GPU")
def test_without_a_gpu_the_cpu_is_chosen_and_a_pinned_gpu_runtime_is_an_error(bundle, tmp_path):
    options = candidates(gpu=0, engine_folder=tmp_path)
    assert causes(Models({"ct_mandible": bundle}, options)) == [("tensorrt", "absent"), ("torch", "absent")]
    with pytest.raises(ModelError, match="torch: the NVIDIA driver reports no GPU"):
        Models({"ct_mandible": bundle}, options, "torch")


def test_the_cpu_path_imports_no_torch_and_opts_out_of_telemetry():
    script = """
import os, sys
os.environ.pop("OPENVINO_TELEMETRY_OPTOUT", None)
import node.service, node.offline.run, node.cli.doctor
assert "openvino" not in sys.modules
node.model_store.loading.load_models(node.config.settings.Config(runtime={"use": "openvino"}))
assert os.environ["OPENVINO_TELEMETRY_OPTOUT"] == "1" and "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_changed_weight_file_is_refused(bundle, tmp_path):
    folder = shutil.copytree(bundle.folder, tmp_path / "bundle")
    with (folder / "segmenter.onnx").open("r+b") as file:
        file.seek(100_000)
        file.write(b"changed")
    with pytest.raises(ModelError, match=r"segmenter\.onnx does not match its checksum"):
        Bundle.open(folder)
