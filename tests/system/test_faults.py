"""A short run of the fault harness, and the faults that need a set stage. `benchmarks/` has the long runs."""

import os
import random
import shutil
import signal
from contextlib import ExitStack, suppress

import pytest
from sqlalchemy import select

from dicom_io.network.storage_scu import send
from dicom_io.writers.ct import ct_images, save_images
from node.index.database import reading
from node.index.tables import Instance
from tests.helpers.common import radiograph, small_volume, thinned, wait_for
from tests.helpers.fault_injection import SETTINGS, Harness, fill_disk, make_studies
from tests.helpers.forked_node import QuickNode
from tests.helpers.node_process import Pacs, launch
from tests.helpers.rude_sender import MANNERS, hang_up


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder, pacs = tmp_path_factory.mktemp("faults"), Pacs().start()
    free_gb = shutil.disk_usage(folder).free / 1e9
    margin_gb = min(4, free_gb / 5)
    settings = f"{SETTINGS}\nlimits.min_free_gb = {free_gb - margin_gb}"
    with ExitStack() as stack:
        yield launch(stack, folder, [pacs], QuickNode, settings=settings), pacs, margin_gb


def test_random_kills_lose_nothing_and_duplicate_nothing(site, head, tmp_path):
    node, pacs, _ = site
    pacs.stored.clear()
    studies = make_studies(5, thinned(head.volume, 2), tmp_path, random.Random(0))
    tally = Harness(node, pacs, studies, seed=0).run(kills=8)
    assert tally.problems == []
    assert tally.counts["instances acknowledged"] == sum(len(study.files) for study in studies)
    assert "Traceback" not in node.log.read_text()
    node.route([radiograph()])
    folders = {path.parent for path in node.data_dir.glob("images/*/*/*") if not path.stat().st_size}
    assert len(folders) <= 1, "the empty files of killed receivers are swept"


def test_a_nearly_full_disk_answers_a700_and_recovers(site, tmp_path):
    node, _, margin_gb = site
    files = save_images([image := radiograph()], tmp_path)
    ballast = fill_disk(tmp_path, 2 * margin_gb)
    try:
        (receipt,) = send("PACS", node.address, files)
    finally:
        ballast.unlink()
    assert "A700" in receipt.detail and node.series(image.SeriesInstanceUID) is None
    node.send(files)
    assert node.wait_for_state(image.SeriesInstanceUID).state == "delivered"


def test_dropped_connections_leave_nothing_behind(site):
    node, _, _ = site

    def partial_files():
        with reading(node.sessions) as session:
            indexed = {node.data_dir / path for path in session.scalars(select(Instance.path))}
        with suppress(FileNotFoundError):
            return [path for path in node.data_dir.glob("images/*/*/*") if path not in indexed and path.stat().st_size]

    before = node.usage()
    assert all(hang_up(node.port, manner) for manner in MANNERS * 50)
    wait_for(lambda: all(node.usage()[name] <= before[name] + 5 for name in ("threads", "descriptors")), 20)
    wait_for(lambda: partial_files() == [], 20)


def test_a_study_that_crashes_the_worker_and_then_hangs_it_fails_alone_and_a_resend_revives_it(tmp_path):
    with ExitStack() as stack:
        node = launch(stack, tmp_path, [Pacs().start()], QuickNode, settings=f"{SETTINGS}\nseries_timeout_seconds = 3")
        (worker,) = node.worker_pids()
        os.kill(worker, signal.SIGSTOP)
        poison = node.route(images := ct_images(small_volume())[:1])
        with reading(node.sessions) as session:
            file = node.data_dir / session.scalar(select(Instance.path))
        file.unlink()
        os.mkfifo(file)  # whoever reads it waits for ever
        node.wait_for_state(poison, "processing")
        os.kill(worker, signal.SIGKILL)
        other = node.route(ct_images(small_volume())[:1])
        failed = node.wait_for_state(poison)
        assert (failed.state, failed.reason) == ("failed", "Processing failed 2 times: it took longer than 3 s.")
        assert node.wait_for_state(other).state == "skipped"
        file.unlink()
        assert node.wait_for_state(node.route(images)).state == "skipped"
