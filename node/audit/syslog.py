"""Syslog messages (RFC 5424) over TLS (RFC 5425)."""

import re
import socket
import ssl
from collections.abc import Iterable
from contextlib import suppress

from node.audit.query import iso_time

_PRIORITY = 10 * 8 + 5  # security, notice: PS3.15 A.6
_PATIENCE_SECONDS, _LISTEN_SECONDS = 10, 0.5


def frame(at: float, text: str) -> bytes:
    machine = re.sub("[^!-~]", "", socket.gethostname()) or "-"
    message = f"<{_PRIORITY}>1 {iso_time(at)} {machine} jawnode - DICOM+RFC3881 - \ufeff{text}".encode()
    return b"%d %s" % (len(message), message)


def deliver(address: tuple[str, int], tls: ssl.SSLContext, certificate_name: str, frames: Iterable[bytes]) -> None:
    """OSError unless the repository read them all.

    Syslog has no acknowledgement. But a repository that lets us close first, and then closes too, has read to the end.
    """
    with (
        socket.create_connection(address, _PATIENCE_SECONDS) as plain,
        tls.wrap_socket(plain, server_hostname=certificate_name) as secure,
    ):
        for each in frames:
            secure.sendall(each)
        secure.settimeout(_LISTEN_SECONDS)
        with suppress(TimeoutError):
            secure.recv(1)  # TLS 1.3 refuses a client's certificate only now
            raise ConnectionError("it hung up; does it trust the node's certificate?")
        secure.settimeout(_PATIENCE_SECONDS)
        with suppress(ssl.SSLEOFError):  # it closed without a word; one that left anything unread resets instead
            secure.unwrap()
