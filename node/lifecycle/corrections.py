"""A reviewer's correction of a result, or their tracing of a volume that has none."""

from dicom_io.digests import digest_of
from node.index.corrections import Correction
from node.index.tables import SHORT_ID, PublishedResult, Series
from node.lifecycle import decisions
from node.lifecycle.arrivals import copies_of
from node.lifecycle.decisions import Conflict, Seen


def may_trace(series: Series) -> bool:
    """Its model saw a jaw, and gave no result."""
    outcome = series.outcome.outcome if series.outcome else None
    is_open = series.state in ("refused", "skipped") and not series.moved_to
    return bool(is_open and outcome and outcome.basis and not outcome.results)


def _stored(series: Series, result: PublishedResult | None) -> Correction | None:
    return (series.corrections or {}).get(result.content.film_uid if result else "")


def version_of(series: Series, result: PublishedResult | None) -> str:
    """For what a result's ID does not tell: an outline stays the same when its plan is corrected."""
    stored, basis = _stored(series, result), None if result or not series.outcome else series.outcome.outcome.basis
    return digest_of([stored and stored.at, basis and (basis.pixels, basis.model)])[:SHORT_ID]


def story_of(series: Series, result: PublishedResult | None) -> str:
    stored = _stored(series, result)
    is_told = result and stored and stored.part == result.content.part
    latest = f"{stored.reviewer} {stored.edits[-1].words}." if stored and not is_told else ""
    own = decisions.story_of(result) if result else f"The series is {series.state}. {series.reason}".strip()
    return " ".join(filter(None, [latest, own]))


def check(series: Series, result: PublishedResult | None, seen: Seen | None, version: str | None) -> None:
    """`seen` and `version` are None from a caller who does not say."""
    if result:
        decisions.check(result, "correct", seen)
    if version not in (None, version_of(series, result)) or not (result or may_trace(series)):
        raise Conflict(f"{story_of(series, result)} Nothing was changed. Look at the study again.")


def correct(
    series: Series, result: PublishedResult | None, correction: Correction, seen: Seen | None, version: str | None
) -> None:
    """The series then takes the usual way, with the correction in place of the network.

    It overrules a rejection or withdrawal of the result only if its author says that they saw it. Else it is held.
    """
    check(series, result, seen, version)
    rows = [row for each in (series, *copies_of(series)) for row in each.results if row.withdrawal]
    known = tuple(row.content.result_id for row in rows if seen or row is not result)
    stored = correction.model_copy(update={"overrules": known})
    series.corrections = {**(series.corrections or {}), result.content.film_uid if result else "": stored}
    decisions.try_again(series, f"{correction.reviewer} {correction.edits[-1].words}.")
