"""What a probe would read in the modelled bath, and what a real reading changes in it.

A Kalman filter follows two errors: that of the mixed temperature, which the bath would have if its own heat melted
the solids, and that of the carbon's logarithm. Each reading counts by the chance that it was a good one.
"""

from typing import Final

import numpy as np
from numpy.typing import NDArray

from fedtwin_twins.contract import Floats
from fedtwin_twins.eaf import layout as at
from fedtwin_twins.eaf import model
from fedtwin_twins.eaf.layout import inlined
from fedtwin_twins.eaf.parameters import Furnace

CARBON_SCATTER: Final = 0.08  # of a laboratory result, relative
START_CARBON_VAR: Final = 0.2**2
_CLEARING_K: Final = 12.0  # each such rise of the bath goes with 1/e as much scrap
_UNMIXED_K: Final = 12.0  # the scatter of a bath that still holds scrap
_BAD_SD_K, _BAD_LOG_SD = 70.0, 1.0
_DOUBT: Final = 0.1  # a refused reading leaves this much doubt, so that a second one like it is believed
_ON_THE_WAY_K: Final = 10.0  # by which later dips lie below the level that the melter steers to
_MOST_CARBON_PCT: Final = 5.0


@inlined
def look(x: Floats, i: int, furnace: Furnace) -> None:
    temperature_c, capacity = model.bath(x, i)
    capacity += model.STEEL_KWH_PER_T_K * x[at.SOLID_T, i]
    solid_k = x[at.SOLID_T, i] * model.steel_kwh_per_t(temperature_c) / capacity  # the chill, if the solids melted
    shown = 1 / (1 + solid_k / _CLEARING_K)  # the share of an error in energy that shows in the temperature
    log_carbon = np.log(max(model.carbon_pct(x, i), model.LOWEST_CARBON_PCT))
    rise = furnace.oxygen_rise_per_k * shown
    x[at.TEMPERATURE_C, i], x[at.MIXED_C, i] = temperature_c, temperature_c - solid_k
    x[at.TEMPERATURE_VAR, i] = shown**2 * x[at.MIXED_VAR, i] + (1 - shown) * _UNMIXED_K**2
    x[at.LOG_CARBON, i], x[at.LOG_CARBON_VAR, i] = log_carbon, x[at.CARBON_VAR, i]
    x[at.LOG_OXYGEN, i] = log_oxygen_ppm(furnace, temperature_c, log_carbon)
    x[at.LOG_OXYGEN_VAR, i] = rise**2 * x[at.MIXED_VAR, i] - 2 * rise * x[at.COVARIANCE, i] + x[at.CARBON_VAR, i]
    x[at.CAPACITY_KWH_PER_K, i], x[at.MELTDOWN, i] = capacity, model.meltdown(x, i)
    unsure_t = (1 - shown) * np.sqrt(x[at.MIXED_VAR, i]) * capacity / model.STEEL_KWH_PER_T
    x[at.MELTDOWN_SD, i] = unsure_t / model.pile_t(x, i)


@inlined
def log_oxygen_ppm(furnace: Furnace, temperature_c: float, log_carbon: float) -> float:
    """From [%C][%O] = const, up to saturation with FeO."""
    product = np.log(1e4 * furnace.co_product * furnace.oxygen_probe_factor)
    saturated = np.log(10.0) * (6.734 - 6320 / (max(temperature_c, 1400.0) + 273.15))
    return min(product + furnace.oxygen_rise_per_k * (temperature_c - model.REFERENCE_C) - log_carbon, saturated)  # type: ignore[no-any-return]


