"""Reading a file's header, and its values."""

from collections.abc import Iterable, Sequence
from contextlib import nullcontext, suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, BinaryIO

from pydicom import Dataset, uid
from pydicom.dataelem import RawDataElement, convert_raw_data_element
from pydicom.multival import MultiValue
from pydicom.tag import BaseTag, Tag

from dicom_io.errors import InputError, raise_if_disk_fault
from dicom_io.findings import Declined
from dicom_io.reading.parser import parse

MANUFACTURER = "jawnode"
_ALWAYS_LOSSY = {uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit, uid.JPEGLSNearLossless}
_MAYBE_LOSSY = {uid.JPEG2000, uid.HTJ2K}
IDENTIFIERS = ("SOPClassUID", "SOPInstanceUID", "StudyInstanceUID", "SeriesInstanceUID")


def read_header(source: Path | BinaryIO) -> Dataset:
    """Pixel data stays on disk until it is used. Raises InputError for damage, and DiskReadError."""
    try:
        with source.open("rb") if isinstance(source, Path) else nullcontext(source) as file:
            header = parse(file)
        missing = [keyword for keyword in IDENTIFIERS if not text(header, keyword)]
    except InputError:
        raise
    except Exception as error:  # a parser that meets arbitrary bytes fails in arbitrary ways
        raise_if_disk_fault(error)
        cause = getattr(error, "strerror", None) or type(error).__name__
        raise InputError(f"the file cannot be read as DICOM ({cause})") from error
    if missing:
        raise InputError(f"the file is damaged or not DICOM: no {missing[0]} can be read")
    return header


def intact_headers(files: Iterable[Path]) -> list[Dataset]:
    """For a series that has its verdict, which names the damaged files that were left out."""
    headers = []
    for file in files:
        with suppress(InputError):
            headers.append(read_header(file))
    return headers


def value_of(header: Dataset, keyword: str) -> Any:
    """As `header.get`. A series repeats most values in every file, and each is converted only once."""
    if (stored := header.get_item(_tag(keyword), keep_deferred=True)) is None:
        return None
    if not isinstance(stored, RawDataElement) or stored.value is None or keyword.endswith("Sequence"):
        return header[stored.tag].value
    character_set = header.original_character_set
    encodings = (character_set,) if isinstance(character_set, str) else tuple(character_set)
    return _converted(keyword, stored.VR, stored.value, stored.is_little_endian, encodings)


@cache
def _tag(keyword: str) -> BaseTag:
    return Tag(keyword)


@lru_cache(maxsize=512)
def _converted(
    keyword: str, representation: str | None, value: bytes, is_little_endian: bool, encodings: tuple[str, ...]
) -> Any:
    stored = RawDataElement(_tag(keyword), representation, len(value), value, 0, not representation, is_little_endian)
    return convert_raw_data_element(stored, encoding=list(encodings)).value


def text(header: Dataset, keyword: str) -> str:
    value = value_of(header, keyword)
    if value is None or isinstance(value, str):
        return str(value or "")
    return "\\".join(map(str, value)) if isinstance(value, MultiValue) else str(value)


def image_type(header: Dataset) -> frozenset[str]:
    return frozenset(part.strip() for part in text(header, "ImageType").upper().split("\\"))


def numbers(value: Any) -> list[float]:
    """Those of a decimal string. Software on a German or French desktop writes them with commas."""
    parts = value if isinstance(value, MultiValue | list) else [] if value in (None, "") else [value]
    return [float(part.replace(",", ".") if isinstance(part, str) else part) for part in parts]


def frame_count(header: Dataset) -> int:
    return max(int(value_of(header, "NumberOfFrames") or 1), 1)


def patient_identity(header: Dataset) -> tuple[str, ...]:
    """Without the spaces and empty name components that change nothing (PS3.5 6.2)."""
    keywords = ("PatientID", "IssuerOfPatientID", "PatientName", "PatientBirthDate", "PatientSex")
    return tuple(text(header, key).rstrip("^= " if key == "PatientName" else " ").lstrip() for key in keywords)


def mixed_patients(headers: Sequence[Dataset]) -> Declined | None:
    """A blank issuer, birth date or sex contradicts nothing. The rest of a correction may still be on its way."""
    ids, issuers, names, dates, sexes = map(set, zip(*map(patient_identity, headers), strict=True))
    if len(ids) == len(names) == 1 and all(len(stated - {""}) < 2 for stated in (issuers, dates, sexes)):
        return None
    return Declined("refused", "The images of this series name different patients.", more_may_arrive=True)


def is_lossy(header: Dataset) -> bool:
    return text(header, "LossyImageCompression") == "01" or header.file_meta.TransferSyntaxUID in _ALWAYS_LOSSY


def loss_caveats(headers: Sequence[Dataset]) -> tuple[str, ...]:
    if any(map(is_lossy, headers)):
        return ("The source was compressed with loss.",)
    unsaid = (header for header in headers if header.file_meta.TransferSyntaxUID in _MAYBE_LOSSY)
    if any(text(header, "LossyImageCompression") != "00" for header in unsaid):
        return ("The source may have been compressed with loss: its headers do not say.",)
    return ()
