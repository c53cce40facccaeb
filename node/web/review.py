"""The pages on which results are reviewed."""

from contextlib import suppress
from typing import Annotated

import numpy as np
from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import RedirectResponse

from node.operations import correction, desk, details, superimposition, viewing
from node.operations.caller import Conflict
from node.operations.news import news
from node.operations.subjects import Name
from node.web.api import studies
from node.web.api.common import LARGEST_NUMBER, Number
from node.web.api.corrections import Draft, ResultId
from node.web.api.superimposition import AnalysisName
from node.web.authorization import Looking, Reviewing, Visit
from node.web.rendering import render

router = APIRouter(include_in_schema=False)

_RESULT, _SERIES = "/studies/{study_id}/results/{result_id}", "/studies/{study_id}/series/{series_id}"


@router.get("/review")
def queue(visit: Looking, request: Request, asked: Annotated[studies.Search, Query()]) -> Response:
    page = studies.find_studies(visit, asked.model_copy(update={"only": "review"}))
    waiting = (series for study in page.studies for series in study.series if series.to_review)
    if visit.may("download") and any(series.modality == "CT" for series in waiting):
        viewing.warm_up()
    return render(request, "queue", asked=asked, page=page)


@router.get("/review/next")
def next_in_queue(visit: Looking, after: Annotated[int, Query(ge=0, le=LARGEST_NUMBER)] = 0) -> Response:
    found = desk.next_result(visit.caller, after)
    return RedirectResponse(_RESULT.format(study_id=found[0], result_id=found[1]) if found else "/review", 303)


@router.get(_RESULT)
def result_page(visit: Looking, request: Request, study_id: Number, result_id: ResultId) -> Response:
    return _page(visit, request, study_id, result_id)


@router.get(_SERIES)
def series_page(visit: Looking, request: Request, study_id: Number, series_id: Number) -> Response:
    return _page(visit, request, study_id, series_id)


@router.post(_RESULT)
def result_draft(visit: Reviewing, request: Request, study_id: Number, result_id: ResultId, order: Draft) -> Response:
    return _draft(visit, request, study_id, result_id, order)


@router.post(_SERIES)
def series_draft(visit: Reviewing, request: Request, study_id: Number, series_id: Number, order: Draft) -> Response:
    return _draft(visit, request, study_id, series_id, order)


@router.get(_RESULT + "/partners/{other_study_id}/{other_result_id}")
def superimposed(
    visit: Looking,
    request: Request,
    study_id: Number,
    result_id: ResultId,
    other_study_id: Number,
    other_result_id: ResultId,
    analysis: AnalysisName = None,
) -> Response:
    view = superimposition.superimpose(visit.caller, study_id, result_id, other_study_id, other_result_id, analysis)
    both = view.superimposition.before, view.superimposition.after
    points = np.vstack([line for it in both for line in (list(it.landmarks.values()), *it.outlines)])
    box = np.r_[points.min(0) - 0.04 * np.ptp(points, axis=0), 1.08 * np.ptp(points, axis=0)]
    return render(request, "superimposition", view=view, box=box.round(2).tolist())


def _page(visit: Visit, request: Request, study_id: int, name: Name) -> Response:
    caller = visit.caller
    # The news first: if a colleague decides meanwhile, the page is then told, and does not take it as seen.
    latest, known = news(caller, study_id, name), desk.desk(caller, study_id, name)
    if not isinstance(name, str) and latest.replaced_by:
        return RedirectResponse(_RESULT.format(study_id=study_id, result_id=latest.replaced_by), 303)
    result = details.result(caller, study_id, name)[1] if isinstance(name, str) else None
    is_editable = visit.may("review") and ("correct" in result.actions if result else known.can_trace)
    tracing, partners = None, []
    if result and known.is_radiograph:
        partners = superimposition.partners(caller, study_id, result.id).partners
        with suppress(Conflict):  # a colleague has just corrected it
            tracing = correction.tracing(caller, study_id, result.id) if is_editable else None
    known.has_scan &= visit.may("download")
    if known.has_scan:
        viewing.warm_up()
    shown = {"series": known.series, "result": result, "desk": known, "news": latest, "partners": partners}
    return render(
        request, "review", tracing=tracing, is_editable=is_editable and bool(tracing or known.has_scan), **shown
    )


def _draft(visit: Visit, request: Request, study_id: int, name: Name, order: Draft) -> Response:
    """The parts of the page that follow a change."""
    draft = correction.draft(visit.caller, study_id, name, order.changes, order.seen, order.version)
    result = details.result(visit.caller, study_id, name)[1] if isinstance(name, str) else None
    shown = draft if draft.changes else result  # what a release would send, even if the settings have changed since
    view = draft.model_dump_json(include={"handles": True, "changes": True, "problem": True, "tracing": {"ruler"}})
    return render(request, "analysis", draft=draft, view=view, shown=shown, result=result)
