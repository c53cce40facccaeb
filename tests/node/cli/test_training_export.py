"""From a reviewer's decision to a training set, and back into `models evaluate`."""

import gzip
import json
import shutil
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
from typer.testing import CliRunner

from dicom_io.writers.ct import ct_images
from dicom_io.writers.dx import dx_image
from models.bundle import SHIPPED_BUNDLES, Bundle
from models.networks.onnx import load_network
from models.preprocessing.cbct import ConeBeamPreprocessing
from models.training.run import scan_digest
from node.cli import app
from node.operations import correction, details, review
from pipelines.canal.labels import LEFT
from pipelines.canal.pipeline import interpret
from pipelines.canal.teeth.outputs import NETWORK
from pipelines.canal.training import dentition, evaluation, public_datasets, recipe
from pipelines.cephalometry.landmarks import SYMBOLS
from pipelines.cephalometry.pipeline import unvalidated_outputs
from pipelines.cephalometry.training.datasets import read_radiographs
from pipelines.geometry.fields import centres
from pipelines.geometry.upright import as_volume
from pipelines.mandible.training import datasets, export
from pipelines.reviewed import Reviewed, ReviewedVolume
from tests.helpers import mouths
from tests.helpers.cephalograms import MM, PIXELS
from tests.helpers.common import repack, small_volume
from tests.helpers.in_process_node import Site
from tests.helpers.work import caller, receive, work_off

NAMED = {"PatientName": "Roe^Jane", "PatientBirthDate": "19710203", "StudyDate": "20260504"}


@pytest.fixture
def site(pacs, tmp_path):
    with Site(tmp_path, {"port": pacs.port, "objects": ["seg", "sr", "sc"]}).listening() as site:
        yield site


def latest(site, study):
    return details.study(caller(site), study).series[0].results[0]


def everything_in(folder):
    files = [path for path in folder.rglob("*") if path.is_file()]
    contents = [gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes() for path in files]
    return b"".join([*contents, *(bytes(path.relative_to(folder)) for path in files)])


def test_reviewed_canals_are_exported_without_names_and_with_their_origins(site, models, monkeypatch, tmp_path):
    mouths.use_mouth(monkeypatch)
    scans = [ct_images(mouths.usual()[0], SeriesDescription="CBCT", PatientID=f"ID-77{n}", **NAMED) for n in range(4)]
    for images in scans:
        receive(site, images)
    site.instances()[scans[1][-1].SOPInstanceUID].write_bytes(b"")  # it is analysed and reviewed without this slice
    work_off(site, models)
    who, out = caller(site), tmp_path / "sets"
    assert "There is no case to export" in site.studies("export-training", "--out", out)

    points = np.array(correction.draft(who, 1, latest(site, 1).id).handles["canals"]["left"]["points"])
    changes = {"canals": {"left": {"points": (points - [0, 0, 2]).tolist()}}, "teeth": {"37": 38}}
    correction.correct(who, 1, latest(site, 1).id, changes, seen="held")
    review.release(who, 2, [latest(site, 2).id])
    review.reject(who, 3, [latest(site, 3).id], "Wrong")
    work_off(site, models)
    said = site.studies("export-training", "--out", out)
    assert "1 for training and 1 for evaluation" in said and "still shows a face" in said
    assert "not an empty folder" in site.studies("export-training", "--out", out)
    exports = [[event for event in site.shown(study)["audit"] if event["name"] == "exported"] for study in range(1, 5)]
    assert list(map(len, exports)) == [1, 1, 0, 0]
    content, first = everything_in(out), scans[0][0]
    secrets = ("Roe^", "ID-77", "19710203", "20260504", "Ødegård", first.StudyInstanceUID, first.SOPInstanceUID)
    assert not [secret for secret in secrets if secret.encode() in content]

    origins = json.loads((out / "cbct/dataset.json").read_bytes())["label_origins"]
    corrected = [{label for label, origin in case.items() if "corrected" in origin} for case in origins.values()]
    assert corrected == [{LEFT, "Lower tooth 38"}, set()]
    heights = []
    for split in ("train", "validation"):
        scan, (jaw, left, right) = public_datasets.read_dataset(out / "cbct", split).cases[0].load()
        assert np.array_equal(scan.voxels, mouths.usual()[0].voxels[: -1 if split == "validation" else None])
        assert not right.any() and (jaw == 1).sum() > 1e4
        heights.append(np.median(centres(scan.lattice, np.nonzero(left))[:, 0]))
    assert heights[1] - heights[0] == pytest.approx(2, abs=0.5)
    assert_the_teeth_are_trained_and_evaluated_on(out / "cbct", monkeypatch)


