"""What every result object shares: its identifiers, its maker, and the source's patient and study."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from typing import Any

from pydicom import DataElement, Dataset
from pydicom.datadict import dictionary_VR
from pydicom.dataelem import RawDataElement
from pydicom.tag import BaseTag

from dicom_io.headers import MANUFACTURER, read_header
from dicom_io.reading import Source

UNVERIFIED = "Machine-made and unverified"

_SERIES_NUMBERS = {"seg": 9101, "sr": 9102, "sc": 9103}
# Type 2 in every result. highdicom demands valid values where real sources have absent or invalid ones.
_REQUIRED = (
    "PatientName", "PatientID", "PatientBirthDate", "PatientSex",
    "AccessionNumber", "StudyID", "StudyDate", "StudyTime", "ReferringPhysicianName",
)  # fmt: skip
_OPTIONAL = (
    "SpecificCharacterSet", "IssuerOfPatientID", "IssuerOfPatientIDQualifiersSequence", "OtherPatientIDsSequence",
    "IssuerOfAccessionNumberSequence", "StudyDescription", "PatientAge",
    "PatientIdentityRemoved", "DeidentificationMethod", "DeidentificationMethodCodeSequence",
)  # fmt: skip
_PER_SERIES = (
    "StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID", "LossyImageCompression",
    "Rows", "Columns", "ImageOrientationPatient", "PixelSpacing", "SharedFunctionalGroupsSequence",
)  # fmt: skip
_PER_IMAGE = (
    "SOPClassUID",
    "SOPInstanceUID",
    "ImagePositionPatient",
    "NumberOfFrames",
    "PerFrameFunctionalGroupsSequence",
)


def derived_uid(*parts: str) -> str:
    """The same parts always give the same UID, so a repeated step makes no second object (PS3.5 B.2)."""
    return f"2.25.{int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:16])}"


def _elements(header: Dataset, keywords: tuple[str, ...]) -> dict[BaseTag, DataElement | RawDataElement]:
    return {(element := header[keyword]).tag: element for keyword in keywords if keyword in header}


@dataclass(frozen=True, eq=False)
class Context:
    source: Source
    result_id: str
    algorithm: str
    model_version: str
    runtime: str
    replaces: str | None = None  # the result_id of an earlier result that this one supersedes

    def uid(self, kind: str, level: str) -> str:
        return derived_uid(self.result_id, kind, level)

    def identifiers(self, kind: str) -> dict[str, Any]:
        """The arguments that all of highdicom's constructors have in common."""
        return {
            "series_instance_uid": self.uid(kind, "series"),
            "sop_instance_uid": self.uid(kind, "instance"),
            "series_number": _SERIES_NUMBERS[kind],
            "instance_number": 1,
            "manufacturer": MANUFACTURER,
            "manufacturer_model_name": self.algorithm,
            "software_versions": (f"jawnode {version('jawnode')}", f"model {self.model_version}", self.runtime[:64]),
            "device_serial_number": "0",
        }

    def reference(self, slice_index: int) -> Dataset:
        """The source image as highdicom needs it: where it lies, and blanks for whose it is."""
        return Dataset(self._shared_by_sources | _elements(self.source.frames[slice_index].header, _PER_IMAGE))

    @cached_property
    def _shared_by_sources(self) -> dict[BaseTag, DataElement | RawDataElement]:
        shared = Dataset(_elements(self.source.frames[0].header, _PER_SERIES))
        for keyword in _REQUIRED:
            setattr(shared, keyword, None)
        if not shared.get("FrameOfReferenceUID"):
            shared.FrameOfReferenceUID = derived_uid(shared.SeriesInstanceUID, "frame of reference")
        shared.Modality = "CT"
        shared.SliceThickness = round(float(self.source.volume.geometry.spacing_mm[0]), 6)
        return dict(shared.items())

    @cached_property
    def _identity(self) -> list[DataElement]:
        """As stored, byte for byte: decoding a name with a mislabelled character set would change it."""
        header = read_header(self.source.frames[0].header.filename)
        elements = []
        for keyword in (*_REQUIRED, *_OPTIONAL):
            if keyword not in header:
                continue
            stored, representation = header.get_item(keyword), dictionary_VR(keyword)
            if representation in ("PN", "LO", "SH") and isinstance(stored.value, bytes):
                value = stored.value.rstrip(b"\0 ")  # some devices pad with NUL, which the standard forbids
                elements.append(DataElement(keyword, representation, value, already_converted=representation != "PN"))
            else:
                elements.append(header[keyword])
        return elements

    def finish(self, result: Dataset, description: str) -> Dataset:
        result.pop("SpecificCharacterSet", None)
        for element in self._identity:
            result.add(element)
        result.SeriesDescription = f"{description} (AI, unverified{', replaces earlier' if self.replaces else ''})"
        return result

    def finish_image(self, result: Dataset, kind: str, description: str, caveats: tuple[str, ...]) -> Dataset:
        replaces = [f"Replaces series {derived_uid(self.replaces, kind, 'series')}."] if self.replaces else []
        result.ImageComments = " ".join([f"{UNVERIFIED}.", *replaces, *caveats])
        result.BodyPartExamined = "HEAD"  # an unpaired part, so Laterality is not required
        return self.finish(result, description)
