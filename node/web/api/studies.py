"""Finding studies, acting on whole ones, and uploading one."""

from collections.abc import Iterator
from typing import Annotated

from anyio import CapacityLimiter, to_thread
from anyio.from_thread import run
from fastapi import HTTPException, Query, Request
from pydantic import Field

from node.operations import deletion, details, reprocess, search, uploads
from node.operations.views import Filter, StudyPage, StudyView, Upload
from node.web.api.common import LARGEST_NUMBER, Done, Number, Order, Reason, Words, api_router
from node.web.authorization import Looking, Operating, Uploading

router = api_router("Studies")

_RAW_BODY = {"required": True, "content": {"application/octet-stream": {"schema": {"format": "binary"}}}}
_UPLOADERS = CapacityLimiter(64)  # their own threads: uploads wait long, and pages and STOW-RS must not wait with them


class Search(Order):
    q: Words = Field(
        "", description="Part of a patient's name or ID, of an accession number, or of an upload's file name."
    )
    only: Filter | None = Field(None, description="Only studies with such a series.")
    before: Words | None = Field(None, description="The `next` of the page before.")
    limit: int = Field(50, ge=1, le=200)


class Rerun(Order):
    pipeline: Words | None = Field(None, description="Overrides the classifier, and the result is held for review.")
    series_id: int | None = Field(None, ge=1, le=LARGEST_NUMBER, description="By default, every series.")


class Uploaded(Done, Upload):
    ok: bool = Field(default=True, description="False if a file was left out.")


@router.get("/studies")
def find_studies(visit: Looking, asked: Annotated[Search, Query()]) -> StudyPage:
    """The latest first."""
    return search.find_studies(visit.caller, asked.q, asked.only, asked.before, asked.limit)


@router.get("/studies/{study_id}")
def show_study(visit: Looking, study_id: Number) -> StudyView:
    """Its series, with their timelines, results and deliveries."""
    return details.study(visit.caller, study_id)


@router.post("/studies/{study_id}/retry")
def retry_study(visit: Operating, study_id: Number) -> Done:
    """Try again whatever was not delivered."""
    count = reprocess.retry(visit.caller, study_id)
    return Done(message=f"{count} series will be tried again." if count else "Every series is delivered or on its way.")


@router.post("/studies/{study_id}/rerun")
def rerun_study(visit: Operating, study_id: Number, order: Rerun) -> Done:
    """Process its images again."""
    count = reprocess.rerun(visit.caller, study_id, order.pipeline, order.series_id)
    return Done(message=f"{count} series will be processed again.")


@router.post("/studies/{study_id}/delete")
def delete_study(visit: Operating, study_id: Number, order: Reason) -> Done:
    """Remove its images and results from the node. The PACS keeps its copies, and the audit trail its events."""
    deletion.delete(visit.caller, study_id, order.reason)
    return Done(message=f"Study {study_id} is deleted from the node.")


@router.post("/uploads", openapi_extra={"requestBody": _RAW_BODY})
async def upload_file(
    visit: Uploading,
    request: Request,
    name: Annotated[str, Query(max_length=255, description="The file's name.")],
    mm_per_pixel: Annotated[float | None, Query(gt=0, le=10, description="For a picture that is not DICOM.")] = None,
) -> Uploaded:
    """The body is a zip of DICOM files, one DICOM file, or a picture. Its results are never sent to a peer."""
    if not _UPLOADERS.available_tokens:
        busy = f"The node is busy with {_UPLOADERS.total_tokens:g} uploads. Try again in a minute."
        raise HTTPException(503, busy, {"Retry-After": "60", "Connection": "close"})
    arguments = visit.caller, name, _body(request), mm_per_pixel
    upload = await to_thread.run_sync(uploads.upload, *arguments, limiter=_UPLOADERS)
    count = len(upload.study_ids)
    taken = "The upload is stored." if count == 1 else f"The upload's {count} studies are stored."
    lines = [taken, *upload.problems[:3], *(["More files were left out."] if upload.problems[3:] else [])]
    return Uploaded(**upload.model_dump(), message=" ".join(lines), ok=not upload.problems)


def _body(request: Request) -> Iterator[bytes]:
    pieces = request.stream()

    async def next_piece() -> bytes:
        return await anext(pieces, b"")

    return iter(lambda: run(next_piece), b"")
