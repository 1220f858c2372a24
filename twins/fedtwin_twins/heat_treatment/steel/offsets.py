"""What is each steel's own: offsets to a fitted model's corrections, as the random effects of a mixed model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Final

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from fedtwin_twins.contract import Floats
from fedtwin_twins.heat_treatment.steel.corrections import slopes
from fedtwin_twins.heats import Indices
from fedtwin_twins.learning.least_squares import HUBER_SD

_MOST_STEPS: Final = 60
_SETTLED: Final = 1e-4  # a step that lowers the loss by less than this share ends the fit
_SHARES: Final = (1.0, 0.5, 0.25, 0.1, 0.03, 0.01)  # of a step, tried in turn


@dataclass(frozen=True)
class Offset:
    """One number for each group of readings, which adds to some of the corrections."""

    sd: Floats  # in each correction
    group: Indices  # of each reading


def likeliest(offsets: Sequence[Offset], misfit: Callable[[Floats], Floats]) -> Floats:
    """The sum of the offsets, by correction and reading.

    `misfit` goes from that to each reading's error in standard deviations, under Huber's loss. Unlike those of
    `least_squares`, these Gauss-Newton steps are sparse, so the time grows only in proportion to the groups.
    """
    sds, count = np.array([each.sd for each in offsets]).T, len(offsets[0].group)
    firsts = np.cumsum([0, *(each.group.max() + 1 for each in offsets)])
    columns = np.array([each.group for each in offsets]) + firsts[:-1, None]
    places = np.tile(np.arange(count), len(offsets)), columns.ravel()

    def loss(own: Floats) -> float:
        size = np.abs(misfit(sds @ own[columns]))
        inner = np.minimum(size, HUBER_SD)
        return float(inner @ (size - inner / 2) + own @ own / 2)

    lowest = loss(own := np.zeros(firsts[-1]))
    for _ in range(_MOST_STEPS):
        errors = misfit(at := sds @ own[columns])
        root = np.maximum(np.abs(errors) / HUBER_SD, 1) ** -0.5
        jacobian = sparse.csc_array(((root * (sds.T @ slopes(misfit, at))).ravel(), places), (count, len(own)))
        curvature = (jacobian.T @ jacobian + sparse.eye_array(len(own))).tocsc()
        step, before = -spsolve(curvature, jacobian.T @ (root * errors) + own), lowest
        for share in _SHARES:
            if (after := loss(own + share * step)) < lowest:
                own, lowest = own + share * step, after
                break
        if before - lowest <= _SETTLED * before:
            break
    return np.asarray(sds @ own[columns])
