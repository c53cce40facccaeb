"""A viewer works out a segment's volume anew, from its voxels and one slice spacing. No SEG can forbid that."""

import math

import numpy as np

from dicom_io.findings import Findings
from dicom_io.reading.volume.source import Source
from dicom_io.writers.context import Origin

_TOLERANCE = 0.01


def recount_caveats(findings: Findings, source: Origin) -> tuple[str, ...]:
    """A warning, where OHIF would come to other volumes than ours."""
    if not isinstance(source, Source):
        return ()
    geometry, first = source.volume.geometry, source.frames[0]
    step_mm = (first.thickness_mm or geometry.column_spacing_mm) if first.placed_by else geometry.steps_mm.mean()
    voxel_mm3 = step_mm * geometry.row_spacing_mm * geometry.column_spacing_mm
    if all(
        math.isclose(np.count_nonzero(segment.mask) * voxel_mm3, segment.volume_mm3, rel_tol=_TOLERANCE)
        for segment in findings.segments
    ):
        return ()
    cause = "This file does not place its slices" if first.placed_by else "The slices are unevenly spaced"
    return (f"{cause}, so a viewer may work out wrong volumes for the segments. Use those of the report.",)
