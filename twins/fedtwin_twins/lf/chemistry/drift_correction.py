"""Correct the predicted analysis for drift, from the model's errors on the unit's last heats.

A new delivery of an alloy, a sticking scale or a worn electrode causes the same error on heat after heat. A signal is a
recent average that may predict this heat's error. A gain is the fitted share of a signal that is applied. Each element
has its own gains for each kind of starting sample.
"""

from dataclasses import dataclass
from typing import Final

import numpy as np

from fedtwin_twins.contract import Arrays, Floats, Parameter
from fedtwin_twins.heats import Indices
from fedtwin_twins.learning import least_squares
from fedtwin_twins.learning.least_squares import LeastSquaresProblem, parameter_array
from fedtwin_twins.lf.chemistry.correction_network import ContentEstimate, estimate
from fedtwin_twins.lf.chemistry.element_balance import Inputs, LadleChemistryParameters
from fedtwin_twins.lf.chemistry.parameters import ELEMENTS, START_KINDS, TOLERANCE_PCT
from fedtwin_twins.lf.earlier_readings import AVERAGES, LONG_AVERAGE, EarlierReadings
from fedtwin_twins.lf.temperature.input_windows import nan_to_zero

GAINS: Final = (
    Parameter("gain_of_the_last_heat", 0.15, 0.12, 0.0, 1.0),
    Parameter("gain_of_the_last_heats", 0.65, 0.2, 0.0, 1.2),
    # A sample far from those of the heats before is partly an unmixed bath, and part of that distance fades.
    Parameter("fading_towards_the_last_heat", 0.0, 0.03, 0.0, 0.2),
    Parameter("fading_towards_the_last_heats", 0.0, 0.03, 0.0, 0.2),
)
PRIOR_GAINS: Final = np.tile(parameter_array(GAINS, "prior"), (len(ELEMENTS), len(START_KINDS), 1))
# A bad sample's error counts as no more standard deviations than these.
_MAX_ERROR_SD, _MAX_SCATTER_SD = 2.5, 5.0
_MAX_DISTANCE_TOLERANCES: Final = 10.0  # A sample that lies further from those of the last heats is of another grade.
_MIN_READINGS: Final = 10


@dataclass(frozen=True)
class RecentAnalysisErrors:
    """The errors of the model without drift on earlier readings."""

    past: EarlierReadings
    error_pct: Floats  # Measured less predicted, and capped.
    miss_sd: Floats  # The absolute error in the prediction's standard deviations, and capped.

    def signals(self, inputs: Inputs, at_slot: Indices, at_ms: Indices) -> Floats:
        """Return a row of signals for each slot and time.

        The first four columns are what the gains multiply, in mass %: the short and the long average of the errors, and
        how far the short and the long average of the starting samples lie from this heat's. The fifth is the mean size
        of the last errors times the sixth, which is how complete that average is, from 0 to 1.
        """
        errors, distances = [], []
        farthest_pct = _MAX_DISTANCE_TOLERANCES * TOLERANCE_PCT[inputs["element"]]
        for average in AVERAGES:
            error_pct, completeness = self.past.weighted_mean(average, self.error_pct, at_slot, at_ms)
            errors.append(np.sqrt(completeness) * error_pct)
            level_pct, completeness = self.past.weighted_mean(
                average, self.past.readings.inputs["start_pct"], at_slot, at_ms
            )
            distance = nan_to_zero((level_pct - inputs["start_pct"]) / farthest_pct)
            distances.append(np.sqrt(completeness) * farthest_pct * np.tanh(distance))
        miss_sd, completeness = self.past.weighted_mean(LONG_AVERAGE, self.miss_sd, at_slot, at_ms)
        return np.column_stack([*errors, *distances, miss_sd * completeness, completeness])


def errors_on(past: EarlierReadings, weights: Arrays, ladle: LadleChemistryParameters) -> RecentAnalysisErrors:
    """Predict the earlier readings without any drift correction, and return the capped errors."""
    estimated = estimate(weights, ladle, past.readings.inputs, past.readings.labels)
    errors_sd = (past.readings.measured - np.maximum(estimated.value_pct, 0)) / estimated.sd_pct
    errors_sd[np.isnan(past.readings.inputs["start_pct"])] = np.nan
    error_pct = estimated.sd_pct * np.clip(errors_sd, -_MAX_ERROR_SD, _MAX_ERROR_SD)
    return RecentAnalysisErrors(past, error_pct, np.minimum(np.abs(errors_sd), _MAX_SCATTER_SD))


def signals_of(inputs: Inputs, weights: Arrays, ladle: LadleChemistryParameters) -> Floats:
    """Return the signals for these inputs.

    The inputs of a live heat bring theirs along. For prepared examples they are computed from the earlier readings.
    """
    if "drift" in inputs:
        return np.asarray(inputs["drift"])
    return errors_on(inputs["past"].within_reach(), weights, ladle).signals(inputs, *inputs["past"].slots_and_times())


def shift_pct(gains: Floats, signals: Floats, inputs: Inputs, estimated: ContentEstimate) -> Floats:
    """Return the correction to add to each prediction. It grows from 0 with the time since the sample."""
    shifts_pct = gains[inputs["element"], inputs["start"]] * signals[:, : len(GAINS)]
    return np.asarray(estimated.settled * shifts_pct.sum(axis=1))


def fit_gains(signals: Floats, inputs: Inputs, estimated: ContentEstimate, measured: Floats) -> Floats:
    """Fit the gains by element and kind of starting sample. Those with too few readings keep their priors."""
    gains, slopes = PRIOR_GAINS.copy(), signals[:, : len(GAINS)] * estimated.settled[:, None]
    error_pct = measured - np.maximum(estimated.value_pct, 0)
    for element, start in np.ndindex(gains.shape[:2]):
        rows = (inputs["element"] == element) & (inputs["start"] == start)
        if rows.sum() >= _MIN_READINGS:
            gains[element, start] = _fit_linear_gains(slopes[rows], error_pct[rows], TOLERANCE_PCT[element] / 4)
    return gains


def _fit_linear_gains(slopes: Floats, measured: Floats, noise: float) -> Floats:
    gains: Floats = least_squares.fit(
        LeastSquaresProblem(GAINS, measured, lambda gains: slopes @ gains, noise, lambda _: slopes)
    ).values
    return gains
