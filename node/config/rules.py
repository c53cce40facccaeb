"""The part of the config that decides what is done with a series: tag rules, holds and the pipelines' settings."""

import re
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from itertools import groupby
from typing import TYPE_CHECKING, Annotated, Literal, Self, TypeAlias

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, create_model, model_validator

from dicom_io.findings import ObjectKind
from models.bundle import Bundle
from pipelines.registry import PIPELINES, registered


def _textual_keyword(keyword: str) -> str:
    from pydicom.datadict import dictionary_VR, tag_for_keyword  # only a config with rules pays for this import

    if not keyword or (tag := tag_for_keyword(keyword)) is None:
        raise ValueError(f"{keyword!r} is not a DICOM keyword, as StationName and SeriesDescription are")
    if dictionary_VR(tag).startswith(("SQ", "O", "UN")):
        raise ValueError(f"{keyword} holds no text to compare")
    return keyword


Kind = Annotated[str, AfterValidator(registered)]
Priority: TypeAlias = Literal["high", "normal", "low"]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Rule(Section):
    when: dict[Annotated[str, AfterValidator(_textual_keyword)], str] = {}
    older_than_days: Annotated[int, Field(ge=1, le=36500)] | None = None
    force: Kind | None = None
    forbid: tuple[Kind, ...] = ()
    skip: bool = False
    priority: Priority | None = None

    @model_validator(mode="after")
    def _check_effect(self) -> Self:
        if not (self.when or self.older_than_days):
            raise ValueError("a rule needs a condition: tags under when, or older_than_days")
        if sum(map(bool, (self.force, self.forbid, self.skip, self.priority))) != 1:
            raise ValueError("a rule needs either force or forbid or skip or priority, and only one of them")
        if self.older_than_days and (self.force or self.forbid):
            raise ValueError("older_than_days goes with skip or priority, not with force or forbid")
        return self

    def __str__(self) -> str:
        """Rules have no names, so one goes by its conditions."""
        conditions = self.when | ({"older_than_days": str(self.older_than_days)} if self.older_than_days else {})
        return 'rule "' + ", ".join(f"{keyword} = {pattern}" for keyword, pattern in conditions.items()) + '"'

    def matches(self, text_of: Callable[[str], str], age_days: int | None = None) -> bool:
        """A study of unknown age is never too old."""
        if self.older_than_days and (age_days or 0) <= self.older_than_days:
            return False
        return all(_matches(pattern, text_of(keyword)) for keyword, pattern in self.when.items())


def _matches(pattern: str, value: str) -> bool:
    """With the wildcards of a DICOM query (PS3.4 C.2.2.2.4), against the whole value or any one of its parts."""
    glob = pattern.strip().casefold().replace("[", "[[]")
    return any(fnmatchcase(part.strip(), glob) for part in (value.casefold(), *value.casefold().split("\\")))


class Holds(Section):
    pipelines: tuple[Kind, ...] = ()
    lifted: tuple[str, ...] = ()  # identities of imported models, so that each new import starts on hold

    def on_pipeline(self, kind: str) -> str:
        """The reason, or nothing."""
        if kind not in self.pipelines:
            return ""
        return f"The config holds every result of the {PIPELINES[kind].title} pipeline for review."

    def reasons(self, bundle: Bundle, unvalidated: Sequence[str]) -> list[str]:
        """Why a result with those outputs is held. A site that lifts an import's hold answers for it itself."""
        by_model = lack_of_evidence(unvalidated)
        if bundle.manifest.imported:
            on_hold = f'The imported model is on hold until "{bundle.identity}" is listed under holds.lifted.'
            by_model = "" if bundle.identity in self.lifted else on_hold
        return list(filter(None, [by_model, self.on_pipeline(bundle.manifest.pipeline)]))


def lack_of_evidence(outputs: Sequence[str]) -> str:
    """Outputs that differ only in a number, as teeth do, are named once: Tooth 31 to 35, 37, 41 to 43."""
    names = []
    for stem, alike in groupby(outputs, lambda name: re.sub(r"(?<= )[1-9][0-9]*$", "", name)):
        numbers = sorted(int(name.removeprefix(stem)) for name in alike if name != stem)
        runs = ([number for _, number in run] for _, run in groupby(enumerate(numbers), lambda it: it[1] - it[0]))
        names.append(stem + ", ".join(f"{run[0]} to {run[-1]}" if run[1:] else str(run[0]) for run in runs))
    return f"Not validated on real images with this model: {', '.join(names)}." if outputs else ""


if TYPE_CHECKING:
    PipelineSections = BaseModel
else:
    PipelineSections = create_model(
        "PipelineSections",
        **{it.section: (it.settings_class, it.settings_class()) for it in PIPELINES.values() if it.section},
    )


class Policy(PipelineSections):
    model_config = ConfigDict(frozen=True)

    rules: tuple[Rule, ...] = ()
    holds: Holds = Holds()
    keep_empty_frames: bool = False

    def withheld_from(self, kind: ObjectKind) -> frozenset[str]:
        """What some destination that gets this kind of object does not get: other kinds, or "planning" shapes."""
        return frozenset()

    def settings_of(self, kind: str) -> list[BaseModel]:
        """The pipeline's own section, if it has one."""
        return [getattr(self, section)] if (section := PIPELINES[kind].section) else []
