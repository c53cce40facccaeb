"""Receipt, its recovery, and retention, without a network. Each runs on both databases."""

import errno
import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from io import BytesIO

import pydicom
import pytest
import xxhash
from sqlalchemy import delete, select, update

from dicom_io.errors import InputError, JawnodeError
from dicom_io.network.incoming_instance import Received
from dicom_io.reading.headers import read_header
from dicom_io.writers.ct import ct_images
from node.config.settings import Config, Limits, Retention
from node.hosts.heartbeat import Heartbeat
from node.hosts.housekeeping import sweep
from node.hosts.status import pair, serving_lock
from node.index.database import open_database, reading
from node.index.site_tables import Batch, Host
from node.index.tables import Instance, PublishedResult, Series, StateChange, Study
from node.receive.store import Intake
from node.storage.retention import apply_retention
from node.storage.spool import Spool
from tests.helpers.audit import events
from tests.helpers.common import small_volume
from tests.helpers.work import blank_result

DAY = 86400


class Site:
    def __init__(self, folder, server=None):
        self.config = Config(data_dir=folder, database_url=server, limits=Limits(max_instances_per_study=30))
        self.spool, self.sessions = Spool(folder), open_database(folder, server)
        self.intake = self.new_intake("first")

    def new_intake(self, host):
        return Intake(self.config, self.spool, self.sessions, host)

    def store(self, *images, intake=None):
        intake = intake or self.intake
        for image in images:
            image.save_as(buffer := BytesIO(), enforce_file_format=True)
            content = buffer.getvalue()
            with intake.slot() as path:
                path.write_bytes(content)
                digest = xxhash.xxh3_128_hexdigest(content[128:])
                intake.store("PACS", Received(path, digest, len(content), lambda: read_header(path)))

    def all(self, what):
        with reading(self.sessions) as session:
            return session.scalars(select(what)).all()

    def execute(self, *statements):
        with self.sessions.begin() as session:
            for statement in statements:
                session.execute(statement)

    def images(self):
        """After checking that the index and the disk agree."""
        self.intake.close()
        indexed = sorted(self.spool.root / path for path in self.all(Instance.path))
        assert indexed == sorted(self.spool.root.glob("images/*/*/*"))
        assert sum(self.all(Study.image_count)) == len(indexed) and not self.all(Batch)
        return [pydicom.dcmread(path) for path in indexed]


@pytest.fixture
def site(tmp_path, server):
    return Site(tmp_path, server)


def slices(count=3, **attributes):
    return ct_images(small_volume(shape=(count, 4, 4)), **attributes)


def test_an_instance_takes_one_sync_and_a_resend_changes_nothing(site, monkeypatch):
    first, *others = slices()
    site.store(first)
    synced, fsync = [], os.fsync
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append(fsync(descriptor)))
    site.store(*others)
    assert len(synced) == len(others)
    site.execute(update(Series).values(state="delivered"))
    first.file_meta.SourceApplicationEntityTitle = "ANOTHER ROUTE"
    site.store(first, *others)
    assert (site.all(Series.state), len(site.images())) == (["delivered"], 3)


def test_a_correction_replaces_the_instance_and_a_resend_revives_a_failed_series(site):
    images = slices(PatientName="Wrong^Name")
    site.store(*images)
    site.execute(update(Series).values(state="failed"))
    site.store(images[0])
    assert site.all(Series.state) == ["receiving"]
    site.execute(update(Series).values(state="delivered"))
    for image in images:
        image.PatientName = "Right^Name"
    site.store(*images)
    assert (site.all(Series.state), site.all(Series.patient_name)) == (["receiving"], ["Right^Name"])
    assert [image.PatientName for image in site.images()] == ["Right^Name"] * 3


