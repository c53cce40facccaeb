"""The table's rows. Each differs in one thing from its pipeline's usual row."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from benchmarks.inputs import (
    DEFECTS,
    FAINT,
    FINER_CT,
    INVERTED,
    MULTI_FRAME,
    ON_ITS_SIDE,
    SIZES,
    SYNTAXES,
    TOP_DOWN,
    Input,
)
from benchmarks.speed import cold, receipt, served, warm
from benchmarks.speed.nodes import by_c_store, by_stow
from benchmarks.speed.table import Line

_BACKLOGS = {"CT": (8, 2), "CBCT": (8, 2), "Cephalogram": (24, 6)}  # studies for jawnode, and for stock
_RECEIPTS = {"one sender": (1, 300, 3), "20 senders": (20, 30, 3)}  # senders, slices from each, and turns
_PACKINGS = {"CT": (*SYNTAXES, MULTI_FRAME), "CBCT": ("JPEG 2000", MULTI_FRAME), "Cephalogram": (*SYNTAXES,)}
_UNUSUAL = {"CT": (INVERTED, FAINT, TOP_DOWN), "Cephalogram": (ON_ITS_SIDE,)}  # stock has no true result for these
_measured: dict[Input, Line] = {}


@dataclass(frozen=True)
class Row:
    name: str
    measure: Callable[[], Line]
    inputs: tuple[Input, ...] = ()


def _from_files(item, **options):
    _measured[item] = line = warm.compare(item.kind, item.studies(), **options)
    return line


def _tenfold(item, usual, **options):
    """Time and memory should grow no faster than the input."""
    line, base = _from_files(item, **options), _measured.get(usual)
    if not (base and base.ours.value and line.ours.value):
        return line
    ours, base = line.ours, base.ours
    notes = [f"{ours.value / base.value:.1f} times the usual time, {ours.peak_gb / base.peak_gb:.1f} times the memory"]
    notes += [f"{ours.found} (usual: {base.found.split()[-2]})"] * (item.kind == "ct_mandible")
    return replace(line, note=". ".join(filter(None, [*notes, line.note])))


def _file_rows(name, sizes):
    def row(label, measure, item, *arguments, **options):
        return Row(f"{name}, {label}", partial(measure, item, *arguments, **options), (sizes.small, item))

    yield row(f"usual: {sizes.usual.size}", _from_files, sizes.usual, with_agreement=True)
    yield row(f"small: {sizes.small.size}", _from_files, sizes.small)
    for packing in _PACKINGS[name]:
        yield row(packing, _from_files, sizes.usual.packed(packing))
    for form in _UNUSUAL.get(name, ()):
        yield row(f"unusual: {form}", _from_files, sizes.usual.packed(form), with_stock=False)
    if name == "CT" and (data := os.environ.get("JAWNODE_DATA")):
        real = partial(warm.compare, "ct_mandible", [Path(data, "dicom", "head-ct-female")], with_agreement=True)
        yield Row("CT, real head in JPEG-LS: 512 x 512 x 234", real, (sizes.small,))
    for defect in DEFECTS if name == "CT" else ():
        yield row(f"plan: {defect}", _from_files, sizes.usual.packed(defect), with_stock=False)
    yield row(f"ten times: {sizes.tenfold.size}", _tenfold, sizes.tenfold, sizes.usual)
    if name == "CT":
        yield row(f"ten times as fine: {FINER_CT.size}", _tenfold, FINER_CT, sizes.usual, with_stock=False)


def _pipeline_rows(name, sizes):
    yield from _file_rows(name, sizes)
    measures = {
        "cold `jawnode run`": lambda: cold.compare(sizes.usual.kind, sizes.usual.studies()[0]),
        "C-STORE": partial(served.whole_way, sizes, by_c_store),
        "STOW-RS": partial(served.whole_way, sizes, by_stow),
        "backlog": partial(served.backlog, sizes, *_BACKLOGS[name]),
    }
    yield from (Row(f"{name}, {label}", measure, (sizes.small, sizes.usual)) for label, measure in measures.items())


def _receipt(senders, slices, turns):
    return receipt.compare(SIZES["CT"].usual.studies()[0], senders=senders, slices=slices, turns=turns)


def every_row():
    for name, sizes in SIZES.items():
        yield from _pipeline_rows(name, sizes)
    for name, sizes in SIZES.items():
        yield Row(f"{name}, turnaround", partial(served.turnaround, sizes), (sizes.usual,))
    packed = replace(SIZES["CT"], usual=SIZES["CT"].usual.packed("JPEG 2000"))
    yield Row("CT, turnaround in JPEG 2000", partial(served.turnaround, packed), (packed.usual,))
    yield Row("Idle", served.idle)
    yield Row("Ready to receive", served.start)
    yield Row("`jawnode --help`", cold.help_line)
    for label, counts in _RECEIPTS.items():
        yield Row(f"Receipt, {label} of {counts[1]} slices", partial(_receipt, *counts), (SIZES["CT"].usual,))


def stop_everything():
    for side in (warm.OURS, warm.STOCK, served.OURS, served.STOCK):
        side.close()
