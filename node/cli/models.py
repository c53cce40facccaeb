"""`jawnode models`: train, evaluate and prepare model bundles."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import date
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

import typer
from rich.markup import escape

from dicom_io.errors import InputError, JawnodeError
from node.cli.common import DEFAULT_CONFIG, ConfigOption, print_table, problems, say

if TYPE_CHECKING:
    from dicom_io.volume import Volume
    from models.bundle import Bundle
    from models.runtimes.selection import Models

app = typer.Typer(help="Train, evaluate and prepare models.", no_args_is_help=True)

DataOption = Annotated[
    list[Path] | None,
    typer.Option("--data", metavar="DIR", help="An nnU-Net-style folder, or OpenKBP. May be repeated."),
]
ShapesOption = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Mandible masks (.nrrd) to simulate heads from.")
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


def _on_best_runtime(bundle: "Bundle") -> "Models":
    from models.runtimes.selection import Models, candidates
    from node.config import load_or_default

    return Models(
        {bundle.manifest.pipeline: bundle}, candidates(gpu=0, engine_folder=load_or_default(None).engine_folder)
    )


def _only_volume(folder: Path) -> "Volume":
    from dicom_io.files import find_series
    from dicom_io.findings import Declined
    from dicom_io.reading import SeriesReader

    with TemporaryDirectory() as scratch:
        series = find_series([folder], Path(scratch)).series
        if len(series) != 1:
            raise InputError(f"{folder} must hold one series, not {len(series)}.")
        source = SeriesReader(series[0]).read()
    if isinstance(source, Declined):
        raise InputError(f"{folder}: {source.reason}")
    return source.volume


@app.command()
def train(
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the bundle is written.")],
    data: DataOption = None,
    shapes: ShapesOption = None,
    start_from: Annotated[
        str | None, typer.Option("--from", metavar="BUNDLE", help="A bundle to fine-tune, or 'shipped'.")
    ] = None,
    unlabelled: Annotated[
        list[Path] | None, typer.Option(metavar="DIR", help="A DICOM CT for --from to label.")
    ] = None,
    finder_steps: Annotated[int, typer.Option(min=0)] = 1500,
    segmenter_steps: Annotated[int, typer.Option(min=0)] = 6000,
    learning_rate: Annotated[float, typer.Option(min=0)] = 0.006,
    per_shape: Annotated[int, typer.Option(min=1, help="Simulated scans for each shape.")] = 8,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    version: Annotated[str | None, typer.Option(help="The bundle's version; by default today's date.")] = None,
    work: Annotated[
        Path | None, typer.Option(metavar="DIR", help="For examples and checkpoints; OUT.work by default.")
    ] = None,
) -> None:
    """Train the mandible networks. Run the same command again to resume."""
    from models.bundle import SHIPPED_BUNDLES, Bundle
    from pipelines.mandible import datasets, decoys
    from pipelines.mandible.labels import PIPELINE
    from pipelines.mandible.self_labelling import self_labelled

    try:
        from pipelines.mandible.training import Recipe, train_bundle
    except ModuleNotFoundError as error:
        raise JawnodeError(f'Training needs {error.name}: pip install ".[train]"') from error
    if not data and not shapes:
        raise JawnodeError("Give --data, --shapes or both.")
    previous = None
    if start_from:
        previous = Bundle.open(SHIPPED_BUNDLES / PIPELINE if start_from == "shipped" else Path(start_from))
    sources = [datasets.read_dataset(folder, "train") for folder in data or []]
    sources += [decoys.upper_parts(source, weight=0.12) for source in sources]
    if shapes:
        sources += [
            datasets.simulated(shapes, "train", per_shape=per_shape, seed=seed),
            decoys.limbs(6 * per_shape, seed=seed),
        ]
    for folder in unlabelled or []:
        if previous is None:
            raise JawnodeError("--unlabelled needs --from: that model makes the labels.")
        label = partial(self_labelled, folder.resolve().name, _only_volume(folder), seed=seed)
        sources += _on_best_runtime(previous).run(PIPELINE, label)[0]

    recipe = Recipe(
        sources, version or date.today().isoformat(), finder_steps, segmenter_steps, learning_rate, seed, previous
    )
    with _progress() as report:
        train_bundle(recipe, out=out, work=work or Path(f"{out.resolve()}.work"), progress=report)
    say(f"Wrote {out}. Its results are held until `jawnode models evaluate --record` has measured it on real scans.")


@app.command()
def evaluate(
    data: DataOption = None,
    shapes: ShapesOption = None,
    bundle: Annotated[Path | None, typer.Option(metavar="DIR", help="By default the shipped one.")] = None,
    record: Annotated[bool, typer.Option("--record", help="Write the means into the bundle as its evidence.")] = False,
) -> None:
    """Score the whole pipeline on the scans that training leaves out, case by case and overall."""
    from models.bundle import SHIPPED_BUNDLES, Bundle
    from pipelines.mandible import datasets
    from pipelines.mandible.evaluation import evaluate_case, summarise
    from pipelines.mandible.labels import PIPELINE

    sources = [datasets.read_dataset(folder, "validation") for folder in data or []]
    if shapes:
        sources.append(datasets.simulated(shapes, "validation", per_shape=4, seed=0))
    if not sources:
        raise JawnodeError("Give --data, --shapes or both.")
    opened = Bundle.open(bundle or SHIPPED_BUNDLES / PIPELINE)
    models = _on_best_runtime(opened)
    columns = {"dice": "Dice", "asd_mm": "ASD mm", "hd95_mm": "HD95 mm", "tooth_density_share": "Tooth-dense"}

    def cells(scores: dict[str, float]) -> list[str]:
        return [f"{scores[name]:.3f}" if name in scores else "" for name in columns]

    for source in sources:
        cases = []
        with _progress() as report:
            for case in source.cases:
                cases.append(models.run(PIPELINE, partial(evaluate_case, case))[0])
                report(f"Evaluating {source.name}", len(cases), len(source.cases), "")
        evidence = summarise(source, cases)
        images = "real" if source.real else "simulated"
        say(f"{source.name} ({images} images), model {opened.identity}, {models.description}")
        print_table(
            ["Case", "Output", *columns.values(), ""],
            [[case.name, label, *cells(scores), case.remark] for case in cases for label, scores in case.scores.items()]
            + [[f"Mean of {item.cases}", item.output, *cells(item.scores), ""] for item in evidence],
        )
        if record:
            opened = opened.with_evidence(evidence)
            opened.save()


@app.command("build-engines")
def build_engines(config: ConfigOption = DEFAULT_CONFIG) -> None:
    """Build and check the TensorRT engines now, so that the node starts without that wait."""
    from node.config import Runtime, load_or_default
    from node.logs import start_logging
    from node.pool import gpus_to_use
    from node.processing import load_models

    start_logging()
    settings = load_or_default(config, optional=config == DEFAULT_CONFIG)
    settings = settings.model_copy(update={"runtime": Runtime(use="tensorrt", gpus=settings.runtime.gpus)})
    for gpu in gpus_to_use(settings):
        say(f"GPU {gpu}: engines for {load_models(settings, gpu=gpu).description} are in {settings.engine_folder}")
