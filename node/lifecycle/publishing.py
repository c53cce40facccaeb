"""Makes a series' outcome its verdict: each result is held or queued, and earlier ones retire."""

from node.config.settings import Config
from node.delivery import deliveries
from node.index.outcome import Computed, Outcome, Result
from node.index.tables import PublishedResult, Series, Study
from node.lifecycle import holds
from node.lifecycle.states import IN_FLIGHT, UNPUBLISHED, change_standing, condemn, reopen
from node.lifecycle.summary import NEVER_SENT, OUTDONE, summarise
from node.lifecycle.superseding import condemn_parts, other_volumes, retire
from node.monitoring.review_counts import note_review
from node.processing import reconstructions
from node.processing.reconstructions import OtherReconstruction
from node.storage.spool import SIGNED


def outcome_of(series: Series) -> Outcome | None:
    """None while the latest one may be out of date."""
    return series.outcome.outcome if series.outcome and series.state not in IN_FLIGHT else None


def sent_results(series: Series) -> list[Result]:
    """Those that a destination may have, the standing ones last. One that was only ever held needs no replacing."""
    return [row.content for row in sorted(series.results, key=lambda row: row.stands) if row.deliveries]


def other_reconstructions(series: Series) -> list[OtherReconstruction]:
    found = []
    for other in other_volumes(series):
        if outcome := outcome_of(other):
            sent = (row.content.result_id for row in other.current_results if row.deliveries)
            found.append(OtherReconstruction.of(outcome, sent=next(sent, None)))
    return list(filter(None, found))


def _reviewed(series: Series, outcome: Outcome) -> Outcome | None:
    others = other_reconstructions(series) if outcome.candidate and series.is_volume else []
    return reconstructions.review(outcome, others, has_sent=bool(sent_results(series)))


def publish(series: Series, config: Config) -> None:
    assert series.outcome is not None
    if (outcome := _reviewed(series, series.outcome.outcome)) is None:
        reopen(series, "It is processed again, because the study has another reconstruction of the same scan.")
        return
    series.outcome = computed = Computed(outcome=outcome, folder=series.outcome.folder)
    results = () if series.moved_to else outcome.results
    for row in series.results:
        if row.content.result_id not in {result.result_id for result in results}:
            retire(row)
    for result in results:
        _place(result, computed, series, config)
    for row in series.current_results:
        condemn_parts(row)
    summarise(series, publishing=True)


def _place(result: Result, computed: Computed, series: Series, config: Config) -> None:
    row = next((row for row in series.results if row.content.result_id == result.result_id), None)
    # What is in the PACS and stands there is not judged anew by a decision on another result.
    is_settled = bool(row and (row.withdrawal or (row.standing == "cleared" and row.is_out)))
    condemnation = None if is_settled else holds.condemnation(result, series)
    decided = holds.earlier_decisions(result, series)
    reasons = holds.standing_holds(result, computed.outcome, series, config)
    if row is None:
        row = PublishedResult()
        is_new_correction = all(result.correction != earlier.content.correction for earlier in series.results)
        is_signed = bool(result.signatures) and is_new_correction and not decided  # as its reviewer asked to send it
        _take_files(row, result, computed.folder, is_signed=is_signed)
        row.released_by = result.signatures[0].reviewer if is_signed else None
        series.results.append(row)
        if result.correction and is_new_correction:
            note_review(row, "corrected", result.correction.mm)
    elif not row.has_files(config.data_dir) and _may_stand_in(result, row):  # else a reviewer may have seen its own
        _take_files(row, result, computed.folder, is_signed=bool(row.content.signatures))
    row.is_latest, (row.patient_id, row.patient_name) = True, series.patient

    peers = deliveries.destinations_of(series, config)
    if condemnation:
        condemn(row, condemnation)
    elif row.withdrawal:
        change_standing(row, row.withdrawal.standing)
    elif series.study.uploaded_by:
        _hold(row, [NEVER_SENT, *decided, *reasons])
    elif not deliveries.wanted(row, peers):
        _hold(row, [*decided, *reasons] or [holds.NO_DESTINATION])
    elif row.released_by or not (decided or reasons):
        change_standing(row, "cleared")
        deliveries.queue(row, peers)
    elif deliveries.are_done(row, peers):  # there is nothing left to hold back
        change_standing(row, "cleared")
    else:
        _hold(row, [*decided, *reasons])


def _may_stand_in(result: Result, row: PublishedResult) -> bool:
    """The worker signs a result anew only if it says what the signed one did."""
    is_same_set = not row.deliveries or row.content.files == result.files
    return is_same_set and row.content.signatures in ((), result.signatures)


def _take_files(row: PublishedResult, result: Result, folder: str, *, is_signed: bool) -> None:
    """A result that comes with a signature has both sets."""
    row.folder = f"{folder}/{SIGNED}" if is_signed else folder
    row.content = result if is_signed else result.unsigned


def _hold(row: PublishedResult, reasons: list[str]) -> None:
    change_standing(row, "held")
    row.holds = reasons


def reconsider(study: Study, config: Config) -> None:
    """Each volume was published without knowing those after it, which may be better or failed reconstructions."""
    known = {
        series: outcome
        for series in study.series
        if series.state not in UNPUBLISHED and (outcome := outcome_of(series))
    }
    candidates = {series: outcome.candidate for series, outcome in known.items() if outcome.candidate}
    fragments = {series: known[series] for series, candidate in candidates.items() if candidate.is_fragment}
    for series, outcome in zip(fragments, reconstructions.review_fragments([*fragments.values()]), strict=True):
        _revise(series, outcome)
    is_forced = any(series.forced for series in study.series)
    for series, candidate in candidates.items():
        # A rerun's series has left the contest, which sends no lesser.
        if series not in fragments and not (candidate.has_yielded and is_forced):
            _reconsider_volume(series, known[series], config)


def _reconsider_volume(series: Series, outcome: Outcome, config: Config) -> None:
    if (reviewed := _reviewed(series, outcome)) == outcome:
        return
    if reviewed is None or not sent_results(series):
        publish(series, config)
    elif series.current_results and OUTDONE not in outcome.remarks:
        _revise(series, outcome.model_copy(update={"remarks": (*outcome.remarks, OUTDONE)}))


def _revise(series: Series, outcome: Outcome) -> None:
    if series.outcome and series.outcome.outcome != outcome:
        series.outcome = Computed(outcome=outcome, folder=series.outcome.folder)
        summarise(series)
