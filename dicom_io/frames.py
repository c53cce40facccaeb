"""One slice of a series, whether it is a file of its own or a frame of a multi-frame image."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from pydicom import Dataset

from dicom_io.errors import InputError
from dicom_io.headers import value_of


@dataclass(frozen=True, eq=False)
class Frame:
    header: Dataset
    index: int | None  # None in a single-frame image
    position: np.ndarray
    orientation: np.ndarray
    pixel_spacing: np.ndarray
    size: tuple[int, int]
    slope: float
    intercept: float

    @property
    def layout(self) -> np.ndarray:
        """What all slices of one stack share."""
        return np.concatenate([self.orientation, self.pixel_spacing, self.size])


def frames_of(header: Dataset) -> list[Frame]:
    try:
        count = int(value_of(header, "NumberOfFrames") or 1)
        if "PerFrameFunctionalGroupsSequence" in header:
            return [_frame(header, index) for index in range(count)]
        if count > 1:
            raise InputError("it holds many frames but no position for each")
        return [_frame(header, None)]
    except (ValueError, TypeError, AttributeError, IndexError) as error:
        raise InputError("its size, position or rescale values are missing or are not numbers") from error


def _frame(header: Dataset, index: int | None) -> Frame:
    groups = []
    if index is not None:
        groups = [header.PerFrameFunctionalGroupsSequence[index], *header.get("SharedFunctionalGroupsSequence", [])]

    def lookup(sequence: str, keyword: str) -> Any:
        places = [*(item for group in groups for item in group.get(sequence, [])), header]
        return next((value for place in places if (value := value_of(place, keyword)) is not None), None)

    def numbers(sequence: str, keyword: str, count: int) -> np.ndarray:
        values = np.array(list(lookup(sequence, keyword) or ()), float)
        if values.shape != (count,) or not np.isfinite(values).all():
            raise InputError(f"it has no usable {keyword}, and millimetres are never guessed")
        return values

    orientation = numbers("PlaneOrientationSequence", "ImageOrientationPatient", 6)
    if np.abs(orientation.reshape(2, 3) @ orientation.reshape(2, 3).T - np.eye(2)).max() > 0.01:
        raise InputError("its ImageOrientationPatient is not two perpendicular unit vectors")
    pixel_spacing = numbers("PixelMeasuresSequence", "PixelSpacing", 2)
    if pixel_spacing.min() <= 0:
        raise InputError("its PixelSpacing is not positive")
    return Frame(
        header,
        index,
        numbers("PlanePositionSequence", "ImagePositionPatient", 3),
        orientation,
        pixel_spacing,
        (int(value_of(header, "Rows")), int(value_of(header, "Columns"))),
        slope=float(lookup("PixelValueTransformationSequence", "RescaleSlope") or 1),
        intercept=float(lookup("PixelValueTransformationSequence", "RescaleIntercept") or 0),
    )
