"""A tracing in which a clinician has moved landmarks or set the scale."""

import math
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import Field

from dicom_io.drawing import Ruler, Survey
from dicom_io.findings import Declined, Findings
from dicom_io.radiograph import Radiograph
from pipelines import editing
from pipelines.cephalometry.analysis import interpret, is_outside
from pipelines.cephalometry.face_view import face_size
from pipelines.cephalometry.geometry import distance, lead
from pipelines.cephalometry.header_scale import FACE_SIZES_MM
from pipelines.cephalometry.landmarks import NAMES, OUTPUT, SYMBOLS, Tracing
from pipelines.cephalometry.orientation import faces_right
from pipelines.cephalometry.parameters import locate
from pipelines.cephalometry.settings import Settings
from pipelines.editing import Difference, Sight
from pipelines.registry import Points

_LONGEST_MOVE = 0.25  # of S-N plus N-Me, which is about 45 mm on an adult
_SHORTEST_RULER_MM = 10  # on which a click that is 0.2 mm off already makes 2%
# What holds in every face: along the line that heads each group, the first of a pair comes before the second.
_ORDER = {
    ("Po", "Or", "behind"): (("S", "N"), ("N", "NS"), ("PNS", "ANS"), ("ANS", "Pn"), ("Go", "Me"), ("Pog", "PogS")),
    ("N", "Me", "above"): (("Or", "A"), ("A", "B"), ("B", "Me"), ("UIA", "UIT"), ("LIT", "LIA"), ("Ls", "Li")),
}
_DENSE, _THIN = ("Po", "UMT", "LMT", "UPM", "LPM"), ("NS", "Pn", "Sn", "Ls", "Li", "PogS")


class KnownLength(editing.Entry):
    ends: tuple[tuple[float, float], tuple[float, float]]
    length_mm: float

    @property
    def ruler(self) -> Ruler:
        return Ruler(*self.ends, self.length_mm)


class Changes(editing.Changes):
    moved: dict[str, tuple[float, float]] = Field(default_factory=dict)
    scale: KnownLength | None = None


class Editor(editing.Editor[Changes]):
    CHANGES, OUTPUT = Changes, OUTPUT

    def __init__(self, radiograph: Radiograph, sight: Sight, settings: Settings) -> None:
        self._radiograph, self._sight, self._settings = radiograph, sight, settings

    def _points(self, changes: Changes) -> dict[str, tuple[float, float]]:
        """Rounded as a result keeps them."""
        return {**self._sight.landmarks, **{key: (round(x, 2), round(y, 2)) for key, (x, y) in changes.moved.items()}}

    def _moves(self, before: Changes, after: Changes) -> dict[str, tuple[float, float]]:
        former = self._points(before)
        return {symbol: place for symbol, place in self._points(after).items() if place != former.get(symbol)}

    def objection(self, before: Changes, after: Changes) -> str:
        problem = objection(self._radiograph, self._points(before), self._moves(before, after), self._settings)
        if problem or not after.scale:
            return problem
        return ruler_objection(self._radiograph, self._points(after), after.scale.ruler)

    def findings(self, changes: Changes, *, is_draft: bool = False) -> Findings | Declined:
        sight, moved = self._sight, self._moves(Changes(), changes)
        return interpret_points(
            self._radiograph,
            self._points(changes),
            [symbol for symbol in sight.uncertain if symbol not in moved],
            sight.confidence,
            self._settings,
            errors={symbol: error for symbol, error in sight.errors.items() if symbol not in moved},
            survey=replace(sight.survey or Survey(), ruler=changes.scale.ruler) if changes.scale else sight.survey,
        )

    def differences(self, before: Changes, after: Changes, findings: Findings | Declined) -> list[Difference]:
        scale, former, listed = findings.scale if isinstance(findings, Findings) else None, self._points(before), []
        for symbol, place in self._moves(before, after).items():
            shift = np.subtract(place, former[symbol]) * (1, self._radiograph.aspect)
            mm = float(np.linalg.norm(shift)) * scale.mm_per_px if scale else None
            listed.append(Difference(symbol, f"moved {symbol}" + (f" by {mm:.1f} mm" if mm else ""), mm))
        if after.scale != before.scale:
            words = f"set the scale by a length of {after.scale.length_mm:g} mm" if after.scale else "reset the scale"
            listed.append(Difference("", words))
        return listed

    def handles(self, changes: Changes) -> dict[str, Any]:
        return changes.model_dump(mode="json", include={"scale"})


