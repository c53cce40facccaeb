"""The stored values of an image's frames, read from its file one frame at a time."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
from pydicom import Dataset, uid
from pydicom.dataelem import RawDataElement
from pydicom.encaps import encapsulate, generate_frames
from pydicom.tag import Tag

from dicom_io.errors import InputError
from dicom_io.reading import codecs
from dicom_io.reading.headers import frame_count, text, value_of
from dicom_io.reading.structure_limits import UNDEFINED_LENGTH

NO_PIXELS = "the file holds none, and may be cut short"
_PIXEL_DATA = Tag("PixelData")
_PLAIN_SYNTAXES = {uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian}
_PADDING = ("PixelPaddingValue", "PixelPaddingRangeLimit")
_LAYOUT = {
    "rows": "Rows",
    "columns": "Columns",
    "bits_allocated": "BitsAllocated",
    "bits_stored": "BitsStored",
    "pixel_representation": "PixelRepresentation",
}


def encoded_frames(header: Dataset) -> Iterator[bytes]:
    """Exactly as many as the header says, and no more of the file than they take."""
    stored, count = _element(header), frame_count(header)
    samples = 2 if text(header, "PhotometricInterpretation") == "YBR_FULL_422" else _samples(header)
    if (bits := value_of(header, "BitsAllocated")) not in (8, 16, 32):
        raise InputError(f"each has {bits} bits, and only 8, 16 and 32 are read")
    length = value_of(header, "Rows") * value_of(header, "Columns") * samples * bits // 8
    is_compressed = _syntax(header) not in uid.UncompressedTransferSyntaxes
    if not is_compressed and stored.length == UNDEFINED_LENGTH:
        raise InputError("they are compressed, but the file says that they are not")
    if not is_compressed and stored.length < count * length:
        raise InputError("there are fewer than the header says")
    with header.fileobj_type(header.filename, "rb") as file:
        file.seek(stored.value_tell)
        if count == 1:  # big-endian bytes are stored in pairs
            length = min(length + length % 2, stored.length)
        native = iter(lambda: file.read(length), b"")
        for frame in islice(generate_frames(file, number_of_frames=count) if is_compressed else native, count):
            if not is_compressed and len(frame) < length:
                break
            if len(frame) > 4 * length + 2**20:  # RLE would make 64 times as much of it
                raise InputError("a compressed frame is far longer than its pixels")
            count -= 1
            yield frame
    if count:
        raise InputError("the file is cut short")


def stored_values(header: Dataset, frame: bytes) -> np.ndarray:
    """(row, column) or (row, column, sample), in this machine's byte order. It may be read-only."""
    syntax = _syntax(header)
    if syntax in _PLAIN_SYNTAXES and (plain := _plain_values(header, frame)) is not None:
        return plain
    options: dict[str, Any] = {option: value_of(header, keyword) for option, keyword in _LAYOUT.items()}
    options |= {
        "bits_stored": options["bits_stored"] or options["bits_allocated"],
        "samples_per_pixel": _samples(header),
        "photometric_interpretation": text(header, "PhotometricInterpretation") or "MONOCHROME2",
        "planar_configuration": value_of(header, "PlanarConfiguration") or 0,
        "number_of_frames": 1,
        "view_only": True,
        "pixel_keyword": "PixelData",
        "pixel_vr": _element(header).VR or "OW",
    }
    if codecs.is_available(syntax):  # our decoders interleave the samples, whatever the header claims
        options |= {"decoding_plugin": codecs.PLUGIN, "planar_configuration": 0}
    content = encapsulate([frame], has_bot=False) if syntax.is_compressed else frame
    values, _ = codecs.decoder_for(syntax).as_array(content, index=0, raw=True, **options)
    return values.astype(values.dtype.newbyteorder("="), copy=False)


def _plain_values(header: Dataset, frame: bytes) -> np.ndarray | None:
    """Nearly every slice is grey in 16 bits. pydicom takes longer to set up a decoder than they take to read."""
    rows, columns, allocated, stored, is_signed = (value_of(header, keyword) for keyword in _LAYOUT.values())
    is_grey = _samples(header) == 1 and text(header, "PhotometricInterpretation").startswith("MONOCHROME")
    if not (is_grey and allocated == 16 and stored in range(1, 17) and is_signed in (0, 1) and rows and columns):
        return None
    values = np.frombuffer(frame, "<i2" if is_signed else "<u2", rows * columns).reshape(rows, columns)
    if unused := allocated - stored:  # they may hold anything (PS3.5 8.1.1)
        values = values << unused
        values >>= unused
    return values


def padding_range(header: Dataset, dtype: np.dtype) -> tuple[int, int] | None:
    """The stored values that stand for "no image here". Devices mix up whether these two are signed."""
    ends = [header.get(keyword) for keyword in _PADDING if value_of(header, keyword) is not None]
    stated = np.array([end for end in ends if isinstance(end, int)]).astype(dtype)
    return (int(stated.min()), int(stated.max())) if stated.size else None


def pixel_format(header: Dataset) -> str:
    """All in the header that decoding goes by."""
    keywords = (*_LAYOUT.values(), *_PADDING, "SamplesPerPixel", "PhotometricInterpretation")
    return repr([_syntax(header), *(value_of(header, keyword) for keyword in keywords)])


def decoding_problem(error: Exception) -> str:
    cause = str(error).strip().rpartition("\n")[2].strip().removeprefix(f"{codecs.PLUGIN}: ")
    return f"its pixels cannot be decoded ({cause or type(error).__name__})"


def _element(header: Dataset) -> RawDataElement:
    stored = header.get_item(_PIXEL_DATA, keep_deferred=True)
    if not isinstance(stored, RawDataElement):
        raise InputError(NO_PIXELS)
    return stored


def _samples(header: Dataset) -> int:
    if (samples := int(value_of(header, "SamplesPerPixel") or 1)) not in (1, 3):
        raise InputError(f"each has {samples} samples, where grey has one and colour three")
    return samples


def _syntax(header: Dataset) -> uid.UID:
    syntax: uid.UID = value_of(header.file_meta, "TransferSyntaxUID")
    if not (syntax in uid.UncompressedTransferSyntaxes or syntax == uid.RLELossless or codecs.is_available(syntax)):
        raise InputError(f"the transfer syntax {syntax.name} is not read: export the study uncompressed")
    return syntax
