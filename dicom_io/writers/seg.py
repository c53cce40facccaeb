"""A BINARY Segmentation on the source grid, with empty frames left out."""

import highdicom as hd
import numpy as np
from pydicom import Dataset

from dicom_io.findings import Findings, Segment
from dicom_io.writers.context import UNVERIFIED, Context

_ANATOMICAL_STRUCTURE = hd.sr.CodedConcept("91723000", "SCT", "Anatomical Structure")
_ARTIFICIAL_INTELLIGENCE = hd.sr.CodedConcept("123110", "DCM", "Artificial Intelligence")


def _describe(number: int, segment: Segment, context: Context) -> hd.seg.SegmentDescription:
    return hd.seg.SegmentDescription(
        segment_number=number,
        segment_label=segment.label,
        segmented_property_category=_ANATOMICAL_STRUCTURE,
        segmented_property_type=hd.sr.CodedConcept(*segment.anatomy),
        algorithm_type=hd.seg.SegmentAlgorithmTypeValues.AUTOMATIC,
        algorithm_identification=hd.AlgorithmIdentificationSequence(
            name=context.algorithm, family=_ARTIFICIAL_INTELLIGENCE, version=context.model_version
        ),
        tracking_id=segment.label,
        tracking_uid=context.uid("segment", segment.label),
        display_color=hd.color.CIELabColor.from_rgb(*segment.colour),
    )


def write_seg(findings: Findings, context: Context) -> Dataset:
    frames, geometry = context.source.frames, context.source.volume.geometry
    first = min(segment.window[0].start for segment in findings.segments)
    last = max(segment.window[0].stop for segment in findings.segments)
    # highdicom's time grows with the slices that it is given, so it is given only those near the anatomy.
    labels = np.zeros((last - first, geometry.rows, geometry.columns), np.uint8)
    for number, segment in enumerate(findings.segments, 1):
        slices, *in_plane = segment.window
        labels[(slice(slices.start - first, slices.stop - first), *in_plane)][segment.mask] = number

    if frames[first].index is None:
        sources = [context.reference(index) for index in range(first, last)]
    else:  # a multi-frame source is matched frame for frame, in its stored order
        sources = [context.reference(first)]
        stored = np.zeros((int(sources[0].NumberOfFrames), *labels.shape[1:]), np.uint8)
        stored[[frame.index or 0 for frame in frames[first:last]]] = labels
        labels = stored

    step_mm = round(float(np.median(geometry.steps_mm[first : last - 1])), 6)
    seg = hd.seg.Segmentation(
        source_images=sources,
        pixel_array=labels,
        segmentation_type=hd.seg.SegmentationTypeValues.BINARY,
        segment_descriptions=[
            _describe(number, segment, context) for number, segment in enumerate(findings.segments, 1)
        ],
        pixel_measures=hd.PixelMeasuresSequence(
            pixel_spacing=(geometry.row_spacing_mm, geometry.column_spacing_mm),
            slice_thickness=step_mm,
            spacing_between_slices=step_mm,
        ),
        content_label="JAWNODE",
        content_description=UNVERIFIED,
        **context.identifiers("seg"),
    )
    return context.finish_image(seg, "seg", findings.title, findings.caveats)
