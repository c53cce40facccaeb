"""The child processes that keep images open for reviewers' drafts. Each starts when needed, and ends when idle."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from threading import Lock
from typing import Any, ClassVar, TypeVar

import numpy as np
from pydantic import BaseModel

from dicom_io.drawing import Survey
from dicom_io.findings import ImageScale, Landmark
from dicom_io.work_up import WorkUp
from node.index.corrections import Basis
from node.index.outcome import DefectFacts, ToothFacts, Value
from node.workers.process import WHOLE_SCAN, Child, Gone, Wording
from node.workers.tuning import give_back_memory
from pipelines.editing import Difference
from pipelines.registry import PIPELINES

T = TypeVar("T")

_DEADLINE_SECONDS, _IDLE_SECONDS = 120, 900
_WORDING = Wording(
    "Measuring", "The images could not be measured: the process that does so has crashed.", "This could not be measured"
)


@dataclass(frozen=True)
class Request:
    files: tuple[Path, ...]
    is_image: bool  # and no volume
    results: Path  # holds the folders of the series
    basis: Basis
    settings: tuple[BaseModel, ...]
    changes: dict[str, Any]  # to the result that the reviewer sees
    hold: str = ""  # as its task would have


@dataclass(frozen=True)
class Sketch:
    """Findings without their shapes."""

    AS_FOUND: ClassVar = ("summary", "notes", "landmarks", "lines", "scale", "survey", "work_up")

    values: dict[str, Value]
    teeth: tuple[ToothFacts, ...] | None
    defects: tuple[DefectFacts, ...] | None
    alerts: list[str]
    curves: dict[str, list[tuple[float, float, float]]]
    summary: tuple[str, ...]
    caveats: tuple[str, ...]  # with those on the model and on the images
    caveat_count: int  # of the findings' own
    notes: tuple[str, ...]
    landmarks: tuple[Landmark, ...]
    lines: tuple[np.ndarray, ...]
    scale: ImageScale | None
    survey: Survey | None
    work_up: WorkUp | None


@dataclass(frozen=True)
class Draft:
    pixels: str  # these two are digests, as a correction keeps them
    subject: str
    size: tuple[int, int, float] | None  # of an image: its rows, its columns, and a pixel's height over its width
    changes: dict[str, Any]  # by anyone
    differences: list[Difference]  # from the result that the reviewer sees
    mm: float | None  # the largest from what the model gave
    handles: dict[str, Any]
    problem: str  # why there is no sketch
    sketch: Sketch | None


class _Drafter:
    def __init__(self) -> None:
        self._lock = Lock()
        self._child: Child | None = None
        self._opened: set[Path] = set()

    def __call__(self, function: Callable[[Request], T], request: Request) -> T:
        """A JawnodeError or OSError of the child is raised here."""
        with self._lock:
            try:
                return self._ask(function, request)
            except Gone:  # it may have ended by itself just now
                return self._ask(function, request)

    def _ask(self, function: Callable[[Request], T], request: Request) -> T:
        if not (self._child and self._child.is_alive):
            rest = {} if request.is_image else {"rest": give_back_memory}
            self._child, self._opened = Child(_WORDING, idle_seconds=_IDLE_SECONDS, **rest), set()
        file = request.files[0]
        with nullcontext() if request.is_image or file in self._opened else WHOLE_SCAN:
            self._opened.add(file)
            return self._child.call(function, request, seconds=_DEADLINE_SECONDS, opens=file)


def _draft(request: Request) -> Draft:
    from node.processing.drafting import draft  # the parent needs none of these heavy imports

    return draft(request)


def _jpeg(request: Request) -> bytes:
    from node.processing.radiograph_view import as_jpeg

    return as_jpeg(request.files[0])


_DRAFTERS = {kind: _Drafter() for kind in PIPELINES}  # a plan takes seconds, which a dragged landmark must not wait for


def draft_in_child(request: Request) -> Draft:
    return _DRAFTERS[request.basis.pipeline](_draft, request)


def jpeg_in_child(request: Request) -> bytes:
    return _DRAFTERS[request.basis.pipeline](_jpeg, request)
