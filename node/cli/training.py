"""`jawnode models train` and `evaluate`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from rich.markup import escape

from dicom_io.errors import InputError, JawnodeError
from node.cli.common import check_pipeline, print_table, problems, say
from pipelines.registry import PIPELINES, first_that_takes

if TYPE_CHECKING:
    from dicom_io.volume import Volume
    from models.bundle import Bundle
    from models.runtimes.base import Model
    from pipelines.training.inputs import Materials

_USUAL = first_that_takes("ct")

app = typer.Typer()

PipelineOption = Annotated[
    str | None, typer.Option(metavar="KIND", help=f"By default that of the bundle given, or else {_USUAL}.")
]
DataOption = Annotated[
    list[Path] | None, typer.Option("--data", metavar="DIR", help="A labelled data set. May be repeated.")
]
ShapesOption = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Mandible masks (.nrrd) to simulate heads from.")
]
UnlabelledOption = Annotated[
    list[Path] | None, typer.Option(metavar="DIR", help="A real head CT in DICOM, with no labels. May be repeated.")
]


@contextmanager
def _progress() -> Iterator[Callable[[str, int, int, str], None]]:
    """A bar on a terminal; elsewhere a line at every fiftieth, so that a log shows life too."""
    from rich.progress import MofNCompleteColumn, Progress, TextColumn

    columns = (*Progress.get_default_columns(), MofNCompleteColumn(), TextColumn("{task.fields[remark]}"))
    with Progress(*columns, console=problems, disable=not problems.is_terminal) as bars:
        tasks = {}

        def report(task: str, done: int, total: int, remark: str) -> None:
            if task not in tasks:
                tasks[task] = bars.add_task(escape(task), total=total, completed=done, remark="")
            bars.update(tasks[task], completed=done, remark=remark)
            if bars.disable and (done == total or done % max(total // 50, 10) == 0):
                problems.print(f"{task}: {done}/{total} {remark}", markup=False)

        yield report


def _on_best_runtime(bundle: "Bundle") -> "Model":
    from models.runtimes.selection import Models, candidates
    from node.config.settings import load_or_default

    kind, options = bundle.manifest.pipeline, candidates(gpu=0, engine_folder=load_or_default(None).engine_folder)
    return Models({kind: bundle}, options, lazy=True).load(kind)


def _only_volume(folder: Path) -> "Volume":
    from dicom_io.findings import Declined
    from dicom_io.reading.discovery import find_series
    from dicom_io.reading.volume.series import SeriesReader

    with TemporaryDirectory() as scratch:
        series = find_series([folder], Path(scratch)).series
        if len(series) != 1:
            raise InputError(f"{folder} must hold one series, not {len(series)}.")
        source = SeriesReader(series[0]).read()
    if isinstance(source, Declined):
        raise InputError(f"{folder}: {source.reason}")
    return source.volume


def _chosen(pipeline: str | None, folder: Path | None) -> tuple[str, "Bundle"]:
    """The pipeline, and the bundle in `folder` or else the shipped one."""
    from models.bundle import SHIPPED_BUNDLES, Bundle

    check_pipeline(pipeline)
    bundle = Bundle.open(folder or SHIPPED_BUNDLES / (pipeline or _USUAL))
    if pipeline not in (None, bundle.manifest.pipeline):
        raise JawnodeError(f"{folder} is a bundle for {bundle.manifest.pipeline}, not for {pipeline}.")
    return bundle.manifest.pipeline, bundle


def _module_of(kind: str, step: Literal["recipe", "validation"]) -> ModuleType:
    try:
        return PIPELINES[kind].training(step)
    except ModuleNotFoundError as error:
        raise JawnodeError(f'Training needs {error.name}: pip install ".[train]"') from error


def _materials(data: list[Path] | None, shapes: Path | None, scans: list[Path] | None, **more: Any) -> "Materials":
    from pipelines.training.inputs import Materials

    volumes = {folder.resolve().name: _only_volume(folder) for folder in scans or []}
    return Materials(data or [], shapes, volumes, _on_best_runtime, **more)


@app.command()
def train(
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the bundle is written.")],
    pipeline: PipelineOption = None,
    data: DataOption = None,
    shapes: ShapesOption = None,
    start_from: Annotated[
        str | None, typer.Option("--from", metavar="BUNDLE", help="A bundle to fine-tune, or 'shipped'.")
    ] = None,
    unlabelled: UnlabelledOption = None,
    finder_steps: Annotated[int | None, typer.Option(min=0, help="For the first stage.")] = None,
    fine_steps: Annotated[
        int | None, typer.Option("--segmenter-steps", "--tracer-steps", min=0, help="For the second stage.")
    ] = None,
    dentition_steps: Annotated[int | None, typer.Option(min=0, help="CBCT: for the teeth's network.")] = None,
    learning_rate: Annotated[float, typer.Option(min=0)] = 0.006,
    batch_factor: Annotated[int, typer.Option(min=1, help="Multiplies the batch size; 2 or 3 suits a GPU.")] = 1,
    per_shape: Annotated[int, typer.Option(min=1, help="Simulated scans for each shape.")] = 8,
    single_label: Annotated[bool, typer.Option("--single-label", help="CT: a network for each variant.")] = False,
    labels: Annotated[
        Literal["propagated", "dense", "circles"], typer.Option(help="CBCT: how sparse labels are used.")
    ] = "propagated",
    decoys: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Cephalograms: other pictures, to learn to skip.")
    ] = None,
    backbone: Annotated[Path | None, typer.Option(metavar="FILE", help="Cephalograms: ResNet-18 weights.")] = None,
    teacher: Annotated[Path | None, typer.Option(metavar="FILE", help="Cephalograms: DINOv2-small or -base.")] = None,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    version: Annotated[str | None, typer.Option(help="The bundle's version; by default today's date.")] = None,
    work: Annotated[
        Path | None, typer.Option(metavar="DIR", help="For examples and checkpoints; OUT.work by default.")
    ] = None,
) -> None:
    """Train a pipeline's networks. Run the same command again to resume."""
    from models.training.run import Run

    if not data and not shapes:
        raise JawnodeError("Give --data, --shapes or both.")
    kind, bundle = _chosen(pipeline, Path(start_from) if start_from not in (None, "shipped") else None)
    if bundle.manifest.imported:
        raise JawnodeError("An imported model cannot be trained here. Train it with nnU-Net, and import it again.")
    training = _module_of(kind, "recipe")
    run = Run(
        out,
        work or Path(f"{out.resolve()}.work"),
        version or date.today().isoformat(),
        training.USUAL_STEPS[0] if finder_steps is None else finder_steps,
        training.USUAL_STEPS[1] if fine_steps is None else fine_steps,
        learning_rate,
        seed,
        batch_factor,
        bundle if start_from else None,
        dentition_steps,
    )
    choices = {"per_shape": per_shape, "single_label": single_label, "labels": labels}
    materials = _materials(data, shapes, unlabelled, decoys=decoys, backbone=backbone, teacher=teacher, **choices)
    with _progress() as report:
        training.train_on(materials, run, report)
    say(f"Wrote {out}. Its results are held until `jawnode models evaluate --record` has measured it on real images.")


