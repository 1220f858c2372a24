"""One result of a table of trials, as a blend of a Gaussian process and randomised trees, checked on unseen groups."""

from dataclasses import dataclass
from functools import cached_property
from typing import Final

import numpy as np
from scipy.spatial.distance import cdist

from fedtwin_twins.contract import Arrays, Floats, Mask
from fedtwin_twins.heat_treatment.surrogate import gaussian_process, trees
from fedtwin_twins.heats import Indices
from fedtwin_twins.learning.gate import FEWEST_JUDGED
from fedtwin_twins.learning.intervals import NORMAL_HALF_WIDTH_SD, needed_factor

_TREES, _TREES_IN_CHECK = 100, 25
_FOLDS: Final = 5
_MOST_LEFT_OUT_SINGLY: Final = 20
_MOST_KRIGED: Final = 1000  # the newest rows; the trees see all
_MOST_FOR_LENGTHS: Final = 500
_RANKS: Final = np.linspace(0, 1, 33)
_SERIES_DISCOUNT: Final = 0.7  # n rows of one part weigh in the trees as n to the power 0.3
_NEAR: Final = 0.1  # of a column's range
_SAME: Final = 0.05  # of a column's range: 499 and 501 °C, as logged, are one setting
_SKEWED: Final = 20  # a column whose greatest value is this many times its median is taken on a logarithmic scale


@dataclass(frozen=True)
class Check:
    """How the surrogate did on groups that it had not seen, beside the mean of the others."""

    left_out: str  # "settings" or "parts"
    groups: int
    rows: int
    rmse: float | None  # None with too few groups to tell
    mean_rmse: float | None
    r2: float | None
    beats_mean: bool  # by more than one standard error


@dataclass(frozen=True)
class Surrogate:
    arrays: Arrays

    def predict(self, inputs: Floats) -> tuple[Floats, Floats]:
        """The value and the half width of the 90 % interval. A missing input is taken as the table's median."""
        smooth, rough, half_width = self.members(inputs)
        share, widening, doubt = self.arrays["blend"]
        value = share * smooth + (1 - share) * rough
        if doubt:
            value -= doubt * self.remoteness(inputs) * (value - self.arrays["level"][0])
        return value, widening * half_width

    def remoteness(self, inputs: Floats) -> Floats:
        """0 at a trial, and 1 well away from all."""
        apart = cdist(_scaled(inputs, self.arrays)[0], self.arrays["inputs"]).min(axis=1)
        return np.asarray(-np.expm1(-((apart / _NEAR) ** 2)))

    def members(self, inputs: Floats) -> tuple[Floats, Floats, Floats]:
        (scaled, for_trees), (mean, sd) = _scaled(inputs, self.arrays), self.arrays["level"]
        smooth, spread = self._kriging.predict(scaled)
        return (
            mean + sd * smooth,
            mean + sd * trees.averaged(self.arrays, for_trees),
            NORMAL_HALF_WIDTH_SD * sd * spread,
        )

    @cached_property
    def _kriging(self) -> gaussian_process.Kriging:
        return gaussian_process.conditioned(*(self.arrays[name] for name in ("inputs", "of_part", "results", "logs")))


def fit(inputs: Floats, of_part: Mask, results: Floats, seed: int) -> tuple[Surrogate, Check]:
    """Whole parts are left out in turn or, where there are few parts, whole settings. Rows are oldest first."""
    whole, left_out, group = _grown(inputs, of_part, results, _TREES, seed), "parts", _distinct(inputs[:, of_part])
    if group.max() + 1 < 2 * FEWEST_JUDGED:
        left_out, group = "settings", _distinct(np.round(_scaled(inputs, whole)[0] / _SAME))
    count = int(group.max()) + 1
    if count < FEWEST_JUDGED:
        check = Check(left_out, count, len(results), None, None, None, False)
        return Surrogate(whole | {"blend": np.array([0.5, 2.0, 0.0])}), check

    folds = count if count <= _MOST_LEFT_OUT_SINGLY else _FOLDS
    fold = np.random.default_rng(seed).permutation(count)[group] % folds
    smooth, rough, half_width, mean, remote, blended, answered = np.zeros((7, len(results)))
    for held in fold == np.arange(folds)[:, None]:
        trial = Surrogate(_grown(inputs[~held], of_part, results[~held], _TREES_IN_CHECK, seed))
        (smooth[held], rough[held], half_width[held]), mean[held] = trial.members(inputs[held]), results[~held].mean()
        remote[held] = trial.remoteness(inputs[held])
    for held in fold == np.arange(folds)[:, None]:
        share = _share(smooth[~held], rough[~held], results[~held])
        blended[held] = share * smooth[held] + (1 - share) * rough[held]
    claimed, real = blended - mean, results - mean
    for held in fold == np.arange(folds)[:, None]:
        doubt = _doubt(claimed[~held], real[~held], group[~held])
        answered[held] = (blended - doubt * remote * claimed)[held]

    ours, theirs, beats = (answered - results) ** 2, real**2, _beats(claimed, real, group)
    r2 = float(1 - ours.mean() / results.var()) if results.var() else None
    check = Check(left_out, count, len(results), float(ours.mean() ** 0.5), float(theirs.mean() ** 0.5), r2, beats)
    blend = [
        _share(smooth, rough, results),
        needed_factor(answered - results, half_width),
        _doubt(claimed, real, group),
    ]
    return Surrogate(whole | {"blend": np.array(blend)}), check


