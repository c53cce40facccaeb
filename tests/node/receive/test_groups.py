"""Senders side by side share a transaction. Each test of the index runs on both databases."""

import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pydicom
import pytest
from sqlalchemy import delete, event

from dicom_io.errors import InputError
from dicom_io.network.incoming_instance import Sink
from dicom_io.network.storage_scp import Receiver
from dicom_io.network.storage_scu import Destination, send
from dicom_io.writers.ct import save_images
from node.index.tables import Instance, Series, StateChange, Study
from node.receive import entering
from tests.helpers.audit import events
from tests.helpers.common import system_tool, wait_for
from tests.node.receive.test_intake import Site, site, slices  # noqa: F401


def as_one_group(site, images):  # noqa: F811
    """What each sender was told: None, or an error. They join in order, while another transaction seems to run."""
    groups = site.intake._registrar._groups
    with ThreadPoolExecutor(len(images)) as senders:
        with groups._working:
            answers = []
            for count, image in enumerate(images, 1):
                answers.append(senders.submit(site.store, image))
                wait_for(lambda count=count: len(groups._next.items) == count, 10)
            assert not any(answer.done() for answer in answers), "nobody is answered before the commit"
        return [answer.exception(10) for answer in answers]


def test_a_group_is_one_commit_with_one_audit_event_for_each_study(site):  # noqa: F811
    first, second, lone = slices(3), slices(2), slices(2)[0]
    site.store(lone)
    second[1].SOPClassUID = pydicom.uid.MRImageStorage
    commits = []
    event.listen(site.sessions, "after_commit", commits.append)
    assert as_one_group(site, [*first, *second]) == [None] * 5
    assert len(commits) == 1 and len(events(site.sessions, "received")) == 3
    assert site.all(Series.revision) == [1] * 3 and len(site.images()) == 6
    assert sorted(site.all(Series.sop_class)) == ["", *[pydicom.uid.CTImageStorage] * 2]


def test_a_bad_instance_fails_alone_and_leaves_nothing(site, monkeypatch):  # noqa: F811
    *full, beyond = slices(31)
    usual, new, (cursed, _) = slices(2), slices(2), slices(2)
    site.store(*full, usual[0])
    record = entering.record

    def failing(session, sender, values, *others, **options):
        entry = record(session, sender, values, *others, **options)
        if values["sop_uid"] == cursed.SOPInstanceUID:
            session.connection().exec_driver_sql("SELECT * FROM nowhere")  # on PostgreSQL, the transaction is lost
        return entry

    monkeypatch.setattr(entering, "record", failing)
    answers = as_one_group(site, [new[0], beyond, usual[1], cursed, new[1], usual[0]])
    assert [answer is None for answer in answers] == [True, False, True, False, True, True]
    assert isinstance(answers[1], InputError) and not isinstance(answers[3], InputError)
    assert sorted(site.all(Study.image_count)) == [2, 2, 30] and len(events(site.sessions, "received")) == 3
    assert cursed.SOPInstanceUID not in site.all(Instance.uid)


def test_of_two_versions_in_one_group_the_later_stands(site):  # noqa: F811
    (wrong, _), (right, _) = slices(2, PatientName="Wrong"), slices(2, PatientName="Right")
    for keyword in ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID"):
        right[keyword] = wrong[keyword]
    assert as_one_group(site, [wrong, right]) == [None, None]
    assert [image.PatientName for image in site.images()] == site.all(Series.patient_name) == ["Right"]


def test_a_power_cut_that_takes_a_groups_rows_loses_none_of_it(site):  # noqa: F811
    images = [*slices(2), *slices(2)]
    assert as_one_group(site, images) == [None] * 4
    site.execute(*map(delete, (Instance, StateChange, Series, Study)))
    site.intake = site.new_intake("second")
    site.intake.recover({"second"})
    assert {image.SOPInstanceUID for image in site.images()} == {image.SOPInstanceUID for image in images}


def test_the_kernel_syncs_each_file_before_its_sender_is_answered(tmp_path):
    node, trace, ended = Site(tmp_path), tmp_path / "trace", []
    studies = [slices(4) for _ in range(4)]
    files = [save_images(images, tmp_path / str(number)) for number, images in enumerate(studies)]
    sink = Sink(node.intake.store, node.intake.slot, on_ended=ended.extend)
    watch = [system_tool("strace"), "-f", "-y", "-s8", "-etrace=write,pwrite64,fsync,sendto", "-o", trace]
    with closing(Receiver(ae_title="NODE", address=("127.0.0.1", 0), is_known=bool, sink=sink)) as receiver:
        with subprocess.Popen([*watch, "-p", str(os.getpid())], stderr=subprocess.PIPE) as tracer:
            try:
                if b"attached" not in tracer.stderr.readline():
                    pytest.skip("strace may not attach to a process here")
                with ThreadPoolExecutor(4) as senders:
                    list(
                        senders.map(lambda it: send("PACS", Destination("NODE", "127.0.0.1", receiver.port), it), files)
                    )
            finally:
                tracer.terminate()
        wait_for(lambda: len(ended) == 4, 10)
    unsynced, answered = {}, set()  # by thread: its file, and whether that is synced
    for thread, call, target in re.findall(r"^(\d+) +(\w+)\(\d+<(.*?)>", trace.read_text(), re.MULTILINE):
        if "/images/" in target and target.endswith(".dcm"):
            unsynced[thread] = target, call == "fsync"
        elif call == "sendto" and thread in unsynced:
            file, is_synced = unsynced.pop(thread)
            assert is_synced
            answered.add(file)
    assert len(answered) == len(node.images()) == 16
    assert set(ended) == {(images[0].StudyInstanceUID, images[0].SeriesInstanceUID) for images in studies}
