"""One network at a time, on its bundle's reference case. This needs torch and NumPy alone."""

import json
import statistics
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from models.networks.weights import untrained, with_weights
from models.runtimes.cuda_network import CudaNetwork
from models.self_check import RELATIVE_TOLERANCE, expand

LEAST_DICE = 0.998
WARM_UPS, RUNS = 3, 25


@dataclass(frozen=True)
class Case:
    folder: Path
    name: str
    network: dict  # as the manifest has it
    image: torch.Tensor

    def __str__(self):
        return f"{self.folder.name} {self.name}"

    def module(self):
        network = self.network
        sizes = {"widths": network["widths"], "outputs": len(network["outputs"]), "inputs": len(self.image)}
        return with_weights(untrained(network["architecture"], **sizes), self.folder / network["file"]["name"])


def cases_in(bundles):
    for path in sorted(bundles.glob("*/manifest.json")):
        manifest = json.loads(path.read_text(encoding="utf-8"))
        with np.load(path.with_name(manifest["reference"]["name"])) as reference:
            for name, network in manifest["networks"].items():
                image = expand(reference[f"{name}.image"], network["input_shape"])
                yield Case(path.parent, name, network, torch.tensor(image).contiguous())


def on_cuda(case, gpu):
    return CudaNetwork(case.module(), (1, *case.image.shape), gpu)


def check(case, load, gpu, say):
    """Says each figure as soon as it is known. Returns whether the network agrees."""
    with gpu.active():
        ours, image = load(case, gpu), case.image.to(gpu.device.name)
        eager = case.module().to(gpu.device.name)
        ours_ms, eager_ms = (_milliseconds(gpu, work) for work in (lambda: ours(image), lambda: eager(image[None])))
        say(f"{case}: {ours_ms:.2f} ms; eager fp32 {eager_ms:.2f} ms; {eager_ms / ours_ms:.1f} times as fast")
        actual, expected = ours(image).cpu(), case.module()(case.image[None])[0]
    error = float((actual - expected).norm() / expected.norm())
    agrees = error <= RELATIVE_TOLERANCE  # written so that NaN fails
    if case.network["architecture"] == "unet":
        scores = _dice(actual > 0, expected > 0, case.network["outputs"])
        agrees &= scores.get(case.network["outputs"][0], 0) >= LEAST_DICE
        figure = "Dice " + ", ".join(f"{output} {score:.4f}" for output, score in scores.items())
    else:
        cells = (_centres(actual) - _centres(expected)).norm(dim=1).max()
        figure = f"heatmaps move by at most {case.network['output_stride'] * cells:.3f} input pixels"
    say(f"{case}: {'agrees' if agrees else 'DISAGREES'} with fp32 on the CPU; logits differ by {error:.3%}; {figure}")
    return agrees


def _milliseconds(gpu, work):
    return 1000 * statistics.median(gpu.seconds(work, repeats=WARM_UPS + RUNS)[WARM_UPS:])


def _dice(actual, expected, outputs):
    """Of each output that the case shows."""
    masks = zip(outputs, actual, expected, strict=True)
    return {name: float(2 * (own & true).sum() / (own.sum() + true.sum())) for name, own, true in masks if true.any()}


def _centres(heatmaps):
    cells = torch.cartesian_prod(*map(torch.arange, heatmaps.shape[1:]))
    return heatmaps.flatten(1).softmax(1) @ cells.float()
