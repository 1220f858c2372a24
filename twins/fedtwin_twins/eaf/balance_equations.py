"""The mass and energy balance of the arc furnace, as rates of change per minute.

docs/reference/eaf.md lists the equations. The heats of reaction come from standard enthalpies of formation. The
structure and the other constants are general steelmaking knowledge, and have no source that could be cited.

The functions read and write the working array `x`, which has a column for each heat. `i` selects one column in
compiled code, or all of them in NumPy. `x[at.C_KG, i]` is a part of the state, `x[RATE + at.C_KG, i]` is its rate of
change, and `x[ROW + at.POWER_KWH, i]` is an input. Within the rate functions, a local name that ends in `_kg`, `_t`,
`_nm3` or `_kwh` and stands for a flow is that amount per minute. `furnace` holds the fitted parameters. A name that
ends in `_c` is a temperature in °C, while `c_` elsewhere is carbon. `SIZE` is the furnace's tapped mass, and `SURFACE`
its surface, as shares of the reference furnace's. The *mixed temperature* is the one that the charge would have if the
solids and the liquid shared their heat. The Kalman filter keeps its variance.

The functions have no branch and call nothing beyond the square root, so that the compiler can put several heats into
each instruction. For speed too, they often multiply by a reciprocal instead of dividing.
"""

from typing import Any, Final

import numpy as np

from fedtwin_twins.contract import Floats
from fedtwin_twins.eaf import array_layout as at
from fedtwin_twins.eaf.array_layout import RATE, ROW, Lane, inlined
from fedtwin_twins.eaf.parameters import EafParameters

REFERENCE_MASS_T: Final = 130.0  # the tapped mass of the furnace whose size is 1
REFERENCE_C: Final = 1600.0
KWH_PER_MIN_MW: Final = 1000 / 60
LOWEST_CARBON_PCT: Final = 0.02  # Blowing cannot take the carbon below this.
LONGEST_STEP_MIN: Final = 0.25  # Nothing is used up faster than this, so that no step can overdraw it.

# Enthalpy above 25 °C, at 1600 °C, and heat capacity.
STEEL_KWH_PER_T, STEEL_KWH_PER_T_K = 375.0, 0.229
SLAG_KWH_PER_T, SLAG_KWH_PER_T_K = 520.0, 0.35
HEARTH_KWH_PER_K: Final = 0.5  # the lining's skin, which gives an empty furnace a temperature
# The heat of oxidation at 25 °C, from the enthalpies of formation, and the oxygen that it takes, per kg of the element.
C_KWH, SI_KWH, MN_KWH, FE_KWH = 2.56, 9.01, 1.95, 1.353
C_NM3, SI_NM3, MN_NM3, FE_NM3 = 0.933, 0.798, 0.204, 0.2007
OXYGEN_KG_PER_NM3: Final = 1.4276
FEO_PER_FE: Final = 1 + FE_NM3 * OXYGEN_KG_PER_NM3
FE_PER_C: Final = C_NM3 / FE_NM3  # kg of iron for each kg of carbon in FeO + C = Fe + CO
# The heats of combustion of natural gas and of CO, and the heat that hot CO carries out of the furnace.
GAS_KWH_PER_NM3, CO_KWH_PER_NM3, HOT_CO_KWH_PER_NM3 = 9.94, 3.51, 0.648
CARRIER_CARBON: Final = 0.85  # the share of carbon in coke or anthracite

