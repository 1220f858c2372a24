"""Recrystallisation by the Johnson-Mehl-Avrami-Kolmogorov law under any temperature history, and the grain size."""

from typing import Final

import numpy as np

from fedtwin_twins.contract import Floats
from fedtwin_twins.heat_treatment.conduction import KELVIN

GAS_J_PER_MOL_K: Final = 8.314
BINS: Final = 24
_COLDEST_SHARE: Final = 0.75  # of the peak in kelvin; below it the rate is a few millionths of the peak's
_STEP_K: Final = 2.0


def condensed(hours: Floats, temperatures_c: Floats) -> Floats:
    """A history, linear between its points, as the hours spent at each of `BINS` temperatures, and those in °C.

    The order of the steps does not matter to a rate that depends on temperature alone, so this is all that a fit needs.
    """
    pieces = np.maximum(np.ceil(np.abs(np.diff(temperatures_c)) / _STEP_K), 1).astype(int)
    segment = np.repeat(np.arange(len(pieces)), pieces)
    share = (np.arange(len(segment)) - (np.cumsum(pieces) - pieces)[segment] + 0.5) / pieces[segment]
    kelvin = temperatures_c[segment] + share * np.diff(temperatures_c)[segment] + KELVIN
    spent_h = (np.diff(hours) / pieces)[segment]
    peak_k = kelvin[spent_h > 0].max(initial=KELVIN)
    depth = np.sqrt(np.clip((1 - kelvin / peak_k) / (1 - _COLDEST_SHARE), 0, 1))
    which = np.minimum((BINS * depth).astype(int), BINS - 1)
    total_h, kelvin_hours = (np.bincount(which, each, BINS) for each in (spent_h, spent_h * kelvin))
    return np.array([total_h, np.divide(kelvin_hours, total_h, out=np.full(BINS, peak_k), where=total_h > 0) - KELVIN])


def equivalent_h(histories: Floats, reference_c: Floats, energy_j_per_mol: Floats) -> Floats:
    """The hours at `reference_c` that do as much as each condensed history."""
    used = np.flatnonzero(np.any(histories[:, 0] != 0, axis=0))
    hours, temperatures_c = histories[:, 0, used], histories[:, 1, used]
    colder = 1 / (temperatures_c + KELVIN) - 1 / (reference_c[:, None] + KELVIN)
    return np.asarray(np.sum(hours * np.exp(-energy_j_per_mol[..., None] / GAS_J_PER_MOL_K * colder), axis=-1))


def recrystallised(half_times: Floats, exponent: Floats, incubation: Floats | float = 0.0) -> Floats:
    """The fraction after so many times of half recrystallisation, of which the first `incubation` show nothing."""
    running = np.clip((half_times - incubation) / (1 - incubation), 0, 1e6)
    return np.asarray(-np.expm1(-np.log(2) * running**exponent))


def mean_grain_um(fraction: Floats, old_um: Floats, new_um: Floats, nucleation: Floats) -> Floats:
    """The diameter of the mean grain area, from the count of old and new grains on a section.

    New grains number as `fraction ** nucleation`: many appear while still small, so the size dips and then recovers.
    """
    return np.asarray(((1 - fraction) / old_um**2 + fraction**nucleation / new_um**2) ** -0.5)


def astm_number(grain_um: Floats) -> Floats:
    return np.asarray(-3.3219 * np.log10(np.pi / 4 * (grain_um / 1000) ** 2) - 2.954)
