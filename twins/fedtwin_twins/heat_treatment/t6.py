"""The six stages of a T6 cycle of A356: temperatures by conduction, and the kinetics at the core.

The forms are those of Evancho and Staley for the quench and of Shercliff and Ashby for ageing. The constants are this
project's calibration to the alloy's usual behaviour, not published values: docs/ageing.md says how far to trust them.
"""

from typing import Final, NamedTuple

import numpy as np

from fedtwin_twins.compilation import compiled
from fedtwin_twins.contract import Floats
from fedtwin_twins.heat_treatment.conduction import KELVIN, ROOM_C, Medium, Mesh, march, surface_of

Surface = tuple[Floats, Floats, float]

GAS_J_PER_MOL_K: Final = 8.314
AGEING_J_PER_MOL: Final = 145e3
SOAK_WITHIN_K: Final = 5.0
HANDLING_C: Final = 60.0  # the cycle ends when the core is this cool
CAST_SHARE_DISSOLVED: Final = 0.4
EMISSIVITY: Final = 0.2
STILL_AIR: Final = Medium((10.0,), emissivity=EMISSIVITY)
QUENCHANTS: Final = {  # and their temperature
    "water": (Medium((5000.0,)), 25.0),
    "hot_water": (Medium((2000.0,)), 70.0),
    "polymer": (Medium((1500.0,)), 35.0),
    "air": (Medium((100.0,), emissivity=EMISSIVITY), ROOM_C),
}
NODES: Final = 9  # aluminium conducts so well that more change the quench factor by under 0.5 %
_AGEING_REFERENCE_K: Final = 453.15
_TOLERANCE_K: Final = 2.0


class Rig(NamedTuple):
    """The part and the equipment, as the compiled functions take them."""

    mesh: Mesh
    furnace: Surface
    quenchant: Surface
    air: Surface
    quenchant_c: float
    ramp_k_per_s: float
    mg_pct: float
    sdas_um: float


class Cycle(NamedTuple):
    """What a cycle leaves in the core, and how long it takes."""

    solute_pct: float  # Mg in solution before the quench
    rounding: float  # of the silicon, in time constants
    quench_factor: float
    aged_h: float  # the time at the set point that ages as much as ramp, hold and cooling together
    solution_soak_h: float  # with the core within `SOAK_WITHIN_K` of the set point
    ageing_soak_h: float
    time_h: float


def rig(mesh: Mesh, furnace_h: float, quenchant: str, ramp_k_per_min: float, mg_pct: float, sdas_um: float) -> Rig:
    medium, medium_c = QUENCHANTS[quenchant]
    surfaces = (surface_of(each) for each in (Medium((furnace_h,), emissivity=EMISSIVITY), medium, STILL_AIR))
    return Rig(mesh, *surfaces, medium_c, ramp_k_per_min / 60, float(mg_pct), float(sdas_um))  # type: ignore[call-arg, arg-type]


@compiled(error_model="numpy")
def solvus_pct(temperature_c: float) -> float:
    """The most Mg that the matrix holds."""
    return float(0.55 * np.exp(-5600 * (1 / (temperature_c + KELVIN) - 1 / 813.15)))


@compiled(error_model="numpy")
def dissolving_per_s(temperature_c: float, sdas_um: float) -> float:
    """By diffusion of Mg over half a dendrite arm spacing."""
    diffusivity_m2_per_s = 1.49e-5 * np.exp(-120500 / (GAS_J_PER_MOL_K * (temperature_c + KELVIN)))
    return float(np.pi**2 * diffusivity_m2_per_s / (0.5e-6 * sdas_um) ** 2)


@compiled(error_model="numpy")
def rounding_per_s(temperature_c: float, sdas_um: float) -> float:
    """The silicon rounds by diffusion too, with a time constant of 1.5 h at 540 °C and 40 µm."""
    return dissolving_per_s(temperature_c, sdas_um) / 36


