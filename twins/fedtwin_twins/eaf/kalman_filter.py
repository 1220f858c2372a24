"""The arc furnace's Kalman filter: what a probe would read in the modelled bath, and how a real reading corrects it.

The filter follows two errors. One is that of the *mixed temperature*, which the bath would have if its own heat melted
all the solids, and which therefore measures the furnace's energy. The other is that of the natural logarithm of the
carbon content. Each reading counts by the probability that it was a good one, so one stray dip is ignored.

As in `balance_equations`, `x` is the integrator's working array, `i` is a heat's column in it, and `furnace` holds the
fitted parameters.
"""

from typing import Final

import numpy as np
from numpy.typing import NDArray

from fedtwin_twins.contract import Floats
from fedtwin_twins.eaf import array_layout as at
from fedtwin_twins.eaf import balance_equations
from fedtwin_twins.eaf.array_layout import inlined
from fedtwin_twins.eaf.parameters import EafParameters

CARBON_SCATTER: Final = 0.08  # the relative standard deviation of a laboratory result
START_CARBON_VAR: Final = 0.2**2  # the variance of the carbon's logarithm when a heat begins
_CLEARING_K: Final = 12.0  # Each rise of the bath by this much goes with 1/e as much scrap left in it.
_UNMIXED_K: Final = 12.0  # the scatter of a bath that still holds scrap
_BAD_SD_K, _BAD_LOG_SD = 70.0, 1.0  # the scatter of a bad dip, and of the logarithm of another bad reading
_REFUSED_VARIANCE_SHARE: Final = (
    0.1  # A refused reading adds this share of its squared error, so that a second like it is believed.
)
_BELOW_STEERED_K: Final = 10.0  # by which later dips lie below the level that the melter steers to
_MOST_CARBON_PCT: Final = 5.0


@inlined
def observe_bath(x: Floats, i: int, furnace: EafParameters) -> None:
    """Write what can be observed of the bath into `x`: temperature, oxygen, carbon, meltdown and their errors."""
    temperature_c, capacity = balance_equations.bath_temperature_and_capacity(x, i)
    capacity += balance_equations.STEEL_KWH_PER_T_K * x[at.SOLID_T, i]
    # Melting the solids would cool the bath by `chill_k`. While solids remain, only `visible_share` of an error in
    # the energy shows in the temperature, and the rest goes into melting.
    chill_k = x[at.SOLID_T, i] * balance_equations.steel_kwh_per_t(temperature_c) / capacity
    visible_share = 1 / (1 + chill_k / _CLEARING_K)
    log_carbon = np.log(max(balance_equations.carbon_pct(x, i), balance_equations.LOWEST_CARBON_PCT))
    rise = furnace.oxygen_rise_per_k * visible_share
    x[at.TEMPERATURE_C, i], x[at.MIXED_C, i] = temperature_c, temperature_c - chill_k
    x[at.TEMPERATURE_VAR, i] = visible_share**2 * x[at.MIXED_VAR, i] + (1 - visible_share) * _UNMIXED_K**2
    x[at.LOG_CARBON, i], x[at.LOG_CARBON_VAR, i] = log_carbon, x[at.CARBON_VAR, i]
    x[at.LOG_OXYGEN, i] = log_oxygen_ppm(furnace, temperature_c, log_carbon)
    x[at.LOG_OXYGEN_VAR, i] = rise**2 * x[at.MIXED_VAR, i] - 2 * rise * x[at.COVARIANCE, i] + x[at.CARBON_VAR, i]
    x[at.CAPACITY_KWH_PER_K, i], x[at.MELTDOWN, i] = capacity, balance_equations.meltdown(x, i)
    solids_sd_t = (1 - visible_share) * np.sqrt(x[at.MIXED_VAR, i]) * capacity / balance_equations.STEEL_KWH_PER_T
    x[at.MELTDOWN_SD, i] = solids_sd_t / balance_equations.initial_solids_t(x, i)


@inlined
def log_oxygen_ppm(furnace: EafParameters, temperature_c: float, log_carbon: float) -> float:
    """Return the natural logarithm of the dissolved oxygen in ppm, given that of the carbon in mass %.

    [%C][%O] = `co_product` at 1600 °C, and it rises with temperature by `oxygen_rise_per_k`. The probe's own factor is
    included. The oxygen is limited by saturation with FeO, at log10 [%O] = 2.734 - 6320 / T with T in K.
    """
    product = np.log(1e4 * furnace.co_product * furnace.oxygen_probe_factor)
    saturated = np.log(10.0) * (6.734 - 6320 / (max(temperature_c, 1400.0) + 273.15))
    unsaturated = product + furnace.oxygen_rise_per_k * (temperature_c - balance_equations.REFERENCE_C) - log_carbon
    return min(unsaturated, saturated)  # type: ignore[no-any-return]