@inlined
def take_in(x: Floats, i: int, furnace: Furnace, action: int, reading: float, dip_beside_c: float) -> None:
    """Move the state towards a reading. Those of oxygen and carbon are logarithms."""
    look(x, i, furnace)
    solid_k = x[at.TEMPERATURE_C, i] - x[at.MIXED_C, i]
    shown = 1 / (1 + solid_k / _CLEARING_K)
    by_mixed, by_carbon, bad_var = 0.0, 1.0, _BAD_LOG_SD**2
    if action == at.DIP:
        miss = reading - x[at.TEMPERATURE_C, i]
        noise_var = furnace.dip_scatter_k**2 + (1 - shown) * _UNMIXED_K**2
        # Along the chord to the reading: a hot dip can clear the scrap that is there, and no more.
        cleared = -np.expm1(-miss / _CLEARING_K) / miss if miss > 1e-6 else 1 / _CLEARING_K
        shown = 1 / (1 + solid_k * cleared)
        by_mixed, by_carbon, bad_var = shown, 0.0, _BAD_SD_K**2
    elif action == at.OXYGEN_READING:
        probe_error_k = dip_beside_c - x[at.TEMPERATURE_C, i] if dip_beside_c else 0.0
        miss = reading - furnace.oxygen_error_per_k * probe_error_k - x[at.LOG_OXYGEN, i]
        by_mixed, by_carbon, noise_var = furnace.oxygen_rise_per_k * shown, -1.0, furnace.oxygen_scatter**2
    else:
        miss, noise_var = reading - x[at.LOG_CARBON, i], CARBON_SCATTER**2

    with_mixed = by_mixed * x[at.MIXED_VAR, i] + by_carbon * x[at.COVARIANCE, i]
    with_carbon = by_mixed * x[at.COVARIANCE, i] + by_carbon * x[at.CARBON_VAR, i]
    spread = by_mixed * with_mixed + by_carbon * with_carbon + noise_var
    good = (1 - furnace.bad_share) * _density(miss, spread)
    trust = good / (good + furnace.bad_share * _density(miss, spread + bad_var))
    gain, doubt = trust / spread, (1 - trust) * max(trust, _DOUBT) * miss**2
    x[at.MIXED_VAR, i] += (doubt / shown**2 if action == at.DIP else 0.0) - gain * with_mixed**2
    x[at.CARBON_VAR, i] += (0.0 if action == at.DIP else doubt) - gain * with_carbon**2
    x[at.COVARIANCE, i] -= gain * with_mixed * with_carbon
    x[at.TRUST, i], x[at.URGE, i] = trust, 1.0

    mixed_k = gain * with_mixed * miss
    melt_t = (1 - shown) * mixed_k * x[at.CAPACITY_KWH_PER_K, i] / model.STEEL_KWH_PER_T
    carbon = np.exp(x[at.LOG_CARBON, i] + gain * with_carbon * miss)
    _set_bath(x, i, melt_t, x[at.TEMPERATURE_C, i] + shown * mixed_k, carbon)


@inlined
def expect_first_dip(x: Floats, i: int, furnace: Furnace, rows: NDArray[np.float32], row: int) -> None:
    """Where the electricity has no times, that a dip is taken is evidence: the bath is flat, and about as usual."""
    look(x, i, furnace)
    usual_c, usual_log_carbon = _as_of_late(furnace, rows, row, 0, furnace.first_dip_c, furnace.first_dip_carbon_pct)
    x[at.STEERED_C, i], log_carbon = _as_of_late(furnace, rows, row, 1, furnace.steered_c, furnace.steered_carbon_pct)
    x[at.STEERED_CARBON_PCT, i], energy_unknown = np.exp(log_carbon), rows[row, at.UNKNOWN_HEAT] > 0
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
    x[at.FOAM, i] = x[at.URGE, i] = 1.0


@inlined
def _as_of_late(
    furnace: Furnace, rows: NDArray[np.float32], row: int, later: int, level_c: float, carbon_pct: float
) -> tuple[float, float]:
    """A fitted temperature and carbon, moved towards the last heats' first or later readings. The second is a log."""
    cell = at.HABITS + 2 * later
    dips_c, share = rows[row, cell], rows[row, cell + 1]
    log_oxygen, oxygen_share = rows[row, cell + 4], rows[row, cell + 5]
    follows = furnace.steering_follows if later else furnace.first_dip_follows
    carbon_follows = furnace.carbon_steering_follows if later else furnace.first_dip_carbon_follows
    level_c += follows * share * (dips_c + later * _ON_THE_WAY_K - level_c)
    log_carbon, of_late = np.log(carbon_pct), log_oxygen_ppm(furnace, dips_c if share else level_c, 0.0) - log_oxygen
    return level_c, log_carbon + carbon_follows * oxygen_share * (max(min(of_late, 0.0), -4.0) - log_carbon)


@inlined
def _set_bath(x: Floats, i: int, melt_t: float, temperature_c: float, carbon_pct: float) -> None:
    """Melt or freeze some metal, and book the energy that this bath holds beyond the modelled one."""
    melt_t = min(max(melt_t, -0.2 * x[at.LIQUID_T, i]), x[at.SOLID_T, i])
    molten = max(melt_t, 0.0) / (x[at.SOLID_T, i] + 1e-9)
    for element in range(1, 4):
        x[at.LIQUID_T + element, i] += molten * x[at.SOLID_T + element, i]
        x[at.SOLID_T + element, i] *= 1 - molten
    x[at.SOLID_T, i] -= melt_t
    x[at.LIQUID_T, i] += melt_t
    x[at.C_KG, i] = 10 * x[at.LIQUID_T, i] * min(max(carbon_pct, model.LOWEST_CARBON_PCT), _MOST_CARBON_PCT)
    now_c, capacity = model.bath(x, i)
    x[at.ENTHALPY_KWH, i] += capacity * (temperature_c - now_c)
    x[at.INFERRED_KWH, i] += capacity * (temperature_c - now_c)


@inlined
def _density(miss: float, var: float) -> float:
    """Student's t with 5 degrees of freedom, up to a constant: real baths have heavier tails than a Gaussian."""
    return 1 / ((1 + miss**2 / (5 * var)) ** 3 * np.sqrt(var))  # type: ignore[no-any-return]
