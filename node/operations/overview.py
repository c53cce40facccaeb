"""The site at a glance: what went through, how fast, and what needs someone."""

import math
import time
from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

from sqlalchemy import ColumnElement, and_, bindparam, func, select
from sqlalchemy.orm import Session, joinedload

from node.audit.patient_lists import record_patients
from node.index.database import reading
from node.index.tables import ACTIVE, AT_REST, Series
from node.monitoring.attention import NEEDS, count_needs
from node.monitoring.history import Milestone
from node.monitoring.review_counts import reviews_by_model
from node.operations.caller import Caller
from node.operations.details import FOR_LINES, series_line
from node.operations.leftovers import oldest_leftovers
from node.operations.views import Interval, Overview, Period

_HOUR = 3600
_INTERVALS: dict[Period, tuple[int, int]] = {"day": (_HOUR, 24), "week": (6 * _HOUR, 28), "month": (24 * _HOUR, 30)}
_LATEST = 5
_IS_WITHIN = and_(Milestone.at >= bindparam("start"), Milestone.at < bindparam("end"))
_COUNTS = select(Milestone.state, func.count()).where(_IS_WITHIN).group_by(Milestone.state)
_TIMES = select(Milestone.turnaround_seconds).where(_IS_WITHIN, Milestone.turnaround_seconds.is_not(None))


class _Verdicts(NamedTuple):
    counts: Counter[str]
    times: Sequence[float]


def overview(caller: Caller, period: Period = "day") -> Overview:
    length, count = _INTERVALS[period]
    now = time.time()
    start = now - (now + time.localtime(now).tm_gmtoff) % length - (count - 1) * length  # on the local clock's hours
    with reading(caller.sessions) as session:
        starts = [start + number * length for number in range(count)]
        parts = [_verdicts(session, since, since + length) for since in starts]
        waiting = select(Series.state, func.count(), func.min(Series.last_received_at)).where(Series.state.in_(ACTIVE))
        queue = session.execute(waiting.group_by(Series.state)).all()
        counts = count_needs(session)
        latest = {name: _latest(session, condition) if counts[name] else [] for name, condition in NEEDS.items()}
        figures = Overview(
            period=period,
            interval_seconds=length,
            intervals=[_interval(since, [part]) for since, part in zip(starts, parts, strict=True)],
            whole=_interval(start, parts),
            queue=dict.fromkeys(ACTIVE, 0) | {state: number for state, number, _ in queue},
            oldest_waiting_since=min((since for *_, since in queue), default=None),
            counts=counts,
            leftovers=oldest_leftovers(session),
            reviews=reviews_by_model(session),
            **{name: list(map(series_line, some)) for name, some in latest.items()},
        )
    caller.lists("[overview]", chain(*latest.values()))
    gone = [(item.study_uid, item.patient_id, item.patient_name) for item in figures.leftovers]
    record_patients(caller.sessions, gone, actor=caller.name, origin=caller.origin)
    return figures


def _verdicts(session: Session, start: float, end: float) -> _Verdicts:
    execute, span = session.connection().execute, {"start": start, "end": end}
    times = [seconds for seconds in execute(_TIMES, span).scalars() if seconds is not None]
    return _Verdicts(Counter(dict(execute(_COUNTS, span).all())), times)


def _interval(start: float, parts: Sequence[_Verdicts]) -> Interval:
    counts = sum((part.counts for part in parts), Counter[str]())
    times = sorted(seconds for part in parts for seconds in part.times)
    median, p95 = (times[math.ceil(share * len(times)) - 1] if times else None for share in (0.5, 0.95))
    return Interval(
        start=start, verdicts={state: counts[state] for state in AT_REST}, median_seconds=median, p95_seconds=p95
    )


def _latest(session: Session, condition: ColumnElement[bool]) -> Sequence[Series]:
    latest = select(Series.id).where(condition).order_by(Series.study_id.desc()).limit(_LATEST)  # light to sort
    query = select(Series).where(Series.id.in_(session.scalars(latest).all())).order_by(Series.study_id.desc())
    return session.scalars(query.options(*FOR_LINES, joinedload(Series.study))).all()
