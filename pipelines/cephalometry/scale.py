"""Whether an image may be measured in millimetres, and on whose word: a reviewer's, its ruler's or its header's."""

import math
from dataclasses import replace

from dicom_io.drawing import Ruler
from dicom_io.radiograph import Radiograph
from pipelines.cephalometry.header_scale import TOLERANCE, Scale, header_scale
from pipelines.cephalometry.magnification import FACTORS, agree
from pipelines.cephalometry.settings import Settings


def scale_of(radiograph: Radiograph, face_size_px: float, settings: Settings, ruler: Ruler | None = None) -> Scale:
    """`ruler` was read from the image, or set by a reviewer."""
    stated = header_scale(radiograph, face_size_px, settings)
    if ruler is None:
        unread = " No ruler could be read for sure; a reviewer can set the scale in the editor."
        return stated if stated.column_mm else replace(stated, caveat=stated.caveat + unread)
    column_mm = ruler.column_mm(radiograph.aspect)
    size = f"{column_mm:.4g}" + (f" x {column_mm * radiograph.aspect:.4g}" if radiograph.aspect != 1 else "")
    whence = (
        f"the ruler in the image ({ruler.length_mm:g} mm, with ticks {ruler.tick_mm:g} mm apart)"
        if ruler.tick_mm
        else f"a length of {ruler.length_mm:g} mm that a reviewer marked"
    )
    note = f"Scale: {size} mm per pixel, from {whence}."
    measured = Scale(column_mm, note, source="ruler" if ruler.tick_mm else "reviewer")
    spacing = radiograph.spacing
    # A ruler that the device draws, or one on the cassette, shows the head as enlarged as the detector does.
    detector = radiograph.projection.detector_spacing
    may_be_on_detector = bool(ruler.tick_mm and detector and agree(detector[1], column_mm))

    if stated.column_mm and not math.isclose(stated.column_mm, column_mm, rel_tol=TOLERANCE):
        is_vouched_for = stated.source == "config" or radiograph.projection.calibration == "FIDUCIAL"
        if ruler.tick_mm and (is_vouched_for or may_be_on_detector):
            caveat = _disagreement(column_mm, stated.column_mm, "The ruler in the image", "the stated scale")
            return replace(stated, caveat=f"{caveat} Millimetres follow the stated scale. {stated.caveat}".strip())
        subject = "The ruler in the image" if ruler.tick_mm else "The reviewer's length"
        caveat = _disagreement(column_mm, stated.column_mm, subject, "the header")
        return replace(measured, caveat=f"{caveat} Millimetres do not follow the header.")
    if ruler.tick_mm and stated.column_mm and (not stated.caveat or may_be_on_detector):
        return replace(stated, note=f"{stated.note} The ruler in the image agrees: {size}.")
    if may_be_on_detector:
        caveat = (
            "The ruler's scale is the detector's. If the ruler lay on the detector or was drawn from its spacing, "
            "millimetres are about 10% too large."
        )
        return replace(measured, caveat=caveat)
    if spacing and not stated.column_mm and not _may_be_enlarged(spacing.column_mm, column_mm):
        caveat = _disagreement(column_mm, spacing.column_mm, "The measured length", "the header's spacing")
        return replace(
            measured, caveat=f"{caveat} No magnification explains that. Millimetres do not follow the header."
        )
    return measured


def _may_be_enlarged(spacing_mm: float, column_mm: float) -> bool:
    return 1 - TOLERANCE <= spacing_mm / column_mm <= FACTORS[1]


def _disagreement(measured_mm: float, stated_mm: float, subject: str, other: str) -> str:
    return (
        f"{subject} and {other} disagree by {abs(stated_mm / measured_mm - 1):.0%}: "
        f"{measured_mm:.4g} against {stated_mm:.4g} mm per pixel."
    )
