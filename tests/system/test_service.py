"""The node as a real process."""

import json
import os
import signal
import time
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

import pydicom
import pytest
from pydicom import uid
from pynetdicom import AE

from dicom_io.network.storage_scu import echo, send
from dicom_io.writers.ct import ct_images, save_images
from models.runtimes.selection import count_gpus
from node.config.settings import load_config
from node.index.database import reading
from node.index.tables import Series
from node.operations import deletion, uploads
from node.operations.caller import Caller, Conflict
from pipelines.simulator.studies import limb_ct
from tests.helpers.common import one_scan, radiograph, small_volume, thinned, wait_for
from tests.helpers.fault_injection import make_unreadable
from tests.helpers.forked_node import ForkedNode
from tests.helpers.node_process import Pacs, launch
from tests.helpers.work import reviewer


@pytest.fixture
def start(tmp_path):
    with ExitStack() as stack:
        yield lambda *peers, **options: launch(stack, tmp_path, peers, ForkedNode, **options)


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    pacs = Pacs().start()
    with ExitStack() as stack:
        yield (
            launch(
                stack,
                tmp_path_factory.mktemp("node"),
                [pacs],
                ForkedNode,
                settings="settle_seconds = 1\nincomplete_wait_seconds = 20",
            ),
            pacs,
        )


@pytest.fixture
def node(shared):
    shared[1].stored.clear()
    shared[1].answer = lambda event: 0
    return shared[0]


@pytest.fixture
def pacs(shared):
    return shared[1]


@pytest.fixture
def head_study(head, tmp_path):
    """A new study of the simulated head: its Series UID, and its files."""
    images = ct_images(head.volume, PatientName="[red]Doe^\x1b[2JJane", PatientID="SECRET-ID")
    return images[0].SeriesInstanceUID, save_images(images, tmp_path / "study")


@pytest.fixture
def study(tmp_path):
    """The same for a cephalogram, which is quicker where any result will do."""
    image = radiograph()
    return image.SeriesInstanceUID, save_images([image], tmp_path / "study")


def test_a_study_comes_back_once_and_its_results_do_not_loop(node, pacs, head_study, tmp_path):
    series_uid, files = head_study
    node.send(files)
    series = node.delivers(series_uid, pacs)
    assert pacs.modalities == {"SEG", "SR", "OT", "M3D"}
    assert {result.StudyInstanceUID for result in pacs.stored} == {pydicom.dcmread(files[0]).StudyInstanceUID}
    classes_by_series = {(result.SeriesInstanceUID, result.SOPClassUID) for result in pacs.stored}
    assert len(classes_by_series) == len(dict(classes_by_series))

    node.send(files + save_images(pacs.stored, tmp_path / "results"))
    assert all("own results" in node.wait_for_state(result.SeriesInstanceUID).reason for result in pacs.stored)
    node.delivers(series_uid, pacs)

    shown = node.shown(series)
    assert [change["state"] for change in shown["timeline"]][-5:] == [
        "queued",
        "processing",
        "settling",
        "sending",
        "delivered",
    ]
    for output in (node.cli("studies", "list").stdout, node.cli("studies", "show", shown["study_uid"]).stdout):
        assert "[red]Doe^?[2JJane" in output
    assert not any(secret in node.log.read_text() + node.metrics() for secret in ("Doe", "SECRET-ID", series_uid))
    assert all(path.stat().st_mode & 0o077 == 0 for path in [node.data_dir, *node.data_dir.rglob("*")])


def test_only_listed_callers_from_their_own_address_get_in(node):
    assert "rejected" in echo("STRANGER", node.address)
    assert "rejected" in echo("PACS", replace(node.address, ae_title="OTHER"))
    impostor = AE("PACS")
    impostor.add_requested_context(uid.CTImageStorage)
    assert impostor.associate("127.0.0.1", node.port, ae_title="JAWNODE", bind_address=("127.0.0.2", 0)).is_rejected


