"""Labelled CBCT as it is published: Maxillo's and ToothFairy's NumPy folders, and ToothFairy2's nnU-Net folder."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from dicom_io.errors import InputError
from models.preprocessing.ct import Scan
from models.training.examples import UNKNOWN
from pipelines.canal.training.datasets import NOMINAL_MM, CanalCase
from pipelines.canal.training.labelled_teeth import tooth_numbers, with_teeth
from pipelines.nifti_nrrd import read_scan
from pipelines.simulator.cone_beam import SimulatedCbct
from pipelines.training.cases import Case, Labelled, Source, Split, files_fingerprint

_KEPT_BACK = 5  # without a published split, every fifth scan with a dense label is for evaluation
_SPLITS = {"train": ("train", "synthetic", "syntetic"), "validation": ("test",)}  # both spellings are in use
_JAW = ("mandible", "lower jaw")
_BOTH_SIDES_MM = 45  # canal labels further apart than this show the whole arch


def read_dataset(folder: Path, split: Split) -> Source:
    cases = _nnunet_cases(folder, split) if (folder / "dataset.json").is_file() else _numpy_cases(folder, split)
    if not cases:
        raise InputError(
            f"{folder} holds no {split} scan: neither an nnU-Net dataset.json with labels, nor folders with a "
            "data.npy and a gt_alpha.npy."
        )
    return Source(folder.resolve().name, cases, real=True, weight=0.5, fingerprint=files_fingerprint(folder))


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise InputError(f"{path} must be a JSON table: {error}") from error


def _kept_back(names: Sequence[str], split: Split) -> list[str]:
    return [name for index, name in enumerate(names, 1) if (index % _KEPT_BACK == 0) == (split == "validation")]


def _numpy_cases(folder: Path, split: Split) -> list[Case]:
    """Maxillo keeps a patient's files in two folders of one name, under DENSE and SPARSE."""
    volumes, dense, sparse = (
        {path.parent.name: path for path in sorted(folder.rglob(f"{kind}.npy"))}
        for kind in ("data", "gt_alpha", "gt_sparse")
    )
    if listing := next(folder.rglob("splits.json"), None):
        splits = _read_json(listing)
        names = [name for key in _SPLITS[split] for name in splits.get(key, [])]
    else:
        names = _kept_back(sorted(dense), split) + sorted(sparse.keys() - dense.keys() if split == "train" else ())
    if missing := [name for name in names if name not in volumes or name not in dense | sparse]:
        raise InputError(f"{folder} has no data.npy, or no label, for {missing[0]}.")
    loads = {name: partial(_load_numpy, volumes[name], dense.get(name) or sparse[name]) for name in names}
    flips = _flips(list(loads.values()))
    return [
        CanalCase(
            name,
            partial(_standing, load, flips),
            line=partial(_load_line, sparse[name], flips) if name in sparse else None,
            is_dense=name in dense,
        )
        for name, load in loads.items()
        if name in dense or split == "train"
    ]


def _read_array(path: Path) -> np.ndarray:
    try:
        values: np.ndarray = np.load(path)
    except (OSError, ValueError, EOFError) as error:
        raise InputError(f"{path} is not a NumPy array: {error}") from error
    if values.ndim != 3:
        raise InputError(f"{path} is not a volume: its shape is {values.shape}.")
    return values


def _load_numpy(volume: Path, label: Path) -> Labelled:
    voxels = _read_array(volume).clip(-32768, 32767).astype(np.int16)
    scan = Scan(voxels, tuple(np.arange(count) * NOMINAL_MM for count in voxels.shape))
    return _labelled(scan, label, np.int8(UNKNOWN), _read_array(label) == 1)


def _load_line(path: Path, flips: tuple[int, ...], _targets: np.ndarray) -> np.ndarray:
    return np.flip(np.asarray(_read_array(path) == 1), flips)


