"""One run of a real node, with all three pipelines, under strace and a real Prometheus."""

import json
import math
import re
import subprocess
import sys

import pytest

from dicom_io.writers.ct import save_images
from pipelines.registry import PIPELINES
from tests.helpers import conformance_tables
from tests.helpers.common import REPOSITORY, isolated, radiograph, system_tool, write_series
from tests.helpers.strace import Trace
from tests.node.monitoring.test_metrics import samples_of
from tests.system.scripts import first_day

PATIENT = {"PatientName": "Secret^Name", "PatientID": "SECRET-ID", "AccessionNumber": "SECRET-ACC"}


@pytest.fixture(scope="module")
def day(head, cbct, tmp_path_factory):
    folder, namespace = tmp_path_factory.mktemp("day"), isolated()
    for tool in ("strace", "prometheus", "systemd-analyze"):
        system_tool(tool)
    library = [
        system_tool("cc"),
        "-shared",
        "-fPIC",
        "-o",
        folder / "libnvidia-ml.so.1",
        REPOSITORY / "tests/helpers/fake_nvml.c",
    ]
    subprocess.run(library, check=True)
    write_series(cbct, folder / "inputs/cbct", **PATIENT)
    write_series(head.volume, folder / "inputs/ct_mandible", **PATIENT)
    save_images([radiograph(**PATIENT)], folder / "inputs/lateral_ceph")
    subprocess.run(
        [*namespace, sys.executable, "-m", "tests.system.scripts.first_day", folder],
        check=True,
        cwd=REPOSITORY,
        timeout=600,
    )
    return folder


@pytest.mark.parametrize("command", ["init", "serve", "release", "doctor", "run"])
def test_it_calls_its_peers_alone_and_looks_up_no_name(day, command):
    trace = Trace(day / f"{command}.trace")
    assert trace.destinations() == ({"127.0.0.1:4242"} if command in ("serve", "doctor") else set())
    assert not trace.looks_up_names() and not trace.local_sockets()


def test_the_trace_would_show_it(day):
    trace = Trace(day / "misbehaving.trace")
    assert trace.destinations() >= {"127.0.0.1:4001", "127.0.0.1:4002"}
    assert trace.looks_up_names() and trace.forbidden_by_the_unit() == {"pkey_free"}


def test_the_systemd_unit_allows_all_that_it_does(day):
    trace = Trace(day / "serve.trace")
    assert not trace.forbidden_by_the_unit()
    inside = {name for name in trace.written() if name.startswith(f"{day}/jawnode-data/")}
    allowed = r"/dev/null|/dev/shm/.*|/(var/)?tmp/[^/]+|.*/__pycache__/.*"
    assert inside and not {name for name in trace.written() - inside if not re.fullmatch(allowed, name)}


def test_every_query_of_the_grafana_dashboard_has_data(day):
    answers = json.loads((day / "answers.json").read_text())
    assert list(answers) == list(dict.fromkeys(first_day.queries())) and len(answers) > 20
    assert [query for query, values in answers.items() if not any(map(math.isfinite, values))] == []


def test_the_metrics_are_those_of_the_work_done(day):
    found = samples_of((day / "metrics.txt").read_text())
    inputs, stored = list(day.glob("inputs/*/*")), json.loads((day / "classes.json").read_text())
    assert found["instances_received_total", "PACS"] == len(inputs)
    assert found["received_bytes_total", "PACS"] == pytest.approx(sum(file.stat().st_size for file in inputs), rel=0.01)
    assert (
        found["objects_delivered_total", "PACS"] == len(stored) and set(stored) <= conformance_tables.created_classes()
    )
    assert found["series_state_changes_total", "sending"] == 3  # one of them by the command, in its own process
    for kind in PIPELINES:
        assert found["turnaround_seconds_count", kind] == found["stage_seconds_count", kind, "analyse"] == 1
    assert [value for key, value in found.items() if key[0] == "model_confidence_count"] == [1, 1, 1]
    assert (found["gpu_memory_used_bytes", "0"], found["gpu_busy_ratio", "0"]) == (2000, 0.4)


def test_the_alerts_and_the_manual_name_the_metrics_that_there_are(day):
    def named(text):
        return {re.sub("_(bucket|sum|count)$", "", name) for name in re.findall(r"jawnode_\w+", text)}

    served = named((day / "metrics.txt").read_text())
    assert named((REPOSITORY / "deploy/prometheus/alerts.yml").read_text()) <= served
    assert named((REPOSITORY / "docs/monitoring.md").read_text()) == served


def test_the_log_is_json_and_neither_it_nor_the_metrics_name_the_patient(day):
    log = (day / "serve.log").read_text()
    entries = [json.loads(line) for line in log.splitlines()]
    assert len({entry["process"] for entry in entries}) >= 2, "the workers log too"
    assert [entry for entry in entries if entry["level"] != "info"] == []
    assert {entry["study"] for entry in entries if entry.get("state") == "delivered"} == {1, 2, 3}
    assert not re.search(r"secret|\d\.\d+\.\d+\.\d+\.\d", log + (day / "metrics.txt").read_text(), re.IGNORECASE)
