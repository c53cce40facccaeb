"""More instances of series that are arriving, on SQLite. Through SQLAlchemy they take four times as long.

sqlite3 lets go of the GIL for each named parameter and each row that it returns. With many senders that costs more
than the SQL, so these statements have neither.
"""

import re
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from operator import itemgetter
from pathlib import Path
from typing import Any

from node.index.database import PATIENCE_SECONDS
from node.receive.indexing import OWNER, SERIES_CHANGES, STUDY_CHANGES

_NAMED = re.compile(r":(\w+)")


class _Statement:
    def __init__(self, sql: str) -> None:
        self._sql, self._in_order = _NAMED.sub("?", sql), itemgetter(*_NAMED.findall(sql))

    def __call__(self, connection: sqlite3.Connection, values: dict[str, Any]) -> int:
        return connection.execute(self._sql, self._in_order(values)).rowcount


_add_if_usual = _Statement(
    "INSERT INTO instance (series_id, uid, path) SELECT series.id, :sop_uid, :path "
    "FROM study JOIN series ON study.id = study_id WHERE study.uid = :study_uid AND series.uid = :series_uid "
    "AND state = 'receiving' AND moved_to IS NULL AND image_count < :most_images "
    f"AND :sender IN (SELECT value FROM json_each(senders)) AND :owner = ({OWNER.text}) ON CONFLICT DO NOTHING"
)
_touch_study = _Statement(f"UPDATE study {STUDY_CHANGES} WHERE uid = :study_uid")
_touch_series = _Statement(
    f"UPDATE series {SERIES_CHANGES} WHERE id = (SELECT series_id FROM instance WHERE id = last_insert_rowid())"
)


class Shortcut:
    """For one thread at a time."""

    def __init__(self, file: Path) -> None:
        self._connection = sqlite3.connect(file, PATIENCE_SECONDS, isolation_level=None, check_same_thread=False)
        self._connection.execute("PRAGMA synchronous=NORMAL")  # as in `quick_write`

    @contextmanager
    def transaction(self, *, owner: str, most_images: int) -> Iterator[Callable[[str, str, dict[str, Any]], bool]]:
        """Gives what adds an instance. In any other case that changes nothing, and says False: it is for `record`."""

        def add(sender: str, folder: str, values: dict[str, Any]) -> bool:
            usual = {"sender": sender, "folder": folder, "owner": owner, "most_images": most_images}
            if is_added := bool(_add_if_usual(self._connection, values | usual)):
                _touch_series(self._connection, values)
                _touch_study(self._connection, values)
            return is_added

        self._connection.execute("BEGIN IMMEDIATE")
        with self._connection:
            yield add

    def close(self) -> None:
        self._connection.close()
