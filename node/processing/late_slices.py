"""What becomes of a volume's correction when its series changes afterwards."""

from dataclasses import replace

import numpy as np

from dicom_io.reading.volume.source import Source
from dicom_io.reading.volume.stacking import SAME_PLACE_MM
from dicom_io.volume import Volume
from node.index.corrections import Basis
from node.index.outcome import Outcome
from node.processing.analysis import Analysis, Task
from node.processing.correction import as_corrected


def as_first_seen(source: Source, basis: Basis) -> Source:
    """Without the slices that have since arrived above or below those that the model saw."""
    low, high = basis.heights_mm or (-np.inf, np.inf)
    inside = np.flatnonzero((source.heights_mm > low - SAME_PLACE_MM) & (source.heights_mm < high + SAME_PLACE_MM))
    if not 1 < len(inside) < len(source.frames):
        return source
    kept, whole = slice(inside[0], inside[-1] + 1), source.decoded().volume
    geometry = replace(whole.geometry, positions=whole.geometry.positions[kept])
    volume = Volume(whole.voxels[kept], geometry, None if whole.thickness_mm is None else whole.thickness_mm[kept])
    return replace(source, volume=volume, frames=source.frames[kept], known_digests=source.known_digests[kept])


def corrected_volume(source: Source, task: Task) -> tuple[Source, Analysis | Outcome | None]:
    """A correction outlasts late slices if those that its author saw held all the anatomy. Its result is of those."""
    if not (correction := task.corrections.get("")):
        return source, None
    analysis = as_corrected(seen := as_first_seen(source, correction), "", task)
    is_whole = isinstance(analysis, Analysis) and not analysis.findings.more_may_arrive
    return (seen, analysis) if seen is source or is_whole else (source, None)


def lacking_correction(analysis: Analysis | Outcome, task: Task) -> Analysis | Outcome:
    """For the model's own analysis. After a correction that is a new result, which waits for a reviewer."""
    if not (correction := task.corrections.get("")):
        return analysis
    news = (
        f"The series has changed since {correction.reviewer} {correction.edits[-1].words}, "
        "and that correction no longer fits it. If it is still needed, make it again."
    )
    if isinstance(analysis, Outcome):
        return analysis.model_copy(update={"reason": f"{analysis.reason} {news}"})

    def held(part: Analysis) -> Analysis:
        return replace(part, holds=(news, *part.holds), lost_correction=correction.at)

    return replace(held(analysis), parts=tuple(map(held, analysis.parts)))
