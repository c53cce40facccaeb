"""From a scan to a network's input, as a manifest declares it. Training and serving both use this."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict

from models.arrays import HOST, Array, Device
from models.resampling import Box, Lattice, bounds, crop, resample


@dataclass(frozen=True, eq=False)
class Scan:
    """Hounsfield units whose axes run towards the patient's head, back and left."""

    voxels: Array
    lattice: Lattice
    device: Device = HOST

    @property
    def spacing_mm(self) -> np.ndarray:
        return np.array([np.median(np.diff(axis)) for axis in self.lattice])

    def extent_over(self, level: float, *, every_mm: float) -> Box | None:
        """Most of a scan is air, and a glance at every few millimetres finds the part that is not."""
        glance = tuple(
            slice(None, None, max(1, min(int(every_mm / step), count // 8)))
            for step, count in zip(self.spacing_mm, self.voxels.shape, strict=True)
        )
        return bounds(self.voxels[glance] > level, crop(self.lattice, glance), self.device)

    def on(self, device: Device) -> "Scan":
        return self if device == self.device else Scan(device.upload(self.voxels), self.lattice, device)

    def every(self, step: int) -> "Scan":
        """With only every nth axial plane."""
        return Scan(self.voxels[::step], (self.lattice[0][::step], *self.lattice[1:]), self.device)


class Intensity(BaseModel):
    """asinh(HU / knee): nearly linear from soft tissue to marrow, compressed for enamel and metal."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    curve: Literal["asinh"] = "asinh"
    limits_hu: tuple[float, float] = (-1000.0, 3000.0)
    knee_hu: float = 500.0

    @property
    def air(self) -> float:
        return float(np.arcsinh(self.limits_hu[0] / self.knee_hu))

    def sample(self, scan: Scan, target: Lattice) -> Array:
        return self.curved(self.hounsfield(scan, target), scan.device)

    def hounsfield(self, scan: Scan, target: Lattice) -> Array:
        return resample(scan.voxels, scan.lattice, target, limits=self.limits_hu, device=scan.device)

    def curved(self, hu: Array, device: Device) -> Array:
        knees, xp = hu / self.knee_hu, device.xp
        return xp.log(xp.sqrt(knees * knees + 1) + knees)  # asinh, which NumPy does not vectorise on most CPUs


class Preprocessing(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    axes: Literal["superior, posterior, left"] = "superior, posterior, left"
    intensity: Intensity = Intensity()
    finder_spacing_mm: float = 3.0
    box_margin_mm: float = 5.0
    smallest_box_mm: float = 72.0  # a lone fragment is not magnified beyond what training showed

    def finder_lattice(self, region: Box) -> Lattice:
        return region.lattice_at(self.finder_spacing_mm)

    def box_around(self, anatomy: Box) -> Box:
        return anatomy.padded(self.box_margin_mm).at_least(self.smallest_box_mm)
