"""Each earlier release itself stores a site's data, and this one takes over."""

import os
import signal
import subprocess
import sys
import tarfile
import time
import tomllib
from contextlib import ExitStack, closing
from io import BytesIO
from types import SimpleNamespace

import pytest
import sqlalchemy as sa
from typer.testing import CliRunner

from dicom_io.writers.ct import ct_images, save_images
from node.cli import app
from node.config.settings import load_config
from node.hosts.heartbeat import Heartbeat
from node.index.database import database_url, open_index, reading
from node.index.outcome import Outcome
from node.index.tables import AT_REST, Series
from node.lifecycle.publishing import outcome_of
from node.lifecycle.queue import Executor
from node.operations import correction, deletion, details, reprocess, review, search
from node.operations.caller import Caller
from node.storage.spool import Spool
from tests.helpers.audit import run_audit, tamper
from tests.helpers.common import JAWNODE, REPOSITORY, lacking, radiograph, small_volume, system_tool, thinned, wait_for
from tests.helpers.forked_node import QuickNode
from tests.helpers.node_process import Node, Pacs

FIRST_RELEASE, SECOND_RELEASE, THIRD_RELEASE = "38da40a", "ff4ac6f", "8e2428e"


def unpacked(commit, tmp_path):
    packages = ["dicom_io", "models", "node", "pipelines"]
    archive = subprocess.run([system_tool("git"), "archive", commit, *packages], cwd=REPOSITORY, capture_output=True)
    if archive.returncode:
        lacking("The repository's history")
    with tarfile.open(fileobj=BytesIO(archive.stdout)) as files:
        files.extractall(tmp_path / "release", filter="data")
    # A release asks the installed package for its number, which is part of what it sends.
    project = subprocess.check_output(
        [system_tool("git"), "show", f"{commit}:pyproject.toml"], cwd=REPOSITORY, text=True
    )
    version = tomllib.loads(project)["project"]["version"]
    (installed := tmp_path / f"release/jawnode-{version}.dist-info").mkdir()
    (installed / "METADATA").write_text(f"Metadata-Version: 2.1\nName: jawnode\nVersion: {version}\n")
    return tmp_path / "release"


def migrate(node):
    """Opens the index as the node does. Returns its former version, and its rows before and after."""
    engine = sa.create_engine(database_url(node.data_dir, node.server), poolclass=sa.NullPool)
    (old := sa.MetaData()).reflect(engine)

    def contents():
        with engine.connect() as connection:
            assert node.server or not connection.exec_driver_sql("PRAGMA foreign_key_check").all()
            return {
                name: connection.execute(sa.select(table).order_by(*table.primary_key)).all()
                for name, table in old.tables.items()
            }

    before = contents()
    caller = Caller(open_index(config := load_config(node.config)), config, "tester", "here")
    after, ((version,),) = contents(), before.pop("alembic_version")
    del after["alembic_version"]
    for study in before["study"]:
        assert details.study(caller, study.id).series
    return version, before, after


def test_an_upgrade_with_work_in_flight_strands_nothing(head, tmp_path):
    first_release = unpacked(FIRST_RELEASE, tmp_path)
    node = QuickNode(tmp_path, [pacs := Pacs().start()], "settle_seconds = 0.2")
    engine = sa.create_engine(database_url(node.data_dir), poolclass=sa.NullPool)

    def query(statement):
        with engine.begin() as connection:
            return connection.scalars(sa.text(statement)).all()

    with ExitStack() as stack:
        stack.callback(pacs.stop)
        with node.log.open("w") as log:
            node.process = subprocess.Popen([*JAWNODE, "serve", "--config", node.config], cwd=first_release, stderr=log)
        stack.callback(node.kill)
        wait_for(lambda: "is listening" in node.log.read_text())
        done = node.route(ct_images(thinned(head.volume, 2)))
        wait_for(lambda: query("SELECT state FROM series") == ["delivered"])
        workers = node.worker_pids()
        for pid in workers:
            os.kill(pid, signal.SIGSTOP)
        images = ct_images(thinned(head.volume, 2))
        running, queued, outdated = map(node.route, [images, ct_images(small_volume()), ct_images(small_volume())])
        wait_for(lambda: "receiving" not in (states := query("SELECT state FROM series")) and "processing" in states)
        node.kill()
        for pid in workers:
            os.kill(pid, signal.SIGKILL)
        assert query(
            "UPDATE workflow_status SET application_version = '0' WHERE workflow_uuid LIKE 'series-4-%' RETURNING 1"
        )

        version, before, after = migrate(node)
        assert version == "0001" and before["delivery"] and after == before
        earlier, pacs.stored = pacs.stored, []
        node.start()
        assert node.objects(done) and sorted(node.objects(done)) == sorted(item.SOPInstanceUID for item in earlier)
        revision = node.delivers(running, pacs).revision
        assert [node.wait_for_state(uid).state for uid in (queued, outdated)] == ["skipped", "skipped"]
        node.route(images)
        assert node.series(running).revision == revision, "a resend of what the first release stored is known"
        assert query("SELECT image_count FROM study ORDER BY id") == [len(images), len(images), 12, 12]
        assert "trail is whole" in run_audit(node.config, "verify")


@pytest.fixture(scope="module")
def second_release(tmp_path_factory):
    return unpacked(SECOND_RELEASE, tmp_path_factory.mktemp("second"))


