"""Reviewed cases as training sets, with no names, IDs, dates or UIDs."""

from dataclasses import dataclass, field
from pathlib import Path

from pydicom import Dataset
from sqlalchemy import select

from dicom_io.errors import InputError, JawnodeError
from dicom_io.findings import Declined
from dicom_io.reading.headers import intact_headers, text
from dicom_io.reading.radiograph.image import read_radiograph
from dicom_io.reading.segmentation import read_label_map
from dicom_io.reading.volume.series import SeriesReader
from node.index.database import reading
from node.index.outcome import Result
from node.index.tables import PublishedResult, Series
from node.lifecycle.reviews import IS_REVIEWED, reviews_of
from node.operations.allowed_actions import basis_for, source_files
from node.operations.caller import Caller
from pipelines.registry import PIPELINES
from pipelines.reviewed import Reviewed, ReviewedRadiograph, ReviewedVolume

WARNING = (
    "The files hold no names, IDs, dates or UIDs, but they are not anonymous: a head scan still shows a face, "
    "and an image may have text in its pixels. Keep them as you keep patient data."
)
_KEPT_BACK = 5  # one patient in so many is for evaluation, from the second on


@dataclass
class Exported:
    counts: dict[str, list[int]] = field(default_factory=dict)  # by pipeline: for training, and for evaluation
    left_out: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Labelled:
    row_id: int
    study_id: int
    patient: tuple[str, str]
    pipeline: str
    result: Result
    folder: Path
    images: list[Path]
    is_reversed: bool


def export(caller: Caller, out: Path) -> Exported:
    if out.is_file() or any(out.glob("*")):
        raise JawnodeError(f"{out} is not an empty folder. Name a new one.")
    exported, patients = Exported(), dict[str, dict[tuple[str, str], int]]()
    for found in _labelled(caller):
        counts, known = exported.counts.get(found.pipeline, [0, 0]), patients.setdefault(found.pipeline, {})
        place, correction = known.get(found.patient, len(known)), found.result.correction
        case = Reviewed(
            f"case{sum(counts) + 1:04}", place % _KEPT_BACK != 1, frozenset(correction.moved if correction else ())
        )
        try:
            reviewed = _radiograph(found, case) if found.result.landmarks else _volume(found, case)
            _record(caller, found)
        except InputError as error:
            exported.left_out.append(f"Study {found.study_id} is left out: {str(error).rstrip('.')}.")
            continue
        out.mkdir(parents=True, exist_ok=True)
        (out / found.pipeline).mkdir(exist_ok=True, mode=0o700)
        PIPELINES[found.pipeline].training("export").add(reviewed, out / found.pipeline)
        counts[not case.is_for_training] += 1
        exported.counts[found.pipeline], known[found.patient] = counts, place
    return exported


def _labelled(caller: Caller) -> list[_Labelled]:
    data = caller.config.data_dir
    with reading(caller.sessions) as session:
        return [
            _Labelled(
                row.id,
                series.study_id,
                series.patient,
                review.pipeline,
                row.content,
                data / row.folder,
                [data / path for path in source_files(series, row)],
                bool((basis := basis_for(series, row)) and basis.is_reversed),
            )
            for series in session.scalars(select(Series).where(IS_REVIEWED).order_by(Series.id))
            for review in reviews_of(series)
            if (row := review.final)
        ]


def _record(caller: Caller, found: _Labelled) -> None:
    """Before anything is written. A long export may be overtaken by a withdrawal or a deletion."""
    with caller.sessions.begin() as session:
        row = session.get(PublishedResult, found.row_id)
        if row is None or row not in (review.final for review in reviews_of(row.series)):
            raise InputError("its result no longer stands")
        caller.record(session, "exported", row, result_id=found.result.result_id, note="images and labels, to train on")


def _headers(found: _Labelled) -> list[Dataset]:
    """Without the damaged slices, as the analysis had them. One that has outlines on it is missed later."""
    if not (headers := intact_headers(found.images)):
        raise InputError("its images cannot be read" if found.images else "retention has removed its images")
    if any(text(header, "BurnedInAnnotation") == "YES" for header in headers):
        raise InputError("its header says that the pixels name the patient")
    return headers


def _radiograph(found: _Labelled, case: Reviewed) -> ReviewedRadiograph:
    source = read_radiograph(_headers(found)[0])
    if isinstance(source, Declined):
        raise InputError(source.reason)
    if not (scale := found.result.scale):
        raise InputError("its result has no scale. Set one on the review page")
    return ReviewedRadiograph(case, source.radiograph, found.result.landmarks, scale.mm_per_px)


def _volume(found: _Labelled, case: Reviewed) -> ReviewedVolume:
    source = SeriesReader(_headers(found)).read()
    if isinstance(source, Declined):
        raise InputError(source.reason)
    source = source.reversed() if found.is_reversed else source
    anatomy = next(found.folder / file.name for file in found.result.files if file.kind == "seg")
    if not anatomy.exists():
        raise InputError("the node no longer has its outlines")
    return ReviewedVolume(case, source.volume, *read_label_map(anatomy, source), bool(found.result.defects))
