"""Checks every event against the chain, and the chain's end against the anchor."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Row
from sqlalchemy.orm import Session

from node.audit.anchor import read_anchor
from node.audit.chain import Earlier, beginning, chain_of, rows

_PROGRESS_EVENTS = 2000


@dataclass(frozen=True)
class Finding:
    text: str
    gap: int | None = None  # the event in which the node itself recorded it, if it did


class Verification:
    def __init__(self, session: Session, on_progress: Callable[[int, int], None] = lambda *_: None) -> None:
        """For a session that has read nothing yet: the anchor is read first, so a running node cannot outrun it."""
        self._session, self._on_progress, self._chain = session, on_progress, chain_of(session)
        self._anchor = read_anchor(self._chain.anchor_dir)
        self.first, self.count = beginning(session), 0
        self.last: Row[Any] | None = None

    def findings(self) -> Iterator[Finding]:
        if self.first is None:
            yield Finding("The chain's first event was removed.")
            return
        earlier, first = Earlier(), self.first.id
        for row in rows(self._session):
            number, *_, digest = values = tuple(row)
            if self.count % _PROGRESS_EVENTS == 0:
                self._on_progress(number, self._anchor.number)
            if number < first:
                earlier.add(row)
            elif number == first or self.last is None:
                yield from self._check_beginning(row, earlier)
            elif digest != self._chain.digest(values[:-1], (self.last.id, self.last.digest)):
                yield Finding(_break(number, self.last.id))
            elif row.name == "gap":
                yield Finding(f"Event {number} records a gap: {json.loads(row.details)['note']}.", number)
            self.last, self.count = row, self.count + 1
        if trouble := self._chain.anchor_trouble(self._session, self._anchor):
            yield Finding(f"The trail's end may have been cut off: {trouble}.")

    def _check_beginning(self, row: Row[Any], earlier: Earlier) -> Iterator[Finding]:
        if row.digest != self._chain.digest(row[:-1]):
            yield Finding(f"Event {row.id}, the chain's first, was changed.")
        elif (stated := json.loads(row.details))["sha256"] != earlier.sha256:
            counts = f"there were {stated['earlier']}, and there are {earlier.count}"
            yield Finding(f"Events before event {row.id}, where the chain begins, were changed or removed: {counts}.")


def _break(number: int, last: int) -> str:
    if number == last + 1:
        return f"Event {number} was changed or inserted, or the digest of event {last} was."
    missing = f"Event {last + 1} is" if number == last + 2 else f"Events {last + 1} to {number - 1} are"
    return f"{missing} missing, so event {number} cannot be checked."
