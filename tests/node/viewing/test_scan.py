"""The images of the review page."""

import os
import time
from dataclasses import replace
from io import BytesIO
from unittest.mock import patch

import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage
from sqlalchemy import update

from dicom_io.errors import InputError
from dicom_io.reading.segmentation import Segmentation, read_label_map
from dicom_io.writers.context import Context
from dicom_io.writers.ct import ct_images
from dicom_io.writers.segmentation import write_segs
from node.index.tables import Series, Study
from node.operations import viewing
from node.viewing import processes
from node.viewing.bricks import Bricks
from node.viewing.orders import Plane, Shown
from node.viewing.overlay import layers_of
from node.viewing.scan import Scan
from pipelines.pictures.planes import draw_plane
from tests.helpers import mouths, plans
from tests.helpers.common import read_series, small_volume, wait_for, write_series
from tests.helpers.web import WebSite, client_for
from tests.helpers.work import receive, work_off

AXIAL = {"right": [1, 0, 0], "down": [0, 1, 0], "width": 60, "height": 64, "black": -400, "white": 1800}


@given(shape=st.tuples(*[st.integers(2, 70)] * 3), seed=st.integers(0, 99))
def test_bricks_give_what_the_plain_array_does(tmp_path_factory, shape, seed):
    rng = np.random.default_rng(seed)
    values = rng.integers(-32767, 32767, shape).astype(np.int16)
    indices = (rng.uniform(0, 1, (200, 3)) * np.subtract(shape, 1)).T.astype(np.float32)
    bricks = Bricks(values, tmp_path_factory.getbasetemp())
    assert bricks.at(indices) == pytest.approx(ndimage.map_coordinates(values, indices, float, order=1), abs=0.1)
    assert np.isnan(bricks.at(np.array([[-0.6, 0, 0], [0, 0, shape[2]]], np.float32).T)).all()


def outlined(volume, folder):
    """The series' files, a SEG of a ragged shape in it, and that segment."""
    source, _ = read_series(files := write_series(volume, folder / "in"))
    window, findings = np.s_[2:9, 0:15, 5:19], plans.analyse(plans.boxed_jaw())
    segment = replace(findings.segments[0], window=window, mask=ndimage.gaussian_filter(volume.voxels, 1)[window] > 500)
    (seg,) = write_segs(replace(findings, segments=(segment,)), Context(source, "1", "jawnode test", "1", "cpu"))
    seg.save_as(folder / "seg.dcm", enforce_file_format=True)
    return files, source, segment


def test_the_overlay_is_the_segmentation_object_and_a_plane_is_that_of_the_pictures(tmp_path):
    files, source, segment = outlined(volume := small_volume(), tmp_path)  # whose frames do not fill whole bytes
    (layer,) = layers_of(Segmentation(tmp_path / "seg.dcm"), list(source.frames), tmp_path)
    expected = np.zeros(volume.geometry.shape)
    expected[segment.window] = segment.mask
    assert np.array_equal(layer.outline.shares(np.indices(expected.shape, np.float32).reshape(3, -1)), expected.ravel())
    labels, numbers = read_label_map(tmp_path / "seg.dcm", source)
    assert labels == [segment.label] and np.array_equal(numbers, expected)
    assert layer.label == segment.label and layer.outline.colour == pytest.approx(segment.colour, abs=1)

    scan, shown, centre = Scan(files, tmp_path, 0), Shown((tmp_path / "seg.dcm",)), [-24.6, 20, 107.5]
    images = [
        np.asarray(
            Image.open(BytesIO(scan.plane(shown, Plane(centre=centre, mm_per_pixel=0.15, outline=on, **AXIAL)))),
            float,
        )
        for on in ([], [0])
    ]
    picture = draw_plane(volume, [], centre=np.array(centre), camera=np.eye(3)[:2], size=(60, 64), mm_per_pixel=0.15)
    assert np.abs(images[0] - picture).mean() < 3 < picture.std() / 5
    assert np.ptp(images[0], axis=-1).max() < 10 < (np.ptp(images[1], axis=-1) > 100).sum()


def test_a_result_is_not_drawn_over_other_images_and_a_full_disk_is_left_to_receipt(tmp_path):
    outlined(volume := small_volume(), tmp_path)
    moved = replace(volume, geometry=replace(volume.geometry, positions=volume.geometry.positions + 0.4))
    files = write_series(moved, tmp_path / "moved")
    facts = Scan(files, tmp_path, 0).facts(Shown((tmp_path / "seg.dcm",)))
    assert facts.segments == [] and "images have changed" in facts.warnings[0]
    with pytest.raises(InputError, match="disk is nearly full"):
        Scan(files, tmp_path, 1e9)


