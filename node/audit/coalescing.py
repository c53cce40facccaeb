"""Events too frequent to record one by one: a page that refreshes itself, and callers who keep being turned away."""

import logging
import time
from collections import Counter, OrderedDict
from collections.abc import Hashable
from threading import Lock, Timer
from typing import Any

from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.orm import Session, sessionmaker

from node.audit.events import Name
from node.audit.recording import About, record, subjects_of

log = logging.getLogger(__name__)

_LOOK_SECONDS = 300
_REFUSAL_SECONDS, _GATHER_SECONDS = 60, 1
_MOST_REFUSALS, _LONGEST_TEXT = 10, 200


class Recent:
    """What was recorded a short while ago."""

    def __init__(self, seconds: float) -> None:
        self._seconds, self._lock = seconds, Lock()
        self._ends: OrderedDict[Hashable, float] = OrderedDict()

    def __contains__(self, key: Hashable) -> bool:
        return time.monotonic() < self._ends.get(key, 0)

    def add(self, key: Hashable) -> None:
        with self._lock:
            self._ends[key] = time.monotonic() + self._seconds
            self._ends.move_to_end(key)
            while self._ends and next(iter(self._ends)) not in self:
                self._ends.popitem(last=False)


class Looks:
    """Reading changes nothing, so its event has a transaction of its own. The same look counts once in five minutes."""

    def __init__(self, sessions: sessionmaker[Session]) -> None:
        self._sessions, self._recent = sessions, Recent(_LOOK_SECONDS)

    def record(self, name: Name, about: About = None, *, actor: str, origin: str, **details: Any) -> None:
        """Before anything is shown, and outside any writing transaction."""
        subjects = subjects_of(about)
        if (key := (name, actor, origin, repr(details), *subjects)) not in self._recent:
            with self._sessions.begin() as session:
                for subject in subjects:
                    record(session, name, subject, actor=actor, origin=origin, **details)
            self._recent.add(key)


class Refusals:
    """Failures that a stranger can cause at will. However many come, they make a few events a minute, with counts."""

    def __init__(self, sessions: sessionmaker[Session]) -> None:
        self._sessions, self._lock, self._writing = sessions, Lock(), Lock()
        self._counts: Counter[tuple[Name, str, str, str]] = Counter()
        self._timer: Timer | None = None
        self._quiet_until = 0.0

    def note(self, name: Name, *, actor: str, origin: str, note: str = "") -> None:
        """Returns at once."""
        key = (name, actor[:_LONGEST_TEXT], origin[:_LONGEST_TEXT], note[:_LONGEST_TEXT])
        with self._lock:
            if key not in self._counts and len(self._counts) >= _MOST_REFUSALS:
                key = (name, "others", "", "too many to list")
            self._counts[key] += 1
            self._schedule()

    def close(self) -> None:
        self._write()
        if timer := self._timer:
            timer.cancel()

    def _schedule(self) -> None:
        if self._timer is None:
            self._timer = Timer(max(self._quiet_until - time.monotonic(), _GATHER_SECONDS), self._write_when_due)
            self._timer.daemon = True
            self._timer.start()

    def _write_when_due(self) -> None:
        self._write()
        with self._lock:
            self._timer, self._quiet_until = None, time.monotonic() + _REFUSAL_SECONDS
            if self._counts:
                self._schedule()

    def _write(self) -> None:
        with self._writing:
            with self._lock:
                counts = self._counts.copy()
            if not counts:
                return
            try:
                with self._sessions.begin() as session:
                    for (name, actor, origin, note), count in counts.items():
                        record(session, name, actor=actor, origin=origin, failed=True, note=note, count=count)
            except (SQLAlchemyError, OSError) as error:
                log.error("%d refusals are not in the audit trail yet: %s", counts.total(), type(error).__name__)
                return
            with self._lock:
                self._counts -= counts
