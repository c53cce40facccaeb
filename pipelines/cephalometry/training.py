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
from models.heatmap_net import HeatmapNet
from models.packaging import Trained, logits_of, write_bundle
from models.preprocessing_film import Film, FilmPreprocessing, standardised
from models.progress import Progress
from models.recipes import Run, scan_digest
from models.runtimes.base import Model
from models.training import DEVICE, Schedule, Task, on_device, train
from models.weights import load_network
from pipelines.cephalometry import tracing
from pipelines.cephalometry.atlas import compact, face_squares
from pipelines.cephalometry.augmentation import Atlas, FilmTask
from pipelines.cephalometry.average import average_film
from pipelines.cephalometry.calibration import calibrated, measure
from pipelines.cephalometry.datasets import LabelledFilm, Split, read_films, read_grey
from pipelines.cephalometry.decoys import patterns, views_of
from pipelines.cephalometry.heatmaps import NEGATIVE, OUTERMOST, look
from pipelines.cephalometry.landmarks import PIPELINE, SYMBOLS
from pipelines.cephalometry.teacher import Taught, Teacher
from pipelines.materials import Materials
from pipelines.upright import Upright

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
    films: Sequence[LabelledFilm]
    unseen: Sequence[LabelledFilm]  # only to calibrate the expected errors
    decoys: Sequence[np.ndarray]
    backbone: Path | None  # ResNet-18 weights as safetensors, to seed a new tracer
    teacher: Path | None = None  # DINOv2-small weights as safetensors


def train_on(materials: Materials, run: Run, progress: Progress) -> Bundle:
    if not materials.data:
        raise InputError("Give --data: cephalograms are not simulated.")
    films, unseen = ([film for each in materials.data for film in read_films(each, split)] for split in _SPLITS)
    decoys = [read_grey(path) for path in sorted(materials.decoys.glob("[!.]*"))] if materials.decoys else []
    rng = np.random.default_rng(run.seed)
    decoys += [view for volume in materials.unlabelled.values() for view in views_of(Upright(volume).scan, rng)]
    name = ", ".join(folder.resolve().name for folder in materials.data)
    if run.start_from and any(np.isnan(film.points).any() for film in films):
        model = materials.load(run.start_from)
        films = [_completed(film, model) for film in films]
    elif np.isnan([film.points for film in films]).all(0).any():
        raise InputError("Some landmarks are placed on no film. Use --from, whose model then places them.")
    return train_bundle(Material(name, films, unseen, decoys, materials.backbone, materials.teacher), run, progress)


def _completed(film: LabelledFilm, model: Model) -> LabelledFilm:
    """Landmarks that nobody placed are model-labelled, or the networks would forget them."""
    with model.runtime.active():
        traced = tracing.trace(film.pixels(), 1.0, model, True)
    if isinstance(traced, Declined):
        return film
    return replace(film, raters={"": np.where(np.isnan(film.points), traced.points, film.points)})


def train_bundle(material: Material, run: Run, progress: Progress) -> Bundle:
    previous = run.start_from
    preprocessing = previous.preprocessing(FilmPreprocessing) if previous else FilmPreprocessing()
    modules, scans = {}, [scan_digest(film.pixels()) for film in material.films]
    data = digest(scans, [film.points.tolist() for film in material.films], len(material.decoys), material.backbone)
    for stage, steps in ((FINDER, run.finder_steps), (TRACER, run.fine_steps)):
        modules[stage] = _starting_network(stage, run, material.backbone)
        task, shapes = task_for(stage, material, preprocessing)
        if steps:
            schedule = Schedule(steps, stage.batch * run.batch_factor, run.learning_rate, run.seed)
            lessons: Task = task
            if stage is TRACER and material.teacher:
                teacher = _pretrained(material.teacher, "DINOv2-small", partial(Teacher, outputs=len(SYMBOLS)))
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

    pixels, _, points = average_film()
    film = Film(pixels)
    boxes = {FINDER: film.square, TRACER: preprocessing.face_box(points[OUTERMOST, ::-1])}
    seeded = ", from an ImageNet ResNet-18" if material.backbone and not previous else ""
    seeded += ", taught by a DINOv2-small" if material.teacher else ""
    return write_bundle(
        {
            stage.name: Trained(module.cpu(), stage.outputs, standardised(*film.view(boxes[stage], stage.size))[None])
            for stage, module in modules.items()
        },
        run.out,
        pipeline=PIPELINE,
        version=run.version,
        preprocessing=preprocessing,
        run=run.describe("tracer", f"{material.name} ({len(scans)} films) and {len(material.decoys)} decoys{seeded}"),
        scans=scans,
        previous=previous,
    )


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


def task_for(stage: Stage, material: Material, preprocessing: FilmPreprocessing) -> tuple[FilmTask, np.ndarray]:
    """And the films' landmarks as (y, x) in face boxes."""
    images, shapes = face_squares(material.films, preprocessing, reach=stage.reach, size=stage.atlas_size)
    rng = np.random.default_rng(0)
    decoys = [
        compact(film, film.square.at_least(film.square.size * stage.reach / rng.uniform(1.1, 2)), stage.atlas_size)
        for film in map(Film, [*material.decoys, *patterns(12, rng)])
    ]
    films = Atlas(torch.from_numpy(images).to(DEVICE), on_device(2 * shapes[..., ::-1] - 1), stage.reach)
    others = Atlas(torch.from_numpy(np.array(decoys)).to(DEVICE), on_device(np.zeros((len(decoys), 1, 2))), stage.reach)
    return FilmTask(films, others, stage.size, stage is FINDER), shapes


def stages_of(modules: Mapping[Stage, nn.Module]) -> dict[str, tracing.Stage]:
    return {
        stage.name: partial(look, network=partial(logits_of, module.to(DEVICE).eval()), size=stage.size)
        for stage, module in modules.items()
    }
