"""A volume with the images that it was read from."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from pydicom import Dataset

from dicom_io.digests import digest_of
from dicom_io.reading.headers import text
from dicom_io.reading.volume.frames import Frame
from dicom_io.reading.volume.stacking import heights_of
from dicom_io.volume import Volume


@dataclass(frozen=True, eq=False)
class Source:
    volume: Volume
    frames: Sequence[Frame]  # one for each slice of the volume
    known_digests: np.ndarray  # of each slice's voxels, or None until it is decoded
    patients: Sequence[tuple[str, ...]]  # as the images name the one patient, some perhaps with blanks
    caveats: tuple[str, ...]

    @property
    def header(self) -> Dataset:
        return self.frames[0].header

    @property
    def heights_mm(self) -> np.ndarray:
        return heights_of(self.frames)

    @property
    def is_decoded(self) -> np.ndarray:
        """For each slice."""
        return self.known_digests.astype(bool)

    def digests(self, slices: np.ndarray | None = None) -> list[bytes]:
        """Of the voxels of these slices, or of all."""
        numbers = np.arange(len(self.frames)) if slices is None else slices
        if not self.is_decoded[numbers].all():
            self.volume.voxels[numbers, 0, 0]  # reading decodes them
        return list(self.known_digests[numbers])

    def decoded(self) -> "Source":
        return replace(self, volume=replace(self.volume, voxels=np.asarray(self.volume.voxels)))

    @property
    def fingerprint(self) -> str:
        return self.fingerprint_between(-math.inf, math.inf)

    def fingerprint_between(self, low_mm: float, high_mm: float) -> str:
        """Of the voxels, places and names of the slices at those heights, and of whose they are."""
        heights = self.heights_mm
        numbers = np.flatnonzero((low_mm <= heights) & (heights <= high_mm))
        slices = [
            (digest, self.frames[number].position.tolist(), text(self.frames[number].header, "SOPInstanceUID"))
            for number, digest in zip(numbers.tolist(), self.digests(numbers), strict=True)
        ]
        context = [text(self.header, key) for key in ("StudyInstanceUID", "SeriesInstanceUID", "AccessionNumber")]
        return digest_of((slices, self.frames[0].layout.round(3).tolist(), context, self.patients))

    def pixel_digest(self, slices: np.ndarray | None = None) -> str:
        """Of the voxels of these slices, or of all, and of every slice's place; whoever the patient is."""
        places = self.volume.geometry.positions, self.frames[0].layout
        return digest_of((self.digests(slices), *(each.round(3).tolist() for each in places)))

    def digest_of_pixels_read(self) -> str:
        """Unless all have been read, it ends with a bit for each slice, which says whether it counts."""
        if (is_read := self.is_decoded).all():
            return self.pixel_digest()
        return f"{self.pixel_digest(np.flatnonzero(is_read))}/{np.packbits(is_read).tobytes().hex()}"

    def has_pixels(self, digest: str) -> bool:
        """By either of those digests."""
        digest, _, bits = digest.partition("/")
        counted = np.unpackbits(np.frombuffer(bytes.fromhex(bits), np.uint8), count=len(self.frames))
        return digest == self.pixel_digest(np.flatnonzero(counted) if bits else None)

    def reversed(self) -> "Source":
        """With the slices on the other side of the placed one, as the anatomy may show them to lie."""
        placed = self.frames[self.volume.placed_slice or 0].position
        frames = [replace(frame, position=2 * placed - frame.position) for frame in reversed(self.frames)]
        return replace(self, volume=self.volume.reversed(), frames=frames, known_digests=self.known_digests[::-1])
