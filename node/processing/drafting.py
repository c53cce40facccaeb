"""A result as it would be with a reviewer's changes. This decodes and measures, so it runs in a child process."""

import gc
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import numpy as np
from pydantic import ValidationError

from dicom_io.errors import InputError
from dicom_io.findings import Declined, Findings
from dicom_io.reading.facts import series_facts
from dicom_io.reading.headers import intact_headers, read_header
from dicom_io.reading.radiograph.image import RadiographSource, read_radiograph
from dicom_io.reading.volume.series import SeriesReader
from node.index.corrections import Basis, Correction
from node.index.outcome import defects_of, teeth_of, values_of
from node.processing.analysis import caveats_on
from node.processing.correction import AnySource, editor_of, pixels_of, subject_of, with_lacking
from node.processing.late_slices import as_first_seen
from node.workers.drafter import Draft, Request, Sketch
from pipelines.classify import projection_caveats
from pipelines.editing import Changes, Editor, largest_mm
from pipelines.registry import PIPELINES

GONE = "What the model saw is no longer kept for these images. An administrator can rerun the study."
_MOST_OPEN = 5


class _Desk:
    """One image or volume, open for editing."""

    def __init__(self, request: Request) -> None:
        source, settings = _read(request), list(request.settings)
        self.pixels, self.subject = pixels_of(source), subject_of(source, settings)
        if (editor := editor_of(source, request.basis, request.results, settings, pixels=self.pixels)) is None:
            raise InputError(GONE)
        self.editor: Editor[Any] = editor
        self.file, self.caveats = request.files[0], source.caveats
        image = source.radiograph if isinstance(source, RadiographSource) else None
        self.size = (image.pixels.shape[0], image.pixels.shape[1], image.aspect) if image else None


_desks: dict[str, _Desk] = {}  # the one that was used longest ago first


def _desk(request: Request) -> _Desk:
    """Those whose images have been deleted are closed: in a process that is never idle, they would stay."""
    # An image's file never changes: another version gets another name.
    sight = request.basis.model_dump(include=set(Basis.model_fields) - {"pixels"})
    key = repr((request.files, request.settings, sight))
    others = [name for name in _desks if name != key and _desks[name].file.exists()]
    if closed := _desks.keys() - {key, *others[1 - _MOST_OPEN :]}:
        for name in closed:
            del _desks[name]
        gc.collect()  # an editor refers to itself
    _desks[key] = _desks.pop(key) if key in _desks else _Desk(request)
    return _desks[key]


def draft(request: Request) -> Draft:
    basis, part = request.basis, PIPELINES[request.basis.pipeline].corrected_part
    desk = _desk(request)
    editor, nothing = desk.editor, desk.editor.CHANGES()
    before = _parsed(editor, basis.changes) if isinstance(basis, Correction) else nothing
    after = before.then(_parsed(editor, request.changes))
    if problem := editor.objection(before, after):
        raise InputError(problem)
    findings = editor.findings(after, is_draft=True)
    differences = editor.differences(before, after, findings)
    return Draft(
        pixels=desk.pixels,
        subject=desk.subject,
        size=desk.size,
        changes=after.model_dump(mode="json", exclude_defaults=True),
        differences=differences,
        mm=largest_mm(editor.differences(nothing, after, findings)),
        handles=editor.handles(after),
        problem=findings.reason if isinstance(findings, Declined) else "",
        sketch=None if isinstance(findings, Declined) else _sketch(findings.parts.get(part, findings), desk, request),
    )


def _parsed(editor: Editor[Any], changes: dict[str, Any]) -> Changes:
    try:
        parsed: Changes = editor.CHANGES.model_validate(changes)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"changes.{'.'.join(map(str, first['loc']))}: {first['msg']}.") from error
    return parsed


def _sketch(findings: Findings, desk: _Desk, request: Request) -> Sketch:
    return Sketch(
        caveats=(*caveats_on(with_lacking(request.basis, desk.editor), findings, request.hold), *desk.caveats),
        caveat_count=len(findings.caveats),
        values=values_of(findings),
        teeth=teeth_of(findings),
        defects=defects_of(findings),
        alerts=[alert.sentence for alert in findings.alerts],
        curves={curve.label: curve.positions for curve in findings.curves},
        **{name: getattr(findings, name) for name in Sketch.AS_FOUND},
    )


def _read(request: Request) -> AnySource:
    if request.is_image:
        source: AnySource | Declined = read_radiograph(read_header(request.files[0]))
    else:
        headers = intact_headers(request.files)
        source = SeriesReader(headers).read()
    if isinstance(source, Declined):
        raise InputError(source.reason)
    if isinstance(source, RadiographSource):
        return source
    source = as_first_seen(source, request.basis)
    volume = replace(source.volume, voxels=_on_disk(source.volume.voxels, request.results))
    return replace(source, volume=volume, caveats=(*source.caveats, *projection_caveats(series_facts(headers), volume)))


def _on_disk(voxels: np.ndarray, folder: Path) -> np.ndarray:
    """Measuring touches few of them. The file has no name, so it goes with the array."""
    with TemporaryFile(dir=folder) as file:
        file.write(np.ascontiguousarray(voxels).data)
        file.flush()
        return np.asarray(np.memmap(file, voxels.dtype, "r", shape=voxels.shape))