def test_bad_instances_fail_alone(node, pacs, study, tmp_path):
    nameless, cut = ct_images(small_volume())[0], ct_images(small_volume())
    del nameless.SeriesInstanceUID
    for image in cut:
        image.PixelData = image.PixelData[:100]
    limb = ct_images(limb_ct(), StudyInstanceUID="../../escape")
    receipts = send("PACS", node.address, save_images([nameless, *cut, *limb], tmp_path / "bad") + study[1])
    assert receipts[0].detail.endswith("C000")
    assert {receipt.fate for receipt in receipts[1:]} == {"stored"}
    failed = node.wait_for_state(cut[0].SeriesInstanceUID)
    assert failed.state == "failed"
    assert "pixels cannot be decoded" in failed.reason
    assert node.wait_for_state(limb[0].SeriesInstanceUID).state == "skipped"
    node.delivers(study[0], pacs)
    assert not list(node.data_dir.parent.rglob("escape*"))


def test_a_series_that_pauses_inside_the_jaw_waits_and_gives_one_whole_result(node, pacs, head_study):
    series_uid, files = head_study
    node.send(files[:55])
    assert "unfinished" in node.wait_for_state(series_uid, "settling").reason
    time.sleep(1.5)  # past settle_seconds
    assert node.series(series_uid).state == "settling"
    node.send(files[55:])
    assert "Partly covered" not in node.delivers(series_uid, pacs).reason


def test_work_starts_during_an_open_association_but_is_not_published(node, pacs, study):
    sender = AE("PACS")
    sender.add_requested_context(uid.DigitalXRayImageStorageForPresentation, uid.ExplicitVRLittleEndian)
    link = sender.associate("127.0.0.1", node.port, ae_title="JAWNODE")
    assert {link.send_c_store(file).Status for file in study[1]} == {0}
    node.wait_for_state(study[0], "settling")
    time.sleep(1.5)
    assert pacs.stored == []
    link.release()
    assert node.wait_for_state(study[0]).state == "delivered"


def test_a_corrected_patient_makes_a_result_that_names_the_first(node, pacs, study):
    series_uid, files = study
    node.send(files)
    node.wait_for_state(series_uid)
    for file in files:
        image = pydicom.dcmread(file)
        image.PatientName = "Right^Name"
        image.save_as(file)
    node.send(files)
    assert node.wait_for_state(series_uid).state == "delivered"
    first, second = (result for result in pacs.stored if result.Modality == "SR")
    assert second.PatientName == "Right^Name"
    named = second.PredecessorDocumentsSequence[0].ReferencedSeriesSequence[0].ReferencedSOPSequence[0]
    assert named.ReferencedSOPInstanceUID == first.SOPInstanceUID


def test_two_patients_under_one_study_uid_each_get_their_own_results(node, pacs):
    study_uid = uid.generate_uid()
    radiographs = [radiograph(StudyInstanceUID=study_uid, PatientID=name, PatientName=name) for name in ("ONE", "TWO")]
    node.route(radiographs)
    for image in radiographs:
        series = node.wait_for_state(image.SeriesInstanceUID)
        assert (series.state, series.patient_id) == ("delivered", image.PatientID)
        own = node.objects(series.uid)
        assert [result.PatientID for result in pacs.stored if result.SOPInstanceUID in own] == [image.PatientID] * 3
    listed = json.loads(node.cli("studies", "list", "--json").stdout)
    assert {row["series_uid"]: row["patient_name"] for row in listed if row["study_uid"] == study_uid} == {
        image.SeriesInstanceUID: image.PatientName for image in radiographs
    }


def test_every_status_is_read_and_a_passing_fault_is_retried(node, pacs, study):
    def abort(event):
        event.assoc.abort()
        return 0xA700

    script = iter([lambda event: 0xA700, lambda event: 0xB000, abort])
    pacs.answer = lambda event: next(script, lambda event: 0)(event)
    node.send(study[1])
    node.delivers(study[0], pacs)


def test_a_rejected_object_fails_visibly_and_retry_sends_only_that(node, pacs, study):
    pacs.answer = lambda event: 0xA900 if event.request.AffectedSOPClassUID == uid.SecondaryCaptureImageStorage else 0
    node.send(study[1])
    series = node.wait_for_state(study[0])
    assert (series.state, pacs.modalities) == ("failed", {"PR", "SR"})
    assert "Secondary Capture Image Storage with status A900" in series.reason
    pacs.answer = lambda event: 0
    node.cli("studies", "retry", series.study_id)
    node.delivers(study[0], pacs)


