"""The Storage and Verification SCP."""

import logging
from collections.abc import Callable
from io import BytesIO
from threading import Lock

from pydicom import Dataset, uid
from pynetdicom import ALL_TRANSFER_SYNTAXES, AllStoragePresentationContexts, evt
from pynetdicom.association import Association
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]

from dicom_io.errors import InputError, JawnodeError
from dicom_io.headers import read_header, text
from dicom_io.network import application_entity, send_without_delay

log = logging.getLogger(__name__)

MAX_ASSOCIATIONS = 64
_SUCCESS, _OUT_OF_RESOURCES, _CANNOT_UNDERSTAND = 0x0000, 0xA700, 0xC000  # PS3.4 B.2.3
_PERMANENT, _BY_USER, _CALLING_TITLE_UNKNOWN = 1, 1, 3  # PS3.8 9.3.4

# The acceptor's order wins, and a sender must never be talked into compressing with loss.
_LOSSLESS = [
    uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian, uid.JPEGLosslessSV1, uid.JPEGLossless, uid.JPEGLSLossless,
    uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL, uid.JPEG2000Lossless, uid.RLELossless,
    uid.DeflatedExplicitVRLittleEndian, uid.ExplicitVRBigEndian,
]  # fmt: skip
_SYNTAXES = list(dict.fromkeys([*_LOSSLESS, *ALL_TRANSFER_SYNTAXES]))


class Receiver:
    def __init__(
        self,
        *,
        ae_title: str,
        address: tuple[str, int],
        is_known: Callable[[str, str], bool],
        store: Callable[[str, Dataset, bytes], None],
    ) -> None:
        """`is_known` is given the calling AE title and address. `store` is given the calling AE title,
        the header and the whole file, and must not return before the file is durable."""
        self._is_known, self._store = is_known, store
        self._current_studies: dict[Association, str] = {}
        self._lock = Lock()
        self._entity = entity = application_entity(ae_title)
        entity.require_called_aet = True
        entity.maximum_associations = MAX_ASSOCIATIONS
        entity.add_supported_context(Verification)
        for context in AllStoragePresentationContexts:
            assert context.abstract_syntax is not None
            entity.add_supported_context(context.abstract_syntax, _SYNTAXES)
        handlers: list[evt.EventHandlerType] = [
            (evt.EVT_CONN_OPEN, send_without_delay),
            (evt.EVT_REQUESTED, self._admit),
            (evt.EVT_C_STORE, self._receive),
            (evt.EVT_CONN_CLOSE, self._forget),
        ]
        try:
            server = entity.start_server(address, block=False, evt_handlers=handlers)
        except OSError as error:
            raise JawnodeError(f"Cannot listen for DICOM on {address[0]}:{address[1]}: {error.strerror}.") from error
        assert server is not None
        self.port: int = server.server_address[1]

    def studies_arriving(self) -> set[str]:
        """The study that each open association sent last. More of it may be on the wire."""
        with self._lock:
            self._current_studies = {
                link: study for link, study in self._current_studies.items() if link.is_established
            }
            return set(self._current_studies.values())

    def close(self) -> None:
        self._entity.shutdown()

    def _admit(self, event: evt.Event) -> None:
        requestor = event.assoc.requestor
        assert requestor.primitive is not None
        title, address = requestor.primitive.calling_ae_title, requestor.address
        try:
            known = self._is_known(title, address)
        except Exception:  # pynetdicom would log the error and let the caller in
            log.exception("Could not check the caller")
            known = False
        if not known:
            log.warning("Rejected %r from %s: not a listed peer", title, address)
            event.assoc.acse.send_reject(_PERMANENT, _BY_USER, _CALLING_TITLE_UNKNOWN)
            event.assoc.kill()
        elif requestor.primitive.called_ae_title != self._entity.ae_title:
            log.warning(
                "Rejected %r: it called %r, not %r", title, requestor.primitive.called_ae_title, self._entity.ae_title
            )

    def _receive(self, event: evt.Event) -> int | Dataset:
        sender, content = event.assoc.requestor.ae_title, event.encoded_dataset()
        try:
            header = read_header(BytesIO(content))
        except InputError as error:
            log.warning("Refused an instance from %r: %s", sender, error)
            return _failure(_CANNOT_UNDERSTAND, str(error))
        with self._lock:
            self._current_studies[event.assoc] = text(header, "StudyInstanceUID")
        try:
            self._store(sender, header, content)
        except Exception:  # whatever went wrong, the sender must keep its copy and try again
            log.exception("Could not store an instance from %r", sender)
            return _failure(_OUT_OF_RESOURCES, "the node could not store the instance")
        return _SUCCESS

    def _forget(self, event: evt.Event) -> None:
        with self._lock:
            self._current_studies.pop(event.assoc, None)


def _failure(code: int, comment: str) -> Dataset:
    status = Dataset()
    status.Status, status.ErrorComment = code, comment[:64]
    return status
