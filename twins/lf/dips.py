"""What the last dips say of the bath, given that any of them may be bad."""

from typing import Final

import numpy as np
from numba import njit

from twins.contract import Floats

_BAD_SHARE: Final = 0.02  # a probe in the slag, or a failed one
_BAD_SD_K: Final = 50.0


@njit(cache=True)
def weigh_dips(
    dips_c: Floats, change_k: Floats, change_var: Floats, probe_k: float, level_c: float, level_sd_k: float
) -> tuple[Floats, Floats, Floats]:
    """The bath at each row's newest dip, its variance, and the chance that this dip was good.

    `change_k[:, i]` is what the balance expects from dip i to dip i + 1. A Kalman filter runs for every way of
    calling the dips good or bad, and the likelihoods weigh them. So one stray dip is ignored and two that agree are
    believed, with no threshold for the estimate to jump at.
    """
    rows, slots = dips_c.shape
    bath_c, bath_var, trust = np.empty(rows), np.empty(rows), np.empty(rows)
    mean, var, weight = np.empty(2**slots), np.empty(2**slots), np.empty(2**slots)
    for row in range(rows):
        mean[0], var[0], weight[0], ways = level_c, level_sd_k**2, 1.0, 1
        for slot in range(slots):
            if np.isnan(dips_c[row, slot]):
                continue
            for way in range(ways):
                if ways > 1:
                    mean[way] += change_k[row, slot - 1]
                    var[way] += change_var[row, slot - 1]
                miss, spread = dips_c[row, slot] - mean[way], var[way] + probe_k**2
                bad = ways + way
                mean[bad], var[bad] = mean[way], var[way]
                weight[bad] = weight[way] * _BAD_SHARE * _density(miss, var[way] + _BAD_SD_K**2)
                weight[way] *= (1 - _BAD_SHARE) * _density(miss, spread)
                mean[way] += var[way] / spread * miss
                var[way] *= probe_k**2 / spread
            ways *= 2
        total = weight[:ways].sum()
        centre, scatter = 0.0, 0.0
        for way in range(ways):
            centre += weight[way] / total * mean[way]
        for way in range(ways):
            scatter += weight[way] / total * (var[way] + (mean[way] - centre) ** 2)
        bath_c[row], bath_var[row], trust[row] = centre, scatter, weight[: ways // 2].sum() / total
    return bath_c, bath_var, trust


@njit(cache=True)
def _density(miss: float, var: float) -> float:
    """Student's t with 5 degrees of freedom, up to a constant: real baths have heavier tails than a Gaussian."""
    return float((1 + miss**2 / (5 * var)) ** -3 / np.sqrt(var))
