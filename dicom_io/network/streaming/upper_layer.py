"""The reading end of an accepted association. It serves C-STORE itself and leaves the rest to pynetdicom.

pynetdicom reads 4 kB at a time, holds a PDU of any length in memory, waits for ever on half of one, and passes each
message between two threads that poll.
"""

import logging
import select
import socket
import ssl
import struct
import time
from collections.abc import Container
from contextlib import suppress
from queue import Empty
from typing import Any

from pynetdicom import AllStoragePresentationContexts, evt
from pynetdicom.association import Association
from pynetdicom.dimse import DIMSEServiceProvider
from pynetdicom.dul import DULServiceProvider
from pynetdicom.pdu_primitives import P_DATA
from pynetdicom.sop_class import StorageCommitmentPushModel  # type: ignore[attr-defined]

from dicom_io.network.incoming_instance import Arrival, Route, Sink, Transfer
from dicom_io.network.streaming.association_pdus import REQUEST, conformant, decoded_request
from dicom_io.network.streaming.c_store import StoreRequest, store_request
from dicom_io.network.streaming.reader import Reader

log = logging.getLogger(__name__)

_PDU, _FRAGMENT, _DATA_PDU = struct.Struct(">BxI"), struct.Struct(">IBB"), 4  # PS3.8 9.3.5
_IS_COMMAND, _IS_LAST = 1, 2  # PS3.8 E.2
_TRANSFERRING, _CLOSING, _REQUESTED, _CLOSED, _INVALID = "Sta6", "Sta13", "Evt6", "Evt17", "Evt19"  # PS3.8 9.2
_MAX_REQUEST_BYTES = 2**18
_MAX_COMMAND_BYTES, _MAX_OTHER_BYTES = 2**14, 2**20
_MAX_UNANSWERED = 32
_REST_SECONDS, _BUSY_SECONDS = 0.05, 0.5
_STORAGE_CLASSES = {context.abstract_syntax for context in AllStoragePresentationContexts}


class _RestingMessages(DIMSEServiceProvider):
    """Keeps the association's other thread asleep while there is nothing for it to do."""

    def get_msg(self, block: bool = False) -> Any:
        with suppress(Empty):
            return self.msg_queue.get(timeout=_REST_SECONDS)
        return None, None


