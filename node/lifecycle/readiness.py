"""When an outcome may be published: once nothing that is still to come is likely to change it."""

import math

from sqlalchemy import select
from sqlalchemy.orm import Session

from node.config.settings import Config
from node.hosts.heartbeat import Heartbeat
from node.index.database import Sessions, reading
from node.index.outcome import Outcome
from node.index.tables import Series
from node.lifecycle.arrivals import copies_of
from node.lifecycle.priorities import is_radiograph_job
from node.lifecycle.publishing import outcome_of
from node.lifecycle.states import IN_FLIGHT
from node.lifecycle.superseding import other_volumes
from node.lifecycle.waiting import Quiet, Seen
from node.lifecycle.work import UNFINISHED

LONGEST_OPEN_SECONDS = 1800  # an association that lives on C-ECHO alone must not hold a study for ever


def has_alike(session: Session, study_id: int, modality: str, states: tuple[str, ...]) -> bool:
    alike = select(Series.id).filter_by(study_id=study_id, modality=modality)
    return session.scalar(alike.where(Series.state.in_(states)).limit(1)) is not None


class Readiness:
    """It remembers what holds series up, or a study of hundreds would be looked up hundreds of times in each round."""

    def __init__(self, config: Config, sessions: Sessions, heartbeat: Heartbeat, quiet: Quiet) -> None:
        self._config, self._sessions, self._heartbeat, self.quiet = config, sessions, heartbeat, quiet
        self._held_up: set[tuple[int, str | None]] = set()  # studies, and the volumes of one modality in a study
        self._must_settle: dict[int, int] = {}  # revisions of radiographs, though their transfer has ended

    def begin_round(self) -> None:
        self._held_up.clear()

    def forget(self, series_id: int) -> None:
        self._must_settle.pop(series_id, None)

    def seconds_left(self, seen: Seen) -> float:
        wait = self._config.incomplete_wait_seconds if seen.reason == UNFINISHED else 0
        return max(self._config.settle_seconds, wait) - self.quiet.of_study(seen)

    def seems_ready(self, seen: Seen) -> bool:
        """Without the lock."""
        may_go_early = seen.has_ended and is_radiograph_job(seen.priority)
        is_due = self.seconds_left(seen) <= 0 or (may_go_early and self._must_settle.get(seen.id) != seen.revision)
        if not is_due or (seen.study_id, None) in self._held_up:
            return False
        if seen.is_volume and (seen.study_id, seen.modality) in self._held_up:
            return False
        with reading(self._sessions) as session:
            return self.ready(session, seen) is not None

    def ready(self, session: Session, seen: Seen) -> Series | None:
        if not (series := seen.unchanged(session)) or not (outcome := outcome_of(series)):
            return None
        quiet_seconds = self.quiet.of_study(seen)
        if seen.has_ended and quiet_seconds < LONGEST_OPEN_SECONDS:
            if not _stands_alone(series, outcome):
                self._must_settle[seen.id] = seen.revision
            elif self._heartbeat.may_be_arriving(session, seen.study_uid, math.inf):
                self._held_up.add((seen.study_id, None))
                return None
            else:
                return series
        if self.seconds_left(seen) > 0 or series.study.last_received_at != seen.study_received_at:
            return None
        is_waited_for = quiet_seconds < LONGEST_OPEN_SECONDS
        if is_waited_for and self._heartbeat.may_be_arriving(session, seen.study_uid, quiet_seconds):
            self._held_up.add((seen.study_id, None))
            return None
        is_unfinished = outcome.more_may_arrive
        if outcome.candidate and series.is_volume:
            if has_alike(session, seen.study_id, seen.modality, IN_FLIGHT):  # any may prove a better reconstruction
                self._held_up.add((seen.study_id, seen.modality))
                return None
            settling = [outcome_of(other) for other in other_volumes(series) if other.state == "settling"]
            is_unfinished |= any(other and other.more_may_arrive and _of_one_scan(outcome, other) for other in settling)
        return series if not is_unfinished or quiet_seconds >= self._config.incomplete_wait_seconds else None


def _stands_alone(series: Series, outcome: Outcome) -> bool:
    """A radiograph's result rests on that image alone, so no later image changes it.

    But a changed image or patient may be followed by another change, and each would have to be withdrawn by hand.
    """
    is_whole = series.ended_at == series.last_received_at and not outcome.more_may_arrive
    if not (is_whole and is_radiograph_job(series.priority) and outcome.results):
        return False
    ids = {result.result_id for result in outcome.results}
    return all(row.content.result_id in ids for row in series.results) and not copies_of(series)


def _of_one_scan(first: Outcome, second: Outcome) -> bool:
    if not first.candidate or not second.candidate:
        return False
    return first.candidate.reconstruction.is_of_same_scan(second.candidate.reconstruction)
