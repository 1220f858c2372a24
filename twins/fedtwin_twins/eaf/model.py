"""The furnace's mass and energy balance, as rates of change. docs/eaf.md gives the equations.

These functions take one heat in compiled code, or many as NumPy arrays. They have no branch and no function beyond
the square root, so that the compiler can put several heats into each instruction.
"""

from typing import Any, Final

import numpy as np

from fedtwin_twins.contract import Floats
from fedtwin_twins.eaf import layout as at
from fedtwin_twins.eaf.layout import RATE, ROW, Lane, inlined
from fedtwin_twins.eaf.parameters import Furnace

REFERENCE_MASS_T: Final = 130.0
REFERENCE_C: Final = 1600.0
KWH_PER_MIN_MW: Final = 1000 / 60
LOWEST_CARBON_PCT: Final = 0.02
LONGEST_STEP_MIN: Final = 0.25  # nothing is used up faster than this, so that no step can overdraw it

# Enthalpy above 25 °C, at 1600 °C, and heat capacity.
STEEL_KWH_PER_T, STEEL_KWH_PER_T_K = 375.0, 0.229
SLAG_KWH_PER_T, SLAG_KWH_PER_T_K = 520.0, 0.35
HEARTH_KWH_PER_K: Final = 0.5  # the lining's skin, which gives an empty furnace a temperature
# Oxidation at 25 °C, per kg of the element, from the enthalpies of formation.
C_KWH, SI_KWH, MN_KWH, FE_KWH = 2.56, 9.01, 1.95, 1.353
C_NM3, SI_NM3, MN_NM3, FE_NM3 = 0.933, 0.798, 0.204, 0.2007
OXYGEN_KG_PER_NM3: Final = 1.4276
FEO_PER_FE: Final = 1 + FE_NM3 * OXYGEN_KG_PER_NM3
FE_PER_C: Final = C_NM3 / FE_NM3  # in FeO + C = Fe + CO
GAS_KWH_PER_NM3, CO_KWH_PER_NM3, HOT_CO_KWH_PER_NM3 = 9.94, 3.51, 0.648
CARRIER_CARBON: Final = 0.85  # of coke or anthracite

_SI_PER_MIN, _MN_PER_MIN, _FEO_PER_MIN, _DISSOLVING_PER_MIN, _FOAM_PER_MIN = 0.5, 0.2, 0.05, 0.2, 1.0
_CARBON_DISSOLVING_PER_MIN: Final = 0.02  # of charged carbon, while nothing melts
_LOWEST_MN_PCT: Final = 0.08
_FOAMING_KG_PER_MIN: Final = 30.0  # of carbon burnt
_FLAME_ON_FLAT_BATH: Final = 0.2
_SMALLEST_PILE: Final = 0.25  # of the tapped mass: less scrap than this never hid the arc
_FULL_KWH_PER_MIN, _FULL_NM3_PER_MIN = 1233.0, 115.0  # of the reference furnace
_ARCING_VAR_PER_MIN, _IDLE_VAR_PER_MIN = 3.0**2, 1.0
_TINY: Final = 1e-9


@inlined
def clip(value: Any, low: Any, high: Any) -> Any:
    return np.minimum(np.maximum(value, low), high)


@inlined
def steel_kwh_per_t(temperature_c: Any) -> Any:
    return STEEL_KWH_PER_T + STEEL_KWH_PER_T_K * (temperature_c - REFERENCE_C)


@inlined
def slag_kwh_per_t(temperature_c: Any) -> Any:
    return SLAG_KWH_PER_T + SLAG_KWH_PER_T_K * (temperature_c - REFERENCE_C)


