"""Decides whether an outline may be sent, and what the surgeon must be told about it.

The limits are anatomical bounds with room for children and for resected jaws; docs/mandible.md lists them.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from dicom_io.findings import Declined
from models.preprocessing import Scan
from models.resampling import bounds, crop
from pipelines.mandible.segmentation import LARGEST_JAW_MM, Segmentation

NO_MANDIBLE = Declined("skipped", "No mandible was found in this scan.")

_SPECK_MM3 = 20
_LEAST_ML, _MOST_ML = 8.0, 150.0
_MOST_PIECES = 6
_LEAST_CONFIDENCE = 0.72
_BONE_HU, _METAL_HU, _OUTSIDE_HU = 150, 2900, -990
_LEAST_BONE_SHARE = 0.6
_TOUCHING = np.ones((3, 3, 3), bool)
_EDGE_NAMES = (("lower", "upper"), ("front", "back"), ("right", "left"))


@dataclass(frozen=True, eq=False)
class Outline:
    bone: np.ndarray
    crowns: np.ndarray
    caveats: tuple[str, ...]


def check(scan: Scan, found: Segmentation) -> Outline | Declined:
    hu, lattice = scan.voxels[found.window], crop(scan.lattice, found.window)
    spacing = Scan(hu, lattice).spacing_mm
    voxel_mm3 = float(spacing.prod())
    bone, pieces_mm3 = _without_specks(found.bone, voxel_mm3)
    crowns, _ = _without_specks(found.crowns, voxel_mm3)
    extent = bounds(bone, lattice)
    if extent is None:
        return NO_MANDIBLE
    cuts = _cut_edges(scan, found.window, bone, spacing)
    bone_ml = sum(pieces_mm3) / 1000

    if bone_ml < _LEAST_ML:
        if not cuts:
            return NO_MANDIBLE
        return Declined(
            "skipped", f"No mandible was found, or only a corner of one at the scan's edge ({bone_ml:.1f} mL)."
        )
    dense = bone & (hu > _BONE_HU)
    bone_share = np.count_nonzero(dense) / np.count_nonzero(bone)
    missed_mm3, missed_share = _missed(found, bone | crowns, scan)
    doubts = {
        f"at {bone_ml:.0f} mL it is too large": bone_ml > _MOST_ML,
        "it spans more than any jaw": bool((extent.size > LARGEST_JAW_MM).any()) or not found.box_settled,
        f"it falls into {len(pieces_mm3)} pieces": len(pieces_mm3) > _MOST_PIECES,
        f"only {bone_share:.0%} of it is as dense as bone": bone_share < _LEAST_BONE_SHARE,
        f"the network is unsure of it (mean probability {found.confidence:.2f})": found.confidence < _LEAST_CONFIDENCE,
        "the two networks disagree about where the jaw is": missed_share > 0.2,
        "something else in the scan looks as much like a jaw": found.sighting.elsewhere_mm3 > 500 * bone_ml,
    }
    if reasons := [reason for reason, applies in doubts.items() if applies]:
        return Declined("refused", f"The outline is not a plausible mandible: {'; '.join(reasons)}.")

    caveats = []
    if cuts:
        edges = " and ".join(cuts)
        caveats.append(
            f"Partly covered: the mandible is cut by the {edges} edge of the scan. Volumes are of the part shown."
        )
    if len(pieces_mm3) > 1:
        sizes = ", ".join(f"{size / 1000:.2f}" for size in pieces_mm3)
        caveats.append(
            f"The bone is in {len(pieces_mm3)} separate pieces ({sizes} mL). Check for a fracture or a resection."
        )
    if _spans_gap(dense & (hu < _METAL_HU), pieces_mm3, voxel_mm3):
        caveats.append(
            "The outline runs across a place with no continuous bone. Check for a fracture, a gap or a plate."
        )
    if missed_mm3 > 300:
        caveats.append(
            f"About {missed_mm3 / 1000:.1f} mL that looks like jaw is not in the outline. Check for a loose fragment."
        )
    if not cuts and _is_one_sided(bone, spacing):
        caveats.append("One side of the mandible is missing or much lower than the other.")
    if _has_soft_interior(bone, hu, spacing):
        caveats.append("The outline encloses an area of soft-tissue density. Check for a cyst or a tumour.")
    if np.count_nonzero(hu >= _METAL_HU) * voxel_mm3 > 50:
        caveats.append("Metal or very dense material lies near the jaw. The outline is less certain beside it.")
    return Outline(bone, crowns, tuple(caveats))


def _pieces(mask: np.ndarray, voxel_mm3: float) -> tuple[np.ndarray, np.ndarray]:
    """The piece of each set voxel, counted from 0, and each piece's volume."""
    numbers = ndimage.label(mask, _TOUCHING)[0][mask] - 1
    return numbers, np.bincount(numbers) * voxel_mm3


