"""Where the trail ends, kept outside the database so that a cut tail shows.

It is the name of an empty file, and the highest counts. So no crash can tear it, and hosts need no lock to move it.
"""

import re
from pathlib import Path
from typing import NamedTuple

_NAME = re.compile(r"([0-9]{1,15})-([0-9a-f]{64})")


class Mark(NamedTuple):
    number: int
    signature: str


MISSING = Mark(0, "")


def _marks(folder: Path) -> dict[Mark, str]:
    try:
        names = [path.name for path in folder.iterdir()]
    except FileNotFoundError:
        return {}
    return {Mark(int(match[1]), match[2]): name for name in names if (match := _NAME.fullmatch(name))}


def read_anchor(folder: Path) -> Mark:
    return max(_marks(folder), default=MISSING)


def move_anchor(folder: Path, mark: Mark) -> None:
    (folder / f"{mark.number}-{mark.signature}").touch(0o600)  # a command has its user's umask
    for _, name in sorted(_marks(folder).items())[:-1]:
        (folder / name).unlink(missing_ok=True)