@inlined
def kalman_update(x: Floats, i: int, furnace: EafParameters, action: int, reading: float, dip_beside_c: float) -> None:
    """Correct the state and its variances by one reading, whose kind is given by `action`.

    A dip is in °C, and readings of oxygen and carbon are natural logarithms. `dip_beside_c` is the temperature that was
    read together with an oxygen reading, or 0. The Kalman gain is multiplied by the probability that the reading is
    good, which is stored as `at.TRUST`.
    """
    observe_bath(x, i, furnace)
    chill_k = x[at.TEMPERATURE_C, i] - x[at.MIXED_C, i]
    visible_share = 1 / (1 + chill_k / _CLEARING_K)
    # The slopes say how the reading changes with the mixed temperature and with the carbon's logarithm.
    slope_mixed, slope_carbon, bad_var = 0.0, 1.0, _BAD_LOG_SD**2
    if action == at.DIP:
        residual = reading - x[at.TEMPERATURE_C, i]
        noise_var = furnace.dip_scatter_k**2 + (1 - visible_share) * _UNMIXED_K**2
        # The slope is that of the chord to the reading, so a hot dip can melt the scrap that is there and no more.
        cleared = -np.expm1(-residual / _CLEARING_K) / residual if residual > 1e-6 else 1 / _CLEARING_K
        visible_share = 1 / (1 + chill_k * cleared)
        slope_mixed, slope_carbon, bad_var = visible_share, 0.0, _BAD_SD_K**2
    elif action == at.OXYGEN_READING:
        probe_error_k = dip_beside_c - x[at.TEMPERATURE_C, i] if dip_beside_c else 0.0
        residual = reading - furnace.oxygen_error_per_k * probe_error_k - x[at.LOG_OXYGEN, i]
        slope_mixed = furnace.oxygen_rise_per_k * visible_share
        slope_carbon = -1.0
        noise_var = furnace.oxygen_scatter**2
    else:
        residual, noise_var = reading - x[at.LOG_CARBON, i], CARBON_SCATTER**2

    cov_mixed = slope_mixed * x[at.MIXED_VAR, i] + slope_carbon * x[at.COVARIANCE, i]
    cov_carbon = slope_mixed * x[at.COVARIANCE, i] + slope_carbon * x[at.CARBON_VAR, i]
    residual_var = slope_mixed * cov_mixed + slope_carbon * cov_carbon + noise_var
    good_density = (1 - furnace.bad_share) * _student_density(residual, residual_var)
    trust = good_density / (good_density + furnace.bad_share * _student_density(residual, residual_var + bad_var))
    gain, added_var = trust / residual_var, (1 - trust) * max(trust, _REFUSED_VARIANCE_SHARE) * residual**2
    x[at.MIXED_VAR, i] += (added_var / visible_share**2 if action == at.DIP else 0.0) - gain * cov_mixed**2
    x[at.CARBON_VAR, i] += (0.0 if action == at.DIP else added_var) - gain * cov_carbon**2
    x[at.COVARIANCE, i] -= gain * cov_mixed * cov_carbon
    x[at.TRUST, i], x[at.OPERATOR_RESPONSE, i] = trust, 1.0

    mixed_change_k = gain * cov_mixed * residual
    melt_t = (1 - visible_share) * mixed_change_k * x[at.CAPACITY_KWH_PER_K, i] / balance_equations.STEEL_KWH_PER_T
    carbon = np.exp(x[at.LOG_CARBON, i] + gain * cov_carbon * residual)
    _set_bath(x, i, melt_t, x[at.TEMPERATURE_C, i] + visible_share * mixed_change_k, carbon)