def finish_workflows(config):
    """The reasons of the outcomes that they come to."""
    sessions, url = open_index(config), database_url(config.data_dir, config.server)
    pool = SimpleNamespace(size=2, process=lambda _: Outcome(status="refused", reason="By this release"))

    def outcomes():
        executor.wake()
        with reading(sessions) as session:
            return [outcome_of(series) for series in session.scalars(sa.select(Series).filter_by(state="settling"))]

    with closing(Executor(url, Spool(config.data_dir), sessions, pool, Heartbeat(config, sessions, "all"))) as executor:
        executor.take_over()
        wait_for(lambda: len(outcomes()) == 3)
        return sorted(outcome.reason for outcome in outcomes())


def test_the_second_releases_studies_work_and_audit_events_survive(second_release, server, tmp_path):
    node = Node(tmp_path, [Pacs()], server=server)
    node.data_dir.mkdir()
    command = [sys.executable, REPOSITORY / "tests/system/scripts/release_0_2_0.py", node.config]
    subprocess.run(command, env=os.environ | {"PYTHONPATH": str(second_release)}, check=True, timeout=120)
    (version, before, after), config = migrate(node), load_config(node.config)
    assert version == "0003" and before["delivery"] and len(before["audit_event"]) == 2
    del after["audit_event"][2:]
    assert after == before and "trail is whole" in run_audit(node.config, "verify")
    assert "Dr Ångström" in run_audit(node.config, "list", "--patient", "müller zoë")
    shown = CliRunner().invoke(app, ["studies", "show", "2", "--config", str(node.config)], catch_exceptions=False)
    assert "It awaits review." in shown.output
    found = CliRunner().invoke(app, ["studies", "list", "--search", "zoe mueller", "--config", str(node.config)])
    assert "Zoë" in found.output

    assert finish_workflows(config) == ["By 0.2.0", "By this release", "By this release"]
    tamper(config, "UPDATE audit_event SET actor = 'eve' WHERE id = 2")
    assert "Events before event 3, where the chain begins, were changed" in run_audit(node.config, "verify")
    tamper(config, "DELETE FROM audit_event WHERE id > 2")  # as if it had never been upgraded
    assert "had lost the chain's first event" in run_audit(node.config, "verify")


@pytest.fixture(scope="module")
def third_release(head, tmp_path_factory):
    """Its code, and the images that its script sends."""
    folder = tmp_path_factory.mktemp("third")
    studies = {name: [radiograph()] for name in ("plain", "corrected", "withdrawn", "rejected", "held")}
    studies |= {"ct": ct_images(thinned(head.volume, 2), PatientName="O'Brien^Seán")}
    studies["misfiled"] = [image := radiograph(PatientName="Wrong^Wanda")]
    files = {name: save_images(images, folder / name) for name, images in studies.items()}
    image.PatientName = "Right^Rita"
    files["refiled"] = save_images([image], folder / "refiled")
    return unpacked(THIRD_RELEASE, folder), folder, files


def test_the_third_releases_results_keep_their_standing_and_are_not_sent_again(third_release, server, pacs, tmp_path):
    code, images, files = third_release
    settings = "settle_seconds = 0.2\nincomplete_wait_seconds = 1\ncephalometry.magnification = {Other = 1.1}"
    node = QuickNode(tmp_path, [pacs], settings, server)
    command = [sys.executable, REPOSITORY / "tests/system/scripts/release_0_3_0.py", node.config, images]
    subprocess.run(command, env=os.environ | {"PYTHONPATH": str(code)}, check=True, timeout=200)
    version, before, after = migrate(node)
    assert version == "0007" and "wanda" in after["series"][5].search_text
    del before["series"][5], after["series"][5]
    assert after == before

    def standings():
        wait_for(lambda: all(details.study(who, number).state in AT_REST for number in numbers))
        every = (details.study(who, number).series[0] for number in numbers)
        return [(series.state, [(item.id, item.standing, item.flag) for item in series.results]) for series in every]

    with ExitStack() as stack:
        stack.callback(node.start().kill)
        who, numbers, pacs.stored = Caller(node.sessions, load_config(node.config), "tester", "here"), range(1, 7), []
        assert search.find_studies(who, "wanda").studies[0].series[0].former_patients[0].patient_name == "Wrong^Wanda"
        assert len(details.study(who, 4).series[0].results[0].to_remove["PACS"]) == 3
        first = standings()
        assert [state for state, _ in first] == [*["delivered"] * 3, "refused", "refused", "delivered"]
        for number in (1, 2, 3, 4, 6):
            reprocess.rerun(who, number)
        assert standings() == first

        corrected = details.study(who, 3).series[0].results[0]
        assert [it.symbol for it in correction.tracing(who, 3, corrected.id).landmarks if it.is_moved] == ["B"]

        with node.sessions.begin() as session:  # as retention leaves it, so that a resend is processed
            session.execute(sa.text("DELETE FROM instance"))
        for name in ("ct", "plain", "corrected", "rejected", "refiled"):
            node.send(files[name])
        assert standings() == first
        time.sleep(0.2)
        deletion.delete(who, 4, "Tidying")
        node.send(files["withdrawn"])
        numbers = [8]
        assert standings()[0][0] == "refused" and not pacs.stored

        review.release(who, 7, ())
        wait_for(lambda: len(pacs.stored) == 3)
        (report,) = (item for item in pacs.stored if item.Modality == "SR")
        texts = " ".join(item.value for item in report.iterall() if item.keyword == "TextValue")
        assert report.VerificationFlag == "VERIFIED" and "chosen by hand" in texts
        assert all("unverified" not in item.SeriesDescription for item in pacs.stored)
    assert "trail is whole" in run_audit(node.config, "verify")
