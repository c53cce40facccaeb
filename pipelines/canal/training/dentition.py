"""How the dentition network is trained: its examples, patches and loss."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch.nn import functional

from models.networks.onnx import load_network
from models.networks.unet import UNet
from models.preprocessing.cbct import ConeBeamPreprocessing
from models.resampling import Box, crop, resample
from models.training.augmentation import PatchTask, vary_grey
from models.training.examples import TARGET_SCALE, UNKNOWN, Example
from models.training.run import Run, scan_digest
from pipelines.canal.teeth.outputs import IMPLANT, MILK, NETWORK, SHARES
from pipelines.canal.training.datasets import CanalCase
from pipelines.simulator.cone_beam import SimulatedCbct
from pipelines.training.cases import Case
from pipelines.training.volumes import Groups, Stage

_TOOTH, _JAW, _CORE, _KIND, _TIPS = range(5)  # an example's channels
_KIND_STEP = 12 / TARGET_SCALE  # one channel holds all the kinds, in steps that it stores exactly
_RIND = 0.42  # of a tooth's greatest depth; its core lies below
_TIPS_MM = 6.0  # round an apex; this holds the tips of both of a molar's roots


def prepare(case: Case, preprocessing: ConeBeamPreprocessing) -> tuple[str, dict[str, list[Example]]]:
    assert isinstance(case, CanalCase)
    (scan, _), mouth = case.load_with_teeth()
    return scan_digest(scan.voxels), {NETWORK: [example_of(mouth, preprocessing)] if mouth else []}


def example_of(simulated: SimulatedCbct, preprocessing: ConeBeamPreprocessing) -> Example:
    scan = simulated.scan
    targets = np.zeros((5, *scan.voxels.shape), np.float32)
    targets[_JAW] = simulated.targets[0]
    for tooth in (tooth for tooth in simulated.teeth if tooth.state != "socket"):
        part, share = targets[(slice(None), *tooth.window)], tooth.share.values
        part[_TOOTH] += share
        below_mm = tooth.depth_mm - _RIND * max(tooth.depth_mm.max(), 2)
        part[_CORE] += np.clip(0.5 + below_mm / preprocessing.dentition_spacing_mm, 0, 1) * share
        part[_KIND][share > 0.5] = _KIND_STEP * {"milk": MILK, "implant": IMPLANT}.get(
            tooth.state, tooth.number % 10 - 1
        )
    targets[_TOOTH : _CORE + 1, (targets[_JAW] < 0) & (targets[_TOOTH] == 0)] = UNKNOWN
    for apex in (tooth.apex[::-1] for tooth in simulated.teeth if tooth.apex is not None and tooth.number % 10 > 3):
        window = Box(apex, apex).padded(_TIPS_MM).window(scan.lattice)
        offsets = np.ix_(*(axis - at for axis, at in zip(crop(scan.lattice, window), apex, strict=True)))
        targets[_TIPS][window][sum(offset**2 for offset in offsets) < _TIPS_MM**2] = 1
    whole = Box.covering(scan.lattice)
    lattice = whole.padded(-1e-3).lattice_at(preprocessing.dentition_spacing_mm)
    image = preprocessing.sample(scan, lattice, preprocessing.levels(scan, whole))
    return Example.pack(image, resample(targets, scan.lattice, lattice))


class _AboutTeeth(Example):
    @cached_property
    def foreground(self) -> np.ndarray:
        """Bone would otherwise take four patches in five."""
        tooth, jaw, tips = self.targets[[_TOOTH, _JAW, _TIPS], ::3, ::3, ::3] > TARGET_SCALE // 2
        return np.asarray(np.vstack([np.argwhere(tooth), np.argwhere(tips & jaw), np.argwhere(jaw)[::8]]) * 3)


@dataclass(frozen=True)
class DentitionTask(PatchTask):
    @classmethod
    def over(cls, groups: Groups, size: int) -> "DentitionTask":
        return cls(
            [(weight, [_AboutTeeth(each.image, each.targets) for each in group]) for weight, group in groups],
            size,
            air=ConeBeamPreprocessing().limits[0],
            elastic_voxels=0.8,
            anywhere_chance=0.04,
            vary=vary_grey,
            cut_chance=0.08,
            zoom=0.1,  # a tooth's size tells its kind
        )

    @staticmethod
    def loss(logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        shares, kinds = logits.split([len(SHARES), logits.shape[1] - len(SHARES)], 1)
        in_core = targets[:, _CORE] > 0.5
        wanted = (targets[:, _KIND][in_core] / _KIND_STEP).round().long()
        # Over a fixed least count, so that a sliver of core at a patch's edge does not rule the step.
        entropy = functional.cross_entropy(kinds.movedim(1, -1)[in_core], wanted, reduction="sum")
        # A tip is a hundredth of its tooth, yet it alone decides the distance to the nerve.
        tips = torch.where(targets[:, _TIPS, None] > 0.5, targets[:, _TOOTH, None], UNKNOWN)
        outlines = PatchTask.loss(shares, targets[:, :_KIND]) + 1.5 * PatchTask.loss(shares[:, _TOOTH, None], tips)
        return outlines + 0.25 * entropy / max(len(wanted), 1000 * len(targets))


class DentitionStage(Stage):
    def starting_network(self, run: Run) -> torch.nn.Module:
        """A bundle without this network lends it the segmenter's features, which know the grey values already."""
        if run.start_from is None or self.name in run.start_from.manifest.networks:
            return super().starting_network(run)
        segmenter = run.start_from.manifest.networks["segmenter"]
        torch.manual_seed(run.seed)
        network = UNet(widths=segmenter.widths, outputs=len(self.outputs))
        state = load_network(run.start_from, segmenter).state_dict()
        state["stem.0.weight"] = state["stem.0.weight"][:, :1]
        network.load_state_dict(state | {f"head.{name}": value for name, value in network.head.state_dict().items()})
        return network.eval()
