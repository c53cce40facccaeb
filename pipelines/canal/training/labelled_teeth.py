"""The lower teeth of a label map, in the form that the simulator gives its own."""

from collections.abc import Mapping

import numpy as np
from scipy import ndimage

from models.nnunet.tooth_labels import IMPLANT, POSITIONS, code_of
from models.preprocessing.ct import Scan
from models.resampling import crop
from models.training.examples import UNKNOWN
from pipelines.geometry.fields import Field, centres
from pipelines.simulator.cone_beam import SimulatedCbct, TrueTooth

_TIP_MM = 1.0
_DARKEST_DENTINE = 10  # as a percentile of the labelled teeth


def tooth_numbers(labels: Mapping[str, int]) -> dict[int, int]:
    """The FDI number of each label value that stands for one lower tooth. The names are in lower case."""
    codes = {value: code_of(name) for name, value in labels.items() if "lower" in name or "mandib" in name}
    return {
        value: (31 if code >= POSITIONS else 41) + code % POSITIONS for value, code in codes.items() if code is not None
    }


def with_teeth(scan: Scan, targets: np.ndarray, values: np.ndarray, labels: Mapping[str, int]) -> SimulatedCbct | None:
    """None if no tooth is labelled, since that does not say that there is none. `values` are the label map's."""
    numbers = tooth_numbers(labels)
    if not (is_tooth := np.isin(values, list(numbers))).any():
        return None
    teeth = [_tooth(number, values == value, scan) for value, number in numbers.items() if value in values]
    # A result has no outline for an implant, a milk tooth or one that got no number. They must not be taught as absent.
    is_open = np.isin(values, [0, *(value for name, value in labels.items() if IMPLANT in name)])
    targets = targets.copy()
    targets[0][is_open & (scan.voxels >= np.percentile(scan.voxels[is_tooth], _DARKEST_DENTINE))] = UNKNOWN
    return SimulatedCbct(scan, targets, teeth)


def _tooth(number: int, mask: np.ndarray, scan: Scan) -> TrueTooth:
    (box,) = ndimage.find_objects(mask.view(np.uint8))
    window = tuple(slice(max(part.start - 1, 0), part.stop + 1) for part in box)
    own, lattice = mask[window], crop(scan.lattice, window)
    points = centres(lattice, np.nonzero(own))
    apex = points[points[:, 0] < points[:, 0].min() + _TIP_MM].mean(0)[::-1] if box[0].start else None
    depth_mm = ndimage.distance_transform_edt(own, scan.spacing_mm) - scan.spacing_mm.min() / 2
    return TrueTooth(number, "erupted", Field(own.astype(np.float32), lattice), window, depth_mm, 1.0, apex)
