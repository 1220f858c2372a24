"""What the unit's last heats say of this one's analysis: a new delivery, a sticking scale, a worn electrode."""

from dataclasses import dataclass
from typing import Final

import numpy as np

from fedtwin_twins.contract import Arrays, Floats, Parameter
from fedtwin_twins.heats import Indices
from fedtwin_twins.learning import least_squares
from fedtwin_twins.learning.least_squares import Problem, column
from fedtwin_twins.lf.chemistry.balance import Inputs, Ladle
from fedtwin_twins.lf.chemistry.correction import Estimate, estimate
from fedtwin_twins.lf.chemistry.parameters import ELEMENTS, STARTS, TOLERANCE_PCT
from fedtwin_twins.lf.past import MEMORIES, SLOW, Past
from fedtwin_twins.lf.windows import or_zero

GAINS: Final = (
    Parameter("gain_of_the_last_heat", 0.15, 0.12, 0.0, 1.0),
    Parameter("gain_of_the_last_heats", 0.65, 0.2, 0.0, 1.2),
    # A sample far from those of the heats before is partly an unmixed bath, and part of that distance fades.
    Parameter("fading_towards_the_last_heat", 0.0, 0.03, 0.0, 0.2),
    Parameter("fading_towards_the_last_heats", 0.0, 0.03, 0.0, 0.2),
)
PRIOR_GAINS: Final = np.tile(column(GAINS, "prior"), (len(ELEMENTS), len(STARTS), 1))
_MOST_ERROR_SD, _MOST_SCATTER_SD = 2.5, 5.0  # a bad sample counts as no more
_FARTHEST: Final = 10.0  # in tolerances; beyond it a sample is of another grade
_FEWEST_READINGS: Final = 10


@dataclass(frozen=True)
class Errors:
    """Of a model without drift, on earlier readings."""

    past: Past
    error_pct: Floats
    miss_sd: Floats

    def signals(self, inputs: Inputs, at_slot: Indices, at_ms: Indices) -> Floats:
        """What each gain multiplies, in mass %; and last, how widely the heats before scattered, if there are any."""
        errors, distances = [], []
        farthest_pct = _FARTHEST * TOLERANCE_PCT[inputs["element"]]
        for memory in MEMORIES:
            error_pct, filled = self.past.recall(memory, self.error_pct, at_slot, at_ms)
            errors.append(np.sqrt(filled) * error_pct)
            level_pct, filled = self.past.recall(memory, self.past.readings.inputs["start_pct"], at_slot, at_ms)
            distance = or_zero((level_pct - inputs["start_pct"]) / farthest_pct)
            distances.append(np.sqrt(filled) * farthest_pct * np.tanh(distance))
        miss_sd, filled = self.past.recall(SLOW, self.miss_sd, at_slot, at_ms)
        return np.column_stack([*errors, *distances, miss_sd * filled, filled])


def errors_on(past: Past, weights: Arrays, ladle: Ladle) -> Errors:
    found = estimate(weights, ladle, past.readings.inputs, past.readings.labels)
    errors_sd = (past.readings.measured - np.maximum(found.value_pct, 0)) / found.sd_pct
    errors_sd[np.isnan(past.readings.inputs["start_pct"])] = np.nan
    error_pct = found.sd_pct * np.clip(errors_sd, -_MOST_ERROR_SD, _MOST_ERROR_SD)
    return Errors(past, error_pct, np.minimum(np.abs(errors_sd), _MOST_SCATTER_SD))


def signals_of(inputs: Inputs, weights: Arrays, ladle: Ladle) -> Floats:
    """Of prepared examples. Those of a live heat come with theirs."""
    if "drift" in inputs:
        return np.asarray(inputs["drift"])
    return errors_on(inputs["past"].before(), weights, ladle).signals(inputs, *inputs["past"].asked())


def shift_pct(gains: Floats, signals: Floats, inputs: Inputs, found: Estimate) -> Floats:
    weighed = gains[inputs["element"], inputs["start"]] * signals[:, : len(GAINS)]
    return np.asarray(found.settled * weighed.sum(axis=1))


def fit_gains(signals: Floats, inputs: Inputs, found: Estimate, measured: Floats) -> Floats:
    gains, slopes = PRIOR_GAINS.copy(), signals[:, : len(GAINS)] * found.settled[:, None]
    error_pct = measured - np.maximum(found.value_pct, 0)
    for element, start in np.ndindex(gains.shape[:2]):
        rows = (inputs["element"] == element) & (inputs["start"] == start)
        if rows.sum() >= _FEWEST_READINGS:
            gains[element, start] = _linear(slopes[rows], error_pct[rows], TOLERANCE_PCT[element] / 4)
    return gains


def _linear(slopes: Floats, measured: Floats, noise: float) -> Floats:
    gains: Floats = least_squares.fit(
        Problem(GAINS, measured, lambda gains: slopes @ gains, noise, lambda _: slopes)
    ).values
    return gains
