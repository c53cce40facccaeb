"""From landmarks to findings. It needs no network, so a moved landmark is measured again at once."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from dicom_io.drawing import Survey
from dicom_io.findings import Declined, Findings, Landmark, Measurement
from dicom_io.radiograph import Radiograph
from dicom_io.work_up import Reading, WorkUp
from pipelines.cephalometry.analyses.doubt import Face
from pipelines.cephalometry.analyses.readings import named_analyses
from pipelines.cephalometry.analyses.summary import summary_of
from pipelines.cephalometry.face_view import face_size
from pipelines.cephalometry.landmarks import NAMES, SYMBOLS, Tracing
from pipelines.cephalometry.parameters import Measure, locate
from pipelines.cephalometry.picture import draw_sheet
from pipelines.cephalometry.scale import scale_of
from pipelines.cephalometry.settings import Settings
from pipelines.cephalometry.standard_analysis import STANDARD
from pipelines.cephalometry.survey import OUTLINES_NOTE, survey_at
from pipelines.wording import listed

TITLE = "Cephalometric analysis"
# Wide enough for any deformity that a surgeon might treat. Beyond them the landmarks are wrong.
POSSIBLE = {
    "SNA": (55, 110), "SNB": (50, 115), "ANB": (-25, 25), "SN-PP": (-15, 35), "SN-MeGo": (0, 80),
    "Gonial angle": (85, 170), "Facial height ratio": (35, 100),
}  # fmt: skip


def is_outside(radiograph: Radiograph, points: np.ndarray) -> np.ndarray:
    return np.asarray(~((points >= -0.5) & (points <= np.array(radiograph.pixels.shape[::-1]) - 0.5)).all(1))


def interpret(
    radiograph: Radiograph, tracing: Tracing, settings: Settings, survey: Survey | None = None
) -> Findings | Declined:
    square = tracing.points * (1, radiograph.aspect)  # in widths of a pixel along both axes
    if problem := _implausible(square):
        return Declined("refused", problem)
    survey = survey_at(survey, tracing.points, radiograph.aspect)
    scale = scale_of(radiograph, face_size(square), settings, survey.ruler)

    outside = is_outside(radiograph, tracing.points)
    # Results of earlier releases say which landmarks were uncertain, and not by how much.
    unplaced = outside | (tracing.uncertain & (tracing.expected_errors == 0))
    face, measures = Face.of(square, tracing.expected_errors, unplaced, scale.column_mm), settings.parameters()
    estimates = {name: found for name, measure in measures.items() if (found := face.estimate(measure))}
    analyses = named_analyses(face, estimates, radiograph.subject, settings)
    shown, names = analyses[0].readings, settings.listings()[analyses[0].name]
    blamed = np.any([np.zeros_like(outside), *(estimates[it.name].blamed for it in shown)], axis=0)
    undefined = [name for name in names if name not in estimates and face.can_give(measures[name])]
    caveats = [
        scale.caveat,
        _doubts(shown, blamed, outside),
        *(f"{name} cannot be measured, because two of its points coincide." for name in undefined),
    ]
    known = np.where(unplaced, 0, tracing.expected_errors).round(3).tolist()
    errors = {symbol: error for symbol, error in zip(SYMBOLS, known, strict=True) if error}
    findings = Findings(
        TITLE,
        (),
        tuple(filter(None, caveats)),
        tracing.confidence,
        more_may_arrive=False,
        summary=summary_of(face, radiograph.subject, settings),
        measurements=tuple(
            Measurement(
                it.name,
                it.value,
                it.unit,
                locate(measures[it.name].points, tracing.points),
                norm=it.norm,
                is_uncertain=it.is_uncertain,
            )
            for it in shown
        ),
        scale=scale.reported,
        landmarks=tuple(
            Landmark(symbol, NAMES[symbol], float(x), float(y), float(error), bool(is_doubtful))
            for symbol, (x, y), error, is_doubtful in zip(
                SYMBOLS, tracing.points, tracing.expected_errors, blamed | unplaced, strict=True
            )
        ),
        notes=tuple(filter(None, [scale.note, OUTLINES_NOTE])),
        lines=_lines((measures[name] for name in names), tracing.points),
        work_up=WorkUp(analyses, radiograph.subject, radiograph.aspect, scale.column_mm, errors),
        survey=survey,
    )
    return replace(findings, draw=partial(draw_sheet, radiograph, tracing.is_negative, scale.column_mm))


def _implausible(square: np.ndarray) -> str:
    if not np.isfinite(square).all():
        return "The tracing is incomplete: a landmark has no position."
    for name, (low, high) in POSSIBLE.items():
        if not low <= (value := STANDARD[name].value(square)) <= high:
            return f"The tracing is not plausible: {name} would be {value:.0f}, and must be {low} to {high}."
    return ""


def _doubts(shown: Sequence[Reading], blamed: np.ndarray, outside: np.ndarray) -> str:
    if not (names := [it.name for it in shown if it.is_uncertain]):
        return ""
    symbols, advice = np.array(SYMBOLS), {"Outside the image:": blamed & outside, "Check": blamed & ~outside}
    sentences = [f"{words} {listed(symbols[chosen])}." for words, chosen in advice.items() if chosen.any()]
    return " ".join([f"Uncertain: {listed(names)}.", *sentences])


def _lines(measures: Iterable[Measure], points: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each line that a measurement rests on, once. A ratio's two lengths would only add clutter."""
    terms = [term for measure in measures for term in measure.terms if term.kind != "ratio"]
    ends = {tuple(sorted(line)) for term in terms for line in term.lines}
    return tuple(locate(line, points) for line in sorted(ends))
