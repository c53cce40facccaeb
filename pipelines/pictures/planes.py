"""Planes through a volume, with the segments outlined."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np
from PIL import Image
from scipy import ndimage

from dicom_io.findings import Segment
from dicom_io.volume import Geometry, Volume
from pipelines.pictures.marks import is_stripe
from pipelines.pictures.style import Colour

WINDOW_HU = (-400, 1800)
_COARSER = 2

Sampler: TypeAlias = Callable[[np.ndarray], np.ndarray]  # an array's values at (3, n) indices; NaN beyond it


class Outline(NamedTuple):
    colour: Colour
    window: tuple[slice, ...]  # where its mask lies in the volume
    mask: Sampler

    def shares(self, indices: np.ndarray) -> np.ndarray:
        """Its mask, interpolated at (3, n) indices into the volume."""
        (first, part), *others = zip(indices, self.window, strict=True)
        near = np.flatnonzero((first > part.start - 1) & (first < part.stop))
        for along, part in others:
            near = near[(along[near] > part.start - 1) & (along[near] < part.stop)]
        shares = np.zeros(indices.shape[1], np.float32)
        if near.size:
            corner = np.array([[part.start] for part in self.window], indices.dtype)
            shares[near] = np.fmax(self.mask(indices[:, near] - corner), 0)
        return shares


def draw_plane(
    volume: Volume,
    segments: Sequence[Segment],
    *,
    centre: np.ndarray,
    camera: np.ndarray,
    size: tuple[int, int],
    mm_per_pixel: float,
    window: tuple[float, float] = WINDOW_HU,
    hatched: Segment | None = None,
) -> np.ndarray:
    """`hatched` is drawn over the segments, and cut out of their outlines."""
    # CT holds no detail as fine as a panel's pixel, so the volume is sampled at every other one.
    indices = plane_indices(volume.geometry, centre, camera, size, mm_per_pixel, _COARSER * mm_per_pixel)
    greys = greys_at(partial(_from_slices_crossed, volume.voxels), volume.geometry, indices)
    return paint(greys, indices, map(_outline_of, segments), size, window, _outline_of(hatched) if hatched else None)


def plane_indices(
    geometry: Geometry, centre: np.ndarray, camera: np.ndarray, size: tuple[int, int], pixel_mm: float, pitch_mm: float
) -> np.ndarray:
    """(3, row, column), of samples about `pitch_mm` apart that cover a picture. `camera` is its right and down."""
    counts = [max(round(count * pixel_mm / pitch_mm), 1) for count in size]
    right, down = (
        ((np.arange(count) + 0.5) / count - 0.5) * pixels * pixel_mm for count, pixels in zip(counts, size, strict=True)
    )
    return geometry.grid_indices(centre + right[:, None] * camera[0], down[:, None] * camera[1])


def greys_at(voxels: Sampler, geometry: Geometry, indices: np.ndarray) -> np.ndarray:
    greys = voxels(indices.reshape(3, -1)).reshape(indices.shape[1:])
    if len(geometry.gaps):
        greys[np.isin(np.floor(indices[0]), geometry.gaps)] = np.nan  # missing slices are not invented
    return greys


def paint(
    greys: np.ndarray,
    indices: np.ndarray,
    outlines: Iterable[Outline],
    size: tuple[int, int],
    window: tuple[float, float],
    hatched: Outline | None = None,
) -> np.ndarray:
    """RGB, enlarged to `size`."""
    picture = np.array(Image.fromarray(windowed(greys, window)).resize(size, Image.Resampling.BICUBIC).convert("RGB"))
    hatch = np.zeros(size[::-1], bool)
    if hatched and (found := _inside(hatched, indices, size)):
        hatch[found[0]] = found[1]
    for outline in outlines:
        if found := _inside(outline, indices, size):
            edge = boundary(found[1] & ~hatch[found[0]])
            picture[found[0]][np.divmod(np.flatnonzero(edge), edge.shape[1])] = outline.colour
    if hatched:
        picture[boundary(hatch) | hatch & is_stripe(*np.indices(hatch.shape))] = hatched.colour
    return picture


def windowed(greys: np.ndarray, window: tuple[float, float]) -> np.ndarray:
    """What was not scanned is black."""
    return np.asarray(np.fmax((greys - window[0]) * (255 / (window[1] - window[0])), 0).clip(max=255).astype(np.uint8))


def draw_shadow(picture: np.ndarray, shadow: np.ndarray, colour: Colour) -> None:
    """Of what lies at any depth behind a projection, from 0 to 1."""
    inside = shadow > 0.6
    where = np.nonzero(inside)
    picture[where] = 0.8 * picture[where] + 0.2 * np.array(colour)
    picture[np.nonzero(boundary(inside))] = colour


def _inside(
    outline: Outline, indices: np.ndarray, size: tuple[int, int]
) -> tuple[tuple[slice, slice], np.ndarray] | None:
    """The part of the picture that holds it, and its pixels there."""
    near = _crossing(outline.window, indices[:, :, [0, -1]]), _crossing(outline.window, indices[:, [0, -1]].mT)
    if not (block := indices[:, near[0], near[1]]).size:
        return None
    found = outline.shares(block.reshape(3, -1)).reshape(block.shape[1:])
    rows, columns = (np.flatnonzero(found.any(axis)) + part.start for axis, part in zip((1, 0), near, strict=True))
    if not rows.size:
        return None
    shares = np.zeros(indices.shape[1:], np.float32)
    shares[near] = found
    counts = np.array(shares.shape[::-1])
    corners = np.array([[columns[0] - 2, rows[0] - 2], [columns[-1] + 3, rows[-1] + 3]])
    (left, top), (right, bottom) = corners = (corners * size // counts).clip(0, size)
    box = (corners * counts / size).ravel().tolist()
    enlarged = Image.fromarray(shares).resize((right - left, bottom - top), Image.Resampling.BICUBIC, box)
    return np.s_[top:bottom, left:right], np.asarray(enlarged) >= 0.5


def _crossing(window: tuple[slice, ...], ends: np.ndarray) -> slice:
    """Those lines of samples that may cross a window, by the (3, line, 2) indices of their ends."""
    low, high = np.array([[[part.start - 1], [part.stop]] for part in window]).swapaxes(0, 1)
    first, last = ends[..., 0], ends[..., 1]
    lines = np.flatnonzero(((np.maximum(first, last) > low) & (np.minimum(first, last) < high)).all(0))
    return slice(lines[0], lines[-1] + 1) if lines.size else slice(0, 0)


def _interpolated(values: np.ndarray, indices: np.ndarray) -> np.ndarray:
    return np.asarray(ndimage.map_coordinates(values, indices, np.float32, order=1, cval=np.nan, prefilter=False))


def _from_slices_crossed(voxels: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """To read the others would decode them."""
    first, last = np.clip([indices[0].min(), indices[0].max() + 1], 0, len(voxels) - 1).astype(int).tolist()
    return _interpolated(voxels[first : last + 1], indices - np.array([[first], [0], [0]], indices.dtype))


def _outline_of(segment: Segment) -> Outline:
    return Outline(segment.colour, segment.window, partial(_interpolated, segment.mask.view(np.uint8)))


def shares_in(segment: Segment, indices: np.ndarray) -> np.ndarray:
    return _outline_of(segment).shares(indices)


def boundary(inside: np.ndarray) -> np.ndarray:
    """The pixels on both sides of an edge."""
    edge, down, across = np.zeros(inside.shape, bool), inside[1:] != inside[:-1], inside[:, 1:] != inside[:, :-1]
    for side, differs in ((edge[1:], down), (edge[:-1], down), (edge[:, 1:], across), (edge[:, :-1], across)):
        side |= differs
    return edge
