"""What makes two results the same one. Every UID derives from this, so a PACS never gets one result twice.

An ID depends on the images, the patient, the model and the settings. It does not depend on the release, the runtime,
or the result that it replaces, and so it survives an upgrade and a restore. Of a volume, a job counts the slices
through the anatomy, so that late slices elsewhere make no new one.
"""

import math
from functools import partial
from itertools import count
from typing import NamedTuple

import numpy as np

from dicom_io.digests import digest_of
from dicom_io.findings import Findings
from dicom_io.reading.volume.source import Source
from dicom_io.volume import sparse_step
from dicom_io.writers.context import Origin
from node.index.outcome import Result, values_of
from node.processing.analysis import Analysis, Task
from node.processing.former_identity import job_id_of_third_release

# Another number gives every result other UIDs. For a change in what one pipeline finds, raise its model's version.
RECIPE = 1
_MARGIN_SLICES = 1.5  # takes in the slice on either side of the anatomy, which shows that it ends there
_WOBBLE_MM = 5  # with more slices around it, the network may end the same anatomy a little further on
_CORE_STEP_MM = 20
# How far measurements of the same findings can differ. Release 0.3.0's finder saw more of a scan's thin slices, and
# may have set its box a voxel further on.
_ANOTHER_RUNTIME, _ANOTHER_BOX = {"rel_tol": 0.02, "abs_tol": 0.5}, {"rel_tol": 0.05, "abs_tol": 1.0}

Span = tuple[float, float]


class Identity(NamedTuple):
    job_id: str
    result_id: str
    same_findings: tuple[str, ...]
    span_mm: Span | None


def keeps_empty_frames(analysis: Analysis, task: Task) -> bool:
    return task.policy.keep_empty_frames and bool(analysis.findings.segments)


def _job_id(analysis: Analysis, source: Origin, task: Task, span: Span | None, is_forced: bool) -> str:
    correction = analysis.correction
    recipe = {
        "recipe": RECIPE,
        "source": source.fingerprint_between(*span) if span and isinstance(source, Source) else source.fingerprint,
        "pipeline": analysis.kind,
        "part": analysis.part,
        "model": analysis.model,
        # A setting that a later release adds changes nothing until a site sets it.
        "settings": [section.model_dump(mode="json", exclude_defaults=True) for section in analysis.settings],
        "correction": correction and [correction.reviewer, correction.at, correction.landmarks],
        "lost correction": analysis.lost_correction,  # or a result that the correction replaced would come back
        "forced": is_forced and not correction,
        "unvalidated": bool(analysis.unvalidated),
        "empty frames": keeps_empty_frames(analysis, task),
    }
    return digest_of({name: value for name, value in recipe.items() if value and value != [{}]})


def identify(analysis: Analysis, source: Origin, task: Task, film_uid: str) -> Identity:
    findings, frames = analysis.findings, keeps_empty_frames(analysis, task)
    earlier = [result for result in reversed(task.earlier) if result.key == (film_uid, analysis.part)]
    job_id, ways = partial(_job_id, analysis, source, task), (bool(task.forced), not task.forced)
    span = core = None
    if isinstance(source, Source) and findings.segments:
        low, high = _extent(findings, source)
        margin, heights = _MARGIN_SLICES * float(source.volume.geometry.spacing_mm[0]), source.heights_mm
        unchanged = (
            known
            for result in earlier
            if (known := result.span_mm) and known[0] - _WOBBLE_MM <= low and high <= known[1] + _WOBBLE_MM
            if result.job_id in [job_id(known, way) for way in ways]
        )
        span = next(unchanged, (low - margin, high + margin))
        core = _core(findings, source) if heights[0] < low - margin and high + margin < heights[-1] else None

    own, twin = (job_id(span, way) for way in ways)
    former = former_twin = ""
    # These need every slice. With no earlier result they only tell a rejection whose study is gone, which holds anyway.
    if task.earlier or not isinstance(source, Source) or source.is_decoded.all():
        former, former_twin = (job_id_of_third_release(analysis, source, way, frames) for way in ways)
    is_thin = isinstance(source, Source) and sparse_step(source.volume.geometry.lattice[0]) > 1
    agrees = partial(_agrees, findings, task, _ANOTHER_BOX if is_thin else _ANOTHER_RUNTIME)
    if not all(agrees(result) for result in earlier if result.job_id in (former, former_twin)):
        former = former_twin = ""  # this release has mended something in it
    if same := next((it for it in earlier if it.job_id in (own, former) and it.result_id not in task.spent), None):
        job, result_id = same.job_id, same.result_id
    else:
        editions = (digest_of([job_id(core, ways[0]), edition]) for edition in count())
        job, result_id = own, next(new for new in editions if all(new != result.result_id for result in earlier))
    return Identity(job, result_id, tuple(sorted({own, twin, former, former_twin} - {job, ""})), span)


def _core(findings: Findings, source: Source) -> Span:
    """The slices that name a result of a whole jaw. Its ends wobble as far-off slices come, and its middle does not."""
    segment = findings.segments[0]
    middle = np.average(source.heights_mm[segment.window[0]], weights=np.count_nonzero(segment.mask, axis=(1, 2)))
    step = math.floor(middle / _CORE_STEP_MM)
    return (step - 0.5) * _CORE_STEP_MM, (step + 1.5) * _CORE_STEP_MM


def _extent(findings: Findings, source: Source) -> Span:
    """The heights of the lowest and the highest slice in which anything was found or measured."""
    geometry, slices = source.volume.geometry, []
    for segment in findings.segments:
        slices += (np.flatnonzero(segment.mask.any(axis=(1, 2)))[[0, -1]] + segment.window[0].start).tolist()
    for points in (*(item.points for item in findings.measurements), *(item.points for item in findings.curves)):
        slices += np.rint(geometry.to_indices(points)[:, 0]).astype(int).tolist()
    heights = source.heights_mm[np.clip(slices, 0, geometry.shape[0] - 1)]
    return float(min(heights)), float(max(heights))


def _agrees(findings: Findings, task: Task, tolerance: dict[str, float], result: Result) -> bool:
    """Within the tolerance, with nothing more to warn of, and with no scale that it lacked."""
    if findings.scale and all(item.unit != "mm" for item in result.measurements.values()):
        return False
    values = values_of(findings)
    return len(set(findings.caveats) - {task.hold}) <= len(result.caveats) and all(
        name in values and math.isclose(values[name].value, item.value, **tolerance)
        for name, item in result.measurements.items()
    )