def is_skewed(column: Floats) -> bool:
    return bool(np.nanmin(column) >= 0 and np.nanmax(column) > _SKEWED * typical(column))


def typical(column: Floats) -> float:
    return float(np.median(positive)) if len(positive := column[column > 0]) else np.inf


def _grown(inputs: Floats, of_part: Mask, results: Floats, count: int, seed: int) -> Arrays:
    filled = [known if len(known := column[np.isfinite(column)]) else np.zeros(1) for column in inputs.T]
    arrays = {
        "of_part": of_part,
        "medians": np.array([np.median(each) for each in filled]),
        "knees": np.array([typical(each) / 30 if is_skewed(each) else 0.0 for each in filled]),
        "knots": np.array([np.quantile(np.unique(each), _RANKS) for each in filled]),
        "level": np.array([results.mean(), results.std() or 0.05 * abs(results[0]) or 1.0]),
    }
    (scaled, for_trees), standard = _scaled(inputs, arrays), (results - arrays["level"][0]) / arrays["level"][1]
    some, part = (
        np.random.default_rng(seed).permutation(len(results))[:_MOST_FOR_LENGTHS],
        _distinct(inputs[:, of_part]),
    )
    logs = gaussian_process.likeliest(scaled[some], of_part, standard[some])
    forest = trees.grown(for_trees, standard, np.bincount(part)[part].astype(float) ** -_SERIES_DISCOUNT, count, seed)
    return arrays | forest | {"inputs": scaled[-_MOST_KRIGED:], "results": standard[-_MOST_KRIGED:], "logs": logs}


def _scaled(inputs: Floats, arrays: Arrays) -> tuple[Floats, Floats]:
    """From about 0 to 1; and the same with the sum of the part's columns, which for an analysis is the alloy content.

    The part's columns go by rank, so that an element that few alloys have cannot carry a trend far out.
    """
    inputs = np.where(np.isnan(inputs), arrays["medians"], inputs)
    scaled = np.zeros(inputs.shape)
    for index, (knots, knee) in enumerate(zip(arrays["knots"], arrays["knees"], strict=True)):
        if knots[0] == knots[-1]:
            continue
        if arrays["of_part"][index]:
            scaled[:, index] = np.interp(inputs[:, index], knots, _RANKS)
        else:
            column, ends = (np.arcsinh(each / knee) if knee else each for each in (inputs[:, index], knots[[0, -1]]))
            scaled[:, index] = (column - ends[0]) / (ends[1] - ends[0])
    return scaled, np.column_stack([scaled, inputs[:, arrays["of_part"]].sum(axis=1)])


def _share(smooth: Floats, rough: Floats, results: Floats) -> float:
    """The Gaussian process's share by least squares, drawn to a half where the members differ little."""
    apart, missed = smooth - rough, results - (smooth + rough) / 2
    return float(np.clip(0.5 + apart @ missed / (apart @ apart + 25 * missed.var() + 1e-300), 0, 1))


def _beats(claimed: Floats, real: Floats, group: Indices) -> bool:
    """Whether these departures from the mean save more squared error than one standard error over the groups."""
    saved = np.bincount(group, real**2 - (claimed - real) ** 2)[np.unique(group)]
    return bool(saved.mean() > saved.std(ddof=1) / np.sqrt(len(saved)))


def _doubt(claimed: Floats, real: Floats, group: Indices) -> float:
    """Unless it beats the mean, the share of a surrogate's departures from it that did not come true."""
    if _beats(claimed, real, group):
        return 0.0
    return float(np.clip(1 - claimed @ real / (claimed @ claimed + 1e-300), 0, 1))


def _distinct(inputs: Floats) -> Indices:
    rows = np.column_stack([np.zeros(len(inputs)), np.nan_to_num(inputs, nan=-np.inf)])
    return np.unique(rows, axis=0, return_inverse=True)[1].ravel()
