"""Whole commands, each in a new process."""

import json
import os
import select
import statistics
import subprocess
import sys
import time
from dataclasses import replace
from io import FileIO
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

from benchmarks.speed.processes import watch
from benchmarks.speed.table import Figure, Line, NotMeasuredError, attempt

JAWNODE = [sys.executable, "-m", "node"]
STOCK = [sys.executable, "-m", "benchmarks.stock"]


def _time(command):
    with TemporaryFile("w+") as output:
        started = time.perf_counter()
        with subprocess.Popen(command, stdout=output, stderr=output) as process:
            with FileIO(os.pidfd_open(process.pid)) as end:
                peak_gb = watch(process.pid, lambda: select.select([end], [], [], 0.1)[0])
            seconds = time.perf_counter() - started
        if process.returncode:
            output.seek(0)
            raise NotMeasuredError(f"failed: {output.read()[-200:]}")
    return Figure(seconds, peak_gb)


def _run(kind, study, out):
    figure = _time([*JAWNODE, "run", study, "--out", out, "--no-pdf"])
    (entry,) = json.loads((out / "report.json").read_text())["series"]
    if not entry["files"] or entry["kind"] != kind:
        raise NotMeasuredError(f"{entry['status']} as {entry['kind']}: {entry['reason']}")
    return replace(figure, stages={"start and exit": figure.value - sum(entry["seconds"].values()), **entry["seconds"]})


def _run_stock(kind, study, out):
    return _time([*STOCK, "run", kind, study, out])


def _faster_of_two(run, kind, study):
    """The first may read its libraries from the disk."""
    with TemporaryDirectory() as scratch:
        return min((run(kind, study, Path(scratch, turn)) for turn in "12"), key=lambda figure: figure.value)


def compare(kind, study):
    return Line(*(attempt(_faster_of_two, run, kind, study) for run in (_run, _run_stock)))


def help_line():
    return Line(Figure(statistics.median(_time([*JAWNODE, "--help"]).value for _ in range(5))))
