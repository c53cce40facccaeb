"""What the index knows of a study, as the dashboard shows it."""

from itertools import zip_longest
from pathlib import Path

from sqlalchemy import func, select
from sqlalchemy.orm import defer, selectinload

from node.index.database import reading
from node.index.tables import ACTIVE, Instance, PublishedResult, Series, Study
from node.lifecycle import decisions
from node.lifecycle.superseding import parts_of, replacement_of
from node.operations import allowed_actions
from node.operations.caller import Caller, result_named, study_numbered
from node.operations.downloads import downloads_of
from node.operations.reprocess import can_retry
from node.operations.rows import analyses_of, rows
from node.operations.views import (
    DeliveryView,
    Patient,
    ResultLine,
    ResultView,
    SeriesLine,
    SeriesView,
    Step,
    StudyLine,
    StudyView,
)
from node.operations.withdrawal import recalls_of
from pipelines.registry import PIPELINES

_MOST_TELLING = ("failed", "held", *ACTIVE, "delivered", "refused", "skipped")
_PATIENT = ("patient_name", "patient_id", "birth_date", "sex")
_COPIED = ("id", "study_id", "uid", *_PATIENT, "accession_number", "modality", "description", "study_date", "file_name")
# Outcomes and results are large, and a series' line reads only those results that are held or flagged.
FOR_LINES = (
    defer(Series.outcome),
    defer(Series.corrections),
    selectinload(Series.results).defer(PublishedResult.content),
)
_WHOLE = selectinload(Study.series).options(
    selectinload(Series.changes), selectinload(Series.results).selectinload(PublishedResult.deliveries)
)


def study(caller: Caller, study_id: int) -> StudyView:
    with reading(caller.sessions) as session:
        found = study_numbered(session, study_id, _WHOLE)
        caller.looks("viewed", found)
        counted = select(Instance.series_id, func.count()).join(Series).filter_by(study_id=study_id)
        counts = dict(session.execute(counted.group_by(Instance.series_id)).all())
        every = [_series_view(series, counts.get(series.id, 0), caller.config.data_dir) for series in _in_order(found)]
        return StudyView(
            id=found.id,
            uid=found.uid,
            received_at=found.last_received_at,
            uploaded_by=found.uploaded_by,
            state=every[0].state,
            has_images=bool(counts),
            can_retry=any(map(can_retry, found.series)),
            pipelines=list(PIPELINES),
            series=every,
        )


def result(caller: Caller, study_id: int, result_id: str) -> tuple[SeriesLine, ResultView]:
    with reading(caller.sessions) as session:
        found = result_named(study_numbered(session, study_id), result_id)
        caller.looks("viewed", found.series.study)
        return series_line(found.series), _result_view(found, caller.config.data_dir)


def study_line(found: Study) -> StudyLine:
    lines = [series_line(series) for series in _in_order(found)]
    return StudyLine(
        id=found.id,
        uid=found.uid,
        received_at=found.last_received_at,
        image_count=found.image_count,
        uploaded_by=found.uploaded_by,
        state=lines[0].state,
        series=lines,
    )


def series_line(series: Series) -> SeriesLine:
    held = [_result_line(item) for item in series.results if decisions.allows(item, "release")]
    return SeriesLine(
        **{field: getattr(series, field) for field in (*_COPIED, "state", "reason", "pipeline")},
        received_at=series.last_received_at,
        held_results=[item.id for item in held],
        to_review=held,
        to_withdraw={item.short_id: item.flag for item in series.results if item.flag},
        former_patients=[Patient(patient_id=number, patient_name=name) for number, name in series.former_patients],
    )


def is_viewable(series: Series) -> bool:
    """Whether its images are kept, and make a volume."""
    return series.study.kept == "all" and bool(series.is_volume or allowed_actions.can_trace(series))


def _in_order(found: Study) -> list[Series]:
    return sorted(found.series, key=lambda series: _MOST_TELLING.index(series.state))


def _series_view(series: Series, image_count: int, data_dir: Path) -> SeriesView:
    return SeriesView(
        **dict(series_line(series)),
        image_count=image_count,
        senders=series.senders,
        forced=series.forced,
        is_viewable=is_viewable(series),
        stage_seconds=series.stage_seconds,
        timeline=[
            Step(
                at=step.at, state=step.state, reason=step.reason, seconds=max(later.at - step.at, 0) if later else None
            )
            for step, later in zip_longest(series.changes, series.changes[1:])
        ],
        results=[_result_view(item, data_dir) for item in sorted(series.results, key=_prominence)],
    )


def _prominence(row: PublishedResult) -> tuple[bool, bool, int]:
    return not row.stands, not row.is_latest, -row.id


def to_remove(row: PublishedResult) -> dict[str, list[str]]:
    """Of a withdrawn result: the series that each destination may still hold."""
    return {recall.destination: recall.remaining_series for recall in recalls_of(row)} if row.withdrawal else {}


def _result_line(row: PublishedResult) -> ResultLine:
    content, has_parts = row.content, any(other.content.part for other in row.series.results)
    images = list(dict.fromkeys(other.content.film_uid for other in row.series.results))
    holds = (row.holds or [row.series.reason]) if row.standing == "held" else []
    others = [it for it in row.series.results if it is not row and it.content.film_uid == content.film_uid]
    condemned = [it.withdrawal_words for it in others if it.withdrawal and it.withdrawal.is_wrong]
    return ResultLine(
        id=row.short_id,
        part=content.part,
        title=content.part.capitalize() or ("Outline" if has_parts else "Result"),
        image_number=images.index(content.film_uid) + 1 if len(images) > 1 else None,
        holds=holds,
        summary=list(content.summary),
        particulars=[caveat for caveat in content.caveats if caveat not in holds],
        earlier_decision=condemned[-1] if condemned else None,
        defects=None if content.defects is None else list(content.defects),
        alerts=list(content.alerts),
    )


def _result_view(row: PublishedResult, data_dir: Path) -> ResultView:
    content, has_files, heir = row.content, row.has_files(data_dir), replacement_of(row)
    reviewers = dict.fromkeys(edit.reviewer for edit in content.correction.edits) if content.correction else ()
    return ResultView(
        **content.model_dump(include={"model", "runtime", "confidence", "caveats", "notes", "print_warning"}),
        **dict(_result_line(row)),
        study_id=row.series.study_id,
        series_id=row.series_id,
        patient_id=row.patient_id,
        patient_name=row.patient_name,
        standing=row.standing,
        seen=decisions.as_seen(row),
        parts=[part.short_id for part in parts_of(row)],
        replaced_by=heir.short_id if heir else None,
        replaces=content.replaces and content.replaces[: len(row.short_id)],
        is_unvalidated=content.unvalidated,
        measurements=rows(content.measurements),
        analyses=analyses_of(content.work_up),
        teeth=None if content.teeth is None else list(content.teeth),
        released_by=row.released_by,
        corrected_by=", ".join(reviewers) or None,
        flag=row.flag,
        withdrawal=row.withdrawal_words,
        to_remove=to_remove(row),
        has_files=has_files,
        downloads=list(downloads_of(row, data_dir)) if has_files and not row.withdrawal else [],
        deliveries=[DeliveryView.model_validate(item, from_attributes=True) for item in row.deliveries],
        actions=allowed_actions.actions(row, has_files=has_files),
    )
