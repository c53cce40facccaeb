"""What every result object shares: its identifiers, its maker, and the source's patient and study."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, Protocol

from pydicom import DataElement, Dataset
from pydicom.datadict import dictionary_has_tag, dictionary_VR
from pydicom.tag import BaseTag, Tag
from pydicom.valuerep import CUSTOMIZABLE_CHARSET_VR, STR_VR
from typing_extensions import TypeVar

from dicom_io.digests import derived_uid as derived_uid
from dicom_io.findings import ObjectKind
from dicom_io.reading.headers import MANUFACTURER, read_header, text
from dicom_io.reading.volume.source import Source
from dicom_io.release import VERSION
from dicom_io.writers.descriptions import series_description
from dicom_io.writers.items import plain
from dicom_io.writers.pixel_history import inherit_loss

UNVERIFIED = "Machine-made and unverified"

_SERIES_NUMBERS = {
    "seg": 9101, "sr": 9102, "sc": 9103, "pr": 9104, "surface": 9105, "stl": 9106, "pdf": 9107, "sections": 9108,
}  # fmt: skip
# Type 2 in every result. highdicom demands valid values where real sources have absent or invalid ones.
_REQUIRED = (
    "PatientName", "PatientID", "PatientBirthDate", "PatientSex",
    "AccessionNumber", "StudyID", "StudyDate", "StudyTime", "ReferringPhysicianName",
)  # fmt: skip
_OPTIONAL = (
    "SpecificCharacterSet", "IssuerOfPatientID", "IssuerOfPatientIDQualifiersSequence", "OtherPatientIDsSequence",
    "IssuerOfAccessionNumberSequence", "StudyDescription", "PatientAge", "PatientBirthTime", "OtherPatientNames",
    "PatientIdentityRemoved", "DeidentificationMethod", "DeidentificationMethodCodeSequence",
)  # fmt: skip
_OF_AN_IMAGE = (
    "StudyInstanceUID", "SeriesInstanceUID", "SOPClassUID", "SOPInstanceUID", "FrameOfReferenceUID", "Modality",
    "NumberOfFrames", "Rows", "Columns", "SamplesPerPixel", "PhotometricInterpretation", "PixelRepresentation",
    "BitsAllocated", "BitsStored", "HighBit",
)  # fmt: skip


def marking_of(status: str, *, is_unvalidated: bool) -> str:
    return f"{status}; UNVALIDATED model" if is_unvalidated else status


def _series_name(kind: ObjectKind, part: int) -> str:
    return f"{kind} {part}" if part else kind


def _stripped(header: Dataset) -> Dataset:
    """An image as highdicom needs it: which one it is, and blanks for whose it is."""
    image = Dataset({(element := header[keyword]).tag: element for keyword in _OF_AN_IMAGE if keyword in header})
    for keyword in _REQUIRED:
        setattr(image, keyword, None)
    return image


def identity_of(path: Path | str) -> list[DataElement]:
    """Patient and study as stored, byte for byte: decoding a name with a mislabelled character set would change it."""
    header = read_header(Path(path))
    return [_as_stored(header, Tag(keyword)) for keyword in (*_REQUIRED, *_OPTIONAL) if keyword in header]


def _as_stored(holder: Dataset, tag: BaseTag) -> DataElement:
    stored, representation = holder.get_item(tag), dictionary_VR(tag)
    if representation == "SQ":
        items = (
            Dataset({inner: _as_stored(item, inner) for inner in item.keys() if dictionary_has_tag(inner)})  # noqa: SIM118
            for item in holder[tag].value
        )
        return DataElement(tag, "SQ", list(items))
    if representation not in STR_VR or not isinstance(stored.value, bytes) or tag == Tag("SpecificCharacterSet"):
        return holder[tag]
    value = stored.value.rstrip(b"\0 ")  # some devices pad with NUL, which the standard forbids
    content = value if representation in CUSTOMIZABLE_CHARSET_VR else value.decode("latin-1")
    return DataElement(tag, representation, content, already_converted=representation != "PN")


class Origin(Protocol):
    """What a result was made from: a volume or an image."""

    @property
    def header(self) -> Dataset:
        """Of an image in it, which says whose it is."""

    @property
    def fingerprint(self) -> str: ...

    @property
    def caveats(self) -> tuple[str, ...]: ...


S = TypeVar("S", bound=Origin, default=Source, covariant=True)


@dataclass(frozen=True, eq=False)
class Context(Generic[S]):
    source: S
    result_id: str
    algorithm: str
    model_version: str
    runtime: str
    replaces: str | None = None  # the result_id of an earlier result that this one supersedes
    is_unvalidated: bool = False  # the model was never measured on real images of this kind
    keeps_empty_frames: bool = False  # of a SEG, for viewers that misplace one without them
    reviewer: str = ""  # who corrected it by hand
    part: str = ""  # where one image gives several results
    part_number: int = 0  # among those, from 1; each has its own hundred of series numbers
    replaces_defects: bool = False  # the earlier result stated some, which decided its report's SOP class
    image_name: str = ""  # where a series has several images with a result each
    withheld: frozenset[str] = frozenset()  # from some destination of the SR: kinds of object, or "planning" shapes

    @property
    def marking(self) -> str:
        """For each object's content description or title. It fits in a Long String."""
        return marking_of(UNVERIFIED, is_unvalidated=self.is_unvalidated)

    def uid(self, kind: str, level: str) -> str:
        return derived_uid(self.result_id, kind, level)

    def identifiers(self, kind: ObjectKind, *, part: int = 0, instance: int = 1) -> dict[str, Any]:
        """The arguments that all of highdicom's constructors have in common.

        `part` tells apart the series of one kind, and `instance` the objects in one series.
        """
        return {
            "series_instance_uid": self.uid(_series_name(kind, part), "series"),
            "sop_instance_uid": self.uid(_series_name(kind, part), "instance" + f" {instance}" * (instance > 1)),
            "series_number": _SERIES_NUMBERS[kind] + 100 * self.part_number + 10 * part,
            "instance_number": instance,
            "manufacturer": MANUFACTURER,
            "manufacturer_model_name": self.algorithm,
            "software_versions": [f"jawnode {VERSION}", f"model {self.model_version}", self.runtime[:64]],
            "device_serial_number": "0",
        }

    def image(self) -> Dataset:
        return _stripped(self.source.header)

    def reference(self: "Context[Source]", slice_index: int) -> Dataset:
        """The image that holds one slice of a volume."""
        image = _stripped(self.source.frames[slice_index].header)
        if not image.get("FrameOfReferenceUID"):
            image.add_new("FrameOfReferenceUID", "UI", derived_uid(image.SeriesInstanceUID, "frame of reference"))
        return image

    @cached_property
    def source_headers(self) -> list[Dataset]:
        """Of every image that the result was made from."""
        if isinstance(self.source, Source):
            return [frame.header for frame in self.source.frames]
        return [self.source.header]

    @cached_property
    def _identity(self) -> list[DataElement]:
        return identity_of(self.source.header.filename)

    def finish(self, result: Dataset, description: str) -> Dataset:
        result.pop("SpecificCharacterSet", None)
        for element in self._identity:
            result.add(element)
        # A viewer's list shows only the start.
        words = f"Corrected {description[0].lower()}{description[1:]}" if self.reviewer else description
        if self.part and self.part not in words.lower().split():
            words = f"{self.part.capitalize()}: {words}"
        if self.image_name:
            words = f"{self.image_name}: {words}"
        result.SeriesDescription = series_description(
            words,
            is_unvalidated=self.is_unvalidated,
            replaces=bool(self.replaces),
            source_number=text(self.source.header, "SeriesNumber").strip(),
        )
        return result

    def comments(self, kind: ObjectKind, caveats: tuple[str, ...], *, part: int = 0) -> str:
        """What a reader of any one object must know."""
        earlier = [derived_uid(self.replaces, _series_name(kind, part), "series")] if self.replaces else []
        return plain(" ".join([f"{self.marking}.", *(f"Replaces series {series}." for series in earlier), *caveats]))

    def finish_image(
        self, result: Dataset, kind: ObjectKind, description: str, caveats: tuple[str, ...], *, part: int = 0
    ) -> Dataset:
        result.ImageComments = self.comments(kind, caveats, part=part)
        result.BodyPartExamined = "HEAD"  # an unpaired part, so Laterality is not required
        inherit_loss(result, self.source_headers)
        return self.finish(result, description)
