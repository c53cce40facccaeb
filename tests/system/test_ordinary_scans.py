"""Ordinary input that invites a wrong result, or none: by `jawnode run`, and by C-STORE to a real node."""

import json
from contextlib import ExitStack

import numpy as np
import pydicom
import pytest
from pydicom import uid
from pydicom.fileset import FileSet

from dicom_io.writers.ct import ct_images, save_images
from tests.dicom_io.test_reading import as_one_file
from tests.helpers.common import jawnode, one_scan, radiograph, segment_mask, thinned
from tests.helpers.forked_node import QuickNode
from tests.helpers.node_process import Pacs, launch
from tests.helpers.scans import bone_times, slabs

# The status and some words of each series, by its description, which starts with its study's.
EXPECTED = {
    "clean": ("done", ""),
    "brain": ("skipped", "only its rami and condyles"),
    "projection": ("skipped", "(MIP)"),
    "spectral": ("done", ""),
    "spectral density": ("skipped", "density"),
    "spectral removed": ("skipped", "material removed"),
    "spectral unnamed": ("skipped", "is series 5"),
    "spectral reformat": ("skipped", "is series 5"),
    "top-down": ("done", ""),
    "reformat": ("done", ""),
    "capture": ("done", ""),
    "scattered": ("refused", "spread over many series"),
    "disc": ("done", ""),
    "disc preview": ("skipped", "preview"),
    "bucky": ("done", "Angles and ratios only"),
    "on-its-side": ("done", ""),
}
MANDIBLES = ("spectral", "top-down", "reformat", "capture", "disc")


def generated(head):
    """The images of each series, by its description."""
    volume, scan, jaw = thinned(head.volume, 2), one_scan(), np.flatnonzero(head.bone.any((1, 2)))

    def spectral(gain, number, *types, **attributes):
        attributes |= {"Manufacturer": "SIEMENS", "SeriesNumber": number, "ImageType": ["DERIVED", "PRIMARY", *types]}
        return ct_images(bone_times(volume, gain), **scan | attributes)

    scattered = ct_images(thinned(volume, stop=26))
    for image in scattered:
        image.SeriesInstanceUID = uid.generate_uid()
    disc = ct_images(volume)
    preview = ct_images(volume, StudyInstanceUID=disc[0].StudyInstanceUID, ImageOrientationPatient=None)[0]
    preview.set_pixel_data(np.zeros((64, 64, 3), np.uint8), "YBR_FULL", 8)
    bucky = radiograph(DistanceSourceToDetector=1650, DistanceSourceToPatient=1630)
    del bucky.PixelSpacing, bucky.PixelSpacingCalibrationType, bucky.PixelSpacingCalibrationDescription
    on_its_side = radiograph()
    on_its_side.set_pixel_data(np.rot90(on_its_side.pixel_array).copy(), "MONOCHROME2", on_its_side.BitsStored)
    return {
        "clean": ct_images(volume),
        "brain": ct_images(thinned(head.volume, start=jaw[-26])),
        "projection": ct_images(slabs(head.volume, 6, 2, np.max), ImageType=["DERIVED", "PRIMARY", "CT_SOM5 MIP"]),
        "spectral": spectral(1, 5, "AXIAL", "VMI"),
        "spectral density": spectral(0.55, 1, "AXIAL", "ELECTRON_DENSITY", RescaleIntercept=0, RescaleSlope=0.1),
        "spectral removed": spectral(0.45, 2, "AXIAL", "MAT_REMOVED"),
        "spectral unnamed": spectral(0.45, 6, "AXIAL"),
        "spectral reformat": spectral(1, 3, "REFORMATTED", AcquisitionNumber=0),
        "top-down": [as_one_file(ct_images(volume)[::-1], SliceThickness=3, SOPClassUID=uid.EnhancedCTImageStorage)],
        "reformat": ct_images(volume, ImageType=["DERIVED", "SECONDARY", "REFORMATTED", "AVERAGE"]),
        "capture": ct_images(volume, SOPClassUID=uid.SecondaryCaptureImageStorage, ConversionType="WSD"),
        "scattered": scattered,
        "disc": disc,
        "disc preview": [preview],
        "bucky": [bucky],
        "on-its-side": [on_its_side],
    }


@pytest.fixture(scope="module")
def inputs(head, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ordinary")
    for name, images in generated(head).items():
        for image in images:
            image.SeriesDescription = name
        save_images(images, folder / name)
    FileSet().write(folder / "disc")
    (folder / "disc" / "DICOMDIR").rename(folder / "disc" / "DIRFILE")
    return folder


def assert_as_expected(verdicts):
    assert {name: status for name, status, _ in verdicts} == {name: status for name, (status, _) in EXPECTED.items()}
    for name, _, reason in verdicts:
        assert EXPECTED[name][1] in reason and "fracture" not in reason, (name, reason)


def test_by_the_command_line(inputs, head, tmp_path):
    jawnode("run", inputs, "--out", tmp_path, check=False)
    entries = json.loads((tmp_path / "report.json").read_text())["series"]
    assert len(entries) == len(EXPECTED)
    assert_as_expected([(entry["description"], entry["status"], entry["reason"]) for entry in entries])
    by_name, geometry = {entry["description"]: entry for entry in entries}, thinned(head.volume, 2).geometry
    clean, *others = (segment_mask(tmp_path / by_name[name]["files"][0], geometry) for name in ("clean", *MANDIBLES))
    assert all((mask == clean).all() for mask in others)
    assert not [name for name, value in by_name["bucky"]["measurements"].items() if value["unit"] == "mm"]
    upright, turned = (by_name[name]["measurements"]["SNA"]["value"] for name in ("bucky", "on-its-side"))
    assert turned == pytest.approx(upright, abs=0.3)


def test_by_c_store(inputs, tmp_path):
    with ExitStack() as stack:
        pacs = Pacs().start()
        node = launch(stack, tmp_path, [pacs], QuickNode, settings="settle_seconds = 1\nincomplete_wait_seconds = 2")
        node.send(files := sorted(inputs.rglob("*.dcm")))
        uids = {pydicom.dcmread(file, stop_before_pixels=True).SeriesInstanceUID for file in files}
        for series_uid in uids:
            node.wait_for_state(series_uid)
        # The last series of a study to be published revises those before it, in the same transaction.
        every = [node.wait_for_state(series_uid) for series_uid in uids]
        scattered = [series for series in every if series.description == "scattered"]
        assert len({series.reason for series in scattered}) == 1
        others = [series for series in every if series not in scattered or series.state != "skipped"]
        assert len(others) == len(EXPECTED)
        assert_as_expected([(it.description, it.state.replace("delivered", "done"), it.reason) for it in others])
        assert pacs.has_once([each for it in every if it.state == "delivered" for each in node.objects(it.uid)])
