"""What both directions of DICOM networking share."""

import logging
import socket

from pynetdicom import AE, _config, evt

_MAX_PDU_BYTES = 2**20  # the default of 16 kB costs Python work for every small piece

# pynetdicom's own logging describes each message, patient data included.
_config.LOG_HANDLER_LEVEL = "none"
logging.getLogger("pynetdicom").setLevel(logging.CRITICAL)


def application_entity(ae_title: str) -> AE:
    entity = AE(ae_title)
    entity.maximum_pdu_size = _MAX_PDU_BYTES
    entity.connection_timeout = 10
    entity.acse_timeout = 30
    entity.dimse_timeout = entity.network_timeout = 60
    return entity


def send_without_delay(event: evt.Event) -> None:
    """With Nagle's algorithm on, every instance waits 40 ms for a delayed acknowledgement."""
    assert event.assoc.dul.socket is not None and event.assoc.dul.socket.socket is not None
    event.assoc.dul.socket.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
