import gc
import os
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest
from hypothesis import settings

from dicom_io.library_settings import configure_pydicom
from dicom_io.volume import Volume
from models.bundle import SHIPPED_BUNDLES, Bundle
from node.config.settings import Config, Runtime
from node.model_store.loading import load_models
from node.workers.tuning import tune_process
from pipelines.geometry.upright import as_volume
from pipelines.simulator.head import Patient, build_head
from pipelines.simulator.scanner import Protocol, acquire
from pipelines.simulator.shapes import JawShape
from pipelines.simulator.studies import dental_cbct
from tests.helpers.common import process, write_series
from tests.helpers.forks import fork_in_place_of_spawning
from tests.helpers.remembered import FOLDER_VARIABLE, made_once, remember_inference

configure_pydicom()
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_configure(config):
    """What spares the cores. pytest-xdist's workers, and all that they start, inherit the variables."""
    if FOLDER_VARIABLE not in os.environ:
        config.add_cleanup((shared := TemporaryDirectory(prefix="jawnode-tests-")).cleanup)
        os.environ[FOLDER_VARIABLE] = shared.name
    os.environ.update(OMP_WAIT_POLICY="PASSIVE", OPENBLAS_NUM_THREADS="1")  # idle threads would spin
    remember_inference()
    fork_in_place_of_spawning()
    interval = sys.getswitchinterval()
    tune_process()
    sys.setswitchinterval(interval)


def pytest_collection_finish():
    gc.freeze()


def pytest_collection_modifyitems(items):
    """The first mostly wait, so the others fill the cores. Long ones come next, lest one run alone at the end."""
    first = ["orthanc", "review", "service", "faults", "hosts", "whole_run", "routing"]
    long = ["unusual_volumes", "upgrade", "real_images", "training", "mandible", "plan", "ordinary_scans", "canal"]
    items.sort(key=lambda item: [item.path.stem.removeprefix("test_") not in group for group in (first, long)])


@dataclass
class Simulated:
    volume: Volume
    bone: np.ndarray
    crowns: np.ndarray


def simulate(seed=0, *, protocol=None, **patient):
    rng, protocol = np.random.default_rng(seed), protocol or Protocol(pixel_mm=0.9, slice_mm=1.5)
    scan, (bone, crowns) = acquire(build_head(JawShape.load(), Patient(**patient), rng), protocol, rng)
    either = bone + crowns > 0.5
    return Simulated(as_volume(scan, tilt_deg=protocol.tilt_deg), either & (bone >= crowns), either & (crowns > bone))


@pytest.fixture(scope="session")
def bundle():
    return Bundle.open(SHIPPED_BUNDLES / "ct_mandible")


@pytest.fixture(scope="session")
def models():
    return load_models(Config(runtime=Runtime(use="openvino")), lazy=True)


@pytest.fixture(scope="session")
def head():
    return made_once("head", lambda _: simulate())


@pytest.fixture(scope="session")
def head_files(head):
    return made_once("head files", partial(write_series, head.volume, AccessionNumber="A100", SeriesDescription="Head"))


@pytest.fixture(scope="session")
def head_result(head_files, models):
    return made_once("head result", lambda folder: (process(head_files, models, folder), folder))


@pytest.fixture(scope="session")
def cbct():
    return made_once("cbct", lambda _: dental_cbct())


@pytest.fixture(scope="session")
def postgres():
    from tests.helpers.postgres import running_server  # few tests need the rig that it imports

    with running_server() as server:
        yield server


def _running_pacs():
    from tests.helpers.node_process import Pacs

    yield (archive := Pacs().start())
    archive.stop()


pacs = pytest.fixture(_running_pacs, name="pacs")
module_pacs = pytest.fixture(_running_pacs, name="module_pacs", scope="module")


@pytest.fixture(scope="session")
def real_data():
    if not (folder := os.environ.get("JAWNODE_DATA")):
        pytest.skip("JAWNODE_DATA does not name the public data")
    return Path(folder)


@pytest.fixture(params=["sqlite", "postgresql"])
def server(request):
    """The URL of a new PostgreSQL database, or None for SQLite."""
    return request.getfixturevalue("postgres").new_database() if request.param == "postgresql" else None
