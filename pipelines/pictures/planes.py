"""True axial, coronal and sagittal planes through a volume, with the segments outlined."""

from collections.abc import Sequence

import numpy as np
from PIL import Image
from scipy import ndimage

from dicom_io.findings import Segment
from dicom_io.volume import Volume

WINDOW_HU = (-400, 1800)
_COARSER = 2


def draw_plane(
    volume: Volume,
    segments: Sequence[Segment],
    *,
    centre: np.ndarray,
    camera: np.ndarray,
    size: tuple[int, int],
    mm_per_pixel: float,
    window: tuple[float, float] = WINDOW_HU,
) -> np.ndarray:
    # CT holds no detail as fine as a panel's pixel, so the volume is sampled at every other one.
    width, height = (count // _COARSER for count in size)
    right, down = ((np.arange(count) - (count - 1) / 2) * mm_per_pixel * _COARSER for count in (width, height))
    points = centre + right[None, :, None] * camera[0] + down[:, None, None] * camera[1]
    indices = volume.geometry.to_indices(points.reshape(-1, 3)).T

    def enlarged(samples: np.ndarray) -> np.ndarray:
        return np.asarray(Image.fromarray(samples.reshape(height, width)).resize(size, Image.Resampling.BICUBIC))

    hu = ndimage.map_coordinates(volume.voxels, indices, np.float32, order=1, cval=window[0], prefilter=False)
    hu[np.isin(np.floor(indices[0]), volume.geometry.gaps)] = window[0]  # missing slices are not invented
    picture = np.dstack([enlarged(np.interp(hu, window, (0, 255)).astype(np.uint8))] * 3)
    for segment in segments:
        within = indices - np.array([[part.start] for part in segment.window])
        share = ndimage.map_coordinates(segment.mask.view(np.uint8), within, np.float32, order=1, prefilter=False)
        if share.any():
            picture.reshape(-1, 3)[np.flatnonzero(boundary(enlarged(share) >= 0.5))] = segment.colour
    return picture


def boundary(inside: np.ndarray) -> np.ndarray:
    """The pixels on both sides of an edge."""
    padded = np.pad(inside, 1, mode="edge")
    neighbours = (padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:])
    return np.asarray(np.any([neighbour != inside for neighbour in neighbours], 0))