def _array(points: Points) -> np.ndarray:
    return np.array([points[symbol] for symbol in SYMBOLS], float)


def objection(radiograph: Radiograph, points: Points, moved: Points, settings: Settings) -> str:
    """Why the landmarks cannot go there, or nothing."""
    if unknown := [symbol for symbol in moved if symbol not in NAMES]:
        return f"{unknown[0]!r} is no landmark. Use: {', '.join(SYMBOLS)}."
    before, after = _array(points), _array({**points, **moved})
    if off_radiograph := [symbol for symbol in np.array(SYMBOLS)[is_outside(radiograph, after)] if symbol in moved]:
        return f"{NAMES[off_radiograph[0]]} would lie outside the image."
    before, after = before * (1, radiograph.aspect), after * (1, radiograph.aspect)
    for symbol, start, end in zip(SYMBOLS, before, after, strict=True):
        if distance(start, end) > _LONGEST_MOVE * face_size(before):
            return f"{NAMES[symbol]} is too far from where it was found. If the tracing is that wrong, reject it."
    if faces_right(before) != faces_right(after):
        return "The face would look the other way."
    for (*line, place), pairs in _ORDER.items():
        for first, second in pairs:
            if {first, second} & moved.keys() and not lead(*locate((second, first, *line), after)) > 0:
                return f"{NAMES[first]} must lie {place} {NAMES[second].lower()}."
    for name, parameter in settings.parameters().items():
        if np.isnan(parameter.value(after)) and not np.isnan(parameter.value(before)):
            return f"{name} could not be measured, because two of its points would coincide."
    return ""


def ruler_objection(radiograph: Radiograph, points: Points, ruler: Ruler) -> str:
    """Why a reviewer's two clicks and length cannot set the scale, or nothing."""
    if is_outside(radiograph, np.array([ruler.start, ruler.end])).any():
        return "Both ends of the length must lie on the image."
    if not ruler.length_mm >= _SHORTEST_RULER_MM:
        return f"Mark a length of at least {_SHORTEST_RULER_MM} mm."
    if math.dist(ruler.start, ruler.end) < 1:
        return "The two ends of the length coincide."
    size_mm = ruler.column_mm(radiograph.aspect) * face_size(_array(points) * (1, radiograph.aspect))
    if not FACE_SIZES_MM[0] <= size_mm <= FACE_SIZES_MM[1]:
        return (
            f"That length makes the skull an impossible size: S-N plus N-Me would be {size_mm:.0f} mm, and must be "
            f"{FACE_SIZES_MM[0]} to {FACE_SIZES_MM[1]}. Count the ruler's ticks again."
        )
    return ""


def interpret_points(
    radiograph: Radiograph,
    points: Points,
    uncertain: Collection[str],
    confidence: float,
    settings: Settings,
    *,
    errors: Mapping[str, float] = {},
    survey: Survey | None = None,
) -> Findings | Declined:
    """As `interpret`, for landmarks that no network has just placed."""
    placed, doubtful = _array(points), np.array([symbol in uncertain for symbol in SYMBOLS])
    is_negative = _grey(radiograph, locate(_DENSE, placed)) < _grey(radiograph, locate(_THIN, placed))
    expected = np.array([errors.get(symbol, 0.0) for symbol in SYMBOLS])
    return interpret(radiograph, Tracing(placed, expected, doubtful, is_negative, confidence), settings, survey)


def _grey(radiograph: Radiograph, points: np.ndarray) -> float:
    columns, rows = points.round().clip(0, np.array(radiograph.pixels.shape[::-1]) - 1).astype(int).T
    return float(np.median(radiograph.pixels[rows, columns]))
