"""90 % intervals whose width is calibrated on a plant's own errors (split conformal prediction)."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from fedtwin_twins.contract import Floats, Model, Prediction

COVERAGE = 0.9
NORMAL_HALF_WIDTH_SD = 1.645
_PRIOR_READINGS = 10  # the width so far counts as this many readings, so that a few errors cannot collapse it


def interval(value: Floats, half_width: Floats, model: Model, names: NDArray[np.object_] | str = "") -> Prediction:
    """A twin that measures several quantities gives their `names`, since each has a widening of its own."""
    widening = np.full(np.shape(value), model.widening)
    for name, factor in model.notes.get("widening", {}).items():
        widening[names == name] = factor
    return Prediction(value, value - widening * half_width, value + widening * half_width)


def needed_factor(errors: Floats, half_width: Floats) -> float:
    """By how much these half-widths must grow to hold 90 % of such errors."""
    count = len(errors)
    if not count:
        return 1.0
    level = min(COVERAGE * (count + 1) / count, 1.0)
    factor = max(float(np.quantile(np.abs(errors) / half_width, level)), 0.2)
    return float(factor ** (count / (count + _PRIOR_READINGS)))


def calibrated(model: Model, measured: Floats, unseen: Prediction, names: NDArray[np.object_] | None = None) -> Model:
    """The model with its interval set by what a fit of the same kind did on readings that it had not seen."""
    errors = measured - unseen.value
    half_width = np.where(errors > 0, unseen.high - unseen.value, unseen.value - unseen.low)
    if names is None:
        return replace(model, widening=needed_factor(errors, half_width))
    by_name = {name: needed_factor(errors[names == name], half_width[names == name]) for name in sorted(set(names))}
    return replace(model, notes=model.notes | {"widening": by_name})
