"""Raise an alarm when the process has changed, so that the model in use no longer fits it.

The method is Page's cumulative sum (CUSUM). Each heat's error is compared with the errors of earlier, usual heats, and
whatever exceeds an allowance is added to a sum. The alarm stands while a sum is above its limit. There are three sums
for each measured quantity: for readings above the prediction, for readings below it, and for more scatter.
"""

from dataclasses import dataclass
from typing import Final

import numpy as np

from fedtwin_twins.contract import Examples, Floats, Prediction
from fedtwin_twins.learning.prediction_intervals import NORMAL_HALF_WIDTH_SD

MIN_USUAL_HEATS: Final = 20
# The next three are in standard deviations of a heat's usual error.
# A smaller shift adds nothing. This also allows for a model doing better on the heats that it was fitted to.
_ALLOWANCE_SD: Final = 0.75
_ALARM_LIMIT_SD: Final = 8.0
_MAX_HEAT_SHIFT_SD: Final = 3.0  # With this cap an alarm takes four heats, however wrong they are.
_MAX_READING_ERROR_SD: Final = 4.0  # In the standard deviation that the prediction's interval implies.
_MIN_SD: Final = 0.05


@dataclass(frozen=True)
class DriftAlarmResult:
    """The alarm's level after each new heat, and where the change began."""

    levels: Floats  # The highest sum after each new heat, over its limit. From 1 on there is an alarm.
    # The index of the new heat at which the change began, or None if there is no alarm after the last.
    onset: int | None


def standardised_errors(examples: Examples, prediction: Prediction) -> Floats:
    """Return each heat's mean errors, in the standard deviations that the prediction's intervals imply.

    There is a row for each heat, and three blocks of columns with one column for each measured quantity: the error, its
    negative, and the square root of its size. A heat without a reading of a quantity has NaN there.
    """
    sd = (prediction.high - prediction.value) / NORMAL_HALF_WIDTH_SD
    error_sd = np.clip((examples.measured - prediction.value) / sd, -_MAX_READING_ERROR_SD, _MAX_READING_ERROR_SD)
    (groups, heat), (names, name) = (np.unique(it, return_inverse=True) for it in (examples.group, examples.name))
    cell, cells = heat * len(names) + name, len(groups) * len(names)
    counts = np.bincount(cell, minlength=cells)
    # Absolute errors are skewed, while their square roots are roughly symmetric.
    sums = (np.bincount(cell, values, cells) for values in (error_sd, -error_sd, np.sqrt(np.abs(error_sd))))
    return np.hstack([(it / np.where(counts, counts, np.nan)).reshape(len(groups), len(names)) for it in sums])


def detect_drift(usual: Floats, new: Floats) -> DriftAlarmResult:
    """Run the cumulative sums over the `new` heats, and return the alarm's levels and onset.

    Both arguments are rows of `standardised_errors`. The new heats are compared with the `usual` ones before them, and
    not with zero, so that a bias that the twin has always had raises no alarm.
    """
    counts = np.isfinite(usual).sum(axis=0)
    if not (usable_columns := counts >= MIN_USUAL_HEATS).any() or not len(new):
        return DriftAlarmResult(np.zeros(len(new)), None)
    usual, new = usual[:, usable_columns], new[:, usable_columns]
    spread = np.maximum(np.nanstd(usual, axis=0, ddof=1), _MIN_SD)
    shifts = (new - np.nanmean(usual, axis=0)) / spread
    excess = np.minimum(shifts, _MAX_HEAT_SHIFT_SD) - _ALLOWANCE_SD
    # The usual mean is itself uncertain, so its standard error is allowed for as well.
    increments = np.nan_to_num(excess - counts[usable_columns] ** -0.5)
    sums = np.cumsum(np.vstack([np.zeros(usable_columns.sum()), increments]), axis=0)
    levels = (sums - np.minimum.accumulate(sums))[1:] / _ALARM_LIMIT_SD
    if levels[-1].max() < 1:
        return DriftAlarmResult(levels.max(axis=1), None)
    rise_start = int(sums[:, levels[-1].argmax()].argmin())
    return DriftAlarmResult(levels.max(axis=1), rise_start + _most_likely_onset(shifts[rise_start:]))


def _most_likely_onset(shifts: Floats) -> int:
    """Return the row from which the shifts are most likely to be raised.

    The start of the highest sum is not good enough, since chance often sets that sum rising a few heats early. Two
    heats from before a large change would spoil a fit to the twenty after it.
    """
    totals, counts = (np.cumsum(it[::-1], axis=0) for it in (np.nan_to_num(shifts), np.isfinite(shifts)))
    # The evidence for a step upwards in the last 1, 2, 3 ... heats.
    evidence = (np.maximum(totals, 0) ** 2 / np.maximum(counts, 1)).sum(axis=1)
    return len(shifts) - 1 - int(evidence.argmax())