def test_a_power_cut_that_takes_the_last_rows_loses_no_acknowledged_instance(site):
    images = slices(4)
    site.store(*images)
    site.execute(*map(delete, (Instance, StateChange, Series, Study)))
    torn = sorted(site.spool.root.glob("images/*/*/*"))[3]  # sealed, but its last block never reached the disk
    torn.write_bytes(torn.read_bytes()[:-8] + bytes(8))
    site.intake = site.new_intake("second")
    site.intake.recover({"first", "second"})
    assert site.all(Series) == []
    site.intake.recover({"second"})
    assert [image.SOPInstanceUID for image in site.images()] == [image.SOPInstanceUID for image in images[:3]]
    assert (site.all(Series.state), site.all(Series.senders)) == (["receiving"], [["PACS"]])
    assert [event.summary for event in events(site.sessions, "received")][1:] == ["protocol: recovered after a crash"]


def test_recovery_does_not_bring_back_a_corrected_patient(site):
    (image, _) = slices(2, PatientName="Wrong^Name")
    site.store(image)
    (path,) = (site.spool.root / path for path in site.all(Instance.path))
    wrong, image.PatientName = path.read_bytes(), "Right^Name"
    site.store(image)
    path.write_bytes(wrong)  # its removal was not synced
    site.intake = site.new_intake("second")
    site.intake.recover({"second"})
    assert [image.PatientName for image in site.images()] == ["Right^Name"]


def test_a_receiver_that_was_taken_for_dead_acknowledges_nothing_that_was_swept(site):
    first, second, third = slices()
    site.store(first)
    with ExitStack() as stack:
        path = stack.enter_context(site.intake.slot())
        site.new_intake("second").recover({"second"})
        second.save_as(path, enforce_file_format=True)
        with pytest.raises(OSError, match="taken over"):
            site.intake.store("PACS", Received(path, "0" * 32, 0, lambda: read_header(path)))
    site.store(second, third)
    site.intake.recover({"first"})
    assert len(site.images()) == 3


def test_senders_of_one_study_side_by_side_are_counted_up_to_the_limit(site):
    series = [slices(5, StudyInstanceUID="1.2.3") for _ in range(6)]
    with ThreadPoolExecutor(12) as senders:
        list(senders.map(lambda images: site.store(*images), series * 2))
    with pytest.raises(InputError, match="more than 30 instances"):
        site.store(*slices(StudyInstanceUID="1.2.3"))
    site.store(*series[0], *slices())
    assert (len(site.images()), len(site.all(Series)), sorted(site.all(Study.id))[0]) == (33, 7, 1)


def test_dicom_text_stays_text_and_two_patients_of_one_study_stay_two(site, tmp_path):
    for name in ("One\0^A", "Two'; DROP TABLE study; --"):
        site.store(*slices(StudyInstanceUID="../../escape", PatientName=name))
    assert sorted(site.all(Series.patient_name)) == ["One\ufffd^A", "Two'; DROP TABLE study; --"]
    with pytest.raises(InputError, match="UID is longer"):
        site.store(*slices(StudyInstanceUID="1" * 5000))
    assert len(site.images()) == 6 and not list(tmp_path.rglob("*escape*"))


def test_no_slot_is_given_on_a_nearly_full_disk(tmp_path):
    config = Config(data_dir=tmp_path, limits=Limits(min_free_gb=1e6))
    with pytest.raises(OSError) as caught:
        Intake(config, Spool(tmp_path), open_database(tmp_path), "host").slot()
    assert caught.value.errno == errno.ENOSPC


