"""Of a CT in JPEG 2000 only some slices are decoded, which must change nothing."""

from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pydicom
import pytest
from pydicom import uid

from benchmarks.packing import compressed
from dicom_io.writers.ct import ct_images, save_images
from models.preprocessing.ct import Scan
from models.resampling import resample
from node.index.outcome import Value
from node.processing.former_identity import job_id_of_third_release
from node.processing.identity import identify
from pipelines.geometry.upright import Upright, as_volume
from tests.helpers.common import process


@pytest.fixture(scope="module")
def runs(head, models, tmp_path_factory):
    """Of one scan in thin slices: uncompressed, and in JPEG 2000."""
    scan = Upright(head.volume).scan
    lattice = (np.arange(0, 200, 1.25), scan.lattice[1][:184], scan.lattice[2][:176])
    hu = resample(scan.voxels, scan.lattice, lattice, limits=(-1000, 3071)).astype(np.int16)
    images = ct_images(as_volume(Scan(hu, lattice)), Manufacturer="Siemens")

    def run(images):
        folder = tmp_path_factory.mktemp("thin")
        with patch("node.processing.results.identify", wraps=identify) as spy:
            outcome = process(save_images(images, folder / "ct"), models, folder / "result", keeps=True)
        analysis, source, task, _ = spy.call_args.args
        return SimpleNamespace(outcome=outcome, analysis=analysis, source=source, task=task, read=source.is_decoded)

    return run(images), run([compressed(image, uid.JPEG2000Lossless) for image in images])


def test_the_result_is_that_of_the_uncompressed_scan(runs):
    plain, packed = runs
    assert plain.read.all() and packed.read.mean() < 0.8
    same = {"job_id", "result_id", "span_mm", "measurements", "caveats", "curves", "files"}
    assert packed.outcome.result.model_dump(include=same) == plain.outcome.result.model_dump(include=same)
    for name in ("seg.dcm", "sc.dcm"):
        first, second = (pydicom.dcmread(run.task.folder / name).PixelData for run in runs)
        assert first == second
    assert plain.source.has_pixels(packed.outcome.basis.pixels)


@pytest.mark.parametrize(("factor", "is_kept"), [(1.04, True), (1.08, False)])
def test_a_former_releases_result_is_kept_though_its_finder_set_another_box(factor, is_kept, runs):
    plain, packed = runs
    volume = plain.outcome.result.measurements["Mandible volume"]
    former = {
        "job_id": job_id_of_third_release(plain.analysis, plain.source, False, False),
        "result_id": "former",
        "measurements": {"Mandible volume": Value(value=factor * volume.value, unit=volume.unit)},
    }
    task = replace(packed.task, earlier=[plain.outcome.result.model_copy(update=former)])
    assert (identify(packed.analysis, packed.source, task, "").result_id == "former") == is_kept
