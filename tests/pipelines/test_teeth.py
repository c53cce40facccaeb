"""Parting and numbering the lower teeth, the simulator's truth about them, and their scores."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from dicom_io.findings import Declined, Findings
from models.nnunet import tooth_labels
from models.preprocessing.ct import Scan
from models.resampling import Box
from pipelines.canal import imported
from pipelines.canal.canal_map import CanalMap
from pipelines.canal.labels import KINDS as POSITIONS
from pipelines.canal.labels import TEETH, side_of_tooth
from pipelines.canal.teeth.instances import Found, separate
from pipelines.canal.teeth.network import DentitionMap, _corners
from pipelines.canal.teeth.numbering import with_teeth
from pipelines.canal.teeth.outputs import IMPLANT, KINDS
from pipelines.canal.training import tooth_scores
from pipelines.canal.training.truth import true_map
from pipelines.geometry.fields import Field, centres
from pipelines.geometry.segments import segment_of
from pipelines.geometry.upright import Upright, as_volume
from pipelines.simulator.canvas import Canvas
from pipelines.simulator.cone_beam import simulate_with_teeth
from pipelines.simulator.dentition import Dentition
from pipelines.simulator.fine_tooth import FineTooth
from pipelines.simulator.head import Patient
from pipelines.simulator.shapes import JawShape
from tests.helpers.nnunet import LABELS, painted_model

MOUTH = Dentition(
    missing=frozenset({36, 44}), sockets=frozenset({36}), implants=frozenset({46}), impacted=frozenset({38})
)
PRESENT = set(TEETH) - {36, 44, 46}


@pytest.fixture(scope="module")
def mouth():
    rng = np.random.default_rng(2)
    return simulate_with_teeth(JawShape.load(), rng, field="whole", voxel_mm=0.8, patient=Patient(), dentition=MOUTH)


@pytest.fixture(scope="module")
def truth(mouth):
    return true_map(mouth)


def as_found(field, number):
    """As a model that knows incisors, canines, premolars and molars, but not which of them."""
    family = next(each for each in ((0, 1), (2,), (3, 4), (5, 6, 7)) if number % 10 - 1 in each)
    kinds = np.isin(np.arange(len(KINDS)), family) / len(family)
    return Found(field, centres(field.lattice, np.nonzero(ndimage.binary_erosion(field.values > 0.5))).mean(0), kinds)


def numbered(truth, numbers):
    return with_teeth(CanalMap(truth.jaw, ()), [as_found(truth.teeth[number], number) for number in sorted(numbers)])


def test_the_truth_has_no_tooth_in_a_socket_a_gap_or_an_implant(mouth, truth):
    assert set(truth.teeth) == PRESENT
    assert len(truth.unnumbered) == 1
    assert [tooth.number for tooth in mouth.teeth if tooth.state == "socket"] == [36]
    total = sum(field.at(truth.jaw.lattice).values for field in truth.teeth.values())
    assert np.count_nonzero(total > 1.3) == 0
    middles = [as_found(truth.teeth[number], number).centre for number in (47, 43, 41, 31, 33, 37)]
    assert (np.diff(middles, axis=0)[:, 2] > 0).all()


@pytest.mark.parametrize(("roots", "pieces", "is_solid"), [("apart", 2, True), ("fused", 1, True), ("C", 1, False)])
def test_a_molars_roots_take_three_forms(roots, pieces, is_solid):
    tooth = FineTooth.random(6, np.random.default_rng(0), build=np.full(3, 0.5))
    tooth = replace(tooth, roots=roots, trunk_mm=2.0, bend_mm=np.zeros(2))
    drawn = tooth.draw(Canvas(Box(np.full(3, -25.0), np.full(3, 10.0)), 0.25))
    section = drawn.outline.distance[np.abs(drawn.height_mm[:, 0, 0] + 6).argmin()] < 0
    assert ndimage.label(section)[1] == pieces
    rows = np.flatnonzero(section.any(1))
    assert (ndimage.label(section[rows[len(rows) // 4]])[1] == pieces) == is_solid


@pytest.mark.parametrize(
    "numbers", [PRESENT, PRESENT - {32, 34, 45, 37}, {33, 34, 35, 37, 38}, {43, 45, 47, 48}], ids=str
)
def test_gaps_and_one_sided_fields_shift_no_number(truth, numbers):
    assert numbered(truth, numbers).teeth == {number: truth.teeth[number] for number in numbers}


def test_a_lone_molar_is_doubtful_and_a_lone_incisor_gets_no_side(truth):
    molar, incisor = numbered(truth, {37}), numbered(truth, {41})
    assert [side_of_tooth(number) for number in molar.teeth] == ["left"]
    assert molar.doubtful == set(molar.teeth)
    assert (incisor.teeth, len(incisor.unnumbered)) == ({}, 1)
    assert not numbered(truth, PRESENT).doubtful - {38, 48}


def test_teeth_that_touch_are_parted_and_one_without_a_root_in_the_jaw_is_left_out():
    canvas = Canvas(Box(np.array([-10.0, -8, -12]), np.array([16.0, 8, 12])), 0.5)
    depth = canvas.full(8)
    for centre in ((-3.8, 0, 0), (3.8, 0, 0), (0, 0, 10)):
        canvas.ellipsoid(centre, (4, 4, 5)).add_to(depth)
    x, _, z = canvas.offsets()
    kinds = np.zeros((len(KINDS), *canvas.shape), np.float32)
    kinds[IMPLANT], kinds[3] = 9 * (x > 0), 9 * (x < 0)
    jaw = canvas.full(1) * (z < 0)
    seen = DentitionMap(
        canvas.lattice, canvas.coverage(depth), jaw, canvas.coverage(depth + 2), kinds[:, ::2, ::2, ::2]
    )
    found = separate(seen)
    assert [tooth.kinds.argmax() for tooth in found] == [3, IMPLANT]
    assert [tooth.field.values.sum() / 8 for tooth in found] == pytest.approx([335, 335], rel=0.1)
    assert any(
        field is found[1].field for field in with_teeth(CanalMap(Field(jaw, canvas.lattice), ()), found).unnumbered
    )


def test_tiles_hold_every_point_clear_of_their_faces():
    rng, size, shape = np.random.default_rng(0), np.full(3, 96), np.array([96, 200, 300])
    for _ in range(10):
        wanted = rng.integers(0, shape, (40, 3))
        corners = np.array(list(_corners(wanted, size, shape)))[:, None]
        assert (corners >= 0).all() and (corners + size <= shape).all() and not (corners % 2).any()
        clear = (wanted >= corners + 4 * (corners > 0)) & (wanted < corners + size - 4 * (corners + size < shape))
        assert clear.all(2).any(0).all()


def test_an_imported_models_teeth_are_numbered_by_the_anatomy_though_its_labels_are_mirrored(mouth):
    names = {each: f"Lower {'Right' if each < 40 else 'Left'} {POSITIONS[each % 10 - 1].title()}" for each in TEETH}
    labels = ("background", "Lower Jawbone", "Left Inferior Alveolar Canal", "Implant", *names.values())
    painted = np.int16(1) + (mouth.targets[0] > 0.5)
    for tooth in (tooth for tooth in mouth.teeth if tooth.state != "socket"):
        name = "Implant" if tooth.state == "implant" else names[tooth.number]
        painted[tooth.window][tooth.share.values > 0.5] = labels.index(name) + 1
    window = ndimage.find_objects((painted > 2).view(np.uint8))[0]
    scan = Scan(painted[window], tuple(np.arange(count) * 0.8 for count in painted[window].shape))
    found = imported.segment(scan, painted_model([0.8] * 3, labels=labels))
    assert (set(found.teeth), len(found.unnumbered)) == (PRESENT, 1)
    for number, field in found.teeth.items():
        assert np.count_nonzero(field.values > 0.5) == pytest.approx(
            np.count_nonzero(painted == labels.index(names[number]) + 1), rel=0.03
        )


def test_labels_tell_teeth_apart_only_if_all_sixteen_are_there():
    by_number = [f"lower_tooth_fdi{number}" for number in TEETH]
    assert len(tooth_labels.questions(by_number, by_number)) == 4
    assert not tooth_labels.questions(by_number[1:], by_number)
    assert not tooth_labels.questions(["Lower Teeth"], LABELS)


def test_scores_count_a_wrong_number_a_tooth_in_a_socket_and_a_refusal(mouth, truth):
    socket = next(replace(tooth, state="erupted") for tooth in mouth.teeth if tooth.state == "socket")
    fields = true_map(replace(mouth, teeth=[socket])).teeth | {31: truth.teeth[31], 44: truth.teeth[45]}
    upright = Upright(as_volume(mouth.scan))
    segments = [segment_of(fields[each], upright, f"Tooth {each}", None, (0, 0, 0), meshed=False) for each in fields]
    scored = tooth_scores.score("", Findings("", tuple(segments), (), 1.0, False), mouth)
    assert {tooth.number: tooth.called for tooth in scored.teeth if tooth.dice > 0.99} == {31: 31, 45: 44}
    assert (scored.in_sockets, scored.false_teeth) == (1, 0)
    refused = tooth_scores.score("", Declined("refused", ""), mouth)
    _, teeth = tooth_scores.summarise([scored, refused], dataset="").evidence
    assert teeth.scores["numbered_right"] == pytest.approx(1 / (2 * len(PRESENT)), abs=1e-4)
    assert teeth.scores["wrong_without_doubt"] == 1


def test_molars_that_have_tipped_into_a_gap_keep_their_numbers(truth):
    def tipped(field, forwards_mm):
        """The crown ends up so far forwards, and the roots stay behind."""
        z, y, x = field.lattice
        room = np.pad(field.values, ((0, 0), (20, 0), (0, 0)))
        shifts = forwards_mm * (z - z[0]) / np.ptp(z) * 1.3 / (y[1] - y[0])
        values = np.array([ndimage.shift(plane, (-by, 0), order=1) for plane, by in zip(room, shifts, strict=True)])
        return Field(values, (z, np.r_[y[0] - (y[1] - y[0]) * np.arange(20, 0, -1), y], x))

    found = [as_found(truth.teeth[number], number) for number in sorted(PRESENT - {37, 38})]
    second = as_found(tipped(truth.teeth[37], 11), 37)
    assert with_teeth(CanalMap(truth.jaw, ()), [*found, second]).teeth.get(37) is second.field
    sure = replace(second, kinds=np.eye(len(KINDS))[5])
    seen = with_teeth(CanalMap(truth.jaw, ()), [*found, sure])
    assert 36 not in seen.teeth.keys() - seen.doubtful


@pytest.mark.parametrize(("lean_deg", "doubtful"), [(8, set()), (22, {47, 48})])
def test_a_molar_that_leans_on_its_neighbour_is_doubtful_however_sure_its_looks_are(lean_deg, doubtful, mouth, truth):
    """And so is the one behind it. Each stands in its own place, so nothing else speaks against their numbers."""
    implant = next(replace(tooth, state="erupted") for tooth in mouth.teeth if tooth.state == "implant")
    fields = truth.teeth | true_map(replace(mouth, teeth=[implant])).teeth
    teeth = {it: replace(as_found(fields[it], it), kinds=np.eye(len(KINDS))[it % 10 - 1]) for it in fields}
    forwards = np.exp(1j * np.angle(teeth[46].place - teeth[47].place))
    for number, tooth in teeth.items():
        vars(tooth)["lean"] = np.radians(lean_deg) * forwards * (number == 47)
    seen = with_teeth(CanalMap(truth.jaw, ()), list(teeth.values()))
    assert seen.teeth == fields and seen.doubtful == doubtful