@inlined
def bath(x: Floats, i: Lane) -> tuple[Any, Any]:
    """The temperature of the liquid steel and slag, and their heat capacity in kWh/K."""
    liquid_t, slag_t = x[at.LIQUID_T, i], x[at.FEO_T, i] + x[at.OXIDES_T, i]
    capacity = STEEL_KWH_PER_T_K * liquid_t + SLAG_KWH_PER_T_K * slag_t + HEARTH_KWH_PER_K * x[ROW + at.SIZE, i]
    above_kwh = x[at.ENTHALPY_KWH, i] - STEEL_KWH_PER_T * liquid_t - SLAG_KWH_PER_T * slag_t
    return REFERENCE_C + above_kwh * (1 / capacity), capacity


@inlined
def carbon_pct(x: Floats, i: Lane) -> Any:
    return 0.1 * x[at.C_KG, i] * (1 / (x[at.LIQUID_T, i] + _TINY))


@inlined
def liquidus_c(carbon: Any) -> Any:
    return np.maximum(1530.0 - 80.0 * carbon, 1150.0)


@inlined
def pile_t(x: Floats, i: Lane) -> Any:
    """The solids that a meltdown degree of 0 stands for."""
    return np.maximum(x[at.PEAK_T, i], _SMALLEST_PILE * REFERENCE_MASS_T * x[ROW + at.SIZE, i])


@inlined
def meltdown(x: Floats, i: Lane) -> Any:
    return np.maximum(1 - x[at.SOLID_T, i] / pile_t(x, i), 0.0)


@inlined
def rates(x: Floats, i: Lane, furnace: Furnace, step_min: Any) -> None:
    """Write the state's rates of change, as means over the coming step. With a step of 0 they are the derivatives."""
    _survey(x, i)
    _react(x, i, furnace)
    _heat(x, i, furnace)
    _melt(x, i, furnace, step_min)
    _drift(x, i, furnace)


@inlined
def _survey(x: Floats, i: Lane) -> None:
    x[at.BATH_C, i], x[at.BATH_KWH_PER_K, i] = bath(x, i)
    x[at.CARBON_PCT, i], x[at.MELTDOWN, i] = carbon_pct(x, i), meltdown(x, i)