class Link(DULServiceProvider):
    def __init__(self, association: Association, connection: socket.socket, sink: Sink, idle_seconds: float) -> None:
        """Takes the place of the association's own provider, before either has started."""
        super().__init__(association)
        self.daemon, self.socket, self.event_queue = True, association.dul.socket, association.dul.event_queue
        association.dul, association.dimse = self, _RestingMessages(association)
        association.acse_timeout = association.network_timeout = idle_seconds
        association.bind(evt.EVT_FSM_TRANSITION, lambda _: association.dimse.msg_queue.put((None, None)))
        self._connection, self._sink = connection, sink
        self._route = Route(
            "DICOM TLS" if isinstance(connection, ssl.SSLSocket) else "DICOM", association.requestor.address
        )
        self._reader = Reader(connection, idle_seconds, before_waiting=self._write_out)
        self._command, self._other_bytes = b"", 0
        self._unwritten: list[memoryview] = []  # of the reader's buffer
        self._storing: tuple[StoreRequest, Arrival] | None = None
        self._may_rest, self._stored_at = True, 0.0
        self._transfer: Transfer | None = None

    @property
    def study_uid(self) -> str:
        return self._transfer.study_uid if self._transfer else ""

    @property
    def is_busy(self) -> bool:
        return self._storing is not None or time.monotonic() - self._stored_at < _BUSY_SECONDS

    def run_reactor(self) -> None:
        try:
            super().run_reactor()
        finally:
            if self._storing:
                self._storing[1].close()
            self._storing, self._unwritten = None, []
            self._reader.close()
            self.to_user_queue.put(None)  # type: ignore[arg-type]  # ends the wait for a request that never came

    def report_end(self) -> None:
        """Once the association's threads have ended."""
        if self._transfer and self.assoc.is_released:
            self._transfer.end_in_good_order()

    def _is_transport_event(self) -> bool:
        assert self.socket is not None
        state = self.state_machine.current_state
        if not self.event_queue.empty():  # how the next bytes are read depends on the state that follows
            return False
        if state == _CLOSING:
            self.socket.close()
            return True
        if not self._has_more(state):
            return False
        self._idle_timer.stop()  # a slow disk is not the sender's silence
        try:
            self._read_pdu(state)
            while self._is_undisturbed() and self._has_more(state):  # pynetdicom's loop sleeps between PDUs
                self._read_pdu(state)
        except OSError:
            self.event_queue.put(_CLOSED)
        except ValueError as error:
            log.warning("Aborted an association from %s: %s", self.assoc.requestor.address, error)
            self.event_queue.put(_INVALID)
        return True

    def _is_undisturbed(self) -> bool:
        return self._may_rest and self.event_queue.empty() and self.to_provider_queue.empty()

    def _has_more(self, state: str) -> bool:
        assert self.socket is not None
        if self._reader.has_unread or (self._storing and state == _TRANSFERRING):
            return True
        if not (self._may_rest and state == _TRANSFERRING):
            return self.socket.ready
        is_decrypted = isinstance(self._connection, ssl.SSLSocket) and self._connection.pending()
        return bool(is_decrypted or select.select([self._connection], [], [], _REST_SECONDS)[0])

    def _read_pdu(self, state: str) -> None:
        start = self._reader.exactly(_PDU.size)
        kind, length = _PDU.unpack(start)
        if kind == _DATA_PDU and state == _TRANSFERRING:
            while length:
                length -= self._read_fragment(length)
            return
        if length > _MAX_REQUEST_BYTES:
            raise ValueError("it is not plain DICOM, or its request is too long")
        content = start + self._reader.exactly(length)
        try:
            pdu, event = (
                (decoded_request(content), _REQUESTED)
                if kind == REQUEST
                else self._decode_pdu(bytearray(conformant(content)))
            )
        except Exception as error:  # a parser that meets arbitrary bytes fails in arbitrary ways
            raise ValueError("a PDU is damaged") from error
        self._recv_pdu.put(pdu)
        self.event_queue.put(event)

    def _read_fragment(self, room: int) -> int:
        length, context_id, flags = _FRAGMENT.unpack(self._reader.exactly(_FRAGMENT.size))
        if not 2 <= length <= room - 4:
            raise ValueError("a fragment does not fit its PDU")
        size: int = length - 2
        if flags & _IS_COMMAND:
            if self._storing or len(self._command) + size > _MAX_COMMAND_BYTES:
                raise ValueError("a command is out of place or too long")
            self._command += self._reader.exactly(size)
            if flags & _IS_LAST:
                self._begin(context_id)
            return _FRAGMENT.size + size
        for piece in self._reader.pieces(size):
            if self._storing:
                self._unwritten.append(piece)
            else:
                self._pass_on(context_id, 0, piece)
        if flags & _IS_LAST:
            self._answer(context_id) if self._storing else self._pass_on(context_id, _IS_LAST, b"")
        return _FRAGMENT.size + size

    def _begin(self, context_id: int) -> None:
        command, self._command = self._command, b""
        request = store_request(command)
        self._may_rest = request is not None  # else pynetdicom's answer must not wait for this thread
        if request is None:
            self._pass_on(context_id, _IS_COMMAND | _IS_LAST, command)
            return
        syntax = self._syntax_of(context_id, _STORAGE_CLASSES)
        self._transfer = self._transfer or Transfer(self._sink, self.assoc.requestor.ae_title, self._route)
        self._storing = request, Arrival(self._transfer)
        self._unwritten.append(memoryview(request.file_start(syntax)))
        if not request.has_data:
            self._answer(context_id)

    def _syntax_of(self, context_id: int, sop_classes: Container[object]) -> str:
        context = self.assoc._accepted_cx.get(context_id)
        if context is None or context.abstract_syntax not in sop_classes:
            raise ValueError("a message came on a context that is not for it")
        return context.transfer_syntax[0]

    def _write_out(self) -> None:
        if self._storing and self._unwritten:
            self._storing[1].write(b"".join(self._unwritten))
            self._unwritten.clear()

    def _answer(self, context_id: int) -> None:
        assert self._storing is not None
        self._write_out()
        request, arrival = self._storing
        response = request.response(arrival.finish())
        fragment = _FRAGMENT.pack(len(response) + 2, context_id, _IS_COMMAND | _IS_LAST) + response
        self._connection.sendall(_PDU.pack(_DATA_PDU, len(fragment)) + fragment)
        if hasattr(socket, "TCP_QUICKACK"):  # a sender that leaves Nagle's algorithm on waits 40 ms for a delayed ACK
            self._connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
        self._stored_at, self._storing = time.monotonic(), None

    def _pass_on(self, context_id: int, flags: int, content: bytes | memoryview) -> None:
        self._other_bytes = len(content) + (self._other_bytes if self.assoc.dimse.message else 0)
        if self._other_bytes > _MAX_OTHER_BYTES or self.assoc.dimse.msg_queue.qsize() > _MAX_UNANSWERED:
            raise ValueError("messages other than C-STORE are too long or too many")
        if not flags & _IS_COMMAND:  # other contexts may be deflated, and pynetdicom inflates without a bound
            self._syntax_of(context_id, {StorageCommitmentPushModel})
        data = P_DATA()
        data.presentation_data_value_list.append((context_id, bytes([flags]) + content))
        self.assoc.dimse.receive_primitive(data)
