"""Finding studies in the index, and trying them again."""

from collections.abc import Sequence

from sqlalchemy import or_, select
from sqlalchemy.orm import Session, selectinload

from dicom_io.errors import JawnodeError
from node.states import reopen
from node.tables import Series, Study


def recent_studies(session: Session, *, limit: int, state: str | None = None) -> Sequence[Study]:
    query = select(Study).options(selectinload(Study.series)).order_by(Study.last_received_at.desc()).limit(limit)
    return session.scalars(query.where(Study.series.any(Series.state == state)) if state else query).all()


def find_study(session: Session, key: str) -> Study:
    """By its number in the index, its Study Instance UID or its accession number, in that order."""
    if key.isdecimal() and len(key) < 10 and (study := session.get(Study, int(key))):
        return study
    matches = session.scalars(select(Study).where(or_(Study.uid == key, Study.series.any(accession_number=key)))).all()
    if not key or not matches:
        raise JawnodeError(f"No study has the number, UID or accession number {key!r}. See `jawnode studies list`.")
    if len(matches) > 1:
        raise JawnodeError(
            f"{key!r} matches studies {', '.join(str(study.id) for study in matches)}. Name one by its number."
        )
    return matches[0]


def retry_study(study: Study) -> list[Series]:
    """Every series that came to rest undelivered starts again, and waiting deliveries become due."""
    retried = [series for series in study.series if series.state in ("sending", "held", "skipped", "refused", "failed")]
    for series in retried:
        if series.state == "sending":
            for delivery in series.results[-1].deliveries:
                delivery.next_attempt_at = 0
        else:
            reopen(series, "An administrator asked for another try.")
    return retried
