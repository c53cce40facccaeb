"""What the commands share: the config option, and output in which text stays text."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text

DEFAULT_CONFIG = Path("jawnode.toml")
ConfigOption = Annotated[Path, typer.Option("--config", metavar="FILE", readable=False, help="The config file.")]

console, problems = Console(highlight=False), Console(stderr=True, highlight=False)

_COLOURS = {
    "delivered": "green",
    "done": "green",
    "ok": "green",
    "held": "yellow",
    "refused": "yellow",
    "skipped": "dim",
    "failed": "red",
    "problem": "red",
}


def plain(value: object, style: str = "") -> Text:
    """Neither Rich's markup nor a terminal's control codes take effect."""
    return Text("".join(letter if letter.isprintable() else "?" for letter in str(value)), style)


def coloured(state: str) -> Text:
    return plain(state, _COLOURS.get(state, ""))


def say(*parts: object) -> None:
    console.print(*(part if isinstance(part, Text) else plain(part) for part in parts), soft_wrap=True)


def print_table(headings: list[str], rows: Sequence[Sequence[object]]) -> None:
    table = Table(box=None, pad_edge=False)
    for heading in headings:
        table.add_column(heading, overflow="fold")
    for row in rows:
        table.add_row(*(cell if isinstance(cell, Text) else plain(cell) for cell in row))
    # In a pipe, one row stays one line.
    (console if console.is_terminal else Console(width=10_000, highlight=False)).print(table)


@contextmanager
def activity() -> Iterator[Callable[[str], None]]:
    """One line that says what is going on. Only a terminal shows it."""
    with console.status("Starting") as line:
        yield lambda words: line.update(plain(words))


def in_words(error: Exception) -> str:
    """The system's complaint about a file, with the cure."""
    if not isinstance(error, OSError) or not isinstance(error.filename, str | Path):
        return str(error)
    path = Path(error.filename).absolute()
    if isinstance(error, PermissionError):
        from node.audit import local_account

        return f"Permission denied: {local_account()} may not use {path}. Check its owner and mode, and its folders'."
    cures = {
        FileExistsError: "Choose another name.",
        FileNotFoundError: "Check the name, and that its folder exists.",
        IsADirectoryError: "Name a file.",
        NotADirectoryError: "Name a folder.",
    }
    return f"{path}: {error.strerror}. {cures.get(type(error), '')}".rstrip()


def check_pipeline(kind: str | None) -> None:
    from pipelines.registry import registered

    if kind is not None:
        registered(kind)
