"""One instance's entry in the index. It can run for every slice, so it is mostly plain SQL."""

import json
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, Literal

from pydicom import Dataset
from sqlalchemy import text as sql
from sqlalchemy.orm import Session

from dicom_io.errors import InputError
from dicom_io.reading.headers import text
from node.index.tables import Series, storable
from node.lifecycle.arrivals import images_arrived

_LONGEST_UID = 256  # the standard says 64, and some devices exceed that
TEXTS = {
    "patient_id": "PatientID",
    "patient_name": "PatientName",
    "accession_number": "AccessionNumber",
    "modality": "Modality",
    "description": "SeriesDescription",
    "study_date": "StudyDate",
    "birth_date": "PatientBirthDate",
    "sex": "PatientSex",
    "issuer": "IssuerOfPatientID",
}
_LONGEST_TEXT = 512
_META_LENGTH_TAG, _META_LENGTH_AT = b"\x02\0\0\0", 132  # PS3.10 7.1
_COLUMNS, _VALUES = ", ".join(TEXTS), ", ".join(f":{name}" for name in TEXTS)

# An update comes first, since on PostgreSQL an upsert would use up a study number for every slice. It also locks the
# study's row, and so orders the associations that send the same study.
STUDY_CHANGES = "SET last_received_at = :now, image_count = study.image_count + 1, kept = 'all'"
_TOUCH_STUDY = sql(f"UPDATE study {STUDY_CHANGES} WHERE uid = :study_uid RETURNING id, image_count")
_NEW_STUDY = sql(
    "INSERT INTO study (uid, last_received_at, image_count) VALUES (:study_uid, :now, 1) "
    f"ON CONFLICT (uid) DO UPDATE {STUDY_CHANGES} RETURNING id, image_count"
)
_UNCOUNT = sql("UPDATE study SET image_count = image_count - 1 WHERE id = :study_id")
_SERIES = "id, state, CAST(senders AS text), moved_to"
SERIES_CHANGES = (
    f"SET (last_received_at, {_COLUMNS}) = (:now, {_VALUES}), "
    "sop_class = CASE WHEN sop_class = :sop_class THEN sop_class ELSE '' END"
)
_TOUCH_SERIES = sql(
    f"UPDATE series {SERIES_CHANGES} WHERE study_id = :study_id AND uid = :series_uid RETURNING {_SERIES}"
)
_NEW_SERIES = sql(
    f"INSERT INTO series (study_id, uid, last_received_at, senders, revision, state, reason, sop_class, {_COLUMNS}) "
    f"VALUES (:study_id, :series_uid, :now, '[]', 0, '', '', :sop_class, {_VALUES}) RETURNING {_SERIES}"
)
_INSTANCE = "series_id = :series_id AND uid = :sop_uid"
_ADD = sql("INSERT INTO instance (series_id, uid, path) VALUES (:series_id, :sop_uid, :path) ON CONFLICT DO NOTHING")
_EARLIER = sql(f"SELECT path FROM instance WHERE {_INSTANCE}")
_REPLACE = sql(f"UPDATE instance SET path = :path WHERE {_INSTANCE}")
OWNER = sql("SELECT owner FROM batch WHERE folder = :folder")
_KNOWN = sql(
    "SELECT path FROM instance JOIN series ON series.id = series_id JOIN study ON study.id = study_id "
    "WHERE study.uid = :study_uid AND series.uid = :series_uid AND instance.uid = :sop_uid"
)


@dataclass(frozen=True)
class Entry:
    event: Literal["received", "received again", "replaced"] = "received"
    surplus: str | None = None  # the file that is not needed now: the new one, or the version that it replaces
    must_sync: bool = False  # the file alone would not bring this change back after a power cut
    is_first: bool = False  # of its study


def _uids(header: Dataset) -> dict[str, str]:
    uids = {f"{name.lower()}_uid": storable(text(header, f"{name}InstanceUID")) for name in ("Study", "Series", "SOP")}
    if max(map(len, uids.values())) > _LONGEST_UID:
        raise InputError(f"a UID is longer than {_LONGEST_UID} characters")
    return uids


def index_values(header: Dataset, path: str) -> dict[str, Any]:
    texts = {name: storable(text(header, keyword))[:_LONGEST_TEXT] for name, keyword in TEXTS.items()}
    sop_class = storable(text(header, "SOPClassUID"))[:_LONGEST_UID]
    return {**_uids(header), **texts, "sop_class": sop_class, "path": path, "now": time.time()}


def indexed_path(session: Session, header: Dataset) -> str | None:
    return session.connection().execute(_KNOWN, _uids(header)).scalar()


def record(session: Session, sender: str, values: dict[str, Any], root: Path, *, most_images: int) -> Entry:
    execute, path = session.connection().execute, values["path"]
    values["study_id"], image_count = execute(_TOUCH_STUDY, values).first() or execute(_NEW_STUDY, values).one()
    series_id, state, senders, moved_to = execute(_TOUCH_SERIES, values).first() or execute(_NEW_SERIES, values).one()
    values["series_id"], is_new_sender = series_id, sender not in json.loads(senders)

    if execute(_ADD, values).rowcount:
        if image_count > most_images:
            raise InputError(f"the study has more than {most_images} instances")
        entry = Entry(is_first=image_count == 1)
    else:
        execute(_UNCOUNT, values)
        earlier = execute(_EARLIER, values).scalar_one()
        if not _same_dataset(root / earlier, root / path):
            execute(_REPLACE, values)
            entry = Entry("replaced", earlier, must_sync=True)
        elif is_new_sender or moved_to or state == "failed":  # a resend gives a failed series another try
            entry = Entry("received again", path, must_sync=True)
        else:
            return Entry("received again", path)
    if is_new_sender or moved_to or state != "receiving" or entry.event == "replaced":
        series = session.get_one(Series, series_id)
        series.senders = sorted({*series.senders, sender})
        images_arrived(series)
        session.flush()  # the next instance of this transaction reads and writes the rows in plain SQL
        session.expire_all()
    return entry


def _same_dataset(earlier: Path, later: Path) -> bool:
    """The file meta information is the receiver's own, and may differ."""
    try:
        with earlier.open("rb") as first, later.open("rb") as second:
            _skip_meta(first)
            _skip_meta(second)
            while (chunk := first.read(2**20)) == second.read(2**20):
                if not chunk:
                    return True
    except OSError:  # a resend mends a stored file that is lost or cannot be read
        pass
    return False


def _skip_meta(file: BinaryIO) -> None:
    file.seek(_META_LENGTH_AT)
    element = file.read(12)
    if element.startswith(_META_LENGTH_TAG):
        file.seek(int.from_bytes(element[8:], "little"), 1)
    else:
        file.seek(_META_LENGTH_AT)
