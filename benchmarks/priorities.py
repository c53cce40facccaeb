"""How long today's cephalogram takes to reach the PACS, alone and behind a backlog, and what a study's series cost.

    python -m benchmarks.priorities [alone] [backlog] [series] [hosts]

DCMTK's storescu sends simulated images to a real node with the default settings. A cephalogram is timed from the start
of its sender, which is before its last byte, until the PACS has stored the last of its results. The priors are the
small CT under new UIDs. `hosts` needs PostgreSQL: it sends to a receiver that does not lead, and a third host works.
"""

import argparse
import time
from contextlib import ExitStack, contextmanager
from datetime import date
from itertools import count
from statistics import median
from threading import Thread

import pydicom
from pydicom import uid
from sqlalchemy import func, select

from benchmarks.inputs import SIZES
from benchmarks.speed.nodes import by_c_store, by_stow, c_store, further_host, our_node
from benchmarks.speed.processes import cpu_seconds
from benchmarks.speed.served import WARM
from node.index.database import open_database, reading
from node.index.tables import ACTIVE, Series
from tests.helpers.postgres import running_server

_PRIORS, _MR_SERIES, _MR_IMAGES = 60, 400, 2
_SENDERS = 6
_OBJECTS = 3  # of a cephalogram: report, picture and presentation state
_NUMBERS = count()


def _copy(node, files, **tags):
    """As one series of a new study."""
    (folder := node.folder / f"copy-{next(_NUMBERS)}").mkdir()
    tags = {"StudyInstanceUID": uid.generate_uid(), "SeriesInstanceUID": uid.generate_uid(), **tags}
    for file in files:
        (image := pydicom.dcmread(file)).update({**tags, "SOPInstanceUID": uid.generate_uid()})
        image.save_as(folder / file.name, enforce_file_format=True)
    return folder, tags["StudyInstanceUID"]


def _of_today(node, size):
    return _copy(node, sorted(size.studies()[0].iterdir()), StudyDate=f"{date.today():%Y%m%d}")


def _cephalogram(node, send=by_c_store):
    folder, study_uid = _of_today(node, SIZES["Cephalogram"].usual)
    started = time.time()
    send(node, folder)
    node.wait(lambda: sum(study == study_uid for _, study in node.stored) >= _OBJECTS)
    return max(at for at, study in node.stored if study == study_uid) - started


def _one_slice(node, **tags):
    return _copy(node, sorted(SIZES["CT"].small.studies()[0].iterdir())[:1], **tags)[0]


def _mr(node):
    return _one_slice(node, SOPClassUID=uid.MRImageStorage, Modality="MR")


def _send_series(node, folder, series, images, per_study):
    invented = ["+II", "+IR", images, "+IS", per_study, "--repeat", series * images]
    c_store(node.dicom_port, folder, options=list(map(str, invented)))


def _counter(node):
    sessions = open_database(node.folder / "data")

    def series_where(*conditions):
        with reading(sessions) as session:
            return session.scalar(select(func.count(Series.id)).where(*conditions))

    return series_where


@contextmanager
def _warm_node():
    with our_node() as node:
        node.wait(lambda: node.logged(WARM))
        yield node


def _report(name, seconds, usual=None):
    more = f"; {max(seconds) - usual:+.2f} s and {max(seconds) / usual:.1f} times against alone" if usual else ""
    print(f"{name}: median {median(seconds):.2f} s, worst {max(seconds):.2f} s of {len(seconds)}{more}", flush=True)
    return median(seconds)


def alone():
    with _warm_node() as node:
        _report("The first after the start", [_cephalogram(node)])
        _report("C-STORE", [_cephalogram(node) for _ in range(5)])
        _report("STOW-RS", [_cephalogram(node, by_stow) for _ in range(5)])


def backlog():
    with _warm_node() as node:
        series_where, prior, mr = _counter(node), SIZES["CT"].small.studies()[0], _mr(node)
        usual = _report("Alone", [_cephalogram(node) for _ in range(3)])
        cbct, _ = _of_today(node, SIZES["CBCT"].usual)
        for _ in range(_PRIORS // _SENDERS):
            c_store(node.dicom_port, *[prior] * _SENDERS, options=["+II", "+IR", "10000"])
        (flood := Thread(target=_send_series, args=(node, mr, _MR_SERIES, _MR_IMAGES, 10))).start()
        _report("While the MR series arrive", [_cephalogram(node)], usual)
        flood.join()
        _report(f"Behind {_PRIORS} CTs and {_MR_SERIES} MR series", [_cephalogram(node) for _ in range(3)], usual)
        by_c_store(node, cbct)
        node.wait(lambda: series_where(Series.description == "CBCT", Series.state != "queued", Series.priority > 0))
        _report("And while today's CBCT has the worker", [_cephalogram(node)], usual)
        waiting, received = series_where(Series.state == "queued"), series_where(Series.modality == "MR")
        print(f"{waiting} priors were still queued, and {received} MR series had come.")


def series():
    with _warm_node() as node:
        series_where = _counter(node)
        for name, folder in {"MR": _mr(node), "CT": _one_slice(node)}.items():
            costs = []
            for number in (5, 100, 400):  # the first takes what is paid only once
                before, known = cpu_seconds(node.process.pid), series_where()
                _send_series(node, folder, number, 1, number)
                node.wait(lambda: not series_where(Series.state.in_(ACTIVE)), 0.25)
                assert series_where() == known + number
                costs.append(cpu_seconds(node.process.pid) - before)
            _, few, many = costs
            print(
                f"100 and 400 {name} series in a study: {few:.2f} and {many:.2f} s of CPU, {many / few:.1f} times",
                flush=True,
            )


def hosts():
    with ExitStack() as stack:
        url = stack.enter_context(running_server()).new_database()
        leader = stack.enter_context(our_node(f'database_url = "{url}"', "receiver"))
        leader.wait(lambda: leader.logged(WARM))
        receiver, _ = (stack.enter_context(further_host(leader, role)) for role in ("receiver", "worker"))
        _report("Three hosts, the first after the start", [_cephalogram(receiver)])
        _report("Three hosts", [_cephalogram(receiver) for _ in range(8)])


if __name__ == "__main__":
    parts = {part.__name__: part for part in (alone, backlog, series, hosts)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(parts)}; by default the first three")
    for name in parser.parse_args().parts or list(parts)[:3]:
        parts[name]()
