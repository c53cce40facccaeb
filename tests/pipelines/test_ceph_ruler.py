"""Simulated rulers beside the average cephalogram, and which scale wins."""

import numpy as np
import pytest
from PIL import Image, ImageDraw

from dicom_io.drawing import Ruler
from dicom_io.radiograph import Projection, Radiograph, Spacing
from pipelines.cephalometry.analysis import interpret
from pipelines.cephalometry.face_view import face_size
from pipelines.cephalometry.overlay import RULER, draw_overlay
from pipelines.cephalometry.scale import scale_of
from pipelines.cephalometry.settings import Settings
from pipelines.cephalometry.survey import surveyed
from tests.helpers.cephalograms import MM, PIXELS, POINTS, tracing, values

AIR = np.pad(PIXELS[:, :860], [(0, 0), (0, 400)], constant_values=30)


def comb(gap_mm=1, length_mm=40, slant_deg=0, at=(980, 200), tick_mm=2, onto=AIR, shade=200):
    """Every fifth tick is longer."""
    large = Image.new("L", (4 * onto.shape[1], 4 * onto.shape[0]))
    along, across = np.exp(1j * np.radians([90 - slant_deg, -slant_deg])) * 4 / MM
    for number in range(int(length_mm / gap_mm) + 1):
        start = 4 * complex(*at) + (number * gap_mm - length_mm / 2) * along
        reach = tick_mm * (1 if number % 5 else 1.6) * across
        corners = [start, start + reach, start + reach + 0.4 * along, start + 0.4 * along]
        ImageDraw.Draw(large).polygon([(corner.real, corner.imag) for corner in corners], 255)
    return (onto + np.asarray(large.reduce(4)) / 255 * (float(shade) - onto)).astype(np.uint8)


def read(pixels, points=POINTS, aspect=1.0):
    return surveyed(Radiograph(pixels, aspect=aspect), tracing(points)).ruler


@pytest.mark.parametrize("seed", range(9))
def test_any_ruler_gives_the_scale(seed):
    rng = np.random.default_rng(seed)
    gap_mm, zoom = (1, 2, 5)[seed % 3], rng.uniform(0.7, 1.5)
    pixels = comb(gap_mm, slant_deg=rng.uniform(-40, 40) + 90 * (seed > 5), shade=rng.choice([0, 200]))
    size = np.rint(np.multiply(pixels.shape[::-1], (zoom, zoom * rng.uniform(0.85, 1.2))))
    across, down = size / pixels.shape[::-1]
    resized = np.asarray(Image.fromarray(pixels).resize(tuple(size.astype(int))))
    noisy = (resized + rng.normal(0, 2, resized.shape)).clip(0, 255).astype(np.uint8)
    ruler = read(noisy, (POINTS + 0.5) * (across, down) - 0.5, across / down)
    assert ruler.column_mm(across / down) == pytest.approx(MM / across, rel=0.006)


def test_the_ruler_is_found_where_it_is_stored():
    pixels = comb(2)
    upright, last = read(pixels), pixels.shape[1] - 1
    turned = read(np.rot90(pixels[:, ::-1]), POINTS[:, ::-1])
    mirrored = read(pixels[:, ::-1], (last, 0) + POINTS * (-1, 1))
    assert (upright.tick_mm, upright.length_mm) == (2, 40) and 980 < upright.start[0] < 980 + 2 / MM
    assert turned.start == pytest.approx(upright.start[::-1], abs=0.1)
    assert mirrored.start == pytest.approx((last - upright.start[0], upright.start[1]), abs=0.1)


