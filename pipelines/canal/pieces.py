"""The connected stretches of canal that a model saw, each with its centre line."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse import csgraph

from pipelines.canal.sightings import Sighting, merged
from pipelines.geometry.fields import Field, centres
from pipelines.geometry.polylines import distances_along
from pipelines.geometry.upright import Upright
from pipelines.geometry.vectors import dot, unit

_SPECK_MM3 = 5.0
_STEP_MM = 1.0
_HALF_OF_NEIGHBOURS = np.array(list(np.ndindex(3, 3, 3)))[14:] - 1


@dataclass(frozen=True, eq=False)
class Piece:
    """Points are (x, y, z) in the patient."""

    line: np.ndarray  # its centre, about every millimetre, from end to end
    diameters: np.ndarray  # at each point of the line: of a circle with the same area
    voxels: np.ndarray  # their centres
    sighting: Sighting
    indices: np.ndarray  # (3, n): the same voxels in the sighting's grid
    graph: sparse.csr_array  # the steps between those that touch

    @property
    def along(self) -> np.ndarray:
        return distances_along(self.line)

    @property
    def length_mm(self) -> float:
        return float(self.along[-1])

    def reversed(self) -> "Piece":
        return replace(self, line=self.line[::-1], diameters=self.diameters[::-1])

    def distances_from(self, voxel: int) -> np.ndarray:
        """To each of its voxels, through it."""
        return _through(self.graph, voxel)

    def rerouted(self, start: int, end: int, kept: np.ndarray) -> "Piece":
        """With a line from one voxel to another, through those that are `kept`."""
        place = (self.distances_from(start) - self.distances_from(end))[kept] / 2
        line, diameters = _centre_line(self.voxels[kept], place, self.sighting.voxel_mm3)
        return replace(self, line=line, diameters=diameters)


def find_pieces(sighting: Sighting, upright: Upright) -> list[Piece]:
    """Canal fills a thousandth of a scan, so it is handled as a graph of its own voxels."""
    shape, inside = sighting.grid.values.shape, sighting.inside
    indices = np.array(np.unravel_index(inside, shape))
    voxels = upright.to_patient(centres(sighting.grid.lattice, tuple(indices)))
    wanted = inside[:, None] + _HALF_OF_NEIGHBOURS @ (shape[1] * shape[2], shape[2], 1)
    nearest = np.searchsorted(inside, wanted).clip(0, len(inside) - 1)
    first, which = np.nonzero(inside[nearest] == wanted)
    second = nearest[first, which]
    touching = (np.abs(indices.take(first, 1) - indices.take(second, 1)) <= 1).all(0)  # not at two ends of a row
    first, second = first[touching], second[touching]
    offsets = voxels.take(first, 0) - voxels.take(second, 0)
    steps = np.sqrt(dot(offsets, offsets))
    graph = sparse.csr_array((steps, (first, second)), (len(voxels),) * 2)
    owners = csgraph.connected_components(graph, directed=False)[1]
    sizes, pieces = np.bincount(owners), []
    for number in np.flatnonzero((sizes * sighting.voxel_mm3 >= _SPECK_MM3) & (sizes > 3)):
        own = np.flatnonzero(owners == number)
        within = graph[own][:, own]
        from_start = _through(within, int(_through(within, int(voxels[own, 1].argmax())).argmax()))
        place = (from_start - _through(within, int(from_start.argmax()))) / 2
        line, diameters = _centre_line(voxels[own], place, sighting.voxel_mm3)
        pieces.append(Piece(line, diameters, voxels[own], sighting, indices[:, own], within))
    return pieces


def confidence_in(pieces: Sequence[Piece]) -> float:
    return float(np.concatenate([piece.sighting.grid.values[tuple(piece.indices)] for piece in pieces]).mean())


def field_of(pieces: Sequence[Piece]) -> Field:
    """The model's own values in and beside these pieces, and nothing between them."""
    return merged([piece.sighting.around(piece.indices) for piece in pieces])


def _through(graph: sparse.csr_array, voxel: int) -> np.ndarray:
    return np.asarray(csgraph.dijkstra(graph, directed=False, indices=voxel))


def _centre_line(voxels: np.ndarray, place: np.ndarray, voxel_mm3: float) -> tuple[np.ndarray, np.ndarray]:
    """Slices the piece by each voxel's place on the way through it, so the line follows any loop."""
    count = max(2, int(np.ptp(place) / max(_STEP_MM, 2 * np.cbrt(voxel_mm3))))
    slices = np.unique(((place - place.min()) / (np.ptp(place) + 1e-6) * count).astype(int), return_inverse=True)[1]
    sizes = np.bincount(slices)
    line = np.column_stack([np.bincount(slices, axis) for axis in voxels.T]) / sizes[:, None]
    padded = np.pad(line, ((4, 4), (0, 0)), mode="reflect", reflect_type="odd")
    line = ndimage.gaussian_filter1d(padded, 1.0, axis=0)[4:-4]
    steps = np.linalg.norm(np.gradient(line, axis=0), axis=1)
    area = ndimage.gaussian_filter1d(sizes * voxel_mm3, 1.5) / ndimage.gaussian_filter1d(steps + 1e-6, 1.5)
    for end, inner in ((0, 1), (-1, -2)):  # from the middle of the last slice to its far side
        line[end] += unit(line[end] - line[inner]) * steps[end] / 2
    return line, 2 * np.sqrt(area / np.pi)
