"""The one place where a series changes state."""

import logging
import time

from sqlalchemy.orm import object_session

from node.series_metrics import count_change
from node.tables import Series, State, StateChange, storable

log = logging.getLogger(__name__)


def change_state(series: Series, state: State, reason: str = "") -> None:
    """The timeline entry and the metrics join the caller's transaction, so they are stored only if the change is."""
    reason = storable(reason)
    if (series.state, series.reason) == (state, reason):
        return
    former, series.state, series.reason = series.state, state, reason
    series.changes.append(StateChange(at=time.time(), state=state, reason=reason))
    if state != former:
        session = object_session(series)
        assert session is not None
        count_change(session, series, former)
        fields = {"study": series.study_id, "series": series.id, "state": state}  # a reason can describe the patient
        log.info("Study %(study)d, series %(series)d: %(state)s", fields, extra=fields)


def reopen(series: Series, reason: str = "") -> None:
    """Start again from the images. Work in flight on the old revision is dropped when it ends."""
    series.revision += 1
    change_state(series, "receiving", reason)
