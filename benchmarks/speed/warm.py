"""From files in the page cache to all result files, in a process that has its models loaded."""

import ctypes
import gc
import os
import shutil
import statistics
import time
from dataclasses import replace
from functools import cache
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.inputs import SIZES
from benchmarks.speed import further_outputs
from benchmarks.speed.processes import Child, peak_gb, reset_peak
from benchmarks.speed.table import Figure, Line, NotMeasuredError, attempt, stages_text

OURS, STOCK = Child(), Child()
_FEWEST_RUNS, _MOST_RUNS, _ENOUGH_SECONDS = 3, 7, 2
_SLOW_RATIO = 2


@cache
def _models():
    from dicom_io.library_settings import configure_pydicom
    from node.config.settings import load_or_default
    from node.model_store.loading import load_models
    from node.workers.tuning import tune_process

    tune_process()
    configure_pydicom()
    return load_models(load_or_default(None))


def _ours(kind):
    from node.processing.analysis import Task
    from node.processing.series import process_files

    def run(folder, out):
        outcome = process_files(sorted(folder.iterdir()), Task(_models(), out))
        if not outcome.results or outcome.kind != kind:
            raise NotMeasuredError(f"{outcome.status} as {outcome.kind}: {outcome.reason}")
        result = outcome.results[0]
        name, first = next(iter(result.measurements.items()))
        found = f"{name} {first.value:,.0f} {first.unit}"
        return Figure(stages=outcome.seconds, found=found, made=list(result.landmarks.values()))

    return run


def _ours_as_stock(kind):
    whole = _ours(kind)

    def run(folder, out):
        with further_outputs.left_out(_models()):
            return whole(folder, out)

    return run


def _stock(kind):
    from benchmarks.stock import load_stock

    stock = load_stock(kind)

    def run(folder, out):
        landmarks = stock.run(folder, out)
        return Figure(stages=dict(stock.seconds), made=landmarks)

    return run


@cache
def _warmed(side, kind):
    run, small = side(kind), next(sizes.small for sizes in SIZES.values() if sizes.small.kind == kind)
    with TemporaryDirectory() as scratch:
        run(small.studies()[0], Path(scratch, "out"))
    return run


def _time(side, kind, studies, out):
    """The median run, since the first pays for fresh memory. The first run's results are left in `out`."""
    run, runs = _warmed(side, kind), []
    for file in (file for study in studies for file in study.iterdir()):
        file.read_bytes()
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # what the row before left
    reset_peak(os.getpid())
    for number, study in enumerate(islice(cycle(studies), _MOST_RUNS)):
        folder, started = out.with_suffix(".again") if number else out, time.perf_counter()
        figure = run(study, folder)
        runs.append(replace(figure, value=time.perf_counter() - started))
        if number:
            shutil.rmtree(folder)  # overwriting a file waits for the disk, which a new result never does
        if len(runs) >= _FEWEST_RUNS and sum(figure.value for figure in runs) > _ENOUGH_SECONDS:
            break
    median = statistics.median_low(figure.value for figure in runs)
    typical = next(figure for figure in runs if figure.value == median)
    return replace(typical, peak_gb=peak_gb(os.getpid()), made=runs[0].made)


def _dice(folder, ours, stock):
    """Of the first segment, which is the mandible or the right canal."""
    from pipelines.training.scores import dice
    from tests.helpers.common import read_series, segment_mask

    geometry = read_series(folder.iterdir())[0].volume.geometry
    return dice(*(segment_mask(side / "seg.dcm", geometry) for side in (ours, stock)))


def compare(kind, studies, *, with_stock=True, with_agreement=False):
    with TemporaryDirectory() as scratch:
        folders = Path(scratch, "ours"), Path(scratch, "stock")
        ours = attempt(OURS.call, _time, _ours, kind, studies, Path(scratch, "all"))
        if not with_stock:
            return Line(ours)
        alike = attempt(OURS.call, _time, _ours_as_stock, kind, studies, folders[0])
        line = Line(ours, attempt(STOCK.call, _time, _stock, kind, studies, folders[1]), alike=alike)
        if not (line.ratio and alike.value):
            return line
        made, notes = [{path.name for path in folder.glob("*.dcm")} for folder in folders], []
        if made[0] != made[1]:
            notes.append(f"Only one side made {', '.join(sorted(made[0] ^ made[1]))}")
        if with_agreement and ours.made:
            apart = np.linalg.norm(np.subtract(ours.made, line.stock.made), axis=1).mean()
            notes.append(f"{len(made[0])} objects; landmarks {apart:.1f} pixels apart")
        elif with_agreement:
            notes.append(f"{len(made[0])} objects; Dice {OURS.call(_dice, studies[0], *folders):.3f} between the sides")
        if with_agreement or line.ratio < _SLOW_RATIO:
            notes.append(f"Stock: {stages_text(line.stock.stages)}")
        return replace(line, note=". ".join(notes))
