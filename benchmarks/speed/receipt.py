"""Durable receipt alone, from DCMTK's storescu: the node, Orthanc and the stock receiver, turn by turn.

python -m benchmarks.speed.receipt [SENDERS SLICES TURNS]

That command leaves out the stock receiver, which takes most of the time.
Orthanc cannot bind to loopback alone, so all of it runs in a network namespace of its own.
"""

import json
import os
import pickle
import shutil
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from benchmarks.inputs import SIZES
from benchmarks.packing import as_new_study
from benchmarks.speed.nodes import c_store, our_node, stock_node, tool
from benchmarks.speed.processes import MOST_SECONDS, kill, peak_gb
from benchmarks.speed.served import WARM
from benchmarks.speed.table import Figure, Line, NotMeasuredError
from dicom_io.network.storage_scu import Destination, echo
from node.index.tables import AT_REST
from pipelines.registry import PIPELINES

_ORTHANC = Destination("ORTHANC", "127.0.0.1", 4242)
# No pipeline runs, or it would slow the next side's turn.
_SETTINGS = f"""
settle_seconds = 0.5
incomplete_wait_seconds = 0
[[rules]]
when = {{ Modality = "CT" }}
forbid = {json.dumps(list(PIPELINES))}
"""


def compare(study, *, senders, slices, turns, with_stock=True):
    unshare = [tool("unshare"), "--net", *(["--map-root-user"] if os.geteuid() else [])]
    inside = ["sh", "-c", f'{tool("ip")} link set lo up && exec "$@"', "sh", sys.executable, "-m", __spec__.name]
    tool("Orthanc")
    arguments = map(str, (study, senders, slices, turns, int(with_stock)))
    done = subprocess.run([*unshare, *inside, *arguments], capture_output=True)
    if done.returncode:
        raise NotMeasuredError(f"failed: {done.stderr.decode()[-200:]}")
    return pickle.loads(done.stdout)


def _start_orthanc(stack, work):
    (work / "orthanc.json").write_text(json.dumps({"HttpServerEnabled": False, "SyncStorageArea": True}))
    options = {"cwd": work, "env": {**os.environ, "TCP_NODELAY": "1"}, "stderr": subprocess.DEVNULL}
    server = stack.enter_context(subprocess.Popen([tool("Orthanc"), "orthanc.json"], **options))
    stack.callback(kill, server.pid)
    deadline = time.monotonic() + MOST_SECONDS
    while echo("PACS", _ORTHANC):
        if server.poll() is not None or time.monotonic() > deadline:
            raise NotMeasuredError("Orthanc did not start")
        time.sleep(0.2)
    return server


def _cpu_times(node):
    return *psutil.Process(node.process.pid).cpu_times()[:2], os.times().children_user + os.times().children_system


def _measure(study, senders, slices, turns, with_stock):
    with ExitStack() as stack:
        work = Path(stack.enter_context(TemporaryDirectory()))
        orthanc, ours = _start_orthanc(stack, work), stack.enter_context(our_node(_SETTINGS))
        stock = stack.enter_context(stock_node("")) if with_stock else None
        ours.wait(lambda: ours.logged(WARM))
        sides = [
            (_ORTHANC.port, "ORTHANC"),
            *([(stock.dicom_port, "STOCK")] if stock else []),
            (ours.dicom_port, "JAWNODE"),
        ]
        seconds = {title: [] for _, title in sides}
        for _ in range(turns):
            folders = [work / f"sender-{number}" for number in range(senders)]
            for folder in folders:
                shutil.rmtree(folder, ignore_errors=True)
                as_new_study(study, folder, slices)
            for port, title in sides:
                os.sync()
                started, before = time.perf_counter(), _cpu_times(ours)
                c_store(port, *folders, ae_title=title)
                seconds[title].append(time.perf_counter() - started)
            own, kernel, sending = (now - then for now, then in zip(_cpu_times(ours), before, strict=True))
            ours.wait(lambda: all(state in AT_REST for state, *_ in ours.series()), 0.5)
        kept = sum(bool(file.stat().st_size) for file in (ours.folder / "data" / "images").rglob("*.dcm"))
        if kept != turns * senders * slices:
            raise NotMeasuredError(f"the node kept {kept} of {turns * senders * slices} images")
        median = {title: statistics.median(each) for title, each in seconds.items()}
        stages = {"its CPU": own, "the kernel's for it": kernel, "the senders'": sending}  # in the last turn
        ratio = median["ORTHANC"] / median["JAWNODE"]
        return Line(
            Figure(median["JAWNODE"], peak_gb(ours.process.pid), stages),
            Figure(median["STOCK"], peak_gb(stock.process.pid)) if stock else Figure(None),
            f"Orthanc: {median['ORTHANC']:.2f} s, {peak_gb(orthanc.pid):.2f} GB, ratio {ratio:.2f}",
            "Stock neither syncs nor indexes. jawnode's memory includes its idle models",
        )


def main(senders=20, slices=30, turns=3):
    line = compare(SIZES["CT"].usual.studies()[0], senders=senders, slices=slices, turns=turns, with_stock=False)
    stages = ", ".join(f"{name} {seconds:.2f} s" for name, seconds in line.ours.stages.items())
    print(f"{senders} x {slices} simulated slices. jawnode: {line.ours.value:.2f} s ({stages}). {line.peer}")


if __name__ == "__main__":
    if len(sys.argv) == 6:  # inside the namespace
        sys.stdout.buffer.write(pickle.dumps(_measure(Path(sys.argv[1]), *map(int, sys.argv[2:]))))
    else:
        main(*map(int, sys.argv[1:]))
