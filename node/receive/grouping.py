"""Group commit: what is handed in while one transaction runs goes into the next, together."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from threading import Event, Lock
from typing import Generic, TypeVar

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


@dataclass
class _Group(Generic[Item, Outcome]):
    items: list[Item] = field(default_factory=list)
    outcomes: Sequence[Outcome | Exception] = ()
    is_done: Event = field(default_factory=Event)


class Groups(Generic[Item, Outcome]):
    """A group's first caller does its work. Nobody waits for a group to fill, so a lone caller loses no time."""

    def __init__(self, work: Callable[[list[Item]], Sequence[Outcome | Exception]]) -> None:
        """`work` answers for each item, in order. What it raises is the answer for all of them."""
        self._work, self._joining, self._working = work, Lock(), Lock()
        self._next: _Group[Item, Outcome] = _Group()

    def join(self, item: Item) -> Outcome:
        with self._joining:
            group, place = self._next, len(self._next.items)
            group.items.append(item)
        if place == 0:
            self._lead(group)
        else:
            group.is_done.wait()
        if isinstance(outcome := group.outcomes[place], Exception):
            raise outcome
        return outcome

    def _lead(self, group: _Group[Item, Outcome]) -> None:
        with self._working:
            with self._joining:
                self._next = _Group()
            try:
                group.outcomes = self._work(group.items)
            except Exception as error:
                group.outcomes = [error] * len(group.items)
            finally:
                group.is_done.set()
