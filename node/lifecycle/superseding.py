"""Which results have been replaced, and which of those in a PACS should be withdrawn."""

from sqlalchemy import select

from node.index.tables import Flag, PublishedResult, Series
from node.lifecycle.states import UNPUBLISHED, change_standing, condemn, session_of, stop_sending
from node.processing.reconstructions import OtherReconstruction, better_reconstruction


def retire(result: PublishedResult) -> None:
    """It is no longer its series' answer. One that a destination may hold stands until its replacement is there too."""
    result.is_latest = False
    stop_sending(result)
    if result.stands and not result.is_out:
        change_standing(result, "superseded")


def supersede(series: Series) -> list[Series]:
    """Whatever its sent results replace. Returns the other reconstructions that this has changed."""
    if not (sent := next(filter(_is_delivered, latest := series.current_results), None)):
        return []
    lesser = _lesser_reconstructions(sent)
    earlier = [result for result in series.results if not result.is_latest]
    changed = []
    for result in (*earlier, *(result for other in lesser for result in other.results)):
        # A plan goes when a new outline is sent, whether that has no plan or one that is still held.
        heirs = [heir for heir in latest if heir.content.key in (result.content.key, (result.content.film_uid, ""))]
        if result.stands and any(map(_is_delivered, heirs)):
            change_standing(result, "superseded")
            changed.append(result.series)
    return [other for other in lesser if other in changed]


def parts_of(result: PublishedResult) -> list[PublishedResult]:
    """The standing results that rest on it, as a plan does on its outline."""
    return [
        other
        for other in result.series.results
        if other.content.part and not result.content.part and other.content.film_uid == result.content.film_uid
        if other.stands and (other.is_latest, other.patient) == (result.is_latest, result.patient)
    ]


def condemn_parts(result: PublishedResult) -> list[PublishedResult]:
    """What rests on a wrong result falls with it. Returns those that this has changed."""
    if not (decision := result.withdrawal) or not decision.is_wrong:
        return []
    reason = f"It was built on result {result.short_id}, which was {decision.standing}: {decision.reason}"
    for part in (parts := parts_of(result)):
        is_rejection = decision.is_rejection and part.standing == "held" and not part.is_out
        condemn(part, decision.model_copy(update={"reason": reason, "is_rejection": is_rejection}))
    return parts


def _is_delivered(result: PublishedResult) -> bool:
    return result.standing == "cleared" and result.is_sent


def _lesser_reconstructions(sent: PublishedResult) -> list[Series]:
    series = sent.series
    if not series.outcome or not (mine := OtherReconstruction.of(series.outcome.outcome, sent=sent.content.result_id)):
        return []
    candidates = {other: other.outcome.outcome.candidate for other in other_volumes(series) if other.outcome}
    return [other for other, it in candidates.items() if it and better_reconstruction(it, [mine], has_sent=True)]


def other_volumes(series: Series) -> list[Series]:
    """Of its study, which may hold hundreds of series that are none."""
    volumes = select(Series).filter_by(study_id=series.study_id, is_volume=True).order_by(Series.id)
    return [other for other in session_of(series).scalars(volumes) if other is not series]


def flag_results(series: Series) -> None:
    for result in series.results:
        if not result.withdrawal:  # whose flag follows the recall
            result.flag = _flag_of(result)


def _flag_of(result: PublishedResult) -> Flag | None:
    if not result.is_out:
        return None
    if is_of_wrong_patient(result):
        return "wrong patient"
    return "superseded" if result.standing == "superseded" else None


def is_of_wrong_patient(result: PublishedResult) -> bool:
    return bool(result.series.moved_to) or result.patient != result.series.patient


def is_current(result: PublishedResult) -> bool:
    """Not one of a series that is being processed again, which may be about to be superseded."""
    series = result.series
    is_published = series.state not in UNPUBLISHED and bool(series.pipeline)  # says as much as the large outcome
    return is_published and result.is_latest and result.standing != "superseded" and not is_of_wrong_patient(result)


def replacement_of(result: PublishedResult) -> PublishedResult | None:
    others = (other for other in result.series.current_results if other is not result)
    return next((other for other in others if other.content.key == result.content.key), None)
