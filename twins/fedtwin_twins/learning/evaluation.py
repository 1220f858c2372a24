"""Scores on heats that a fit did not see."""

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
    view: str
    predictor: str
    readings: int
    mae: float
    bias: float  # predicted less measured
    within_tolerance: float  # the share of readings
    coverage: float | None  # of the 90 % interval, if the predictor gives one
    name: str = ""  # of the quantity, where several are measured


def held_out(examples: Examples, split: Split, seed: int) -> Indices:
    """The newest fifth of the groups, or a random fifth."""
    groups = examples.groups if split == "time" else np.random.default_rng(seed).permutation(examples.groups)
    return np.sort(groups[int(_FITTED_SHARE * len(groups)) :])


def scores(examples: Examples, predictors: Mapping[str, Prediction | Floats], tolerance: float) -> list[Score]:
    """Every predictor on every view, for each quantity apart. One that gives NaN for a reading is not scored on it."""
    if not examples.quantities:
        return _scores(examples, predictors, tolerance, np.ones(len(examples), bool))
    return [
        replace(score, name=name)
        for name, quantity in examples.quantities.items()
        for score in _scores(examples, predictors, quantity.tolerance, examples.name == name)
    ]


def _scores(
    examples: Examples, predictors: Mapping[str, Prediction | Floats], tolerance: float, among: Mask
) -> list[Score]:
    found = []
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
            miss = np.abs(errors[scored])
            mae, bias, within = float(miss.mean()), float(errors[scored].mean()), float((miss <= tolerance).mean())
            found.append(Score(view, name, len(miss), mae, bias, within, coverage))
    return found
