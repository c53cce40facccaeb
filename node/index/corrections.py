"""What a model saw, and what reviewers have made of it. Both are stored."""

from typing import Any, Self

from pydantic import BaseModel, model_validator

from dicom_io.drawing import Survey
from dicom_io.findings import Signature


class Basis(BaseModel):
    """What a model saw in one image or volume. A correction starts from this, and never from a later model."""

    pipeline: str = "lateral_ceph"  # releases up to 0.3.0 corrected no other, and did not say
    model: str
    runtime: str
    pixels: str = ""  # their digest

    folder: str = ""  # of a volume's arrays, beside its result folders
    heights_mm: tuple[float, float] | None = None  # of its lowest and its highest slice
    is_reversed: bool = False  # they are of the volume's `reversed()`
    is_forced: bool = False
    lacking: tuple[str, ...] = ()  # the outputs of the model that are not validated
    reservation: str = ""  # why the volume may not be of the class that the model was validated on
    holds: tuple[str, ...] = ()  # on the model, whatever it finds

    landmarks: dict[str, tuple[float, float]] = {}  # up to release 0.3.0, with the reviewers' moves already made
    uncertain: tuple[str, ...] = ()
    errors: dict[str, float] = {}  # in pixels, to expect of the landmarks
    survey: Survey | None = None
    confidence: float = 0
    unvalidated: bool = False


class Edit(BaseModel):
    """One reviewer's turn."""

    reviewer: str
    at: str  # ISO 8601
    moved: tuple[str, ...]  # the symbols of landmarks, or the labels of segments
    deeds: tuple[str, ...] = ()  # in words
    mm: float | None = None  # the largest change

    @property
    def words(self) -> str:
        return "; ".join(self.deeds) or f"moved {', '.join(self.moved)}"


class Attestation(BaseModel):
    """What the author of a correction had before them. A result that says anything else does not get their name."""

    signature: Signature
    subject: str  # a digest of the images, their patient and the settings
    values: dict[str, float]
    caveat_count: int


class Correction(Basis):
    """It stands in for the network whenever these pixels are processed."""

    reviewer: str  # the latest
    at: str
    part: str = ""  # of the findings, if the others stay as they are
    changes: dict[str, Any] = {}  # by anyone, in the pipeline's own form
    moved: tuple[str, ...]  # by anyone
    mm: float | None = None  # the largest change to what the model gave
    edits: tuple[Edit, ...] = ()  # oldest first
    attestation: Attestation | None = None
    overrules: tuple[str, ...] | None = None  # the results that its author knew to be rejected or withdrawn
    is_set_aside: bool = False  # by a rerun with a chosen pipeline

    @model_validator(mode="after")
    def _from_third_release(self) -> Self:
        self.edits = self.edits or (Edit(reviewer=self.reviewer, at=self.at, moved=self.moved),)
        return self
