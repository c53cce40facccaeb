"""Migrating takes longer than most tests do, so they start from a copy of an index that has just been migrated."""

from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from node.audit.chain import Chain
from node.index.database import database_file, open_database


@cache
def _content():
    with TemporaryDirectory() as folder, patch.object(Chain, "attach"):  # each site begins a trail of its own
        open_database(Path(folder)).kw["bind"].dispose()
        return database_file(Path(folder)).read_bytes()


def opened(data_dir, server=None):
    if not server and not database_file(data_dir).exists():
        database_file(data_dir).write_bytes(_content())
    return open_database(data_dir, server)
