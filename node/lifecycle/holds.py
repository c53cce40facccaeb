"""Every reason why a result is held, or may never be sent."""

from collections.abc import Iterator

from node.config.settings import Config
from node.index.outcome import Outcome, Result, Withdrawal
from node.index.tables import PublishedResult, Series
from node.lifecycle import remnants
from node.lifecycle.arrivals import copies_of

NO_DESTINATION = (
    "This result has no destination. In the config, the sender's results_to names no peer that takes these objects."
)
_HIDDEN = (
    "Another series was rerun with a chosen pipeline, and may be a better reconstruction of this scan. "
    "Compare the two results before you release either."
)


def standing_holds(result: Result, outcome: Outcome, series: Series, config: Config) -> list[str]:
    """Those that its reviewer's own correction lifts. The config may have changed since the outcome was computed."""
    is_hidden = (
        outcome.candidate  # a forced rerun takes its series out of the contest, which a lesser one must not win by that
        and not any(row.deliveries for row in series.results)
        and any(other.forced and other.modality == series.modality for other in series.study.series)
    )
    reasons = [*outcome.holds_on(result), config.holds.on_pipeline(outcome.kind), _HIDDEN if is_hidden else ""]
    return list(dict.fromkeys(filter(None, reasons)))


def earlier_decisions(result: Result, series: Series) -> list[str]:
    """What a clinician decided about an image or volume is not undone by another result for it, unseen."""
    return list(dict.fromkeys(_earlier_decisions(result, series)))


def _earlier_decisions(result: Result, series: Series) -> Iterator[str]:
    for each in (series, *copies_of(series)):
        rows = [row for row in reversed(each.results) if row.content.film_uid == result.film_uid]
        for row in rows:
            if (decision := row.withdrawal) and _bears_on(row, decision, result, series):
                deed = "rejected" if decision.is_rejection else "withdrew"
                yield f"{decision.by} {deed} an earlier result, so this one awaits review. {row.withdrawal_words}"
        corrections = [(each.corrections or {}).get(result.film_uid), *(row.content.correction for row in rows)]
        correction = next((it for it in corrections if it and it.part == result.part), None)
        if correction and not result.correction:
            yield f"{correction.reviewer} corrected an earlier result, and this one lacks that correction."
    if not result.correction and (decision := remnants.on_source(result, series)):
        yield f"An earlier result was {decision.standing} before its study was deleted, so this one awaits review."


def _bears_on(row: PublishedResult, decision: Withdrawal, result: Result, series: Series) -> bool:
    earlier, correction = row.content, result.correction
    if not decision.is_wrong:
        return earlier.job_id in (result.job_id, *result.same_findings)
    if earlier.part not in ("", result.part):  # a wrong plan says nothing of the outline that it rests on
        return False
    if correction and correction.overrules is None:  # up to release 0.3.0
        is_overruled = correction != earlier.correction
    else:
        is_overruled = bool(correction and earlier.result_id in (correction.overrules or ()))
    return not is_overruled and (decision.is_rejection or row.patient == series.patient)


def condemnation(result: Result, series: Series) -> Withdrawal | None:
    """Findings that were rejected, or withdrawn as wrong, do not come back under other UIDs."""
    jobs = {result.job_id, *result.same_findings}
    decisions = (row.withdrawal for row in series.results if jobs & {row.content.job_id, *row.content.same_findings})
    return next((item for item in decisions if item and item.is_wrong), None) or remnants.on_job(result, series)
