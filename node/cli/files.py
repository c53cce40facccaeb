"""Commands that need no PACS."""

import logging
from pathlib import Path
from typing import Annotated, Any

import typer

from dicom_io.errors import JawnodeError
from node.cli.common import coloured, say

app = typer.Typer()


@app.command()
def run(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="DICOM files, folders, DICOMDIRs or zips.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the results and report.json go.")],
    pipeline: Annotated[
        str | None, typer.Option(metavar="KIND", help="Override the classifier and resolution limits.")
    ] = None,
    config: Annotated[Path | None, typer.Option(metavar="FILE", help="Use this config's runtime and models.")] = None,
) -> None:
    """Run the pipelines on files. Exits 0 when every series got a verdict."""
    from node.batch import run_batch
    from node.config import load_or_default
    from node.logs import start_logging
    from pipelines.registry import PIPELINES

    if pipeline is not None and pipeline not in PIPELINES:
        raise JawnodeError(f"There is no pipeline {pipeline!r}. Choose from: {', '.join(PIPELINES)}.")
    start_logging(logging.WARNING)
    run_batch(paths, out, load_or_default(config), forced=pipeline, on_entry=_show_entry)
    say(f"Wrote {out / 'report.json'}")


def _show_entry(entry: dict[str, Any]) -> None:
    values = [f"{name} {item['value']:g} {item['unit']}." for name, item in entry["measurements"].items()]
    name = entry["description"] or entry["series_uid"] or "File"
    say(coloured(entry["status"]), f"{name}:", *values, entry["reason"])


@app.command()
def demo(
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where inputs and results are kept.")] = Path("demo-output"),
) -> None:
    """Route generated studies from a small PACS through the node, and show what comes back."""
    from node.demo import run_demo
    from node.logs import start_logging

    start_logging(logging.WARNING)
    run_demo(out, say)