def stepped_edge():
    rows, columns = np.indices(AIR.shape)
    return np.where(columns > 1000 + rows // 9, 255, AIR).astype(np.uint8)


NO_SURE_RULER = {
    "none": lambda: AIR,
    "too short": lambda: comb(length_mm=9),
    "ticks that fit no face": lambda: comb(3.2),
    "two that disagree": lambda: comb(1.1, at=(1120, 200), onto=comb()),
    "a grid's stripes": lambda: comb(tick_mm=60, at=(900, 200)),
    "the steps of a slanted edge": stepped_edge,
    "on the neck": lambda: comb(at=(200, 800)),
    "noise": lambda: (AIR // 2 + np.random.default_rng(0).integers(0, 100, AIR.shape)).astype(np.uint8),
}


@pytest.mark.parametrize("case", NO_SURE_RULER)
def test_what_is_no_sure_ruler_gives_no_scale(case):
    assert read(NO_SURE_RULER[case]()) is None


@pytest.mark.parametrize("gap_mm", [1.5, 2.5, 2.54, 4, 6.35])
@pytest.mark.parametrize("face_mm", [156, 178, 206])
def test_ticks_at_another_gap_are_not_taken_for_the_nearest_usual_one(gap_mm, face_mm):
    shrunk = face_size(POINTS) * MM / face_mm
    assert read(comb(gap_mm * shrunk, length_mm=56, at=(980, 220))) is None


@pytest.mark.parametrize(("enlargement", "is_read"), [(None, False), (1, True), (1.1, True), (1.25, False)])
def test_the_header_settles_a_gap_that_the_face_leaves_open(enlargement, is_read):
    """2 mm on a small face look like 2.5 mm on a large one."""
    shrunk = face_size(POINTS) * MM / 156
    spacing = enlargement and Spacing(*[enlargement * MM / shrunk] * 2, "detector", "the header")
    assert bool(surveyed(Radiograph(comb(2 * shrunk), spacing), tracing()).ruler) == is_read


def test_ticks_finer_than_the_pixels_give_no_scale():
    assert read(np.ascontiguousarray(comb(length_mm=60)[::3, ::3]), POINTS / 3) is None


def test_the_result_measures_by_the_ruler_and_draws_it():
    image = Radiograph(comb())
    findings = interpret(image, tracing(), Settings(), surveyed(image, tracing()))
    assert findings.scale.source == "ruler" and "Wits" in values(findings)
    picture = np.asarray(draw_overlay(image, findings, 880, is_negative=False, column_mm=MM))
    assert np.ptp(np.argwhere((picture == RULER).all(2))[:, 0]) > 150


def stated(times, plane, **projection):
    detector = projection.pop("detector", times if plane == "detector" else None)
    projection = Projection(detector_spacing=detector and (detector * MM,) * 2, **projection)
    return Radiograph(PIXELS, Spacing(times * MM, times * MM, plane, "the header"), projection=projection, station="A")


@pytest.mark.parametrize(
    ("image", "site", "source", "times", "caveat"),
    [
        (Radiograph(PIXELS), None, "ruler", 1, ""),
        (stated(1.1, "detector"), None, "ruler", 1, ""),
        (stated(1, "detector"), None, "ruler", 1, "lay on the detector"),
        (stated(1, "detector", factor=1.1), None, "header", 1 / 1.1, "disagree by 9%"),
        (stated(2, "detector"), None, "ruler", 1, "No magnification explains"),
        (stated(1.11, "detector", factor=1.1), None, "header", 1.11 / 1.1, ""),
        (stated(1.01, "unstated"), None, "ruler", 1, ""),
        (stated(1.1, "unstated"), None, "ruler", 1, "disagree by 10%"),
        (stated(1.1, "patient", calibration="FIDUCIAL"), None, "header", 1.1, "disagree by 10%"),
        (stated(1.1, "detector"), 1.2, "config", 1.1 / 1.2, "disagree by 8%"),
    ],
)
def test_ruler_against_header(image, site, source, times, caveat):
    settings, ends = Settings(magnification={"A": site} if site else {}), ((0, 0), (0, 40 / MM))
    scale = scale_of(image, face_size(POINTS), settings, Ruler(*ends, 40, 1))
    assert (scale.source, scale.column_mm) == (source, pytest.approx(times * MM))
    assert caveat in scale.caveat and bool(caveat) == bool(scale.caveat)
    by_hand = scale_of(image, face_size(POINTS), settings, Ruler(*ends, 40))
    assert (by_hand.source, by_hand.column_mm) == ("reviewer", pytest.approx(MM))
