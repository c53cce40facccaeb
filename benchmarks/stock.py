"""The baseline: the same weights and the same three objects, with each library used as its docs show."""

from pathlib import Path

import highdicom as hd
import numpy as np
import pydicom
import SimpleITK as sitk
import torch
import trimesh
from PIL import Image, ImageDraw
from pydicom.sr.codedict import codes
from skimage import measure, morphology, segmentation

from models.bundle import Bundle
from models.weights import load_network

COLOURS = {"Mandible": (255, 196, 92), "Lower tooth crowns": (110, 214, 255)}
PANEL = 420


class Stock:
    def __init__(self, bundle: Bundle) -> None:
        self.networks = {name: load_network(bundle, network) for name, network in bundle.manifest.networks.items()}

    def run(self, folder: Path, out: Path) -> None:
        reader = sitk.ImageSeriesReader()
        reader.SetFileNames(names := reader.GetGDCMSeriesFileNames(str(folder)))
        image = reader.Execute()
        labels = self.segment(image)
        picture = draw(sitk.GetArrayViewFromImage(image), labels, image.GetSpacing()[::-1])
        sources = [pydicom.dcmread(name, stop_before_pixels=True) for name in names]
        out.mkdir(exist_ok=True)
        for name, dataset in encode(sources, labels, float(np.prod(image.GetSpacing())), picture).items():
            dataset.save_as(out / f"{name}.dcm")

    @torch.inference_mode()
    def predict(
        self, name: str, image: sitk.Image, low: np.ndarray, high: np.ndarray, size: list[int]
    ) -> list[sitk.Image]:
        spacing = (high - low) / size
        grid = sitk.Resample(
            image,
            size,
            sitk.Transform(),
            sitk.sitkLinear,
            low + spacing / 2,
            spacing,
            image.GetDirection(),
            -1000,
            sitk.sitkFloat32,
        )
        values = torch.from_numpy(sitk.GetArrayFromImage(grid)).clamp(-1000, 3000).div(500).asinh()
        channels = [sitk.GetImageFromArray(p.numpy()) for p in self.networks[name](values[None, None])[0].sigmoid()]
        for channel in channels:
            channel.CopyInformation(grid)
        return channels

    def segment(self, image: sitk.Image) -> np.ndarray:
        size = np.ceil(np.multiply(image.GetSize(), image.GetSpacing()) / 48).astype(int) * 16
        origin = np.array(image.GetOrigin())
        (found,) = self.predict("finder", image, origin, origin + 3 * size, size.tolist())
        low, high = extent(sitk.RelabelComponent(sitk.ConnectedComponent(found > 0.4)) == 1)
        for _ in range(20):
            bone, crowns = self.predict("segmenter", image, low - 5, high + 5, [144] * 3)
            new_low, new_high = extent(bone + crowns > 0.5)
            if max((low - new_low).max(), (new_high - high).max()) < 2:
                break
            low, high = np.minimum(low, new_low), np.maximum(high, new_high)
        bone, crowns = (sitk.GetArrayFromImage(sitk.Resample(channel, image)) for channel in (bone, crowns))
        jaw = morphology.remove_small_objects(
            bone + crowns > 0.5, max_size=int(20 / np.prod(image.GetSpacing())), connectivity=3
        )
        return jaw.astype(np.uint8) + (jaw & (crowns > bone))


def extent(mask: sitk.Image) -> tuple[np.ndarray, np.ndarray]:
    shapes = sitk.LabelShapeStatisticsImageFilter()
    shapes.Execute(mask)
    start, size = np.reshape(shapes.GetBoundingBox(1), (2, 3))
    low, high = (mask.TransformContinuousIndexToPhysicalPoint((at - 0.5).tolist()) for at in (start, start + size))
    return np.array(low), np.array(high)


