"""The node's own Segmentations, read back onto the volume that they were made from."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
import pydicom

from dicom_io.errors import InputError
from dicom_io.reading.volume.frames import Frame
from dicom_io.reading.volume.source import Source
from dicom_io.reading.volume.stacking import SAME_PLACE_MM

# The node's own files are Explicit VR Little Endian. pydicom would take a second for a CBCT's thousands of frames.
_PER_FRAME = b"\x00\x52\x30\x92SQ"
_FRAME = re.compile(rb"\x20\x00\x32\x00DS..([-+.\deE\\]+).*?\x62\x00\x0b\x00US\x02\x00(..)", re.DOTALL)
_ELEMENT_HEAD_BYTES = 12


class StoredSegment(NamedTuple):
    number: int
    label: str
    cielab: Sequence[int]  # its colour, as DICOM has it
    window: tuple[slice, ...]  # where its mask lies in the volume
    mask: np.ndarray


class Segmentation:
    def __init__(self, path: Path) -> None:
        self._path = path
        with path.open("rb") as file:
            self._header = pydicom.dcmread(file, stop_before_pixels=True)
            self._start = file.tell() + _ELEMENT_HEAD_BYTES
            file.seek(0)
            head = file.read(self._start)
        frames = _FRAME.findall(head, head.index(_PER_FRAME))
        self._positions = np.array([position.split(b"\\") for position, _ in frames], float)
        self._numbers = np.frombuffer(b"".join(number for _, number in frames), "<u2")

    def slices_among(self, frames: Sequence[Frame]) -> np.ndarray | None:
        """The slice of each of its frames; None if it is of other images."""
        positions = np.array([frame.position for frame in frames])
        own, which = np.unique(self._positions, axis=0, return_inverse=True)
        slices = np.array([np.square(positions - position).sum(1).argmin() for position in own])[which.ravel()]
        distances = np.linalg.norm(positions[slices] - self._positions, axis=1)
        fits = distances.max() < SAME_PLACE_MM and frames[0].size == (self._header.Rows, self._header.Columns)
        return np.asarray(slices) if fits else None

    @property
    def labels(self) -> list[str]:
        return [str(item.SegmentLabel) for item in self._header.SegmentSequence]

    def segments(self, frames: Sequence[Frame]) -> Iterator[StoredSegment]:
        """Those that have voxels, one at a time."""
        if (slices := self.slices_among(frames)) is None:
            raise InputError("the outlines were drawn on other images than the node now has")
        with self._path.open("rb") as file:
            for item in self._header.SegmentSequence:
                patches = [
                    (np.array([slices[index], *(patch[0] + frames[slices[index]].corner)]), patch[1][None])
                    for index in np.flatnonzero(self._numbers == item.SegmentNumber)
                    if (patch := self._patch(file, int(index)))
                ]
                if not patches:
                    continue
                low = np.min([corner for corner, _ in patches], 0)
                high = np.max([corner + pixels.shape for corner, pixels in patches], 0)
                mask = np.zeros(high - low, bool)
                while patches:
                    corner, pixels = patches.pop()
                    mask[tuple(map(slice, corner - low, corner - low + pixels.shape))] = pixels
                colour, window = item.RecommendedDisplayCIELabValue, tuple(map(slice, low, high))
                yield StoredSegment(item.SegmentNumber, str(item.SegmentLabel), colour, window, mask)

    def _patch(self, file: BinaryIO, index: int) -> tuple[np.ndarray, np.ndarray] | None:
        """The row and column at which a frame's pixels begin, and those; None if it has none."""
        rows, columns = self._header.Rows, self._header.Columns
        skipped, lead = divmod(index * rows * columns, 8)  # frames are not padded to whole bytes (PS3.5 8.1.1)
        file.seek(self._start + skipped)
        packed = np.frombuffer(file.read((lead + rows * columns + 7) // 8), np.uint8)
        pixels = np.unpackbits(packed, bitorder="little")[lead : lead + rows * columns].reshape(rows, columns)
        down = np.flatnonzero(pixels.view(bool).any(1))
        if not down.size:
            return None
        pixels = pixels[down[0] : down[-1] + 1]
        across = np.flatnonzero(pixels.view(bool).any(0))
        return np.array([down[0], across[0]]), pixels[:, across[0] : across[-1] + 1].copy()


def read_label_map(path: Path, source: Source) -> tuple[list[str], np.ndarray]:
    """The segments' labels, and for each voxel the number of its segment, counted from 1. No two overlap."""
    stored, numbers = Segmentation(path), np.zeros(source.volume.geometry.shape, np.uint8)
    for segment in stored.segments(source.frames):
        numbers[segment.window][segment.mask] = segment.number
    return stored.labels, numbers
