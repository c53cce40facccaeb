"""The outlines and labels of a tracing, on the average cephalogram."""

from itertools import combinations

import numpy as np
import pytest
from PIL import Image, ImageDraw
from pydantic import TypeAdapter

from dicom_io.drawing import Ruler, Survey
from dicom_io.labels import place_labels
from dicom_io.radiograph import Radiograph
from dicom_io.writers.context import Context
from dicom_io.writers.dx import dx_image
from dicom_io.writers.presentation_state import write_presentation
from pipelines.cephalometry.analysis import interpret
from pipelines.cephalometry.landmarks import SYMBOLS
from pipelines.cephalometry.settings import Settings
from pipelines.cephalometry.survey import survey_at, surveyed
from tests.helpers.cephalograms import MM, PIXELS, POINTS, moved, save_and_read, tracing
from tests.helpers.common import dciodvfy_errors

SURVEY = surveyed(Radiograph(PIXELS), tracing())
ON = {
    "Forehead, nose and upper lip": "NS Pn Sn Ls", "Lower lip and chin": "Li PogS", "Maxilla": "PNS ANS A",
    "Symphysis": "B Pog Gn Me", "Mandibular border": "Me Go R Ar", "Upper incisor": "UIT UIA",
    "Lower incisor": "LIT LIA", "Upper first molar": "UMT", "Lower first molar": "LMT",
}  # fmt: skip


def lines(survey):
    return {outline.name: np.array(outline.points) for outline in survey.outlines}


def overlap(low, high):
    pairs = combinations(range(len(low)), 2)
    return any((np.minimum(high[a], high[b]) - np.maximum(low[a], low[b]) > 1e-3).all() for a, b in pairs)


@pytest.mark.parametrize("seed", range(4))
def test_each_outline_runs_through_its_landmarks_however_it_was_made(seed):
    points = POINTS + np.random.default_rng(seed).normal(0, 1.5 / MM, POINTS.shape)
    fitted = surveyed(Radiograph(PIXELS), tracing(points))
    for survey in (fitted, survey_at(SURVEY, points, 1), survey_at(None, points, 1)):
        assert lines(survey).keys() == ON.keys()
        for name, line in lines(survey).items():
            for symbol in ON[name].split():
                assert np.linalg.norm(line - points[SYMBOLS.index(symbol)], axis=1).min() * MM < 0.02


@pytest.mark.parametrize(
    ("name", "between", "outwards"),
    [("Forehead, nose and upper lip", "NS Pn", (0.8, -0.6)), ("Mandibular border", "Go Me", (-0.4, 0.9))],
)
def test_an_outline_follows_the_image_between_landmarks(name, between, outwards):
    """Dense tissue, whose edge bulges 2.5 mm out of the template."""
    line = lines(survey_at(None, POINTS, 1))[name]
    apart_mm = np.linalg.norm(line - POINTS[np.isin(SYMBOLS, between.split())].mean(0), axis=1) * MM
    edge = line + np.exp(-((apart_mm[:, None] / 12) ** 2)) * np.array(outwards) * 2.5 / MM
    image = Image.new("L", PIXELS.shape[::-1], 20)
    ImageDraw.Draw(image).polygon([*edge.ravel(), *POINTS[SYMBOLS.index("PNS")]], 120)
    found = lines(surveyed(Radiograph(np.asarray(image)), tracing()))[name]
    assert np.linalg.norm(found - edge[apart_mm.argmin()], axis=1).min() * MM < 0.5


def test_the_mandibular_border_keeps_to_the_lower_of_two_sides():
    line = lines(survey_at(None, POINTS, 1))["Mandibular border"]
    apart_mm = np.linalg.norm(line - POINTS[np.isin(SYMBOLS, ["Go", "Me"])].mean(0), axis=1) * MM
    lower = line + np.exp(-((apart_mm[:, None] / 24) ** 2)) * np.array([-0.4, 0.9]) * 4 / MM
    image = Image.new("L", PIXELS.shape[::-1], 20)
    for edge, grey in ((lower, 70), (line, 120)):
        ImageDraw.Draw(image).polygon([*edge.ravel(), *POINTS[SYMBOLS.index("PNS")]], grey)
    found = lines(surveyed(Radiograph(np.asarray(image)), tracing()))["Mandibular border"]
    assert np.linalg.norm(found - lower[apart_mm.argmin()], axis=1).min() * MM < 0.5


def test_outlines_do_not_depend_on_how_the_image_is_stored():
    turned = surveyed(Radiograph(np.rot90(PIXELS[:, ::-1])), tracing(POINTS[:, ::-1]))
    for name, line in lines(SURVEY).items():
        assert lines(turned)[name][:, ::-1] == pytest.approx(line, abs=0.1)


def test_a_stored_survey_changes_only_beside_a_moved_landmark():
    stored = TypeAdapter(Survey).validate_json(TypeAdapter(Survey).dump_json(SURVEY))
    assert survey_at(stored, POINTS, 1) == SURVEY
    after = lines(survey_at(stored, moved(Go=(-3, 2)), 1))
    changed = {name for name, line in lines(SURVEY).items() if not np.array_equal(line, after[name])}
    assert changed == {"Mandibular border", "Lower first molar"}


@pytest.mark.parametrize("seed", range(5))
def test_labels_never_overlap(seed):
    rng = np.random.default_rng(seed)
    points = (POINTS + rng.normal(0, 15, POINTS.shape) - (0, 200)).clip(0, 800)
    points[19:23] = points[19]
    sizes = np.array([(12 * len(symbol) + 15, 20) for symbol in SYMBOLS])
    centres = place_labels(points, sizes, bounds=(800, 800))
    low, high = centres - sizes / 2, centres + sizes / 2
    assert not overlap(low, high) and low.min() >= 0 and high.max() <= 800


def test_the_presentation_state_has_the_outlines_and_the_ruler(tmp_path):
    source = save_and_read(dx_image(PIXELS[:, :780], MM), tmp_path)
    survey = Survey(Ruler((760, 20), (760, 20 + 30 / MM), 30, 1), SURVEY.outlines, SURVEY.landmarks)
    findings = interpret(source.radiograph, tracing(), Settings(), survey)
    state = write_presentation(findings, Context(source, "id", "jawnode lateral_ceph", "1", "cpu"))
    state.save_as(tmp_path / "pr.dcm", enforce_file_format=True)
    layers = {item.GraphicLayer: item for item in state.GraphicAnnotationSequence}
    drawn = [np.reshape(item.GraphicData, (-1, 2)) for item in layers["OUTLINES"].GraphicObjectSequence]
    assert len(drawn) == len(ON) + 1, "the image's edge cuts the profile in two"
    assert drawn[-1] == pytest.approx(np.array(SURVEY.outlines[-1].points) + 0.5, abs=1e-3)
    assert layers["RULER"].TextObjectSequence[0].UnformattedTextValue == "30 mm"
    labels = layers["LANDMARKS"].TextObjectSequence
    corners = np.array([(item.BoundingBoxTopLeftHandCorner, item.BoundingBoxBottomRightHandCorner) for item in labels])
    assert not overlap(corners[:, 0], corners[:, 1])
    assert not dciodvfy_errors(tmp_path / "pr.dcm")
