"""A tracer runs in int8 only where that was measured to change nothing."""

import shutil

import pytest
from PIL import Image

from models.bundle import SHIPPED_BUNDLES, Bundle
from models.runtimes.openvino_cpu import OpenVinoRuntime
from models.runtimes.selection import Models
from pipelines.cephalometry.training import int8
from pipelines.cephalometry.training.datasets import LabelledCephalogram
from pipelines.simulator.cephalogram import average_cephalogram


def with_limits(bundle, limits):
    networks = bundle.manifest.networks
    networks = networks | {"tracer": networks["tracer"].model_copy(update={"int8_limits": limits})}
    return Bundle(bundle.folder, bundle.manifest.model_copy(update={"networks": networks}))


def saved_limits(bundle):
    return Bundle.open(bundle.folder).manifest.networks["tracer"].int8_limits


@pytest.fixture
def plain(tmp_path):
    bundle = with_limits(Bundle.open(shutil.copytree(SHIPPED_BUNDLES / "lateral_ceph", tmp_path / "bundle")), {})
    bundle.save()
    return bundle


def test_limits_are_saved_only_if_enough_unseen_images_keep_their_landmarks(plain, tmp_path, monkeypatch):
    pixels, mm_per_px, points = average_cephalogram()
    Image.fromarray(pixels).save(file := tmp_path / "image.png")
    images = [LabelledCephalogram("image", file, mm_per_px, {"": points})]
    assert not saved_limits(int8.with_int8(plain, images, images))
    monkeypatch.setattr(int8, "_LEAST_UNSEEN", 1)
    giant = [LabelledCephalogram("image", file, 100 * mm_per_px, {"": points})]
    assert not saved_limits(int8.with_int8(plain, images, giant))
    assert saved_limits(int8.with_int8(plain, images, images))


def test_limits_that_spoil_the_reference_case_leave_the_tracer_in_fp32(plain):
    shipped = saved_limits(Bundle.open(SHIPPED_BUNDLES / "lateral_ceph"))
    runtime = OpenVinoRuntime()
    runtime.precision = "int8"  # whatever this CPU would choose
    for limits, precision in ((shipped, "int8"), ({name: limit / 10 for name, limit in shipped.items()}, "f32")):
        models = Models({"lateral_ceph": with_limits(plain, limits)}, {"openvino": lambda: runtime})
        assert f" {precision} " in models.description