@app.command()
def evaluate(
    pipeline: PipelineOption = None,
    data: DataOption = None,
    shapes: ShapesOption = None,
    unlabelled: UnlabelledOption = None,
    bundle: Annotated[Path | None, typer.Option(metavar="DIR", help="By default the shipped one.")] = None,
    against: Annotated[Path | None, typer.Option(metavar="DIR", help="CT: a second bundle to compare with.")] = None,
    plots: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Cephalograms: for plots and the worst images.")
    ] = None,
    record: Annotated[bool, typer.Option("--record", help="Write the means into the bundle as its evidence.")] = False,
) -> None:
    """Score the whole pipeline on the images that training leaves out, and list the worst cases."""
    from pipelines.reviewed import began_as_model_output, without_force

    kind, opened = _chosen(pipeline, bundle)
    materials = _materials(data, shapes, unlabelled, other=against and _chosen(kind, against)[1], plots=plots)
    model = _on_best_runtime(opened)
    with _progress() as report, model.runtime.active():
        evaluations = list(_module_of(kind, "validation").validate(materials, model, report))
    if not evaluations:
        raise JawnodeError("Give --data, or for CT and CBCT --shapes.")
    is_model_labelled = any(map(began_as_model_output, data or ()))
    for evaluation in evaluations:
        evidence = [without_force(item) if is_model_labelled else item for item in evaluation.evidence]
        for dataset, images in {(item.dataset, item.images) for item in evidence}:
            say(f"{dataset} ({images} images), model {opened.identity}, {model.runtime.description}")
        for table in evaluation.tables:
            say(table.title)
            print_table(list(table.headings), table.rows)
            say()
        opened = opened.with_evidence(evidence)
    if is_model_labelled:
        say("Some labels began as a model's own output. They flatter it, so none of these scores can lift a hold.")
    if record:
        opened.save()
