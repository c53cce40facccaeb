from dataclasses import replace

import numpy as np
import pytest
from pydicom import uid

from dicom_io.headers import series_facts
from dicom_io.volume import Volume
from dicom_io.writers.ct import ct_images
from pipelines.classify import by_headers, by_voxels
from tests.support import small_volume


def facts(**attributes):
    return series_facts(ct_images(small_volume(), **attributes))


@pytest.mark.parametrize(
    ("attributes", "kind", "words"),
    [
        ({"ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"]}, "unsupported", "localizer"),
        ({"SOPClassUID": uid.SecondaryCaptureImageStorage}, "unsupported", "screen capture"),
        ({"SOPClassUID": uid.MRImageStorage}, "unsupported", "MR Image Storage"),
        ({"Manufacturer": "jawnode"}, "unsupported", "own results"),
        ({"ImageType": ["DERIVED", "SECONDARY", "REFORMATTED"]}, "unsupported", "reformat"),
        ({"Manufacturer": "PLANMECA Oy"}, "cbct", "cone-beam"),
        ({"ManufacturerModelName": "i-CAT(TM) 17-19"}, "cbct", "cone-beam"),
        ({"SeriesDescription": "Jaw CBCT"}, "cbct", "cone-beam"),
    ],
)
def test_headers_rule_a_series_out_with_a_reason(attributes, kind, words):
    verdict = by_headers(facts(**attributes))
    assert verdict.kind == kind
    assert words in verdict.reason


def test_derived_alone_is_no_reason():
    assert by_headers(facts(ImageType=["DERIVED", "PRIMARY", "AXIAL"])) == "ct_mandible"


def test_forcing_overrides_the_maker_but_makes_no_volume_of_a_localizer():
    assert by_headers(facts(Manufacturer="Planmeca"), forced="ct_mandible") == "ct_mandible"
    assert by_headers(facts(ImageType=["LOCALIZER"]), forced="ct_mandible").kind == "unsupported"


def test_fine_voxels_may_be_cbct_unless_the_maker_builds_helical_ct(head):
    geometry = head.volume.geometry
    positions = np.outer(np.arange(geometry.shape[0]), [0, 0, 0.3])
    fine = Volume(head.volume.voxels, replace(geometry, positions=positions, row_spacing_mm=0.3, column_spacing_mm=0.3))
    assert by_voxels(facts(Manufacturer=""), fine).kind == "cbct"
    assert by_voxels(facts(Manufacturer="SIEMENS"), fine) is None


@pytest.mark.parametrize("offset", [-300, 250, 1024])
def test_grey_values_that_are_not_hounsfield_units_may_be_cbct(head, offset):
    assert by_voxels(facts(), head.volume) is None
    assert "not Hounsfield" in by_voxels(facts(), Volume(head.volume.voxels + offset, head.volume.geometry)).reason
