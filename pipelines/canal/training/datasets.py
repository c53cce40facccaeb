"""CBCT for training and evaluation, labelled with each voxel's share of (jaw, left canal, right canal)."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from models.preprocessing.ct import Scan
from models.training.examples import UNKNOWN
from pipelines.canal.training.sparse import drawn_line
from pipelines.mandible.training.datasets import read_shape, shape_split
from pipelines.simulator.cone_beam import FieldKind, SimulatedCbct, random_patient, simulate_with_teeth
from pipelines.simulator.dentition import LOWER_NUMBERS, Dentition
from pipelines.simulator.shapes import JawShape
from pipelines.training.cases import Case, Labelled, Source, Split, files_fingerprint

NOMINAL_MM = 0.3
MOST_MISSING = 6
_VOXELS_MM: dict[FieldKind, list[float]] = {
    "any": [0.6, 0.7, 0.8],
    "one canal": [0.25, *[NOMINAL_MM] * 4, 0.4, 0.5],
    "teeth": [0.25, *[NOMINAL_MM] * 3, 0.4],
    "ramus": [0.33, *[0.45] * 4],
}


@dataclass(frozen=True)
class CanalCase(Case):
    line: Callable[[np.ndarray], np.ndarray] | None = None  # its sparse label, given its targets
    is_dense: bool = True  # otherwise only the line may be trained on
    stages: tuple[str, ...] = ("finder", "segmenter")
    simulate: Callable[[], SimulatedCbct] | None = None  # the same scan with its teeth
    add_teeth: Callable[[Scan, np.ndarray], SimulatedCbct | None] | None = None  # to what `load` gives, from its labels

    @classmethod
    def simulated(cls, name: str, simulate: Callable[[], SimulatedCbct], stages: tuple[str, ...] = ()) -> "CanalCase":
        return cls(name, partial(_labelled, simulate), stages=stages, simulate=simulate)

    def load_with_teeth(self) -> tuple[Labelled, SimulatedCbct | None]:
        """What `load` gives, and the same with its teeth where they are known."""
        if self.simulate:
            mouth = self.simulate()
            return (mouth.scan, mouth.targets), mouth
        labelled = self.load()
        return labelled, self.add_teeth(*labelled) if self.add_teeth else None


def _labelled(simulate: Callable[[], SimulatedCbct]) -> Labelled:
    simulated = simulate()
    return simulated.scan, simulated.targets


def _patients(shapes: Path | None, split: Split) -> dict[str, tuple[Path, ...]]:
    return shape_split(shapes, split) if shapes else {"average": ()}


def simulated(
    shapes: Path | None, split: Split, *, per_shape: int, seed: int, dense_share: float | None = None
) -> Source:
    """Without `shapes`, from the average jaw. With `dense_share`, all get a sparse label and only some a dense one."""
    kinds: dict[FieldKind, tuple[str, ...]] = {"any": ("finder",), "one canal": ("segmenter",)}
    kinds = kinds if split == "train" else {"whole": ()}
    patients = _patients(shapes, split)
    cases: list[Case] = []
    for index, (patient, readings) in enumerate(patients.items()):
        for field, stages in kinds.items():
            for number in range(per_shape):
                key = (seed, zlib.crc32(f"{patient} {field}".encode()), number)
                case = CanalCase.simulated(
                    f"{patient}-{field}-{number}", partial(_simulate, readings, field, key), stages
                )
                if dense_share is not None and field == "one canal":
                    case = replace(case, line=partial(_drawn, key), is_dense=index < dense_share * len(patients))
                cases.append(case)
    fingerprint = f"cone beam {shapes and files_fingerprint(shapes)} {per_shape} {seed} {dense_share}"
    return Source("simulated CBCT", cases, real=False, weight=0.5, fingerprint=fingerprint)


def in_fields(
    name: str, shapes: Path | None, split: Split, fields: Sequence[FieldKind], *, seed: int, with_gaps: bool = False
) -> Source:
    """One scan of each shape for each of `fields`. `with_gaps` takes from one to MOST_MISSING teeth from each adult."""
    cases: list[Case] = []
    for patient, readings in _patients(shapes, split).items():
        for number, field in enumerate(fields):
            key = (seed, zlib.crc32(f"{name} {patient}".encode()), number)
            simulate = partial(_simulate, readings, field, key, with_gaps=with_gaps)
            cases.append(CanalCase.simulated(f"{patient}-{field}-{number}", simulate))
    fingerprint = f"{name} {shapes and files_fingerprint(shapes)} {fields} {seed}"
    return Source(name, cases, real=False, weight=1, fingerprint=fingerprint)


def _simulate(
    readings: tuple[Path, ...], field: FieldKind, seed: tuple[int, ...], *, with_gaps: bool = False
) -> SimulatedCbct:
    rng = np.random.default_rng(seed)
    shape = read_shape(readings) if readings else JawShape.load()
    patient, dentition = random_patient(rng), None
    if with_gaps:
        patient = replace(patient, size=max(patient.size, 0.9), tooth_loss=0.0)
        places = [number for number in LOWER_NUMBERS if number % 10 < 8]
        lost = rng.choice(places, rng.integers(1, MOST_MISSING + 1), replace=False).tolist()
        dentition = Dentition.random(patient, rng)
        dentition = replace(dentition, missing=dentition.missing | set(lost), sockets=frozenset(lost[::2]))
    voxel_mm = float(rng.choice(_VOXELS_MM.get(field, [NOMINAL_MM])))
    return simulate_with_teeth(shape, rng, field=field, voxel_mm=voxel_mm, patient=patient, dentition=dentition)


def _drawn(seed: tuple[int, ...], targets: np.ndarray) -> np.ndarray:
    return drawn_line(targets[1:], NOMINAL_MM, np.random.default_rng(seed))


def for_stage(source: Source, stage: str, *, weight: float) -> Source:
    cases: list[Case] = [case for case in source.cases if isinstance(case, CanalCase) and stage in case.stages]
    return replace(source, cases=cases, weight=weight, fingerprint=f"{source.fingerprint} {stage}")


def with_tooth_labels(source: Source) -> Source | None:
    cases: list[Case] = [case for case in source.cases if isinstance(case, CanalCase) and case.add_teeth]
    return replace(source, cases=cases, weight=1, fingerprint=f"{source.fingerprint} teeth") if cases else None


def from_ct(source: Source) -> Source:
    """Conventional CT shows the finder real skulls and spines, though its canals are unknown."""
    cases: list[Case] = [CanalCase(case.name, partial(_jaw_only, case), stages=("finder",)) for case in source.cases]
    return replace(source, cases=cases, weight=source.weight / 2)


def _jaw_only(case: Case) -> Labelled:
    scan, (bone, *_) = case.load()
    canal = np.where(bone != 0, np.float32(UNKNOWN), np.float32(0))
    return scan, np.stack([bone, canal, canal])
