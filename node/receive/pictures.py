"""An uploaded picture becomes a DICOM file. The child that does this alone starts quickly, as it imports no index."""

from pathlib import Path

from dicom_io.reading.radiograph.from_picture import picture_as_dicom


def wrap_picture(picture: Path, scratch: Path, mm_per_pixel: float | None) -> Path:
    picture_as_dicom(picture, mm_per_pixel).save_as(wrapped := scratch / "picture", enforce_file_format=True)
    return wrapped
