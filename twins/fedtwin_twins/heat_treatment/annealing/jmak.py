"""The Johnson-Mehl-Avrami-Kolmogorov (JMAK) law of recrystallisation, and the grain size that follows.

The law is stated for one temperature. Any other history is first condensed to the hours spent at a few temperatures,
and then converted to the equivalent hours at a reference temperature.
"""

from typing import Final

import numpy as np

from fedtwin_twins.contract import Floats
from fedtwin_twins.heat_treatment.conduction import KELVIN

GAS_J_PER_MOL_K: Final = 8.314
BINS: Final = 24  # The number of temperatures in a condensed history.
# The bins reach down to this share of the peak in kelvin. Below it, the rate is a few millionths of the peak's.
_COLDEST_SHARE: Final = 0.75
_STEP_K: Final = 2.0  # A ramp is cut into steps of at most this size.


def condense_history(hours: Floats, temperatures_c: Floats) -> Floats:
    """Condense a history, which is linear between its points, into two rows of `BINS` values: hours, and their °C.

    The order of the steps does not matter to a rate that depends on temperature alone, so this is all that a fit needs.
    The bins are narrowest near the peak, where the rate is highest.
    """
    step_counts = np.maximum(np.ceil(np.abs(np.diff(temperatures_c)) / _STEP_K), 1).astype(int)
    segment = np.repeat(np.arange(len(step_counts)), step_counts)
    position_in_segment = (
        np.arange(len(segment)) - (np.cumsum(step_counts) - step_counts)[segment] + 0.5
    ) / step_counts[segment]
    kelvin = temperatures_c[segment] + position_in_segment * np.diff(temperatures_c)[segment] + KELVIN
    spent_h = (np.diff(hours) / step_counts)[segment]
    peak_k = kelvin[spent_h > 0].max(initial=KELVIN)
    below_peak = np.sqrt(np.clip((1 - kelvin / peak_k) / (1 - _COLDEST_SHARE), 0, 1))
    bin_index = np.minimum((BINS * below_peak).astype(int), BINS - 1)
    total_h, kelvin_hours = (np.bincount(bin_index, each, BINS) for each in (spent_h, spent_h * kelvin))
    return np.array([total_h, np.divide(kelvin_hours, total_h, out=np.full(BINS, peak_k), where=total_h > 0) - KELVIN])


def equivalent_h(histories: Floats, reference_c: Floats, energy_j_per_mol: Floats) -> Floats:
    """Return the hours at `reference_c` that recrystallise as much as each condensed history.

    By Arrhenius' law, t_eq = sum(t * exp(-Q / R * (1 / T - 1 / T_ref))), with temperatures in kelvin.
    """
    used = np.flatnonzero(np.any(histories[:, 0] != 0, axis=0))
    hours, temperatures_c = histories[:, 0, used], histories[:, 1, used]
    inverse_difference = 1 / (temperatures_c + KELVIN) - 1 / (reference_c[:, None] + KELVIN)
    return np.asarray(
        np.sum(hours * np.exp(-energy_j_per_mol[..., None] / GAS_J_PER_MOL_K * inverse_difference), axis=-1)
    )


def recrystallised_fraction(half_times: Floats, exponent: Floats, incubation: Floats | float = 0.0) -> Floats:
    """Return the recrystallised fraction, from 0 to 1, by the JMAK law with an incubation time.

    X = 1 - exp(-ln 2 * ((u - i) / (1 - i))^n). Here u is `half_times`, the time as a multiple of the time of half
    recrystallisation, i is `incubation`, the first part of u in which nothing shows, and n is `exponent`.
    """
    after_incubation = np.clip((half_times - incubation) / (1 - incubation), 0, 1e6)
    return np.asarray(-np.expm1(-np.log(2) * after_incubation**exponent))


def mean_grain_um(fraction: Floats, old_um: Floats, new_um: Floats, nucleation: Floats) -> Floats:
    """Return the diameter of the mean grain area, from the count of old and new grains on a section.

    d = ((1 - X) / d_old^2 + X^nucleation / d_new^2)^(-1/2), where X is the recrystallised fraction. Many new grains
    appear while X is still small, so the size dips and then recovers.
    """
    return np.asarray(((1 - fraction) / old_um**2 + fraction**nucleation / new_um**2) ** -0.5)


def astm_number(grain_um: Floats) -> Floats:
    """Return the ASTM grain size number: G = -3.3219 * log10(A) - 2.954, with the mean grain area A in mm²."""
    return np.asarray(-3.3219 * np.log10(np.pi / 4 * (grain_um / 1000) ** 2) - 2.954)
