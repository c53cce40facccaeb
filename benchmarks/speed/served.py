"""Studies sent to a running node, timed until their last result is stored in the PACS."""

import os
import time
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.packing import as_new_study
from benchmarks.speed.nodes import by_c_store, our_node, stock_node
from benchmarks.speed.processes import cpu_seconds, peak_gb, reset_peak
from benchmarks.speed.table import PER_HOUR, Figure, Line, NotMeasuredError, attempt
from node.config.settings import Config

_NO_WAIT = "settle_seconds = 0"  # as the stock node, which waits for nothing
_ALL_SENT_SECONDS = 0.7  # of silence at the PACS; a study's objects follow each other far more closely
_IDLE_SECONDS = 10
WARM = "Ready:"


class Nodes:
    """The rows that follow each other share a node, which is started for the first of them."""

    def __init__(self):
        self._stack, self._key, self._node = ExitStack(), None, None

    def get(self, start, *arguments):
        if self._key != (start, arguments) or self._node.process.poll() is not None:
            self.close()
            self._node = self._stack.enter_context(start(*arguments))
            if start is our_node:
                self._node.wait(lambda: self._node.logged(WARM))
            self._key = start, arguments
        return self._node

    def close(self):
        self._key = None
        self._stack.close()


OURS, STOCK = Nodes(), Nodes()


def _route(node, send, studies, count=1):
    """The peak memory; and when sending began, when the first study was sent, and when the last result was stored."""
    with TemporaryDirectory() as scratch:
        copies, sent = [Path(scratch, str(number)) for number in range(count)], []
        for study, copy in zip(islice(cycle(studies), count), copies, strict=True):
            as_new_study(study, copy)
        os.sync()
        node.stored.clear()
        reset_peak(node.process.pid)
        started = time.time()
        for copy in copies:
            send(node, copy)
            sent.append(time.time())

        def all_stored():
            return (
                len({uid for _, uid in node.stored}) == count and time.time() > node.stored[-1][0] + _ALL_SENT_SECONDS
            )

        try:
            node.wait(all_stored, 0.25)
        except NotMeasuredError as error:
            undelivered = (f"{state}: {reason}" for state, reason, _ in node.series() if state != "delivered")
            raise NotMeasuredError(f"{error} {next(undelivered, '')}") from error
    return peak_gb(node.process.pid), started, sent[0], node.stored[-1][0]


def _stages(node, sent, stored):
    *_, (_, _, at) = node.series() or [(None, None, None)]
    if not at:
        return {}
    moments = {"wait": at["processing"], "process": at["settling"], "settle": at["sending"], "send": stored}
    return {name: end - start for (name, end), start in zip(moments.items(), [sent, *moments.values()], strict=False)}


def _whole_way(node, send, studies):
    """The fastest of three: the first use of a path pays for what a serving node has behind it."""
    figures = []
    for turn in range(3):
        peak, started, sent, stored = _route(node, send, studies[turn % len(studies) :])
        stages = {"receive": sent - started, **_stages(node, sent, stored)}
        figures.append(Figure(stored - started, peak, stages, made=len(node.stored)))
    return min(figures, key=lambda figure: figure.value)


def _both(sizes, ours, stock):
    def stock_side():
        return stock(STOCK.get(stock_node, sizes.small.kind, sizes.small.studies()[0]))

    line = Line(attempt(lambda: ours(OURS.get(our_node, _NO_WAIT))), attempt(stock_side))
    for nodes, figure in ((OURS, line.ours), (STOCK, line.stock)):
        if figure.problem:
            nodes.close()
    if line.ratio and line.ours.made != line.stock.made:
        return replace(line, note=f"{line.ours.made:g} objects against {line.stock.made:g}")
    return line


def whole_way(sizes, send):
    def measure(node):
        return _whole_way(node, send, sizes.usual.studies())

    return _both(sizes, measure, measure)


def backlog(sizes, our_count, stock_count):
    """Sent one after the other without a pause, and timed from the end of the first one's receipt."""

    def measure(node, count):
        before = cpu_seconds(node.process.pid)
        peak, _, sent, stored = _route(node, by_c_store, sizes.usual.studies(), count)
        stages = {"a study": (stored - sent) / count, "its CPU": (cpu_seconds(node.process.pid) - before) / count}
        return Figure(3600 / stages["a study"], peak, stages, made=len(node.stored) / count)

    line = _both(sizes, lambda node: measure(node, our_count), lambda node: measure(node, stock_count))
    return replace(line, unit=PER_HOUR)


def turnaround(sizes):
    node = OURS.get(our_node)
    send = partial(by_c_store, options=["--propose-j2k-lossless"] if sizes.usual.packing == "JPEG 2000" else [])
    peak, _, sent, stored = _route(node, send, sizes.usual.studies())
    note = f"settle_seconds is {Config.model_fields['settle_seconds'].default:g}"
    return Line(Figure(stored - sent, peak, _stages(node, sent, stored)), note=note)


def start():
    """Until the DICOM port takes a connection, on a new data folder."""
    with our_node() as node:
        listening = time.perf_counter()
        node.wait(lambda: node.logged(WARM))
        loaded = node.start_seconds + time.perf_counter() - listening
        return Line(Figure(node.start_seconds, peak_gb(node.process.pid)), note=f"Models loaded at {loaded:.1f} s")


def idle():
    pid = OURS.get(our_node).process.pid
    time.sleep(2)
    before = cpu_seconds(pid)
    reset_peak(pid)
    time.sleep(_IDLE_SECONDS)
    return Line(Figure(100 * (cpu_seconds(pid) - before) / _IDLE_SECONDS, peak_gb(pid)), unit="% of a core")