@inlined
def _react(x: Floats, i: Lane, furnace: Furnace) -> None:
    """Oxygen goes to silicon, manganese, carbon and iron in turn, and carbon wins iron back."""
    carbon, lance_nm3 = x[at.CARBON_PCT, i], x[ROW + at.OXYGEN_NM3, i]
    liquid_t = x[at.LIQUID_T, i]
    # Below the critical content, carbon cannot reach the jet as fast as oxygen does.
    share = clip((carbon - LOWEST_CARBON_PCT) * (1 / (furnace.critical_carbon_pct - LOWEST_CARBON_PCT)), 0.0, 1.0)
    fastest = 0.5 / LONGEST_STEP_MIN  # the other half is left for freezing
    left_nm3 = furnace.lance_yield * lance_nm3
    si_kg = np.minimum(_SI_PER_MIN * x[at.SI_KG, i], left_nm3 * (1 / SI_NM3))
    left_nm3 = left_nm3 - SI_NM3 * si_kg
    mn_kg = clip(_MN_PER_MIN * (x[at.MN_KG, i] - 10 * _LOWEST_MN_PCT * liquid_t), 0.0, left_nm3 * (1 / MN_NM3))
    left_nm3 = left_nm3 - MN_NM3 * mn_kg
    spare_kg = fastest * np.maximum(x[at.C_KG, i] - 10 * LOWEST_CARBON_PCT * liquid_t, 0.0)
    blown_kg = np.minimum(share * left_nm3 * (1 / C_NM3), spare_kg)
    fe_kg = np.minimum((left_nm3 - C_NM3 * blown_kg) * (1 / FE_NM3), 100 * liquid_t)

    reducible_kg = x[at.FEO_T, i] * (1000 / (FEO_PER_FE * FE_PER_C))
    # Slag and metal react only as the arc or the lance stirs them.
    stirring = x[ROW + at.POWER_KWH, i] * (1 / _FULL_KWH_PER_MIN) + lance_nm3 * (1 / _FULL_NM3_PER_MIN)
    stirred = np.minimum(4 * stirring / x[ROW + at.SIZE, i], 1.0)
    boiled_kg = np.minimum(_FEO_PER_MIN * stirred * share * share * reducible_kg, spare_kg - blown_kg)
    carried_kg = CARRIER_CARBON * furnace.injected_carbon_yield * x[ROW + at.CARBON_KG, i]
    injected_kg = np.minimum(carried_kg, fastest * reducible_kg)
    net_fe_kg, c_kg = fe_kg - FE_PER_C * (boiled_kg + injected_kg), blown_kg + boiled_kg
    burnt_kg = c_kg + injected_kg

    x[RATE + at.C_KG, i], x[RATE + at.SI_KG, i], x[RATE + at.MN_KG, i] = -c_kg, -si_kg, -mn_kg
    x[RATE + at.LIQUID_T, i] = -1e-3 * (c_kg + si_kg + mn_kg + net_fe_kg)
    x[RATE + at.FEO_T, i] = 1e-3 * FEO_PER_FE * net_fe_kg
    x[RATE + at.OXIDES_T, i] = 1e-3 * (si_kg + mn_kg + OXYGEN_KG_PER_NM3 * (SI_NM3 * si_kg + MN_NM3 * mn_kg))
    x[RATE + at.OXIDATION_KWH, i] = C_KWH * burnt_kg + SI_KWH * si_kg + MN_KWH * mn_kg + FE_KWH * net_fe_kg
    x[RATE + at.LANCE_NM3, i] = lance_nm3
    reacted_nm3 = SI_NM3 * si_kg + MN_NM3 * mn_kg + C_NM3 * blown_kg + FE_NM3 * fe_kg
    x[RATE + at.TAKEN_UP_T, i] = 1e-3 * (OXYGEN_KG_PER_NM3 * reacted_nm3 + injected_kg)
    x[RATE + at.GIVEN_OFF_T, i] = 1e-3 * (1 + OXYGEN_KG_PER_NM3 * C_NM3) * burnt_kg

    foaming = np.minimum(burnt_kg / (_FOAMING_KG_PER_MIN * x[ROW + at.SURFACE, i]), 1.0)  # the CO makes the foam
    x[RATE + at.FOAM, i] = _FOAM_PER_MIN * (foaming - x[at.FOAM, i])
    x[at.CO_NM3, i] = 2 * C_NM3 * burnt_kg


@inlined
def _heat(x: Floats, i: Lane, furnace: Furnace) -> None:
    """The net heat into the charge. Scrap hides the arc first and foam later; a flame heats only cold scrap well."""
    temperature_c, melted, co_nm3 = x[at.BATH_C, i], x[at.MELTDOWN, i], x[at.CO_NM3, i]
    late = clip((melted - 0.6) * 2.5, 0.0, 1.0)
    exposed = late * late * (3 - 2 * late)
    exposed_arc = furnace.arc_bare + (furnace.arc_under_foam - furnace.arc_bare) * x[at.FOAM, i]
    arc = furnace.arc_under_scrap + (exposed_arc - furnace.arc_under_scrap) * exposed
    arc = arc * (1 - furnace.electricity_lost)
    flame = furnace.burner_on_cold_scrap + (_FLAME_ON_FLAT_BATH - furnace.burner_on_cold_scrap) * melted

    burners_kwh = GAS_KWH_PER_NM3 * x[ROW + at.GAS_NM3, i]
    burnt_nm3 = np.minimum(co_nm3, furnace.co_burnt_by_air * co_nm3 + 2 * x[ROW + at.POST_COMBUSTION_NM3, i])
    flames_kwh = burners_kwh + CO_KWH_PER_NM3 * burnt_nm3
    off_gas_kwh = (1 - flame) * flames_kwh + HOT_CO_KWH_PER_NM3 * co_nm3

    glow = ((temperature_c + 273.15) * (1 / (REFERENCE_C + 273.15))) ** 2
    loss_mw = furnace.wall_loss_mw * (0.3 + 0.7 * exposed) * glow * glow
    loss_mw = loss_mw + (furnace.base_loss_mw + furnace.roof_loss_mw * x[ROW + at.ROOF_OPEN, i]) * glow
    cooling_kwh = KWH_PER_MIN_MW * x[ROW + at.SURFACE, i] * loss_mw

    power_kwh = x[ROW + at.POWER_KWH, i]
    x[RATE + at.ELECTRICITY_KWH, i], x[RATE + at.ARC_LOSS_KWH, i] = power_kwh, (1 - arc) * power_kwh
    x[RATE + at.BURNERS_KWH, i], x[RATE + at.POST_COMBUSTION_KWH, i] = burners_kwh, flames_kwh - burners_kwh
    x[RATE + at.OFF_GAS_KWH, i], x[RATE + at.COOLING_KWH, i] = off_gas_kwh, cooling_kwh
    released_kwh = flames_kwh + x[RATE + at.OXIDATION_KWH, i]
    x[RATE + at.ENTHALPY_KWH, i] = arc * power_kwh + released_kwh - off_gas_kwh - cooling_kwh


