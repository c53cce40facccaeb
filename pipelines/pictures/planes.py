"""True axial, coronal and sagittal planes through a volume, with the segments outlined."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from dicom_io.findings import Segment
from dicom_io.volume import Volume

WINDOW_HU = (-400, 1800)


def draw_plane(
    volume: Volume,
    segments: Sequence[Segment],
    *,
    centre: np.ndarray,
    camera: np.ndarray,
    size: tuple[int, int],
    mm_per_pixel: float,
) -> np.ndarray:
    width, height = size
    right, down = ((np.arange(count) - (count - 1) / 2) * mm_per_pixel for count in size)
    points = centre + right[None, :, None] * camera[0] + down[:, None, None] * camera[1]
    indices = volume.geometry.to_indices(points.reshape(-1, 3)).T
    hu = ndimage.map_coordinates(volume.voxels, indices, np.float32, order=1, cval=WINDOW_HU[0], prefilter=False)
    hu[np.isin(np.floor(indices[0]), volume.geometry.gaps)] = WINDOW_HU[0]  # missing slices are not invented
    grey = np.interp(hu, WINDOW_HU, (0, 255)).astype(np.uint8).reshape(height, width)
    picture = np.repeat(grey[..., None], 3, 2)
    for segment in segments:
        within = indices - np.array([[part.start] for part in segment.window])
        share = ndimage.map_coordinates(segment.mask.view(np.uint8), within, np.float32, order=1, prefilter=False)
        inside = share.reshape(height, width) >= 0.5
        picture[ndimage.binary_dilation(inside) & ~ndimage.binary_erosion(inside)] = segment.colour
    return picture
