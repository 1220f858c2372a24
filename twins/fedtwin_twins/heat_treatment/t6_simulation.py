"""Simulate the T6 heat treatment of an A356 casting: temperatures by conduction, and the kinetics at its core.

The cycle has four stages. Solution treatment dissolves magnesium and rounds the silicon. The quench loses some of the
dissolved magnesium. Ageing precipitates the rest, which hardens the alloy. The part then cools in air. The `ageing`
twin turns the outcome into strength and hardness.

The forms are those of Evancho and Staley for the quench and of Shercliff and Ashby for ageing. The constants are this
project's calibration to the alloy's usual behaviour, not published values: the manual's page on ageing says how far to
trust them.
"""

from typing import Final, NamedTuple

import numpy as np

from fedtwin_twins.contract import Floats
from fedtwin_twins.heat_treatment.conduction import KELVIN, ROOM_C, Medium, Mesh, integrate_conduction, medium_as_arrays
from fedtwin_twins.numba_compilation import compiled

MediumArrays = tuple[Floats, Floats, float]  # A medium as the compiled functions take it.

GAS_J_PER_MOL_K: Final = 8.314
AGEING_J_PER_MOL: Final = 145e3  # The activation energy of ageing.
SOAK_WITHIN_K: Final = 5.0  # The soak counts while the core is this near the set point.
HANDLING_C: Final = 60.0  # the cycle ends when the core is this cool
CAST_SHARE_DISSOLVED: Final = 0.4  # The share of the magnesium that is already in solution as cast.
EMISSIVITY: Final = 0.2
STILL_AIR: Final = Medium((10.0,), emissivity=EMISSIVITY)
# The heat transfer of each quenchant, and its temperature in °C.
QUENCHANTS: Final = {  # and their temperature
    "water": (Medium((5000.0,)), 25.0),
    "hot_water": (Medium((2000.0,)), 70.0),
    "polymer": (Medium((1500.0,)), 35.0),
    "air": (Medium((100.0,), emissivity=EMISSIVITY), ROOM_C),
}
NODES: Final = 9  # aluminium conducts so well that more change the quench factor by under 0.5 %
_AGEING_REFERENCE_K: Final = 453.15  # 180 °C
_TOLERANCE_K: Final = 2.0  # of each step of the conduction solver
_LOSS_PER_QUENCH_FACTOR: Final = 0.00501  # -ln(0.995): a quench factor of 1 loses 0.5 % of the solute
_REFERENCE_MG_PCT: Final = 0.3  # The strengths of the `ageing` twin are stated for this much dissolved Mg.
_SOLUTION, _QUENCH, _AGEING, _COOLING = range(4)


class T6Setup(NamedTuple):
    """The part and the equipment, in the form that the compiled functions take."""

    mesh: Mesh
    furnace: MediumArrays
    quenchant: MediumArrays
    air: MediumArrays
    quenchant_c: float
    ramp_k_per_s: float
    mg_pct: float
    sdas_um: float


class T6Outcome(NamedTuple):
    """The state in which a T6 cycle leaves the core, and how long the cycle takes."""

    solute_pct: float  # Mg in solution before the quench
    rounding: float  # How far the silicon has rounded, in time constants.
    quench_factor: float  # The integral of `quench_factor_per_s`. A slower quench has a greater one.
    aged_h: float  # the time at the set point that ages as much as ramp, hold and cooling together
    solution_soak_h: float  # with the core within `SOAK_WITHIN_K` of the set point
    ageing_soak_h: float
    time_h: float


def make_setup(
    mesh: Mesh, furnace_h: float, quenchant: str, ramp_k_per_min: float, mg_pct: float, sdas_um: float
) -> T6Setup:
    """Build the setup of a part. `furnace_h` is the furnace's heat-transfer coefficient in W/m²/K."""
    medium, medium_c = QUENCHANTS[quenchant]
    surfaces = (medium_as_arrays(each) for each in (Medium((furnace_h,), emissivity=EMISSIVITY), medium, STILL_AIR))
    return T6Setup(mesh, *surfaces, medium_c, ramp_k_per_min / 60, float(mg_pct), float(sdas_um))  # type: ignore[call-arg, arg-type]


