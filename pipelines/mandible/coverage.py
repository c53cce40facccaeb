"""Where the scan ends in the jaw, and what follows from that alone."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from dicom_io.volume import about_forty
from models.preprocessing.ct import Scan
from models.resampling import crop
from pipelines.geometry.fields import centres

_EDGE_NAMES = (("lower", "upper"), ("front", "back"), ("right", "left"))
_OUTSIDE_HU = -990
_TOUCH_MM = 1.2
_LEAST_CUT_MM2 = 25
_NEAR_EDGE_MM = 9  # the outline frays this near an edge, as the network has nothing to go by beyond it
_MOST_POINTS = 10_000
_RAMI_SHARE = 0.011  # of a cube as wide as the jaw; a whole one fills about 0.035
_RAMUS_MM = 58  # no ramus is this deep, with both its processes


@dataclass(frozen=True, eq=False)
class Cuts:
    edges: tuple[str, ...]
    points: np.ndarray  # (z, y, x) in mm of the bone's cut faces

    @classmethod
    def find(cls, scan: Scan, window: tuple[slice, ...], bone: np.ndarray) -> "Cuts":
        near = Scan(scan.voxels[window], crop(scan.lattice, window))
        faces: dict[str, np.ndarray] = {}
        for axis, (part, count) in enumerate(zip(window, scan.voxels.shape, strict=True)):
            for end, is_reached in ((0, part.start == 0), (-1, part.stop == count)):
                if is_reached and bone.take(end, axis).any():
                    faces[_EDGE_NAMES[axis][end]] = np.zeros_like(bone)
                    np.moveaxis(faces[_EDGE_NAMES[axis][end]], axis, 0)[end] = bone.take(end, axis)
            # Beyond the reconstructed circle, or the slab that a reformat was made from, whole lines are blank.
            # Living bone never borders on those.
            lines = tuple(about_forty(scan.lattice[at]) if at == axis else part for at, part in enumerate(window))
            if (blank := scan.voxels[lines].max(axis) <= _OUTSIDE_HU).any():
                across_mm = np.delete(near.spacing_mm, axis)
                rim = ndimage.maximum_filter(blank, 2 * np.maximum(np.rint(_TOUCH_MM / across_mm), 1) + 1)
                face = bone & np.expand_dims(rim, axis)
                if np.count_nonzero(face) * near.spacing_mm[axis] * across_mm.min() > _LEAST_CUT_MM2:
                    faces.setdefault("outer" if axis else "round", face)
        points = [centres(near.lattice, np.nonzero(face)) for face in faces.values()]
        return cls(tuple(faces), np.vstack([np.empty((0, 3)), *points]))

    def are_near(self, points: np.ndarray) -> np.ndarray:
        return np.asarray(np.isfinite(KDTree(self.points).query(points, distance_upper_bound=_NEAR_EDGE_MM)[0]))

    def count_apart(self, pieces: list[np.ndarray]) -> int:
        """How many pieces are left when those that may join beyond the scan count as one. Each is given by its points.

        Two halves of a broken jaw may both reach the edge too, but they come closest at the break.
        """
        if not self.edges or len(pieces) < 2:
            return len(pieces)
        pieces = [piece[:: len(piece) // _MOST_POINTS + 1] for piece in pieces]
        at_edge = [self.are_near(piece) for piece in pieces]
        groups = {number: number for number, near in enumerate(at_edge) if not near.all()}
        for first, second in combinations([number for number in groups if at_edge[number].any()], 2):
            gaps_mm = KDTree(pieces[first]).query(pieces[second])[0]
            if at_edge[second][gaps_mm < gaps_mm.min() + 2].mean() > 0.8:
                groups = {key: groups[first] if group == groups[second] else group for key, group in groups.items()}
        return max(len(set(groups.values())), 1)

    def leave_only_rami(self, pieces: list[np.ndarray], jaw_mm3: float) -> bool:
        """Whether the scan ends above the jaw's body, as a brain CT does."""
        if not {"lower", "front", "round", "outer"} & set(self.edges):
            return False
        bone = np.vstack(pieces)
        right, left = np.percentile(bone[:, 2], [1, 99])
        if max(left - right, np.ptp(bone[:, 1])) < _RAMUS_MM and "upper" not in self.edges:
            return True
        if "upper" not in self.edges and jaw_mm3 < _RAMI_SHARE * (left - right) ** 3:
            return True
        # The rami stand at the sides, and the body turns inwards from the wisdom teeth on.
        return bool(np.mean(np.abs(bone[:, 2] - (left + right) / 2) < 0.27 * (left - right)) < 0.03)
