"""One image through the pipelines that may take it, and whether what they find must be held."""

import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from pydantic import BaseModel
from pydicom import Dataset

from dicom_io.findings import Declined, Findings, ObjectKind
from dicom_io.radiograph import Radiograph
from dicom_io.reading.headers import text
from dicom_io.volume import Volume
from models.runtimes.selection import Models
from node.config.rules import Policy, Rule, lack_of_evidence
from node.index.corrections import Basis, Correction
from node.index.outcome import Outcome, Result
from node.processing.basis import save_arrays
from node.processing.reconstructions import OtherReconstruction
from pipelines.classify import UNSUPPORTED
from pipelines.registry import PIPELINES, ImageClass


@dataclass(frozen=True)
class Task:
    """Everything about a job but its images."""

    models: Models
    folder: Path  # for the result files
    policy: Policy = field(default_factory=Policy)
    forced: str | None = None  # by `--pipeline`, which also overrides rules and resolution limits
    hold: str = ""  # why a result must be reviewed, whatever it is
    corrections: Mapping[str, Correction] = field(default_factory=dict)  # by the image's UID
    sent: Sequence[Result] = ()  # by this series so far, oldest first
    others: Sequence[OtherReconstruction] = ()
    exports: bool = False  # each segment's plain STL, and the picture as PNG, too
    printouts: bool = False  # each result as a plain PDF, too
    earlier: Sequence[Result] = ()  # every result of this series, sent or not
    spent: Collection[str] = ()  # the IDs of those that were superseded and then withdrawn, whose UIDs a PACS hides
    resection: BaseModel | None = None  # by `--resect`, for the pipeline that plans one
    requested: frozenset[ObjectKind] = frozenset()  # of the kinds of object that are made only on request
    keeps: bool = False  # what a model sees in a volume, for a reviewer to correct
    seconds: dict[str, float] = field(default_factory=dict, init=False)

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.seconds[name] = round(self.seconds.get(name, 0) + time.perf_counter() - started, 3)


@dataclass(frozen=True)
class Choice:
    """What the command line and the rules say about one image."""

    forced: str | None
    forbidden: Mapping[str, Rule] = field(default_factory=dict)

    @classmethod
    def of(cls, header: Dataset, classes: Sequence[ImageClass], task: Task) -> "Choice":
        return cls(task.forced) if task.forced else cls.under(task.policy, header, classes)

    @classmethod
    def under(cls, policy: Policy, header: Dataset, classes: Sequence[ImageClass]) -> "Choice":
        rules = [rule for rule in policy.rules if rule.matches(partial(text, header))]
        forbidden = {kind: rule for rule in reversed(rules) for kind in (PIPELINES if rule.skip else rule.forbid)}
        forced = (rule.force for rule in rules if rule.force and PIPELINES[rule.force].takes in classes)
        return cls(next((kind for kind in forced if kind not in forbidden), None), forbidden)

    def kinds(self, image_class: ImageClass) -> list[str] | Declined:
        if self.forced:
            return [self.forced]
        suited = [kind for kind, item in PIPELINES.items() if item.takes == image_class]
        return [kind for kind in suited if kind not in self.forbidden] or Declined(
            "skipped", f"The {self.forbidden[suited[0]]} in the config forbids the pipeline for this kind of image."
        )


@dataclass(frozen=True)
class Analysis:
    kind: str
    findings: Findings
    model: str
    runtime: str
    settings: Sequence[BaseModel]  # the sections of the config that shaped the findings
    unvalidated: str  # why, or nothing
    holds: tuple[str, ...]  # the reasons
    correction: Correction | None = None
    part: str = ""  # of an image's findings, where they are sent or held apart
    parts: tuple["Analysis", ...] = ()
    print_warning: str = ""
    basis: Basis | None = None  # if its findings are to be kept
    lost_correction: str = ""  # the time of one that no longer fits the images
    is_attested: bool = False  # it is just what the author of its correction saw


def declined(verdict: Declined, kind: str = UNSUPPORTED) -> Outcome:
    return Outcome(kind=kind, status=verdict.status, reason=verdict.reason, more_may_arrive=verdict.more_may_arrive)


def analyse(
    image: Volume | Radiograph, kinds: Sequence[str] | Declined, task: Task, *, reservation: str = ""
) -> Analysis | Outcome:
    """`reservation` says why the image may not be of the class that the model was validated on."""
    if isinstance(kinds, Declined):
        return declined(kinds)
    for kind in kinds:
        bundle, settings = task.models.bundles[kind], task.policy.settings_of(kind)
        of_parts = [*settings, task.resection] if task.resection and PIPELINES[kind].resects else settings
        with task.stage("analyse"):
            findings, runtime = task.models.run(kind, partial(_apply, kind, image, bool(task.forced), of_parts))
        holds_on = partial(task.policy.holds.reasons, bundle)
        basis = Basis(
            pipeline=kind,
            model=bundle.identity,
            runtime=runtime,
            folder=f"{task.folder.name}-sight" if task.keeps and findings.keep else "",
            is_reversed=isinstance(findings, Findings) and findings.is_reversed,
            is_forced=bool(task.forced),
            lacking=tuple(PIPELINES[kind].steps.unvalidated_outputs(bundle)),
            reservation=reservation,
            holds=tuple(hold for hold in holds_on([]) if hold != task.policy.holds.on_pipeline(kind)),
        )
        if isinstance(findings, Findings):
            # A resection shapes the plan alone, so the outline keeps its UIDs.
            parts = tuple(judged(basis, part, of_parts, task, holds_on, name) for name, part in findings.parts.items())
            analysis = judged(basis, findings, settings, task, holds_on)
            return replace(analysis, parts=parts, basis=basis if basis.folder else None)
        outcome = declined(findings, kind if findings.status == "refused" else UNSUPPORTED)
        if basis.folder and findings.keep:
            save_arrays(findings.keep(), basis, task.folder.parent)
            outcome.basis = basis
        if findings.status == "refused":
            break
    return outcome


def _apply(kind: str, image: object, forced: bool, settings: list[BaseModel], model: object) -> Findings | Declined:
    return PIPELINES[kind].steps.analyse(image, model, forced, *settings)


def _lacking(basis: Basis, findings: Findings) -> list[str]:
    labels = {segment.label for segment in findings.segments}
    labels |= {site.label for site in findings.teeth or () if site.is_present}  # which a draft does not draw
    return [name for name in basis.lacking if name in labels or not labels]


def _doubts(basis: Basis, findings: Findings) -> list[str]:
    return list(filter(None, [lack_of_evidence(_lacking(basis, findings)), basis.reservation]))


def caveats_on(basis: Basis, findings: Findings, hold: str) -> tuple[str, ...]:
    """Those on the model come first."""
    return (*_doubts(basis, findings), *filter(None, [hold]), *findings.caveats)


def judged(
    basis: Basis,
    findings: Findings,
    settings: list[BaseModel],
    task: Task,
    holds_on: Callable[[list[str]], list[str]],
    part: str = "",
) -> Analysis:
    """`holds_on` says why the model's results are held, given those of their outputs that are not validated."""
    holds = tuple(filter(None, [*holds_on(_lacking(basis, findings)), basis.reservation, findings.hold, task.hold]))
    findings = replace(findings, caveats=caveats_on(basis, findings, task.hold))
    doubt = " ".join(_doubts(basis, findings))
    return Analysis(basis.pipeline, findings, basis.model, basis.runtime, settings, doubt, holds, part=part)
