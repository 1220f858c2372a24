"""Has the process changed under its model? Page's cumulative sums, on the errors of each heat."""

from dataclasses import dataclass
from typing import Final

import numpy as np

from fedtwin_twins.contract import Examples, Floats, Prediction
from fedtwin_twins.learning.intervals import NORMAL_HALF_WIDTH_SD

FEWEST_USUAL_HEATS: Final = 20
# In standard deviations of a heat's usual error:
_ALLOWANCE: Final = 0.75  # a shift below this adds nothing, which also covers that a model flatters the heats it saw
_LIMIT: Final = 8.0
_MOST_OF_ONE_HEAT: Final = 3.0  # so it takes four heats to raise an alarm, however wrong they are
_MOST_OF_ONE_READING: Final = 4.0  # of the interval's own standard deviation
_LEAST_SD: Final = 0.05


@dataclass(frozen=True)
class Watch:
    levels: Floats  # after each new heat; an alarm from 1 on
    onset: int | None  # the new heat at which the change began, if the alarm stands after the last


def surprises(examples: Examples, prediction: Prediction) -> Floats:
    """A row for each heat. For each measured name: how far its readings lay above, below and off; NaN without any."""
    sd = (prediction.high - prediction.value) / NORMAL_HALF_WIDTH_SD
    above = np.clip((examples.measured - prediction.value) / sd, -_MOST_OF_ONE_READING, _MOST_OF_ONE_READING)
    (groups, heat), (names, name) = (np.unique(it, return_inverse=True) for it in (examples.group, examples.name))
    cell, cells = heat * len(names) + name, len(groups) * len(names)
    counts = np.bincount(cell, minlength=cells)
    # The root of a miss is about as symmetric as the miss itself is skewed.
    sums = (np.bincount(cell, values, cells) for values in (above, -above, np.sqrt(np.abs(above))))
    return np.hstack([(it / np.where(counts, counts, np.nan)).reshape(len(groups), len(names)) for it in sums])


def watch(usual: Floats, new: Floats) -> Watch:
    """Compare rows of `surprises` with those of the heats before, so that a twin's own habits raise no alarm."""
    counts = np.isfinite(usual).sum(axis=0)
    if not (known := counts >= FEWEST_USUAL_HEATS).any() or not len(new):
        return Watch(np.zeros(len(new)), None)
    usual, new = usual[:, known], new[:, known]
    spread = np.maximum(np.nanstd(usual, axis=0, ddof=1), _LEAST_SD)
    shifts = (new - np.nanmean(usual, axis=0)) / spread
    excess = np.minimum(shifts, _MOST_OF_ONE_HEAT) - _ALLOWANCE
    sums = np.cumsum(np.vstack([np.zeros(known.sum()), np.nan_to_num(excess - counts[known] ** -0.5)]), axis=0)
    levels = (sums - np.minimum.accumulate(sums))[1:] / _LIMIT
    if levels[-1].max() < 1:
        return Watch(levels.max(axis=1), None)
    rising = int(sums[:, levels[-1].argmax()].argmin())
    return Watch(levels.max(axis=1), rising + _likeliest_step(shifts[rising:]))


def _likeliest_step(shifts: Floats) -> int:
    """The row from which on they are raised.

    The highest sum is often one that chance set rising a few heats early, and two heats from before a large change
    spoil a fit to twenty after it.
    """
    totals, counts = (np.cumsum(it[::-1], axis=0) for it in (np.nan_to_num(shifts), np.isfinite(shifts)))
    return len(shifts) - 1 - int((np.maximum(totals, 0) ** 2 / np.maximum(counts, 1)).sum(axis=1).argmax())