def _without_specks(mask: np.ndarray, voxel_mm3: float) -> tuple[np.ndarray, list[float]]:
    numbers, sizes = _pieces(mask, voxel_mm3)
    large = sizes >= max(_SPECK_MM3, 1.5 * voxel_mm3)  # one voxel alone shows nothing
    kept = np.zeros_like(mask)
    kept[mask] = large[numbers]
    return kept, sorted(sizes[large].tolist(), reverse=True)


def _spans_gap(dense: np.ndarray, pieces_mm3: list[float], voxel_mm3: float) -> bool:
    """An intact cortex holds the bone together even when marrow and metal are taken away."""
    dense_pieces = np.count_nonzero(_pieces(dense, voxel_mm3)[1] > 600)
    return bool(dense_pieces > sum(size > 600 for size in pieces_mm3))


def _cut_edges(scan: Scan, window: tuple[slice, ...], bone: np.ndarray, spacing: np.ndarray) -> list[str]:
    cuts = []
    for axis, (part, count) in enumerate(zip(window, scan.voxels.shape, strict=True)):
        for end, reached in ((0, part.start == 0), (-1, part.stop == count)):
            if reached and bone.take(end, axis).any():
                cuts.append(_EDGE_NAMES[axis][end])
    # Outside the reconstructed circle every slice is blank, and living bone never borders on that.
    blank = scan.voxels[:: max(1, len(scan.voxels) // 40), window[1], window[2]].max(0) <= _OUTSIDE_HU
    rim = ndimage.binary_dilation(blank, iterations=max(1, round(1.2 / spacing[1])))
    if np.count_nonzero(bone[:, rim]) * spacing[0] * spacing[1] > 25:
        cuts.append("round")
    return cuts


def _missed(found: Segmentation, jaw: np.ndarray, scan: Scan) -> tuple[float, float]:
    """How much of what the finder was sure of lies over 6 mm from the outline: in mm3, and as a share."""
    cores = found.sighting.cores
    if not len(cores):
        return 0.0, 1.0
    lattice = crop(scan.lattice, found.window)
    stride = np.maximum(1, (1.5 / scan.spacing_mm).astype(int))
    sparse = tuple(slice(None, None, step) for step in stride)
    points = np.stack(
        [axis[index] for axis, index in zip(crop(lattice, sparse), np.nonzero(jaw[sparse]), strict=True)], 1
    )
    distances, _ = KDTree(points, balanced_tree=False).query(cores, distance_upper_bound=6.0)
    far = np.isinf(distances)
    return float(far.sum() * found.sighting.core_mm3), float(far.mean())


def _is_one_sided(bone: np.ndarray, spacing: np.ndarray) -> bool:
    """A whole mandible rises to a condyle at both ends of its width."""
    front_view = bone.max(1)
    columns = np.flatnonzero(front_view.any(0))
    third = max(1, len(columns) // 3)
    right, left = (np.flatnonzero(front_view[:, side].any(1))[-1] for side in (columns[:third], columns[-third:]))
    width_mm = np.ptp(columns) * spacing[2]
    return bool(abs(right - left) * spacing[0] > 0.25 * width_mm or width_mm < 55)


def _has_soft_interior(bone: np.ndarray, hu: np.ndarray, spacing: np.ndarray) -> bool:
    """A block of 7 mm with no bone in it is more than a marrow space or the nerve canal."""
    sparse = tuple(slice(None, None, step) for step in np.maximum(1, np.round(1 / spacing).astype(int)))
    steps = spacing * [part.step for part in sparse]
    soft = bone[sparse] & (hu[sparse] < 120) & (hu[sparse] > -20)  # fatty marrow is darker
    return bool(
        ndimage.uniform_filter(soft.astype(np.float32), np.maximum(2, np.round(7 / steps).astype(int))).max() > 0.8
    )
