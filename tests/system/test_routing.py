"""A node that was upgraded from the first release, with holds, rules and several destinations in its config."""

import json
import sqlite3
from contextlib import ExitStack, closing

import numpy as np
import pytest
import sqlalchemy as sa
from alembic import command
from alembic.config import Config as AlembicConfig
from pydicom import uid

from dicom_io.writers.ct import ct_images, save_images
from node.index.database import database_file, database_url
from tests.helpers.common import radiograph, small_volume
from tests.helpers.forked_node import QuickNode
from tests.helpers.node_process import Pacs, launch
from tests.helpers.work import reviewer

SETTINGS = """
settle_seconds = 0.2
holds.pipelines = ["lateral_ceph"]
rules = [{ when = { StationName = "er *" }, forbid = ["lateral_ceph"] }]
"""
MESHES = [uid.SurfaceSegmentationStorage, uid.EncapsulatedSTLStorage]


def first_release_data(data_dir):
    """Series as version 0.1.0 left them: about to be published, half sent, held, and computed before a hold."""
    data_dir.mkdir()
    migrations = AlembicConfig()
    migrations.set_main_option("script_location", "node.index:migrations")
    with sa.create_engine(database_url(data_dir), poolclass=sa.NullPool).begin() as connection:
        migrations.attributes["connection"] = connection
        command.upgrade(migrations, "0001")
    with closing(sqlite3.connect(database_file(data_dir))) as database, database:
        for number, state in enumerate(["settling", "sending", "held", "settling"], 1):
            folder, files = f"results/{number}/old", []
            images = ct_images(small_volume(), SeriesDescription="Old (AI, unverified)")[:3]
            images[2].set_pixel_data(np.zeros((60, 900, 3), np.uint8), "RGB", 8, generate_instance_uid=False)
            for name, image, path in zip(
                ("seg", "sr", "sc"), images, save_images(images, data_dir / folder), strict=True
            ):
                path.rename(path.with_stem(name))
                files.append({"name": f"{name}.dcm", "sop_uid": image.SOPInstanceUID, "series_uid": "1"})
            result = {
                "job_id": "job", "result_id": str(number) * 64, "replaces": None, "model": "1.1", "runtime": "CPU",
                "confidence": 0.9, "caveats": ["Old."], "measurements": {"V": {"value": 1, "unit": "mm3"}},
                "files": files,
            }  # fmt: skip
            outcome = {
                "kind": "lateral_ceph" if number == 4 else "ct_mandible", "reason": "Old.",
                "status": "held" if state == "held" else "done", "more_may_arrive": False, "seconds": {},
                "result": result,
            }  # fmt: skip
            database.execute("INSERT INTO study VALUES (?, ?, 0)", (number, f"1.{number}"))
            database.execute(
                """INSERT INTO series VALUES (?, ?, ?, 'ID', 'Name', '', 'CT', '', '["PACS"]', 0, 1, ?, '', ?)""",
                (number, number, f"2.{number}", state, json.dumps({"outcome": outcome, "folder": folder})),
            )
            if state != "settling":
                database.execute("INSERT INTO result VALUES (?, ?, ?, ?)", (number, number, folder, json.dumps(result)))
        for name, state in (("seg", "stored"), ("sr", "pending"), ("sc", "pending")):
            database.execute("INSERT INTO delivery VALUES (NULL, 2, 'PACS', ?, ?, 0, 0, 0, '')", (f"{name}.dcm", state))


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    first_release_data(folder / "data")
    peers = [Pacs(refused_classes=MESHES).start(), Pacs("PRINTER", objects=["stl"]).start()]
    with ExitStack() as stack:
        yield launch(stack, folder, peers, QuickNode, settings=SETTINGS), *peers


def received(pacs, sop_uids):
    return [result.SOPInstanceUID for result in pacs.stored if result.SOPInstanceUID in sop_uids]


def test_what_the_first_release_left_unfinished_is_finished(site):
    node, pacs, _ = site
    fates = [(node.wait_for_state(f"2.{n}").state, len(received(pacs, node.objects(f"2.{n}")))) for n in (1, 2, 3, 4)]
    assert fates == [("delivered", 3), ("delivered", 2), ("held", 0), ("held", 0)]
    node.cli("studies", "release", 3, "--reviewer", reviewer(node, "Dr Old", "old"))
    assert node.wait_for_state("2.3").reason == "Released by Dr Old. Old."
    assert received(pacs, node.objects("2.3")) == node.objects("2.3")
    assert "released by old" in node.cli("studies", "show", 3).stdout


def test_each_destination_gets_the_kinds_that_it_is_given_and_knows(site, head):
    node, pacs, printer = site
    series = node.wait_for_state(node.route(ct_images(head.volume)))
    assert series.state == "delivered"
    assert "PACS: it does not accept Encapsulated STL Storage." in series.reason
    assert received(pacs, node.objects(series.uid)) == node.objects(series.uid, "seg", "sr", "sc")
    assert printer.has_once(node.objects(series.uid, "stl")) and printer.stored
    (result,) = node.shown(series)["results"]
    assert {(item["state"], item["attempts"] > 1) for item in result["deliveries"]} == {
        ("stored", False),
        ("left out", False),
    }


def test_a_pipeline_on_hold_sends_only_what_was_reviewed(site):
    node, pacs, _ = site
    first = radiograph()
    second = radiograph(**{key: first[key].value for key in ("StudyInstanceUID", "SeriesInstanceUID")})
    series = node.wait_for_state(node.route([first, second]))
    assert series.state == "held" and "The config holds every result of the" in series.reason
    release = ["studies", "release", series.study_id, "--reviewer", reviewer(node)]
    assert "Several results are held" in node.cli(*release, check=False).stderr
    reviewed = next(result for result in node.shown(series)["results"] if result["film_uid"] == first.SOPInstanceUID)
    node.cli(*release, "--result", reviewed["result_id"][:12])
    assert node.wait_for_state(series.uid).state == "held"
    sent = [file["sop_uid"] for file in reviewed["files"]]
    assert sorted(received(pacs, node.objects(series.uid))) == sorted(sent)

    first.PatientName = second.PatientName = "Right^Name"
    assert node.wait_for_state(node.route([first, second])).state == "held"
    assert received(pacs, node.objects(series.uid)) == []
    assert "no longer is" in node.cli(*release, "--result", reviewed["result_id"], check=False).stderr


def test_a_rule_forbids_a_pipeline(site):
    series = site[0].wait_for_state(site[0].route([radiograph(StationName="ER 2")]))
    assert series.state == "skipped" and 'rule "StationName = er *" in the config forbids' in series.reason