def _nnunet_cases(folder: Path, split: Split) -> list[Case]:
    description = _read_json(folder / "dataset.json")
    labels = {str(name).lower().replace("_", " "): value for name, value in description.get("labels", {}).items()}
    if not any("canal" in name and "incisive" not in name for name in labels):
        raise InputError(f"{folder / 'dataset.json'} has no label named for a canal. It has: {', '.join(labels)}.")
    ending, has_test_labels = description.get("file_ending", ".nii.gz"), (folder / "labelsTs").is_dir()
    part = "Ts" if has_test_labels and split == "validation" else "Tr"
    names = [path.name.removesuffix(ending) for path in sorted((folder / f"labels{part}").glob(f"*{ending}"))]
    names = names if has_test_labels else _kept_back(names, split)
    maps = {name: folder / f"labels{part}/{name}{ending}" for name in names}
    loads = {
        name: partial(_load_images, folder / f"images{part}/{name}_0000{ending}", maps[name], labels) for name in names
    }
    flips = _flips(list(loads.values()))
    has_teeth = tooth_numbers(labels) and any(word in name for name in labels for word in _JAW)
    return [
        CanalCase(
            name,
            partial(_standing, load, flips),
            add_teeth=partial(_add_teeth, maps[name], labels, flips) if has_teeth else None,
        )
        for name, load in loads.items()
    ]


def _add_teeth(
    label: Path, labels: dict[str, int], flips: tuple[int, ...], scan: Scan, targets: np.ndarray
) -> SimulatedCbct | None:
    return with_teeth(scan, targets, np.flip(read_scan(label).voxels, flips), labels)


def _load_images(image: Path, label: Path, labels: dict[str, int]) -> Labelled:
    values = read_scan(label).voxels

    def named(*words: str) -> np.ndarray:
        return np.isin(values, [value for name, value in labels.items() if any(word in name for word in words)])

    canals = named("canal") & ~named("incisive", "lingual")
    bone = named(*_JAW)
    # Our jaw holds the roots but not the crowns, and a tooth's label holds both.
    jaw = np.where(bone | named("canal"), 1, -1 * named("lower", "implant")) if bone.any() else np.int8(UNKNOWN)
    left = canals & named("left")
    return _labelled(read_scan(image), label, jaw, canals, left if (canals & named("left", "right")).any() else None)


def _labelled(scan: Scan, label: Path, jaw: Any, canals: np.ndarray, left: np.ndarray | None = None) -> Labelled:
    """Where the labels name no side, the middle of the arch parts them."""
    if canals.shape != scan.voxels.shape:
        raise InputError(f"{label} is {canals.shape} voxels, but its image is {scan.voxels.shape}.")
    if left is None:
        across = scan.lattice[2][canals.any((0, 1))]
        is_whole = across.size and np.ptp(across) > _BOTH_SIDES_MM
        middle = (across.min() + across.max()) / 2 if is_whole else scan.lattice[2].mean()
        left = canals & (scan.lattice[2] > middle)
    return scan, np.stack(np.broadcast_arrays(jaw, left, canals & ~left), dtype=np.int8, casting="unsafe")


def _flips(loads: Sequence[Callable[[], Labelled]]) -> tuple[int, ...]:
    """NumPy files do not say how they lie, but a pair of canals does: they part as they run back and up.

    A set lies one way throughout. Once it has been turned over, only its labels can say which side is left.
    """
    for load in loads[:10]:
        scan, targets = load()
        z, y, x = (axis[index] for axis, index in zip(scan.lattice, np.nonzero(targets[1:].any(0)), strict=True))
        if x.size and np.ptp(x) > _BOTH_SIDES_MM:
            apart = np.abs(x - (x.min() + x.max()) / 2)
            flips = tuple(axis for axis, along in enumerate((z, y)) if np.corrcoef(apart, along)[0, 1] < 0)
            left, right = (canal.any((0, 1)).argmax() for canal in targets[1:])
            return (*flips, 2) if flips and left < right else flips
    return ()


def _standing(load: Callable[[], Labelled], flips: tuple[int, ...]) -> Labelled:
    scan, targets = load()
    return replace(scan, voxels=np.flip(scan.voxels, flips)), np.flip(targets, tuple(axis + 1 for axis in flips))
