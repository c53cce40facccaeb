"""Head CT in; the mandible and the lower crowns out, or the reason why not."""

from dataclasses import replace

import numpy as np

from dicom_io.findings import Code, Declined, Findings, Segment
from dicom_io.volume import Geometry, Volume
from models.bundle import Bundle
from models.resampling import bounds, crop
from models.runtimes.base import Model
from pipelines.mandible import plausibility
from pipelines.mandible.labels import BONE, CROWNS
from pipelines.mandible.segmentation import segment
from pipelines.upright import Upright

COARSEST_MM = 3.5
LONGEST_MM = 2500
_APPEARANCE = {
    BONE: (Code("91609006", "SCT", "Mandible"), (255, 196, 92)),
    CROWNS: (Code("38199008", "SCT", "Tooth"), (110, 214, 255)),
}
# The least that an output must have scored on real images, in any one of these, to be sent unreviewed.
_RELEASE_SCORES = {"dice": 0.8, "tooth_density_share": 0.8}


def unvalidated_outputs(bundle: Bundle) -> list[str]:
    passed = {
        item.output
        for item in bundle.manifest.evidence
        if item.images == "real" and any(item.scores.get(name, 0) >= bar for name, bar in _RELEASE_SCORES.items())
    }
    return [label for label in _APPEARANCE if label not in passed]


def analyse(volume: Volume, model: Model, forced: bool) -> Findings | Declined:
    geometry = volume.geometry
    if max(axis[-1] for axis in geometry.lattice) > LONGEST_MM:
        return Declined(
            "refused", f"The series spans more than {LONGEST_MM} mm, so its positions or spacing are wrong."
        )
    coarse = _too_coarse(float(geometry.spacing_mm[0]), geometry)
    if coarse and not forced:
        return Declined("refused", coarse)
    upright = Upright(volume)
    found = segment(upright.scan, model)
    if found is None:
        return _missing_slices(geometry, geometry.gaps) if geometry.gaps.size else plausibility.NO_MANDIBLE

    window = upright.window_to_source(found.window)
    near = np.arange(max(window[0].start - 1, 0), min(window[0].stop, len(geometry.steps_mm)))
    if (gaps := np.intersect1d(geometry.gaps, near)).size:
        return _missing_slices(geometry, gaps)
    coarse = _too_coarse(float(geometry.steps_mm[near].max()), geometry)
    if coarse and not forced:
        return Declined("refused", coarse)

    outline = plausibility.check(upright.scan, found)
    ends_in_jaw = window[0].start == 0 or window[0].stop == geometry.shape[0]
    if isinstance(outline, Declined):
        if geometry.gaps.size:
            return _missing_slices(geometry, geometry.gaps)
        return replace(outline, more_may_arrive=ends_in_jaw)

    masks = {BONE: upright.mask_to_source(outline.bone), CROWNS: upright.mask_to_source(outline.crowns)}
    segments = [_segment(label, mask, window, geometry) for label, mask in masks.items() if mask.any()]
    caveats = [*outline.caveats, *([coarse] if coarse else [])]
    if geometry.gaps.size:
        caveats.append("Slices are missing from the series, away from the outlined bone.")
    cut_between_slices = ends_in_jaw and bool(masks[BONE][[0, -1]].any())
    return Findings(
        "Mandible",
        tuple(segments),
        tuple(caveats),
        found.confidence,
        more_may_arrive=cut_between_slices or bool(geometry.gaps.size),
    )


def _segment(label: str, mask: np.ndarray, window: tuple[slice, ...], geometry: Geometry) -> Segment:
    """Cropped to its own voxels and a margin, which spares every writer the empty space."""
    lattice = crop(geometry.lattice, window)
    extent = bounds(mask, lattice)
    assert extent is not None
    inner = extent.padded(np.array([np.diff(axis).max() for axis in lattice])).window(lattice)
    own = tuple(
        slice(outer.start + part.start, outer.start + part.stop) for outer, part in zip(window, inner, strict=True)
    )
    mask = np.ascontiguousarray(mask[inner])
    volume_mm3 = float(np.array([np.count_nonzero(plane) for plane in mask]) @ geometry.voxel_mm3[own[0]])
    return Segment(label, *_APPEARANCE[label], own, mask, volume_mm3)


def _too_coarse(step_mm: float, geometry: Geometry) -> str:
    pixel_mm = float(geometry.spacing_mm[1:].max())
    if max(step_mm, pixel_mm) <= COARSEST_MM + 0.01:
        return ""
    sizes = f"slices are {step_mm:.1f} mm apart with {pixel_mm:.1f} mm pixels"
    return f"The scan is too coarse: {sizes}, and the limit is {COARSEST_MM} mm."


def _missing_slices(geometry: Geometry, gaps: np.ndarray) -> Declined:
    widest = geometry.steps_mm[gaps].max()
    reason = (
        f"Slices are missing: the series has a gap of {widest:.1f} mm where the jaw may lie. Send it again in full."
    )
    return Declined("refused", reason, more_may_arrive=True)
