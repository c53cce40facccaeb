"""Two tiny nnU-Net models with random weights, and the labels that nnunetv2 2.8.1 itself gave with them.

To write tests/helpers/nnunet_golden/ again, where nnunetv2 is installed: python -m tests.helpers.nnunet
"""

import shutil
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import numpy as np
from scipy import ndimage

from models.arrays import HOST
from models.bundle import Bundle, Manifest, Network, StoredFile
from models.nnunet.importer.convert import Choices, import_model
from models.nnunet.structures import assign
from models.preprocessing.ct import Scan
from tests.helpers.remembered import made_once

GOLDEN = Path(__file__).with_name("nnunet_golden")
LABELS = ("background", "Upper Skull", "Mandible", "Upper Teeth", "Lower Teeth", "Mandibular canal")
KERNELS, STRIDES = [[1, 3, 3], [3, 3, 3], [3, 3, 3]], [[1, 1, 1], [2, 2, 2], [2, 2, 1]]


def _resampling(function, data, probabilities):
    return {
        f"resampling_fn_{of}{suffix}": value
        for of, options in (("data", data), ("seg", {**data, "is_seg": True}), ("probabilities", probabilities))
        for suffix, value in (("", function), ("_kwargs", {"force_separate_z": None, **options}))
    }


def _plans(transpose, reader, **configuration):
    seen = {"mean": 400.0, "std": 500.0, "percentile_00_5": -110.0, "percentile_99_5": 1500.0}
    shared = {"preprocessor_name": "DefaultPreprocessor", "patch_size": [16, 24, 20], "use_mask_for_norm": [False]}
    return {
        "dataset_name": "Dataset001_Tiny",
        "plans_name": "nnUNetPlans",
        "image_reader_writer": reader,
        "transpose_forward": transpose,
        "transpose_backward": np.argsort(transpose).tolist(),
        "foreground_intensity_properties_per_channel": {"0": seen},
        "configurations": {"base": shared | configuration, "3d_fullres": {"inherits_from": "base"}},
    }


PLANS = {
    "plain": _plans(
        [1, 0, 2],
        "SimpleITKIO",
        spacing=[0.45, 0.31, 0.45],
        normalization_schemes=["CTNormalization"],
        UNet_class_name="PlainConvUNet",
        UNet_base_num_features=4,
        unet_max_num_features=8,
        n_conv_per_stage_encoder=[2, 1, 1],
        n_conv_per_stage_decoder=[1, 2],
        num_pool_per_axis=[2, 2, 1],
        pool_op_kernel_sizes=STRIDES,
        conv_kernel_sizes=KERNELS,
        **_resampling("resample_data_or_seg_to_shape", {"order": 3, "order_z": 0}, {"order": 1, "order_z": 0}),
    ),
    "residual": _plans(
        [2, 0, 1],
        "SimpleITKIOWithReorient",
        spacing=[0.4, 0.5, 0.35],
        normalization_schemes=["ZScoreNormalization"],
        architecture={
            "network_class_name": "dynamic_network_architectures.architectures.unet.ResidualEncoderUNet",
            "arch_kwargs": {
                "n_stages": 3,
                "features_per_stage": [4, 6, 6],
                "conv_op": "torch.nn.modules.conv.Conv3d",
                "kernel_sizes": KERNELS,
                "strides": STRIDES,
                "n_blocks_per_stage": [1, 2, 1],
                "n_conv_per_stage_decoder": [1, 1],
                "conv_bias": True,
                "norm_op": "torch.nn.modules.instancenorm.InstanceNorm3d",
                "norm_op_kwargs": {"eps": 1e-5, "affine": True},
                "nonlin": "torch.nn.LeakyReLU",
                "nonlin_kwargs": {"inplace": True},
            },
            "_kw_requires_import": ["conv_op", "norm_op", "nonlin"],
        },
        **_resampling("resample_torch_fornnunet", {}, {}),
    ),
}
CHOICES = {"plain": Choices(folds=("0", "1")), "residual": Choices(mirror=True, tile_step=0.8)}
SCANS = {  # shape, and spacing in mm
    "fine": ((44, 51, 47), (0.3, 0.27, 0.25)),
    "thick slices": ((9, 40, 37), (1.3, 0.33, 0.36)),
    "smaller than a tile": ((17, 13, 30), (0.3, 0.4, 0.5)),
    "framed by zeros and air": ((30, 64, 28), (0.41, 0.5, 0.4)),
}