# First-order rate constants: Si and Mn oxidise, FeO is reduced, slag formers dissolve, and foam builds or collapses.
_SI_PER_MIN, _MN_PER_MIN, _FEO_PER_MIN, _DISSOLVING_PER_MIN, _FOAM_PER_MIN = 0.5, 0.2, 0.05, 0.2, 1.0
_CARBON_DISSOLVING_PER_MIN: Final = 0.02  # of charged carbon, while nothing melts
_LOWEST_MN_PCT: Final = 0.08
_FOAMING_KG_PER_MIN: Final = 30.0  # Burning this much carbon makes the slag foam fully.
_FLAME_ON_FLAT_BATH: Final = 0.2  # the share of a flame's heat that a flat bath takes up
_SMALLEST_PILE: Final = 0.25  # Less scrap than this share of the tapped mass never shields the arc fully.
_EXPOSED_FROM_MELTDOWN: Final = 0.6  # From this meltdown degree on, the arc and the walls are gradually exposed.
_WALL_LOSS_UNDER_SCRAP, _WALL_LOSS_ADDED_WHEN_FLAT = 0.3, 0.7  # shares of `wall_loss_mw`
_IRON_LIQUIDUS_C, _LIQUIDUS_K_PER_CARBON_PCT, _EUTECTIC_C = 1530.0, 80.0, 1150.0
_FULL_KWH_PER_MIN, _FULL_NM3_PER_MIN = 1233.0, 115.0  # the reference furnace's full power and lance flow
_ARCING_VAR_PER_MIN, _IDLE_VAR_PER_MIN = 3.0**2, 1.0  # the growth of the mixed temperature's variance, in K²
_MOST_IRON_BURNT_KG_PER_T_MIN: Final = 100.0  # This keeps a lance from burning more of a small heel than there is.
_FULLY_STIRRED_FROM: Final = 0.25  # This share of the full power or lance flow stirs the bath fully.
_LEAST_BLOWING: Final = 0.05  # Without oxygen, the carbon's variance grows as at this share of the full lance flow.
# The largest shares of a stock that one step may use. Reactions and freezing together must stay below the whole.
_MOST_REACTED, _MOST_FROZEN, _MOST_MELTED = 0.5, 0.4, 0.9
_TINY: Final = 1e-9  # This keeps an empty furnace from dividing by 0.


@inlined
def clip(value: Any, low: Any, high: Any) -> Any:
    """Limit a value to the range from `low` to `high`."""
    return np.minimum(np.maximum(value, low), high)


@inlined
def steel_kwh_per_t(temperature_c: Any) -> Any:
    """Return the enthalpy of liquid steel above 25 °C, in kWh/t: h = 375 + 0.229 (T - 1600), with T in °C."""
    return STEEL_KWH_PER_T + STEEL_KWH_PER_T_K * (temperature_c - REFERENCE_C)


@inlined
def slag_kwh_per_t(temperature_c: Any) -> Any:
    """Return the enthalpy of liquid slag above 25 °C, in kWh/t: h = 520 + 0.35 (T - 1600), with T in °C."""
    return SLAG_KWH_PER_T + SLAG_KWH_PER_T_K * (temperature_c - REFERENCE_C)


@inlined
def bath_temperature_and_capacity(x: Floats, i: Lane) -> tuple[Any, Any]:
    """Return the temperature of the liquid steel and slag in °C, and their heat capacity in kWh/K.

    T = 1600 + (H - 375 m_steel - 520 m_slag) / capacity, with the enthalpy H in kWh and the masses in t. The capacity
    includes the skin of the lining.
    """
    liquid_t, slag_t = x[at.LIQUID_T, i], x[at.FEO_T, i] + x[at.OXIDES_T, i]
    capacity = STEEL_KWH_PER_T_K * liquid_t + SLAG_KWH_PER_T_K * slag_t + HEARTH_KWH_PER_K * x[ROW + at.SIZE, i]
    above_kwh = x[at.ENTHALPY_KWH, i] - STEEL_KWH_PER_T * liquid_t - SLAG_KWH_PER_T * slag_t
    return REFERENCE_C + above_kwh * (1 / capacity), capacity


@inlined
def carbon_pct(x: Floats, i: Lane) -> Any:
    """Return the carbon content of the liquid steel, in mass %."""
    return 0.1 * x[at.C_KG, i] * (1 / (x[at.LIQUID_T, i] + _TINY))


