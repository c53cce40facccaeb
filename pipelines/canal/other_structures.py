"""The bones and teeth that a model outlines beside the canals."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from dicom_io import codes
from dicom_io.findings import Code, Segment
from models.nnunet.structures import LOWER_TEETH, MANDIBLE, SKULL, UPPER_TEETH
from models.resampling import Box, crop
from pipelines.canal.canal_map import CanalMap
from pipelines.canal.labels import TEETH, tooth_label, tooth_name
from pipelines.geometry.fields import Field
from pipelines.geometry.segments import segment_of, surface_of, volume_of, voxels_over_half
from pipelines.geometry.upright import Upright
from pipelines.pictures.style import Colour

OTHERS: dict[str, tuple[Code, Colour]] = {
    MANDIBLE: (codes.MANDIBLE, (226, 214, 188)),
    LOWER_TEETH: (codes.TOOTH, (126, 222, 140)),
    UPPER_TEETH: (codes.TOOTH, (214, 150, 255)),
    SKULL: (Code("89546000", "SCT", "Skull"), (168, 176, 190)),
}
# PS3.16 CID 4018, from the right third molar to the left one.
_TOOTH_CODES = (
    "38994002", "863899008", "866005003", "8873007", "80140008", "860785004", "423937004", "424575004",
    "425106001", "423331005", "860782001", "2400006", "24573005", "866006002", "863898000", "74344005",
)  # fmt: skip
# By a tooth's kind, so that neighbours differ. None is a canal's.
_TOOTH_COLOURS = ((126, 222, 140), (214, 150, 255), (240, 240, 130), (255, 140, 190)) * 2
_MESH_MM, _TOOTH_MESH_MM = 0.6, 0.4


def outlined(found: CanalMap, upright: Upright) -> list[Segment]:
    """The numbered teeth, then the rest, as they overlap. Only the mandible and the numbered teeth are meshed."""
    segments, fields, teeth = [], dict(found.others), found.teeth or {}
    for number in sorted(teeth):
        code = Code(_TOOTH_CODES[TEETH.index(number)], "SCT", f"Mandibular {tooth_name(number)} tooth")
        looks = (tooth_label(number), code, _TOOTH_COLOURS[number % 10 - 1])
        segments.append(_segment(teeth[number], upright, *looks, mesh_mm=_TOOTH_MESH_MM))
    if found.teeth is not None and MANDIBLE not in fields:
        fields[MANDIBLE] = _without(found.jaw, found.every_tooth)
    for label in (label for label in OTHERS if label in fields):
        mesh_mm = _MESH_MM if label == MANDIBLE else None
        segments.append(_segment(fields[label], upright, label, *OTHERS[label], mesh_mm=mesh_mm))
    return [segment for segment in segments if segment]


def kept_apart(
    others: Sequence[Segment], found: CanalMap, numbers: Collection[int], upright: Upright, *, taken: Sequence[Segment]
) -> list[Segment]:
    """Of the teeth, those with these `numbers`. A voxel that two claim goes to the first, and `taken` come first."""
    segments, left_out = list(taken), {tooth_label(number) for number in found.teeth or {} if number not in numbers}
    if found.teeth and not left_out and not found.unnumbered:
        left_out.add(LOWER_TEETH)  # only slivers of it would be left
    for segment in (segment for segment in others if segment.label not in left_out):
        for other in segments:
            _clear(segment, other)
        if volume_mm3 := volume_of(segment.mask, segment.window, upright):
            segments.append(replace(segment, volume_mm3=volume_mm3))
    return segments[len(taken) :]


def _segment(
    field: Field, upright: Upright, label: str, anatomy: Code, colour: Colour, *, mesh_mm: float | None
) -> Segment | None:
    """A finer field is meshed at `mesh_mm`."""
    placed = voxels_over_half(field, upright)
    segment = placed and segment_of(field, upright, label, anatomy, colour, mask=placed, meshed=False)
    if not (placed and segment and mesh_mm):
        return segment
    shape = field if field.spacing_mm.min() > 0.9 * mesh_mm else field.evenly(mesh_mm, margin_mm=2)
    return replace(segment, surface=surface_of(shape, placed, upright) if shape else None)


def _without(jaw: Field, teeth: Sequence[Field]) -> Field:
    values = jaw.values.copy()
    for tooth in teeth:
        window = Box.covering(tooth.lattice).window(jaw.lattice)
        if min(values[window].shape) > 1:
            np.minimum(values[window], 1 - tooth.at(crop(jaw.lattice, window)).values, out=values[window])
    return Field(values, jaw.lattice)


def _clear(segment: Segment, other: Segment) -> None:
    starts = np.array([[part.start for part in each.window] for each in (segment, other)])
    low, high = starts.max(0), (starts + np.array([segment.mask.shape, other.mask.shape])).min(0)
    if (low < high).all():
        own, theirs = (tuple(map(slice, low - start, high - start)) for start in starts)
        segment.mask[own] &= ~other.mask[theirs]