def assert_the_teeth_are_trained_and_evaluated_on(data, monkeypatch):
    _, mouth = public_datasets.read_dataset(data, "train").cases[0].load_with_teeth()
    assert [tooth.number for tooth in mouth.teeth] == [34, 35, 38]
    kinds = dentition.example_of(mouth, ConeBeamPreprocessing()).targets[2:4]
    assert set(kinds[1][kinds[0] > 120] // 12) == {3, 4, 7}

    # On smaller patches, torch's bf16 gives the coarsest level gradients from memory that it has not set.
    monkeypatch.setattr(recipe, "DENTITION", replace(recipe.DENTITION, patches=(48, 48)))
    monkeypatch.setattr(recipe, "_DENTITION_FIELDS", ())  # so it learns from the export alone
    monkeypatch.setattr(recipe, "package", package := Mock())  # which is slow, and tested with the recipe
    monkeypatch.setattr(evaluation, "analyse", lambda volume, *_: interpret(mouths.usual()[1], volume))
    folder = shutil.copytree(SHIPPED_BUNDLES / "cbct", data.parent / "bundle")
    steps = ["--finder-steps=0", "--segmenter-steps=0", "--dentition-steps=2", f"--out={data.parent / 'tuned'}"]
    for words in (["train", *steps, f"--from={folder}"], ["evaluate", "--record", f"--bundle={folder}"]):
        assert CliRunner().invoke(app, ["models", *words, f"--data={data}"], catch_exceptions=False).exit_code == 0
    bundle, (_, _, tuned, *_, scans) = Bundle.open(folder), package.call_args.args
    assert not tuned.head.weight.equal(load_network(bundle, bundle.manifest.networks[NETWORK]).head.weight)
    assert scans == [scan_digest(mouth.scan.voxels)]
    (teeth,) = (it for it in bundle.manifest.evidence if (it.output, it.dataset) == ("Lower teeth", data.name))
    assert (teeth.images, teeth.scores["teeth"], teeth.scores["numbered_right"]) == ("real, model-labelled", 3, 1)


def test_reviewed_cephalograms_can_be_evaluated_on_but_lift_no_hold(site, models, tmp_path):
    out, who = tmp_path / "sets", caller(site)
    for number, burnt_in in enumerate(("NO", "NO", "YES"), 1):
        receive(site, [dx_image(PIXELS // number, MM, PatientID=f"ID-{number}", BurnedInAnnotation=burnt_in, **NAMED)])
        work_off(site, models)
        point = next(
            it for it in correction.tracing(who, number, latest(site, number).id).landmarks if it.symbol == "B"
        )
        correction.correct(who, number, latest(site, number).id, {"moved": {"B": (point.x + 5, point.y)}})
        work_off(site, models)
        if number == 2:
            moved = (point.x + 5, point.y)
    assert "Study 3 is left out: its header says that the pixels name" in site.studies("export-training", "--out", out)
    (image,) = read_radiographs(data := out / "lateral_ceph", "validation")
    assert image.points[SYMBOLS.index("B")] == pytest.approx(moved) and image.mm_per_px == pytest.approx(MM, rel=0.01)
    rows = (data / "landmarks.csv").read_text().splitlines()
    assert [row.split(",")[1] for row in rows if "corrected" in row] == ["B", "B"]

    bundle = Bundle.open(shutil.copytree(SHIPPED_BUNDLES / "lateral_ceph", tmp_path / "bundle"))
    replace(bundle, manifest=bundle.manifest.model_copy(update={"evidence": ()})).save()

    def is_held_after_evaluating():
        arguments = ["models", "evaluate", "--bundle", str(bundle.folder), "--data", str(data), "--record"]
        CliRunner().invoke(app, arguments, catch_exceptions=False)
        return bool(unvalidated_outputs(Bundle.open(bundle.folder)))

    assert is_held_after_evaluating()
    (data / "landmarks.csv").write_text("\n".join(row.rpartition(",")[0] for row in rows))
    assert not is_held_after_evaluating()


def test_a_flipped_ct_with_uneven_slices_keeps_its_labels_on_its_bone(tmp_path):
    volume = small_volume()
    is_bone = np.zeros(volume.voxels.shape, bool)
    is_bone[2:9, 3:10, 11:17] = True
    volume = repack(replace(volume, voxels=1000 * is_bone.astype(np.int16)), (0, 2, 1), (1,))
    kept = [0, 1, 2, 3, 4, 6, 8, 10]
    volume = replace(
        volume, voxels=volume.voxels[kept], geometry=replace(volume.geometry, positions=volume.geometry.positions[kept])
    )
    numbers = (volume.voxels > 500).astype(np.uint8) * 2
    export.add(
        ReviewedVolume(Reviewed("one", True, frozenset()), volume, ["Plate", "Mandible"], numbers, True), tmp_path
    )
    (case,) = datasets.read_dataset(tmp_path, "train").cases
    scan, (bone, crowns) = case.load()
    assert as_volume(scan).geometry.shape[0] == 11 and not case.is_whole and not crowns.any()
    assert bone.any() and (scan.voxels[bone == 1] >= 499).all() and (scan.voxels[bone == 0] <= 501).all()