@inlined
def liquidus_c(carbon: Any) -> Any:
    """Return the liquidus of steel with this carbon in mass %, in °C: T = 1530 - 80 C, but at least 1150."""
    return np.maximum(_IRON_LIQUIDUS_C - _LIQUIDUS_K_PER_CARBON_PCT * carbon, _EUTECTIC_C)


@inlined
def initial_solids_t(x: Floats, i: Lane) -> Any:
    """Return the mass of solids at a meltdown degree of 0, which is what stood in the furnace after the last charge."""
    return np.maximum(x[at.PEAK_T, i], _SMALLEST_PILE * REFERENCE_MASS_T * x[ROW + at.SIZE, i])


@inlined
def meltdown(x: Floats, i: Lane) -> Any:
    """Return the meltdown degree, from 0 to 1: one less the solids over those just after the last charge."""
    return np.maximum(1 - x[at.SOLID_T, i] / initial_solids_t(x, i), 0.0)


@inlined
def rates(x: Floats, i: Lane, furnace: EafParameters, step_min: Any) -> None:
    """Write the state's rates of change into `x`, as means over the coming step.

    With a step of 0 they are the derivatives. The order of the calls matters, as each uses results of those before.
    """
    _store_bath_properties(x, i)
    _reaction_rates(x, i, furnace)
    _heat_rates(x, i, furnace)
    _melting_rates(x, i, furnace, step_min)
    _variance_rates(x, i, furnace)
    _steering_rates(x, i, furnace)


@inlined
def _store_bath_properties(x: Floats, i: Lane) -> None:
    """Store the bath's temperature, heat capacity, carbon and meltdown degree for the other rate functions."""
    x[at.BATH_C, i], x[at.BATH_KWH_PER_K, i] = bath_temperature_and_capacity(x, i)
    x[at.CARBON_PCT, i], x[at.MELTDOWN, i] = carbon_pct(x, i), meltdown(x, i)


