"""Run by test_review.py, in a network namespace. A scanner sends to Orthanc, which routes to the node."""

import json
import os
import subprocess
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from tempfile import mkdtemp
from types import SimpleNamespace

import numpy as np
import pydicom
import pytest
from playwright.sync_api import expect
from pydicom import uid
from scipy import ndimage
from scipy.spatial.transform import Rotation

from deploy.sandbox import orthanc
from dicom_io.volume import Volume
from tests.helpers import misled_node, mouths, node_process
from tests.helpers.browser import chromium, open_tab
from tests.helpers.common import dciodvfy_errors, jawnode, repack, segment_points, system_tool, wait_for, write_series
from tests.helpers.review_page import Pane, confirm, cursor, decide, drag, log_in, wait_for_images
from tests.helpers.web import add_accounts, client_for

JAW, MOUTH, _ = misled_node.mouth()
VIEWS = ("Panoramic", "Cross-section", "Axial", "Coronal", "Sagittal")


def beaded(distort):
    """A scan with a bright bead, and where that lies in the patient."""
    volume, index = misled_node.with_bead(JAW, MOUTH)
    volume, index = distort(volume, index)
    return volume, volume.geometry.to_patient(index)


def tilted(volume, index):
    """By the gantry, and with slices twice as far apart as the pixels."""
    along_column = Rotation.from_euler("x", 17, degrees=True).apply(volume.geometry.along_column)
    geometry = replace(volume.geometry, positions=volume.geometry.positions[::2], along_column=along_column)
    return Volume(volume.voxels[::2], geometry), index / (2, 1, 1)


