"""STOW-RS in: one request's body, taken apart as it arrives (PS3.18 10.5)."""

import logging
from email.message import Message
from threading import Lock
from typing import Any

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser

from dicom_io.errors import InputError
from dicom_io.network.incoming_instance import (
    CANNOT_UNDERSTAND,
    OUT_OF_RESOURCES,
    SUCCESS,
    Answer,
    Arrival,
    Route,
    Sink,
    Transfer,
)
from dicom_io.reading.headers import text

MAX_PARTS = 20_000
_LONGEST_UID = 64
# DICOM JSON names attributes by tag.
_SOP_CLASS, _SOP_INSTANCE, _REASON, _COMMENT = "00081150", "00081155", "00081197", "00000902"
_FAILED, _STORED, _OTHER_FAILURES = "00081198", "00081199", "0008119A"
_NO_RETRIEVE_URL = {"00081190": {"vr": "UR"}}  # type 2 (PS3.18 table I.1-1), and the node has no WADO-RS


def _value(representation: str, *values: object) -> dict[str, Any]:
    return {"vr": representation, "Value": list(values)}


class Upload:
    def __init__(
        self, sink: Sink, sender: str, content_type: str, only_study: str | None = None, address: str = ""
    ) -> None:
        """InputError if that is not the type of a body of DICOM files."""
        logging.getLogger("python_multipart").setLevel(logging.CRITICAL)  # it quotes the body
        kind = Message()
        kind["Content-Type"] = content_type
        boundary, parts = kind.get_boundary(), str(kind.get_param("type", "application/dicom")).lower()
        if kind.get_content_type() != "multipart/related" or parts != "application/dicom" or not boundary:
            raise InputError('Send multipart/related; type="application/dicom", with a boundary.')
        try:
            self._parser = MultipartParser(
                boundary,
                {
                    "on_headers_finished": self._begin,
                    "on_part_data": self._add,
                    "on_part_end": self._end,
                    "on_end": self._complete,
                },
            )
        except (FormParserError, UnicodeError) as error:
            raise InputError("The boundary is too long, or is not ASCII.") from error
        self._transfer, self._only_study = Transfer(sink, sender, Route("STOW-RS", address)), only_study
        self._arrival: Arrival | None = None
        self._writing = Lock()
        self._fates: list[tuple[Answer, dict[str, Any]]] = []
        self._trouble = "the body ends before its closing boundary"

    @property
    def study_uid(self) -> str:
        return self._transfer.study_uid

    def write(self, piece: bytes) -> bool:
        """False once the rest is of no use."""
        try:
            with self._writing:
                self._parser.write(piece)
        except (FormParserError, InputError) as error:
            self._trouble = str(error) if isinstance(error, InputError) else "the multipart body is damaged"
            return False
        return True

    def discard(self) -> None:
        """Drops the instance that was on its way. At shutdown another thread may still be storing it."""
        with self._writing:
            if self._arrival:
                self._arrival.close()

    def report_end(self) -> None:
        if not self._trouble:
            self._transfer.end_in_good_order()

    def response(self) -> tuple[int, dict[str, Any]]:
        """The HTTP status, and the Store Instances Response Module as DICOM JSON."""
        trouble = self._trouble or ("" if self._fates else "the body holds no instance")
        fates = self._fates + ([(Answer(CANNOT_UNDERSTAND, trouble), {})] if trouble else [])
        lists: dict[str, list[dict[str, Any]]] = {_FAILED: [], _STORED: [], _OTHER_FAILURES: []}
        for answer, reference in fates:
            if answer.status == SUCCESS:
                lists[_STORED].append(reference | _NO_RETRIEVE_URL)
            else:
                why = {_COMMENT: _value("LO", answer.comment[:64]), _REASON: _value("US", answer.status)}
                lists[_FAILED if reference else _OTHER_FAILURES].append(dict(sorted((why | reference).items())))
        statuses = {answer.status for answer, _ in fates}
        if statuses == {SUCCESS}:
            status = 200
        elif OUT_OF_RESOURCES in statuses or trouble:  # many a sender takes 202 for success, and never tries again
            status = 400 if trouble else 503
        else:
            status = 202 if SUCCESS in statuses else 409
        return status, _NO_RETRIEVE_URL | {tag: _value("SQ", *items) for tag, items in lists.items() if items}

    def _begin(self) -> None:
        if len(self._fates) >= MAX_PARTS:
            raise InputError(f"the request is over the limit of {MAX_PARTS} instances")
        self._arrival = Arrival(self._transfer)

    def _add(self, data: bytes, start: int, end: int) -> None:
        assert self._arrival is not None
        self._arrival.write(memoryview(data)[start:end])

    def _end(self) -> None:
        assert self._arrival is not None
        answer, reference = self._arrival.finish(only_study=self._only_study), {}
        if (header := self._arrival.header) is not None:
            keywords = {_SOP_CLASS: "SOPClassUID", _SOP_INSTANCE: "SOPInstanceUID"}
            reference = {tag: _value("UI", text(header, keyword)[:_LONGEST_UID]) for tag, keyword in keywords.items()}
        self._fates.append((answer, reference))
        self._arrival = None

    def _complete(self) -> None:
        self._trouble = ""
