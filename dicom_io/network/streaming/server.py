"""A listening port. A connection costs nothing but one thread until it has spoken, or proved itself over TLS."""

import logging
import socket
import ssl
from collections.abc import Callable
from contextlib import suppress
from socketserver import BaseServer
from typing import Any, Self

from pynetdicom.association import Association
from pynetdicom.presentation import PresentationContext
from pynetdicom.transport import RequestHandler, ThreadedAssociationServer

from dicom_io.network.streaming.upper_layer import Link
from dicom_io.network.tls import explain

log = logging.getLogger(__name__)

_FIRST_WORD_SECONDS = 10
_SPARE_CONNECTIONS = 128  # beyond the associations: those that are yet to speak, or are being rejected


class SharedContexts(list[PresentationContext]):
    """pynetdicom copies its contexts for each association, which takes longer than receiving ten images."""

    def __deepcopy__(self, memo: object) -> Self:
        return self


class _Handler(RequestHandler):
    server: "Server"

    def handle(self) -> None:
        connection, idle_seconds = self.request, self.ae.network_timeout
        assert idle_seconds is not None
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.settimeout(min(idle_seconds, _FIRST_WORD_SECONDS))
        if isinstance(connection, ssl.SSLSocket):
            connection.do_handshake()
        elif not connection.recv(1, socket.MSG_PEEK):
            return
        connection.settimeout(idle_seconds)
        association = self._create_association()
        link = self.server.connections[connection] = self.server.new_link(association, connection)
        association.start()
        association.join()
        link.join()
        link.report_end()


class Server(ThreadedAssociationServer):
    request_queue_size, daemon_threads = 256, True

    def __init__(
        self,
        *arguments: Any,
        new_link: Callable[[Association, socket.socket], Link],
        on_tls_failure: Callable[[str, str], None],
        **options: Any,
    ) -> None:
        self.new_link, self._on_tls_failure = new_link, on_tls_failure
        self.connections: dict[socket.socket, Link | None] = {}
        super().__init__(*arguments, **options)
        self.RequestHandlerClass = _Handler

    def get_request(self) -> tuple[socket.socket, tuple[str, int]]:
        """The handshake is left to the connection's own thread, where a silent caller holds up nobody."""
        assert self.socket is not None
        connection, address = self.socket.accept()
        if self.ssl_context:
            connection = self.ssl_context.wrap_socket(connection, server_side=True, do_handshake_on_connect=False)
        return connection, address

    def verify_request(self, request: Any, client_address: Any) -> bool:
        if len(self.connections) >= self.ae.maximum_associations + _SPARE_CONNECTIONS:
            return False
        self.connections[request] = None
        return True

    def process_request_thread(self, request: Any, client_address: Any) -> None:
        try:
            self.finish_request(request, client_address)
        except OSError as error:
            if isinstance(error, ssl.SSLError) and not isinstance(error, ssl.SSLEOFError):
                log.warning("Rejected a TLS connection from %s: %s", client_address[0], explain(error))
                self._on_tls_failure(client_address[0], explain(error))
        finally:
            self.shutdown_request(request)
            del self.connections[request]

    def service_actions(self) -> None:
        """pynetdicom collects garbage here, which stops every transfer."""

    def stop_listening(self) -> None:
        BaseServer.shutdown(self)
        self.server_close()

    def cut_connections(self) -> None:
        for connection in list(self.connections):
            with suppress(OSError):
                socket.socket.shutdown(connection, socket.SHUT_RDWR)  # beneath TLS, which another thread is using
