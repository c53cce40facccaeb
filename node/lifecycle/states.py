"""The transitions that a series and a result may make, and the only functions that make them."""

import logging
import time

from sqlalchemy.orm import Session, object_session

from node.hosts.bell import ring
from node.index.outcome import Withdrawal
from node.index.tables import AT_REST, PublishedResult, Series, Standing, State, StateChange, storable
from node.monitoring.site_metrics import count_change

log = logging.getLogger(__name__)

IN_FLIGHT = ("receiving", "queued", "processing")  # its outcome is not known yet
UNPUBLISHED = (*IN_FLIGHT, "settling")

# From any state a series may also go back to "receiving", and its reason may change.
_STATES: dict[str, tuple[State, ...]] = {
    "": (),
    "receiving": ("queued", "settling", "failed"),  # what no pipeline takes is never queued
    "queued": ("processing", "failed"),
    "processing": ("settling", "failed"),
    "settling": ("sending", "delivered", "held", "skipped", "refused", "failed"),
    "sending": ("delivered", "held", "skipped", "refused", "failed"),
    "held": ("sending", "delivered", "skipped", "refused", "failed"),
    "failed": ("sending", "delivered", "held", "skipped", "refused"),
    "delivered": ("sending", "skipped", "refused"),
    "refused": ("delivered", "skipped"),  # the last object of an earlier result may have been on its way
    "skipped": ("delivered", "refused"),
}
_STANDINGS: dict[Standing | None, tuple[Standing, ...]] = {
    None: ("held", "cleared", "rejected", "withdrawn"),
    "held": ("cleared", "superseded", "rejected", "withdrawn"),
    "cleared": ("held", "superseded", "withdrawn"),
    "superseded": ("held", "cleared", "rejected", "withdrawn"),  # its images or settings can come back
    "rejected": (),
    "withdrawn": (),
}


class ForbiddenTransition(Exception):
    """A fault in the node. Its transaction is undone."""


def session_of(row: Series | PublishedResult) -> Session:
    session = object_session(row)
    assert session is not None
    return session


def change_state(series: Series, state: State, reason: str = "") -> None:
    """The timeline entry and the metrics join the caller's transaction, so they are stored only if the change is."""
    former, reason = series.state, storable(reason)
    if state not in (former, "receiving", *_STATES[former]):
        raise ForbiddenTransition(f"series {series.id} cannot go from {former} to {state}")
    series.search_text = series.words_to_find_it()
    if (former, series.reason) == (state, reason):
        return
    series.state, series.reason, now = state, reason, time.time()
    if state in AT_REST and series.verdict_at is None:  # a release or a retry says nothing of the node's speed
        series.verdict_at, series.turnaround_seconds = now, max(now - series.last_received_at, 0)
    series.changes.append(StateChange(at=now, state=state, reason=reason))
    if state != former:
        count_change(session_of(series), series, former)
        fields = {"study": series.study_id, "series": series.id, "state": state}  # a reason can describe the patient
        log.info("Study %(study)d, series %(series)d: %(state)s", fields, extra=fields)


def reopen(series: Series, reason: str = "") -> None:
    """Start again from the images. Work in flight on the old revision is dropped when it ends."""
    series.revision += 1
    series.is_postponed, series.unused_since = False, None
    change_state(series, "receiving", reason)
    if reason:  # it is not for a sender's images, whose end has yet to come
        ring(session_of(series), "dispatcher")


def change_standing(result: PublishedResult, standing: Standing) -> None:
    """Only a cleared result has objects that wait to be sent."""
    if standing not in (result.standing, *_STANDINGS[result.standing]):
        raise ForbiddenTransition(f"result {result.id} cannot go from {result.standing} to {standing}")
    result.standing = standing
    if standing != "cleared":
        stop_sending(result)


def stop_sending(result: PublishedResult) -> None:
    for delivery in result.deliveries:
        if delivery.state in ("pending", "rejected"):
            delivery.state = "cancelled"


def condemn(result: PublishedResult, withdrawal: Withdrawal) -> None:
    change_standing(result, withdrawal.standing)
    result.withdrawal, result.flag = withdrawal, "withdrawal unfinished" if result.is_out else None
