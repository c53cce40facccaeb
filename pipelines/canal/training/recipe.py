"""The recipe for the CBCT networks, with the paper's three ways of using labels."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import cycle, islice

import numpy as np
from scipy.special import expit
from torch import nn

from models.bundle import SHIPPED_BUNDLES, Bundle
from models.errors import ModelError
from models.preprocessing.cbct import ConeBeamPreprocessing
from models.progress import Progress
from models.resampling import Box, Lattice
from models.training.augmentation import PatchTask, vary_grey
from models.training.examples import TARGET_SCALE, Example
from models.training.loop import DEVICE
from models.training.packaging import Trained, logits_of, write_bundle
from models.training.run import Run
from pipelines.canal.labels import PIPELINE
from pipelines.canal.regions import positions
from pipelines.canal.teeth.outputs import NETWORK, OUTPUTS
from pipelines.canal.training import datasets, dentition
from pipelines.canal.training.examples import CIRCLES, DENSE, LINE, prepare
from pipelines.canal.training.public_datasets import read_dataset
from pipelines.mandible import labels as ct
from pipelines.mandible.training import negatives
from pipelines.mandible.training.pseudo_labels import self_labelled
from pipelines.simulator.cone_beam import FieldKind, simulate_cbct
from pipelines.simulator.shapes import JawShape
from pipelines.training.cases import Source
from pipelines.training.inputs import Labels, Materials
from pipelines.training.volumes import Groups, Prepared, Stage

USUAL_STEPS = (2000, 4000)

_AIR = ConeBeamPreprocessing().limits[0]
_patches = partial(PatchTask, air=_AIR, vary=vary_grey)
FINDER = Stage(
    "finder",
    widths=(16, 32, 64, 96),
    shape=(96, 144, 144),
    outputs=("jaw", "canal"),
    patches=(64, 96),
    batch=4,
    task=partial(_patches, elastic_voxels=1.5, anywhere_chance=0.4, cut_chance=0.25),
)
SEGMENTER = Stage(
    "segmenter",
    widths=(24, 48, 80, 112),
    shape=(80, 80, 80),
    outputs=("canal",),
    patches=(80, 80),
    batch=2,
    task=partial(_patches, elastic_voxels=1.5, anywhere_chance=0.12, with_position=True),
    inputs=4,
    keeps_statistics=True,
)
# It also sees the sparse line, and so only has to find the canal's walls.
_PROPAGATOR = replace(SEGMENTER, name="propagator", task=partial(SEGMENTER.task, hints=1), inputs=5)
DENTITION = dentition.DentitionStage(
    NETWORK,
    widths=(24, 48, 80, 112),
    shape=(128, 64, 80),
    outputs=OUTPUTS,
    patches=(64, 96),
    batch=3,
    task=dentition.DentitionTask.over,
)
_DENTITION_FIELDS: tuple[FieldKind, ...] = (
    "one canal",
    "teeth",
    "teeth",
    "ramus",
    "one canal",
    "teeth",
    "teeth",
    "teeth",
)


def train_on(materials: Materials, run: Run, progress: Progress) -> Bundle:
    sources = [read_dataset(folder, "train") for folder in materials.data]
    mouths = list(filter(None, map(datasets.with_tooth_labels, sources)))
    simulated = datasets.simulated(materials.shapes, "train", per_shape=materials.per_shape, seed=run.seed)
    if materials.shapes:
        sources += [simulated, datasets.from_ct(negatives.limbs(min(4 * materials.per_shape, 40), seed=run.seed))]
    elif run.finder_steps:  # most sets label no jaw, and the finder must not forget it
        sources.append(datasets.for_stage(simulated, "finder", weight=0.2))
    if materials.unlabelled:
        labeller = materials.load(Bundle.open(SHIPPED_BUNDLES / ct.PIPELINE))
        sources += map(datasets.from_ct, self_labelled(materials.unlabelled, labeller, seed=run.seed))
    if materials.shapes or mouths:  # labels seldom show an implant or a milk tooth, which it must not forget
        fields = list(islice(cycle(_DENTITION_FIELDS), materials.per_shape))
        made = datasets.in_fields("simulated mouths", materials.shapes, "train", fields, seed=run.seed)
        mouths.append(made if materials.shapes else replace(made, weight=0.3))
    elif run.dentition_steps:
        raise ModelError("The dentition network needs --shapes, or --data that labels the mandible and each tooth.")
    return train_bundle(sources, run, progress, labels=materials.labels, mouths=mouths)


def train_bundle(
    sources: Sequence[Source],
    run: Run,
    progress: Progress,
    *,
    labels: Labels = "propagated",
    mouths: Sequence[Source] = (),
) -> Bundle:
    """Where every scan has a dense label, there is nothing to propagate. `mouths` train the dentition network."""
    sources = sources if run.finder_steps or run.fine_steps else []
    previous = run.start_from
    preprocessing = previous.preprocessing(ConeBeamPreprocessing) if previous else ConeBeamPreprocessing()
    preparation = partial(prepare, preprocessing=preprocessing)
    prepared = Prepared.from_sources(sources, preparation, settings=preprocessing, work=run.work, progress=progress)
    finder, segmenter = FINDER.starting_network(run), SEGMENTER.starting_network(run)
    if run.finder_steps:
        groups = prepared.groups("finder")
        FINDER.fit(finder, groups, run, steps=run.finder_steps, data=prepared.identity, progress=progress)
    if run.fine_steps:
        labels = _train_segmenter(segmenter, prepared, labels, run, progress)
    description = run.describe("segmenter", f"{prepared}; {labels} labels") if sources else ""
    scans = prepared.real_scans
    teeth = DENTITION.starting_network(run) if previous and NETWORK in previous.manifest.networks else None
    if mouths and (steps := run.fine_steps if run.dentition_steps is None else run.dentition_steps):
        preparation = partial(dentition.prepare, preprocessing=preprocessing)
        own = Prepared.from_sources(mouths, preparation, settings=preprocessing, work=run.work, progress=progress)
        teeth = DENTITION.starting_network(run)
        DENTITION.fit(teeth, own.groups(NETWORK), run, steps=steps, data=own.identity, progress=progress)
        description += f"; {steps} dentition steps at rate {run.learning_rate}, seed {run.seed}, on {own}"
        scans = sorted({*scans, *own.real_scans})
    return package(finder, segmenter, teeth, run, preprocessing, description.lstrip("; "), scans)


def package(
    finder: nn.Module,
    segmenter: nn.Module,
    teeth: nn.Module | None,
    run: Run,
    preprocessing: ConeBeamPreprocessing,
    description: str,
    scans: Sequence[str],
) -> Bundle:
    scan, targets = simulate_cbct(JawShape.load(), np.random.default_rng(0), field="whole", voxel_mm=0.8)
    whole, canal = Box.covering(scan.lattice), np.argwhere(targets[1] > 0.5)
    middle = whole.low + canal[len(canal) // 2] * scan.spacing_mm

    def sample(stage: Stage, spacing_mm: float) -> tuple[np.ndarray, Lattice]:
        lattice = Box(middle, middle).at_least(np.array(stage.shape) * spacing_mm).lattice(stage.shape)
        return preprocessing.sample(scan, lattice, preprocessing.levels(scan, whole)), lattice

    patch, fine = sample(SEGMENTER, preprocessing.spacing_mm)
    trained = {
        "finder": Trained(finder, FINDER.outputs, sample(FINDER, preprocessing.finder_spacing_mm)[0][None]),
        "segmenter": Trained(segmenter, SEGMENTER.outputs, _with_positions([patch], fine, whole)),
    }
    if teeth:
        trained[NETWORK] = Trained(teeth, OUTPUTS, sample(DENTITION, preprocessing.dentition_spacing_mm)[0][None])
    return write_bundle(
        trained,
        run.out,
        pipeline=PIPELINE,
        version=run.version,
        preprocessing=preprocessing,
        run=description,
        scans=scans,
        previous=run.start_from,
    )


def _train_segmenter(network: nn.Module, prepared: Prepared, labels: Labels, run: Run, progress: Progress) -> Labels:
    groups = prepared.groups("segmenter")

    def fit(stage: Stage, module: nn.Module, examples: Groups, phase: str) -> None:
        stage.fit(
            module, examples, run, steps=run.fine_steps, data=(prepared.identity, labels, phase), progress=progress
        )

    def having(*channels: int, lacking: int | None = None) -> Groups:
        def suits(example: Example) -> bool:
            has = example.targets.max((1, 2, 3)) > 0
            return bool(has[list(channels)].all()) and (lacking is None or not has[lacking])

        return [
            (weight, [item.with_channels(list(channels)) for item in filter(suits, group)]) for weight, group in groups
        ]

    if labels == "circles":
        fit(SEGMENTER, network, having(CIRCLES), "circles")
        return labels
    sparse = having(LINE, lacking=DENSE)
    if propagates := labels == "propagated" and any(group for _, group in sparse):
        propagator = _PROPAGATOR.starting_network(replace(run, start_from=None))
        fit(_PROPAGATOR, propagator, having(DENSE, LINE), "propagation")
        propagator.to(DEVICE).eval()
        made = [(weight, [_propagated(example, propagator) for example in group]) for weight, group in sparse]
        fit(SEGMENTER, network, made, "pre-training")
        run = replace(run, learning_rate=run.learning_rate / 4)
    fit(SEGMENTER, network, having(DENSE), "dense")
    return "propagated" if propagates else "dense"


def _propagated(example: Example, propagator: nn.Module) -> Example:
    shape = example.image.shape
    margins = [(0, -count % 2 ** len(_PROPAGATOR.widths)) for count in shape]
    image, line = np.pad(example.image, margins, constant_values=_AIR), np.pad(example.targets[0], margins)
    lattice = tuple(np.arange(count) + 0.5 for count in image.shape)
    inputs = _with_positions([image, line / TARGET_SCALE], lattice, Box(np.zeros(3), np.array(shape)))
    return Example.pack(example.image, expit(logits_of(propagator, inputs)[:, : shape[0], : shape[1], : shape[2]]))


def _with_positions(channels: list[np.ndarray], lattice: Lattice, region: Box) -> np.ndarray:
    return np.stack(np.broadcast_arrays(*channels, *positions(lattice, region)), dtype=np.float32)
