import json
import shutil
import subprocess
import sys
from pathlib import Path

import highdicom as hd
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from pydicom import DataElement, uid

from dicom_io.findings import Code, Findings, Segment
from dicom_io.writers.capture import write_capture
from dicom_io.writers.context import Context, derived_uid
from dicom_io.writers.ct import ct_images, save_images
from dicom_io.writers.report import write_report
from dicom_io.writers.seg import write_seg
from tests.support import dciodvfy_errors, lacking, read_series, repack, segment_mask, segment_points, small_volume
from tests.test_reading import as_enhanced

KINDS = ("seg", "sr", "sc")


def write_all(images, folder, replaces=None):
    """Two random segments on the given images."""
    source, _ = read_series(save_images(images, folder / "in"))
    window = (slice(2, 9), slice(1, 11), slice(3, 10))
    labels = np.random.default_rng(0).integers(0, 3, (7, 10, 7))
    labels[3] = 0
    segments = tuple(
        Segment(
            f"Part {number}",
            Code("91609006", "SCT", "Mandible"),
            (200, 10, 10),
            window,
            labels == number,
            1234.5678 * number,
        )
        for number in (1, 2)
    )
    findings = Findings("Mandible", segments, ("Look closely.",), 0.9, False)
    context = Context(source, "result", "jawnode test", "1", "a runtime", replaces)
    seg = write_seg(findings, context)
    objects = (
        seg,
        write_report(findings, seg, context),
        write_capture(np.zeros((9, 11, 3), np.uint8), findings, context),
    )
    for kind, dataset in zip(KINDS, objects, strict=True):
        dataset.save_as(folder / f"{kind}.dcm", enforce_file_format=True)
    return source, segments


def dcmqi(tool, *arguments):
    program = shutil.which(tool, path=Path(sys.executable).parent) or lacking("dcmqi")
    subprocess.run([program, *map(str, arguments)], check=True, capture_output=True)


def assert_dcmqi_reads_the_same_voxels(seg_path, folder):
    dcmqi("segimage2itkimage", "--inputDICOM", seg_path, "--outputDirectory", folder, "--outputType", "nrrd")
    for number in (1, 2):
        image = sitk.ReadImage(folder / f"{number}.nrrd")
        to_patient = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
        theirs = np.argwhere(sitk.GetArrayFromImage(image))[:, ::-1] @ to_patient.T + image.GetOrigin()
        ours = segment_points(seg_path, number)
        assert theirs.shape == ours.shape
        np.testing.assert_allclose(*(points[np.lexsort(points.round(2).T)] for points in (theirs, ours)), atol=0.01)


@pytest.mark.parametrize(
    ("order", "flips"), [((0, 1, 2), ()), ((0, 1, 2), (0, 2)), ((2, 0, 1), (0,)), ((1, 2, 0), (1, 2))]
)
@pytest.mark.parametrize("enhanced", [False, True])
def test_the_seg_lies_on_the_source_voxels_and_names_their_images(order, flips, enhanced, tmp_path):
    images = ct_images(repack(small_volume(), order, flips))
    source, segments = write_all([as_enhanced(images)] if enhanced else images, tmp_path)
    for number, segment in enumerate(segments, 1):
        expected = np.zeros(source.volume.geometry.shape, bool)
        expected[segment.window] = segment.mask
        np.testing.assert_array_equal(segment_mask(tmp_path / "seg.dcm", source.volume.geometry, number), expected)
    groups = pydicom.dcmread(tmp_path / "seg.dcm").PerFrameFunctionalGroupsSequence
    assert len(groups) == 12
    positions = {
        (frame.header.SOPInstanceUID, None if frame.index is None else frame.index + 1): frame.position
        for frame in source.frames
    }
    for group in groups:
        named = group.DerivationImageSequence[0].SourceImageSequence[0]
        position = positions[named.ReferencedSOPInstanceUID, named.get("ReferencedFrameNumber")]
        np.testing.assert_allclose(group.PlanePositionSequence[0].ImagePositionPatient, position)


def test_validators_accept_all_three_objects(head_result, tmp_path):
    outcome, folder = head_result
    for kind in KINDS:
        assert dciodvfy_errors(folder / f"{kind}.dcm") == []
    assert_dcmqi_reads_the_same_voxels(folder / "seg.dcm", tmp_path)
    dcmqi("tid1500reader", "--inputDICOM", folder / "sr.dcm", "--outputMetadata", tmp_path / "sr.json")
    groups = json.loads((tmp_path / "sr.json").read_text())["Measurements"]
    read = {f"{group['TrackingIdentifier']} volume": float(group["measurementItems"][0]["value"]) for group in groups}
    assert read == {name: item.value for name, item in outcome.result.measurements.items()}


