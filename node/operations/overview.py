"""The site at a glance: what went through, how fast, and what needs someone."""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Sequence

from sqlalchemy import ColumnElement, func, select
from sqlalchemy.orm import Session, selectinload

from node.database import reading
from node.operations.caller import Caller
from node.operations.details import series_line
from node.operations.search import SERIES_THAT_ARE
from node.operations.views import Interval, Overview, Period, SeriesLine
from node.tables import ACTIVE, AT_REST, Series

_HOUR = 3600
_INTERVALS: dict[Period, tuple[int, int]] = {"day": (_HOUR, 24), "week": (6 * _HOUR, 28), "month": (24 * _HOUR, 30)}
_LATEST = 5
_NEEDING = {"failed": Series.state == "failed", **{name: SERIES_THAT_ARE[name] for name in ("review", "flagged")}}


def overview(caller: Caller, period: Period = "day") -> Overview:
    caller.looks("searched", query="[overview]")
    length, count = _INTERVALS[period]
    now = time.time()
    start = now - (now + time.localtime(now).tm_gmtoff) % length - (count - 1) * length  # on the local clock's hours
    with reading(caller.sessions) as session:
        recent = select(Series.verdict_at, Series.state, Series.turnaround_seconds).where(Series.verdict_at >= start)
        verdicts = defaultdict(list)
        for at, state, seconds in session.connection().execute(recent).all():
            verdicts[min(int((at - start) // length), count - 1)].append((state, seconds))
        waiting = select(Series.state, func.count(), func.min(Series.last_received_at)).where(Series.state.in_(ACTIVE))
        queue = session.execute(waiting.group_by(Series.state)).all()
        return Overview(
            period=period,
            interval_seconds=length,
            intervals=[_interval(start + number * length, verdicts[number]) for number in range(count)],
            whole=_interval(start, [verdict for part in verdicts.values() for verdict in part]),
            queue=dict.fromkeys(ACTIVE, 0) | {state: number for state, number, _ in queue},
            oldest_waiting_since=min((since for *_, since in queue), default=None),
            counts={
                name: session.scalars(select(func.count(Series.id)).where(condition)).one()
                for name, condition in _NEEDING.items()
            },
            **{name: _latest(session, condition) for name, condition in _NEEDING.items()},
        )


def _interval(start: float, verdicts: Sequence[tuple[str, float]]) -> Interval:
    counts = Counter(state for state, _ in verdicts)
    times = sorted(seconds for state, seconds in verdicts if state in ("delivered", "held"))
    median, p95 = (times[math.ceil(share * len(times)) - 1] if times else None for share in (0.5, 0.95))
    return Interval(
        start=start, verdicts={state: counts[state] for state in AT_REST}, median_seconds=median, p95_seconds=p95
    )


def _latest(session: Session, condition: ColumnElement[bool]) -> list[SeriesLine]:
    query = select(Series).where(condition).order_by(Series.study_id.desc()).limit(_LATEST)
    return [series_line(series) for series in session.scalars(query.options(selectinload(Series.results)))]