def test_each_caveat_on_a_canal_and_each_contact_has_its_place():
    mouth = mouths.Mouth(unseen=(14, 22))
    findings = mouth.findings()
    spots = findings.guide().spots

    def places(words):
        return max((spot for spot in spots if spot.cue in words), key=lambda spot: len(spot.cue)).points

    gap, edge = (next(it for it in findings.caveats if words in it) for words in ("was not seen", "Partly covered"))
    assert np.linalg.norm(places(gap) - mouth.at((18, 0, 0))) < 1.5
    assert np.hypot(*places(edge)[0][:2]) > 23
    assert np.linalg.norm(places(findings.alerts[0].sentence) - mouth.at((24, 0, mouths.RADIUS))) < 1.5


def test_only_the_image_that_gives_way_is_drawn_at_idle_priority(monkeypatch):
    monkeypatch.setattr(processes, "_scan", os)
    before = os.sched_getscheduler(0)
    assert processes._ask_in_spare_time("sched_getscheduler", (0,)) == os.SCHED_IDLE
    assert processes._ask("sched_getscheduler", (0,)) == before


def test_a_reviewer_whom_receipt_leaves_no_time_stops_giving_way(monkeypatch):
    monkeypatch.setattr(processes.Child, "__init__", lambda *_, **__: None)
    monkeypatch.setattr(processes, "_STARVED_SECONDS", 0)
    process = processes._Process()
    process.call = lambda function, *_, **__: function
    asked = [process.ask("plane", (), gives_way=True) for _ in range(2)]
    assert asked == [processes._ask_in_spare_time, processes._ask]


def test_images_need_a_login_are_not_kept_are_audited_and_outlive_a_crash(models, tmp_path, monkeypatch):
    plans.use_boxes(monkeypatch)
    with WebSite(tmp_path).listening() as site:
        receive(site, ct_images(plans.boxed_jaw(has_gap=False)))
        work_off(site, models)
        rita, address = site.as_role("reviewer"), "/api/v1/studies/1/series/1/scan/plane"
        order = AXIAL | {"centre": [0, 60, 110], "mm_per_pixel": 2}
        assert client_for(site.address).get(address, params=order).status_code == 401
        vic = site.as_role("viewer")
        assert vic.get(address, params=order).status_code == 403  # a whole scan shows a face
        assert 'id="panes"' not in vic.get("/studies/1/series/1", follow_redirects=True).raise_for_status().text
        assert 'id="panes"' in rita.get("/studies/1/series/1", follow_redirects=True).text
        image = rita.get(address, params=order).raise_for_status()
        assert (image.headers["Cache-Control"], image.headers["Content-Type"]) == ("no-store", "image/jpeg")
        *_, event = site.events("viewed", actor="rita")
        assert event.details["note"] == "the scan" and event.patient_id == "SIMULATED"
        for wrong in ({"width": 9999}, {"right": [2, 0, 0]}, {"centre": ["nan", 0, 0]}, {"white": -400}):
            assert rita.get(address, params=order | wrong).status_code == 422
        assert rita.get(address, params=order | {"result": "0" * 12}).status_code == 404

        with patch.object(viewing._SCANS, "ask", wraps=viewing._SCANS.ask) as ask:
            for age, state in ((-60, "delivered"), (-60, "processing"), (60, "delivered")):
                with site.sessions.begin() as session:
                    session.execute(update(Study).values(last_received_at=time.time() - age))
                    session.execute(update(Series).values(state=state))
                assert rita.get(address, params=order).content == image.content
        assert [call.kwargs["gives_way"] for call in ask.call_args_list] == [True, False, False]

        (decoder,) = (it._process for key, it in viewing._SCANS._open.items() if key[0] == site.data_dir)
        assert psutil.Process(decoder.pid).nice() > psutil.Process().nice() or psutil.Process().nice() == 19
        decoder.kill()
        decoder.join()
        assert rita.get(address, params=order).content == image.content

        site.as_role("admin").post("/api/v1/studies/1/delete", json={"reason": "Tidying"}).raise_for_status()
        assert rita.get(address, params=order).status_code == 404
        (decoder,) = (it for key, it in viewing._SCANS._open.items() if key[0] == site.data_dir)
        wait_for(lambda: not decoder.is_alive, 5)  # and with it the decoded copy
