import json
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import SimpleITK as sitk

from dicom_io.errors import InputError
from models.training.run import Run
from pipelines.canal.pipeline import unvalidated_outputs
from pipelines.canal.regions import canal_regions
from pipelines.canal.segmentation import _RIM_VOXELS, _corner_for
from pipelines.canal.teeth.outputs import NETWORK, OUTPUTS
from pipelines.canal.training import recipe
from pipelines.canal.training.datasets import CanalCase
from pipelines.canal.training.public_datasets import read_dataset
from pipelines.canal.training.sparse import drawn_line, expand_circles
from pipelines.simulator.cone_beam import simulate_with_teeth
from pipelines.simulator.shapes import JawShape
from pipelines.training.cases import Source

SHAPE = (40, 60, 200)
LATTICE = tuple(np.arange(count) * 0.3 for count in SHAPE)


@pytest.fixture(scope="module")
def arch():
    """Two canals that part as they run back and up: their lines (right, left), and their tubes."""
    lines = np.zeros((2, *SHAPE), bool)
    along = np.arange(10, 50)
    for line, side in zip(lines, (-1, 1), strict=True):
        line[along // 2 + 5, along, 100 + side * (60 + along // 2)] = True
    return lines, np.array([expand_circles(line, LATTICE) > 0.5 for line in lines])


def write_maxillo(folder, arch, flips=()):
    lines, tubes = arch
    for number in (1, 2, 3):
        image = np.random.default_rng(number).normal(800, 50, SHAPE) - 700 * tubes.any(0)
        files = {"SPARSE": {"data": image, "gt_sparse": lines.any(0)}}
        files |= {"DENSE": {"data": image, "gt_alpha": tubes.any(0)}} if number != 2 else {}
        for part, arrays in files.items():
            (folder / part / f"P{number}").mkdir(parents=True)
            for name, values in arrays.items():
                np.save(folder / part / f"P{number}" / name, np.flip(values, flips).astype(np.int16))
    (folder / "splits.json").write_text(json.dumps({"train": ["P1"], "synthetic": ["P2"], "val": [], "test": ["P3"]}))


def test_circles_are_three_millimetres_across_at_any_voxel_size():
    for pitch in (0.15, 0.3, 0.4):
        line = np.zeros((41, 20, 41), bool)
        line[20, :, 20] = True
        shares = expand_circles(line, tuple(np.arange(count) * pitch for count in line.shape))
        assert 2 * np.sqrt(shares[:, 10].sum() * pitch**2 / np.pi) == pytest.approx(3, abs=0.05)


def test_a_simulated_line_stays_near_its_canal(arch):
    line = drawn_line(arch[1], 0.3, np.random.default_rng(0))
    assert line.sum() > 70
    assert arch[1].any(0)[line].mean() > 0.7


@pytest.mark.parametrize("flips", [(), (0,), (0, 1)])
def test_maxillo_is_stood_upright_by_its_canals(arch, tmp_path, flips):
    write_maxillo(tmp_path, arch, flips)
    dense, sparse = read_dataset(tmp_path, "train").cases
    scan, (jaw, left, right) = dense.load()
    assert (dense.is_dense, sparse.is_dense) == (True, False)
    assert (jaw < 0).all()
    assert np.array_equal([right, left], arch[1])
    assert scan.voxels[left > 0].mean() < 150
    assert np.array_equal(sparse.line(None), arch[0].any(0))
    assert [case.name for case in read_dataset(tmp_path, "validation").cases] == ["P3"]


def test_a_split_that_names_a_missing_patient_is_an_error(arch, tmp_path):
    write_maxillo(tmp_path, arch)
    (tmp_path / "splits.json").write_text('{"train": ["P9"]}')
    with pytest.raises(InputError, match="P9"):
        read_dataset(tmp_path, "train")


def test_toothfairy2_keeps_its_sides_when_it_lies_on_its_head(arch, tmp_path):
    values = np.where(arch[1][0], 4, np.where(arch[1][1], 3, 1)).astype(np.uint8)
    values[-1] = 31
    labels = {"Lower Jawbone": 1, "Left Inferior Alveolar Canal": 3, "Right Inferior Alveolar Canal": 4}
    labels["Lower Left Central Incisor"] = 31
    (tmp_path / "dataset.json").write_text(json.dumps({"labels": labels, "file_ending": ".mha"}))
    image = sitk.GetImageFromArray(np.flip(values, (0, 2)))
    image.SetSpacing([0.3] * 3)
    for folder, ending in (("imagesTr", "_0000.mha"), ("labelsTr", ".mha")):
        (tmp_path / folder).mkdir()
        for number in range(5):
            sitk.WriteImage(image, tmp_path / folder / f"P_{number}{ending}")
    assert len(read_dataset(tmp_path, "train").cases) == 4
    (case,) = read_dataset(tmp_path, "validation").cases
    jaw, left, right = case.load()[1]
    assert np.array_equal([right, left], arch[1])
    assert (jaw[:-1] == 1).all()
    assert (jaw[-1] < 0).all()


def test_regions_never_overlap_and_each_patch_makes_headway():
    rng = np.random.default_rng(0)
    for _ in range(20):
        rough = np.zeros((60, 60, 60), bool)
        for z, y, x in rng.integers(0, 57, (6, 3)):
            rough[z : z + 2, y : y + 2, x : x + 2] = True
        regions = canal_regions(rough, (np.arange(60.0),) * 3, 6)
        assert sum(len(points) for _, points in regions) == rough.sum()
        covered = np.zeros(rough.shape, int)
        for box, _ in regions:
            covered[box.padded(-0.01).window((np.arange(60.0),) * 3)] += 1
        assert covered.max() == 1

        wanted = rng.integers(0, 300, (50, 3))
        foremost = wanted[wanted[:, 1].argmin()] - _corner_for(wanted, np.full(3, 80))
        assert ((foremost >= _RIM_VOXELS) & (foremost < 80 - _RIM_VOXELS)).all()


def test_sparse_labels_are_propagated_then_pre_trained_on_then_refined(arch, tmp_path, monkeypatch):
    write_maxillo(tmp_path / "Maxillo", arch)
    for name in ("FINDER", "SEGMENTER", "_PROPAGATOR", "DENTITION"):
        small = replace(getattr(recipe, name), widths=(4, 4), shape=(16, 16, 16), patches=(16, 16), batch=2)
        monkeypatch.setattr(recipe, name, small)
    simulate = partial(simulate_with_teeth, JawShape.load(), np.random.default_rng(0), field="teeth", voxel_mm=0.9)
    phases = []
    bundle = recipe.train_bundle(
        [read_dataset(tmp_path / "Maxillo", "train")],
        Run(tmp_path / "bundle", tmp_path / "work", "1", 1, 2, 0.01),
        lambda task, *_: phases.append(task),
        mouths=[Source("mouths", [CanalCase.simulated("one", simulate)], real=False, weight=1, fingerprint="one")],
    )
    stages = [phase.removeprefix("Training the ") for phase in phases if phase.startswith("Training")]
    assert stages == ["finder", "propagator", "segmenter", "segmenter", NETWORK]
    assert bundle.manifest.networks[NETWORK].outputs == OUTPUTS
    assert "propagated labels" in bundle.manifest.training[0]
    assert len(bundle.manifest.trained_on) == 2
    assert len(unvalidated_outputs(bundle)) >= 2
