"""A TID 1500 measurement report with one volume for each segment."""

import highdicom as hd
import numpy as np
from highdicom.sr import CodedConcept, RelationshipTypeValues
from pydicom import Dataset, uid
from scipy import ndimage

from dicom_io.findings import Findings, Segment
from dicom_io.writers.context import Context, derived_uid

_COMMENT = CodedConcept("121106", "DCM", "Comment")
_VOLUME = CodedConcept("118565006", "SCT", "Volume")
_CUBIC_MM = CodedConcept("mm3", "UCUM", "cubic millimeter")
_CT_PROCEDURE = CodedConcept("25045-6", "LN", "CT unspecified body region")


def _anchor(segment: Segment) -> tuple[int, int, int]:
    """The voxel deepest inside the segment, in the slice that holds most of it."""
    fullest = int(np.count_nonzero(segment.mask, (1, 2)).argmax())
    depth = ndimage.distance_transform_edt(segment.mask[fullest])
    row, column = np.unravel_index(depth.argmax(), depth.shape)
    slices, rows, columns = segment.window
    return slices.start + fullest, rows.start + int(row), columns.start + int(column)


def _comment(words: str) -> hd.sr.TextContentItem:
    return hd.sr.TextContentItem(_COMMENT, words, RelationshipTypeValues.CONTAINS)


def _group(
    number: int, segment: Segment, seg: Dataset, context: Context, notes: tuple[str, ...]
) -> hd.sr.VolumetricROIMeasurementsAndQualitativeEvaluations:
    index, row, column = _anchor(segment)
    image, frame = context.reference(index), context.source.frames[index].index
    point = hd.sr.CoordinatesForMeasurement(
        graphic_type=hd.sr.GraphicTypeValues.POINT,
        graphic_data=np.array([[column + 0.5, row + 0.5]]),
        source_image=hd.sr.SourceImageForRegion(
            image.SOPClassUID, image.SOPInstanceUID, referenced_frame_numbers=None if frame is None else [frame + 1]
        ),
    )
    group = hd.sr.VolumetricROIMeasurementsAndQualitativeEvaluations(
        tracking_identifier=hd.sr.TrackingIdentifier(
            uid=context.uid("segment", segment.label), identifier=segment.label
        ),
        referenced_segment=hd.sr.ReferencedSegment(
            seg.SOPClassUID,
            seg.SOPInstanceUID,
            number,
            source_series=hd.sr.SourceSeriesForSegmentation(image.SeriesInstanceUID),
        ),
        finding_type=CodedConcept(*segment.anatomy),
        algorithm_id=hd.sr.AlgorithmIdentification(context.algorithm, context.model_version, [context.runtime]),
    )
    # OHIF crashes on a measurement without coordinates. TID 1411 has no row for them, so highdicom
    # would not take this one; the template is extensible, and validators accept it.
    group[0].ContentSequence.extend(
        hd.sr.Measurement(_VOLUME, round(segment.volume_mm3), _CUBIC_MM, referenced_coordinates=[point])
    )
    # OHIF labels the point with these, and shows no other name.
    group[0].ContentSequence.extend(map(_comment, [segment.label, *notes]))
    return group


def write_report(findings: Findings, seg: Dataset, context: Context) -> Dataset:
    device = hd.sr.DeviceObserverIdentifyingAttributes(uid=derived_uid(context.algorithm), name=context.algorithm)
    content = hd.sr.MeasurementReport(
        observation_context=hd.sr.ObservationContext(
            observer_device_context=hd.sr.ObserverContext(CodedConcept("121007", "DCM", "Device"), device)
        ),
        procedure_reported=_CT_PROCEDURE,
        imaging_measurements=[
            _group(number, segment, seg, context, findings.caveats if number == 1 else ())
            for number, segment in enumerate(findings.segments, 1)
        ],
    )
    images = [context.reference(_anchor(segment)[0]) for segment in findings.segments]
    report = hd.sr.ComprehensiveSR(
        evidence=[*images, seg],
        content=content[0],
        is_complete=True,
        previous_versions=[_predecessor(context.replaces, images[0].StudyInstanceUID)] if context.replaces else None,
        **context.identifiers("sr"),
    )
    return context.finish(report, f"{findings.title} volumes")


def _predecessor(result_id: str, study_uid: str) -> Dataset:
    earlier = Dataset()
    earlier.StudyInstanceUID = study_uid
    earlier.SeriesInstanceUID = derived_uid(result_id, "sr", "series")
    earlier.SOPClassUID = uid.ComprehensiveSRStorage
    earlier.SOPInstanceUID = derived_uid(result_id, "sr", "instance")
    return earlier
