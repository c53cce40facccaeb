"""An image as a browser can show it. This decodes, so it runs in a child process."""

from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image
from xxhash import xxh3_128_hexdigest

from dicom_io.errors import InputError
from dicom_io.findings import Declined
from dicom_io.radiograph import Radiograph
from dicom_io.reading.headers import read_header
from dicom_io.reading.radiograph.image import read_radiograph

_LONGEST_SIDE = 3000


def pixel_digest(radiograph: Radiograph) -> str:
    return f"{xxh3_128_hexdigest(radiograph.pixels.data)} {radiograph.pixels.shape}"


def as_jpeg(file: Path) -> bytes:
    """In its stored layout, so that the landmarks' coordinates hold on it."""
    try:
        source = read_radiograph(read_header(file))
    except InputError as error:
        raise InputError(f"The image cannot be shown: {error}.") from error
    if isinstance(source, Declined):
        raise InputError(source.reason)
    pixels = source.radiograph.pixels
    black, white = np.percentile(pixels[::4, ::4], (0.05, 99.95))
    greys = np.interp(np.arange(int(pixels.max()) + 1), (black, white), (0, 255)).round().astype(np.uint8)
    picture = Image.fromarray(greys[pixels])
    picture.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    picture.save(encoded := BytesIO(), "JPEG", quality=92)
    return encoded.getvalue()