def test_retention_takes_only_what_is_done_with_and_says_so(site, caplog):
    states = ["delivered", "skipped", "held", "refused", "failed", "sending", "settling", "delivered", "delivered"]
    for number, state in enumerate(states, 1):
        site.store(*slices(2, StudyInstanceUID=str(number)))
        (site.spool.root / f"results/{number}/a").mkdir(parents=True)
        with site.sessions.begin() as session:
            series = session.get_one(Series, number)
            series.state = state
            series.results.append(
                PublishedResult(folder=f"results/{number}/a", content=blank_result(), standing="cleared")
            )
    site.store(*slices(2, StudyInstanceUID="8"))  # an undelivered series beside a delivered one
    site.execute(update(PublishedResult).filter_by(series_id=9).values(flag="wrong patient"))

    def after(days, **retention):
        then = time.time() - days * DAY
        site.execute(update(Study).values(last_received_at=then), update(StateChange).values(at=then))
        apply_retention(Retention(**retention), site.spool, site.sessions, lambda: True)
        results = {int(path.parent.name) for path in site.spool.root.glob("results/*/a")}
        return sorted({int(image.StudyInstanceUID) for image in site.images()}), sorted(results)

    every, needed = list(range(1, 10)), list(range(3, 10))
    assert after(9999) == after(29, images_days=30) == (every, every)
    assert after(31, images_days=30, results_days=90) == (needed, every)
    assert "5 studies are kept past retention" in caplog.text
    assert after(91, images_days=30, results_days=90) == ([3, 6, 7, 8, 9],) * 2
    removed = [(event.details["removed"], event.details["count"]) for event in events(site.sessions, "deleted")]
    assert removed == [("images", 2)] * 4 + [("results", 1)] * 4
    assert len(site.all(Study)) == 9


def test_retention_counts_from_a_late_release(site):
    site.store(*slices())
    site.execute(update(Study).values(last_received_at=0), update(Series).values(state="delivered"))
    apply_retention(Retention(images_days=30), site.spool, site.sessions, lambda: True)
    assert len(site.images()) == 3


def test_the_sweep_takes_the_leavings_of_killed_attempts(site):
    site.store(*slices())
    for name, age in (("published", DAY), ("killed", DAY), ("running", 0)):
        (folder := site.spool.root / "results/1" / name).mkdir(parents=True)
        os.utime(folder, (time.time() - age,) * 2)
    with site.sessions.begin() as session:
        session.get_one(Series, 1).state = "delivered"
        session.add(PublishedResult(series_id=1, folder="results/1/published", content=blank_result()))
    sweep(site.spool, site.sessions)
    assert sorted(path.name for path in site.spool.root.glob("results/1/*")) == ["published", "running"]
    assert len(site.images()) == 3


def test_one_receiver_leads_and_hears_of_the_others_open_associations(postgres, tmp_path):
    site = Site(tmp_path, postgres.new_database())
    _, first, second = (Heartbeat(site.config, site.sessions, role) for role in ("worker", "receiver", "all"))
    second.stand_for_leader(lambda: {"1.2"})
    first.stand_for_leader(set)
    assert (first.leads(), second.leads()) == (True, False)
    with reading(site.sessions) as session:
        cases = [("1.2", 60), ("1.3", 0), ("1.3", 60)]  # open there; it has not spoken since; neither
        assert [first.may_be_arriving(session, *case) for case in cases] == [True, True, False]
    site.execute(update(Host).filter_by(name=first.name).values(seen_at=0))
    for host in (second, first, second):
        host.beat()
    assert (first.leads(), second.leads()) == (False, True)


def test_a_data_folder_serves_only_its_own_index(postgres, tmp_path):
    for name in ("ours", "unmounted", "old"):
        (tmp_path / name).mkdir()
    site = Site(tmp_path / "ours", postgres.new_database())
    pair(site.spool.root, site.sessions)
    site.store(*slices())
    other = open_database(tmp_path, postgres.new_database())
    for folder, sessions in ((tmp_path / "unmounted", site.sessions), (site.spool.root, other)):
        with pytest.raises(JawnodeError, match="is not the data folder"):
            pair(folder, sessions)
    pair(site.spool.root, site.sessions)
    with pytest.raises(JawnodeError, match="Set database_url"), serving_lock(site.spool.root):
        pass
    with pytest.raises(JawnodeError, match="has a SQLite index"):
        pair(Site(tmp_path / "old").spool.root, other)
    with pytest.raises(JawnodeError, match="cannot be opened") as caught:
        open_database(tmp_path, postgres.new_database() + "absent")
    assert "hush" not in str(caught.value)
