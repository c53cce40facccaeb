"""The baseline's DICOM objects: highdicom's where it has the class, and the bare mesh in pydicom where it has not."""

import highdicom as hd
import numpy as np
import trimesh
from pydicom import Dataset, uid
from pydicom.sr.codedict import codes

MAKER = {"manufacturer_model_name": "stock", "software_versions": "1", "device_serial_number": "0"}


def identifiers() -> dict:
    uids = {"series_instance_uid": hd.UID(), "sop_instance_uid": hd.UID()}
    return {**uids, "series_number": 1, "instance_number": 1, "manufacturer": "stock"}


def in_series(labelled: dict) -> list[list[str]]:
    """The first two structures share their objects, and each variant has its own."""
    return [list(labelled)[:2], *([label] for label in list(labelled)[2:])]


def encode(
    sources: list[Dataset],
    masks: dict[str, np.ndarray],
    meshes: dict[str, trimesh.Trimesh],
    voxel_mm3: float,
    picture: np.ndarray,
) -> dict[str, Dataset]:
    series = in_series(masks)
    segs = [segmentation(sources, {label: masks[label] for label in labels}) for labels in series]
    series_reference = hd.sr.SourceSeriesForSegmentation(sources[0].SeriesInstanceUID)
    groups = [
        hd.sr.VolumetricROIMeasurementsAndQualitativeEvaluations(
            tracking_identifier=hd.sr.TrackingIdentifier(hd.UID(), label),
            referenced_segment=hd.sr.ReferencedSegment(
                seg.SOPClassUID, seg.SOPInstanceUID, number, source_series=series_reference
            ),
            measurements=[
                hd.sr.Measurement(
                    codes.SCT.Volume, round(np.count_nonzero(masks[label]) * voxel_mm3), codes.UCUM.CubicMillimeter
                )
            ],
        )
        for seg, labels in zip(segs, series, strict=True)
        for number, label in enumerate(labels, 1)
    ]
    observer = hd.sr.ObserverContext(codes.DCM.Device, hd.sr.DeviceObserverIdentifyingAttributes(hd.UID()))
    content = hd.sr.MeasurementReport(
        hd.sr.ObservationContext(observer_device_context=observer), codes.LN.CTUnspecifiedBodyRegion, groups
    )
    kinds = {
        "seg": segs,
        "sr": [hd.sr.ComprehensiveSR([*sources, *segs], content, **identifiers())],
        "sc": [capture(sources[0], picture, ("L", "F"))],
        "surface": [surfaces(sources[0], [meshes[label] for label in labels]) for labels in series],
        "stl": [encapsulated_stl(sources[0], mesh) for mesh in meshes.values()],
    }
    return {
        kind + f"-{number}" * (number > 1): dataset
        for kind, datasets in kinds.items()
        for number, dataset in enumerate(datasets, 1)
    }


def capture(source: Dataset, picture: np.ndarray, orientation: tuple[str, str]) -> Dataset:
    return hd.sc.SCImage.from_ref_dataset(
        source, picture, "RGB", 8, "PATIENT", patient_orientation=orientation, **identifiers()
    )


def segmentation(sources: list[Dataset], masks: dict[str, np.ndarray]) -> Dataset:
    algorithm = hd.AlgorithmIdentificationSequence("stock", codes.DCM.ArtificialIntelligence, "1")
    descriptions = [
        hd.seg.SegmentDescription(
            number, label, codes.SCT.AnatomicalStructure, codes.SCT.Mandible, "AUTOMATIC", algorithm
        )
        for number, label in enumerate(masks, 1)
    ]
    labels = sum(mask * np.uint8(number) for number, mask in enumerate(masks.values(), 1))
    return hd.seg.Segmentation(sources, labels, "BINARY", descriptions, **MAKER, **identifiers())


def bare(source: Dataset, sop_class: str, modality: str) -> Dataset:
    return hd.SOPClass(source.StudyInstanceUID, sop_class_uid=sop_class, modality=modality, **MAKER, **identifiers())


def surfaces(source: Dataset, meshes: list[trimesh.Trimesh]) -> Dataset:
    result = bare(source, uid.SurfaceSegmentationStorage, "SEG")
    result.SurfaceSequence = [Dataset() for _ in meshes]
    for surface, mesh in zip(result.SurfaceSequence, meshes, strict=True):
        points, primitives = Dataset(), Dataset()
        points.PointCoordinatesData = mesh.vertices.astype("<f4").tobytes()
        primitives.LongTrianglePointIndexList = (mesh.faces + 1).astype("<u4").tobytes()
        surface.SurfacePointsSequence, surface.SurfaceMeshPrimitivesSequence = [points], [primitives]
    return result


def encapsulated_stl(source: Dataset, mesh: trimesh.Trimesh) -> Dataset:
    result = bare(source, uid.EncapsulatedSTLStorage, "M3D")
    result.EncapsulatedDocument = mesh.export(file_type="stl")
    return result
