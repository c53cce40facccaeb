"""A connection's bytes, fetched in few calls. Each call hands the GIL to another sender, which costs more than it."""

import socket
import time
from collections.abc import Callable, Iterator

_BUFFER_BYTES = 2**19 + 2**16  # a usual slice with its header
_LEAST_BYTES = 2**18  # in the idle time, or the rest of what is asked for: a trickle must not hold a place for ever


class Reader:
    def __init__(self, connection: socket.socket, idle_seconds: float, *, before_waiting: Callable[[], None]) -> None:
        """Pieces are valid until `before_waiting` returns."""
        self._connection, self._idle_seconds, self._before_waiting = connection, idle_seconds, before_waiting
        self._buffer, self._unread = memoryview(bytearray(_BUFFER_BYTES)), memoryview(b"")

    @property
    def has_unread(self) -> bool:
        return bool(self._unread)

    def exactly(self, count: int) -> bytes:
        if count <= len(self._unread):
            piece, self._unread = self._unread[:count], self._unread[count:]
            return bytes(piece)
        return b"".join(map(bytes, self.pieces(count)))

    def pieces(self, count: int) -> Iterator[memoryview]:
        """Raises OSError if the connection ends or stalls before so many bytes have come."""
        deadline, due = 0.0, 0
        while count:
            if not self._unread:
                self._before_waiting()
                if due <= 0:
                    deadline, due = time.monotonic() + self._idle_seconds, _LEAST_BYTES
                if time.monotonic() > deadline or not (added := self._connection.recv_into(self._buffer)):
                    raise ConnectionError
                self._unread, due = self._buffer[:added], due - added
            piece, self._unread = self._unread[:count], self._unread[count:]
            count -= len(piece)
            yield piece

    def close(self) -> None:
        self._buffer = self._unread = memoryview(b"")