@inlined
def _reaction_rates(x: Floats, i: Lane, furnace: EafParameters) -> None:
    """Write the rates of oxidation and reduction, with the heat, slag, CO and foam that they make.

    The share `lance_yield` of the lance's oxygen reacts with silicon, manganese, carbon and iron in turn. Of what
    silicon and manganese leave, carbon takes the share (C - 0.02) / (`critical_carbon_pct` - 0.02), at most 1, with C
    in mass %. Injected and dissolved carbon reduce iron oxide again: FeO + C = Fe + CO.
    """
    carbon, lance_nm3 = x[at.CARBON_PCT, i], x[ROW + at.OXYGEN_NM3, i]
    liquid_t = x[at.LIQUID_T, i]
    # Below the critical content, carbon cannot reach the jet as fast as oxygen does.
    carbon_share = clip(
        (carbon - LOWEST_CARBON_PCT) * (1 / (furnace.critical_carbon_pct - LOWEST_CARBON_PCT)), 0.0, 1.0
    )
    fastest_per_min = _MOST_REACTED / LONGEST_STEP_MIN
    left_nm3 = furnace.lance_yield * lance_nm3
    si_kg = np.minimum(_SI_PER_MIN * x[at.SI_KG, i], left_nm3 * (1 / SI_NM3))
    left_nm3 = left_nm3 - SI_NM3 * si_kg
    mn_kg = clip(_MN_PER_MIN * (x[at.MN_KG, i] - 10 * _LOWEST_MN_PCT * liquid_t), 0.0, left_nm3 * (1 / MN_NM3))
    left_nm3 = left_nm3 - MN_NM3 * mn_kg
    available_c_kg = fastest_per_min * np.maximum(x[at.C_KG, i] - 10 * LOWEST_CARBON_PCT * liquid_t, 0.0)
    lance_c_kg = np.minimum(carbon_share * left_nm3 * (1 / C_NM3), available_c_kg)
    fe_kg = np.minimum((left_nm3 - C_NM3 * lance_c_kg) * (1 / FE_NM3), _MOST_IRON_BURNT_KG_PER_T_MIN * liquid_t)

    reducible_kg = x[at.FEO_T, i] * (1000 / (FEO_PER_FE * FE_PER_C))
    # Slag and metal react only as the arc or the lance stirs them.
    stirring = x[ROW + at.POWER_KWH, i] * (1 / _FULL_KWH_PER_MIN) + lance_nm3 * (1 / _FULL_NM3_PER_MIN)
    stirred = np.minimum((1 / _FULLY_STIRRED_FROM) * stirring / x[ROW + at.SIZE, i], 1.0)
    boil_c_kg = np.minimum(
        _FEO_PER_MIN * stirred * carbon_share * carbon_share * reducible_kg, available_c_kg - lance_c_kg
    )
    carried_kg = CARRIER_CARBON * furnace.injected_carbon_yield * x[ROW + at.CARBON_KG, i]
    injected_kg = np.minimum(carried_kg, fastest_per_min * reducible_kg)
    net_fe_kg, c_kg = fe_kg - FE_PER_C * (boil_c_kg + injected_kg), lance_c_kg + boil_c_kg
    burnt_kg = c_kg + injected_kg

    x[RATE + at.C_KG, i], x[RATE + at.SI_KG, i], x[RATE + at.MN_KG, i] = -c_kg, -si_kg, -mn_kg
    x[RATE + at.LIQUID_T, i] = -1e-3 * (c_kg + si_kg + mn_kg + net_fe_kg)
    x[RATE + at.FEO_T, i] = 1e-3 * FEO_PER_FE * net_fe_kg
    x[RATE + at.OXIDES_T, i] = 1e-3 * (si_kg + mn_kg + OXYGEN_KG_PER_NM3 * (SI_NM3 * si_kg + MN_NM3 * mn_kg))
    x[RATE + at.OXIDATION_KWH, i] = C_KWH * burnt_kg + SI_KWH * si_kg + MN_KWH * mn_kg + FE_KWH * net_fe_kg
    x[RATE + at.LANCE_NM3, i] = lance_nm3
    reacted_nm3 = SI_NM3 * si_kg + MN_NM3 * mn_kg + C_NM3 * lance_c_kg + FE_NM3 * fe_kg
    x[RATE + at.TAKEN_UP_T, i] = 1e-3 * (OXYGEN_KG_PER_NM3 * reacted_nm3 + injected_kg)
    x[RATE + at.GIVEN_OFF_T, i] = 1e-3 * (1 + OXYGEN_KG_PER_NM3 * C_NM3) * burnt_kg

    # The CO of the burnt carbon makes the foam.
    foaming = np.minimum(burnt_kg / (_FOAMING_KG_PER_MIN * x[ROW + at.SURFACE, i]), 1.0)
    x[RATE + at.FOAM, i] = _FOAM_PER_MIN * (foaming - x[at.FOAM, i])
    x[at.CO_NM3, i] = 2 * C_NM3 * burnt_kg


