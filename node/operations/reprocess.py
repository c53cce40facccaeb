"""Doing a study's work again: what went wrong, its delivery, or all of it."""

from collections.abc import Sequence

from dicom_io.errors import JawnodeError
from node.delivery import deliveries
from node.index.tables import Delivery, PublishedResult, Series, Study
from node.lifecycle import decisions
from node.lifecycle.summary import summarise
from node.operations.caller import Caller, Conflict, NotFound, result_named, study_numbered
from node.operations.review import destinations_or_refuse
from pipelines.registry import PIPELINES, registered


def _may_resend(result: PublishedResult) -> bool:
    return decisions.allows(result, "resend")


def _is_undelivered(series: Series) -> bool:
    is_at_rest = series.is_postponed or series.state in ("held", "skipped", "refused", "failed")
    has_lost_images = series.state == "skipped" and series.unused_since is None and not series.instances
    return is_at_rest and series.study.kept == "all" and not has_lost_images


def _unsent(series: Series) -> list[Delivery]:
    results = filter(_may_resend, series.results) if series.state in ("sending", "delivered") else []
    return [item for result in results for item in result.deliveries if item.state in ("pending", "left out")]


def can_retry(series: Series) -> bool:
    return _is_undelivered(series) or bool(_unsent(series))


def retry(caller: Caller, study_id: int) -> int:
    """Every series that came to rest undelivered starts again, and objects that wait or were left out become due."""
    with caller.sessions.begin() as session:
        chosen = list(filter(can_retry, study_numbered(session, study_id).series))
        for series in chosen:
            caller.record(session, "retried", series, state=series.state)
            if _is_undelivered(series):
                decisions.try_again(series, "An administrator asked for another try.")
            else:
                for delivery in _unsent(series):
                    deliveries.start_again(delivery)
                summarise(series)
    return len(chosen)


def resend(caller: Caller, study_id: int, ids: Sequence[str] = (), destination: str | None = None) -> int:
    """The same objects under the same UIDs, for a destination that has lost them. Returns how many."""
    count = 0
    with caller.sessions.begin() as session:
        study = study_numbered(session, study_id)
        standing = [result for series in study.series for result in series.results if _may_resend(result)]
        chosen = list(dict.fromkeys(result_named(study, key) for key in ids)) or standing
        if not chosen or not all(map(_may_resend, chosen)):
            stories = [decisions.story_of(result) for result in chosen if not _may_resend(result)]
            rule = "Only a result that was sent or released, and that still stands, can be sent again."
            raise Conflict(" ".join([*stories, rule]))
        for result in chosen:
            peers = {peer.ae_title: peer for peer in destinations_or_refuse(caller, result)}
            if destination and destination not in peers:
                raise JawnodeError(f"Results of this study go to {', '.join(peers)}, and not to {destination!r}.")
            if not destination:
                deliveries.queue(result, list(peers.values()))  # which also lets go of former destinations
            due = deliveries.offer(result, [peers[destination]] if destination else peers.values(), again=True)
            details = {
                "result_id": result.content.result_id,
                "destinations": sorted({item.destination for item in due}),
            }
            caller.record(session, "resent", result.series, **details)
            summarise(result.series)
            count += len(due)
    return count


def rerun(caller: Caller, study_id: int, pipeline: str | None = None, series_id: int | None = None) -> int:
    """A chosen pipeline passes over the classifier, the rules and a reviewer's correction, so its result is held."""
    with caller.sessions.begin() as session:
        chosen = _series_to_rerun(study_numbered(session, study_id), pipeline, series_id)
        for series in chosen:
            caller.record(session, "rerun", series, pipeline=pipeline, note=pipeline or "")
            decisions.rerun(series, caller.signature, pipeline)
    return len(chosen)


def _series_to_rerun(study: Study, pipeline: str | None, series_id: int | None) -> list[Series]:
    chosen = [series for series in study.series if series_id in (None, series.id)]
    if not chosen:
        raise NotFound(f"Study {study.id} has no series {series_id}.")
    if study.kept != "all" or not (chosen := [series for series in chosen if series.instances]):
        raise Conflict("Retention has removed the images. Send or pull the study again.")
    if pipeline is None:
        return chosen
    takes_radiographs = PIPELINES[registered(pipeline)].takes == "radiograph"
    if len(chosen) > 1:
        listed = ", ".join(f"{series.id} ({series.description or series.modality})" for series in chosen)
        raise JawnodeError(f"A pipeline is chosen for one series. Name one of these: {listed}.")
    # Else a slip of the hand would leave the series without a result.
    known = PIPELINES.get(chosen[0].pipeline or "")
    if known and (known.takes == "radiograph") != takes_radiographs:
        what = "a volume" if takes_radiographs else "a 2D image"
        raise JawnodeError(f"The series is {what}, which the {PIPELINES[pipeline].title} pipeline cannot take.")
    return chosen
