"""One CT or CBCT series, from its headers to its verdict and result files."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from pydicom import Dataset

from dicom_io.findings import Declined, SeriesFacts
from dicom_io.reading.facts import slices_among
from dicom_io.reading.volume.reconstruction import describe
from dicom_io.reading.volume.series import SeriesReader
from dicom_io.reading.volume.source import Source
from dicom_io.volume import Geometry, Volume
from dicom_io.writers.coarseness import print_warning
from node.index.candidate import Candidate
from node.index.outcome import Outcome
from node.processing.analysis import Analysis, Choice, Task, analyse, declined
from node.processing.basis import save_arrays
from node.processing.correction import with_signatures
from node.processing.damage import despite
from node.processing.encoding import Encoder
from node.processing.late_slices import corrected_volume, lacking_correction
from node.processing.reconstructions import (
    OtherReconstruction,
    better_reconstruction,
    is_cone_beam_scan,
    outdone,
    skipped_for,
)
from node.processing.results import conclude
from pipelines import classify
from pipelines.registry import PIPELINES, first_that_takes


def candidate_of(reader: SeriesReader, facts: SeriesFacts, *, is_forced: bool = False) -> Candidate | None:
    """As far as the headers tell."""
    if not reader.stack:
        return None
    candidate = Candidate(
        reconstruction=describe(reader.stack), is_forced=is_forced, is_unconventional=facts.voxels.is_spectral
    )
    return candidate.model_copy(
        update={"is_cone_beam": classify.is_named_cone_beam(facts) and not candidate.is_fragment}
    )


def process_volume(headers: Sequence[Dataset], facts: SeriesFacts, task: Task) -> Outcome:
    choice, reader = Choice.of(slices_among(headers)[0], ("ct", "cbct"), task), SeriesReader(headers)
    with task.stage("load"):
        candidate = None if task.forced else candidate_of(reader, facts, is_forced=bool(choice.forced))
        others = task.others if candidate and not candidate.is_fragment else ()
        if candidate and (best := better_reconstruction(candidate, others, has_sent=bool(task.sent))):
            return skipped_for(candidate, best)
        source = reader.read(defer=True)
    if isinstance(source, Declined):
        outcome = declined(source)
    elif not choice.forced and (verdict := classify.rule_out_values(facts, source.volume)):
        outcome = declined(verdict)
    else:
        outcome, candidate = _analysed(source, facts, candidate, choice, task)
    more_may_arrive = outcome.more_may_arrive or (outcome.status != "skipped" and reader.lacks_slices)
    outcome = outcome.model_copy(update={"more_may_arrive": more_may_arrive})
    return despite(reader.damage, outcome).model_copy(update={"candidate": candidate})


def _analysed(
    source: Source, facts: SeriesFacts, candidate: Candidate | None, choice: Choice, task: Task
) -> tuple[Outcome, Candidate | None]:
    """With the candidate as the voxels show it to be."""
    sign = own_sign = classify.cone_beam_sign(facts, source.volume)
    if candidate and not sign and is_cone_beam_scan(candidate, task.others):
        sign = classify.ConeBeamSign("another reconstruction of the same scan looks so", is_circumstantial=True)
    if sign:  # its field is all jaw
        with task.stage("load"):
            source = source.decoded()
    source, analysis = corrected_volume(source, task)
    if not analysis:
        analysis = analyse_volume(source.volume, sign, choice, task, not_ct=facts.voxels.not_ct)
        analysis = lacking_correction(analysis, task)
    elif isinstance(analysis, Analysis):
        analysis = _with_print_warning(analysis, source.volume.geometry)
    seen = {"pixels": source.digest_of_pixels_read(), "heights_mm": tuple(source.heights_mm[[0, -1]].tolist())}
    basis = analysis.basis and analysis.basis.model_copy(update=seen)
    findings = analysis.findings if isinstance(analysis, Analysis) else None
    if candidate:
        # A helical scanner's narrow field, or a workstation's reformat, says little about the scan that it is from.
        is_telling = not classify.is_by_helical_maker(facts) and not facts.voxels.is_reformat
        traits = {
            "is_cone_beam": candidate.is_cone_beam or (bool(own_sign) and is_telling),
            "has_cone_beam_field": bool(own_sign) and not facts.voxels.is_reformat,
            "was_taken_for_ct": not sign and not choice.forced,
            "is_partial": bool(findings and findings.is_partial),
            "is_unconventional": candidate.is_unconventional
            or bool(findings and findings.is_unconventional)
            or (bool(sign) and not is_telling),
        }
        candidate = candidate.model_copy(update=traits)
    if isinstance(analysis, Outcome):
        return analysis.model_copy(update={"basis": basis}), candidate
    source = source.reversed() if analysis.findings.is_reversed else source
    source = replace(source, caveats=(*source.caveats, *classify.projection_caveats(facts, source.volume)))
    replaced = outdone(OtherReconstruction(candidate, analysis.kind, True), task.others) if candidate else None
    encoder = Encoder(task.folder, task.exports, requested=task.requested)
    with ThreadPoolExecutor(1) as pool:
        keeping = pool.submit(_keep, analysis, task)
        outcome = conclude(analysis, source, encoder.volume, task, outdone=replaced)
    keeping.result()
    return with_signatures(outcome, analysis, task).model_copy(update={"basis": basis}), candidate


def _keep(analysis: Analysis, task: Task) -> None:
    if analysis.basis and analysis.findings.keep:
        save_arrays(analysis.findings.keep(), analysis.basis, task.folder.parent)


def analyse_volume(
    volume: Volume, sign: classify.ConeBeamSign | None, choice: Choice, task: Task, *, not_ct: str = ""
) -> Analysis | Outcome:
    unlike = f"This is {not_ct}." if not_ct else ""
    if sign and choice.forced and PIPELINES[choice.forced].takes == "ct" and not sign.is_circumstantial:
        unlike = unlike or str(sign)
    title = PIPELINES[choice.forced].title if choice.forced else ""
    reservation = f"{unlike} The {title} pipeline was forced, and is not validated on that." if unlike else ""
    analysis = analyse(volume, choice.kinds("cbct" if sign else "ct"), task, reservation=reservation)
    if sign and not choice.forced and isinstance(analysis, Outcome):
        return analysis.model_copy(update={"kind": first_that_takes("cbct"), "reason": f"{analysis.reason} {sign}"})
    return analysis if isinstance(analysis, Outcome) else _with_print_warning(analysis, volume.geometry)


def _with_print_warning(analysis: Analysis, geometry: Geometry) -> Analysis:
    parts, findings = tuple(_with_print_warning(part, geometry) for part in analysis.parts), analysis.findings
    if warning := print_warning(findings, geometry):
        findings = replace(findings, notes=(*findings.notes, warning))
    return replace(analysis, findings=findings, parts=parts, print_warning=warning)
