"""What the last dips say of the bath, given that any of them may be bad."""

from typing import Final

import numpy as np

from fedtwin_twins.compilation import compiled
from fedtwin_twins.contract import Floats

_UNMIXED_SHARE: Final = 0.05  # of first dips, on top of the bad ones: so a repeat is preferred to a first dip
_BAD_SD_K: Final = 50.0
_LEVEL_SD_K: Final = 25.0  # of baths about the plant's usual level
_SURPRISE_SD: Final = 2.5
_WIDEST_VAR: Final = 15.0**2


@compiled
def weigh_dips(
    dips_c: Floats, change_k: Floats, change_var: Floats, probe_k: float, bad_share: float, level_c: float
) -> tuple[Floats, Floats, Floats, Floats]:
    """At each row's newest dip: the bath, its variance, the chance that the dip was good, and that it also agrees
    with an earlier one (1 for a lone dip).

    `change_k[:, i]` is what the balance expects from dip i to dip i + 1. A Kalman filter runs for every way of
    calling the dips good or bad, and the likelihoods weigh them. So one stray dip is ignored and two that agree are
    believed, with no threshold for the estimate to jump at.
    """
    rows, slots = dips_c.shape
    bath_c, bath_var, trust, agreed = np.full(rows, np.nan), np.full(rows, np.nan), np.zeros(rows), np.ones(rows)
    mean, var, weight = np.empty(2**slots), np.empty(2**slots), np.empty(2**slots)
    for row in range(rows):
        ways = 0
        for slot in range(slots):
            dip_c = dips_c[row, slot]
            if np.isnan(dip_c):
                continue
            if not ways:
                bath_c[row], bath_var[row], trust[row] = dip_c, probe_k**2 + _UNMIXED_SHARE * _WIDEST_VAR, 1.0
                mean[0], var[0], mean[1], var[1], ways = dip_c, probe_k**2, level_c, _LEVEL_SD_K**2, 2
                weight[0] = (1 - bad_share - _UNMIXED_SHARE) * _density(dip_c - level_c, _LEVEL_SD_K**2)
                weight[1] = (bad_share + _UNMIXED_SHARE) * _density(dip_c - level_c, _BAD_SD_K**2)
                continue
            for good in range(ways):
                bad = ways + good
                mean[bad], var[bad] = mean[good] + change_k[row, slot - 1], var[good] + change_var[row, slot - 1]
                miss, spread = dip_c - mean[bad], var[bad] + probe_k**2
                weight[bad] = weight[good] * bad_share * _density(miss, var[bad] + _BAD_SD_K**2)
                weight[good] *= (1 - bad_share) * _density(miss, spread)
                # A good dip that surprises means that the bath has moved, through something nobody logged.
                moved_var = max(var[bad], miss**2 / _SURPRISE_SD**2 - probe_k**2)
                gain = moved_var / (moved_var + probe_k**2)
                mean[good], var[good] = mean[bad] + gain * miss, gain * probe_k**2
            ways *= 2
        if ways <= 2:
            continue  # a lone dip is taken as it is, however far from the usual level
        total, centre, scatter = weight[:ways].sum(), 0.0, 0.0
        for way in range(ways):
            centre += weight[way] / total * mean[way]
        for way in range(ways):
            # That every dip is bad lies beyond any 90 % interval, and must not set its width.
            scatter += weight[way] / total * (min(var[way], _WIDEST_VAR) + (mean[way] - centre) ** 2)
        bath_c[row], bath_var[row], trust[row] = centre, scatter, weight[: ways // 2].sum() / total
        agreed[row] = trust[row] - weight[ways // 2 - 1] / total  # less the way in which all earlier dips were bad
    return bath_c, bath_var, trust, agreed


@compiled
def _density(miss: float, var: float) -> float:
    """Student's t with 5 degrees of freedom, up to a constant: real baths have heavier tails than a Gaussian."""
    return float((1 + miss**2 / (5 * var)) ** -3 / np.sqrt(var))
