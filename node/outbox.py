"""Delivery. Each destination has its own outbox and thread, so a dead one blocks no other."""

import time
from pathlib import Path

from sqlalchemy import Select, select

from dicom_io.sender import Destination, Receipt, send
from node.database import Sessions
from node.outcome import Result
from node.states import change_state
from node.tables import Delivery, PublishedResult, Series

LONGEST_BACKOFF_SECONDS = 60
MAX_REJECTIONS = 4  # some systems answer a passing fault with a permanent status
_BATCH = 30
_POLL_SECONDS = 1.0


def queue_deliveries(result: PublishedResult, destinations: list[str]) -> None:
    """What a destination has already stored is not sent to it again."""
    existing = {(delivery.destination, delivery.file_name): delivery for delivery in result.deliveries}
    for delivery in result.deliveries:
        if delivery.state != "stored":
            delivery.state = "cancelled"
    for destination in destinations:
        for file in Result.model_validate(result.content).files:
            delivery = existing.get((destination, file.name)) or Delivery(destination=destination, file_name=file.name)
            if delivery not in result.deliveries:
                result.deliveries.append(delivery)
            if delivery.state != "stored":
                delivery.state, delivery.detail = "pending", ""
                delivery.attempts, delivery.rejections, delivery.next_attempt_at = 0, 0, 0
    _summarise(result)


def _summarise(result: PublishedResult) -> None:
    unsent = [delivery for delivery in result.deliveries if delivery.state in ("pending", "rejected")]
    trouble = " ".join(dict.fromkeys(f"{item.destination}: {item.detail}." for item in unsent if item.detail))
    if any(delivery.state == "pending" for delivery in unsent):
        change_state(result.series, "sending", trouble)
    elif unsent:
        change_state(result.series, "failed", f"Not every object was stored. {trouble}")
    else:
        change_state(result.series, "delivered", " ".join(result.content["caveats"]))


def _pending() -> Select[Delivery]:
    """A series that has been reopened sends nothing until its new outcome is known."""
    return (
        select(Delivery)
        .join(PublishedResult)
        .join(Series)
        .where(Delivery.state == "pending", Series.state == "sending")
    )


def resume_deliveries(sessions: Sessions, destinations: list[str]) -> None:
    """At start: try everything at once, since the config may just have been mended."""
    with sessions.begin() as session:
        for delivery in session.scalars(_pending()).all():
            delivery.next_attempt_at = 0
            if delivery.destination not in destinations:
                delivery.state, delivery.detail = "rejected", "it is no longer in the config"
                _summarise(delivery.result)


def backoff_seconds(attempts: int) -> float:
    return float(min(2 ** min(attempts - 1, 16), LONGEST_BACKOFF_SECONDS))


class Outbox:
    def __init__(self, *, ae_title: str, destination: Destination, data_dir: Path, sessions: Sessions) -> None:
        self._ae_title, self._destination, self._data_dir, self._sessions = ae_title, destination, data_dir, sessions

    def tick(self) -> float:
        """A crash between sending and recording sends the same instances again, which a PACS takes as one."""
        due = _pending().where(
            Delivery.destination == self._destination.ae_title, Delivery.next_attempt_at <= time.time()
        )
        with self._sessions.begin() as session:
            batch = session.scalars(due.order_by(Delivery.next_attempt_at, Delivery.id).limit(_BATCH)).all()
            files = [self._data_dir / delivery.result.folder / delivery.file_name for delivery in batch]
        if not batch:
            return _POLL_SECONDS
        receipts = send(self._ae_title, self._destination, files)
        with self._sessions.begin() as session:
            deliveries = [session.get_one(Delivery, delivery.id) for delivery in batch]
            for delivery, receipt in zip(deliveries, receipts, strict=True):
                _note(delivery, receipt)
            for result in dict.fromkeys(delivery.result for delivery in deliveries):
                if result.series.state == "sending" and result is result.series.results[-1]:
                    _summarise(result)
        return 0


def _note(delivery: Delivery, receipt: Receipt) -> None:
    delivery.attempts += 1
    delivery.rejections += receipt.fate == "rejected"
    delivery.detail = receipt.detail
    delivery.next_attempt_at = time.time() + backoff_seconds(delivery.attempts)
    if receipt.fate == "stored":
        delivery.state = "stored"
    elif delivery.rejections >= MAX_REJECTIONS:
        delivery.state = "rejected"
