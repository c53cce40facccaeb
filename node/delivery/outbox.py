"""Delivery. Each destination has its own outbox and thread, so a dead one blocks no other."""

from functools import partial
from pathlib import Path

from sqlalchemy import Select, func, select

from dicom_io.network.common import WITHHELD, Receipt
from node.audit.transfers import Parcel, record_parcels
from node.config.settings import Config, Peer
from node.delivery.deliveries import AWAITED, LONGEST_BACKOFF_SECONDS, MAX_REJECTIONS, backoff_seconds, is_due
from node.delivery.storage_commitment import Commitments
from node.hosts.clock import steady
from node.index.database import Sessions, reading
from node.index.tables import Delivery, PublishedResult, Series
from node.lifecycle.priorities import BAND
from node.lifecycle.summary import arrived, deliveries_changed
from node.monitoring import host_metrics
from node.peers import health
from node.peers.directory import send_to

_BATCH = 60
_POLL_SECONDS = 1.0
_UNLISTED = "it is no longer in the config"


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
        pending = session.scalars(_pending()).all()
        for delivery in pending:
            delivery.next_attempt_at = 0
        for delivery in (unlisted := [delivery for delivery in pending if delivery.destination not in destinations]):
            delivery.state, delivery.detail = "rejected", _UNLISTED
        record_parcels(session, "cancelled", [(Parcel.of(delivery), _UNLISTED) for delivery in unlisted])
        gone = select(Delivery).where(Delivery.commitment.in_(AWAITED), Delivery.destination.not_in(destinations))
        for delivery in (unanswered := session.scalars(gone).all()):
            delivery.commitment, delivery.detail = "unconfirmed", _UNLISTED
        deliveries_changed([*unlisted, *unanswered])
        for title in destinations:
            health.note_waiting(session, title, is_waiting=False)


class Outbox:
    def __init__(self, config: Config, peer: Peer, sessions: Sessions) -> None:
        self._config, self._peer, self._sessions = config, peer, sessions
        self._commitments = Commitments(config, peer, sessions)

    def tick(self) -> float:
        has_sent, has_asked = self._send_due(), self._commitments.tick()
        return 0 if has_sent or has_asked else _POLL_SECONDS

    def _send_due(self) -> bool:
        """A crash between sending and recording sends the same instances again, which a PACS takes as one."""
        due = _pending().where(Delivery.destination == self._peer.ae_title, is_due(LONGEST_BACKOFF_SECONDS))
        with reading(self._sessions) as session:
            if (first := session.scalar(due.with_only_columns(func.min(Series.priority)))) is None:
                return False
            band = first // BAND * BAND  # today's results go before those of priors, as their work did
            # Optional objects go last: a PACS may end the association on meeting one.
            in_order = due.order_by(Delivery.is_required.desc(), Delivery.next_attempt_at, Delivery.id)
            batch = session.scalars(in_order.where(Series.priority < band + BAND).limit(_BATCH)).all()
            files = [self._config.data_dir / item.result.folder / item.file_name for item in batch]
            parcels = [Parcel.of(item) for item in batch]
        if not batch:
            return False
        # A destination that is down for days makes one event for the start, and one for each new kind of failure.
        fresh = [(parcel, "") for item, parcel in zip(batch, parcels, strict=True) if not item.attempts]
        with self._sessions.begin() as session:
            record_parcels(session, "sending", fresh)
            health.note_waiting(session, self._peer.ae_title)
        by_file, answers = dict(zip(files, batch, strict=True)), list[tuple[Delivery, Receipt]]()
        receipts = send_to(
            self._config,
            self._peer,
            files,
            partial(self._let_go, by_file, answers, due.where(Series.priority < band, Delivery.attempts == 0)),
            lambda file, receipt: answers.append((by_file[file], receipt)),
        )
        tried = [each for each in zip(batch, parcels, receipts, strict=True) if each[2] is not WITHHELD]
        host_metrics.count_deliveries(self._peer.ae_title, [receipt.fate for *_, receipt in tried])
        with self._sessions.begin() as session:
            deliveries, news = [], []
            for item, parcel, receipt in tried:
                if receipt.fate == "stored" or receipt.detail != item.detail:
                    news.append((parcel, "" if receipt.fate == "stored" else receipt.detail))
                if delivery := session.get(Delivery, item.id):  # else its study was deleted meanwhile
                    self._settle(delivery, receipt, was_held=item.may_be_held)
                    deliveries.append(delivery)
            deliveries_changed(deliveries)
            record_parcels(session, "sent", news)
            health.note_waiting(session, self._peer.ae_title, is_waiting=False)
            if cause := _cause([(item, receipt) for item, _, receipt in tried]):
                health.note_failure(session, self._peer.ae_title, cause)
            elif any(receipt.fate == "stored" for *_, receipt in tried):
                health.note_stored(session, self._peer.ae_title)
        return True

    def _let_go(
        self,
        batch: dict[Path, Delivery],
        answers: list[tuple[Delivery, Receipt]],
        more_urgent: Select[Delivery],
        file: Path,
    ) -> bool:
        """Just before each object: a withdrawal either stops it, or knows that the destination may hold it."""
        with self._sessions.begin() as session:
            if session.scalar(more_urgent.limit(1)):  # the rest of the batch goes after that
                return False
            if delivery := session.scalar(_pending().where(Delivery.id == batch[file].id)):
                delivery.may_be_held = True
            health.note_waiting(session, self._peer.ae_title)
            if cause := _cause(answers):  # the rest of the batch may take long
                health.note_failure(session, self._peer.ae_title, cause)
        return delivery is not None

    def _settle(self, delivery: Delivery, receipt: Receipt, *, was_held: bool) -> None:
        _note(delivery, receipt)
        if receipt.fate == "stored":
            delivery.transaction_uid = None  # a report on an earlier copy says nothing of this one
            self._commitments.expect(delivery)
            arrived(delivery)
        elif receipt.fate != "unavailable":  # which includes an answer that never came
            delivery.may_be_held &= was_held


def _cause(answers: list[tuple[Delivery, Receipt]]) -> str:
    """Of the first failure. A destination that declines an optional object, however rudely, is in good health."""
    for delivery, receipt in answers:
        if receipt.fate != "stored" and receipt is not WITHHELD:
            return receipt.detail if delivery.is_required or receipt.fate == "unreached" else ""
    return ""


def _note(delivery: Delivery, receipt: Receipt) -> None:
    if delivery.state != "pending" and receipt.fate != "stored":  # it was cancelled or left out on its way
        return
    delivery.attempts += 1
    delivery.detail = receipt.detail
    delivery.next_attempt_at = steady() + backoff_seconds(delivery.attempts)
    if receipt.fate == "stored":
        delivery.state = "stored"
    elif delivery.is_required:
        delivery.rejections += receipt.fate in ("rejected", "unsupported")
        if delivery.rejections >= MAX_REJECTIONS:
            delivery.state = "rejected"
    else:
        _note_optional(delivery, receipt)


def _note_optional(delivery: Delivery, receipt: Receipt) -> None:
    """A destination that has taken the rest and keeps failing on this one does not want it, whatever it answers."""
    siblings = [item for item in delivery.result.deliveries if item.destination == delivery.destination]
    is_last = not any(item.is_required and item.state == "pending" for item in siblings)
    delivery.rejections += receipt.fate == "rejected" or (receipt.fate == "unavailable" and is_last)
    if receipt.fate == "unsupported" or delivery.rejections >= MAX_REJECTIONS:
        for item in siblings:
            if item.state == "pending" and item.file.kind == delivery.file.kind:
                item.state, item.detail = "left out", receipt.detail
