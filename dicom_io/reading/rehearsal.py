"""Whether a JPEG 2000 frame will decode, in a hundredth of the time that decoding takes.

A decoder finds faults only in the headers: the file's, the codestream's and each packet's. It reads the packets' at any
resolution, and the others are sound if a frame with the same ones has been decoded.
"""

import math
from collections.abc import Hashable
from io import BytesIO

from PIL import Image
from pydicom import Dataset, uid

from dicom_io.reading.headers import value_of
from dicom_io.reading.pixels import pixel_format

_SLOW_SYNTAXES = (uid.JPEG2000Lossless, uid.JPEG2000)
# T.800 table A.2
_START, _TILE, _END, _CODING_STYLE = b"\xff\x4f\xff\x51", b"\xff\x90", b"\xff\xd9", b"\xff\x52"
_HIGH_THROUGHPUT = b"\xff\x50"  # which is quick to decode, and has faults of its own
_PER_FRAME = (b"\xff\x55", b"\xff\x57", b"\xff\x64")  # lengths and comments
_LEAST_HALVINGS = 2


def is_slow_to_decode(header: Dataset) -> bool:
    return value_of(header.file_meta, "TransferSyntaxUID") in _SLOW_SYNTAXES


def rehearse(header: Dataset, frame: bytes) -> Hashable | None:
    """A value that is the same for frames which all decode if one of them does. None if only decoding can tell."""
    try:
        start = frame.index(_START)
        segments = _main_header(frame, start)
        kinds = {segment[:2]: segment for segment in segments}
        with Image.open(BytesIO(frame), formats=["JPEG2000"]) as image:
            # Pillow cannot halve an odd size.
            halvings = min(kinds[_CODING_STYLE][9], math.gcd(*image.size, 32).bit_length() - 1)
            is_as_stated = image.size == (value_of(header, "Columns"), value_of(header, "Rows"))
            if halvings < _LEAST_HALVINGS or not is_as_stated or _HIGH_THROUGHPUT in kinds or _END not in frame[-64:]:
                return None
            image.reduce = halvings  # type: ignore[method-assign, assignment]
            image.load()
        return pixel_format(header), *segments
    except Exception:  # which decoding will name
        return None


def _main_header(frame: bytes, start: int) -> list[bytes]:
    segments, at = [], start + 2
    while (marker := frame[at : at + 2]) != _TILE:
        if marker[:1] != b"\xff":
            raise ValueError("not a marker")
        end = at + 2 + int.from_bytes(frame[at + 2 : at + 4])
        if marker not in _PER_FRAME:
            segments.append(frame[at:end])
        at = end
    return segments
