"""One series, from its headers to its verdict and result files. `run` and `serve` both call this."""

import hashlib
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from pydicom import Dataset

from dicom_io.findings import Declined, Findings
from dicom_io.headers import read_header, series_facts
from dicom_io.reading import SeriesReader, Source
from dicom_io.writers.capture import write_capture
from dicom_io.writers.context import Context
from dicom_io.writers.report import write_report
from dicom_io.writers.seg import write_seg
from models.bundle import SHIPPED_BUNDLES, Bundle
from models.errors import ModelError
from models.runtimes.selection import Models, candidates
from node.config import Config
from node.outcome import Outcome, Result, ResultFile, Value
from pipelines import classify
from pipelines.pictures.sheet import draw_sheet
from pipelines.registry import PIPELINES


def open_bundles(chosen: Mapping[str, Path]) -> dict[str, Bundle]:
    bundles = {kind: Bundle.open(chosen.get(kind, SHIPPED_BUNDLES / kind)) for kind in PIPELINES}
    for kind, bundle in bundles.items():
        if bundle.manifest.pipeline != kind:
            raise ModelError(f"{bundle.folder} is a bundle for {bundle.manifest.pipeline}, not for {kind}.")
    return bundles


def load_models(config: Config, *, gpu: int = 0) -> Models:
    # Threads that work in NumPy need the GIL briefly but often, and by default wait 5 ms for it each time.
    sys.setswitchinterval(0.0002)
    options = candidates(gpu=gpu, engine_folder=config.engine_folder)
    return Models(open_bundles(config.models.chosen()), options, config.runtime.use)


class _Stopwatch:
    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.seconds[name] = round(time.perf_counter() - started, 3)


def process_files(files: Sequence[Path], models: Models, folder: Path, *, previous: Result | None) -> Outcome:
    return process_series([read_header(file) for file in files], models, folder, previous=previous)


def process_series(
    headers: Sequence[Dataset],
    models: Models,
    folder: Path,
    *,
    forced: str | None = None,
    previous: Result | None = None,
) -> Outcome:
    """Result files go into `folder`. `previous` is the result that this series had before, if any."""
    facts = series_facts(headers)
    kind = classify.by_headers(facts, forced=forced)
    if isinstance(kind, classify.Unsuited):
        return Outcome(kind=kind.kind, status="skipped", reason=kind.reason)

    watch, reader = _Stopwatch(), SeriesReader(headers)
    with watch.stage("load"):
        source = reader.read()
    if isinstance(source, Declined):
        return _declined(kind, source, reader.damage, watch)
    if not forced and (unsuited := classify.by_voxels(facts, source.volume)):
        return Outcome(kind=unsuited.kind, status="skipped", reason=unsuited.reason, seconds=watch.seconds)

    pipeline, bundle = PIPELINES[kind], models.bundles[kind]
    with watch.stage("analyse"):
        findings, runtime = models.run(kind, lambda model: pipeline.analyse(source.volume, model, bool(forced)))
    if isinstance(findings, Declined):
        return _declined(kind, findings, reader.damage, watch)

    unvalidated = [
        label for label in pipeline.unvalidated_outputs(bundle) if label in {s.label for s in findings.segments}
    ]
    hold = [f"Not validated on real images with this model: {', '.join(unvalidated)}."] if unvalidated else []
    findings = replace(findings, caveats=(*hold, *findings.caveats, *source.caveats))
    job_id = _digest(source.fingerprint, kind, bundle.identity, bool(forced), hold)
    replaces = None
    if previous:
        replaces = previous.replaces if previous.job_id == job_id else previous.result_id
    context = Context(source, _digest(job_id, replaces), f"jawnode {kind}", bundle.identity, runtime, replaces)
    with watch.stage("encode"):
        files = _write_objects(findings, context, folder)
    result = Result(
        job_id=job_id,
        result_id=context.result_id,
        replaces=replaces,
        model=bundle.identity,
        runtime=runtime,
        confidence=round(findings.confidence, 4),
        caveats=findings.caveats,
        measurements={f"{s.label} volume": Value(value=round(s.volume_mm3), unit="mm3") for s in findings.segments},
        files=files,
    )
    return Outcome(
        kind=kind,
        status="held" if hold else "done",
        reason=" ".join([*findings.caveats, *sorted(reader.damage)[:3]]),
        more_may_arrive=findings.more_may_arrive,
        seconds=watch.seconds,
        result=result,
    )


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def _declined(kind: str, verdict: Declined, damage: list[str], watch: _Stopwatch) -> Outcome:
    """With files missing through damage, no other verdict on the series can be trusted."""
    if damage:
        others = f" Nor can {len(damage) - 1} more." if len(damage) > 1 else ""
        return Outcome(
            kind=kind, status="failed", reason=f"{min(damage)}{others} {verdict.reason}", seconds=watch.seconds
        )
    return Outcome(
        kind=kind if verdict.status == "refused" else classify.UNSUPPORTED,
        status=verdict.status,
        reason=verdict.reason,
        more_may_arrive=verdict.more_may_arrive,
        seconds=watch.seconds,
    )


def _provenance(source: Source, context: Context) -> list[str]:
    step, row, column = source.volume.geometry.spacing_mm
    return [
        *(["Replaces an earlier result for this series"] if context.replaces else []),
        f"Source: {len(source.frames)} slices of {column:.2f} x {row:.2f} x {step:.2f} mm",
        f"Model: {context.algorithm} {context.model_version}",
        f"Runtime: {context.runtime}",
    ]


def _write_objects(findings: Findings, context: Context, folder: Path) -> tuple[ResultFile, ...]:
    folder.mkdir(parents=True, exist_ok=True)

    def save(name: str, dataset: Dataset) -> ResultFile:
        dataset.save_as(folder / name, enforce_file_format=True)
        return ResultFile(name=name, sop_uid=dataset.SOPInstanceUID, series_uid=dataset.SeriesInstanceUID)

    # Drawing is mostly outside the GIL and encoding mostly inside it, so the two share the cores well.
    with ThreadPoolExecutor(1) as pool:
        picture = pool.submit(draw_sheet, context.source.volume, findings, _provenance(context.source, context))
        seg = write_seg(findings, context)
        return (
            save("seg.dcm", seg),
            save("sr.dcm", write_report(findings, seg, context)),
            save("sc.dcm", write_capture(picture.result(), findings, context)),
        )
