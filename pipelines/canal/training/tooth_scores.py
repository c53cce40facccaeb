"""Scores the teeth and the mandible that the whole pipeline sends, against a scan's truth or its labels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dicom_io.findings import Declined, Findings, Segment
from models.bundle import Evidence
from models.nnunet.structures import LOWER_TEETH, MANDIBLE
from pipelines.canal.labels import TEETH, tooth_label
from pipelines.canal.training.truth import PERMANENT
from pipelines.simulator.cone_beam import SimulatedCbct
from pipelines.training.scorecard import Evaluation, Table
from pipelines.training.scores import dice

_LEAST_SEEN = 0.5  # a tooth that lies mostly outside the field is not asked for
_SAME_TOOTH = 0.5  # Dice
_HEADINGS = ("Teeth", "Dice", "Dice by number", "Numbered right", "Doubtful", "Wrong, no doubt", "Sockets")
_MORE_HEADINGS = ("Teeth in sockets", "Other false teeth", "Mandible Dice")


@dataclass(frozen=True)
class ToothScore:
    number: int
    dice: float  # with the segment that fits it best; 0 if it was missed, refused or left without a number
    called: int | None  # that segment's number
    is_doubtful: bool

    @property
    def is_right(self) -> bool:
        return self.called == self.number


@dataclass(frozen=True)
class MouthScores:
    name: str
    teeth: list[ToothScore]
    sockets: int
    in_sockets: int
    false_teeth: int  # elsewhere, such as implants and milk teeth
    mandible: float


def score(name: str, findings: Findings | Declined, simulated: SimulatedCbct) -> MouthScores:
    """Segments do not overlap, so the mandible is scored without its roots and canals."""
    sent = findings if isinstance(findings, Findings) else None
    segments = {segment.label: segment for segment in sent.segments} if sent else {}
    doubtful = {site.number for site in (sent and sent.teeth) or () if site.is_doubtful}
    drawn = np.zeros(simulated.scan.voxels.shape, np.uint8)
    for number in TEETH:
        _paint(drawn, segments.get(tooth_label(number)), number)
    sizes = np.bincount(drawn[drawn > 0], minlength=max(TEETH) + 1)
    bone = (simulated.targets[0] > 0.5) & (simulated.targets[1] <= 0.5) & (simulated.targets[2] <= 0.5)
    teeth, explained, sockets = [], np.zeros(len(sizes)), []
    for tooth in simulated.teeth:
        own = tooth.share.values > 0.5
        shared = np.bincount(drawn[tooth.window][own], minlength=len(sizes)) * (sizes > 0)
        if tooth.state == "socket":
            sockets.append(shared)
            continue
        bone[tooth.window] &= ~own
        if tooth.state in PERMANENT:
            explained += shared
            fits = 2 * shared / (sizes + own.sum())
            called = int(fits.argmax()) if fits.max() > _SAME_TOOTH else None
            if tooth.seen >= _LEAST_SEEN:
                teeth.append(ToothScore(tooth.number, float(fits.max()), called, called in doubtful))
    is_false = explained < sizes / 2
    in_sockets = int(np.count_nonzero(is_false & np.any(sockets, 0))) if sockets else 0
    mandible = np.zeros(bone.shape, bool)
    _paint(mandible, segments.get(MANDIBLE), 1)
    return MouthScores(name, teeth, len(sockets), in_sockets, int(is_false.sum()) - in_sockets, dice(mandible, bone))


def _paint(into: np.ndarray, segment: Segment | None, value: int) -> None:
    if segment:
        into[segment.window][segment.mask] = value


def _pooled(mouths: Sequence[MouthScores]) -> dict[str, float]:
    """In the order of the headings."""
    teeth = [tooth for mouth in mouths for tooth in mouth.teeth]
    count = max(len(teeth), 1)
    return {
        "teeth": len(teeth),
        "dice": sum(tooth.dice for tooth in teeth) / count,
        "dice_by_number": sum(tooth.dice for tooth in teeth if tooth.is_right) / count,
        "numbered_right": sum(tooth.is_right for tooth in teeth) / count,
        "doubtful": sum(tooth.is_doubtful for tooth in teeth),
        "wrong_without_doubt": sum(bool(tooth.called) and not (tooth.is_right or tooth.is_doubtful) for tooth in teeth),
        "sockets": sum(mouth.sockets for mouth in mouths),
        "in_sockets": sum(mouth.in_sockets for mouth in mouths),
        "false_teeth": sum(mouth.false_teeth for mouth in mouths),
        "mandible": sum(mouth.mandible for mouth in mouths) / len(mouths),
    }


def summarise(mouths: Sequence[MouthScores], *, dataset: str, real: bool = False) -> Evaluation:
    def row(name: str, some: Sequence[MouthScores], remark: str) -> list[str]:
        return [name, *(f"{v:.3f}" if isinstance(v, float) else str(v) for v in _pooled(some).values()), remark]

    def mistakes(mouth: MouthScores) -> str:
        return ", ".join(f"{each.number} as {each.called or 'none'}" for each in mouth.teeth if not each.is_right)

    rows = [*(row(mouth.name, [mouth], mistakes(mouth)) for mouth in mouths), row("All", mouths, "")]
    scores = {name: round(value, 4) for name, value in _pooled(mouths).items()}
    by_output = {MANDIBLE: {"dice": scores.pop("mandible")}, LOWER_TEETH: scores}
    evidence = [
        Evidence(output=output, images="real" if real else "simulated", dataset=dataset, cases=len(mouths), scores=own)
        for output, own in by_output.items()
    ]
    return Evaluation(evidence, [Table("Teeth and mandible", ["Scan", *_HEADINGS, *_MORE_HEADINGS, "Mistakes"], rows)])
