"""Measure the accuracy of predictions on held-out heats, which are heats that the fit did not see.

A predictor is the twin or a trivial baseline, such as the last dip. A view is a named subset of the readings, such as
the last dip of each heat. Every predictor is scored on every view.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Final, Literal

import numpy as np

from fedtwin_twins.contract import Examples, Floats, Mask, Prediction
from fedtwin_twins.heats import Indices

Split = Literal["time", "group"]

MAIN_VIEW: Final = "every reading"
_FITTED_SHARE: Final = 0.8


@dataclass(frozen=True)
class Score:
    """The accuracy of one predictor on one view. `mae` is the mean absolute error of its `readings` readings."""

    view: str
    predictor: str
    readings: int
    mae: float
    bias: float  # The mean of predicted less measured.
    within_tolerance: float  # The share of readings whose error is within the tolerance.
    coverage: float | None  # The share of readings inside the 90 % interval, if the predictor gives one.
    name: str = ""  # The quantity's name, where several are measured.


def held_out_groups(examples: Examples, split: Split, seed: int) -> Indices:
    """Return the groups (usually heats) to hold out: the newest fifth if `split` is "time", else a random fifth."""
    groups = examples.groups if split == "time" else np.random.default_rng(seed).permutation(examples.groups)
    return np.sort(groups[int(_FITTED_SHARE * len(groups)) :])


def scores(examples: Examples, predictors: Mapping[str, Prediction | Floats], tolerance: float) -> list[Score]:
    """Score every predictor on every view, and on each measured quantity separately.

    A predictor that gives NaN for a reading is not scored on that reading.
    """
    if not examples.quantities:
        return _scores_of_rows(examples, predictors, tolerance, np.ones(len(examples), bool))
    return [
        replace(score, name=name)
        for name, quantity in examples.quantities.items()
        for score in _scores_of_rows(examples, predictors, quantity.tolerance, examples.name == name)
    ]


def _scores_of_rows(
    examples: Examples, predictors: Mapping[str, Prediction | Floats], tolerance: float, among: Mask
) -> list[Score]:
    """Score every predictor on every view, using only the rows that `among` selects."""
    results = []
    for view, rows in {MAIN_VIEW: examples.main, **examples.views}.items():
        for name, predicted in predictors.items():
            errors = (predicted.value if isinstance(predicted, Prediction) else predicted) - examples.measured
            scored, coverage = among & rows & np.isfinite(errors), None
            if not scored.any():
                continue
            if isinstance(predicted, Prediction):
                coverage = float(
                    ((predicted.low <= examples.measured) & (examples.measured <= predicted.high))[scored].mean()
                )
            absolute_errors = np.abs(errors[scored])
            mae = float(absolute_errors.mean())
            bias = float(errors[scored].mean())
            within = float((absolute_errors <= tolerance).mean())
            results.append(Score(view, name, len(absolute_errors), mae, bias, within, coverage))
    return results
