"""Decides whether an outline may be sent, and what the surgeon must be told about it.

The limits are anatomical bounds with room for children and for resected jaws; docs/methods.md lists them.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from dicom_io.findings import Declined
from models.preprocessing.ct import Scan
from models.resampling import crop
from pipelines.geometry.fields import centres
from pipelines.mandible.contrast import METAL_HU
from pipelines.mandible.coverage import Cuts
from pipelines.mandible.segmentation import Segmentation
from pipelines.mandible.shape.pieces import MAJOR_PIECE_MM3

NO_MANDIBLE = Declined("skipped", "No mandible was found in this scan.")
_ONLY_RAMI = Declined(
    "skipped",
    "No mandible was outlined: the scan shows only its rami and condyles, as a brain CT does.",
)

_SPECK_MM3 = 20
_FURTHEST_CHIP_MM = 25
_LEAST_ML, _MOST_ML = 8.0, 150.0
_OUTLINE_PER_CORE = 2.5  # at most; the finder is sure of less of a small jaw
_MOST_PIECES = 6
_LEAST_CONFIDENCE = 0.75
_MISSED_MM = 6
_MOST_MISSED_ML = 0.3
_BONE_HU = 150
_LEAST_BONE_SHARE = 0.6


@dataclass(frozen=True, eq=False)
class Outline:
    bone: np.ndarray
    crowns: np.ndarray
    caveats: tuple[str, ...]
    cuts: Cuts
    scan: Scan  # the part round it, with an unusual contrast evened out
    is_incomplete: bool  # some of what looks like jaw is not in it


def check(scan: Scan, found: Segmentation, *, forced: bool = False) -> Outline | Declined:
    near, contrast = Scan(scan.voxels[found.window], crop(scan.lattice, found.window)), found.contrast
    voxel_mm3 = float(near.spacing_mm.prod())
    bone, pieces = _without_specks(found.bone, near, _FURTHEST_CHIP_MM)
    crowns, _ = _without_specks(found.crowns, near)
    pieces_mm3 = [len(piece) * voxel_mm3 for piece in pieces]
    bone_ml, cuts = sum(pieces_mm3) / 1000, Cuts.find(scan, found.window, bone)
    # The segmenter outlines some of whatever bone it is shown, such as the skull's base in thick slices.
    sighting = found.sighting
    jaw_ml = min(bone_ml, _OUTLINE_PER_CORE * len(sighting.cores) * sighting.core_mm3 / 1000)
    if jaw_ml < _LEAST_ML:
        if not cuts.edges:
            return NO_MANDIBLE
        return Declined("skipped", "No mandible was found, or only a corner of one at the scan's edge.")
    if not forced and cuts.leave_only_rami(pieces, 1000 * jaw_ml):
        return _ONLY_RAMI
    if contrast and not contrast.is_usable:
        return Declined("refused", f"{contrast} No true outline can be drawn in it: send the conventional series.")
    unconventional = contrast if contrast and not contrast.is_conventional else None
    if unconventional:
        near = Scan(unconventional.levelled(near.voxels.astype(np.float32)), near.lattice)

    bone_share = float(np.mean(near.voxels[bone] > _BONE_HU))
    # Crowns stand up to a centimetre above the bone, and the finder counts them as jaw.
    crown_cores = _within(found.crowns, near, sighting.cores)
    points = np.vstack(pieces)
    tree = KDTree(points[:: len(points) // 15_000 + 1], balanced_tree=False, compact_nodes=False)
    missed = np.isinf(tree.query(sighting.cores, distance_upper_bound=_MISSED_MM)[0])
    missed &= ~crown_cores & ~_within(found.plate, near, sighting.cores) & ~cuts.are_near(sighting.cores)
    apart = cuts.count_apart(pieces)
    doubts = {
        f"at {bone_ml:.0f} mL it is too large": bone_ml > _MOST_ML,
        "it keeps growing past the size of any jaw": not found.box_settled,
        f"it falls into {apart} pieces": apart > _MOST_PIECES,
        f"only {bone_share:.0%} of it is as dense as bone": bone_share < _LEAST_BONE_SHARE,
        f"the network is unsure of it (mean probability {found.confidence:.2f})": found.confidence < _LEAST_CONFIDENCE,
        "the two networks disagree about where the jaw is": missed.sum() >= 0.2 * len(missed),
        "something else in the scan looks as much like a jaw": sighting.elsewhere_mm3 > 500 * bone_ml,
    }
    if reasons := [reason for reason, applies in doubts.items() if applies]:
        return Declined("refused", f"The outline is not a plausible mandible: {'; '.join(reasons)}.")

    missed_ml = missed.sum() * sighting.core_mm3 / 1000
    major = [piece for piece in pieces if len(piece) * voxel_mm3 > MAJOR_PIECE_MM3]
    chips = [piece for piece in pieces[len(major) :] if not cuts.are_near(piece).any()]
    parted = ", which parts the bone" if apart < len(pieces) else ""
    partly = f"Partly covered: the mandible is cut by the {' and '.join(cuts.edges)} edge of the scan{parted}."
    sizes = ", ".join(f"{len(chip) * voxel_mm3 / 1000:.2f}" for chip in chips)
    caveats = {
        f"{partly} Volumes are of the part shown.": bool(cuts.edges),
        f"{unconventional} The outline allows for that, but a conventional series is better.": bool(unconventional),
        f"The outline includes small separate pieces ({sizes} mL), which may be chips or the tips of thin bone.": chips,
        f"About {missed_ml:.1f} mL that looks like jaw is not in the outline. "
        "Check for a loose fragment.": missed_ml > _MOST_MISSED_ML,
        "Metal or very dense material lies near the jaw. "
        "The outline is less certain beside it.": np.count_nonzero(near.voxels >= METAL_HU) * voxel_mm3 > 50,
    }  # fmt: skip
    applying = tuple(caveat for caveat, applies in caveats.items() if applies)
    return Outline(bone, crowns, applying, cuts, near, is_incomplete=missed_ml > _MOST_MISSED_ML)


def _without_specks(mask: np.ndarray, scan: Scan, furthest_mm: float = np.inf) -> tuple[np.ndarray, list[np.ndarray]]:
    """The mask, and the points of each of its pieces from the largest down."""
    kept, voxel_mm3 = np.zeros_like(mask), scan.spacing_mm.prod()
    occupied = np.flatnonzero(mask.any((1, 2)))
    if not occupied.size:
        return kept, []
    slab = slice(occupied[0], occupied[-1] + 1)
    numbers = ndimage.label(mask[slab], np.ones((3, 3, 3)))[0][mask[slab]]
    sizes = np.bincount(numbers) * voxel_mm3
    large = sizes >= max(_SPECK_MM3, 1.5 * voxel_mm3)  # one voxel alone shows nothing
    points = centres(scan.lattice, np.unravel_index(np.flatnonzero(mask), mask.shape))
    is_major = sizes > MAJOR_PIECE_MM3
    if is_major.any() and (minor := np.flatnonzero(large & ~is_major)).size:  # which may be a fleck of the palate
        jaw = KDTree(points[is_major[numbers]][::5])
        large[minor] = [jaw.query(points[numbers == number][0])[0] < furthest_mm for number in minor]
    kept[mask] = large[numbers]
    return kept, sorted((points[numbers == number] for number in np.flatnonzero(large)), key=len, reverse=True)


def _within(mask: np.ndarray, scan: Scan, points: np.ndarray) -> np.ndarray:
    """Whether each point, or one 2 mm from it along an axis, is in the mask."""
    probes = points[:, None] + 2 * np.vstack([np.zeros(3), np.eye(3), -np.eye(3)])
    indices = (np.searchsorted(axis, probes[..., n]).clip(0, len(axis) - 1) for n, axis in enumerate(scan.lattice))
    return np.asarray(mask[tuple(indices)].any(1))
