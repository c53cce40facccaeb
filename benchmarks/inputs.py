"""Benchmark inputs. None of them was used in training or tuning."""

import numpy as np

from dicom_io.volume import Volume
from models.preprocessing import Scan
from models.resampling import Box, resample
from pipelines.simulator.studies import head_ct
from pipelines.upright import Upright, as_volume

# Slices, matrix, and slice spacing in mm, over a field of view of 240 mm.
SIZES = {"small": (100, 256, 2.5), "usual": (300, 512, 0.8), "large": (1000, 512, 0.6)}


def simulated_ct(size: str) -> Volume:
    slices, matrix, step_mm = SIZES[size]
    scan = Upright(head_ct(seed=78)).scan
    whole = Box.covering(scan.lattice)
    field = whole.padded((np.array([slices * step_mm, 240, 240]) - whole.size) / 2)
    lattice = field.lattice((slices, matrix, matrix))
    voxels = resample(scan.voxels, scan.lattice, lattice, limits=(-1000, 3071)).astype(np.int16)
    voxels += np.random.default_rng(0).integers(-15, 16, voxels.shape, np.int16)
    return as_volume(Scan(voxels, lattice))
