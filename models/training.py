"""The training loop: seeded, resumable, on a GPU if there is one."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from models.augmentation import PatchSampler
from models.files import replacing

_CHECKPOINT_SECONDS = 60


@dataclass(frozen=True)
class Schedule:
    steps: int
    batch: int
    learning_rate: float = 3e-3
    seed: int = 0

    def rate_at(self, step: int) -> float:
        """A short warm-up, a plateau, then a straight descent over the last 60%."""
        return self.learning_rate * min((step + 1) / 40, 1.0, (self.steps - step) / (0.6 * self.steps))


class _Muon(torch.optim.Optimizer):
    """Momentum with orthogonalised updates (Jordan et al. 2024), which needs far fewer steps than Adam.

    torch's own takes no convolution kernels, and computes in bf16, which older CPUs only emulate.
    """

    def __init__(self, kernels: list[nn.Parameter]) -> None:
        super().__init__(kernels, {"lr": 0.0})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for kernel in group["params"]:
            momentum = self.state[kernel].setdefault("momentum", torch.zeros_like(kernel))
            momentum.lerp_(kernel.grad, 0.05)
            update = kernel.grad.lerp(momentum, 0.95).flatten(1)
            update = update / (update.norm() + 1e-7)
            for _ in range(5):
                gram = update @ update.T
                update = 3.4445 * update + (2.0315 * gram @ gram - 4.775 * gram) @ update
            kernel.mul_(1 - 0.05 * group["lr"])
            kernel.sub_(update.view(kernel.shape), alpha=group["lr"] * 0.2 * max(update.shape) ** 0.5)


def segmentation_loss(logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    """Cross-entropy plus Dice for each channel on its own. Negative targets are unknown."""
    known = (targets >= 0).float()
    targets = targets.clamp(0, 1)
    entropy = functional.binary_cross_entropy_with_logits(logits, targets, weight=known)
    predicted = logits.sigmoid() * known
    # Squared terms put the optimum at the target even where a voxel is only partly filled.
    misses = (predicted - targets).square().sum((0, 2, 3, 4))
    sizes = (predicted.square() + targets.square()).sum((0, 2, 3, 4))
    dice = misses / (sizes + 0.003 * targets[:, 0].numel())
    return 4 * entropy + dice[0] + 0.35 * dice[1:].sum()  # the first channel is the one that matters most


def _has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu._is_avx512_bf16_supported())


def train(
    network: nn.Module,
    sampler: PatchSampler,
    schedule: Schedule,
    *,
    checkpoint: Path,
    on_step: Callable[[int, float], None],
) -> None:
    """Train in place. Each step has its own seed, so a resumed run ends as an unbroken one would."""
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    network.to(device, memory_format=torch.channels_last_3d).train()  # type: ignore[call-overload]
    named = dict(network.named_parameters())
    kernels = {name: value for name, value in named.items() if value.ndim > 1 and not name.startswith("head")}
    optimisers = [
        _Muon(list(kernels.values())),
        torch.optim.AdamW([value for name, value in named.items() if name not in kernels], weight_decay=0.0),
    ]
    stateful: list[nn.Module | torch.optim.Optimizer] = [network, *optimisers]
    done = 0
    if checkpoint.exists():
        saved = torch.load(checkpoint, map_location=device, weights_only=True)
        done = saved["done"]
        for part, state in zip(stateful, saved["states"], strict=True):
            part.load_state_dict(state)

    saved_at = time.monotonic()
    for step in range(done, schedule.steps):
        images, targets = sampler.batch(schedule.batch, np.random.default_rng([schedule.seed, step]))
        with torch.autocast(device.type, torch.bfloat16, enabled=_has_bfloat16(device)):
            logits = network(images.to(device).contiguous(memory_format=torch.channels_last_3d))
        loss = segmentation_loss(logits.float().contiguous(), targets.to(device))
        network.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 2.0)
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = schedule.rate_at(step)
            optimiser.step()
        if step + 1 == schedule.steps or time.monotonic() - saved_at > _CHECKPOINT_SECONDS:
            with replacing(checkpoint) as file:
                torch.save({"done": step + 1, "states": [part.state_dict() for part in stateful]}, file)
            saved_at = time.monotonic()
        on_step(step + 1, loss.item())
    network.cpu().eval()