@compiled(error_model="numpy")
def quench_factor_per_s(temperature_c: float) -> float:
    """One over the time in which 0.5 % of the solute is lost. It is 0.84 s at the nose, 349 °C."""
    if not 200 <= temperature_c <= 517:
        return 0.0
    kelvin = temperature_c + KELVIN
    return float(
        np.exp(-(1200 * 813**2 / (813 - kelvin) ** 2 + 120e3) / (GAS_J_PER_MOL_K * kelvin)) / 0.00501 / 2.1e-10
    )


@compiled(error_model="numpy")
def ageing_speed(temperature_c: float) -> float:
    """Relative to that at 180 °C."""
    ratio = _AGEING_REFERENCE_K / (temperature_c + KELVIN)
    return float(ratio * np.exp(AGEING_J_PER_MOL / (GAS_J_PER_MOL_K * _AGEING_REFERENCE_K) * (1 - ratio)))


def ageing_progress(hours: Floats, temperature_c: Floats, peak_h: Floats, energy_j_per_mol: Floats) -> Floats:
    """1 is near the peak, which takes `peak_h` at 180 °C."""
    ratio = _AGEING_REFERENCE_K / (temperature_c + KELVIN)
    return hours / peak_h * ratio * np.exp(energy_j_per_mol / (GAS_J_PER_MOL_K * _AGEING_REFERENCE_K) * (1 - ratio))


def kept_pct(solute_pct: Floats, quench_factor: Floats) -> Floats:
    return solute_pct * np.exp(-0.00501 * quench_factor)


def hardening_shares(kept_pct: Floats, progress: Floats) -> tuple[Floats, Floats]:
    """Of the solid solution and of the precipitates, each as a multiple of its strength at 0.3 % Mg."""
    left, mg, root = np.exp(-2 * progress), kept_pct / 0.3, np.sqrt(progress)
    return np.cbrt(mg * left) ** 2, np.sqrt(mg * (1 - left)) * 2 * np.cbrt(root) / (1 + root)


@compiled(error_model="numpy")
def time_constant_s(mesh: Mesh, surface: Surface) -> float:
    """Of the core, a little too long: radiation is left out, and the resistance inside is that of steady heating."""
    inside, delay_s = mesh.capacity_j_per_k[0], 0.0
    for i in range(len(mesh.conductance_w_per_k)):
        delay_s += inside / mesh.conductance_w_per_k[i]
        inside += mesh.capacity_j_per_k[i + 1]
    return float(inside / surface[1][0] + delay_s)


# From here on loops stand in for NumPy's array functions, which would treble the time to compile.
@compiled(error_model="numpy")
def _times_s(ramp_s: float, settling_s: float, hold_s: float, power: float, counts: tuple[int, int, int]) -> Floats:
    """So many steps on the ramp, while the part settles, and on the rest of the hold."""
    times, (ramp, settling, rest) = np.zeros(counts[0] + counts[1] + counts[2] + 1), counts
    for i in range(1, ramp + 1):
        times[i] = ramp_s * np.sqrt(i / ramp)  # little happens while it is cold
    for i in range(1, settling + 1):
        times[ramp + i] = ramp_s + settling_s * (i / settling) ** power
    for i in range(1, rest + 1):
        times[ramp + settling + i] = ramp_s + (settling_s + (hold_s - settling_s) * i / rest)
    return times


@compiled(error_model="numpy")
def _integral(step_s: float, before: float, after: float) -> float:
    """Of a rate that changes exponentially, as one with an activation energy nearly does."""
    return step_s * ((after - before) / np.log(after / before) if abs(after - before) > 1e-6 * after else after)


@compiled(error_model="numpy")
def _reached_s(times: Floats, nodes_c: Floats, towards_c: float, within_k: float) -> float:
    """When the core, which closes in exponentially, is this near; the last time if it never is."""
    for i in range(len(times)):
        before, gap = abs(nodes_c[max(i - 1, 0), 0] - towards_c), abs(nodes_c[i, 0] - towards_c)
        if gap <= within_k:
            share = np.log(before / within_k) / np.log(before / max(gap, 1e-3)) if i else 1.0
            return float(times[i] - (1 - share) * (times[i] - times[max(i - 1, 0)]))
    return float(times[-1])


