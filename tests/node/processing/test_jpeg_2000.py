"""Of a CT in JPEG 2000 only some slices are decoded, which must change nothing."""

import numpy as np
import pydicom
from pydicom import uid

from benchmarks.packing import compressed
from dicom_io.reading.volume.series import SeriesReader
from dicom_io.writers.ct import ct_images, save_images
from models.preprocessing.ct import Scan
from models.resampling import resample
from pipelines.geometry.upright import Upright, as_volume
from tests.helpers.common import process


def test_the_result_is_that_of_the_uncompressed_scan(head, models, tmp_path, monkeypatch):
    scan = Upright(head.volume).scan
    lattice = (np.arange(0, 200, 1.25), scan.lattice[1][:184], scan.lattice[2][:176])
    hu = resample(scan.voxels, scan.lattice, lattice, limits=(-1000, 3071)).astype(np.int16)
    images, sources, read = ct_images(as_volume(Scan(hu, lattice)), Manufacturer="Siemens"), [], SeriesReader.read
    monkeypatch.setattr(SeriesReader, "read", lambda it, **options: sources.append(read(it, **options)) or sources[-1])

    plain = process(save_images(images, tmp_path / "ct"), models, tmp_path / "plain")
    files = save_images([compressed(image, uid.JPEG2000Lossless) for image in images], tmp_path / "ct")
    packed = process(files, models, tmp_path / "packed", keeps=True)

    assert sources[0].is_decoded.all() and sources[1].is_decoded.mean() < 0.8
    same = {"job_id", "result_id", "span_mm", "measurements", "caveats", "curves", "files"}
    assert packed.result.model_dump(include=same) == plain.result.model_dump(include=same)
    for name in ("seg.dcm", "sc.dcm"):
        first, second = (pydicom.dcmread(tmp_path / folder / name).PixelData for folder in ("plain", "packed"))
        assert first == second
    assert sources[0].has_pixels(packed.basis.pixels)
