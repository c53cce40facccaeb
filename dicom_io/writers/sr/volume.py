"""A TID 1500 measurement report with one TID 1411 group for each segment: its volume, then its other measurements.

Any alerts come before them, and the groups of gaps, marks and defects follow.

OHIF prints a group's comments and numbers beside its first point: five lines at most, and none is wrapped.
"""

from collections.abc import Sequence

import numpy as np
from pydicom import Dataset
from scipy import ndimage

from dicom_io.findings import Callout, Code, Findings, Measurement, Segment, ToothSite
from dicom_io.writers import raw
from dicom_io.writers.context import Context
from dicom_io.writers.items import graphic_data
from dicom_io.writers.segments import SIDES, Series, series_of
from dicom_io.writers.sr.defects import defect_group
from dicom_io.writers.sr.groups import (
    FINDING,
    FINDING_SITE,
    LATERALITY,
    SCHEME,
    comment,
    content_item,
    group,
    number,
    private_scheme,
)
from dicom_io.writers.sr.teeth import callout_group, gap_groups, tooth_facts
from dicom_io.writers.sr.tid1500 import measurement_report

_VOLUME, _SOURCE = Code("118565006", "SCT", "Volume"), Code("260753009", "SCT", "Source")
_SEGMENT = Code("121191", "DCM", "Referenced Segment")
_SOURCE_SERIES = Code("121232", "DCM", "Source Series for Segmentation")
_ALGORITHM = (
    Code("111001", "DCM", "Algorithm Name"),
    Code("111003", "DCM", "Algorithm Version"),
    Code("111002", "DCM", "Algorithm Parameters"),
)
_CT_PROCEDURE = Code("25045-6", "LN", "CT unspecified body region")
_MEANINGS = {"Length": "Path length"}  # OHIF prints the value of a "Length" without its name
_TID_1411 = raw.content(MappingResource="DCMR", TemplateIdentifier="1411")


def write_report(findings: Findings, segs: Sequence[Dataset], context: Context) -> Dataset:
    """`segs` are what `write_segs` made of the same findings."""
    anchors = _Anchors(context)
    defects = [  # first, as only the segments' labels can keep out of the others' way
        defect_group(defect, ordinal, anchors.on(defect.centre), context)
        for ordinal, defect in enumerate(findings.defects or (), 1)
    ]

    def anchored(found: Measurement, point: np.ndarray) -> bytes:
        return _number(found, anchors.on(point))

    def callouts(named: Sequence[Callout]) -> list[bytes]:
        return [callout_group(it, anchored(it.measurement, it.measurement.points[0]), context) for it in named]

    alerts, marks, sites = callouts(findings.alerts), callouts(findings.marks), findings.teeth or ()
    gaps = [each for site in sites if not site.is_present for each in gap_groups(site, anchored, context)]
    teeth = {site.label: site for site in sites if site.is_present}
    groups: list[bytes] = []
    evidence = []
    for series, seg in zip(series_of(findings), segs, strict=True):
        evidence += [seg] if (is_cited := _goes_along(series, context)) else []
        for segment_number, segment in enumerate(series.segments, 1):
            in_seg = raw.reference(seg) + raw.content(ReferencedSegmentNumber=segment_number)
            own = [found for found in findings.measurements if found.segment == segment.label]
            remarks = [series.disclaimer] if series.nature else []
            if tooth := teeth.get(segment.label):
                own += tooth.measurements.values()
                remarks += filter(None, [tooth.remark])
            if not groups:
                remarks += [*findings.caveats, *findings.notes]
            contents = [
                *_identity(segment, in_seg if is_cited else None, context),
                number(_VOLUME, round(segment.volume_mm3), "mm3", anchors.within(segment)),
                *(_measurement(found, anchors) for found in own),
                *(tooth_facts(tooth) if tooth else ()),
                comment(_heading(segment, series, tooth, findings), *remarks),
            ]
            uid = context.uid("segment", segment.label)
            template = {"ContentTemplateSequence": [_TID_1411]} if is_cited else {}  # or else it is a TID 1501 group
            groups.append(group(segment.label, uid, *contents, **template))
    subject = "measurements" if findings.measurements else "volumes"
    evidence = [*anchors.images.values(), *evidence]
    groups = [*alerts, *groups, *gaps, *marks, *defects]
    report = measurement_report(
        groups,
        evidence,
        _CT_PROCEDURE,
        f"{findings.title} {subject}",
        context,
        summary=findings.summary,
        has_defects=bool(defects),
    )
    if findings.measurements or defects:
        report.CodingSchemeIdentificationSequence = [private_scheme()]
    return report


