"""Fit offsets for each steel on top of a fitted model, as the random effects of a mixed model.

The model's corrections hold for all steels. What remains of one steel's errors is explained by offsets of its own,
whose normal priors keep them small unless the readings demand more.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Final

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from fedtwin_twins.contract import Floats
from fedtwin_twins.heat_treatment.steel.correction_learner import correction_slopes
from fedtwin_twins.heats import Indices
from fedtwin_twins.learning.least_squares import HUBER_SD

_MOST_STEPS: Final = 60
_SETTLED: Final = 1e-4  # a step that lowers the loss by less than this share ends the fit
# The shares of a step that are tried in turn, until one lowers the loss.
_STEP_SHARES: Final = (1.0, 0.5, 0.25, 0.1, 0.03, 0.01)


@dataclass(frozen=True)
class RandomEffect:
    """One unknown number for each group of readings, which adds to some of the corrections."""

    sd: Floats  # The prior standard deviation of what it adds to each correction.
    group: Indices  # The group of each reading.


def fit_random_effects(effects: Sequence[RandomEffect], misfit: Callable[[Floats], Floats]) -> Floats:
    """Fit the effects, and return their sum as an array by correction and reading.

    `misfit` takes such an array, and returns each reading's error in standard deviations. Huber's loss of these errors
    is minimised together with the priors. The Gauss-Newton steps use sparse matrices, so the time grows only in
    proportion to the number of groups.
    """
    sds, count = np.array([each.sd for each in effects]).T, len(effects[0].group)
    first_columns = np.cumsum([0, *(each.group.max() + 1 for each in effects)])
    columns = np.array([each.group for each in effects]) + first_columns[:-1, None]
    jacobian_indices = np.tile(np.arange(count), len(effects)), columns.ravel()

    def loss(unknowns: Floats) -> float:
        size = np.abs(misfit(sds @ unknowns[columns]))
        capped = np.minimum(size, HUBER_SD)
        return float(capped @ (size - capped / 2) + unknowns @ unknowns / 2)

    lowest_loss = loss(unknowns := np.zeros(first_columns[-1]))
    for _ in range(_MOST_STEPS):
        errors = misfit(summed := sds @ unknowns[columns])
        root_weights = np.maximum(np.abs(errors) / HUBER_SD, 1) ** -0.5
        jacobian = sparse.csc_array(
            ((root_weights * (sds.T @ correction_slopes(misfit, summed))).ravel(), jacobian_indices),
            (count, len(unknowns)),
        )
        curvature = (jacobian.T @ jacobian + sparse.eye_array(len(unknowns))).tocsc()
        step, loss_before = -spsolve(curvature, jacobian.T @ (root_weights * errors) + unknowns), lowest_loss
        for share in _STEP_SHARES:
            if (loss_after := loss(unknowns + share * step)) < lowest_loss:
                unknowns, lowest_loss = unknowns + share * step, loss_after
                break
        if loss_before - lowest_loss <= _SETTLED * loss_before:
            break
    return np.asarray(sds @ unknowns[columns])