@compiled(error_model="numpy")
def solvus_pct(temperature_c: float) -> float:
    """Return the most Mg, in mass %, that the matrix can dissolve: 0.55 * exp(-5600 K * (1 / T - 1 / 813.15 K))."""
    return float(0.55 * np.exp(-5600 * (1 / (temperature_c + KELVIN) - 1 / 813.15)))


@compiled(error_model="numpy")
def dissolving_per_s(temperature_c: float, sdas_um: float) -> float:
    """Return the rate constant at which Mg dissolves, by diffusion over half a dendrite arm spacing.

    k = pi^2 * D / (spacing / 2)^2, with D = 1.49e-5 m²/s * exp(-120.5 kJ/mol / (R * T)).
    """
    diffusivity_m2_per_s = 1.49e-5 * np.exp(-120500 / (GAS_J_PER_MOL_K * (temperature_c + KELVIN)))
    return float(np.pi**2 * diffusivity_m2_per_s / (0.5e-6 * sdas_um) ** 2)


@compiled(error_model="numpy")
def rounding_per_s(temperature_c: float, sdas_um: float) -> float:
    """Return the rate at which the silicon rounds by diffusion. Its time constant is 1.5 h at 540 °C and 40 µm."""
    return dissolving_per_s(temperature_c, sdas_um) / 36


@compiled(error_model="numpy")
def quench_factor_per_s(temperature_c: float) -> float:
    """Return how fast the quench factor grows at this temperature, in the form of Evancho and Staley.

    It is 1 / t, where t = 0.00501 * k2 * exp((k3 * k4^2 / (k4 - T)^2 + k5) / (R * T)) is the time in which 0.5 % of the
    solute is lost. The constants are k2 = 2.1e-10 s, k3 = 1200 J/mol, k4 = 813 K and k5 = 120 kJ/mol. That time is
    shortest, 0.84 s, at 349 °C. Outside 200 to 517 °C nothing is lost.
    """
    if not 200 <= temperature_c <= 517:
        return 0.0
    kelvin = temperature_c + KELVIN
    barrier_j_per_mol = 1200 * 813**2 / (813 - kelvin) ** 2 + 120e3  # of nucleation, plus that of diffusion
    return float(np.exp(-barrier_j_per_mol / (GAS_J_PER_MOL_K * kelvin)) / _LOSS_PER_QUENCH_FACTOR / 2.1e-10)


@compiled(error_model="numpy")
def ageing_speed(temperature_c: float) -> float:
    """Return the speed of ageing relative to that at T0 = 180 °C: (T0 / T) * exp(Q / R * (1 / T0 - 1 / T))."""
    ratio = _AGEING_REFERENCE_K / (temperature_c + KELVIN)
    return float(ratio * np.exp(AGEING_J_PER_MOL / (GAS_J_PER_MOL_K * _AGEING_REFERENCE_K) * (1 - ratio)))


def ageing_progress(hours: Floats, temperature_c: Floats, peak_h: Floats, energy_j_per_mol: Floats) -> Floats:
    """Return how far ageing has gone, where 1 is near the peak of strength.

    P = hours / peak_h * (T0 / T) * exp(Q / R * (1 / T0 - 1 / T)), in the form of Shercliff and Ashby. `peak_h` is the
    time to the peak at T0 = 180 °C.
    """
    ratio = _AGEING_REFERENCE_K / (temperature_c + KELVIN)
    return hours / peak_h * ratio * np.exp(energy_j_per_mol / (GAS_J_PER_MOL_K * _AGEING_REFERENCE_K) * (1 - ratio))


def solute_after_quench_pct(solute_pct: Floats, quench_factor: Floats) -> Floats:
    """Return the Mg, in mass %, that is still dissolved after the quench: solute * exp(-0.00501 * quench factor)."""
    return solute_pct * np.exp(-_LOSS_PER_QUENCH_FACTOR * quench_factor)