@inlined
def _heat_rates(x: Floats, i: Lane, furnace: EafParameters) -> None:
    """Write the net flow of heat into the charge, and its terms, in kWh/min.

    dH/dt = arc efficiency * power + burners + post-combustion + oxidation - off-gas - cooling.

    `_melting_rates` then takes off the charge's extra energy, and `_steering_rates` may replace the whole sum.

    Scrap shields the arc until the meltdown degree is 0.6, and after that only foaming slag does. A flame heats cold
    scrap well and a flat bath poorly. The walls' loss goes with T⁴ and the other losses with T², for T in K.
    """
    temperature_c, melted, co_nm3 = x[at.BATH_C, i], x[at.MELTDOWN, i], x[at.CO_NM3, i]
    exposure_ramp = clip((melted - _EXPOSED_FROM_MELTDOWN) * (1 / (1 - _EXPOSED_FROM_MELTDOWN)), 0.0, 1.0)
    exposed = exposure_ramp * exposure_ramp * (3 - 2 * exposure_ramp)  # a smooth step from 0 to 1
    exposed_efficiency = furnace.arc_bare + (furnace.arc_under_foam - furnace.arc_bare) * x[at.FOAM, i]
    arc_efficiency = furnace.arc_under_scrap + (exposed_efficiency - furnace.arc_under_scrap) * exposed
    arc_efficiency = arc_efficiency * (1 - furnace.electricity_lost)
    flame_efficiency = furnace.burner_on_cold_scrap + (_FLAME_ON_FLAT_BATH - furnace.burner_on_cold_scrap) * melted

    burners_kwh = GAS_KWH_PER_NM3 * x[ROW + at.GAS_NM3, i]
    burnt_nm3 = np.minimum(co_nm3, furnace.co_burnt_by_air * co_nm3 + 2 * x[ROW + at.POST_COMBUSTION_NM3, i])
    flames_kwh = burners_kwh + CO_KWH_PER_NM3 * burnt_nm3
    off_gas_kwh = (1 - flame_efficiency) * flames_kwh + HOT_CO_KWH_PER_NM3 * co_nm3

    relative_t_squared = ((temperature_c + 273.15) * (1 / (REFERENCE_C + 273.15))) ** 2
    loss_mw = (
        furnace.wall_loss_mw
        * (_WALL_LOSS_UNDER_SCRAP + _WALL_LOSS_ADDED_WHEN_FLAT * exposed)
        * relative_t_squared
        * relative_t_squared
    )
    loss_mw = loss_mw + (furnace.base_loss_mw + furnace.roof_loss_mw * x[ROW + at.ROOF_OPEN, i]) * relative_t_squared
    cooling_kwh = KWH_PER_MIN_MW * x[ROW + at.SURFACE, i] * loss_mw

    power_kwh = x[ROW + at.POWER_KWH, i]
    x[RATE + at.ELECTRICITY_KWH, i], x[RATE + at.ARC_LOSS_KWH, i] = power_kwh, (1 - arc_efficiency) * power_kwh
    x[RATE + at.BURNERS_KWH, i], x[RATE + at.POST_COMBUSTION_KWH, i] = burners_kwh, flames_kwh - burners_kwh
    x[RATE + at.OFF_GAS_KWH, i], x[RATE + at.COOLING_KWH, i] = off_gas_kwh, cooling_kwh
    released_kwh = flames_kwh + x[RATE + at.OXIDATION_KWH, i]
    x[RATE + at.ENTHALPY_KWH, i] = arc_efficiency * power_kwh + released_kwh - off_gas_kwh - cooling_kwh


