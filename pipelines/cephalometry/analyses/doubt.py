"""Each value with the error to expect of it, which follows from those of its landmarks."""

import math
from dataclasses import dataclass

import numpy as np

from pipelines.cephalometry.parameters import Measure, facing_right

# The expected errors that matter, unless a measurement has a tolerance of its own. They put just under a third of
# unseen images in doubt; the training images would not tell, as the tracer knows them by heart.
TOLERANCES = {"deg": 3.15, "mm": 2.0, "%": 3.15}
# A round Gaussian's mean error along one line, over its mean radial error. The heatmaps are nearly round.
_ALONG_A_LINE = 2 / math.pi
_MAIN_SHARE = 0.25  # of a value's variance


@dataclass(frozen=True, eq=False)
class Estimate:
    value: float  # rounded as it is stored, so that every report rounds it further in the same way
    expected_error: float | None  # the mean absolute error; None where a person placed every landmark
    is_uncertain: bool
    blamed: np.ndarray  # (landmark,) bool: those to check, if it is uncertain


@dataclass(frozen=True, eq=False)
class Face:
    """A tracing, ready to be measured. It looks to the right, and has one unit along both axes."""

    points: np.ndarray
    errors: np.ndarray  # (landmark,): the mean radial error to expect
    unplaced: np.ndarray  # (landmark,) bool: in doubt by an unknown amount, as one outside the image is
    has_scale: bool  # the unit is the millimetre

    @classmethod
    def of(cls, square: np.ndarray, errors: np.ndarray, unplaced: np.ndarray, column_mm: float | None) -> "Face":
        """From widths of a pixel."""
        return cls(facing_right(square) * (column_mm or 1), errors * (column_mm or 1), unplaced, bool(column_mm))

    def can_give(self, measure: Measure) -> bool:
        return self.has_scale or measure.unit != "mm"

    def estimate(self, measure: Measure) -> Estimate | None:
        """None for a length without a scale, and where two points coincide."""
        if not self.can_give(measure) or math.isnan(value := measure.value_on(self.points)):
            return None
        variances = (_ALONG_A_LINE * measure.sensitivity(self.points) * self.errors) ** 2
        error, blamed = math.sqrt(variances.sum()), self.unplaced & measure.rests_on
        if error > (measure.declared.tolerance or TOLERANCES[measure.unit]):
            blamed = blamed | (variances >= min(_MAIN_SHARE * variances.sum(), variances.max()))
        is_known = error > 0 and not (self.unplaced & measure.rests_on).any()
        return Estimate(round(value, 2), round(error, 2) if is_known else None, bool(blamed.any()), blamed)