@pytest.mark.parametrize("fault", ["status", "abort"])
def test_a_pacs_that_cannot_bear_an_optional_kind_gets_the_rest(fault, node, pacs, study):
    def answer(event):
        if event.request.AffectedSOPClassUID != uid.GrayscaleSoftcopyPresentationStateStorage:
            return 0
        if fault == "abort":
            event.assoc.abort()
        return 0x0122

    pacs.answer = answer
    node.send(study[1])
    series = node.wait_for_state(study[0])
    assert (series.state, pacs.modalities) == ("delivered", {"OT", "SR"})
    assert series.reason.startswith("Delivered in part. PACS: ") and "Presentation State" in series.reason
    pacs.answer = lambda event: 0
    node.cli("studies", "retry", series.study_id)
    assert "in part" not in node.delivers(study[0], pacs).reason


def test_each_lateral_radiograph_of_a_series_has_its_own_result_and_a_late_one_repeats_none(node, pacs):
    first = radiograph()
    same = {key: first[key].value for key in ("StudyInstanceUID", "SeriesInstanceUID")}
    other = radiograph(**same)
    other.PixelData = bytes(len(other.PixelData))
    node.delivers(node.route([first, other]), pacs)
    node.delivers(node.route([second := radiograph(**same)]), pacs)
    evidence = [
        result.CurrentRequestedProcedureEvidenceSequence[0] for result in pacs.stored if result.Modality == "SR"
    ]
    named = [item.ReferencedSeriesSequence[0].ReferencedSOPSequence[0].ReferencedSOPInstanceUID for item in evidence]
    assert named == [first.SOPInstanceUID, second.SOPInstanceUID]
    assert not any("replaces" in result.SeriesDescription for result in pacs.stored)


def test_the_best_reconstruction_is_used_whenever_it_arrives_and_for_as_long_as_it_holds(node, pacs, head):
    scan = one_scan()
    thick = node.route(ct_images(thinned(head.volume, 2), **scan, SeriesNumber=2))
    node.delivers(thick, pacs)
    (earlier,) = node.objects(thick, "sr")

    pacs.stored.clear()
    thin_images = ct_images(head.volume, **scan, SeriesNumber=3)
    middling_images = ct_images(head.volume, **scan, SeriesNumber=4, SliceThickness=2)
    node.route(thin_images + middling_images)
    thin, middling = thin_images[0].SeriesInstanceUID, middling_images[0].SeriesInstanceUID
    node.delivers(thin, pacs)
    skipped = node.wait_for_state(middling)
    assert (skipped.state, skipped.reason[:53]) == ("skipped", "The best reconstruction of this scan is series 3 (0.9")
    (report,) = (result for result in pacs.stored if result.Modality == "SR")
    named = report.PredecessorDocumentsSequence[0].ReferencedSeriesSequence[0].ReferencedSOPSequence[0]
    assert named.ReferencedSOPInstanceUID == earlier
    assert "A better reconstruction" in node.series(thick).reason

    pacs.stored.clear()
    thin_images[0].PatientID = "SOMEONE ELSE"
    node.route(thin_images[:1])
    assert node.wait_for_state(thin).state == "refused"
    node.delivers(middling, pacs)


def test_a_nameless_cbct_reaches_no_pacs_until_a_named_reviewer_releases_it(node, pacs, cbct, tmp_path):
    series_uid = node.route(ct_images(cbct, Manufacturer="", BodyPartExamined=""))
    series = node.wait_for_state(series_uid)
    assert series.state == "held" and "Not validated on real images" in series.reason
    assert "no account" in node.cli("studies", "release", series.study_id, "--reviewer", "Dr Ünal", check=False).stderr
    node.cli("studies", "retry", series.study_id)
    assert (node.wait_for_state(series_uid).state, pacs.stored) == ("held", [])

    node.cli("studies", "export", series.study_id, "--out", tmp_path / "review")
    (picture,) = (tmp_path / "review").glob("*/overview.png")
    node.cli(
        "studies", "release", series.study_id, "--reviewer", reviewer(node, "Dr Ünal"), "--result", picture.parent.name
    )
    assert node.delivers(series_uid, pacs).reason.startswith("Released by Dr Ünal. Not validated")
    assert pacs.modalities == {"SEG", "SR", "OT", "M3D"}
    assert all("UNVALIDATED" in result.SeriesDescription for result in pacs.stored)
    exported, released = (event for event in node.shown(series)["audit"] if event["name"] in ("exported", "released"))
    assert (exported["name"], released["name"], released["actor"]) == ("exported", "released", "dr.a")
    assert sorted(released["details"]["sop_uids"]) == sorted(node.objects(series_uid))
    assert "Ünal" not in node.log.read_text()


