"""Looking at a series' volume, with or without one of its results drawn over it."""

import time
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

from sqlalchemy import bindparam, exists, select
from sqlalchemy.orm import Session, aliased, defer

from dicom_io import guide
from node.audit import Subject
from node.index.database import Sessions, reading
from node.index.tables import Instance, PublishedResult, Series, Study
from node.operations.caller import Caller, Conflict, NotFound
from node.storage.spool import unsigned_folder
from node.viewing.orders import NO_RESULT, Plane, ScanFacts, Shown, Unrolled
from node.viewing.processes import MOST_OPEN, Opening, OpenScans

_SCANS = OpenScans()
_ARRIVING_SECONDS = 0.5  # since the last instance
_ANY_STUDY, _ANY_SERIES = aliased(Study), aliased(Series)
# Drawing gives way to receipt. Not during an analysis, which takes every core and would leave it nothing.
_GIVES_WAY = exists().where(_ANY_STUDY.last_received_at > bindparam("since")) & ~exists().where(
    _ANY_SERIES.state == "processing"
)
# Asked for every image, in the process that also receives. So it is made once, and loads no objects.
_STANDING = (
    select(Study.kept, Series.last_received_at, _GIVES_WAY, PublishedResult.folder)
    .add_columns(Study.uid, Series.patient_id, Series.patient_name, Series.uid)
    .join_from(Study, Series)
    .outerjoin(PublishedResult)
    .where(Study.id == bindparam("study_id"), Series.id == bindparam("series_id"))
)


def warm_up() -> None:
    _SCANS.warm_up()


def facts(caller: Caller, study_id: int, series_id: int, result_id: str | None) -> ScanFacts:
    found: ScanFacts = _ask(caller, study_id, series_id, result_id, "facts")
    return found


def plane(caller: Caller, study_id: int, series_id: int, order: Plane) -> bytes:
    """As JPEG."""
    return bytes(_ask(caller, study_id, series_id, order.result, "plane", order))


def panorama(caller: Caller, study_id: int, series_id: int, order: Unrolled) -> bytes:
    return bytes(_ask(caller, study_id, series_id, order.result, "panorama", order))


def series_numbered(session: Session, study_id: int, series_id: int) -> Series:
    series = session.get(Series, series_id, options=[defer(Series.outcome), defer(Series.corrections)])
    if not series or series.study_id != study_id:
        raise _no_series(study_id, series_id)
    return series


def _ask(
    caller: Caller,
    study_id: int,
    series_id: int,
    result_id: str | None,
    method: Literal["facts", "plane", "panorama"],
    *order: Plane | Unrolled,
) -> Any:
    """The index is asked each time, so nothing is shown of a study that has been deleted."""
    data_dir = caller.config.data_dir
    with reading(caller.sessions) as session:
        asked = {"study_id": study_id, "series_id": series_id, "since": time.time() - _ARRIVING_SECONDS}
        rows = session.connection().execute(_STANDING, asked).all()
    if not rows:
        raise _no_series(study_id, series_id)
    kept, received_at, gives_way, _, *subject = rows[0]
    if kept != "all":
        raise Conflict("Retention has removed the images. Send or pull the study again.")
    folders = frozenset(row.folder for row in rows)
    shown = _shown(caller.sessions, data_dir, series_id, result_id, folders) if result_id else NO_RESULT
    caller.looks("viewed", Subject(*subject), note="the scan")
    key = data_dir, series_id, received_at

    def opening() -> Opening:
        with reading(caller.sessions) as session:
            paths = session.scalars(select(Instance.path).filter_by(series_id=series_id).order_by(Instance.id)).all()
        return Opening([data_dir / path for path in paths], data_dir, caller.config.limits.min_free_gb, shown)

    return _SCANS.ask(key, opening, method, shown, *order, gives_way=bool(gives_way))


@lru_cache(maxsize=4 * MOST_OPEN)
def _shown(sessions: Sessions, data_dir: Path, series_id: int, result_id: str, folders: frozenset[str]) -> Shown:
    """It holds for as long as the series' results lie in the same `folders`."""
    with reading(sessions) as session:
        rows = session.scalars(select(PublishedResult).filter_by(series_id=series_id).order_by(PublishedResult.id))
        row = next((it for it in rows if it.short_id == result_id), None)
    if row is None:
        raise NotFound(f"{result_id} is not a result of this series.")
    arch = data_dir / unsigned_folder(row.folder) / guide.FILE_NAME
    files = tuple(data_dir / row.folder / file.name for file in row.content.files if file.kind == "seg")
    return Shown(files, arch if arch.exists() else None)


def _no_series(study_id: int, series_id: int) -> NotFound:
    return NotFound(f"Study {study_id} has no series {series_id}. It may have been deleted.")
