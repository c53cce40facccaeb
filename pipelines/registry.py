"""Every pipeline, by the kind of series that it takes."""

from collections.abc import Callable
from dataclasses import dataclass

from dicom_io.findings import Declined, Findings
from dicom_io.volume import Volume
from models.bundle import Bundle
from models.runtimes.base import Model
from pipelines.mandible import pipeline as mandible
from pipelines.mandible.labels import PIPELINE as CT_MANDIBLE


@dataclass(frozen=True)
class Pipeline:
    analyse: Callable[[Volume, Model, bool], Findings | Declined]  # the flag lifts the resolution limits
    unvalidated_outputs: Callable[[Bundle], list[str]]


PIPELINES = {CT_MANDIBLE: Pipeline(mandible.analyse, mandible.unvalidated_outputs)}