def _goes_along(series: Series, context: Context) -> bool:
    """Whether its SEG goes wherever the report does. A plan's shapes are never left out."""
    return not context.withheld & {"seg", *(["planning"] if series.nature and not context.part else [])}


def _heading(segment: Segment, series: Series, tooth: ToothSite | None, findings: Findings) -> str:
    doubt = "number in doubt" if tooth and tooth.is_doubtful else "see caveats" if findings.caveats else ""
    hints = filter(None, ["AI", series.nature, doubt])
    return f"{segment.label} ({', '.join(hints)})"


class _Anchors:
    """Points on the source's slices. OHIF crashes on a group without one.

    TID 1411 has no row for them, but it is extensible, and validators accept them.
    """

    def __init__(self, context: Context) -> None:
        self._context, self.geometry = context, context.source.volume.geometry
        self.images: dict[str, Dataset] = {}
        self._labelled: set[int] = set()

    def within(self, segment: Segment) -> bytes:
        """In a slice of its own, or labels would overprint; and far to the left, as they run to the right."""
        start = [part.start for part in segment.window]
        areas = {index: area for index, plane in enumerate(segment.mask, start[0]) if (area := np.count_nonzero(plane))}
        chosen = max(areas, key=lambda index: (index not in self._labelled, areas[index]))
        self._labelled.add(chosen)
        depth = ndimage.distance_transform_cdt(np.pad(segment.mask[chosen - start[0]], 1))[1:-1, 1:-1]
        column, row = np.argwhere(depth.max() / 2 < depth.T)[0]
        return self.at(np.array([chosen, start[1] + row, start[2] + column]))

    def on(self, point: np.ndarray) -> bytes:
        """For a label that belongs at this place in the patient."""
        indices = self.geometry.to_indices(point[None])[0]
        self._labelled.add(self._slice_of(indices))
        return self.at(indices)

    def _slice_of(self, indices: np.ndarray) -> int:
        return int(np.clip(np.rint(indices[0]), 0, self.geometry.shape[0] - 1))

    def at(self, indices: np.ndarray) -> bytes:
        index = self._slice_of(indices)
        image, frame = self._context.reference(index), self._context.source.frames[index]
        self.images[image.SOPInstanceUID] = image
        reference = raw.reference(image)
        if frame.index is not None:
            reference += raw.content(ReferencedFrameNumber=frame.index + 1)
        return content_item(
            "INFERRED FROM",
            "SCOORD",
            _SOURCE,
            GraphicType="POINT",
            GraphicData=graphic_data((indices[1:] - frame.corner)[::-1], image),
            ContentSequence=[content_item("SELECTED FROM", "IMAGE", _SOURCE, ReferencedSOPSequence=[reference])],
        )


def _measurement(found: Measurement, anchors: _Anchors) -> bytes:
    """Its points seldom lie in one slice, so it is anchored at their middle."""
    count = len(found.points)
    middle = found.points[[(count - 1) // 2, count // 2]].mean(0, keepdims=True)
    anchor = anchors.at(anchors.geometry.to_indices(middle)[0])
    return _number(found, anchor)


def _number(found: Measurement, anchor: bytes) -> bytes:
    return number(Code(found.name, SCHEME, _MEANINGS.get(found.name, found.name)), found.value, found.unit, anchor)


def _identity(segment: Segment, in_seg: bytes | None, context: Context) -> list[bytes]:
    makers = zip(_ALGORITHM, (context.algorithm, context.model_version, context.runtime), strict=True)
    items = [
        content_item("CONTAINS", "CODE", FINDING, ConceptCodeSequence=segment.anatomy),
        *(content_item("HAS CONCEPT MOD", "TEXT", name, TextValue=words) for name, words in makers),
    ]
    if in_seg:
        items.append(content_item("CONTAINS", "IMAGE", _SEGMENT, ReferencedSOPSequence=[in_seg]))
        items.append(content_item("CONTAINS", "UIDREF", _SOURCE_SERIES, UID=context.source.header.SeriesInstanceUID))
    if segment.side:
        side = content_item("HAS CONCEPT MOD", "CODE", LATERALITY, ConceptCodeSequence=SIDES[segment.side])
        items.append(
            content_item(
                "HAS CONCEPT MOD", "CODE", FINDING_SITE, ConceptCodeSequence=segment.anatomy, ContentSequence=[side]
            )
        )
    return items