def hardening_shares(solute_pct: Floats, progress: Floats) -> tuple[Floats, Floats]:
    """Return the hardening by the solid solution and by precipitates, as multiples of their strengths at 0.3 % Mg.

    With m = Mg / 0.3 %, the ageing progress P and the share still dissolved s = exp(-2 * P), these are (m * s)^(2/3)
    and sqrt(m * (1 - s)) * 2 * P^(1/6) / (1 + P^(1/2)), in the form of Shercliff and Ashby.
    """
    dissolved_share = np.exp(-2 * progress)
    relative_mg = solute_pct / _REFERENCE_MG_PCT
    root_progress = np.sqrt(progress)
    solid_solution = np.cbrt(relative_mg * dissolved_share) ** 2
    precipitates = np.sqrt(relative_mg * (1 - dissolved_share)) * 2 * np.cbrt(root_progress) / (1 + root_progress)
    return solid_solution, precipitates


@compiled(error_model="numpy")
def time_constant_s(mesh: Mesh, surface: MediumArrays) -> float:
    """Estimate the time constant with which the core follows its surroundings.

    It is a little too long, since radiation is left out and the resistance inside is that of steady heating.
    """
    capacity_inside, delay_s = mesh.capacity_j_per_k[0], 0.0
    for i in range(len(mesh.conductance_w_per_k)):
        delay_s += capacity_inside / mesh.conductance_w_per_k[i]
        capacity_inside += mesh.capacity_j_per_k[i + 1]
    return float(capacity_inside / surface[1][0] + delay_s)


# From here on loops stand in for NumPy's array functions, which would treble the time to compile.
@compiled(error_model="numpy")
def _stage_times_s(
    ramp_s: float, settling_s: float, hold_s: float, power: float, counts: tuple[int, int, int]
) -> Floats:
    """Return the times of one stage. `counts` has the steps on the ramp, while the part settles, and afterwards."""
    times, (ramp, settling, rest) = np.zeros(counts[0] + counts[1] + counts[2] + 1), counts
    for i in range(1, ramp + 1):
        times[i] = ramp_s * np.sqrt(i / ramp)  # little happens while it is cold
    for i in range(1, settling + 1):
        times[ramp + i] = ramp_s + settling_s * (i / settling) ** power
    for i in range(1, rest + 1):
        times[ramp + settling + i] = ramp_s + (settling_s + (hold_s - settling_s) * i / rest)
    return times


@compiled(error_model="numpy")
def _integrate_rate(step_s: float, before: float, after: float) -> float:
    """Integrate over one step a rate that changes exponentially, as one with an activation energy nearly does."""
    return step_s * ((after - before) / np.log(after / before) if abs(after - before) > 1e-6 * after else after)


@compiled(error_model="numpy")
def _time_core_is_within_s(times: Floats, nodes_c: Floats, towards_c: float, within_k: float) -> float:
    """Return when the core, closing in exponentially, is within `within_k` of a temperature; else the last time."""
    for i in range(len(times)):
        before, gap = abs(nodes_c[max(i - 1, 0), 0] - towards_c), abs(nodes_c[i, 0] - towards_c)
        if gap <= within_k:
            share = np.log(before / within_k) / np.log(before / max(gap, 1e-3)) if i else 1.0
            return float(times[i] - (1 - share) * (times[i] - times[max(i - 1, 0)]))
    return float(times[-1])


