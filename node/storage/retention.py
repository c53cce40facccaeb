"""Removes the files of studies that are done with. The index and the audit trail keep their record."""

import logging
import shutil
import time
from collections.abc import Callable
from itertools import takewhile

from sqlalchemy import ColumnElement, and_, delete, func, or_, select
from sqlalchemy.orm import Session

from node import audit
from node.config.settings import Config, Retention
from node.index.database import Sessions, reading
from node.index.site_tables import Removal
from node.index.tables import ACTIVE, Instance, Kept, PublishedResult, Series, StateChange, Study
from node.monitoring import host_metrics
from node.storage.removals import empty_bin
from node.storage.spool import Spool

log = logging.getLogger(__name__)

_DAY_SECONDS = 86400
_PAUSE_SECONDS = 0.02  # between studies, in which senders get the lock
_SERIES_AT_ONCE = 10
_HEADROOM_GB = 5  # above limits.min_free_gb. With less, unused images do not wait for their time.
# A study goes whole or not at all: one of its reconstructions may yet have to stand in for another.
_IS_UNFINISHED = or_(
    Series.state.in_([*ACTIVE, "held"]),
    Series.results.any(or_(PublishedResult.standing == "held", PublishedResult.flag.is_not(None))),
)
# Nobody waits for an upload that is at rest.
_IS_NEEDED = Study.series.any(and_(_IS_UNFINISHED, or_(Study.uploaded_by.is_(None), Series.state.in_(ACTIVE))))
_IS_UNRESOLVED = and_(Study.uploaded_by.is_(None), Study.series.any(Series.state.in_(["refused", "failed"])))


def apply_retention(retention: Retention, spool: Spool, sessions: Sessions, may_go_on: Callable[[], bool]) -> None:
    empty_bin(spool, sessions)
    if retention.images_days is None:
        return
    images_are_due = _is_due(retention.images_days, "all", retention)
    _remove(images_are_due, spool, sessions, may_go_on)
    if retention.results_days is not None:
        _remove(_is_due(retention.results_days, "results", retention), spool, sessions, may_go_on)
    with reading(sessions) as session:
        count = session.scalar(select(func.count(Study.id)).where(images_are_due, _IS_NEEDED)) or 0
    host_metrics.STUDIES_OVERDUE.set(count)
    if count:
        log.warning("%d studies are kept past retention, because a result is undelivered, held or flagged", count)


def remove_unused(config: Config, spool: Spool, sessions: Sessions, may_go_on: Callable[[], bool]) -> None:
    """The images of series that were skipped from their headers. They must never fill the disk for today's."""
    is_short = shutil.disk_usage(spool.root).free < (config.limits.min_free_gb + _HEADROOM_GB) * 1e9
    moment = time.time() - (0 if is_short else config.retention.unused_hours * 3600)
    # With nothing joined to it, the state would tempt SQLite to walk every skipped series.
    due = select(Series).where(Series.unused_since <= moment, Series.state.concat("") == "skipped")
    while may_go_on():
        with reading(sessions) as session:
            if not (numbers := session.scalars(due.with_only_columns(Series.id).limit(_SERIES_AT_ONCE)).all()):
                return
        with sessions.begin() as session:
            for series in session.scalars(due.where(Series.id.in_(numbers))).all():
                _remove_images(session, series)
                if not series.study.image_count:
                    series.study.kept = "results"
        empty_bin(spool, sessions)
        time.sleep(_PAUSE_SECONDS)


def _is_due(days: float, kept: Kept, retention: Retention) -> ColumnElement[bool]:
    """Someone may yet look into a refusal or a failure, so those have longer."""
    has_had_longer = _is_older_than(retention.refused_days)
    return and_(Study.kept == kept, _is_older_than(days), or_(~_IS_UNRESOLVED, has_had_longer))


def _is_older_than(days: float) -> ColumnElement[bool]:
    """Counted from the last image or verdict, so a study that was held for weeks does not go on its release."""
    moment = time.time() - days * _DAY_SECONDS
    has_changed = Study.series.any(Series.changes.any(StateChange.at >= moment))
    return and_(Study.last_received_at < moment, Study.retained_from < moment, ~has_changed)


def _remove(is_due: ColumnElement[bool], spool: Spool, sessions: Sessions, may_go_on: Callable[[], bool]) -> None:
    due = select(Study).where(is_due, ~_IS_NEEDED)
    with reading(sessions) as session:
        numbers = session.scalars(due.with_only_columns(Study.id)).all()
    for number in takewhile(lambda _: may_go_on(), numbers):
        with sessions.begin() as session:
            if study := session.scalar(due.where(Study.id == number)):
                if study.kept == "all":
                    for series in study.series:
                        _remove_images(session, series)
                    study.kept, study.image_count = "results", 0
                else:
                    _remove_results(session, study, spool)
        empty_bin(spool, sessions)
        time.sleep(_PAUSE_SECONDS)


def _remove_images(session: Session, series: Series) -> None:
    paths = session.scalars(delete(Instance).filter_by(series_id=series.id).returning(Instance.path)).all()
    series.unused_since = None
    if paths:
        series.study.image_count -= len(paths)
        session.add(Removal(paths=list(paths)))
        _note(session, series, "images", len(paths))


def _remove_results(session: Session, study: Study, spool: Spool) -> None:
    for series in study.series:
        spool.drop_results_except(series.id, ())
        if series.results:
            _note(session, series, "results", len(series.results))
    study.kept = "nothing"


def _note(session: Session, series: Series, what: str, count: int) -> None:
    audit.record(session, "deleted", series, actor="retention", origin=audit.local_account(), removed=what, count=count)
    log.info("Study %d, series %d: retention removed its %s", series.study_id, series.id, what)
