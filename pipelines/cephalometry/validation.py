"""Which films `jawnode models evaluate` scores a cephalogram bundle on."""

from collections.abc import Iterator

from models.progress import Progress
from models.runtimes.base import Model
from pipelines.cephalometry.datasets import read_films
from pipelines.cephalometry.evaluation import evaluate
from pipelines.materials import Materials, Unseen
from pipelines.scorecard import Evaluation


def validate(materials: Materials, model: Model, progress: Progress) -> Iterator[Evaluation]:
    for folder in materials.data:
        films, known, name = read_films(folder, "validation"), Unseen(model.bundle), folder.resolve().name
        for film in films:
            known.check(film.name, film.pixels())
        yield evaluate(films, model, name, materials.plots and materials.plots / name, progress)
