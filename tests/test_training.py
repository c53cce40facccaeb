import json

import numpy as np
import pytest
import SimpleITK as sitk
import torch

from models.augmentation import PatchSampler
from models.bundle import Bundle
from models.examples import UNKNOWN, Example
from models.training import Schedule, segmentation_loss, train
from models.unet import UNet
from models.weights import load_network
from pipelines.mandible.pipeline import unvalidated_outputs
from pipelines.scores import compare
from tests.support import jawnode


def ball_sampler():
    z, y, x = np.ogrid[:32, :32, :32]
    ball = ((z - 12) ** 2 + (y - 18) ** 2 + (x - 20) ** 2 < 49).astype(np.float32)
    return PatchSampler([(1, [Example.pack(ball, ball[None])])], size=16, air=0, elastic_voxels=1, anywhere_chance=0.2)


def test_augmentation_moves_image_and_target_together():
    images, targets = ball_sampler().batch(40, np.random.default_rng(0))
    assert 0.05 < targets.mean() < 0.5
    assert (images - targets).abs().max() < 0.17  # the change of density alone
    assert len({target.sum().item() for target in targets}) > 30


def test_unknown_voxels_teach_nothing():
    logits, targets = torch.zeros(1, 1, 2, 2, 2, requires_grad=True), torch.ones(1, 1, 2, 2, 2)
    targets[..., 0] = UNKNOWN
    segmentation_loss(logits, targets).backward()
    assert (logits.grad[..., 0] == 0).all()
    assert (logits.grad[..., 1] < 0).all()


def test_an_interrupted_run_learns_and_ends_as_an_unbroken_one(tmp_path, monkeypatch):
    monkeypatch.setattr("models.training._CHECKPOINT_SECONDS", 0)

    def run(checkpoint, stop_at=None):
        torch.manual_seed(0)
        network, losses = UNet(widths=(8, 8), outputs=1), []

        def on_step(done, loss):
            losses.append(loss)
            if done == stop_at:
                raise KeyboardInterrupt

        train(network, ball_sampler(), Schedule(60, 4, 0.05), checkpoint=tmp_path / checkpoint, on_step=on_step)
        return network.state_dict(), losses

    unbroken, losses = run("a.pt")
    assert np.mean(losses[-10:]) < np.mean(losses[:10]) / 2
    with pytest.raises(KeyboardInterrupt):
        run("b.pt", stop_at=25)
    resumed, rest = run("b.pt")
    assert len(rest) == 35
    torch.testing.assert_close(resumed, unbroken)


def test_surface_distances_of_a_known_shift():
    slab = np.zeros((30, 40, 40), bool)
    slab[10:20] = True
    scores = compare(np.roll(slab, 1, 0), slab, np.array([2.0, 1, 1]))
    assert (scores["dice"], scores["hd95_mm"]) == (0.9, 2)
    assert 1 < scores["asd_mm"] < 2
    assert compare(np.zeros_like(slab), slab, np.ones(3))["dice"] == 0


def test_a_site_fine_tunes_on_its_own_folder_and_evidence_lifts_the_hold(head, bundle, tmp_path):
    data = tmp_path / "Dataset001_Site"
    for split in ("Tr", "Ts"):
        for kind, name, values in (
            ("images", "case_0000", head.volume.voxels),
            ("labels", "case", 5 * head.bone + 2 * head.crowns),
        ):
            (data / f"{kind}{split}").mkdir(parents=True)
            image = sitk.GetImageFromArray(values.astype(np.int16))
            image.SetSpacing(head.volume.geometry.spacing_mm[::-1].tolist())
            sitk.WriteImage(sitk.DICOMOrient(image, "RAS"), data / f"{kind}{split}" / f"{name}.nii")
    labels = {"background": 0, "Lower_tooth_crowns": 2, "Mandible": 5}
    (data / "dataset.json").write_text(json.dumps({"labels": labels, "file_ending": ".nii"}), encoding="utf-8-sig")

    out = tmp_path / "bundle"
    jawnode(
        "models",
        "train",
        "--data",
        data,
        "--from",
        "shipped",
        "--finder-steps",
        0,
        "--segmenter-steps",
        2,
        "--out",
        out,
    )
    tuned = Bundle.open(out)
    for name, changed in (("finder", False), ("segmenter", True)):
        before, after = (load_network(each, each.manifest.networks[name]).head.weight for each in (bundle, tuned))
        assert torch.equal(before, after) != changed
    assert unvalidated_outputs(tuned) == ["Mandible", "Lower tooth crowns"]
    assert str(tmp_path).encode() not in (out / "segmenter.onnx").read_bytes()

    assert "HD95" in jawnode("models", "evaluate", "--data", data, "--bundle", out, "--record").stdout
    assert Bundle.open(out).manifest.evidence[0].scores["dice"] > 0.94
    assert unvalidated_outputs(Bundle.open(out)) == []
