"""From the files of one series to a volume. Damaged and foreign images are left out and named."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path

import numpy as np
from pydicom import Dataset

from dicom_io.errors import InputError
from dicom_io.findings import Declined
from dicom_io.limits import MAX_SLICE_PIXELS, MAX_SLICES, MAX_VOXELS, MIN_SLICES
from dicom_io.reading.facts import slices_among
from dicom_io.reading.headers import (
    frame_count,
    image_type,
    loss_caveats,
    mixed_patients,
    patient_identity,
    text,
    value_of,
)
from dicom_io.reading.volume.decoding import StackDecoder
from dicom_io.reading.volume.deferred import DeferredVoxels
from dicom_io.reading.volume.frames import Frame, frames_of, placed_frame
from dicom_io.reading.volume.polarity import with_bright_bone
from dicom_io.reading.volume.source import Source
from dicom_io.reading.volume.stacking import SAME_PLACE_MM, align, heights_of, largest_stack, without_repeats
from dicom_io.reading.volume.voxel_kind import voxel_kind
from dicom_io.volume import Geometry, Volume, sparse_step

SHARED_UID = Declined("refused", "Different images share one SOP Instance UID, so no result could name them.")
_TOO_MANY_VOXELS = Declined("refused", f"The series has more than {MAX_VOXELS:,} voxels.")


class SeriesReader:
    def __init__(self, headers: Sequence[Dataset]) -> None:
        self._headers = headers
        self._images = slices_among(headers) or headers
        self._unplaced: list[tuple[Dataset, InputError]] = []
        self._problems: dict[int, str] = {}

    @property
    def damage(self) -> list[str]:
        """One message for each file that could not be used."""
        return sorted(self._problems.values())

    @property
    def lacks_slices(self) -> bool:
        """Every other slice may be missing without any gap to show it, but not without a sign in the headers."""
        if len(self.stack) < 2 or self.stack[0].index is not None:
            return False
        numbers = {int(number) for header in self._headers if (number := text(header, "InstanceNumber")).isdecimal()}
        step_mm = np.median(np.diff(heights_of(self.stack)))
        are_numbers_missing = bool(numbers) and max(numbers) - min(numbers) >= len(numbers)
        return are_numbers_missing or bool(0 < 1.8 * self.stack[0].thickness_mm < step_mm)

    @cached_property
    def stack(self) -> list[Frame]:
        """The frames that belong to the volume, in order, as far as the headers tell."""
        return without_repeats(largest_stack(self._frames))

    def read(self, *, defer: bool = False) -> Source | Declined:
        """With `defer`, most slices that are slow to decode wait until their voxels are read."""
        if verdict := mixed_patients(self._headers) or self._too_large or self._only_pictures() or _too_few(self.stack):
            return verdict
        frames, geometry = align(self.stack)
        if verdict := _misshapen(frames[0], geometry):
            return verdict
        frames = with_bright_bone(frames)
        decoder = StackDecoder(frames, geometry.shape[1:], self._note_damage)
        voxels, digests, heights = decoder.voxels, decoder.digests, heights_of(frames)
        has_repeats = np.diff(heights).min() < SAME_PLACE_MM
        decoder.decode(every=sparse_step(geometry.lattice[0]) if defer and not has_repeats else 1)

        intact = [index for index in range(len(frames)) if index not in decoder.damaged]
        kept = intact[:1]
        for first, second in pairwise(intact):
            if heights[second] - heights[first] >= SAME_PLACE_MM:
                kept.append(second)
            elif digests[first] != digests[second]:
                return Declined("refused", "Different images claim one position, with nothing to tell them apart.")
        for place, index in enumerate(kept):  # in place, since a copy would double the memory
            if place != index:
                voxels[place] = voxels[index]
        frames, geometry = [frames[index] for index in kept], replace(geometry, positions=geometry.positions[kept])
        if verdict := _too_few(frames):
            return verdict

        if len({(text(frame.header, "SOPInstanceUID"), frame.index) for frame in frames}) < len(frames):
            return SHARED_UID
        patients = sorted(set(map(patient_identity, self._headers)))
        thickness_mm = np.array([frame.thickness_mm for frame in frames])
        if decoder.waiting:  # so no slice was left out
            voxels = DeferredVoxels.of(voxels, decoder.waiting, decoder.decode_waiting)
        else:
            voxels, digests = voxels[: len(kept)], digests[kept]
        volume = Volume(voxels, geometry, thickness_mm, placed_frame(frames))
        return Source(volume, frames, digests, patients, self._caveats(frames))

    def _only_pictures(self) -> Declined | None:
        """An image with no place in the patient is a damaged slice, unless it cannot be one of a volume's."""
        sizes = {frame.size for frame in self.stack}
        if not self._unplaced:
            return None
        count = len(self._frames) + sum(_frames_claimed(header) for header, _ in self._unplaced)
        may_be_volume = count >= MIN_SLICES and not voxel_kind(self._images).is_reformat
        for header, error in self._unplaced:
            if may_be_volume and (not sizes or not _is_of_other_size(header, sizes)):
                self._note_damage(header, error)
        if self.stack or self._problems:
            return None
        return Declined(
            "skipped", "These are pictures, such as previews or curved views, with no place in the patient."
        )

    def _note_damage(self, header: Dataset, problem: object) -> None:
        self._problems[id(header)] = damage_message(header, problem)

    @cached_property
    def _too_large(self) -> Declined | None:
        """By the headers' claims alone, before anything is made for each frame."""
        slices = 0
        for header in self._images:
            with suppress(Exception):  # which `frames_of` reports
                slices += (count := frame_count(header))
                if count * int(value_of(header, "Rows")) * int(value_of(header, "Columns")) > MAX_VOXELS:
                    return _TOO_MANY_VOXELS
        return Declined("refused", f"The series has more than {MAX_SLICES:,} slices.") if slices > MAX_SLICES else None

    @cached_property
    def _frames(self) -> list[Frame]:
        frames = []
        for header in () if self._too_large else self._images:
            if "LOCALIZER" not in image_type(header):
                try:
                    frames += frames_of(header)
                except InputError as error:
                    if "PixelData" in header:
                        self._unplaced.append((header, error))
                    else:
                        self._note_damage(header, "it has no pixels, and may be cut short")
        return frames

    def _caveats(self, frames: Sequence[Frame]) -> tuple[str, ...]:
        caveats = []
        if self.damage:
            caveats.append(f"{len(self.damage)} damaged image(s) of the series were left out.")
        if foreign := len(self._frames) - len(self.stack):
            caveats.append(f"{foreign} image(s) of another orientation, size or acquisition were left out.")
        caveats += loss_caveats([frame.header for frame in frames])
        if keyword := frames[0].placed_by:
            caveats.append(f"The file has no position for each slice: their spacing is taken from {keyword}.")
        if any(frame.corner != (0, 0) for frame in frames):
            caveats.append("The field of view moves between slices, which were lined up to within half a pixel.")
        return tuple(caveats)


