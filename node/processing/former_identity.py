"""The IDs that release 0.3.0 gave, by which what it has sent is known again. Nothing here may ever change.

That release hashed Python's own spelling of these values, in this order.
"""

import hashlib

from pydantic_core import to_json
from xxhash import xxh3_128_digest

from dicom_io.reading.headers import patient_identity, text
from dicom_io.reading.radiograph.image import RadiographSource
from dicom_io.reading.volume.source import Source
from dicom_io.writers.context import Origin
from node.processing.analysis import Analysis

_SETTINGS = {"magnification", "measurements", "norms"}
_CORRECTION = ("reviewer", "at", "pixels", "landmarks", "moved", "uncertain")
_CORRECTION_MAKERS = ("model", "runtime", "confidence", "unvalidated")


def job_id_of_third_release(analysis: Analysis, source: Origin, is_forced: bool, keeps_empty_frames: bool) -> str:
    if analysis.part or not isinstance(source, Source | RadiographSource):
        return ""
    settings = [section.model_dump_json(include=_SETTINGS) for section in analysis.settings]
    correction = analysis.correction
    if correction and correction.changes:  # which that release could not store
        return ""
    spelt = correction and to_json({key: getattr(correction, key) for key in (*_CORRECTION, *_CORRECTION_MAKERS)})
    recipe = spelt.decode() + settings[0] if spelt else repr([is_forced, *settings])
    fingerprint = _digest(_of_volume(source) if isinstance(source, Source) else _of_radiograph(source))
    makers = ("0.3.0", analysis.kind, analysis.model, recipe, analysis.unvalidated)
    return _digest(repr((fingerprint, *makers, *(["every frame"] if keeps_empty_frames else []))))


def _digest(spelling: str) -> str:
    return hashlib.sha256(spelling.encode()).hexdigest()


def _of_volume(source: Source) -> str:
    frames = source.frames
    contents = (source.digests(), source.volume.geometry.positions.tolist(), frames[0].layout.tolist())
    names = [text(frame.header, "SOPInstanceUID") for frame in frames]
    context = [text(source.header, key) for key in ("StudyInstanceUID", "SeriesInstanceUID", "AccessionNumber")]
    return repr((contents, names, context, *source.patients))


def _of_radiograph(source: RadiographSource) -> str:
    image, header, scale = source.radiograph, source.header, "None"
    if it := image.spacing:
        scale = f"Spacing(row_mm={it.row_mm!r}, column_mm={it.column_mm!r}, plane={it.plane!r}, origin={it.origin!r})"
    facts = f"({scale}, {image.aspect!r}, {image.projection.magnification!r}, {image.device!r}, {image.station!r})"
    keywords = ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "AccessionNumber")
    identity = (patient_identity(header), [text(header, keyword) for keyword in keywords])
    return f"({xxh3_128_digest(image.pixels.data)!r}, {image.pixels.shape!r}, {facts}, {identity!r})"