@cache
def imported_bundle(name):
    zipped, choices = GOLDEN / f"{name}.zip", CHOICES[name]
    return made_once(name, lambda folder: import_model(zipped, folder / name, pipeline="cbct", choices=choices))


def lattice_of(shape, spacing_mm):
    return tuple(np.arange(count) * step - 7.0 for count, step in zip(shape, spacing_mm, strict=True))


def blobs(name):
    shape, spacing_mm = SCANS[name]
    values = ndimage.gaussian_filter(np.random.RandomState(0).standard_normal(shape), 2)  # its stream is frozen
    voxels = (values / values.std() * 600 + 400).astype(np.int16)
    if name == "framed by zeros and air":
        voxels[:, 25:] = -1000
        voxels[:3] = voxels[:, :, -5:] = 0
    return Scan(voxels, lattice_of(shape, spacing_mm))


def painted_model(spacing_mm, *, labels=LABELS, tile=(32, 32, 32)):
    """Stands in for an imported model. Its scan is a label map at this spacing, with each value raised by 1."""
    nearest = {"order": 0, "coarse_axis_order": 0, "coarse_axis_apart": False}
    file = StoredFile(name="none", sha256="")
    preprocessing = {
        "kind": "nnU-Net",
        "directions": "SPL",
        "spacing_mm": spacing_mm,
        "normalisation": "none",
        "image_interpolation": nearest,
        "logit_interpolation": nearest | {"order": 1},
        "tile_step": 1,
        "mirror_axes": (),
        "structures": assign(labels[1:], {}),
    }
    networks = {"fold_0": Network(file=file, widths=(), input_shape=tile, outputs=labels)}
    manifest = Manifest(
        pipeline="cbct", version="painted", preprocessing=preprocessing, networks=networks, reference=file, training=()
    )
    values = np.arange(1, len(labels) + 1)[:, None, None, None]
    return SimpleNamespace(
        bundle=Bundle(Path(), manifest),
        runtime=SimpleNamespace(device=HOST),
        networks={"fold_0": lambda image: np.float32(8) * (image == values)},
    )


def write_golden():
    import torch

    from benchmarks import nnunet_stock as stock

    torch.manual_seed(0)
    dataset = {"channel_names": {"0": "CT"}, "labels": {name: value for value, name in enumerate(LABELS)}}
    expected = {}
    for name, plans in PLANS.items():
        choices = CHOICES[name]
        folds = [stock.build_network(plans, dataset) for _ in choices.folds or "0"]
        for parameter in (parameter for network in folds for parameter in network.parameters()):
            parameter.data = (parameter.data + 0.1 * torch.randn_like(parameter)).half().float()
        for network in folds:  # or one label would win everywhere
            tile = torch.tensor(blobs("fine").voxels[:16, :24, :20] - 400.0).float() / 600
            network.decoder.seg_layers[-1].bias.data -= network(tile[None, None]).mean((0, 2, 3, 4)).detach()
        with TemporaryDirectory() as top:
            folder = Path(top, plans["dataset_name"], "nnUNetTrainer__nnUNetPlans__3d_fullres")
            stock.write_results(folder, plans, dataset, folds)
            shutil.make_archive(GOLDEN / name, "zip", top)
            predictor = stock.load_predictor(folder, mirror=choices.mirror, tile_step=choices.tile_step)
        to_ras = (1, 2) if plans["image_reader_writer"].endswith("WithReorient") else ()
        for scan, (_, spacing_mm) in SCANS.items():
            labels = stock.predict_labels(predictor, np.flip(blobs(scan).voxels, to_ras), spacing_mm)
            expected[f"{name}, {scan}"] = np.flip(labels, to_ras)
    np.savez_compressed(GOLDEN / "labels.npz", **expected)


if __name__ == "__main__":
    write_golden()
