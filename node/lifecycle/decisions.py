"""What people decide about a result or a series. Each decision names what its author saw, and fails if that is past."""

import time
from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias

from dicom_io.errors import JawnodeError
from node.config.settings import Peer
from node.delivery import deliveries
from node.index.outcome import Result, Withdrawal
from node.index.tables import AT_REST, PublishedResult, Series, Standing
from node.lifecycle.priorities import is_low
from node.lifecycle.states import UNPUBLISHED, change_standing, condemn, reopen
from node.lifecycle.summary import summarise
from node.lifecycle.superseding import condemn_parts, is_of_wrong_patient, replacement_of
from node.lifecycle.superseding import is_current as is_current
from node.monitoring.review_counts import note_review
from node.processing.basis import basis_of
from pipelines.registry import PIPELINES

Seen: TypeAlias = Literal[Standing, "being replaced"]
Action: TypeAlias = Literal["release", "reject", "correct", "resend", "withdraw"]


class Conflict(JawnodeError):
    """The study has changed since the caller saw it, or its state does not allow this now."""


class Signed(NamedTuple):
    """A result's files, with the name of the reviewer in them."""

    folder: str
    content: Result


def is_unpublished(series: Series) -> bool:
    return series.state in UNPUBLISHED


def as_seen(result: PublishedResult) -> Seen:
    """Its standing, unless that is about to change."""
    is_passing = not result.is_latest or result.series.state in UNPUBLISHED
    return "being replaced" if result.stands and is_passing else result.standing


def allows(result: PublishedResult, action: Action) -> bool:
    if action == "withdraw":
        return bool(result.flag or (result.deliveries and result.stands))
    if not is_current(result):
        return False
    if action in ("release", "reject"):
        is_reviewable = result.standing == "held" and not result.series.study.uploaded_by
        return is_reviewable and (action == "release" or not result.is_out)
    return result.standing == "cleared" and not result.flag if action == "resend" else _is_correctable(result)


def _is_correctable(result: PublishedResult) -> bool:
    """From the page of the part that a correction makes, or from that of its outline, unless that is wrong."""
    series, content = result.series, result.content
    if not (basis := series.outcome and basis_of(series.outcome.outcome, content)):
        return False
    part = PIPELINES[basis.pipeline].corrected_part
    outlines = (row for row in series.current_results if row.content.key == (content.film_uid, ""))
    return content.part in ("", part) and not (part and any(row.withdrawal for row in outlines))


def check(result: PublishedResult, action: Action, seen: Seen | None) -> None:
    """`seen` is None from a caller who does not say."""
    if seen not in (None, as_seen(result)) or not (action == "withdraw" or allows(result, action)):
        raise Conflict(f"{story_of(result)} Nothing was changed. Look at the study again.")


def story_of(result: PublishedResult) -> str:
    """What has become of it, and by whose doing."""
    series, name, heir = result.series, f"Result {result.short_id}", replacement_of(result)
    lines = [result.withdrawal_words]
    stored = (series.corrections or {}).get(result.content.film_uid)
    correction = stored if stored and stored.part == result.content.part else None
    if is_of_wrong_patient(result):
        lines.append(f"{name} names the earlier patient. The series has since come under another one.")
    elif correction and correction != result.content.correction and not correction.is_set_aside:
        lines.append(f"{correction.reviewer} has corrected it since, and {correction.edits[-1].words}.")
    elif series.state in UNPUBLISHED or heir:
        cause = next((step.reason for step in reversed(series.changes) if step.state == "receiving"), "")
        lines.append(f"{name} is no longer the latest. {cause or 'Its images have come again.'}")
    elif result.standing == "cleared":
        lines.append(
            f"{name} was released by {result.released_by}." if result.released_by else f"{name} needs no review."
        )
    elif not result.withdrawal:
        lines.append(f"{name} is {as_seen(result)}.")
    return " ".join(filter(None, [*lines, f"The latest result is {heir.short_id}." if heir else ""]))


def release(result: PublishedResult, peers: Sequence[Peer], by: str, seen: Seen | None, signed: Signed | None) -> None:
    """It goes unsigned only if a destination may hold some of it already: an object never changes under its UID."""
    check(result, "release", seen)
    if bool(signed) == result.is_out:
        raise Conflict(f"Result {result.short_id} has changed just now. Look at the study again.")
    if signed:
        result.folder, result.content = signed
    change_standing(result, "cleared")
    result.released_by = by
    note_review(result, "accepted")
    deliveries.queue(result, peers)
    summarise(result.series)


def reject(result: PublishedResult, by: str, reason: str, seen: Seen | None) -> list[PublishedResult]:
    """Returns the parts that fall with it."""
    if allows(result, "release") and result.is_out:
        raise Conflict(f"Result {result.short_id} was sent before it was held. Withdraw it instead.")
    check(result, "reject", seen)
    condemn(result, Withdrawal(by=by, reason=reason, at=time.time(), is_wrong=True, is_rejection=True))
    note_review(result, "rejected")
    parts = condemn_parts(result)
    summarise(result.series)
    return parts


def withdraw(result: PublishedResult, by: str, reason: str, seen: Seen | None) -> list[PublishedResult]:
    """It is never sent again, and stays flagged until its recall is done. Returns the parts that fall with it."""
    check(result, "withdraw", seen)
    if not result.withdrawal:
        is_outdated = result.standing == "superseded" or result.flag == "superseded"
        is_wrong = result.flag == "wrong patient" or not is_outdated
        if is_wrong and result.flag != "wrong patient":
            note_review(result, "rejected")
        condemn(result, Withdrawal(by=by, reason=reason, at=time.time(), is_wrong=is_wrong))
    parts = condemn_parts(result)
    summarise(result.series)
    return parts


def recalled(result: PublishedResult, removed_from: Sequence[str], *, is_finished: bool) -> None:
    """`removed_from` are the destinations that no longer hold it."""
    assert result.withdrawal is not None
    for delivery in result.deliveries:
        delivery.may_be_held &= delivery.destination not in removed_from
    result.flag = None if is_finished else "withdrawal unfinished"
    summarise(result.series)


def rerun(series: Series, by: str, pipeline: str | None) -> None:
    """A chosen pipeline sets a reviewer's corrections aside, until a rerun leaves the choice to the node again."""
    series.forced, aside = pipeline, {"is_set_aside": bool(pipeline)}
    series.corrections = {uid: item.model_copy(update=aside) for uid, item in (series.corrections or {}).items()}
    choice = f" with the {PIPELINES[pipeline].title} pipeline" if pipeline else ""
    try_again(series, f"{by} asked for a rerun{choice}.")


def try_again(series: Series, reason: str) -> None:
    """From the same images, for a person who now waits for it."""
    series.is_asked_for = True
    reopen(series, reason)


def pulled(series: Series) -> None:
    """The same images alone would change nothing, and new ones may have been judged by their age."""
    is_judged = series.state in AT_REST or series.unused_since is not None
    series.is_asked_for = True
    if is_judged or (series.state == "queued" and is_low(series.priority)):
        reopen(series, "An administrator pulled the study.")