@inlined
def _melting_rates(x: Floats, i: Lane, furnace: EafParameters, step_min: Any) -> None:
    """Write the rates at which solids melt or the bath freezes, and at which slag formers and carbon dissolve.

    The heat that flows into the solids is k * sqrt(solids * tapped mass) * (T - liquidus) in kWh/min, where k is
    `melting_kwh_per_t_min_k` and the masses are in t. Below the liquidus it is negative, and the bath freezes. This
    equation is stiff, so it is solved for the temperature at the end of the step. A tonne takes the enthalpy of
    steel at its liquidus to melt, times `scrap_energy_factor`.
    """
    temperature_c, capacity, carbon = x[at.BATH_C, i], x[at.BATH_KWH_PER_K, i], x[at.CARBON_PCT, i]
    heat_kwh = x[RATE + at.ENTHALPY_KWH, i]
    solid_t, liquid_t = np.maximum(x[at.SOLID_T, i], 0.0), x[at.LIQUID_T, i]
    # In a small heel the carbon, and the liquidus with it, moves within one step.
    gained_kg = furnace.charge_carbon_yield * _CARBON_DISSOLVING_PER_MIN * x[at.CHARGE_CARBON_KG, i]
    melting_c = liquidus_c(carbon + 0.1 * (gained_kg + x[RATE + at.C_KG, i]) * step_min * (1 / (liquid_t + _TINY)))
    melting_kwh_per_t, fastest_per_min = steel_kwh_per_t(melting_c), 1 / LONGEST_STEP_MIN
    dissolved_t = _DISSOLVING_PER_MIN * x[at.UNDISSOLVED_T, i]
    # The fitted extra energies of DRI and hot metal take effect over minutes, as fast as slag formers dissolve.
    dri_t, hot_metal_t = _DISSOLVING_PER_MIN * x[at.DRI_T, i], _DISSOLVING_PER_MIN * x[at.HOT_METAL_T, i]
    extra_kwh = furnace.dri_extra_kwh_per_t * dri_t - furnace.hot_metal_extra_kwh_per_t * hot_metal_t
    slag_t = dissolved_t + x[RATE + at.FEO_T, i] + x[RATE + at.OXIDES_T, i]
    new_liquid_kwh = slag_t * slag_kwh_per_t(temperature_c) + x[RATE + at.LIQUID_T, i] * steel_kwh_per_t(temperature_c)

    # Scrap is taken to be long pieces, whose surface goes with the square root of their mass.
    conductance = furnace.melting_kwh_per_t_min_k * np.sqrt(solid_t * REFERENCE_MASS_T * x[ROW + at.SIZE, i] + _TINY)
    superheat_kwh = capacity * (temperature_c - melting_c) + (heat_kwh - extra_kwh - new_liquid_kwh) * step_min
    melt_t = conductance * superheat_kwh
    melt_t = melt_t / ((capacity + conductance * step_min) * furnace.scrap_energy_factor * melting_kwh_per_t)
    melt_t = clip(melt_t, -_MOST_FROZEN * fastest_per_min * liquid_t, _MOST_MELTED * fastest_per_min * solid_t)
    melting_share = np.maximum(melt_t, 0.0) / (solid_t + _TINY)
    freezing_share = np.maximum(-melt_t, 0.0) * (1 / (liquid_t + _TINY))
    extra_kwh = extra_kwh + (furnace.scrap_energy_factor - 1) * melting_kwh_per_t * melt_t

    _transfer_element(x, i, at.SOLID_C_KG, at.C_KG, melting_share, freezing_share)
    _transfer_element(x, i, at.SOLID_SI_KG, at.SI_KG, melting_share, freezing_share)
    _transfer_element(x, i, at.SOLID_MN_KG, at.MN_KG, melting_share, freezing_share)
    freed_kg = np.maximum(melting_share, _CARBON_DISSOLVING_PER_MIN) * x[at.CHARGE_CARBON_KG, i]
    x[RATE + at.CHARGE_CARBON_KG, i] = -freed_kg
    x[RATE + at.C_KG, i] += furnace.charge_carbon_yield * freed_kg
    x[RATE + at.GIVEN_OFF_T, i] += 1e-3 * (1 - furnace.charge_carbon_yield) * freed_kg
    x[RATE + at.SOLID_T, i] = -melt_t
    x[RATE + at.LIQUID_T, i] += melt_t + 1e-3 * furnace.charge_carbon_yield * freed_kg
    x[RATE + at.UNDISSOLVED_T, i], x[RATE + at.DRI_T, i] = -dissolved_t, -dri_t
    x[RATE + at.HOT_METAL_T, i] = -hot_metal_t
    x[RATE + at.OXIDES_T, i] += dissolved_t
    x[RATE + at.ENTHALPY_KWH, i], x[RATE + at.CHARGE_EXTRA_KWH, i] = heat_kwh - extra_kwh, extra_kwh


@inlined
def _transfer_element(
    x: Floats, i: Lane, in_solid: int, in_liquid: int, melting_share: Any, freezing_share: Any
) -> None:
    """Move one element between the solids and the liquid, with the shares of them that melt and freeze per minute."""
    moved_kg = melting_share * x[in_solid, i] - freezing_share * x[in_liquid, i]
    x[RATE + in_solid, i] = -moved_kg
    x[RATE + in_liquid, i] += moved_kg


