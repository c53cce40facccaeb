"""An image as its ruler and outlines are looked for: upright, facing right, bone bright, and the face of one size.

Places are x and y in nominal millimetres: those of a face whose S-N plus N-Me is `FACE_MM`.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from models.preprocessing.radiograph import Raster
from models.resampling import Box, resample
from pipelines.cephalometry.landmarks import SYMBOLS
from pipelines.cephalometry.orientation import faces_right, turned, turned_points, turns_to_upright

FACE_MM = 178.0  # the median of the training cephalograms


def face_size(points: np.ndarray) -> float:
    """S-N plus N-Me."""
    sella, nasion, menton = (points[SYMBOLS.index(symbol)] for symbol in ("S", "N", "Me"))
    return math.dist(sella, nasion) + math.dist(nasion, menton)


@dataclass(frozen=True, eq=False)
class Patch:
    greys: np.ndarray  # the face's own range is about 1
    origin: np.ndarray  # the place of its first pixel
    step_mm: float

    def at(self, places: np.ndarray, beyond: float | None = None) -> np.ndarray:
        """Beyond the patch, its edge's greys unless another value is given."""
        indices = np.moveaxis((places - self.origin)[..., ::-1] / self.step_mm, -1, 0)
        mode = "nearest" if beyond is None else "constant"
        return np.asarray(ndimage.map_coordinates(self.greys, indices, order=1, mode=mode, cval=beyond or 0.0))


class FaceView:
    def __init__(self, stored: Raster, points: np.ndarray, is_negative: bool = False) -> None:
        square = points * (1, stored.aspect)
        turns, forwards = turns_to_upright(square), 1 if faces_right(square) else -1
        upright = turned(stored, turns)
        self._image, self._sign = Raster(upright.pixels[:, ::forwards], upright.aspect), -1 if is_negative else 1
        corners = turned_points(np.array([[0.0, 0], [1, 0], [0, 1]]), stored, turns) * (forwards, upright.aspect)
        corners[:, 0] += (upright.pixels.shape[1] - 1) * (forwards < 0)
        self._shift, self._matrix = corners[0], corners[1:] - corners[0]
        placed = dict(zip(SYMBOLS, points @ self._matrix + self._shift, strict=True))
        self._mm = FACE_MM / face_size(points @ self._matrix)
        self.landmarks = {symbol: place * self._mm for symbol, place in placed.items()}
        self.pixel_mm = self._mm * max(upright.aspect, 1)  # along the coarser axis
        self.extent = (np.array(upright.pixels.shape[::-1]) - 1) * (1, upright.aspect) * self._mm

    def nominal(self, points: np.ndarray) -> np.ndarray:
        return np.asarray((points @ self._matrix + self._shift) * self._mm)

    def stored(self, places: np.ndarray) -> np.ndarray:
        return np.asarray((places / self._mm - self._shift) @ np.linalg.inv(self._matrix))

    def patch(self, low: np.ndarray, high: np.ndarray, step_mm: float) -> Patch | None:
        """As much of the box as lies on the image, if that is more than a sliver."""
        low, high = np.maximum(low, 0) + step_mm / 2, np.minimum(high, self.extent)
        across, down = (np.arange(start, end, step_mm) / self._mm for start, end in zip(low, high, strict=True))
        if min(len(across), len(down)) < 8:
            return None
        greys = resample(self._image.pixels, self._image.lattice, (down, across))
        greys *= self._sign / self._grey_range()
        return Patch(greys, low, step_mm)

    def _grey_range(self) -> float:
        places = np.array(list(self.landmarks.values()))[:, ::-1] / self._mm
        face = self._image.pixels[Box(places.min(0), places.max(0)).window(self._image.lattice)]
        stride = max(1, len(face) // 48)
        return float(np.ptp(np.percentile(face[::stride, ::stride], (1, 99)))) or 1.0
