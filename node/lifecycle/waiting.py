"""The series that wait for the dispatcher, as it sees them without the lock, and how long their senders are silent."""

import math
from typing import NamedTuple

from sqlalchemy import select
from sqlalchemy.orm import Session, defer

from node.hosts.clock import Silences
from node.index.tables import Series, Study
from node.lifecycle.states import UNPUBLISHED
from pipelines.classify import NO_SKULL_RADIOGRAPHS


class Seen(NamedTuple):
    id: int
    revision: int
    state: str
    reason: str
    modality: str
    priority: int
    is_volume: bool
    is_postponed: bool
    received_at: float
    ended_at: float | None
    study_id: int
    study_uid: str
    study_received_at: float
    uploaded_by: str | None

    @property
    def has_ended(self) -> bool:
        """The transfer that brought its last image has ended in good order."""
        return self.ended_at == self.received_at

    @property
    def may_be_radiograph(self) -> bool:
        return self.modality not in NO_SKULL_RADIOGRAPHS

    def unchanged(self, session: Session) -> Series | None:
        """Its outcome is read only when it is used, so that a series with an unreadable one can be failed."""
        same = {"id": self.id, "revision": self.revision, "state": self.state, "is_postponed": self.is_postponed}
        return session.scalar(select(Series).filter_by(**same).options(defer(Series.outcome)))


_SEEN = (
    select(Series.id, Series.revision, Series.state, Series.reason, Series.modality, Series.priority)
    .add_columns(Series.is_volume, Series.is_postponed, Series.last_received_at, Series.ended_at)
    .add_columns(Study.id, Study.uid, Study.last_received_at, Study.uploaded_by)
    .join_from(Series, Study)
    .order_by(Series.id)
)
WAITING = _SEEN.where(Series.state.in_(UNPUBLISHED), Series.state.in_(["receiving", "settling"]) | Series.is_postponed)
WAITING_RADIOGRAPHS = WAITING.where(Series.modality.not_in(sorted(NO_SKULL_RADIOGRAPHS)))
IN_THE_QUEUE = _SEEN.where(Series.state.in_(["queued", "processing"]), ~Series.is_postponed)


class Quiet(Silences):
    def of_series(self, seen: Seen) -> float:
        return self.seconds(("series", seen.id), seen.received_at)

    def of_study(self, seen: Seen) -> float:
        if seen.uploaded_by:  # it came whole
            return math.inf
        return self.seconds(("study", seen.study_id), seen.study_received_at)