def test_each_volume_points_into_its_segment_as_ohif_needs(tmp_path):
    source, segments = write_all(ct_images(small_volume()), tmp_path)
    groups = hd.sr.srread(tmp_path / "sr.dcm").content.get_volumetric_roi_measurement_groups()
    slices = [frame.header.SOPInstanceUID for frame in source.frames]
    for number, (group, segment) in enumerate(zip(groups, segments, strict=True), 1):
        (measurement,) = group.get_measurements()
        assert measurement.value == round(segment.volume_mm3)
        (point,) = measurement.referenced_coordinates
        index = slices.index(point.ContentSequence[0].ReferencedSOPSequence[0].ReferencedSOPInstanceUID)
        column, row = map(int, point.GraphicData)
        assert segment_mask(tmp_path / "seg.dcm", source.volume.geometry, number)[index, row, column]
        comments = [item.TextValue for item in group[0].ContentSequence if item.name.meaning == "Comment"]
        assert comments[0] == segment.label


@pytest.mark.parametrize(
    ("character_set", "name"),
    [
        ("ISO_IR 192", "Müller^山田 ".encode()),
        ("ISO_IR 100", "王^小东 ".encode("gbk")),
        (["", "ISO 2022 IR 87"], b"Yamada^Tarou=\x1b$B;3ED\x1b(B^\x1b$BB@O:\x1b(B"),
        ("ISO_IR 192", b"Not\xe9^UTF8 "),
        (None, b"Andr\xe9 "),
        (None, b"Odd\0"),
    ],
)
def test_the_patients_bytes_are_carried_over_unchanged(character_set, name, tmp_path):
    images = ct_images(small_volume(), SpecificCharacterSet=character_set)
    for image in images:
        image.add(DataElement("PatientName", "PN", name))
        image.add(DataElement("PatientID", "LO", name))
    write_all(images, tmp_path)
    stored = pydicom.dcmread(tmp_path / "in" / "0001.dcm")
    for kind in KINDS:
        result = pydicom.dcmread(tmp_path / f"{kind}.dcm")
        for keyword in ("PatientName", "PatientID"):
            assert result.get_item(keyword).value.rstrip() == name.rstrip(b"\0 ")
        assert result.SpecificCharacterSet == stored.SpecificCharacterSet


@pytest.mark.parametrize(
    "syntax", [uid.ImplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian, uid.ExplicitVRBigEndian]
)
def test_the_sources_encoding_does_not_reach_the_results(syntax, tmp_path):
    images = ct_images(small_volume(), SpecificCharacterSet="ISO_IR 100", PatientName="André^Zoë")
    for image in images:
        if not syntax.is_little_endian:
            image.PixelData = image.pixel_array.byteswap().tobytes()
        image.file_meta.TransferSyntaxUID = syntax
    source, _ = write_all(images, tmp_path)
    np.testing.assert_array_equal(source.volume.voxels, small_volume().voxels)
    for kind in KINDS:
        assert pydicom.dcmread(tmp_path / f"{kind}.dcm").PatientName == "André^Zoë"


def test_absent_and_invalid_patient_values_do_not_stop_a_result(tmp_path):
    images = ct_images(small_volume(), PatientSex="male", PatientBirthDate="1.2.1970", StudyTime="25:61")
    for image in images:
        del image.StudyID, image.AccessionNumber, image.SliceThickness, image.FrameOfReferenceUID
    write_all(images, tmp_path)
    for kind in KINDS:
        result = pydicom.dcmread(tmp_path / f"{kind}.dcm")
        assert (result.PatientSex, result.PatientBirthDate, result.StudyID or "") == ("male", "1.2.1970", "")
        assert result.StudyInstanceUID == images[0].StudyInstanceUID


def test_every_object_carries_its_caveats_maker_and_predecessor(tmp_path):
    write_all(ct_images(small_volume()), tmp_path, replaces="earlier")
    for kind in KINDS:
        result = pydicom.dcmread(tmp_path / f"{kind}.dcm")
        assert result.SoftwareVersions[1:] == ["model 1", "a runtime"]
        assert "unverified" in result.SeriesDescription
        assert b"Look closely." in (content := (tmp_path / f"{kind}.dcm").read_bytes())
        assert derived_uid("earlier", kind, "series").encode() in content
        assert dciodvfy_errors(tmp_path / f"{kind}.dcm") == []
