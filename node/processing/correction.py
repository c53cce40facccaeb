"""What a model saw and a reviewer changed, in place of the network. Drafts and reports both come from here."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

from pydantic import BaseModel

from dicom_io.digests import digest_of
from dicom_io.findings import Declined, Findings
from dicom_io.reading.radiograph.image import RadiographSource
from dicom_io.reading.volume.source import Source
from node.config.rules import lack_of_evidence
from node.index.corrections import Attestation, Basis, Correction
from node.index.outcome import Outcome, Result, values_of
from node.processing.analysis import Analysis, Task, declined, judged
from node.processing.basis import load_arrays
from node.processing.radiograph_view import pixel_digest
from node.processing.signing import signed
from node.storage.spool import SIGNED
from pipelines.editing import Editor, Sight
from pipelines.geometry.orientation import as_reversed
from pipelines.registry import PIPELINES

AnySource: TypeAlias = Source | RadiographSource

_SAME_VALUE = 0.03  # two processes may round one value differently


def pixels_of(source: AnySource) -> str:
    """Their digest, whoever the patient is."""
    return pixel_digest(source.radiograph) if isinstance(source, RadiographSource) else source.pixel_digest()


def _has_pixels(source: AnySource, digest: str) -> bool:
    return source.has_pixels(digest) if isinstance(source, Source) else pixels_of(source) == digest


def subject_of(source: AnySource, settings: list[BaseModel]) -> str:
    return digest_of((source.fingerprint, [section.model_dump(mode="json") for section in settings]))


def editor_of(
    source: AnySource, basis: Basis, results: Path, settings: list[BaseModel], *, pixels: str = ""
) -> Editor[Any] | None:
    """None unless the basis is of these very pixels, and is still kept. `pixels` is their digest, if it is at hand."""
    is_same = basis.pixels in ("", pixels) or _has_pixels(source, basis.pixels)
    if not is_same or (arrays := load_arrays(basis, results)) is None:
        return None
    sight = Sight(
        arrays, basis.is_forced, basis.landmarks, basis.uncertain, basis.errors, basis.survey, basis.confidence
    )
    if isinstance(source, RadiographSource):
        return PIPELINES[basis.pipeline].editor(source.radiograph, sight, *settings)
    volume = source.volume.reversed() if basis.is_reversed else source.volume
    return PIPELINES[basis.pipeline].editor(volume, sight, *settings)


def with_lacking(basis: Basis, editor: Editor[Any]) -> Basis:
    """That of an image says only whether its one output is validated."""
    return basis.model_copy(update={"lacking": (editor.OUTPUT,)}) if basis.unvalidated else basis


def as_corrected(source: AnySource, film_uid: str, task: Task) -> Analysis | Outcome | None:
    """None unless a reviewer has corrected what was found in these very pixels."""
    if (correction := task.corrections.get(film_uid)) is None:
        return None
    settings = task.policy.settings_of(correction.pipeline)
    with task.stage("analyse"):
        if (editor := editor_of(source, correction, task.folder.parent, settings)) is None:
            return None
        findings = editor.findings(editor.CHANGES.model_validate(correction.changes))
    if isinstance(findings, Declined):
        return declined(findings, correction.pipeline)
    findings = as_reversed(findings) if correction.is_reversed else findings
    basis = with_lacking(correction, editor)
    is_attested = _agrees(findings.parts.get(correction.part, findings), subject_of(source, settings), correction)
    credits = [f"Corrected by {edit.reviewer} on {edit.at[:10]}: {edit.words}." for edit in correction.edits]

    def analysis_of(part: str, own: Findings) -> Analysis:
        analysis = judged(basis, own, settings, task, lambda lacking: [lack_of_evidence(lacking), *basis.holds], part)
        if part != correction.part:
            return analysis
        credited = replace(analysis.findings, notes=(*credits, *own.notes))
        return replace(analysis, findings=credited, correction=correction, is_attested=is_attested)

    return replace(analysis_of("", findings), parts=tuple(analysis_of(*pair) for pair in findings.parts.items()))


def _agrees(findings: Findings, subject: str, correction: Correction) -> bool:
    seen: Attestation | None = correction.attestation
    if not seen or (seen.subject, seen.caveat_count) != (subject, len(findings.caveats)):
        return False
    values = {name: item.value for name, item in values_of(findings).items()}
    return all(
        math.isclose(values.get(name, math.nan), value, rel_tol=1e-3, abs_tol=_SAME_VALUE)
        for name, value in seen.values.items()
    )


def with_signatures(outcome: Outcome, analysis: Analysis, task: Task) -> Outcome:
    """Signed copies beside the files of each result that is just what a reviewer saw. The lifecycle picks the set."""
    attested = {each.part for each in (analysis, *analysis.parts) if each.is_attested}

    def sign(result: Result) -> Result:
        known = next((each for each in task.earlier if each.result_id == result.result_id), None)
        if known and known.signatures:  # whose files retention may have removed
            signature = known.signatures[0] if _says_the_same(known, result) else None
        else:
            attestation = result.correction and result.correction.attestation
            signature = attestation.signature if attestation and result.part in attested else None
        if not signature:
            return result
        with task.stage("encode"):
            return signed(result, task.folder, signature, into=task.folder / SIGNED)

    return outcome.model_copy(update={"results": tuple(map(sign, outcome.results))})


def _says_the_same(first: Result, second: Result) -> bool:
    said = {"summary", "measurements", "caveats", "notes", "alerts", "landmarks", "curves", "teeth", "defects"}
    return first.model_dump(include=said) == second.model_dump(include=said)
