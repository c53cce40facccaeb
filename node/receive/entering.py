"""Enters instances that are on disk in the index. Those of senders side by side share a transaction."""

from collections.abc import Hashable
from dataclasses import dataclass
from pathlib import Path
from threading import Lock
from typing import Any

from pydicom import Dataset
from sqlalchemy import event, update
from sqlalchemy.orm import Session

from dicom_io.network.incoming_instance import Route
from node import audit
from node.audit.coalescing import Recent
from node.config.settings import Config
from node.index.database import Sessions, database_file, quick_write
from node.index.site_tables import Batch
from node.receive.grouping import Groups
from node.receive.indexing import OWNER, Entry, indexed_path, record
from node.receive.shortcut import Shortcut

_TRANSFER_SECONDS = 60  # for so long, one audit event answers for what a sender sends of a study


@dataclass(frozen=True, eq=False)
class Newcomer:
    sender: str
    route: Route
    values: dict[str, Any]

    @property
    def folder(self) -> str:
        return str(self.values["path"]).rpartition("/")[0]

    @property
    def subject(self) -> audit.Subject:
        return audit.Subject(self.values["study_uid"], self.values["patient_id"], self.values["patient_name"])

    def audit_key(self, name: str) -> Hashable:
        return name, self.sender, self.route, self.subject


class Registrar:
    def __init__(self, config: Config, root: Path, sessions: Sessions, host: str) -> None:
        self._root, self._sessions, self._host = root, sessions, host
        self._most_images = config.limits.max_instances_per_study
        self._shortcut = None if config.server else Shortcut(database_file(root))
        self._turn = Lock()  # queueing is quicker than SQLite's sleep and retry
        self._groups: Groups[Newcomer, Entry] = Groups(self._enter_group)
        self._audited = Recent(_TRANSFER_SECONDS)

    def enter(self, newcomer: Newcomer) -> Entry:
        """After any error but InputError, the index may or may not have it."""
        return self._groups.join(newcomer)

    def adopt(self, newcomer: Newcomer, header: Dataset) -> str | None:
        """For a file that a crash has left. If the index knows the instance, this only gives the path that it has."""
        with self._turn, quick_write(self._sessions) as session:
            if not (known := indexed_path(session, header)):
                self._record(session, newcomer, set())
        return known

    def close(self) -> None:
        if self._shortcut:
            with self._turn:
                self._shortcut.close()

    def _enter_group(self, group: list[Newcomer]) -> list[Entry | Exception]:
        with self._turn:
            outcomes: dict[Newcomer, Entry | Exception] = dict.fromkeys(self._take_shortcut(group), Entry())
            # Each locks its study's row, so receivers that share PostgreSQL must take them in one order.
            rest = sorted((it for it in group if it not in outcomes), key=lambda it: it.values["study_uid"])
            try:
                while rest:
                    outcomes |= self._try_together(rest)
                    rest = [it for it in rest if it not in outcomes]
            except Exception as error:
                outcomes |= dict.fromkeys(rest, error)
        return [outcomes[it] for it in group]

    def _take_shortcut(self, group: list[Newcomer]) -> list[Newcomer]:
        if not self._shortcut or not (audited := [it for it in group if it.audit_key("received") in self._audited]):
            return []
        with self._shortcut.transaction(owner=self._host, most_images=self._most_images) as add:
            return [it for it in audited if add(it.sender, it.folder, it.values)]

    def _try_together(self, group: list[Newcomer]) -> dict[Newcomer, Entry | Exception]:
        """Enters all of them, or else none: then it answers for the one that failed, and for no other."""
        entries: dict[Newcomer, Entry] = {}
        noted: set[Hashable] = set()
        with quick_write(self._sessions) as session:
            folders = {it.folder for it in group}
            owners = {folder: session.connection().execute(OWNER, {"folder": folder}).scalar() for folder in folders}
            for newcomer in group:
                try:
                    if owners[newcomer.folder] != self._host:
                        raise OSError("this receiver was silent for too long, and another has taken over its files")
                    entries[newcomer] = self._record(session, newcomer, noted)
                except Exception as error:
                    session.rollback()
                    return {newcomer: error}
        if self._shortcut and any(entry.must_sync for entry in entries.values()):  # PostgreSQL has synced
            with self._sessions.begin() as session:
                session.execute(update(Batch).where(Batch.folder.in_(folders)).values(syncs=Batch.syncs + 1))
        return {**entries}

    def _record(self, session: Session, newcomer: Newcomer, noted: set[Hashable]) -> Entry:
        """`noted` has what this transaction has audited so far."""
        sender, route = newcomer.sender, newcomer.route
        entry = record(session, sender, newcomer.values, self._root, most_images=self._most_images)
        key = newcomer.audit_key(entry.event)
        if entry.is_first or not (key in noted or key in self._audited):
            audit.record(
                session, entry.event, newcomer.subject, actor=sender, origin=route.address, protocol=route.protocol
            )
            noted.add(key)
            event.listen(session, "after_commit", lambda _: self._audited.add(key))
        return entry
