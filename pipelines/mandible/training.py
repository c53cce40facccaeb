"""The recipe: which examples each stage sees, in what mix, and the bundle that comes out."""

import hashlib
import multiprocessing
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeAlias

import numpy as np
import SimpleITK as sitk
import torch
from threadpoolctl import threadpool_limits

from models.augmentation import PatchSampler
from models.bundle import Bundle, Manifest, StoredFile
from models.errors import ModelError
from models.examples import Example
from models.preprocessing import Preprocessing
from models.reference import write_reference
from models.resampling import bounds
from models.training import Schedule, train
from models.unet import UNet
from models.weights import export_network, load_network
from pipelines.mandible.datasets import Source
from pipelines.mandible.labels import BONE, CROWNS, PIPELINE
from pipelines.mandible.preparation import SEGMENTER_SIZE, prepare
from pipelines.simulator.head import Patient, build_head
from pipelines.simulator.scanner import Protocol, acquire
from pipelines.simulator.shapes import JawShape

Progress: TypeAlias = Callable[[str, int, int, str], None]  # task, done, total, remark


_CARD = """# Mandible model {version}

Outlines the mandible and the lower crowns in conventional CT. Not a certified medical device.

## Training runs

- {runs}

## Evidence

`manifest.json` holds what `jawnode models evaluate --record` has measured. Describe your data here.
"""


@dataclass(frozen=True)
class Stage:
    name: str
    widths: tuple[int, ...]
    size: int
    outputs: tuple[str, ...]
    patch: int
    batch: int
    elastic_voxels: float
    anywhere_chance: float


FINDER = Stage("finder", (16, 32, 48, 64), 96, ("jaw",), patch=48, batch=8, elastic_voxels=1.0, anywhere_chance=0.4)
SEGMENTER = Stage(
    "segmenter",
    (16, 32, 64, 96),
    SEGMENTER_SIZE,
    (BONE, CROWNS),
    patch=80,
    batch=3,
    elastic_voxels=2.0,
    anywhere_chance=0.2,
)


@dataclass(frozen=True)
class Recipe:
    sources: Sequence[Source]
    version: str
    finder_steps: int
    segmenter_steps: int
    learning_rate: float
    seed: int
    start_from: Bundle | None

    def describe(self) -> str:
        sources = ", ".join(
            f"{source.name} ({len(source.cases)} scans, weight {source.weight})" for source in self.sources
        )
        return (
            f"{self.version}: {self.finder_steps} finder and {self.segmenter_steps} segmenter steps "
            f"at rate {self.learning_rate}, seed {self.seed}, on {sources}"
        )


def train_bundle(recipe: Recipe, *, out: Path, work: Path, progress: Progress) -> Bundle:
    """Prepared examples and checkpoints stay in `work`, so the same call resumes where it stopped."""
    previous = recipe.start_from
    preprocessing = previous.manifest.preprocessing if previous else Preprocessing()
    folders = [work / f"examples-{_digest(source.fingerprint, preprocessing)}" for source in recipe.sources]
    _prepare_all(recipe.sources, folders, preprocessing, progress)
    run = _digest(recipe.describe(), [folder.name for folder in folders], previous and previous.identity)

    modules = {}
    for stage, steps in ((FINDER, recipe.finder_steps), (SEGMENTER, recipe.segmenter_steps)):
        torch.manual_seed(recipe.seed)
        modules[stage] = (
            load_network(previous, previous.manifest.networks[stage.name])
            if previous
            else UNet(widths=stage.widths, outputs=len(stage.outputs))
        )
        if steps:
            train(
                modules[stage],
                _sampler(stage, recipe.sources, folders, preprocessing),
                Schedule(steps, stage.batch, recipe.learning_rate, recipe.seed),
                checkpoint=work / f"{stage.name}-{run}.pt",
                on_step=partial(_report_step, progress, stage, steps),
            )
    history = (*(previous.manifest.training if previous else ()), recipe.describe())
    return write_bundle(modules, out, preprocessing, version=recipe.version, history=history)


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]


def _report_step(progress: Progress, stage: Stage, steps: int, done: int, loss: float) -> None:
    progress(f"Training the {stage.name}", done, steps, f"loss {loss:.3f}")


def _use_one_thread() -> None:
    """Each core has a process already. This module's imports have loaded the libraries that it limits."""
    threadpool_limits(1)
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)


def _prepare_all(
    sources: Sequence[Source], folders: list[Path], preprocessing: Preprocessing, progress: Progress
) -> None:
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(mp_context=context, initializer=_use_one_thread) as pool:
        for source, folder in zip(sources, folders, strict=True):
            jobs = pool.map(partial(prepare, folder=folder, preprocessing=preprocessing), source.cases, chunksize=4)
            for done, _ in enumerate(jobs, 1):
                progress(f"Preparing {source.name}", done, len(source.cases), "")


def _sampler(
    stage: Stage, sources: Sequence[Source], folders: list[Path], preprocessing: Preprocessing
) -> PatchSampler:
    groups = [
        (source.weight, [Example.load(path) for path in paths])
        for source, folder in zip(sources, folders, strict=True)
        if (paths := sorted((folder / stage.name).glob("*.npz")))
    ]
    if not groups:
        raise ModelError("No training scan has a labelled mandible.")
    return PatchSampler(groups, stage.patch, preprocessing.intensity.air, stage.elastic_voxels, stage.anywhere_chance)


def write_bundle(
    modules: dict[Stage, UNet], out: Path, preprocessing: Preprocessing, *, version: str, history: tuple[str, ...]
) -> Bundle:
    out.mkdir(parents=True, exist_ok=True)
    networks = {
        stage.name: export_network(
            module, out / f"{stage.name}.onnx", input_shape=(stage.size,) * 3, outputs=stage.outputs
        )
        for stage, module in modules.items()
    }
    rng = np.random.default_rng(0)
    scan, targets = acquire(build_head(JawShape.load(), Patient(), rng), Protocol(), rng)
    jaw = bounds(targets[0] > 0.5, scan.lattice)
    assert jaw is not None
    boxes = {
        FINDER: jaw.at_least(FINDER.size * preprocessing.finder_spacing_mm),
        SEGMENTER: preprocessing.box_around(jaw),
    }
    write_reference(
        out / "reference.npz",
        {
            stage.name: (
                preprocessing.intensity.sample(scan, boxes[stage].lattice((stage.size,) * 3)),
                partial(_logits, module),
            )
            for stage, module in modules.items()
        },
    )
    manifest = Manifest(
        pipeline=PIPELINE,
        version=version,
        preprocessing=preprocessing,
        networks=networks,
        reference=StoredFile.of(out / "reference.npz"),
        training=history,
    )
    bundle = Bundle(out, manifest)
    bundle.save()
    (out / "MODEL_CARD.md").write_text(_CARD.format(version=version, runs="\n- ".join(history)), encoding="utf-8")
    return bundle


@torch.inference_mode()
def _logits(module: UNet, image: np.ndarray) -> np.ndarray:
    return np.asarray(module(torch.from_numpy(image)[None, None])[0])