def damage_message(header: Dataset, problem: object) -> str:
    """By its file's name, unless whoever read the header has given it another."""
    return f"{getattr(header, 'known_as', Path(header.filename).name)} cannot be used: {problem}."


def _frames_claimed(header: Dataset) -> int:
    try:
        return frame_count(header)
    except (TypeError, ValueError):
        return MIN_SLICES


def _is_of_other_size(header: Dataset, sizes: set[tuple[int, int]]) -> bool:
    size = (text(header, "Rows"), text(header, "Columns"))
    return all(size) and size not in {tuple(map(str, own)) for own in sizes}


def _too_few(frames: Sequence[Frame]) -> Declined | None:
    if len(frames) >= MIN_SLICES:
        return None
    return Declined("skipped", f"{len(frames)} usable slice(s) are too few to make a volume.")


def _misshapen(frame: Frame, geometry: Geometry) -> Declined | None:
    if min(frame.size) < 2:
        return Declined("refused", "The images are empty.")
    if any(span >= 2 * own for span, own in zip(geometry.shape[1:], frame.size, strict=True)):
        return Declined("refused", "The field of view moves so far between slices that their positions must be wrong.")
    if math.prod(geometry.shape) > MAX_VOXELS:
        return _TOO_MANY_VOXELS
    if math.prod(frame.size) > MAX_SLICE_PIXELS:
        return Declined("refused", f"Each slice has more than {MAX_SLICE_PIXELS:,} pixels.")
    return None
