"""The frames of a stack, decoded on every core: at once, or those that are slow to decode when they are needed."""

import os
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice
from threading import Lock
from typing import Any

import numpy as np
from pydicom import Dataset
from xxhash import xxh3_128_digest

from dicom_io.errors import InputError, raise_if_disk_fault
from dicom_io.reading.pixels import decoding_problem, encoded_frames, stored_values
from dicom_io.reading.rehearsal import is_slow_to_decode, rehearse
from dicom_io.reading.volume.frames import Frame
from dicom_io.reading.volume.rescale import PADDING_HU, rescale

_MOST_CLIPPED = 0.005  # of all voxels; metal stays below this
_FRAMES_IN_HAND = 16
_THREADS = min(8, os.cpu_count() or 1)


class StackDecoder:
    def __init__(
        self, frames: Sequence[Frame], size: tuple[int, int], on_damage: Callable[[Dataset, str], None]
    ) -> None:
        self._frames, self._on_damage = frames, on_damage
        self.voxels = np.empty((len(frames), *size), np.int16)
        self.digests = np.full(len(frames), None)  # of each slice's voxels, once it has them
        self.damaged: set[int] = set()
        self.waiting: dict[int, bytes] = {}  # the frames that are put off, by their slice
        self._kinds: dict[int, Hashable] = {}
        self._lock = Lock()

    def decode(self, *, every: int = 1) -> None:
        """Every nth slice at least. The others wait only if they are sure to decode, and to need no other gain."""
        clipped = self._decode_all(1, every)
        proven = {kind for number, kind in self._kinds.items() if number not in self.waiting}
        clipped += self._catch_up([number for number in self.waiting if self._kinds[number] not in proven])
        if clipped or self.damaged:
            clipped += self._catch_up(list(self.waiting))
        # Some CBCT devices use all 16 unsigned bits. Their grey values are arbitrary, and survive halving.
        if clipped > _MOST_CLIPPED * self.voxels.size:
            self._decode_all(0.5, 1)

    def decode_waiting(self, numbers: Iterable[int]) -> None:
        """Those of these slices that still wait. Any thread may ask."""
        if wanted := [number for number in numbers if number in self.waiting]:
            with self._lock:
                self._catch_up([number for number in wanted if number in self.waiting])
        if self.damaged:
            raise InputError(f"Slice {min(self.damaged) + 1} of the series cannot be decoded.")

    def _catch_up(self, numbers: list[int]) -> int:
        def decode(number: int) -> int:
            clipped = self._decode_slice(1, number, self.waiting[number])
            del self.waiting[number]  # only now may another thread read it
            return clipped

        with ThreadPoolExecutor(_THREADS) as pool:
            return sum(pool.map(decode, numbers))

    def _decode_all(self, gain: float, every: int) -> int:
        """Returns how many voxels were too bright for 16 signed bits."""
        slices_by_file = defaultdict(list)
        for number, frame in enumerate(self._frames):
            slices_by_file[id(frame.header)].append(number)
        files, take = slices_by_file.values(), partial(self._take, gain, every)
        with ThreadPoolExecutor(_THREADS) as pool:
            if len(files) < _THREADS:
                return sum(self._decode_file(take, pool.map, numbers) for numbers in files)
            return sum(pool.map(partial(self._decode_file, take, map), files))

    def _decode_file(self, take: Callable[[int, bytes], int], for_each: Callable[..., Any], numbers: list[int]) -> int:
        header, clipped = self._frames[numbers[0]].header, 0
        slices = {self._frames[number].index or 0: number for number in numbers}
        wanted = ((slices[index], frame) for index, frame in enumerate(encoded_frames(header)) if index in slices)
        try:
            while batch := list(islice(wanted, _FRAMES_IN_HAND)):
                clipped += sum(for_each(lambda item: take(*item), batch))
        except Exception as error:  # where the frames cannot be told apart, none of them is trusted
            self._note_damage(numbers, error)
        return clipped

    def _take(self, gain: float, every: int, number: int, encoded: bytes) -> int:
        header = self._frames[number].header
        if every > 1 and is_slow_to_decode(header) and (kind := rehearse(header, encoded)):
            self._kinds[number] = kind
            if number % every:
                self.waiting[number] = encoded
                return 0
        return self._decode_slice(gain, number, encoded)

    def _decode_slice(self, gain: float, number: int, encoded: bytes) -> int:
        frame, plane = self._frames[number], self.voxels[number]
        if plane.shape != frame.size:
            plane[:] = PADDING_HU
        try:
            clipped = rescale(stored_values(frame.header, encoded), frame, gain, plane[frame.window])
        except Exception as error:  # each codec has errors of its own
            self._note_damage([number], error)
            return 0
        self.digests[number] = xxh3_128_digest(plane.data)
        return clipped

    def _note_damage(self, numbers: list[int], error: Exception) -> None:
        raise_if_disk_fault(error)
        self._on_damage(self._frames[numbers[0]].header, decoding_problem(error))
        self.damaged.update(numbers)
