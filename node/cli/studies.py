"""`jawnode studies`: every study's fate."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, get_args

import typer

from dicom_io.errors import JawnodeError
from node.cli.common import DEFAULT_CONFIG, ConfigOption, coloured, print_table, say

if TYPE_CHECKING:
    from sqlalchemy.orm import Session

    from node.tables import Series

app = typer.Typer(help="List, inspect and retry received studies.", no_args_is_help=True)

StudyArgument = Annotated[str, typer.Argument(help="Its number in the list, Study Instance UID or accession number.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]


@contextmanager
def _index(config: Path) -> Iterator["Session"]:
    from node.config import load_config
    from node.database import database_file, open_database

    data_dir = load_config(config).data_dir
    if not database_file(data_dir).exists():
        raise JawnodeError(f"There is no study index in {data_dir} yet. `jawnode serve` creates it.")
    with open_database(data_dir).begin() as session:
        yield session


def _moment(seconds: float) -> str:
    return datetime.fromtimestamp(seconds).astimezone().isoformat(" ", "seconds")


def _summary(series: "Series") -> dict[str, Any]:
    fields = ("patient_name", "patient_id", "accession_number", "modality", "description", "state", "reason")
    return {
        "study": series.study_id,
        "study_uid": series.study.uid,
        "series_uid": series.uid,
        "received": _moment(series.last_received_at),
        **{field: getattr(series, field) for field in fields},
    }


def _details(series: "Series") -> dict[str, Any]:
    fields = ("destination", "file_name", "state", "attempts", "detail")
    return _summary(series) | {
        "images": len(series.instances),
        "senders": series.senders,
        "seconds": series.outcome["outcome"]["seconds"] if series.outcome else {},
        "timeline": [{"at": _moment(item.at), "state": item.state, "reason": item.reason} for item in series.changes],
        "results": [
            result.content
            | {
                "folder": result.folder,
                "deliveries": [{field: getattr(item, field) for field in fields} for item in result.deliveries],
            }
            for result in series.results
        ],
    }


@app.command("list")
def list_studies(
    config: ConfigOption = DEFAULT_CONFIG,
    state: Annotated[str | None, typer.Option(help="Only studies with a series in this state.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=100_000, help="How many studies, newest first.")] = 50,
    as_json: JsonOption = False,
) -> None:
    """One line for each series of the latest studies."""
    from node.studies import recent_studies
    from node.tables import State

    if state and state not in get_args(State):
        raise JawnodeError(f"There is no state {state!r}. Choose from: {', '.join(get_args(State))}.")
    # Printed after the transaction: a pager must not hold the node's database.
    with _index(config) as session:
        rows = [
            _summary(series) for study in recent_studies(session, limit=limit, state=state) for series in study.series
        ]
    if as_json:
        typer.echo(json.dumps(rows, indent=2))
        return
    print_table(
        ["Study", "Received", "Patient", "ID", "Accession", "Series", "State", "Reason"],
        [
            [
                row["study"],
                row["received"][:16],
                row["patient_name"],
                row["patient_id"],
                row["accession_number"],
                row["description"] or row["modality"],
                coloured(row["state"]),
                row["reason"],
            ]
            for row in rows
        ],
    )


@app.command()
def show(study: StudyArgument, config: ConfigOption = DEFAULT_CONFIG, as_json: JsonOption = False) -> None:
    """A study's series, with their timelines, results and deliveries."""
    from node.studies import find_study

    with _index(config) as session:
        rows = [_details(series) for series in find_study(session, study).series]
    if as_json:
        typer.echo(json.dumps(rows, indent=2))
        return
    say(f"Study {rows[0]['study']}: {rows[0]['study_uid']}")
    for row in rows:
        say()
        say(f"Series {row['series_uid']}:", coloured(row["state"]), row["reason"])
        say(f"  {row['patient_name']} ({row['patient_id']}), {row['modality']} {row['description']}")
        say(f"  {row['images']} images from {', '.join(row['senders'])}")
        for change in row["timeline"]:
            say(f"  {change['at']} ", coloured(change["state"]), change["reason"])
        if row["seconds"]:
            say("  Seconds:", ", ".join(f"{stage} {seconds:.2f}" for stage, seconds in row["seconds"].items()))
        for result in row["results"]:
            say(f"  {'Result' if result is row['results'][-1] else 'Superseded result'} in {result['folder']}")
            say(f"    model {result['model']} on {result['runtime']}")
            for name, item in result["measurements"].items():
                say(f"    {name}: {item['value']:g} {item['unit']}")
            for item in result["deliveries"]:
                say(
                    f"    {item['file_name']} to {item['destination']}: {item['state']}, {item['attempts']} attempt(s)",
                    item["detail"],
                )


@app.command()
def retry(study: StudyArgument, config: ConfigOption = DEFAULT_CONFIG) -> None:
    """Try again whatever of a study was not delivered."""
    from node.studies import find_study, retry_study

    with _index(config) as session:
        count = len(retry_study(find_study(session, study)))
    say(
        f"{count} series will be tried again by the node."
        if count
        else "Every series is delivered or still on its way."
    )