def flipped(volume, index):
    """Stored as sagittal slices with both axes reversed, oblique, and with oblong pixels."""
    place, turn = volume.geometry.to_patient(index), Rotation.from_euler("xyz", (7, -9, 14), degrees=True).apply
    volume = repack(
        Volume(volume.voxels[:, ::2], replace(volume.geometry, row_spacing_mm=1, rows=(volume.geometry.rows + 1) // 2)),
        (2, 0, 1),
        (0, 1),
    )
    turned = {name: turn(getattr(volume.geometry, name).copy()) for name in ("positions", "along_row", "along_column")}
    return Volume(volume.voxels, replace(volume.geometry, **turned)), volume.geometry.to_indices(place[None])[0]


BEADED = {"tilted": beaded(tilted), "flipped": beaded(flipped)}
SCANS = {
    "astray": misled_node.marked(MOUTH, misled_node.ASTRAY),
    "missed": misled_node.marked(MOUTH, misled_node.NO_CANAL),
    **{name: volume for name, (volume, _) in BEADED.items()},
}


class Hospital:
    def __init__(self, stack, folder, head):
        self.folder, self.pacs = folder, client_for(f"http://127.0.0.1:{orthanc.HTTP_PORT}")
        peer = SimpleNamespace(ae_title="PACS", port=orthanc.DICOM_PORT, objects=None)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(node_process, "free_ports", lambda _: (11112, 8080))  # where Orthanc's settings have the node
            self.node = misled_node.MisledNode(folder, [peer], "settle_seconds = 0.2\nincomplete_wait_seconds = 0")
            self.node.spawn()
        stack.callback(self.node.kill)
        stack.enter_context(orthanc.running(folder / "orthanc"))
        cbcts = {name: {"SeriesDescription": "CBCT", "volume": volume} for name, volume in SCANS.items()}
        self.files = {
            name: write_series(folder=folder / name, PatientID=name, PatientName=name, **scan)
            for name, scan in (cbcts | {"head": {"volume": head.volume}}).items()
        }
        add_accounts(self.node.start().sessions)
        scanner = [system_tool("storescu"), "-aet", "SCANNER", "-aec", "PACS", "+sd", "127.0.0.1", "4242"]
        subprocess.run([*scanner, *(folder / it for it in self.files)], env=os.environ | orthanc.NO_DELAY, check=True)

    def series(self, patient, *states):
        series_uid = pydicom.dcmread(self.files[patient][0]).SeriesInstanceUID
        wait_for(lambda: self.node.series(series_uid), 600)
        wait_for(lambda: self.node.series(series_uid).state in (*states, "failed"), 600)
        series = self.node.series(series_uid)
        assert series.state in states, series.reason
        return series

    def results(self, patient):
        """As Orthanc has them."""
        query = {"Level": "Instance", "Query": {"PatientID": patient, "Manufacturer": "jawnode"}}
        folder = Path(mkdtemp(dir=self.folder))
        for key in self.pacs.post("/tools/find", json=query).json():
            (folder / key).write_bytes(self.pacs.get(f"/instances/{key}/file").content)
        return [pydicom.dcmread(file) for file in folder.iterdir()]


@pytest.fixture(scope="module")
def hospital(head, tmp_path_factory):
    with ExitStack() as stack:
        yield Hospital(stack, tmp_path_factory.mktemp("hospital"), head)


@pytest.fixture(scope="module")
def tab(hospital):
    with chromium() as browser, open_tab(browser, base_url="http://127.0.0.1:8080") as tab:
        log_in(tab.page, "rita", "/review")
        yield tab


@pytest.fixture
def open_scan(hospital, tab):
    def open_scan(patient, *states):
        series = hospital.series(patient, *states or ["held"])
        tab.page.goto(f"/studies/{series.study_id}/series/{series.id}")
        wait_for_images(tab.page)
        return tab.page

    yield open_scan
    assert not tab.outside and not [error for error in tab.errors if "responded with a status of 4" not in error]


def only(results, modality):
    (found,) = (result for result in results if result.Modality == modality)
    return found


def assert_signed_by_the_reviewer(report):
    assert report.VerificationFlag == "VERIFIED" and dciodvfy_errors(report.filename) == []
    (observer,) = report.VerifyingObserverSequence
    assert "degard" in str(observer.VerifyingObserverName).replace("å", "a")


def canal_in(pane):
    """Row and column of the middle of the dark hole in the bone, if there is one. The overlay must be off."""
    is_bone = pane.pixels().mean(-1) > 90
    holes = ndimage.binary_fill_holes(is_bone) & ~is_bone
    return ndimage.center_of_mass(holes) if holes.sum() > 100 else None


def distances_from_the_true_canal(seg):
    """Of the middle of the canal's voxels, for each 2 mm of its straight part."""
    (number,) = (it.SegmentNumber for it in seg.SegmentSequence if it.SegmentLabel == "Left mandibular canal")
    back, *aside = (
        (segment_points(seg.filename, number) - JAW.at((0, 0, 0))) @ (JAW.at(np.eye(3)) - JAW.at((0, 0, 0))).T
    ).T
    return [np.hypot(*np.mean(np.array(aside)[:, np.abs(back - at) <= 1], 1)) for at in range(5, 30, 2)]


def test_a_canal_that_is_3_mm_off_is_found_by_scrolling_corrected_and_released(hospital, open_scan):
    page = open_scan("astray")
    section, first = (
        Pane(page, "Cross-section"),
        next((hospital.node.data_dir / "results").glob(f"{hospital.series('astray', 'held').id}/*/seg.dcm")),
    )
    assert max(distances_from_the_true_canal(pydicom.dcmread(first))) == pytest.approx(misled_node.OFF_MM, abs=0.3)
    page.get_by_role("button", name="Left mental foramen").click()
    page.get_by_role("button", name="Mend canals or teeth").click()
    page.get_by_role("button", name="Left canal", exact=True).click()
    section.element.focus()
    page.keyboard.press("m")
    page.set_viewport_size({"width": 900, "height": 600})  # whose images are quicker to read back
    section.scroll(4)
    moved, scale = [], section.element.locator(".ruler").first
    for _ in range(30):
        section.scroll(1)
        page.keyboard.press("o")
        truth = canal_in(section)
        page.keyboard.press("o")
        wait_for_images(page)
        if truth is None or not (handles := section.element.locator(".handle")).count():
            continue
        box, end = handles.first.bounding_box(), section.on_screen(*truth)
        start = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
        mm = float(scale.text_content().split()[0]) / scale.locator("path").evaluate("(path) => path.getBBox().width")
        if (off_mm := mm * np.hypot(*np.subtract(start, end))) > 0.4:
            moved.append(off_mm)
            drag(page, start, end)
            expect(page.locator("#open-correct")).to_be_enabled()
    page.set_viewport_size({"width": 1400, "height": 900})
    assert max(moved) > 2.5 and not hospital.results("astray")
    expect(page.locator("#unsent")).to_contain_text("of the left canal")
    expect(page.locator("#open-release")).to_be_disabled()

    page.reload()
    page.get_by_label("Tooth", exact=True).select_option("35")
    page.get_by_label("Its number").select_option("36")
    expect(page.locator("#unsent")).to_contain_text("36")
    decide(page, "Send corrected report")
    expect(page.locator("#told")).to_contain_text("correction is saved")

    hospital.series("astray", "delivered")
    results = hospital.results("astray")
    assert_signed_by_the_reviewer(only(results, "SR"))
    (seg,) = (result for result in results if result.SOPClassUID == uid.SegmentationStorage)
    assert {"Tooth 34", "Tooth 36"} == {it.SegmentLabel for it in seg.SegmentSequence if "Tooth" in it.SegmentLabel}
    print(f"\nAfter {len(moved)} drags the canal is at most {max(distances_from_the_true_canal(seg)):.2f} mm off.")
    assert max(distances_from_the_true_canal(seg)) < 0.5


@pytest.mark.parametrize("name", BEADED)
def test_a_click_in_any_view_lands_within_half_a_voxel(open_scan, name):
    page, (volume, truth), errors = open_scan(name), BEADED[name], {}
    assert [Pane(page, it).letters() for it in VIEWS[2:]] == [list("RLAP"), list("RLHF"), list("APHF")]
    page.keyboard.press("o")
    for field, value in (("Window level", 7000), ("Window width", 10000)):  # so that the bead alone shows
        page.get_by_label(field).fill(str(value))
        page.keyboard.press("Enter")
    for title in VIEWS:
        pane = Pane(page, title)
        greys = pane.pixels().mean(-1)
        assert greys.max() > 30, title
        pane.click(*ndimage.center_of_mass((greys - greys.max() / 3).clip(0)))
        errors[title] = cursor(page) - truth
    # The panoramic view shows no depth, and the section's click gives just that.
    depth = errors["Cross-section"] - errors["Panoramic"]
    if np.linalg.norm(depth) > 0.1:
        errors["Panoramic"] -= (errors["Panoramic"] @ depth) * depth / (depth @ depth)
    worst = max(np.linalg.norm(error) for error in errors.values())
    print(f"\nOn the {name} scan, of {volume.geometry.spacing_mm.round(2)} mm, clicks are at most {worst:.2f} mm off.")
    assert worst < volume.geometry.spacing_mm.min() / 2, errors


def test_a_held_cbct_is_measured_released_and_signed(hospital, open_scan):
    page = open_scan("tilted")
    axial = Pane(page, "Axial")
    ends = []
    for place in ((60, 60), (150, 180)):
        axial.click(*place)
        ends.append(cursor(page))
    page.keyboard.press("d")
    drag(page, axial.on_screen(60, 60), axial.on_screen(150, 180))
    assert float(page.locator(".length").text_content()[:-3]) == pytest.approx(
        np.linalg.norm(ends[1] - ends[0]), abs=0.07
    )

    assert not hospital.results("tilted")
    decide(page, "Release")
    expect(page.locator("#told")).to_contain_text("is released")
    expect(page.get_by_role("heading", level=1)).to_have_text("flipped")  # the next that is held
    hospital.series("tilted", "delivered")
    assert_signed_by_the_reviewer(only(hospital.results("tilted"), "SR"))


def test_a_canal_is_traced_by_hand_where_the_model_found_none(hospital, open_scan):
    page = open_scan("missed", "refused", "skipped")
    axial = Pane(page, "Axial")
    page.get_by_role("button", name="Trace by hand").click()
    page.get_by_role("button", name="Left canal", exact=True).click()
    page.get_by_role("button", name="Cursor").click()
    places = []
    for place in ((100, 100), (200, 200)):
        axial.click(*place)
        places.append(cursor(page))
    axial.scroll(round((places[0][2] - JAW.at((0, 0, 0))[2]) / 0.5))
    page.keyboard.press("a")
    for point in (mouths.FORAMEN * (1, 0.8, 0), (2, 0, 0), (30, 0, 0), (16, 0, 0)):  # the last goes between
        wait_for_images(page)
        axial.click(*(100 + 100 * (JAW.at(point) - places[0])[1::-1] / (places[1] - places[0])[1::-1]))
    page.get_by_label("Width of the canal").fill("2.8")
    page.keyboard.press("Enter")
    expect(page.locator("#unsent")).to_contain_text("traced the left canal by hand")
    expect(page.locator("tr", has_text="Diameter")).to_contain_text("2.80 mm")
    decide(page, "Send corrected report")
    hospital.series("missed", "delivered")
    (seg,) = (result for result in hospital.results("missed") if result.SOPClassUID == uid.SegmentationStorage)
    assert np.median(distances_from_the_true_canal(seg)) < 0.5


def test_a_resection_set_on_the_page_gives_the_plan_of_the_command_line(hospital, open_scan, tmp_path):
    page = open_scan("head", "delivered")
    page.get_by_role("button", name="Set a resection").click()
    page.get_by_label("End 1 of the resection").select_option("left-angle")
    expect(page.locator("#impossible")).to_contain_text("other end")
    page.get_by_role("button", name="Click end 2").click()
    sagittal = Pane(page, "Sagittal")
    pixels = sagittal.pixels()
    sagittal.click(*ndimage.center_of_mass(np.ptp(pixels, axis=-1) > 40))  # amid the outline of the chin
    end = cursor(page)
    expect(page.locator("#places")).to_contain_text("Planned resection")
    page.get_by_role("button", name="Make the plan").first.click()
    confirm(page, "Make the plan")
    expect(page.locator("#told")).to_contain_text("is saved")

    resection = ["--resect", "left-angle", ",".join(map(str, end))]
    jawnode("run", hospital.folder / "head", *resection, "--out", tmp_path)
    (entry,) = json.loads((tmp_path / "report.json").read_text())["series"]
    series = hospital.series("head", "delivered", "held")
    (plan,) = (result for result in series.outcome.outcome.results if result.part == "plan")
    folder = hospital.node.data_dir / series.outcome.folder
    segs = [file.name for file in plan.files if file.kind == "seg"]
    assert len(segs) >= 2 and entry["defects"]
    for name in segs:
        (theirs,) = tmp_path.glob(f"*/{name}")
        assert pydicom.dcmread(folder / name).PixelData == pydicom.dcmread(theirs).PixelData, name
