"""The node as a real process."""

import json
import os
import signal
import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import pydicom
import pytest
from pydicom import uid
from pynetdicom import AE

from dicom_io.sender import echo, send
from dicom_io.writers.ct import ct_images, save_images
from models.runtimes.selection import count_gpus
from pipelines.simulator.studies import limb_ct
from tests.rig import Node, Pacs
from tests.support import small_volume, wait_for

ALL_THREE = ["OT", "SEG", "SR"]


def launch(stack, folder, peers, **options):
    node = Node(folder, peers, **options).start()
    for stop in (node.kill, *(pacs.stop for pacs in peers)):
        stack.callback(stop)
    return node


@pytest.fixture
def start(tmp_path):
    with ExitStack() as stack:
        yield lambda *peers, **options: launch(stack, tmp_path, peers, **options)


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    pacs = Pacs().start()
    with ExitStack() as stack:
        yield (
            launch(
                stack,
                tmp_path_factory.mktemp("node"),
                [pacs],
                settings="settle_seconds = 1\nincomplete_wait_seconds = 8",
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
def study(head, tmp_path):
    """A new study of the simulated head: its Series UID, and its files."""
    images = ct_images(head.volume, PatientName="[red]Doe^\x1b[2JJane", PatientID="SECRET-ID")
    return images[0].SeriesInstanceUID, save_images(images, tmp_path / "study")


def worker_pids(node):
    children = [
        pid for task in Path(f"/proc/{node.process.pid}/task").glob("*/children") for pid in task.read_text().split()
    ]
    return [int(pid) for pid in children if b"spawn_main" in Path(f"/proc/{pid}/cmdline").read_bytes()]


def test_a_study_comes_back_once_and_its_results_do_not_loop(node, pacs, study, tmp_path):
    series_uid, files = study
    node.send(files)
    series = node.wait_for_state(series_uid)
    assert (series.state, pacs.modalities) == ("delivered", ALL_THREE)
    assert {result.StudyInstanceUID for result in pacs.stored} == {pydicom.dcmread(files[0]).StudyInstanceUID}
    assert len({result.SeriesInstanceUID for result in pacs.stored}) == 3

    node.send(files + save_images(pacs.stored, tmp_path / "results"))
    assert all("own results" in node.wait_for_state(result.SeriesInstanceUID).reason for result in pacs.stored)
    assert (node.series(series_uid).state, pacs.modalities) == ("delivered", ALL_THREE)

    shown = json.loads(node.cli("studies", "show", series.study_id, "--json").stdout)[0]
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
    assert (node.wait_for_state(study[0]).state, pacs.modalities) == ("delivered", ALL_THREE)
    assert not list(node.data_dir.parent.rglob("escape*"))


def test_a_series_that_pauses_inside_the_jaw_waits_and_gives_one_whole_result(node, pacs, study):
    series_uid, files = study
    node.send(files[:55])
    assert "unfinished" in node.wait_for_state(series_uid, "settling").reason
    time.sleep(1.5)  # past settle_seconds
    assert node.series(series_uid).state == "settling"
    node.send(files[55:])
    assert "Partly covered" not in node.wait_for_state(series_uid).reason
    assert pacs.modalities == ALL_THREE


def test_work_starts_during_an_open_association_but_is_not_published(node, pacs, study):
    sender = AE("PACS")
    sender.add_requested_context(uid.CTImageStorage, uid.ExplicitVRLittleEndian)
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


def test_every_status_is_read_and_a_passing_fault_is_retried(node, pacs, study):
    def abort(event):
        event.assoc.abort()
        return 0xA700

    script = iter([lambda event: 0xA700, lambda event: 0xB000, abort])
    pacs.answer = lambda event: next(script, lambda event: 0)(event)
    node.send(study[1])
    assert (node.wait_for_state(study[0]).state, pacs.modalities) == ("delivered", ALL_THREE)


def test_a_rejected_object_fails_visibly_and_retry_sends_only_that(node, pacs, study):
    pacs.answer = lambda event: 0xA900 if event.request.AffectedSOPClassUID == uid.SegmentationStorage else 0
    node.send(study[1])
    series = node.wait_for_state(study[0])
    assert (series.state, pacs.modalities) == ("failed", ["OT", "SR"])
    assert "Segmentation Storage with status A900" in series.reason
    pacs.answer = lambda event: 0
    node.cli("studies", "retry", series.study_id)
    assert (node.wait_for_state(study[0]).state, pacs.modalities) == ("delivered", ALL_THREE)


def test_a_stuck_worker_leaves_the_receiver_answering_and_a_dead_one_is_replaced(node, pacs, study):
    (worker,) = worker_pids(node)[:1]
    os.kill(worker, signal.SIGSTOP)
    node.send(study[1])
    node.wait_for_state(study[0], "processing")
    node.send(study[1][:3])
    os.kill(worker, signal.SIGKILL)
    assert (node.wait_for_state(study[0]).state, pacs.modalities) == ("delivered", ALL_THREE)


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


def test_kill_9_at_every_stage_ends_in_one_set_of_results(start, study):
    series_uid, files = study
    node = start(pacs := Pacs().start(), settings="settle_seconds = 4")
    node.send(files[:50])
    node.kill()
    node.start().send(files[50:])
    for state in ("processing", "settling"):
        node.wait_for_state(series_uid, state)
        if state == "settling":
            pacs.answer = lambda event: node.kill() or 0xA700 if pacs.offers == 2 else 0
        node.kill()
        assert pacs.stored == []
        node.start()
    wait_for(lambda: node.process.poll() is not None)  # killed between two of its three objects
    node.start()
    assert node.wait_for_state(series_uid).state == "delivered"
    assert len({result.SOPInstanceUID for result in pacs.stored}) == 3
    shown = json.loads(node.cli("studies", "show", 1, "--json").stdout)[0]
    assert (shown["images"], len(shown["results"])) == (len(files), 1)


def test_a_dead_destination_blocks_no_other_and_sigterm_loses_nothing(start, study):
    live, dead = Pacs().start(), Pacs("ARCHIVE")
    node = start(live, dead, settings="settle_seconds = 1\nruntime.gpus = [0, 1]")
    assert len(worker_pids(node)) == 2
    node.send(study[1])
    node.wait_for_state(study[0], "processing")
    node.process.terminate()
    assert node.process.wait(60) == 0
    node.start()
    wait_for(lambda: live.modalities == ALL_THREE and "ARCHIVE: no DICOM answer" in node.series(study[0]).reason)
    assert node.series(study[0]).state == "sending"
    dead.start()
    assert node.wait_for_state(study[0]).state == "delivered"
    assert live.modalities == dead.modalities == ALL_THREE
    assert "Traceback" not in node.log.read_text()


def test_a_series_that_outlasts_its_deadline_fails_after_two_tries(start, study):
    node = start(Pacs().start(), settings="settle_seconds = 0\nseries_timeout_seconds = 0.05")
    node.send(study[1])
    series = node.wait_for_state(study[0])
    assert (series.state, series.reason) == ("failed", "Processing failed 2 times: it took longer than 0.05 s.")