@inlined
def _melt(x: Floats, i: Lane, furnace: Furnace, step_min: Any) -> None:
    """Superheat melts the solids, and cold solids freeze the bath. This is stiff, so it is taken at the step's end."""
    temperature_c, capacity, carbon = x[at.BATH_C, i], x[at.BATH_KWH_PER_K, i], x[at.CARBON_PCT, i]
    heat_kwh = x[RATE + at.ENTHALPY_KWH, i]
    solid_t, liquid_t = np.maximum(x[at.SOLID_T, i], 0.0), x[at.LIQUID_T, i]
    # In a small heel the carbon, and the liquidus with it, moves within one step.
    gained_kg = furnace.charge_carbon_yield * _CARBON_DISSOLVING_PER_MIN * x[at.CHARGE_CARBON_KG, i]
    melting_c = liquidus_c(carbon + 0.1 * (gained_kg + x[RATE + at.C_KG, i]) * step_min * (1 / (liquid_t + _TINY)))
    melting_kwh_per_t, fastest = steel_kwh_per_t(melting_c), 1 / LONGEST_STEP_MIN
    dissolved_t = _DISSOLVING_PER_MIN * x[at.UNDISSOLVED_T, i]
    # What DRI and hot metal differ by from their analyses takes effect over minutes, as formers do.
    dri_t, hot_metal_t = _DISSOLVING_PER_MIN * x[at.DRI_T, i], _DISSOLVING_PER_MIN * x[at.HOT_METAL_T, i]
    extra_kwh = furnace.dri_extra_kwh_per_t * dri_t - furnace.hot_metal_extra_kwh_per_t * hot_metal_t
    slag_t = dissolved_t + x[RATE + at.FEO_T, i] + x[RATE + at.OXIDES_T, i]
    bound_kwh = slag_t * slag_kwh_per_t(temperature_c) + x[RATE + at.LIQUID_T, i] * steel_kwh_per_t(temperature_c)

    # Long pieces: their surface goes with the root of their mass.
    conductance = furnace.melting_kwh_per_t_min_k * np.sqrt(solid_t * REFERENCE_MASS_T * x[ROW + at.SIZE, i] + _TINY)
    superheat_kwh = capacity * (temperature_c - melting_c) + (heat_kwh - extra_kwh - bound_kwh) * step_min
    melt_t = conductance * superheat_kwh
    melt_t = melt_t / ((capacity + conductance * step_min) * furnace.scrap_energy_factor * melting_kwh_per_t)
    melt_t = clip(melt_t, -0.4 * fastest * liquid_t, 0.9 * fastest * solid_t)
    molten = np.maximum(melt_t, 0.0) / (solid_t + _TINY)
    frozen = np.maximum(-melt_t, 0.0) * (1 / (liquid_t + _TINY))
    extra_kwh = extra_kwh + (furnace.scrap_energy_factor - 1) * melting_kwh_per_t * melt_t

    _carry(x, i, at.SOLID_C_KG, at.C_KG, molten, frozen)
    _carry(x, i, at.SOLID_SI_KG, at.SI_KG, molten, frozen)
    _carry(x, i, at.SOLID_MN_KG, at.MN_KG, molten, frozen)
    freed_kg = np.maximum(molten, _CARBON_DISSOLVING_PER_MIN) * x[at.CHARGE_CARBON_KG, i]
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
def _carry(x: Floats, i: Lane, in_solid: int, in_liquid: int, molten: Any, frozen: Any) -> None:
    moved_kg = molten * x[in_solid, i] - frozen * x[in_liquid, i]
    x[RATE + in_solid, i] = -moved_kg
    x[RATE + in_liquid, i] += moved_kg


