"""From a field in an upright scan to a segment of its source: the mask, the volume and the surface."""

from typing import Literal, TypeAlias

import numpy as np
from scipy import ndimage

from dicom_io.findings import Code, Segment, Surface
from models.resampling import bounds, crop, resample, voxel_edges
from pipelines.geometry import surfaces
from pipelines.geometry.fields import Field
from pipelines.geometry.upright import Upright

PlacedMask: TypeAlias = tuple[tuple[slice, ...], np.ndarray]  # a window of the upright scan, and the mask in it

_SLAB = 64  # slices resampled at a time, since a whole skull in floats can take gigabytes
_LEAST_VERTICES = 30  # a shell round fewer than about ten voxels would not survive smoothing


def segment_of(
    field: Field,
    upright: Upright,
    label: str,
    anatomy: Code,
    colour: tuple[int, int, int],
    *,
    side: Literal["left", "right"] | None = None,
    is_planning: bool = False,
    mask: PlacedMask | None = None,
    meshed: bool = True,
) -> Segment | None:
    """None if it holds no voxel. Without `mask`, it holds those at whose centre the field is over a half."""
    placed = mask or voxels_over_half(field, upright)
    if placed is None or (placed := _cropped(*placed, upright)) is None:
        return None
    window, voxels = upright.window_to_source(placed[0]), upright.mask_to_source(placed[1])
    surface = surface_of(field, placed, upright) if meshed else None
    return Segment(
        label, anatomy, colour, window, voxels, volume_of(voxels, window, upright), surface, side, is_planning
    )


def volume_of(mask: np.ndarray, window: tuple[slice, ...], upright: Upright) -> float:
    """In mm3, of a mask in a window of the source."""
    return float(np.array([np.count_nonzero(plane) for plane in mask]) @ upright.geometry.voxel_mm3[window[0]])


def voxels_over_half(field: Field, upright: Upright) -> PlacedMask | None:
    extent = bounds(field.values > 0.5, field.lattice)
    if extent is None:
        return None
    window = extent.padded(field.spacing_mm + upright.scan.spacing_mm).window(upright.scan.lattice)
    if any(part.stop - part.start < 2 for part in window):
        return None
    heights, *in_plane = crop(upright.scan.lattice, window)
    slabs = np.array_split(heights, -(-len(heights) // _SLAB))
    return window, np.concatenate(
        [resample(field.values, field.lattice, (slab, *in_plane), average=False) > 0.5 for slab in slabs]
    )


def _cropped(window: tuple[slice, ...], mask: np.ndarray, upright: Upright) -> PlacedMask | None:
    """To its own voxels and a margin, which spares every writer the empty space."""
    lattice = crop(upright.scan.lattice, window)
    extent = bounds(mask, lattice)
    if extent is None:
        return None
    inner = extent.padded(np.array([np.diff(axis).max() for axis in lattice])).window(lattice)
    own = (slice(outer.start + part.start, outer.start + part.stop) for outer, part in zip(window, inner, strict=True))
    return tuple(own), mask[inner]


def surface_of(field: Field, placed: PlacedMask, upright: Upright) -> Surface | None:
    lattice = crop(upright.scan.lattice, placed[0])

    def bounds_the_mask(vertices: np.ndarray) -> bool:
        """A speck that was taken out of the mask, or a bubble too small to show in it, does not."""
        edged = (np.pad(axis, 1, mode="reflect", reflect_type="odd") for axis in lattice)
        indices = [
            np.interp(along, axis, np.arange(len(axis)) - 1) for along, axis in zip(vertices.T, edged, strict=True)
        ]
        shares = ndimage.map_coordinates(placed[1].view(np.uint8), indices, np.float32, order=1, mode="grid-constant")
        return bool(len(vertices) >= _LEAST_VERTICES and 0.25 < shares.mean() < 0.75)

    surface = surfaces.level_surface(_within_scan(field, upright))
    if surface is None:
        return None
    surface = surfaces.with_shells(surface, bounds_the_mask)
    surface = surfaces.decimated(surfaces.smoothed(Surface(upright.to_patient(surface.vertices), surface.triangles)))
    return surface if surfaces.enclosed_mm3(surface) > 0 else Surface(surface.vertices, surface.triangles[:, ::-1])


def _within_scan(field: Field, upright: Upright) -> Field:
    """A network may carry a shape on past the scan's edge. Its surface ends there, as its mask does."""
    values = field.values
    for axis, (own, scanned) in enumerate(zip(field.lattice, upright.scan.lattice, strict=True)):
        low, high = voxel_edges(scanned)[[0, -1]]
        share = (0.5 + np.minimum(own - low, high - own) / field.spacing_mm[axis]).clip(0, 1).astype(np.float32)
        if share.min() < 1:
            values = np.minimum(values, share.reshape(-1, *[1] * (2 - axis)))
    return Field(values, field.lattice)
