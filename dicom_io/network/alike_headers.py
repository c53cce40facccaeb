"""The headers of one transfer. A slice differs from the last in a few values, so only those need to be read.

Parsing every header in full would be a quarter of the cost of receipt, and more for a real scanner's long ones.
"""

from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

from pydicom import Dataset, uid
from pydicom.datadict import dictionary_has_tag, dictionary_VR
from pydicom.dataelem import DataElement, RawDataElement
from pydicom.tag import BaseTag
from pydicom.valuerep import EXPLICIT_VR_LENGTH_32

from dicom_io.errors import InputError
from dicom_io.reading.headers import IDENTIFIERS, read_header, text

START_BYTES = 2**16  # of a file, which the caller keeps in memory; few headers are longer
_PIXEL_DATA = 0x7FE00010
_FIXED = {0x00020010, 0x00080005, _PIXEL_DATA}  # transfer syntax and character set decide how the rest is read
_META_GROUP = 2
_LONGEST_CHANGE = 2**14  # beyond this, the length of an implicit value can look like the letters of a VR


class _Field(NamedTuple):
    lead: bytes  # all from the end of the last field to this one's length
    length_bytes: int
    whole: bytes  # the lead, the length and the value
    element: RawDataElement


class AlikeHeaders:
    def __init__(self) -> None:
        self._model: Dataset | None = None  # the last that was parsed in full
        self._elements: dict[BaseTag, DataElement | RawDataElement] = {}
        self._fields: list[_Field] = []
        self._tail = b""  # from the last field to the pixels

    def read(self, path: Path, start: bytes) -> Dataset:
        """As `read_header`, for the data set's values alone. From memory, as a file costs a call for each attribute."""
        if (header := self._like_the_model(start)) is not None:
            return header
        with suppress(InputError):
            if _PIXEL_DATA in (header := read_header(BytesIO(start))):  # so it has been read to its end
                self._learn(header, start)
                return header
        return read_header(path)

    def _learn(self, header: Dataset, start: bytes) -> None:
        self._model, self._fields, position = None, [], 0
        if not header.original_encoding[1] or header.file_meta.TransferSyntaxUID == uid.DeflatedExplicitVRLittleEndian:
            return
        self._elements = {element.tag: _undeferred(element, start) for element in header.values()}
        raw = [it for it in (*header.file_meta.values(), *self._elements.values()) if isinstance(it, RawDataElement)]
        for element in sorted(filter(_is_plain, raw), key=lambda it: it.value_tell):
            width = 4 if element.is_implicit_VR or element.VR in EXPLICIT_VR_LENGTH_32 else 2
            end = element.value_tell + element.length
            self._fields.append(
                _Field(start[position : element.value_tell - width], width, start[position:end], element)
            )
            position = end
        self._tail = start[position : next(it.value_tell for it in raw if it.tag == _PIXEL_DATA)]
        self._model = header

    def _like_the_model(self, start: bytes) -> Dataset | None:
        """None unless it differs only in plain values, and so has the structure that was checked in the model."""
        if self._model is None:
            return None
        elements, position = dict(self._elements), 0
        for lead, width, whole, element in self._fields:
            if start.startswith(whole, position):
                position += len(whole)
                continue
            at = position + len(lead) + width
            length = int.from_bytes(start[at - width : at], "little")
            if length > _LONGEST_CHANGE or not start.startswith(lead, position):
                return None
            position = at + length
            if element.tag >> 16 != _META_GROUP:
                elements[element.tag] = element._replace(length=length, value=start[at:position])
        if not start.startswith(self._tail, position):
            return None
        header, (is_implicit, is_little_endian) = Dataset(elements), self._model.original_encoding
        header.set_original_encoding(is_implicit, is_little_endian, self._model.original_character_set)
        with suppress(Exception):  # the parser will say what is wrong
            return header if all(text(header, keyword) for keyword in IDENTIFIERS) else None
        return None


def _undeferred(element: DataElement | RawDataElement, start: bytes) -> DataElement | RawDataElement:
    if isinstance(element, RawDataElement) and element.value is None and element.tag != _PIXEL_DATA:
        return element._replace(value=start[element.value_tell : element.value_tell + element.length])
    return element


def _is_plain(element: RawDataElement) -> bool:
    """Whatever its value is, the rest of the header is read as before."""
    if element.tag in _FIXED or element.length > _LONGEST_CHANGE or element.VR in ("SQ", "UN"):
        return False
    if element.VR is None and not element.is_implicit_VR:  # of a representation that the standard lacks
        return False
    return not (dictionary_has_tag(element.tag) and dictionary_VR(element.tag) == "SQ")