@inlined
def _drift(x: Floats, i: Lane, furnace: Furnace) -> None:
    """The errors of the mixed temperature and of the carbon's logarithm grow with the inputs."""
    per_size = 1 / x[ROW + at.SIZE, i]
    arcing = x[ROW + at.POWER_KWH, i] * per_size * (1 / _FULL_KWH_PER_MIN)
    blowing = np.maximum(x[ROW + at.OXYGEN_NM3, i] * per_size * (1 / _FULL_NM3_PER_MIN), 0.05)
    x[RATE + at.MIXED_VAR, i] = _IDLE_VAR_PER_MIN + _ARCING_VAR_PER_MIN * arcing
    x[RATE + at.CARBON_VAR, i] = furnace.carbon_drift**2 * blowing
    _steer(x, i, furnace)


@inlined
def _steer(x: Floats, i: Lane, furnace: Furnace) -> None:
    """Where no input is known, the melter takes a flat bath towards the aims. The energy for it is inferred.

    The melter acts on each reading and then waits, so a long time between dips is mostly a delay. No shared parameter
    has a part in this, so a plant that logs only dips teaches a federation nothing false.
    """
    temperature_c, capacity, carbon = x[at.BATH_C, i], x[at.BATH_KWH_PER_K, i], x[at.CARBON_PCT, i]
    acting = x[ROW + at.STEERED, i] * (x[at.URGE, i] + furnace.waiting_share * (1 - x[at.URGE, i]))
    pull, carbon_pull = acting * (1 / furnace.steering_min), acting * (1 / furnace.carbon_steering_min)
    inferred_kwh = pull * capacity * (x[at.STEERED_C, i] - temperature_c)
    inferred_kwh = inferred_kwh - x[ROW + at.STEERED, i] * x[RATE + at.ENTHALPY_KWH, i]
    x[RATE + at.INFERRED_KWH, i] = inferred_kwh
    x[RATE + at.ENTHALPY_KWH, i] += inferred_kwh
    x[RATE + at.C_KG, i] -= carbon_pull * 10 * x[at.LIQUID_T, i] * (carbon - x[at.STEERED_CARBON_PCT, i])
    x[RATE + at.URGE, i] = -x[at.URGE, i] * (1 / furnace.acting_min)

    drift_k, carbon_drift = furnace.steering_drift_k, furnace.steering_carbon_drift
    together = -acting * furnace.steering_correlation * drift_k * carbon_drift
    x[RATE + at.MIXED_VAR, i] += acting * drift_k**2 - 2 * pull * x[at.MIXED_VAR, i]
    x[RATE + at.CARBON_VAR, i] += acting * carbon_drift**2 - 2 * carbon_pull * x[at.CARBON_VAR, i]
    x[RATE + at.COVARIANCE, i] = together - (pull + carbon_pull) * x[at.COVARIANCE, i]


@inlined
def advance(x: Floats, i: Lane, step_min: Any) -> None:
    for part in range(at.FED, at.UNFED):
        x[part, i] += step_min * (x[RATE + part, i] + x[ROW + at.FEED + part, i])
    for part in range(at.UNFED, at.STATE_END):
        x[part, i] += step_min * x[RATE + part, i]
