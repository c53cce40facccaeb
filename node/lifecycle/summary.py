"""The state of a published series, which follows from its outcome, its results and their deliveries."""

from collections.abc import Iterable

from node.delivery.deliveries import AWAITED
from node.index.outcome import Outcome
from node.index.tables import Delivery, Series, State
from node.lifecycle.states import UNPUBLISHED, change_state
from node.lifecycle.superseding import flag_results, supersede

NEVER_SENT = "The result of an upload is never sent to a PACS. You can download it."
OUTDONE = "A better reconstruction of this scan has been processed since."
_MOVED = (
    "The series has since come under another patient, in study {}. "
    "If the patient shown here is the right one, pull this study again."
)


def deliveries_changed(deliveries: Iterable[Delivery]) -> None:
    for series in dict.fromkeys(delivery.result.series for delivery in deliveries):
        summarise(series)


def arrived(delivery: Delivery) -> None:
    """An object that was on its way during a withdrawal may have come after the rejection note."""
    delivery.may_be_held = True
    if delivery.result.withdrawal:
        delivery.result.flag = "withdrawal unfinished"


def summarise(series: Series, *, publishing: bool = False) -> None:
    """After any change to its results. A series that is being processed again keeps its state."""
    is_published = publishing or series.state not in UNPUBLISHED
    for other in supersede(series):
        summarise(other)
    flag_results(series)
    if is_published and series.outcome:
        state, lines = _verdict(series, series.outcome.outcome)
        change_state(series, state, _in_words(lines))
    else:
        change_state(series, series.state, series.reason)  # which keeps it searchable by its results' patients


def _verdict(series: Series, outcome: Outcome) -> tuple[State, list[str]]:
    earlier = [result for result in series.results if result.stands and not result.is_latest and result.is_out]
    earlier = [result for result in earlier if not result.flag]
    if outcome.status != "done" and not outcome.results:
        warning = "An earlier result for this series was sent, and may no longer be right."
        return outcome.status, [outcome.reason, *([warning] if earlier else [])]
    latest = series.current_results
    standing = [result for result in latest if result.stands]
    withdrawals = [words for result in latest if (words := result.withdrawal_words)]
    if series.moved_to:
        is_delivered = series.state == "delivered" and any(
            result.is_sent and not result.withdrawal for result in latest
        )
        return "delivered" if is_delivered else "refused", [_MOVED.format(series.moved_to), *withdrawals]
    if not latest:  # up to release 0.3.0, of a series that had moved to a study which is now deleted
        return series.state, [series.reason]
    asides = [*withdrawals, *(f"The earlier result {result.short_id} was sent, and is in use." for result in earlier)]
    if not standing:
        outdone = [result for result in latest if not result.withdrawal]
        is_delivered = any(result.is_sent for result in (*earlier, *outdone))
        state: State = "delivered" if is_delivered else "refused" if withdrawals else "skipped"
        return state, [*([OUTDONE] if outdone else []), *asides]

    deliveries = [delivery for result in standing if result.standing == "cleared" for delivery in result.deliveries]
    unsent = [delivery for delivery in deliveries if delivery.state in ("pending", "rejected")]
    left_out = _details(delivery for delivery in deliveries if delivery.state == "left out")
    if any(delivery.state == "pending" for delivery in unsent):
        return "sending", _details(unsent)
    if awaited := [delivery for delivery in deliveries if delivery.commitment in AWAITED]:
        titles = ", ".join(sorted({delivery.destination for delivery in awaited}))
        return "sending", [f"Sent, and not yet committed by {titles}.", *_details(awaited)]
    if unsent:
        return "failed", ["Not every object was stored.", *_details(unsent), *left_out]
    if unconfirmed := [delivery for delivery in deliveries if delivery.commitment == "unconfirmed"]:
        return "failed", ["Sent, but not committed.", *_details(unconfirmed)]
    if held := [result for result in standing if result.standing == "held"]:
        holds = [hold for result in held for hold in result.holds or () if hold not in outcome.reason]
        is_outline_sent = all(result.content.part for result in held) and any(result.is_sent for result in standing)
        return "held", [*(["The outline has been sent."] if is_outline_sent else []), *holds, outcome.reason, *asides]
    return "delivered", [
        *(["Delivered in part.", *left_out] if left_out else []),
        *(f"Released by {result.released_by}." for result in standing if result.released_by),
        *(caveat for result in standing for caveat in result.content.caveats),
        *outcome.remarks,
        *asides,
    ]


def _details(deliveries: Iterable[Delivery]) -> list[str]:
    return [f"{item.destination}: {item.detail}." for item in deliveries if item.detail]


def _in_words(lines: Iterable[str]) -> str:
    return " ".join(dict.fromkeys(filter(None, lines)))