@compiled(error_model="numpy")
def course(rig: Rig, schedule: Floats, detail: int, cycle: Floats) -> Floats:
    """For solution °C and hours, ageing °C and hours: write the fields of `Cycle`, and return the course.

    Its rows are hours, surroundings, core, surface, solute, quench factor and `aged_h`.
    """
    rows, now = np.empty((106 * detail, 7)), np.full(len(rig.mesh.position_mm), ROOM_C)
    solute, rounding, factor, aged_s, row, start_s = CAST_SHARE_DISSOLVED * rig.mg_pct, 0.0, 0.0, 0.0, 0, 0.0
    at_set_point = ageing_speed(schedule[2])
    for stage in range(4):  # solution, quench, ageing and cooling; the first and third have a ramp and a hold
        surface = (rig.furnace, rig.quenchant, rig.furnace, rig.air)[stage]
        aim_c = (schedule[0], rig.quenchant_c, schedule[2], ROOM_C)[stage]
        slow_s = time_constant_s(rig.mesh, surface)
        if stage % 2 == 0:
            ramp_s, hold_s = (aim_c - ROOM_C) / rig.ramp_k_per_s, 3600 * schedule[stage + 1]
            times = _times_s(ramp_s, min(hold_s, 8 * slow_s), hold_s, 1.3, (8 * detail, 20 * detail, 2 * detail))
        else:
            ramp_s, hold_s = 0.0, (4 if stage == 1 else 2) * slow_s
            times = _times_s(ramp_s, hold_s, hold_s, 2.0, (0 * detail, (32 if stage == 1 else 10) * detail, 0 * detail))
        around = np.empty(len(times))
        for i in range(len(times)):
            around[i] = aim_c - rig.ramp_k_per_s * max(ramp_s - times[i], 0.0)
        nodes, rate = march(rig.mesh, surface, times, around, now, _TOLERANCE_K), 0.0  # it leaves `now` at the end
        for i in range(len(times)):
            core_c, before, step_s = nodes[i, 0], rate, times[i] - times[max(i - 1, 0)]
            if stage == 0:
                rate = dissolving_per_s(core_c, rig.sdas_um)
                gone = _integral(step_s, before, rate) if i else 0.0
                limit = min(rig.mg_pct, solvus_pct(core_c - 0.35 * (core_c - nodes[max(i - 1, 0), 0])))
                solute += max(limit - solute, 0.0) * -np.expm1(-gone)
                rounding += gone * rounding_per_s(core_c, rig.sdas_um) / rate
            elif stage == 1:
                rate = quench_factor_per_s(core_c)
                factor += step_s * (before + rate) / 2
            else:
                rate = ageing_speed(core_c) / at_set_point
                aged_s += _integral(step_s, before, rate) if i else 0.0
            hours = (start_s + times[i]) / 3600
            for column, value in enumerate((hours, around[i], core_c, nodes[i, -1], solute, factor, aged_s / 3600)):
                rows[row, column] = value
            row += 1
        if stage % 2 == 0:
            cycle[4 + stage // 2] = (times[-1] - _reached_s(times, nodes, aim_c, SOAK_WITHIN_K)) / 3600
        start_s += _reached_s(times, nodes, aim_c, HANDLING_C - ROOM_C) if stage == 3 else times[-1]
    cycle[0], cycle[1], cycle[2], cycle[3], cycle[6] = solute, rounding, factor, aged_s / 3600, start_s / 3600
    return rows[:row]


@compiled(error_model="numpy")
def cycles(rig: Rig, schedules: Floats) -> Floats:
    """The fields of `Cycle` for each schedule."""
    found = np.empty((len(schedules), 7))
    for row in range(len(schedules)):
        course(rig, schedules[row], np.int64(1), found[row])  # type: ignore[arg-type]
    return found