@inlined
def _variance_rates(x: Floats, i: Lane, furnace: EafParameters) -> None:
    """Write how fast the Kalman filter's variances grow: the temperature's with arcing, the carbon's with blowing."""
    per_size = 1 / x[ROW + at.SIZE, i]
    arcing = x[ROW + at.POWER_KWH, i] * per_size * (1 / _FULL_KWH_PER_MIN)
    blowing = np.maximum(x[ROW + at.OXYGEN_NM3, i] * per_size * (1 / _FULL_NM3_PER_MIN), _LEAST_BLOWING)
    x[RATE + at.MIXED_VAR, i] = _IDLE_VAR_PER_MIN + _ARCING_VAR_PER_MIN * arcing
    x[RATE + at.CARBON_VAR, i] = furnace.carbon_drift**2 * blowing


@inlined
def _steering_rates(x: Floats, i: Lane, furnace: EafParameters) -> None:
    """Add the melter's steering of a flat bath, in a period for which no input is known. Otherwise this adds nothing.

    Temperature follows dT/dt = acting * (steered level - T) / `steering_min`, and carbon likewise. This replaces the
    physical heat balance, whose inputs are unknown, and the difference is booked as inferred energy.
    `acting` is 1 just after a reading and decays to `waiting_share`: the melter acts on each
    reading and then waits, so a long time between dips is mostly a delay.

    No shared parameter has a part in this, so a plant that logs only dips cannot bias the shared physics.
    """
    temperature_c, capacity, carbon = x[at.BATH_C, i], x[at.BATH_KWH_PER_K, i], x[at.CARBON_PCT, i]
    acting = x[ROW + at.STEERED, i] * (
        x[at.OPERATOR_RESPONSE, i] + furnace.waiting_share * (1 - x[at.OPERATOR_RESPONSE, i])
    )
    pull, carbon_pull = acting * (1 / furnace.steering_min), acting * (1 / furnace.carbon_steering_min)
    inferred_kwh = pull * capacity * (x[at.STEERED_C, i] - temperature_c)
    inferred_kwh = inferred_kwh - x[ROW + at.STEERED, i] * x[RATE + at.ENTHALPY_KWH, i]
    x[RATE + at.INFERRED_KWH, i] = inferred_kwh
    x[RATE + at.ENTHALPY_KWH, i] += inferred_kwh
    x[RATE + at.C_KG, i] -= carbon_pull * 10 * x[at.LIQUID_T, i] * (carbon - x[at.STEERED_CARBON_PCT, i])
    x[RATE + at.OPERATOR_RESPONSE, i] = -x[at.OPERATOR_RESPONSE, i] * (1 / furnace.acting_min)

    drift_k, carbon_drift = furnace.steering_drift_k, furnace.steering_carbon_drift
    covariance_growth = -acting * furnace.steering_correlation * drift_k * carbon_drift
    x[RATE + at.MIXED_VAR, i] += acting * drift_k**2 - 2 * pull * x[at.MIXED_VAR, i]
    x[RATE + at.CARBON_VAR, i] += acting * carbon_drift**2 - 2 * carbon_pull * x[at.CARBON_VAR, i]
    x[RATE + at.COVARIANCE, i] = covariance_growth - (pull + carbon_pull) * x[at.COVARIANCE, i]


@inlined
def advance(x: Floats, i: Lane, step_min: Any) -> None:
    """Advance the state by one Euler step, from its rates of change and the materials that are being fed."""
    for part in range(at.FED_START, at.FED_END):
        x[part, i] += step_min * (x[RATE + part, i] + x[ROW + at.FEED + part, i])
    for part in range(at.FED_END, at.STATE_END):
        x[part, i] += step_min * x[RATE + part, i]