def test_a_stuck_worker_leaves_the_receiver_answering_and_a_dead_one_is_replaced(node, pacs, study):
    (worker,) = node.worker_pids()[:1]
    os.kill(worker, signal.SIGSTOP)
    node.send(study[1])
    node.wait_for_state(study[0], "processing")
    node.send(study[1])
    os.kill(worker, signal.SIGKILL)
    node.delivers(study[0], pacs)


def test_a_file_that_the_disk_cannot_read_waits_by_name_and_holds_up_no_other_series(node, pacs, study):
    (worker,) = node.worker_pids()[:1]
    os.kill(worker, signal.SIGSTOP)
    node.send(study[1])
    series = node.wait_for_state(study[0], "processing")
    with reading(node.sessions) as session:
        file = node.data_dir / session.get_one(Series, series.id).instances[0].path
    mend = make_unreadable(file)
    os.kill(worker, signal.SIGCONT)
    wait_for(lambda: "disk has a fault" in node.series(study[0]).reason)
    node.delivers(node.route([radiograph()]), pacs)
    assert "jawnode_series_waiting_for_disk 1.0" in node.metrics() and node.worker_pids()[0] == worker
    pacs.stored.clear()
    mend()
    node.delivers(study[0], pacs)


def test_the_runtime_shows_in_status_metrics_log_and_doctor(node):
    status = node.cli("status").stdout
    assert "Worker 0: " in status
    assert "Another jawnode is already serving" in node.cli("serve", check=False).stderr
    assert "it reproduces the reference case" in node.cli("doctor", check=False).stdout
    if not count_gpus():
        assert "passed over tensorrt (absent: the NVIDIA driver reports no GPU 0)" in status
        assert "Not using tensorrt" in node.log.read_text()
        assert 'jawnode_runtime_workers{runtime="openvino"} 1.0' in node.metrics()
        assert 'jawnode_runtime_fallbacks_total{cause="absent",runtime="torch"}' in node.metrics()


def test_a_study_is_deleted_from_under_the_worker_and_an_upload_takes_its_turn(node, pacs, tmp_path):
    who, (worker, *_) = Caller(node.sessions, load_config(node.config), "anna", "here"), node.worker_pids()

    def is_deleted():
        with suppress(Conflict):  # it has yet to settle
            deletion.delete(who, series.study_id, "A test")
            return True

    os.kill(worker, signal.SIGSTOP)
    try:
        series = node.wait_for_state(node.route([radiograph()]), "processing")
        wait_for(is_deleted)
    finally:
        os.kill(worker, signal.SIGCONT)
    (image := radiograph()).save_as(tmp_path / "image", enforce_file_format=True)
    uploads.upload(who, "image", [(tmp_path / "image").read_bytes()])
    assert "never sent" in node.wait_for_state(image.SeriesInstanceUID).reason
    assert not node.series(series.uid) and not (node.data_dir / f"results/{series.id}").exists() and not pacs.stored


def test_a_dead_destination_blocks_no_other_and_sigterm_loses_nothing(start, study):
    live, dead = Pacs().start(), Pacs("ARCHIVE")
    node = start(live, dead, settings="settle_seconds = 1\nruntime.gpus = [0, 1]")
    assert len(node.worker_pids()) == 2
    node.send(study[1])
    node.wait_for_state(study[0], "processing", "settling")
    threads = sorted(int(task.name) for task in Path(f"/proc/{node.process.pid}/task").iterdir())
    threads.remove(node.process.pid)
    os.kill(threads[0], signal.SIGTERM)  # the system may hand a signal to any thread; this makes it one at the side
    assert node.process.wait(60) == 0
    node.start()
    wait_for(lambda: len(live.stored) == 3 and "ARCHIVE: no DICOM answer" in node.series(study[0]).reason)
    assert node.series(study[0]).state == "sending"
    dead.start()
    node.delivers(study[0], dead)
    node.delivers(study[0], live)
    assert "Traceback" not in node.log.read_text()
