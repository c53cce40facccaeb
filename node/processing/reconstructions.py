"""Of several reconstructions of one scan, one gives the result. `run` and `serve` both decide by these functions."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from node.index.candidate import Candidate
from node.index.outcome import Outcome

SCATTERED = (
    "The slices of this scan are spread over many series, one or a few in each, and no viewer could lay a result over "
    "those. Have the sender export the scan with one Series Instance UID for all its slices."
)
_LEAST_SCATTERED = 24  # slices; a study may hold a few key images and monitoring scans


@dataclass(frozen=True)
class OtherReconstruction:
    """Another volume of the study, whose outcome is known."""

    candidate: Candidate
    kind: str
    has_result: bool
    sent: str | None = None  # the result_id of what it has sent
    has_defects: bool = False

    @classmethod
    def of(cls, outcome: Outcome, *, sent: str | None = None) -> "OtherReconstruction | None":
        if not outcome.candidate:
            return None
        has_defects = bool(outcome.result and outcome.result.defects)
        return cls(outcome.candidate, outcome.kind, bool(outcome.results), sent, has_defects)


def merit(candidate: Candidate, *, has_sent: bool = False) -> tuple[object, ...]:
    """The better one sorts first. Among equals, one whose result is out keeps its place."""
    scan = candidate.reconstruction
    sizes = (round(max(scan.voxel_mm), 2), round(math.prod(scan.voxel_mm) ** (1 / 3), 2))
    kind = (scan.is_reformat, candidate.is_unconventional and not candidate.is_forced)
    quality = (*kind, candidate.is_partial, not candidate.is_forced, *sizes, scan.is_lossy, not scan.is_original)
    return *quality, not has_sent, scan.series_number.zfill(12), scan.series_uid


def of_same_scan(candidate: Candidate, others: Sequence[OtherReconstruction]) -> list[OtherReconstruction]:
    return [other for other in others if other.candidate.reconstruction.is_of_same_scan(candidate.reconstruction)]


def better_reconstruction(
    candidate: Candidate, others: Sequence[OtherReconstruction], *, has_sent: bool
) -> OtherReconstruction | None:
    """The best other reconstruction whose result leaves this one nothing to add."""

    def merit_of(other: OtherReconstruction) -> tuple[object, ...]:
        return merit(other.candidate, has_sent=bool(other.sent))

    def shows_as_much(other: Candidate) -> bool:
        """A reformat shows no more than its source, however large its box."""
        ours, theirs = candidate.reconstruction, other.reconstruction
        return not other.is_partial or theirs.covers(ours) or (ours.is_reformat and not theirs.is_reformat)

    better = [
        other
        for other in of_same_scan(candidate, others)
        if other.has_result and merit_of(other) < merit(candidate, has_sent=has_sent) and shows_as_much(other.candidate)
    ]
    return min(better, key=merit_of, default=None)


def outdone(mine: OtherReconstruction, others: Sequence[OtherReconstruction]) -> str | None:
    """The result that this one replaces, if a lesser reconstruction has already sent one."""
    lesser = (other for other in others if other.sent and better_reconstruction(other.candidate, [mine], has_sent=True))
    return min(lesser, key=lambda other: merit(other.candidate), default=mine).sent


def skipped_for(candidate: Candidate, winner: OtherReconstruction) -> Outcome:
    scan = winner.candidate.reconstruction
    name = " ".join(
        filter(None, ["series", scan.series_number, f"({' x '.join(f'{mm:g}' for mm in scan.voxel_mm)} mm)"])
    )
    why = " This one shows only part of the anatomy." * (candidate.is_partial and not winner.candidate.is_partial)
    return Outcome(
        kind=winner.kind,
        status="skipped",
        reason=f"The best reconstruction of this scan is {name}, which is used instead.{why}",
        candidate=candidate.model_copy(update={"has_yielded": True}),
    )


def is_cone_beam_scan(candidate: Candidate, others: Sequence[OtherReconstruction]) -> bool:
    """A thick reconstruction of a CBCT can pass for CT."""
    return any(
        other.candidate.is_cone_beam
        or (other.candidate.has_cone_beam_field and other.candidate.reconstruction.covers(candidate.reconstruction))
        for other in of_same_scan(candidate, others)
    )


def review_fragments(outcomes: Sequence[Outcome]) -> list[Outcome]:
    """Those of series with too few slices for a volume, which together may be one that is spread over many series."""
    scattered = _scattered([outcome.candidate for outcome in outcomes if outcome.candidate])
    return [_as_fragment(outcome, scattered) for outcome in outcomes]


def _scattered(fragments: Sequence[Candidate]) -> dict[str, bool]:
    """By Series UID, whether it is the first of its volume. That alone asks for attention."""
    volumes = defaultdict(list)
    for part in (fragment.reconstruction for fragment in fragments):
        volumes[part.patient, part.space, part.voxel_mm[:2]].append(part)
    found: dict[str, bool] = {}
    for parts in volumes.values():
        if sum({part.low_mm: part.slices for part in parts}.values()) >= _LEAST_SCATTERED:
            found |= {uid: not number for number, uid in enumerate(sorted(part.series_uid for part in parts))}
    return found


def _as_fragment(outcome: Outcome, scattered: dict[str, bool]) -> Outcome:
    candidate = outcome.candidate
    if not candidate or outcome.status == "failed" or candidate.reconstruction.series_uid not in scattered:
        return outcome
    is_first = scattered[candidate.reconstruction.series_uid]
    return Outcome(status="refused" if is_first else "skipped", reason=SCATTERED, candidate=candidate)


def review(outcome: Outcome, others: Sequence[OtherReconstruction], *, has_sent: bool = False) -> Outcome | None:
    """The outcome in the light of what the others came to, or None if the series must be processed again."""
    if (candidate := outcome.candidate) is None:
        return outcome
    if candidate.is_fragment:
        fragments = [other.candidate for other in others if other.candidate.is_fragment]
        return _as_fragment(outcome, _scattered([candidate, *fragments]))
    winner = better_reconstruction(candidate, others, has_sent=has_sent)
    if outcome.results and candidate.was_taken_for_ct and is_cone_beam_scan(candidate, others):
        return None
    if winner and (outcome.results or outcome.status == "refused" or candidate.has_yielded):
        return skipped_for(candidate, winner)
    return None if candidate.has_yielded else outcome
