"""The sheet's three slices: through the jaw's usual sites, or through its longest defect."""

from collections.abc import Sequence

import numpy as np
from PIL import Image
from scipy import ndimage

from dicom_io.findings import Defect, Segment
from dicom_io.volume import Volume
from pipelines.pictures.marks import draw_ring
from pipelines.pictures.planes import WINDOW_HU, draw_plane
from pipelines.pictures.sheet import annotated

_PLANES = {"Axial": ((1, 0, 0), (0, 1, 0)), "Coronal": ((1, 0, 0), (0, 0, -1)), "Sagittal": ((0, 1, 0), (0, 0, -1))}
_BONE_GREY = np.interp(200, WINDOW_HU, (0, 255))
_IN_PLANE_MM, _RING_MM, _MARGIN_MM = 2.0, 6.0, 12.0
_THICKNESS_MM = 8.0  # the middle of a jaw lies within this of its surface


def draw_slices(
    volume: Volume,
    outlined: Sequence[Segment],
    estimate: Segment | None,
    jaw: np.ndarray,
    defects: Sequence[Defect],
    size: tuple[int, int],
) -> list[Image.Image]:
    """`jaw` is points all over it."""
    # The jaw's width always lies across a panel. Each slice that the others show beyond it has to be decoded.
    field_mm = float(((np.ptp(jaw, axis=0) + 2 * _MARGIN_MM) * (min(size) / size[0], 1, 1)).max())
    if defects:
        longest = max(defects, key=lambda defect: defect.length_mm)
        centres, field_mm = np.array([_heart_of(longest)] * 3), min(field_mm, longest.length_mm + 80)
    else:
        centres = _usual_centres(jaw)
    mm_per_pixel, panels = field_mm / min(size), []
    for (title, directions), centre in zip(_PLANES.items(), centres, strict=True):
        camera = np.array(directions, float)
        pixels = draw_plane(
            volume, outlined, centre=centre, camera=camera, size=size, mm_per_pixel=mm_per_pixel, hatched=estimate
        )
        panel = annotated(pixels, title, camera, mm_per_pixel)
        for number, defect in enumerate(defects, 1):
            offsets = defect.points - centre
            seen = offsets[np.abs(offsets @ np.cross(*camera)) < _IN_PLANE_MM] @ camera.T / mm_per_pixel
            if (np.abs(seen) < np.array(size) / 2).all(1).any():
                draw_ring(panel, seen + np.array(size) / 2, _RING_MM / mm_per_pixel, str(number), _bone_in(panel))
        panels.append(panel)
    return panels


def _bone_in(panel: Image.Image) -> np.ndarray:
    """What is bright, lettering included; and what is outlined, since marrow is dark."""
    red, _, blue = np.moveaxis(np.asarray(panel), -1, 0)
    spaces = ndimage.label(red == blue)[0]
    is_open = np.zeros(spaces.max() + 1, bool)
    is_open[np.concatenate([spaces[0], spaces[-1], spaces[:, 0], spaces[:, -1]])] = True
    return np.asarray((red > _BONE_GREY) | (spaces == 0) | ~is_open[spaces])


def _heart_of(defect: Defect) -> np.ndarray:
    """Its centre, unless it bends round that, as a missing half does: slices there would miss it."""
    distances = np.linalg.norm(defect.points - defect.centre, axis=1)
    if distances.min() < _THICKNESS_MM:
        return defect.centre
    from_nearest = np.linalg.norm(defect.points - defect.points[distances.argmin()], axis=1)
    return np.asarray(defect.points[from_nearest < 2 * _THICKNESS_MM].mean(0))


def _usual_centres(jaw: np.ndarray) -> np.ndarray:
    """Axial through the body, coronal through the highest and rearmost bone (the joints), sagittal through the chin."""
    centres = np.array([(jaw.min(0) + jaw.max(0)) / 2] * 3)
    centres[0, 2] = np.percentile(jaw[:, 2], 42)
    centres[1, 1] = np.median(jaw[(reach := jaw @ (0, 1, 1)) >= np.percentile(reach, 96), 1])
    centres[2, 0] = np.median(jaw[jaw[:, 1] <= np.percentile(jaw[:, 1], 3), 0])
    return centres
