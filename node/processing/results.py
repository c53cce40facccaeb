"""From an analysis to a result: its identity, its files and its numbers."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from dicom_io.findings import Findings
from dicom_io.reading.headers import read_header
from dicom_io.writers.context import Context, Origin
from dicom_io.writers.recount import recount_caveats
from node.index.outcome import Outcome, Result, defects_of, teeth_of, values_of
from node.processing.analysis import Analysis, Task
from node.processing.encoding import Written, saved
from node.processing.identity import identify, keeps_empty_frames

S = TypeVar("S", bound=Origin)


def conclude(
    analysis: Analysis,
    source: S,
    write: Callable[[Findings, Context[S]], Written],
    task: Task,
    *,
    film_uid: str = "",
    image_name: str = "",
    outdone: str | None = None,
) -> Outcome:
    """`image_name` tells apart the images of a series. `outdone` is another series' result, which this one replaces."""
    parts = enumerate((analysis, *analysis.parts))
    return together(
        [_conclude(part, number, source, write, task, film_uid, image_name, outdone) for number, part in parts]
    )


def _conclude(
    analysis: Analysis,
    part_number: int,
    source: S,
    write: Callable[[Findings, Context[S]], Written],
    task: Task,
    film_uid: str,
    image_name: str,
    outdone: str | None,
) -> Outcome:
    caveats = (*analysis.findings.caveats, *source.caveats, *recount_caveats(analysis.findings, source))
    findings = replace(analysis.findings, caveats=caveats)
    identity = identify(replace(analysis, findings=findings), source, task, film_uid)
    earlier = [result for result in task.sent if result.key == (film_uid, analysis.part)]
    replaces = earlier[-1].result_id if earlier else None if analysis.part else outdone
    replaces = next((result.replaces for result in earlier if result.result_id == identity.result_id), replaces)
    context = Context(
        source,
        identity.result_id,
        f"jawnode {analysis.kind}",
        analysis.model,
        analysis.runtime,
        replaces,
        is_unvalidated=bool(analysis.unvalidated),
        keeps_empty_frames=keeps_empty_frames(analysis, task),
        reviewer=analysis.correction.reviewer if analysis.correction else "",
        part=analysis.part,
        part_number=part_number,
        replaces_defects=bool(replaces and _has_defects(replaces, task)),
        image_name=image_name,
        withheld=task.policy.withheld_from("sr"),
    )
    with task.stage("encode"):
        task.folder.mkdir(parents=True, exist_ok=True)
        written = write(findings, context)
    result = Result(
        **identity._asdict(),
        replaces=replaces,
        film_uid=film_uid,
        part=analysis.part,
        holds=analysis.holds,
        model=analysis.model,
        runtime=analysis.runtime,
        confidence=round(findings.confidence, 4),
        unvalidated=context.is_unvalidated,
        caveats=findings.caveats,
        notes=findings.notes,
        measurements=values_of(findings),
        landmarks={point.symbol: (round(point.x, 2), round(point.y, 2)) for point in findings.landmarks},
        uncertain_landmarks=tuple(point.symbol for point in findings.landmarks if point.is_uncertain),
        correction=analysis.correction,
        curves={curve.label: curve.positions for curve in findings.curves},
        defects=defects_of(findings),
        teeth=teeth_of(findings),
        alerts=tuple(alert.sentence for alert in findings.alerts),
        marks={mark.heading: mark.measurement.points[0].astype(float).round(2).tolist() for mark in findings.marks},
        survey=findings.survey,
        work_up=findings.work_up,
        title=findings.title,
        summary=findings.summary,
        scale=findings.scale,
        print_warning=analysis.print_warning,
        files=written.files,
        masks=written.masks,
        exports=written.exports,
        figure=written.figure or None,
    )
    if "pdf" in task.requested and result.files:
        with task.stage("pdf"):
            result = _with_pdf(result, context, task.folder, task.policy.withheld_from("pdf"))
    return Outcome(
        kind=analysis.kind,
        status="held" if analysis.holds else "done",
        more_may_arrive=findings.more_may_arrive,
        results=(result,),
    )


def _with_pdf(result: Result, context: Context[Origin], folder: Path, withheld: frozenset[str]) -> Result:
    from dicom_io.writers.pdf.encapsulated import write_encapsulated_pdf  # only now: most sites ask for none
    from node.printouts.result import printout

    printed = {file.kind: file.name for file in result.files if file.kind in ("sr", "sc")}
    sources = [read_header(folder / name) for kind, name in printed.items() if kind not in withheld]
    pdf = write_encapsulated_pdf(printout(result, folder), result.title, sources or [context.source.header], context)
    file = saved(pdf, "pdf", folder / printed["sc"].replace("sc", "pdf", 1))
    return result.model_copy(update={"files": (*result.files, file)})


def _has_defects(result_id: str, task: Task) -> bool:
    """Whether a result that was sent states any. It is of this series, or of another reconstruction."""
    return any(result.defects for result in task.sent if result.result_id == result_id) or any(
        other.has_defects for other in task.others if other.sent == result_id
    )


def together(parts: Sequence[Outcome]) -> Outcome:
    """The outcomes of one image's parts, whose results are each sent or held on their own."""
    results = tuple(result for part in parts for result in part.results)
    lines = [*(hold for it in results for hold in it.holds), *(caveat for it in results for caveat in it.caveats)]
    return Outcome(
        kind=parts[0].kind,
        status="held" if any(part.status == "held" for part in parts) else "done",
        reason=" ".join(dict.fromkeys(lines)),
        more_may_arrive=any(part.more_may_arrive for part in parts),
        results=results,
    )
