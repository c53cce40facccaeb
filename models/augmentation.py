"""Random training patches, with the augmentations of the mandible paper and three of our own."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn import functional

from models.examples import TARGET_SCALE, UNKNOWN, Example

_CHANCE = 0.5  # of each of the paper's augmentations, independently


@dataclass(frozen=True)
class PatchSampler:
    groups: Sequence[tuple[float, Sequence[Example]]]  # each group's weight, and its examples
    size: int
    air: float
    elastic_voxels: float
    anywhere_chance: float  # otherwise a patch is centred near the anatomy

    def batch(self, count: int, rng: np.random.Generator) -> tuple[torch.Tensor, torch.Tensor]:
        weights = np.array([weight for weight, _ in self.groups])
        # Stratified, so that batch statistics do not swing with the mix of a small batch.
        draws = (np.arange(count) + rng.random()) / count
        chosen = [self.groups[index][1] for index in np.searchsorted(np.cumsum(weights) / weights.sum(), draws)]
        patches = torch.stack([self.patch(group[rng.integers(len(group))], rng) for group in chosen])
        return patches[:, :1], patches[:, 1:]

    def patch(self, example: Example, rng: np.random.Generator) -> torch.Tensor:
        """The image in channel 0, then the targets."""
        patch = _sample(example, self._positions(example, rng), self.air)
        image, targets = patch[0], patch[1:]
        if example.enlarged:
            # Such labels hold only near the centres of their own voxels. Learning the slopes
            # between them teaches a network to draw thin bone too thin.
            unsure = (targets > 0.2) & (targets < 0.6)
            targets.copy_(torch.where(unsure | (targets < 0), UNKNOWN, targets.round()))
        if rng.random() < 0.5:  # bone density and tube voltage vary
            image += image.clamp(min=0) * rng.uniform(-0.16, 0.1)
        if rng.random() < 0.12:  # the scan ends inside the patch
            axis = int(rng.choice([1, 1, 1, 2, 3]))
            length = int(rng.integers(1, int(self.size * 0.6)))
            beyond = patch.narrow(axis, 0 if rng.random() < 0.5 else self.size - length, length)
            beyond[0], beyond[1:] = self.air, 0
        return patch

    def _positions(self, example: Example, rng: np.random.Generator) -> torch.Tensor:
        """For each patch voxel, the (z, y, x) index that it is read from."""
        shape = np.array(example.image.shape)
        if rng.random() < self.anywhere_chance or not len(example.foreground):
            centre = rng.uniform(0, shape)
        else:
            centre = example.foreground[rng.integers(len(example.foreground))].astype(float)
        if rng.random() < _CHANCE:
            centre += rng.uniform(-30, 30, 3) * self.size / 80
        inset = np.minimum(0.45 * self.size, shape / 2)
        centre = np.floor(centre.clip(inset, shape - inset)) + 0.5

        matrix = torch.eye(3)
        if rng.random() < _CHANCE:
            a, b, c = np.radians(rng.uniform(-20, 20, 3))
            matrix = torch.linalg.matrix_exp(torch.tensor([[0, -a, b], [a, 0, -c], [-b, c, 0]], dtype=torch.float32))
        if rng.random() < _CHANCE:
            matrix = matrix / rng.uniform(0.75, 1.25)
        if rng.random() < 0.1:  # gantry tilt
            matrix[1] += matrix[0] * rng.uniform(-0.4, 0.4)
        if rng.random() < _CHANCE:
            matrix[:, 2] *= -1
        knots = torch.linspace(-(self.size - 1) / 2, (self.size - 1) / 2, 7)
        positions = torch.einsum("ij,jzyx->izyx", matrix, torch.stack(torch.meshgrid([knots] * 3, indexing="ij")))
        positions += torch.tensor(centre, dtype=torch.float32)[:, None, None, None]
        if rng.random() < _CHANCE:
            wobble = torch.from_numpy(rng.standard_normal(positions.shape, np.float32))
            positions += wobble * self.elastic_voxels * rng.uniform(0.4, 1)
        spread = functional.interpolate(torch.eye(7)[None], self.size, mode="linear", align_corners=True)[0]
        for _ in range(3):
            positions = torch.tensordot(positions, spread, ([1], [0]))
        return positions


def _sample(example: Example, positions: torch.Tensor, air: float) -> torch.Tensor:
    shape = np.array(example.image.shape)
    low = np.floor(positions.flatten(1).amin(1).numpy()).astype(int).clip(0, shape - 2)
    high = (np.ceil(positions.flatten(1).amax(1).numpy()).astype(int) + 1).clip(low + 2, shape)
    window = tuple(slice(*pair) for pair in zip(low, high, strict=True))
    source = torch.empty(1 + len(example.targets), *(high - low))
    source[0] = torch.from_numpy(example.image[window])
    source[0] -= air  # so that what lies outside the example reads as air
    source[1:] = torch.from_numpy(example.targets[(slice(None), *window)])
    grid = torch.stack([(positions[i] - low[i]) * (2 / (high[i] - low[i] - 1)) - 1 for i in (2, 1, 0)], -1)
    # grid_sample gives each batch item one thread, so the patch is sampled as two halves.
    halves = functional.grid_sample(source.expand(2, *source.shape), grid.unflatten(0, (2, -1)), align_corners=True)
    patch = torch.cat(list(halves), 1)
    patch[0] += air
    patch[1:] /= TARGET_SCALE
    return patch
