"""Finding studies, newest first."""

import math
from collections.abc import Sequence

from sqlalchemy import ColumnElement, or_, select, tuple_
from sqlalchemy.orm import Session, immediateload, selectinload

from dicom_io.errors import JawnodeError
from node.index.database import reading
from node.index.patient_search import has_words, sought
from node.index.tables import ACTIVE, Series, Study, storable
from node.monitoring.attention import NEEDS
from node.operations.caller import Caller, NotFound
from node.operations.details import FOR_LINES, study_line
from node.operations.views import Filter, StudyPage

_FEW = 2000
_WITH_SERIES = selectinload(Study.series).options(*FOR_LINES, immediateload(Series.study))
_USUAL = ("delivered", "skipped")

SERIES_THAT_ARE = {"active": Series.state.in_(ACTIVE), **NEEDS, "failed": Series.state == "failed"}


def find_studies(
    caller: Caller, text: str = "", only: Filter | None = None, before: str | None = None, limit: int = 50
) -> StudyPage:
    with reading(caller.sessions) as session:
        studies = matching(session, text, [only] if only else [], before=before, limit=limit + 1)
        lines = [study_line(study) for study in studies[:limit]]
        note_list(caller, text, [only] if only else [], studies[:limit])
        is_hidden = bool(text and only and not (studies or before) and matching(session, text, [], limit=1))
        session.expire_all()  # frees the results' curves now; in the rows' cycles they would add up to a long pause
    following = f"{lines[-1].received_at}_{lines[-1].id}" if studies[limit:] else None
    return StudyPage(studies=lines, next=following, is_hidden_by_filter=is_hidden)


def note_list(caller: Caller, text: str, filters: Sequence[str], shown: Sequence[Study]) -> None:
    query = " ".join([*(f"[{name}]" for name in filters), text]).strip()
    caller.lists(query, (series for study in shown for series in study.series))


def matching(
    session: Session, text: str, filters: Sequence[str], *, before: str | None = None, limit: int
) -> Sequence[Study]:
    """Every word must be in one series' name, ID, accession number or file name, unless the text is a Study UID."""
    conditions = [_filtered(name) for name in filters]
    if words := sought(text):
        by_uid = session.scalar(select(Study.id).filter_by(uid=storable(text.strip())))
        conditions.insert(0, Study.id == by_uid if by_uid else _with_words(session, words))
    if before:
        conditions.append(tuple_(Study.last_received_at, Study.id) < _place(before))
    query = select(Study).where(*conditions).order_by(Study.last_received_at.desc(), Study.id.desc()).limit(limit)
    return session.scalars(query.options(_WITH_SERIES)).all()


def _with_words(session: Session, words: list[list[str]]) -> ColumnElement[bool]:
    """One pass along the index finds a patient. Only a word that many share is worth a look-up for each study."""
    found = has_words(session, Series.search_text, words)
    numbers = session.scalars(select(Series.study_id).where(found).limit(_FEW + 1)).all()
    return Study.series.any(found) if numbers[_FEW:] else Study.id.in_(set(numbers))


def _filtered(name: str) -> ColumnElement[bool]:
    """Of what is usual, the newest are soon found. What is rare is listed first, and then sorted."""
    if name == "uploaded":
        return Study.uploaded_by.is_not(None)
    if name in _USUAL:
        return Study.series.any(Series.state == name)
    return Study.id.in_(select(Series.study_id).where(SERIES_THAT_ARE.get(name, Series.state == name)))


def _place(before: str) -> tuple[float, int]:
    moment, _, number = before.partition("_")
    try:
        if math.isfinite(float(moment)) and 0 <= int(number) < 2**63:
            return float(moment), int(number)
    except ValueError:
        pass
    raise JawnodeError("This link to a page of the list is not valid. Start again from its first page.")


def find_study(session: Session, key: str) -> Study:
    """By its number in the index, its Study Instance UID or its accession number, in that order."""
    if key.isdecimal() and len(key) < 10 and (study := session.get(Study, int(key))):
        return study
    matches = session.scalars(select(Study).where(or_(Study.uid == key, Study.series.any(accession_number=key)))).all()
    if not key or not matches:
        raise NotFound(f"No study has the number, UID or accession number {key!r}. See `jawnode studies list`.")
    if len(matches) > 1:
        raise JawnodeError(
            f"{key!r} matches studies {', '.join(str(study.id) for study in matches)}. Name one by its number."
        )
    return matches[0]
