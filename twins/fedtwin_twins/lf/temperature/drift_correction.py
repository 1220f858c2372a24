"""Correct the temperature prediction for drift, from the model's errors on the unit's last heats.

If the last heats ended colder than predicted, the losses are probably higher at present than when the model was fitted.
The correction scales the losses since the last dip, or shifts the tapping loss before the first dip.

A signal is a recent average of such errors. A gain is the fitted share of a signal that is applied.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Final

import numpy as np

from fedtwin_twins.contract import Arrays, Floats, Parameter
from fedtwin_twins.heats import Indices
from fedtwin_twins.learning import least_squares
from fedtwin_twins.learning.least_squares import LeastSquaresProblem
from fedtwin_twins.lf.earlier_readings import AVERAGES, LONG_AVERAGE, EarlierReadings
from fedtwin_twins.lf.temperature import correction_network
from fedtwin_twins.lf.temperature.energy_balance import LadleThermalParameters
from fedtwin_twins.lf.temperature.input_windows import SINCE_DIP
from fedtwin_twins.lf.temperature.parameters import PROBE_NOISE_FLOOR_K

GAINS: Final = (
    Parameter("gain_of_the_last_heat", 0.1, 0.1, 0.0, 1.0),
    Parameter("gain_of_the_last_heats", 0.7, 0.2, 0.0, 1.2),
    Parameter("gain_at_tapping", 0.8, 0.2, 0.0, 1.2),
)
SIGNAL_COUNT: Final = len(GAINS) + 2
UNFITTED_GAINS: Final = (0.15, 0.85, 1.0)  # Before a fit, most of an error repeats on every heat.
# A bad dip's error counts as no more than this many half-widths of its interval.
_MAX_ERROR_WIDTHS: Final = 2.0
# The share of the losses that the correction may take away. It is under 1, so that a waiting bath always cools.
_LOSS_SHARE_RANGE: Final = (-2.0, 0.8)
_MIN_LOSS_K: Final = 3.0


@dataclass(frozen=True)
class RecentTemperatureErrors:
    """The errors of the model without drift on earlier readings, and the heat loss that it predicted for each."""

    past: EarlierReadings
    error_k: Floats
    loss_k: Floats

    def signals(self, at_slot: Indices, at_ms: Indices) -> Floats:
        """Return a row of signals for each slot and time.

        The first two columns are the share by which the losses were overrated, in the short and the long average. The
        third is the mean error in K, which corrects the tapping loss. The last two are the usual dip of those heats in
        °C, and how complete that average is, from 0 to 1.
        """
        loss_shares = []
        for average in AVERAGES:
            error_k, completeness = self.past.weighted_mean(average, self.error_k, at_slot, at_ms)
            loss_k, _ = self.past.weighted_mean(average, self.loss_k, at_slot, at_ms)
            loss_shares.append(np.sqrt(completeness) * error_k / np.maximum(loss_k, _MIN_LOSS_K))
        error_k, completeness = self.past.weighted_mean(LONG_AVERAGE, self.error_k, at_slot, at_ms)
        level = self.past.weighted_mean(LONG_AVERAGE, self.past.readings.inputs["dips_c"][:, SINCE_DIP], at_slot, at_ms)
        return np.column_stack([*loss_shares, np.sqrt(completeness) * error_k, *level])


def errors_on(past: EarlierReadings, weights: Arrays, furnace: LadleThermalParameters) -> RecentTemperatureErrors:
    """Predict the earlier readings without any drift correction, and return the capped errors."""
    value_c, half_width_k, loss_k = correction_network.predict(
        weights, furnace, past.readings.inputs, past.readings.labels
    )
    most_k = _MAX_ERROR_WIDTHS * half_width_k
    return RecentTemperatureErrors(past, np.clip(past.readings.measured - value_c, -most_k, most_k), loss_k)


def signals_of(inputs: Mapping[str, Any], weights: Arrays, furnace: LadleThermalParameters) -> Floats:
    """Return the signals for these inputs.

    The inputs of a live heat bring theirs along. For prepared examples they are computed from the earlier readings.
    """
    if "drift" in inputs:
        return np.asarray(inputs["drift"])
    return errors_on(inputs["past"].within_reach(), weights, furnace).signals(*inputs["past"].slots_and_times())


def shift_k(gains: Floats, signals: Floats, inputs: Mapping[str, Any], loss_k: Floats) -> Floats:
    """Return the correction to add to each prediction, given the heat loss `loss_k` since its last dip."""
    share = np.clip(signals[:, :2] @ gains[:2], *_LOSS_SHARE_RANGE)
    return np.where(inputs["from_tap"], gains[2] * signals[:, 2], share * loss_k)


def fit_gains(signals: Floats, inputs: Mapping[str, Any], loss_k: Floats, error_k: Floats) -> Floats:
    """Fit the gains so that the correction explains as much as it can of the errors `error_k`."""
    problem = LeastSquaresProblem(
        GAINS, error_k, lambda gains: shift_k(gains, signals, inputs, loss_k), PROBE_NOISE_FLOOR_K
    )
    gains: Floats = least_squares.fit(problem).values
    return gains
