"""A frame's stored values, rescaled to 16 signed bits."""

import numpy as np

from dicom_io.errors import InputError
from dicom_io.reading.pixels import padding_range
from dicom_io.reading.volume.frames import Frame

PADDING_HU = -1024
_TISSUE_HU = (-1000, 3071)
_LARGEST_VALUE = 32767


def rescale(stored: np.ndarray, frame: Frame, gain: float, out: np.ndarray) -> int:
    """Returns how many voxels were too bright."""
    if stored.ndim != 2:
        raise InputError("they are in colour, and so hold no CT values")
    shift, clipped = int(frame.intercept), 0
    extremes = (shift, int(stored.min()) + shift, int(stored.max()) + shift)
    if gain == frame.slope == 1 and frame.intercept == shift and max(map(abs, extremes)) <= _LARGEST_VALUE:
        np.add(stored, shift, out=out, dtype=np.int16, casting="unsafe")  # nearly every CT, in one pass
    else:
        values = stored * np.float32(frame.slope * gain)
        values += frame.intercept * gain
        too_bright = values[values > _LARGEST_VALUE]
        if too_bright.size:  # one value over and over is padding
            clipped = int(np.count_nonzero(too_bright != np.median(too_bright[::16])))
        out[:] = np.rint(values, out=values).clip(-_LARGEST_VALUE, _LARGEST_VALUE, out=values)
    if (padding := _padding(stored, frame)) is not None:
        out[padding] = PADDING_HU
    return clipped


def _padding(stored: np.ndarray, frame: Frame) -> np.ndarray | None:
    ends = padding_range(frame.header, stored.dtype)
    corners = {int(stored[row, column]) for row in (0, -1) for column in (0, -1)}
    if len(corners) == 1 and min(corners) >= _LARGEST_VALUE:  # undeclared, or a negative number read as unsigned
        ends = ends or (min(corners), min(corners))
    if ends is None:
        return None
    padding: np.ndarray = (stored >= ends[0]) & (stored <= ends[1])
    low_hu, high_hu = sorted(end * frame.slope + frame.intercept for end in ends)
    if high_hu > _TISSUE_HU[0] and low_hu <= _TISSUE_HU[1]:  # some devices pad with 0, which is also water
        from_left, from_right = (np.logical_and.accumulate(padding[:, ::step], 1)[:, ::step] for step in (1, -1))
        padding = from_left | from_right
    return padding
