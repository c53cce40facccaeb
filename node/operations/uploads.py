"""A file to try becomes a study of its own. It has no sender, so its results have nowhere to go."""

import re
import time
from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from uuid import uuid4

from sqlalchemy import delete, insert, update
from sqlalchemy.orm import Session

from dicom_io.errors import JawnodeError
from dicom_io.limits import MAX_UNPACKED_BYTES
from node.index.site_tables import Removal
from node.index.tables import Instance, Series, Study, storable
from node.lifecycle.arrivals import images_arrived
from node.operations.caller import Caller
from node.operations.views import Upload
from node.receive.upload import Unpacked, UploadedSeries, take_upload
from node.storage.removals import empty_bin
from node.storage.spool import Spool
from node.workers.process import call_in_child

_UNPACKING_SECONDS = 600
_ABANDONED_SECONDS = 86400  # far longer than any upload takes
_MOST_STUDIES, _MOST_PROBLEMS = 100, 20


def upload(caller: Caller, file_name: str, chunks: Iterable[bytes], mm_per_pixel: float | None = None) -> Upload:
    """Its folder is listed for removal until the index has its images, so that a crash leaves nothing behind."""
    spool = Spool(caller.config.data_dir)
    given = storable(re.split(r"[/\\]", file_name)[-1])
    name = re.sub(r"[^\w .()+-]", "_", given)[-60:].lstrip(".") or "upload"
    folder = spool.new_image_folder()
    with caller.sessions.begin() as session:
        session.add(removal := Removal(paths=[folder], due_at=time.time() + _ABANDONED_SECONDS))
    try:
        file = _save(chunks, spool.root / folder / "sent" / name, spool, caller.config.limits.min_free_gb)
        found = take_upload(file, spool.root / folder, mm_per_pixel, partial(call_in_child, seconds=_UNPACKING_SECONDS))
        for series in found.series:  # only a picture in a zip has a name of its own
            if series.texts.get("file_name", name) == name:
                series.texts["file_name"] = given
        studies = _by_study(found, caller.config.limits.max_instances_per_study)
        with caller.sessions.begin() as session:
            if not session.scalar(delete(Removal).filter_by(id=removal.id).returning(Removal.id)):
                raise JawnodeError("The upload took too long, and was removed.")
            numbers = [_enter(session, caller, uid, every, folder, name) for uid, every in studies.items()]
    except BaseException as error:
        with caller.sessions.begin() as session:
            session.execute(update(Removal).filter_by(id=removal.id).values(due_at=0))
            caller.record(session, "uploaded", None, failed=True, note=name)
        empty_bin(spool, caller.sessions)
        if isinstance(error, OSError):
            raise JawnodeError(f"The upload cannot be stored: {error.strerror}.") from error
        raise
    return Upload(study_ids=numbers, problems=_few(found.problems))


def _save(chunks: Iterable[bytes], path: Path, spool: Spool, least_gb: float) -> Path:
    path.parent.mkdir(parents=True)
    with path.open("xb") as file:
        for chunk in chunks:
            spool.check_room(least_gb)
            file.write(chunk)
            if file.tell() > MAX_UNPACKED_BYTES:
                raise JawnodeError(f"The upload is larger than {MAX_UNPACKED_BYTES >> 30} GiB.")
    return path


def _few(problems: list[str]) -> list[str]:
    more = len(problems) - _MOST_PROBLEMS
    return problems[:_MOST_PROBLEMS] + [f"There are {more} more problems."] * (more > 0)


def _by_study(found: Unpacked, most_images: int) -> dict[str, list[UploadedSeries]]:
    studies = defaultdict(list)
    for series in found.series:
        studies[series.study_uid].append(series)
    if not studies:
        raise JawnodeError(" ".join(_few(found.problems)) or "The upload holds no DICOM, PNG, JPEG or TIFF file.")
    if len(studies) > _MOST_STUDIES:
        raise JawnodeError(f"The upload holds more than {_MOST_STUDIES} studies or pictures. Upload fewer at a time.")
    if any(sum(len(series.files) for series in every) > most_images for every in studies.values()):
        raise JawnodeError(f"A study has more than {most_images} instances (limits.max_instances_per_study).")
    return studies


def _enter(session: Session, caller: Caller, uid: str, every: list[UploadedSeries], folder: str, name: str) -> int:
    now, count = time.time(), sum(len(series.files) for series in every)
    study = Study(uid=f"{uid}@upload-{uuid4().hex[:12]}", uploaded_by=caller.name, last_received_at=now)
    study.image_count = count
    session.add(study)
    for found in every:
        series = Series(**found.texts, uid=found.uid, senders=[], last_received_at=now, revision=0, state="", reason="")
        study.series.append(series)
        session.flush()
        images = [{"series_id": series.id, "uid": key, "path": f"{folder}/{file}"} for key, file in found.files.items()]
        session.execute(insert(Instance), images)
        images_arrived(series, f"Uploaded by {caller.signature}.")
    caller.record(session, "uploaded", study, count=count, note=name)
    return study.id
