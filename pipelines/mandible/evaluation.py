"""Scores the whole pipeline, plausibility check included, on labelled scans."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

import numpy as np

from dicom_io.findings import Declined
from models.bundle import Evidence
from models.runtimes.base import Model
from pipelines.mandible.datasets import Case, Source
from pipelines.mandible.labels import BONE, CROWNS
from pipelines.mandible.pipeline import analyse
from pipelines.scores import compare
from pipelines.upright import as_volume

_TOOTH_HU = 700


@dataclass(frozen=True)
class CaseScores:
    name: str
    scores: dict[str, dict[str, float]]  # by output; one that has nothing to be scored against is absent
    remark: str


def evaluate_case(case: Case, model: Model) -> CaseScores:
    """The resolution limits are lifted. A case that is declined scores as an empty outline."""
    scan, targets = case.load()
    findings = analyse(as_volume(scan), model, True)
    masks = {label: np.zeros(scan.voxels.shape, bool) for label in (BONE, CROWNS)}
    for segment in () if isinstance(findings, Declined) else findings.segments:
        masks[segment.label][segment.window] = segment.mask

    either = targets.clip(0).sum(0) > 0.5
    truths = {BONE: either & (targets[0] >= targets[1]), CROWNS: either & (targets[1] > targets[0])}
    scores = {
        label: compare(masks[label] & (target >= 0), truths[label], scan.spacing_mm)
        for label, target in zip(masks, targets, strict=True)
        if truths[label].any()
    }
    if (targets[1] < 0).any() and masks[CROWNS].any():
        # Without crown labels, all that can be measured is whether what is called a crown is as dense as one.
        scores[CROWNS] = {"tooth_density_share": float(np.mean(scan.voxels[masks[CROWNS]] >= _TOOTH_HU))}
    remark = f"{findings.status}: {findings.reason}" if isinstance(findings, Declined) else ""
    return CaseScores(case.name, scores, remark)


def summarise(source: Source, cases: list[CaseScores]) -> list[Evidence]:
    evidence = []
    for label in (BONE, CROWNS):
        scored = [case.scores[label] for case in cases if label in case.scores]
        columns = defaultdict(list)
        for scores in scored:
            for name, value in scores.items():
                columns[name].append(value)
        if scored:
            means = {name: round(float(np.mean(values)), 4) for name, values in columns.items()}
            images: Literal["real", "simulated"] = "real" if source.real else "simulated"
            evidence.append(Evidence(output=label, images=images, dataset=source.name, cases=len(scored), scores=means))
    return evidence