@inlined
def expect_first_dip(x: Floats, i: int, furnace: EafParameters, rows: NDArray[np.float32], row: int) -> None:
    """Make the bath flat and move it towards the usual first dip, in a heat whose electricity has no times.

    In such a heat, the fact that a dip is taken is itself evidence that the bath is flat and about as usual. This also
    sets the levels that the melter steers to afterwards.
    """
    observe_bath(x, i, furnace)
    usual_c, usual_log_carbon = _blend_with_recent_heats(
        furnace, rows, row, 0, furnace.first_dip_c, furnace.first_dip_carbon_pct
    )
    x[at.STEERED_C, i], log_carbon = _blend_with_recent_heats(
        furnace, rows, row, 1, furnace.steered_c, furnace.steered_carbon_pct
    )
    x[at.STEERED_CARBON_PCT, i], energy_unknown = np.exp(log_carbon), rows[row, at.ENERGY_UNKNOWN] > 0
    usual_var, carbon_var = furnace.first_dip_scatter_k**2, furnace.first_dip_carbon_scatter**2
    gain = 1.0 if energy_unknown else x[at.MIXED_VAR, i] / (x[at.MIXED_VAR, i] + usual_var)
    mixed_c = max(x[at.MIXED_C, i] + gain * (usual_c - x[at.MIXED_C, i]), 1500.0)
    log_carbon = x[at.LOG_CARBON, i] + gain * (usual_log_carbon - x[at.LOG_CARBON, i])
    x[at.MIXED_VAR, i], x[at.CARBON_VAR, i] = gain * usual_var, carbon_var
    x[at.COVARIANCE, i] = -furnace.steering_correlation * np.sqrt(gain * usual_var * carbon_var)
    x[at.OXIDES_T, i] += x[at.UNDISSOLVED_T, i]
    x[at.GIVEN_OFF_T, i] += 1e-3 * x[at.CHARGE_CARBON_KG, i]
    x[at.UNDISSOLVED_T, i] = x[at.CHARGE_CARBON_KG, i] = x[at.DRI_T, i] = x[at.HOT_METAL_T, i] = 0.0
    _set_bath(x, i, x[at.SOLID_T, i], mixed_c, np.exp(log_carbon))
    x[at.FOAM, i] = x[at.OPERATOR_RESPONSE, i] = 1.0


@inlined
def _blend_with_recent_heats(
    furnace: EafParameters, rows: NDArray[np.float32], row: int, later: int, level_c: float, carbon_pct: float
) -> tuple[float, float]:
    """Move a fitted temperature and carbon towards the last heats' readings, and return them in °C and as a logarithm.

    `later` is 0 for those heats' first readings, and 1 for their later ones. Their carbon is inferred from oxygen.
    """
    cell = at.RECENT_LEVELS + 2 * later
    dips_c, share = rows[row, cell], rows[row, cell + 1]
    log_oxygen, oxygen_share = rows[row, cell + 4], rows[row, cell + 5]
    follows = furnace.steering_follows if later else furnace.first_dip_follows
    carbon_follows = furnace.carbon_steering_follows if later else furnace.first_dip_carbon_follows
    level_c += follows * share * (dips_c + later * _BELOW_STEERED_K - level_c)
    log_carbon = np.log(carbon_pct)
    recent_log_carbon = log_oxygen_ppm(furnace, dips_c if share else level_c, 0.0) - log_oxygen
    return level_c, log_carbon + carbon_follows * oxygen_share * (max(min(recent_log_carbon, 0.0), -4.0) - log_carbon)


@inlined
def _set_bath(x: Floats, i: int, melt_t: float, temperature_c: float, carbon_pct: float) -> None:
    """Melt `melt_t` of the solids, or freeze metal if it is negative, and set the bath's temperature and carbon.

    The energy that this takes is booked as inferred, so that the balance still closes.
    """
    melt_t = min(max(melt_t, -0.2 * x[at.LIQUID_T, i]), x[at.SOLID_T, i])
    molten = max(melt_t, 0.0) / (x[at.SOLID_T, i] + 1e-9)
    for element in range(1, 4):
        x[at.LIQUID_T + element, i] += molten * x[at.SOLID_T + element, i]
        x[at.SOLID_T + element, i] *= 1 - molten
    x[at.SOLID_T, i] -= melt_t
    x[at.LIQUID_T, i] += melt_t
    x[at.C_KG, i] = 10 * x[at.LIQUID_T, i] * min(max(carbon_pct, balance_equations.LOWEST_CARBON_PCT), _MOST_CARBON_PCT)
    now_c, capacity = balance_equations.bath_temperature_and_capacity(x, i)
    x[at.ENTHALPY_KWH, i] += capacity * (temperature_c - now_c)
    x[at.INFERRED_KWH, i] += capacity * (temperature_c - now_c)


@inlined
def _student_density(residual: float, var: float) -> float:
    """Return the density of Student's t with 5 degrees of freedom, up to a constant factor.

    It is used because the errors of real readings have heavier tails than a Gaussian.
    """
    return 1 / ((1 + residual**2 / (5 * var)) ** 3 * np.sqrt(var))  # type: ignore[no-any-return]
