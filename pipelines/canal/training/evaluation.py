"""Scores the whole pipeline, its checks included, on labelled scans."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from dicom_io.findings import Declined, Findings
from models.bundle import Evidence
from models.preprocessing.ct import Scan
from models.runtimes.base import Model
from pipelines.canal.imported import tooth_questions
from pipelines.canal.labels import LEFT, RIGHT
from pipelines.canal.pipeline import analyse
from pipelines.canal.teeth.outputs import NETWORK
from pipelines.canal.training import tooth_scores
from pipelines.canal.training.datasets import CanalCase
from pipelines.geometry.upright import as_volume
from pipelines.training.cases import Source
from pipelines.training.scorecard import Evaluation, Table
from pipelines.training.scores import compare
from pipelines.training.worst_cases import worst

_CHANNELS = {RIGHT: 2, LEFT: 1}
_COLUMNS = {"dice": "Dice", "iou": "IoU", "hd95_mm": "HD95 mm"}


@dataclass(frozen=True)
class CaseScores:
    name: str
    scores: dict[str, dict[str, float]]  # by canal; one that is not labelled is absent
    swapped: frozenset[str]  # the canals that were drawn, but under the other side's name
    remark: str


def has_teeth(model: Model) -> bool:
    return NETWORK in model.networks or (model.bundle.manifest.imported and bool(tooth_questions(model)))


def evaluate(source: Source, model: Model, progress: Callable[[int, int], None] = lambda *_: None) -> Evaluation:
    """The voxel limits are lifted. A case that is declined scores as an empty outline."""
    scored, mouths = [], []
    for case in source.cases:
        (scan, targets), mouth = case.load_with_teeth() if isinstance(case, CanalCase) else (case.load(), None)
        findings = analyse(as_volume(scan), model, True)
        scored.append(score(case.name, findings, scan, targets))
        if mouth and has_teeth(model):
            mouths.append(tooth_scores.score(case.name, findings, mouth))
        progress(len(scored), len(source.cases))
    parts = [summarise(scored, dataset=source.name, real=source.real)]
    parts += [tooth_scores.summarise(mouths, dataset=source.name, real=source.real)] if mouths else []
    return Evaluation(
        [item for part in parts for item in part.evidence], [each for part in parts for each in part.tables]
    )


def score(name: str, findings: Findings | Declined, scan: Scan, targets: np.ndarray) -> CaseScores:
    truths = {label: targets[channel] > 0.5 for label, channel in _CHANNELS.items()}
    segments = {} if isinstance(findings, Declined) else {segment.label: segment for segment in findings.segments}
    scores, swapped = {}, set()
    remarks = [f"{findings.status}: {findings.reason}"] if isinstance(findings, Declined) else []
    for label, other in ((RIGHT, LEFT), (LEFT, RIGHT)):
        mask = np.zeros(scan.voxels.shape, bool)
        if segment := segments.get(label):
            mask[segment.window] = segment.mask & (targets[_CHANNELS[label]][segment.window] >= 0)
            if np.count_nonzero(truths[other][mask]) > np.count_nonzero(truths[label][mask]):
                swapped.add(other)
        if truths[label].any():
            found = compare(mask, truths[label], scan.spacing_mm)
            scores[label] = found | {"iou": found["dice"] / (2 - found["dice"])}
        elif segment:
            remarks.append(f"{label} was drawn, but has no label.")
    return CaseScores(name, scores, frozenset(swapped), " ".join(remarks))


def summarise(cases: list[CaseScores], *, dataset: str, real: bool) -> Evaluation:
    images: Literal["real", "simulated"] = "real" if real else "simulated"
    evidence = []
    for label in _CHANNELS:
        if scored := [case.scores[label] for case in cases if label in case.scores]:
            means = {name: round(float(np.mean([scores[name] for scores in scored])), 4) for name in _COLUMNS}
            means["missed"] = sum(scores["dice"] == 0 for scores in scored)
            means["swapped"] = sum(label in case.swapped for case in cases)
            evidence.append(Evidence(output=label, images=images, dataset=dataset, cases=len(scored), scores=means))

    def cells(scores: dict[str, float] | None) -> list[str]:
        return [f"{scores[name]:.3f}" if scores else "" for name in _COLUMNS]

    each = Table(
        "Each scan",
        ["Scan", *(f"{side} {title}" for side in ("Right", "Left") for title in _COLUMNS.values()), "Remark"],
        [
            [
                case.name,
                *cells(case.scores.get(RIGHT)),
                *cells(case.scores.get(LEFT)),
                "swapped " * bool(case.swapped) + case.remark,
            ]
            for case in cases
        ],
    )
    summary = Table(
        f"{dataset} ({images})",
        ["Output", "Scans", *_COLUMNS.values(), "Missed or refused", "Swapped"],
        [
            [
                item.output,
                str(item.cases),
                *cells(item.scores),
                *(f"{item.scores[name]:.0f}" for name in ("missed", "swapped")),
            ]
            for item in evidence
        ],
    )
    canals = [(case, label) for case in cases for label in case.scores]
    lowest = [canals[index] for index in worst([1 - case.scores[label]["dice"] for case, label in canals])]
    rows = [[case.name, label, *cells(case.scores[label])] for case, label in lowest]
    return Evaluation(evidence, [each, summary, Table("Worst canals", ["Scan", "Output", *_COLUMNS.values()], rows)])
