"""Correcting any pipeline's result: the draft, and the order to the worker to write and sign the corrected one."""

from dataclasses import dataclass
from typing import Any

from dicom_io.errors import JawnodeError
from node.index.corrections import Attestation, Basis, Correction, Edit
from node.index.database import reading
from node.lifecycle import corrections
from node.lifecycle.decisions import Seen
from node.operations.allowed_actions import basis_for, source_files
from node.operations.caller import Caller, Conflict
from node.operations.drafts import DraftView, Tracing, draft_view
from node.operations.review import signature_of
from node.operations.subjects import Name, subject_named
from node.processing.basis import has_arrays
from node.storage.spool import results_of
from node.workers.drafter import Draft, Request, draft_in_child, jpeg_in_child
from node.workers.worker import hold_on_forced
from pipelines.editing import largest_mm
from pipelines.registry import PIPELINES, Points

_NO_TRACING = "Only a cephalogram has a tracing."


@dataclass(frozen=True)
class _Opened:
    request: Request
    version: str
    revision: int  # of the series


def radiograph(caller: Caller, study_id: int, result_id: str) -> bytes:
    """As JPEG."""
    if not (request := _open(caller, study_id, result_id, {}).request).is_image:
        raise JawnodeError(_NO_TRACING)
    return jpeg_in_child(request)


def draft(
    caller: Caller,
    study_id: int,
    name: Name,
    changes: dict[str, Any] | None = None,
    seen: Seen | None = None,
    version: str | None = None,
) -> DraftView:
    """By the code that makes the report, so the reviewer sees the numbers that will be sent. Nothing is stored."""
    return _draft_of(_open(caller, study_id, name, changes or {}, seen, version), name)


def _draft_of(opened: _Opened, name: Name) -> DraftView:
    drafted, basis = draft_in_child(opened.request), opened.request.basis
    moved = _moved_ever(basis, drafted)
    return draft_view(drafted, version=opened.version, pipeline=basis.pipeline, result_id=str(name), moved=moved)


def tracing(
    caller: Caller, study_id: int, result_id: str, moved: Points | None = None, seen: Seen | None = None
) -> Tracing:
    if not (opened := _open(caller, study_id, result_id, {"moved": moved or {}}, seen)).request.is_image:
        raise JawnodeError(_NO_TRACING)
    view = _draft_of(opened, result_id)
    if not view.tracing:
        raise JawnodeError(view.problem)
    return view.tracing


def correct(
    caller: Caller,
    study_id: int,
    name: Name,
    changes: dict[str, Any],
    note: str = "",
    seen: Seen | None = None,
    version: str | None = None,
) -> str | None:
    """Once this returns the correction is stored. Returns the decision for which its result will be held, if any."""
    opened = _open(caller, study_id, name, changes, seen, version)
    correction = _correction(caller, opened.request.basis, draft_in_child(opened.request))
    edit = correction.edits[-1]
    with caller.sessions.begin() as session:
        series, row = subject_named(session, study_id, name)  # again, since the measuring held no lock
        corrections.check(series, row, seen, opened.version)
        if series.revision != opened.revision:
            raise Conflict("The series was processed again just now. Nothing was changed. Send your changes again.")
        corrections.correct(series, row, correction, seen, opened.version)
        details = {"changes": changes, "mm": edit.mm, "note": note or edit.words, "change": note and edit.words}
        caller.record(session, "corrected", row or series, result_id=row.content.result_id if row else "", **details)
    return row.withdrawal_words if row and not seen else None


def _open(
    caller: Caller,
    study_id: int,
    name: Name,
    changes: dict[str, Any],
    seen: Seen | None = None,
    version: str | None = None,
) -> _Opened:
    with reading(caller.sessions) as session:
        series, row = subject_named(session, study_id, name)
        caller.looks("viewed", series.study)
        basis, root = basis_for(series, row), caller.config.data_dir
        if not basis and row and row.is_latest:
            raise Conflict("What the model saw was not kept for this result. After a rerun it can be corrected.")
        corrections.check(series, row, seen, version)
        files, results = tuple(root / path for path in source_files(series, row)), root / results_of(series.id)
        if not files or not basis or not has_arrays(basis, results):
            raise Conflict("Retention has removed the images. Send or pull the study again.")
        settings = tuple(caller.config.settings_of(basis.pipeline))
        request = Request(
            files, bool(basis.landmarks), results, basis, settings, changes, hold_on_forced(series.forced)
        )
        return _Opened(request, corrections.version_of(series, row), series.revision)


def _correction(caller: Caller, basis: Basis, drafted: Draft) -> Correction:
    if not drafted.differences:
        raise JawnodeError("Nothing was changed, so there is nothing to correct.")
    if not (sketch := drafted.sketch):
        raise JawnodeError(drafted.problem)
    signature = signature_of(caller)
    edit = Edit(
        reviewer=signature.reviewer,
        at=signature.at,
        moved=_subjects(drafted),
        deeds=tuple(item.words for item in drafted.differences),
        mm=largest_mm(drafted.differences),
    )
    values = {name: item.value for name, item in sketch.values.items()}
    seen = Attestation(signature=signature, subject=drafted.subject, values=values, caveat_count=sketch.caveat_count)
    part = PIPELINES[basis.pipeline].corrected_part
    return Correction(
        **basis.model_dump(include=set(Basis.model_fields) - {"pixels"}),
        pixels=drafted.pixels,
        reviewer=edit.reviewer,
        at=edit.at,
        part=part,
        changes=drafted.changes,
        moved=_moved_ever(basis, drafted),
        mm=drafted.mm,
        edits=(*(basis.edits if isinstance(basis, Correction) else ()), edit),
        attestation=None if part else seen,  # a plan is held like any other, as its draft shows none of its shapes
    )


def _subjects(drafted: Draft) -> tuple[str, ...]:
    return tuple(dict.fromkeys(item.subject for item in drafted.differences if item.subject))


def _moved_ever(basis: Basis, drafted: Draft) -> tuple[str, ...]:
    return tuple(dict.fromkeys([*(basis.moved if isinstance(basis, Correction) else ()), *_subjects(drafted)]))