def draw(hu: np.ndarray, labels: np.ndarray, spacing: tuple[float, ...]) -> np.ndarray:
    page = Image.new("RGB", (3 * PANEL, 2 * PANEL))
    meshes = []
    for number in (1, 2):
        vertices, faces, _, _ = measure.marching_cubes(labels == number, 0.5, spacing=spacing)
        meshes.append(trimesh.smoothing.filter_taubin(trimesh.Trimesh(vertices[:, ::-1], faces)))
    for axis, index in enumerate((meshes[0].centroid[::-1] / spacing).astype(int)):
        plane = np.repeat(np.interp(hu.take(index, axis), (-400, 1800), (0, 255)).astype(np.uint8)[..., None], 3, 2)
        for number, colour in enumerate(COLOURS.values(), 1):
            plane[segmentation.find_boundaries(labels.take(index, axis) == number)] = colour
        page.paste(Image.fromarray(plane[::-1] if axis else plane).resize((PANEL, PANEL)), (axis * PANEL, 0))
    colours = np.concatenate(
        [np.tile(colour, (len(mesh.faces), 1)) for mesh, colour in zip(meshes, COLOURS.values(), strict=True)]
    )
    pen = ImageDraw.Draw(page)
    for column, turn in enumerate((0.55, -1.35)):
        mesh = trimesh.util.concatenate(meshes).apply_transform(
            trimesh.transformations.rotation_matrix(turn, (0, 0, 1))
        )
        corners = (mesh.triangles - mesh.bounds.mean(0))[..., [0, 2]] * [2.6, -2.6] + [
            (column + 0.5) * PANEL,
            1.5 * PANEL,
        ]
        shades = (colours * np.abs(mesh.face_normals[:, 1:2])).astype(int)
        facing = np.flatnonzero(mesh.face_normals[:, 1] < 0)
        for face in facing[np.argsort(-mesh.triangles_center[facing, 1])]:
            pen.polygon(corners[face].ravel().tolist(), tuple(shades[face]))
    return np.asarray(page)


def encode(
    sources: list[pydicom.Dataset], labels: np.ndarray, voxel_mm3: float, picture: np.ndarray
) -> dict[str, pydicom.Dataset]:
    def identifiers(number: int) -> dict:
        return {
            "series_instance_uid": hd.UID(),
            "series_number": number,
            "sop_instance_uid": hd.UID(),
            "instance_number": 1,
            "manufacturer": "stock",
        }

    algorithm = hd.AlgorithmIdentificationSequence("stock", codes.DCM.ArtificialIntelligence, "1")
    descriptions = [
        hd.seg.SegmentDescription(
            number, label, codes.SCT.AnatomicalStructure, codes.SCT.Mandible, "AUTOMATIC", algorithm
        )
        for number, label in enumerate(COLOURS, 1)
    ]
    seg = hd.seg.Segmentation(
        sources,
        labels,
        "BINARY",
        descriptions,
        manufacturer_model_name="stock",
        software_versions="1",
        device_serial_number="0",
        **identifiers(1),
    )
    groups = [
        hd.sr.VolumetricROIMeasurementsAndQualitativeEvaluations(
            tracking_identifier=hd.sr.TrackingIdentifier(hd.UID(), label),
            referenced_segment=hd.sr.ReferencedSegment.from_segmentation(seg, number),
            measurements=[
                hd.sr.Measurement(
                    codes.SCT.Volume, round(np.count_nonzero(labels == number) * voxel_mm3), codes.UCUM.CubicMillimeter
                )
            ],
        )
        for number, label in enumerate(COLOURS, 1)
    ]
    observer = hd.sr.ObserverContext(codes.DCM.Device, hd.sr.DeviceObserverIdentifyingAttributes(hd.UID()))
    content = hd.sr.MeasurementReport(
        hd.sr.ObservationContext(observer_device_context=observer), codes.LN.CTUnspecifiedBodyRegion, groups
    )
    return {
        "seg": seg,
        "sr": hd.sr.ComprehensiveSR([*sources, seg], content, **identifiers(2)),
        "sc": hd.sc.SCImage.from_ref_dataset(
            sources[0], picture, "RGB", 8, "PATIENT", patient_orientation=("L", "F"), **identifiers(3)
        ),
    }
