"""A series' volume, as images. Positions are patient coordinates (LPS) in mm.

A whole scan shows a face, and can be copied plane by plane. So it is for those who may download.
"""

from typing import Annotated, Any

from fastapi import Query, Response

from node.operations import viewing
from node.viewing.orders import Plane, ScanFacts, Unrolled
from node.web.api.common import Number, api_router
from node.web.authorization import Downloading

router = api_router("Scans", "/studies/{study_id}/series/{series_id}/scan")

_JPEG: dict[str, Any] = {"response_class": Response, "responses": {200: {"content": {"image/jpeg": {}}}}}


@router.get("")
def show_scan(
    visit: Downloading,
    study_id: Number,
    series_id: Number,
    result: Annotated[str | None, Query(pattern="^[0-9a-z]{12}$", description="Whose segments to list.")] = None,
) -> ScanFacts:
    """Its extent and its voxels; and of a result, the segments and the dental arch."""
    return viewing.facts(visit.caller, study_id, series_id, result)


@router.get("/plane", **_JPEG)
def show_plane(visit: Downloading, study_id: Number, series_id: Number, order: Annotated[Plane, Query()]) -> Response:
    """Any plane through it. Give a vector as its name three times: centre=0&centre=-40&centre=12."""
    return Response(viewing.plane(visit.caller, study_id, series_id, order), media_type="image/jpeg")


@router.get("/panorama", **_JPEG)
def show_panorama(
    visit: Downloading, study_id: Number, series_id: Number, order: Annotated[Unrolled, Query()]
) -> Response:
    """A CBCT's reformat along the arch of its result."""
    return Response(viewing.panorama(visit.caller, study_id, series_id, order), media_type="image/jpeg")
