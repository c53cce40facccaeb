"""BINARY Segmentations on the source grid."""

import struct

import numpy as np
from pydicom import Dataset, uid
from pydicom.tag import Tag
from pydicom.valuerep import format_number_as_ds

from dicom_io.findings import Code, Findings, Segment
from dicom_io.reading.volume.frames import Frame
from dicom_io.reading.volume.source import Source
from dicom_io.writers import raw
from dicom_io.writers.context import Context
from dicom_io.writers.items import item, plain
from dicom_io.writers.segments import Series, algorithm, describe, lab_colour, new_object, series_of, source_images

_SOURCE_IMAGE = raw.element("SpatialLocationsPreserved", "YES") + raw.code_sequence(
    "PurposeOfReferenceCodeSequence", Code("121322", "DCM", "Source image for image processing operation")
)
_DERIVATION = raw.code_sequence("DerivationCodeSequence", Code("113076", "DCM", "Segmentation"))
_DIMENSIONS = {
    "ReferencedSegmentNumber": "SegmentIdentificationSequence",
    "ImagePositionPatient": "PlanePositionSequence",
}
_CONSTANTS = {
    "ImageType": ["DERIVED", "PRIMARY"], "SegmentationType": "BINARY", "SegmentsOverlap": "NO",
    "SamplesPerPixel": 1, "PhotometricInterpretation": "MONOCHROME2", "PresentationLUTShape": "IDENTITY",
    "BitsAllocated": 1, "BitsStored": 1, "HighBit": 0, "PixelRepresentation": 0,
    "ContentLabel": "JAWNODE", "ContentCreatorName": None,
}  # fmt: skip


def write_segs(findings: Findings, context: Context) -> list[Dataset]:
    """The anatomy first, then one for each planning shape."""
    return [_write(series, context) for series in series_of(findings)]


def _write(series: Series, context: Context) -> Dataset:
    geometry, first = context.source.volume.geometry, context.source.frames[0]
    # Each frame is a segment's number and a slice, from the last slice to the first.
    frames = [
        (number, index)
        for number, segment in enumerate(series.segments, 1)
        for index in reversed(range(geometry.shape[0]) if context.keeps_empty_frames else _slices_of(segment))
    ]
    slices = sorted({index for _, index in frames}, reverse=True)
    places = {index: place for place, index in enumerate(slices, 1)}
    step_mm = round(float(np.median(geometry.steps_mm[max(slices[-1] - 1, 0) : slices[0] + 1])), 6)
    organization = context.uid(f"seg {series.part}", "dimensions")

    seg = new_object(uid.SegmentationStorage, "SEG", "seg", context, part=series.part)
    seg.update(
        item(
            raw.as_element("SourceImageSequence", source_images(context)),
            raw.as_element(
                "PerFrameFunctionalGroupsSequence",
                raw.items(
                    _frame_groups(number, places[index], context.source.frames[index]) for number, index in frames
                ),
            ),
            **_CONSTANTS,
            Rows=first.size[0],
            Columns=first.size[1],
            NumberOfFrames=len(frames),
            ContentDescription=context.marking,
            LossyImageCompression="00",  # unless the source says otherwise
            SegmentSequence=[
                _describe(number, segment, series, context) for number, segment in enumerate(series.segments, 1)
            ],
            SharedFunctionalGroupsSequence=[_shared_groups(first, step_mm)],
            DimensionOrganizationSequence=[item(DimensionOrganizationUID=organization)],
            DimensionIndexSequence=[
                item(
                    DimensionOrganizationUID=organization, DimensionIndexPointer=Tag(by), FunctionalGroupPointer=Tag(at)
                )
                for by, at in _DIMENSIONS.items()
            ],
        )
    )
    seg.add_new("PixelData", "OB", _packed(frames, series.segments, context.source))
    return raw.keep_encoded(context.finish_image(seg, "seg", series.title, series.remarks, part=series.part))


def _slices_of(segment: Segment) -> list[int]:
    return [segment.window[0].start + int(index) for index in np.flatnonzero(segment.mask.any((1, 2)))]


def _describe(number: int, segment: Segment, series: Series, context: Context) -> Dataset:
    description = describe(number, segment, series, context)
    description.SegmentAlgorithmName = context.algorithm
    description.SegmentationAlgorithmIdentificationSequence = [algorithm(context)]
    description.RecommendedDisplayCIELabValue = lab_colour(segment)
    description.TrackingID, description.TrackingUID = plain(segment.label), context.uid("segment", segment.label)
    return description


def _decimals(values: np.ndarray) -> list[str]:
    return [format_number_as_ds(value) for value in values.tolist()]


def _shared_groups(frame: Frame, step_mm: float) -> Dataset:
    measures = item(PixelSpacing=_decimals(frame.pixel_spacing), SliceThickness=step_mm, SpacingBetweenSlices=step_mm)
    orientation = item(ImageOrientationPatient=_decimals(frame.orientation))
    return item(PixelMeasuresSequence=[measures], PlaneOrientationSequence=[orientation])


def _frame_groups(number: int, place: int, source: Frame) -> bytes:
    frame_number = b"" if source.index is None else raw.element("ReferencedFrameNumber", str(source.index + 1))
    image = raw.sequence("SourceImageSequence", raw.reference(source.header) + frame_number + _SOURCE_IMAGE)
    groups = {
        "DerivationImageSequence": image + _DERIVATION,
        "FrameContentSequence": raw.element("DimensionIndexValues", struct.pack("<II", number, place)),
        "PlanePositionSequence": raw.element("ImagePositionPatient", "\\".join(_decimals(source.position))),
        "SegmentIdentificationSequence": raw.element("ReferencedSegmentNumber", struct.pack("<H", number)),
    }
    return b"".join(map(raw.sequence, groups, groups.values()))


def _packed(frames: list[tuple[int, int]], segments: tuple[Segment, ...], source: Source) -> bytes:
    """Frames follow one another with no padding between their bits (PS3.5 8.1.1), so eight fill whole bytes."""
    parts, size = [], source.volume.geometry.shape[1:]
    for start in range(0, len(frames), 8):
        planes = np.zeros((len(eight := frames[start : start + 8]), *source.frames[0].size), bool)
        for plane, (number, index) in zip(planes, eight, strict=True):
            segment, frame = segments[number - 1], source.frames[index]
            if 0 <= (own := index - segment.window[0].start) < len(segment.mask):
                whole = plane if plane.shape == size else np.zeros(size, bool)  # unless the field of view moves
                whole[segment.window[1:]] = segment.mask[own]
                if whole is not plane:
                    plane[:] = whole[frame.window]
        parts.append(np.packbits(planes, bitorder="little").tobytes())
    return b"".join([*parts, bytes(sum(map(len, parts)) % 2)])
