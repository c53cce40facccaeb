"""Millimetres from headers. In each case the image's true pixel is MM at the midline."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dicom_io.reading.radiograph.image import radiograph_of
from dicom_io.writers.items import item
from pipelines.cephalometry.face_view import face_size
from pipelines.cephalometry.scale import scale_of
from pipelines.cephalometry.settings import Settings
from tests.helpers.cephalograms import MM, PIXELS, POINTS


def scale(imager=None, pixel=None, kind=None, factor=None, distances=(None, None), site=None):
    """Spacings are in true pixels."""
    header = item(
        ImagerPixelSpacing=imager and [imager * MM] * 2,
        PixelSpacing=pixel and [pixel * MM] * 2,
        PixelSpacingCalibrationType=kind,
        EstimatedRadiographicMagnificationFactor=factor,
        DistanceSourceToDetector=distances[0],
        DistanceSourceToPatient=distances[1],
        StationName="ROOM",
    )
    settings = Settings(magnification={"ROOM": site} if site else {})
    return scale_of(radiograph_of(header, PIXELS), face_size(POINTS), settings)


BUCKY, TABLE, MIDLINE = (1650, 1630), (1650, 1570), (1650, 1500)


@pytest.mark.parametrize(
    "header",
    [
        {"imager": 1.1, "factor": 1.1},
        {"imager": 1.1, "factor": 1.1, "distances": (1650, None)},
        {"imager": 1.1, "pixel": 1.1, "factor": 1.1},
        {"imager": 1.1, "pixel": 1},
        {"imager": 1.1, "pixel": 1, "factor": 1.1, "distances": MIDLINE},
        {"imager": 1.1, "pixel": 1, "kind": "GEOMETRY", "factor": 1.1, "site": 1.1},
        {"imager": 1.1, "pixel": 1, "kind": "GEOMETRY", "factor": 1, "distances": BUCKY},
        {"imager": 1.1, "pixel": 1, "kind": "FIDUCIAL", "factor": 1.2, "distances": BUCKY, "site": 1.2},
        {"imager": 0.5, "pixel": 1, "kind": "FIDUCIAL"},
        {"pixel": 1, "kind": "GEOMETRY", "factor": 1.1, "site": 1.1},
        {"imager": 1.1, "distances": BUCKY, "site": 1.1},
        {"imager": 1.1, "factor": 1.2, "distances": MIDLINE, "site": 1.1},
        {"imager": 1.1, "pixel": 1.047, "kind": "GEOMETRY", "distances": TABLE, "site": 1.1},
        {"imager": 1.05, "pixel": 1, "site": 1},
        {"imager": 1, "pixel": 1, "kind": "GEOMETRY", "factor": 1.1, "site": 1},
        {"imager": 0.55, "pixel": 1.1, "site": 1.1},
    ],
    ids=str,
)
def test_a_clear_header_gives_true_millimetres(header):
    found = scale(**header)
    assert found.column_mm == pytest.approx(MM, rel=0.001) and not found.caveat


@pytest.mark.parametrize(
    ("header", "cause"),
    [
        ({"imager": 1.1, "distances": BUCKY}, "20 mm from the detector, where the midline of a head cannot be"),
        ({"imager": 1.1, "distances": BUCKY, "factor": 1.012}, "cannot be"),
        ({"imager": 1.1, "distances": TABLE}, "may be the support"),
        ({"imager": 1.2, "distances": (1000, 905), "factor": 1.1}, "may be the support"),
        ({"imager": 1.2, "distances": (1000, None), "factor": 1.1}, "may be the support"),
        ({"imager": 1.2, "distances": (None, 905), "factor": 1.1}, "may be the support"),
        ({"imager": 1.1, "factor": 1.05}, "may hold at the support"),
        ({"imager": 1.1, "factor": 1.2, "distances": MIDLINE}, "distances make it 1.1"),
        ({"imager": 1, "factor": 1, "distances": MIDLINE}, "distances make it 1.1"),
        ({"imager": 1.1, "factor": 1}, "magnification is unknown"),
        ({"imager": 1.1, "distances": (1650, 1650)}, "magnification is unknown"),
        ({"imager": 1.1, "factor": 0.91}, "not possible"),
        ({"imager": 1.1, "factor": 1.4}, "not possible"),
        ({"imager": 1.1, "factor": 110}, "not possible"),
        ({"imager": 1.1, "distances": (1500, 1650)}, "not possible"),
        ({"imager": 1.1, "distances": (1650, 150)}, "not possible"),
        ({"imager": 1.1, "distances": (165, 157)}, "cannot be"),
        ({"imager": 1.1, "distances": (16500, 15700)}, "cannot be"),
        ({"imager": 1, "pixel": 1, "kind": "GEOMETRY", "factor": 1.1}, "calls its spacing calibrated"),
        ({"imager": 1, "pixel": 1, "kind": "FIDUCIAL", "distances": MIDLINE}, "calls its spacing calibrated"),
        ({"imager": 1, "kind": "GEOMETRY", "factor": 1.1}, "calls its spacing calibrated"),
        ({"pixel": 1, "factor": 1.1}, "does not say whether"),
        ({"imager": 0.55, "pixel": 1, "factor": 1.1}, "does not say whether"),
        ({"imager": 1.1, "pixel": 1.087}, "may hold at the support"),
        ({"imager": 1.2, "pixel": 1.086, "kind": "GEOMETRY", "distances": (1000, 905)}, "may be the support"),
        ({"pixel": 1.087, "kind": "GEOMETRY", "distances": BUCKY}, "cannot be"),
        ({"imager": 1.1, "pixel": 0.9, "factor": 1.1}, "two spacings make the magnification 1.222"),
        ({"imager": 1.1, "pixel": 1.21, "kind": "GEOMETRY"}, "not possible"),
    ],
    ids=str,
)
def test_an_unclear_header_gives_no_millimetres(header, cause):
    found = scale(**header)
    assert found.column_mm is None and cause in found.caveat and 'Set a magnification for "ROOM"' in found.caveat


@pytest.mark.parametrize(
    ("header", "size", "cause"),
    [
        ({"imager": 1.1, "distances": MIDLINE}, 1, "If it ends at a head support"),
        ({"imager": 1.1, "distances": MIDLINE, "factor": 1.1}, 1, "If it ends at a head support"),
        ({"imager": 1.1, "pixel": 1.1, "kind": "GEOMETRY", "site": 1.1}, 1, "9% too small"),
        ({"imager": 1.1, "pixel": 1, "site": 1.2}, 1, "9% off"),
        ({"imager": 1.1, "pixel": 1.09, "kind": "FIDUCIAL"}, 1.09, "ruler lay on the detector"),
    ],
    ids=str,
)
def test_millimetres_that_rest_on_an_assumption_name_it(header, size, cause):
    found = scale(**header)
    assert found.column_mm == pytest.approx(size * MM) and cause in found.caveat


@given(st.floats(1000, 2000), st.floats(0, 300), st.floats(60, 90), st.booleans(), st.booleans())
def test_a_distance_to_the_support_is_never_wrong_in_silence(source_mm, gap_mm, half_mm, has_factor, has_site):
    support_mm = source_mm - gap_mm
    true, stated = source_mm / (support_mm - half_mm), source_mm / support_mm
    site = true if has_site and true <= 1.5 else None
    found = scale(true, factor=round(stated, 2) if has_factor else None, distances=(source_mm, support_mm), site=site)
    assert found.column_mm == pytest.approx(MM) if site else found.caveat
