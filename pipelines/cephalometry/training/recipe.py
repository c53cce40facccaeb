"""The recipe for the two cephalogram networks."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import nn

from dicom_io.errors import InputError
from dicom_io.findings import Declined
from models.bundle import Bundle
from models.digests import digest
from models.networks.heatmap import HeatmapNet
from models.networks.onnx import load_network
from models.preprocessing.radiograph import RadiographPreprocessing, Raster, standardised
from models.progress import Progress
from models.runtimes.base import Model
from models.training.loop import DEVICE, Schedule, Task, on_device, train
from models.training.packaging import Trained, logits_of, write_bundle
from models.training.run import Run, scan_digest
from pipelines.cephalometry import tracing
from pipelines.cephalometry.heatmaps import NEGATIVE, OUTERMOST, look
from pipelines.cephalometry.landmarks import PIPELINE, SYMBOLS
from pipelines.cephalometry.training.atlas import compact, face_squares
from pipelines.cephalometry.training.augmentation import Atlas, RadiographTask
from pipelines.cephalometry.training.calibration import calibrated, measure
from pipelines.cephalometry.training.datasets import LabelledCephalogram, Split, read_grey, read_radiographs
from pipelines.cephalometry.training.int8 import with_int8
from pipelines.cephalometry.training.negatives import patterns, views_of
from pipelines.cephalometry.training.teacher import Taught, Teacher
from pipelines.geometry.upright import Upright
from pipelines.simulator.cephalogram import average_cephalogram
from pipelines.training.inputs import Materials

USUAL_STEPS = (1500, 2000)

_SPLITS: tuple[Split, Split] = ("train", "validation")
T = TypeVar("T")


@dataclass(frozen=True)
class Stage:
    name: str
    widths: tuple[int, ...]
    size: int
    outputs: tuple[str, ...]
    batch: int
    reach: float  # of its atlas, in face boxes
    atlas_size: int


FINDER = Stage("finder", (32, 64, 96, 128), 256, (*SYMBOLS, NEGATIVE), 16, reach=2.6, atlas_size=448)
TRACER = Stage("tracer", (64, 128, 256, 320), 512, SYMBOLS, 8, reach=1.3, atlas_size=768)


@dataclass(frozen=True, eq=False)
class Material:
    name: str
    radiographs: Sequence[LabelledCephalogram]
    unseen: Sequence[LabelledCephalogram]  # only to calibrate the expected errors
    decoys: Sequence[np.ndarray]
    backbone: Path | None  # ResNet-18 weights as safetensors, to seed a new tracer
    teacher: Path | None = None  # DINOv2-small or -base weights as safetensors


def train_on(materials: Materials, run: Run, progress: Progress) -> Bundle:
    if not materials.data:
        raise InputError("Give --data: cephalograms are not simulated.")
    radiographs, unseen = (
        [radiograph for each in materials.data for radiograph in read_radiographs(each, split)] for split in _SPLITS
    )
    decoys = [read_grey(path) for path in sorted(materials.decoys.glob("[!.]*"))] if materials.decoys else []
    rng = np.random.default_rng(run.seed)
    decoys += [view for volume in materials.unlabelled.values() for view in views_of(Upright(volume).scan, rng)]
    name = ", ".join(folder.resolve().name for folder in materials.data)
    if run.start_from and any(np.isnan(radiograph.points).any() for radiograph in radiographs):
        model = materials.load(run.start_from)
        radiographs = [_completed(radiograph, model) for radiograph in radiographs]
    elif np.isnan([radiograph.points for radiograph in radiographs]).all(0).any():
        raise InputError("Some landmarks are placed on no image. Use --from, whose model then places them.")
    return train_bundle(
        Material(name, radiographs, unseen, decoys, materials.backbone, materials.teacher), run, progress
    )


def _completed(radiograph: LabelledCephalogram, model: Model) -> LabelledCephalogram:
    """Landmarks that nobody placed are model-labelled, or the networks would forget them."""
    with model.runtime.active():
        traced = tracing.trace(radiograph.pixels(), 1.0, model, True)
    if isinstance(traced, Declined):
        return radiograph
    return replace(radiograph, raters={"": np.where(np.isnan(radiograph.points), traced.points, radiograph.points)})


def train_bundle(material: Material, run: Run, progress: Progress) -> Bundle:
    previous = run.start_from
    preprocessing = previous.preprocessing(RadiographPreprocessing) if previous else RadiographPreprocessing()
    modules, scans = {}, [scan_digest(radiograph.pixels()) for radiograph in material.radiographs]
    data = digest(
        scans,
        [radiograph.points.tolist() for radiograph in material.radiographs],
        len(material.decoys),
        material.backbone,
    )
    for stage, steps in ((FINDER, run.finder_steps), (TRACER, run.fine_steps)):
        modules[stage] = _starting_network(stage, run, material.backbone)
        task, shapes = task_for(stage, material, preprocessing)
        if steps:
            schedule = Schedule(steps, stage.batch * run.batch_factor, run.learning_rate, run.seed)
            lessons: Task = task
            if stage is TRACER and material.teacher:
                teacher = _pretrained(material.teacher, "DINOv2-small or -base", partial(Teacher, outputs=len(SYMBOLS)))
                shorter = replace(schedule, steps=(steps + 1) // 2, learning_rate=run.learning_rate * 2 / 3)
                checkpoint = run.checkpoint("teacher", steps, data)
                train(teacher, task, shorter, checkpoint=checkpoint, name="teacher", progress=progress)
                lessons = Taught(task, teacher.to(DEVICE))
            checkpoint = run.checkpoint(stage.name, steps, (data, material.teacher))
            train(modules[stage], lessons, schedule, checkpoint=checkpoint, name=stage.name, progress=progress)
    if not previous:
        mean_shape = tuple(map(tuple, np.nanmean(shapes, 0).round(4).tolist()))
        preprocessing = preprocessing.model_copy(update={"mean_shape": mean_shape})
    preprocessing = calibrated(preprocessing, *measure(material.unseen, stages_of(modules), preprocessing))

    pixels, _, points = average_cephalogram()
    radiograph = Raster(pixels)
    boxes = {FINDER: radiograph.square, TRACER: preprocessing.face_box(points[OUTERMOST, ::-1])}
    seeded = ", from an ImageNet ResNet-18" if material.backbone and not previous else ""
    seeded += ", taught by a DINOv2" if material.teacher else ""
    bundle = write_bundle(
        {
            stage.name: Trained(
                module.cpu(), stage.outputs, standardised(*radiograph.view(boxes[stage], stage.size))[None]
            )
            for stage, module in modules.items()
        },
        run.out,
        pipeline=PIPELINE,
        version=run.version,
        preprocessing=preprocessing,
        run=run.describe("tracer", f"{material.name} ({len(scans)} images) and {len(material.decoys)} decoys{seeded}"),
        scans=scans,
        previous=previous,
    )
    return with_int8(bundle, material.radiographs, material.unseen)


def _starting_network(stage: Stage, run: Run, backbone: Path | None) -> nn.Module:
    if run.start_from:
        return load_network(run.start_from, run.start_from.manifest.networks[stage.name])
    torch.manual_seed(run.seed)
    network = HeatmapNet(widths=stage.widths, outputs=len(stage.outputs))
    if backbone and stage is TRACER:
        _pretrained(backbone, "ResNet-18", network.seed_encoder)
    return network


def _pretrained(path: Path, name: str, use: Callable[[dict[str, torch.Tensor]], T]) -> T:
    try:
        return use(load_file(path))
    except (OSError, SafetensorError, KeyError, RuntimeError) as error:
        raise InputError(f"{path} is not a {name} in the safetensors format: {error!r}") from error


def task_for(
    stage: Stage, material: Material, preprocessing: RadiographPreprocessing
) -> tuple[RadiographTask, np.ndarray]:
    """And the images' landmarks as (y, x) in face boxes."""
    images, shapes = face_squares(material.radiographs, preprocessing, reach=stage.reach, size=stage.atlas_size)
    rng = np.random.default_rng(0)
    decoys = [
        compact(
            radiograph,
            radiograph.square.at_least(radiograph.square.size * stage.reach / rng.uniform(1.1, 2)),
            stage.atlas_size,
        )
        for radiograph in map(Raster, [*material.decoys, *patterns(12, rng)])
    ]
    radiographs = Atlas(torch.from_numpy(images).to(DEVICE), on_device(2 * shapes[..., ::-1] - 1), stage.reach)
    others = Atlas(torch.from_numpy(np.array(decoys)).to(DEVICE), on_device(np.zeros((len(decoys), 1, 2))), stage.reach)
    return RadiographTask(radiographs, others, stage.size, stage is FINDER), shapes


def stages_of(modules: Mapping[Stage, nn.Module]) -> dict[str, tracing.Stage]:
    return {
        stage.name: partial(look, network=partial(logits_of, module.to(DEVICE).eval()), size=stage.size)
        for stage, module in modules.items()
    }
