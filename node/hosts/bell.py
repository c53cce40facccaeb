"""Wakes the dispatcher or the workers, on whichever host they run. Both also poll, so a lost call only costs time."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from threading import Event
from typing import Literal, TypeAlias

from sqlalchemy import event, func, make_url, select
from sqlalchemy.orm import Session

from node.hosts.loop import Loop

Bell: TypeAlias = Literal["dispatcher", "workers"]

_RECONNECT_SECONDS = 2
_in_this_process: defaultdict[Bell, list[Callable[[], None]]] = defaultdict(list)  # for SQLite, which has one host


def ring(session: Session, bell: Bell) -> None:
    """When the caller's transaction is committed."""
    if session.get_bind().dialect.name == "postgresql":
        session.execute(select(func.pg_notify(f"jawnode_{bell}", "")))
    else:
        event.listen(session, "after_commit", lambda _: [wake() for wake in _in_this_process[bell]])


@contextmanager
def answering(url: str, bell: Bell, wake: Callable[[], None]) -> Iterator[None]:
    if url.startswith("sqlite"):
        _in_this_process[bell].append(wake)
        try:
            yield
        finally:
            _in_this_process[bell].remove(wake)
        return
    is_over = Event()
    listening = Loop(f"The bell of the {bell}", lambda: _listen(url, bell, wake, is_over))
    try:
        yield
    finally:
        is_over.set()
        listening.stop(seconds=0)


def _listen(url: str, bell: Bell, wake: Callable[[], None], is_over: Event) -> float:
    """Others report an outage of the database."""
    import psycopg  # SQLite needs no driver

    address = make_url(url).set(drivername="postgresql").render_as_string(hide_password=False)
    with (
        suppress(psycopg.Error),
        psycopg.connect(address, autocommit=True, connect_timeout=5, keepalives_idle=30) as connection,
    ):
        connection.execute(f"LISTEN jawnode_{bell}")
        while not is_over.is_set():
            for _ in connection.notifies(timeout=1):
                wake()
    return _RECONNECT_SECONDS