@compiled(error_model="numpy")
def simulate_cycle(setup: T6Setup, schedule: Floats, detail: int, outcome: Floats) -> Floats:
    """Simulate one T6 cycle, write the fields of `T6Outcome` into `outcome`, and return the history.

    `schedule` has the solution temperature in °C and its hours, then the ageing temperature and its hours. `detail`
    multiplies the number of time steps. The history has a row for each time, with the hours, the temperatures of the
    surroundings, the core and the surface, the dissolved Mg, the quench factor and `aged_h`.
    """
    rows = np.empty((106 * detail, 7))  # enough for the times of all four stages
    current_c = np.full(len(setup.mesh.position_mm), ROOM_C)
    solute_pct = CAST_SHARE_DISSOLVED * setup.mg_pct
    rounding, quench_factor, aged_s = 0.0, 0.0, 0.0
    row, start_s = 0, 0.0
    speed_at_set_point = ageing_speed(schedule[2])
    for stage in (_SOLUTION, _QUENCH, _AGEING, _COOLING):
        in_furnace = stage in (_SOLUTION, _AGEING)  # These stages have a ramp and a hold.
        surface = (setup.furnace, setup.quenchant, setup.furnace, setup.air)[stage]
        target_c = (schedule[0], setup.quenchant_c, schedule[2], ROOM_C)[stage]
        lag_s = time_constant_s(setup.mesh, surface)
        if in_furnace:
            ramp_s, hold_s = (target_c - ROOM_C) / setup.ramp_k_per_s, 3600 * schedule[stage + 1]
            times = _stage_times_s(ramp_s, min(hold_s, 8 * lag_s), hold_s, 1.3, (8 * detail, 20 * detail, 2 * detail))
        else:
            ramp_s, hold_s = 0.0, (4 if stage == _QUENCH else 2) * lag_s
            steps = (32 if stage == _QUENCH else 10) * detail
            times = _stage_times_s(ramp_s, hold_s, hold_s, 2.0, (0 * detail, steps, 0 * detail))
        surroundings_c = np.empty(len(times))
        for i in range(len(times)):
            surroundings_c[i] = target_c - setup.ramp_k_per_s * max(ramp_s - times[i], 0.0)
        nodes_c = integrate_conduction(
            setup.mesh, surface, times, surroundings_c, current_c, _TOLERANCE_K
        )  # This also updates `current_c`.
        rate = 0.0
        for i in range(len(times)):
            core_c, previous_rate, step_s = nodes_c[i, 0], rate, times[i] - times[max(i - 1, 0)]
            if stage == _SOLUTION:
                rate = dissolving_per_s(core_c, setup.sdas_um)
                time_constants = _integrate_rate(step_s, previous_rate, rate) if i else 0.0
                during_step_c = core_c - 0.35 * (core_c - nodes_c[max(i - 1, 0), 0])
                soluble_pct = min(setup.mg_pct, solvus_pct(during_step_c))
                solute_pct += max(soluble_pct - solute_pct, 0.0) * -np.expm1(-time_constants)
                rounding += time_constants * rounding_per_s(core_c, setup.sdas_um) / rate
            elif stage == _QUENCH:
                rate = quench_factor_per_s(core_c)
                quench_factor += step_s * (previous_rate + rate) / 2
            else:
                rate = ageing_speed(core_c) / speed_at_set_point
                aged_s += _integrate_rate(step_s, previous_rate, rate) if i else 0.0
            hours = (start_s + times[i]) / 3600
            for column, value in enumerate(
                (hours, surroundings_c[i], core_c, nodes_c[i, -1], solute_pct, quench_factor, aged_s / 3600)
            ):
                rows[row, column] = value
            row += 1
        if in_furnace:
            # The fields 4 and 5 are `solution_soak_h` and `ageing_soak_h`.
            outcome[4 + stage // 2] = (
                times[-1] - _time_core_is_within_s(times, nodes_c, target_c, SOAK_WITHIN_K)
            ) / 3600
        start_s += (
            _time_core_is_within_s(times, nodes_c, target_c, HANDLING_C - ROOM_C) if stage == _COOLING else times[-1]
        )
    outcome[0], outcome[1], outcome[2], outcome[3], outcome[6] = (
        solute_pct,
        rounding,
        quench_factor,
        aged_s / 3600,
        start_s / 3600,
    )
    return rows[:row]


@compiled(error_model="numpy")
def simulate_cycles(setup: T6Setup, schedules: Floats) -> Floats:
    """Simulate many schedules, and return a row with the fields of `T6Outcome` for each."""
    outcomes = np.empty((len(schedules), 7))
    for row in range(len(schedules)):
        simulate_cycle(setup, schedules[row], np.int64(1), outcomes[row])  # type: ignore[arg-type]
    return outcomes
