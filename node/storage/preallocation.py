"""The files that instances are received into. They are made empty, a batch at a time, under their final names.

A batch has a row in the index for as long as a crash could leave a file of it unaccounted for.
"""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from threading import Lock

from sqlalchemy import delete, select

from node.index.database import Sessions, reading
from node.index.site_tables import Batch
from node.storage.spool import Spool

_BATCH_FILES = 256


@dataclass
class _OpenBatch:
    folder: str
    free: list[Path]
    in_use: set[Path] = field(default_factory=set)
    kept: set[Path] = field(default_factory=set)
    is_doubtful: bool = False


class Slots:
    def __init__(self, spool: Spool, sessions: Sessions, host: str) -> None:
        self._spool, self._sessions, self._host = spool, sessions, host
        self._open: dict[Path, _OpenBatch] = {}
        self._lock = Lock()

    @contextmanager
    def slot(self) -> Iterator[Path]:
        """The file is removed afterwards, unless it was kept."""
        batch, path = self._take()
        while not path.exists():  # this host was taken for dead, and the batch swept
            with self._lock:
                batch.free.clear()
                batch.in_use.remove(path)
                batch.is_doubtful = True
            batch, path = self._take()
        try:
            yield path
        finally:
            try:
                if path not in batch.kept:
                    path.unlink(missing_ok=True)
            except OSError:  # the sender must still get its answer
                self.doubt(path)
            with self._lock:
                batch.in_use.remove(path)

    def keep(self, path: Path) -> None:
        self._open[path.parent].kept.add(path)

    def doubt(self, path: Path) -> None:
        """The index may or may not name this file, so its whole batch is left to be checked like a crashed one."""
        with self._lock:
            batch = self._open[path.parent]
            batch.kept.add(path)
            batch.free.clear()
            batch.is_doubtful = True

    def close(self) -> None:
        with self._lock:
            for batch in self._open.values():
                self._spool.remove_images(batch.free)
                batch.free.clear()
            self._close_finished()

    def abandoned(self, living: Collection[str]) -> Iterator[str]:
        """The folders of batches that no host is filling. The caller has each forgotten once it is dealt with."""
        with self._lock:
            self._close_finished()
            mine = {batch.folder for batch in self._open.values()}
            with reading(self._sessions) as session:
                rows = [row for row in session.scalars(select(Batch).order_by(Batch.id)) if row.folder not in mine]
        for row in rows:
            if (row.owner == self._host or row.owner not in living) and self._claim(row):
                yield row.folder

    def _take(self) -> tuple[_OpenBatch, Path]:
        with self._lock:
            self._close_finished()
            batch = next((batch for batch in self._open.values() if batch.free), None) or self._new_batch()
            batch.in_use.add(path := batch.free.pop())
        return batch, path

    def _claim(self, seen: Batch) -> bool:
        """From here on its former owner, who may only have been slow, can add nothing to it."""
        with self._sessions.begin() as session:
            if row := session.scalar(select(Batch).filter_by(folder=seen.folder, owner=seen.owner)):
                row.owner = self._host
        return row is not None

    def _new_batch(self) -> _OpenBatch:
        folder = self._spool.new_image_folder()
        self._list(folder)
        batch = _OpenBatch(folder, self._spool.create_empty_files(folder, _BATCH_FILES)[::-1])
        self._open[self._spool.root / folder] = batch
        return batch

    def _close_finished(self) -> None:
        for key, batch in list(self._open.items()):
            if not batch.free and not batch.in_use:
                del self._open[key]
                (self._list if batch.is_doubtful else self.forget)(batch.folder)

    def _list(self, folder: str) -> None:
        with self._sessions.begin() as session:
            if not session.scalar(select(Batch).filter_by(folder=folder)):
                session.add(Batch(folder=folder, owner=self._host))

    def forget(self, folder: str) -> None:
        """This transaction is synced, and with it the rows of all the batch's files."""
        with self._sessions.begin() as session:
            session.execute(delete(Batch).filter_by(folder=folder, owner=self._host))
