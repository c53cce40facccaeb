"""The speed table: jawnode beside the stock baseline and Orthanc. docs/performance.md has the method."""

import argparse
import re
import signal
import sys
import time
from pathlib import Path

from benchmarks.inputs import CACHE
from benchmarks.speed import table
from dicom_io.library_settings import configure_pydicom


def _chosen(rows, patterns):
    def words(text):
        return set(re.findall(r"\w+", text.lower()))

    return [row for row in rows if not patterns or any(words(pattern) <= words(row.name) for pattern in patterns)]


def _prepare(rows):
    for item in dict.fromkeys(item for row in rows for item in row.inputs if not item.folder.exists()):
        print(f"Generating {item.kind}, {item.size} {item.packing}", file=sys.stderr)
        item.studies()


def _measure(rows, file):
    """Returns how many rows lack jawnode's figure."""

    def show(text):
        for stream in (sys.stdout, file):
            print(text, file=stream, flush=True)

    show(table.head())
    failures = 0
    for row in rows:
        try:
            line = row.measure()
        except Exception as error:
            line = table.Line(table.Figure(problem=table.described(error)))
        failures += line.ours.value is None
        show(table.formatted(row.name, line))
    return failures


def main():
    from benchmarks.speed.rows import every_row, stop_everything  # here, since each side's process imports this module

    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("rows", nargs="*", help='only the rows whose names have all these words: "ct usual" backlog')
    parser.add_argument("--list", action="store_true", help="name the rows, and measure nothing")
    parser.add_argument("--prepare", action="store_true", help=f"generate their inputs in {CACHE}, and measure nothing")
    parser.add_argument("--out", type=Path, default=CACHE / "table.md", help="for the table (default: %(default)s)")
    arguments = parser.parse_args()
    if not (rows := _chosen(every_row(), arguments.rows)):
        parser.error("no row has those words; see --list")
    if arguments.list:
        print(*(row.name for row in rows), sep="\n")
        return
    configure_pydicom()
    _prepare(rows)
    if arguments.prepare:
        return
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("Stopped."))  # so that the nodes are stopped too
    started = time.monotonic()
    arguments.out.parent.mkdir(parents=True, exist_ok=True)
    try:
        with arguments.out.open("w") as file:
            failures = _measure(rows, file)
    finally:
        stop_everything()
    print(f"\nWrote {arguments.out} in {(time.monotonic() - started) / 60:.1f} minutes.")
    sys.exit(f"{failures} row(s) could not be measured." if failures else 0)


if __name__ == "__main__":
    main()
