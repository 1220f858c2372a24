"""A T6 cycle beside `solve_ivp` by the method of lines, on the same mesh and the same compiled rate functions."""

import time
from collections.abc import Callable
from typing import Literal

import numpy as np
from scipy.integrate import solve_ivp

from fedtwin_twins.compilation import compiled
from fedtwin_twins.contract import Floats
from fedtwin_twins.heat_treatment import t6
from fedtwin_twins.heat_treatment.conduction import ALUMINIUM, ROOM_C, Body, heat_flows_w, mesh_of

Method = Literal["LSODA", "BDF", "Radau"]
SCHEDULE = (540.0, 4.0, 170.0, 6.0)


@compiled
def _rates(state: Floats, flows: Floats, capacity: Floats, stage: int, mg_pct: float, sdas_um: float) -> Floats:
    found, core_c = np.zeros(len(state)), state[0]
    found[:-4] = flows / capacity
    if stage == 0:
        found[-4] = max(min(mg_pct, t6.solvus_pct(core_c)) - state[-4], 0.0) * t6.dissolving_per_s(core_c, sdas_um)
        found[-3] = t6.rounding_per_s(core_c, sdas_um)
    elif stage == 1:
        found[-2] = t6.quench_factor_per_s(core_c)
    else:
        found[-1] = t6.ageing_speed(core_c) / 3600
    return found


def by_lines(rig: t6.Rig, schedule: tuple[float, ...], method: Method, tolerance: float) -> Floats:
    """Solute, rounding, quench factor and aged hours, as in `t6.Cycle`."""
    solution_c, solution_h, ageing_c, ageing_h = schedule
    mesh, flows = rig.mesh, np.zeros(len(rig.mesh.position_mm))
    state = np.array([*np.full(len(flows), ROOM_C), t6.CAST_SHARE_DISSOLVED * rig.mg_pct, 0, 0, 0])
    stages = (
        (0, rig.furnace, ROOM_C, solution_c, (solution_c - ROOM_C) / rig.ramp_k_per_s),
        (0, rig.furnace, solution_c, solution_c, 3600 * solution_h),
        (1, rig.quenchant, rig.quenchant_c, rig.quenchant_c, 4 * t6.time_constant_s(mesh, rig.quenchant)),
        (2, rig.furnace, ROOM_C, ageing_c, (ageing_c - ROOM_C) / rig.ramp_k_per_s),
        (2, rig.furnace, ageing_c, ageing_c, 3600 * ageing_h),
        (2, rig.air, ROOM_C, ROOM_C, 2 * t6.time_constant_s(mesh, rig.air)),
    )

    def rates(at_s: float, now: Floats, stage: int, surface: t6.Surface, first_c: float, k_per_s: float) -> Floats:
        heat_flows_w(mesh, surface, now[:-4], first_c + k_per_s * at_s, flows)
        return _rates(now, flows, mesh.capacity_j_per_k, stage, rig.mg_pct, rig.sdas_um)

    for stage, surface, first_c, last_c, duration_s in stages:
        given = (stage, surface, first_c, (last_c - first_c) / duration_s)
        state = solve_ivp(rates, (0, duration_s), state, method, args=given, rtol=tolerance, atol=tolerance / 10).y[
            :, -1
        ]
    return np.asarray(state[-4:] / [1, 1, 1, t6.ageing_speed(ageing_c)])


def _ms(work: Callable[[], object], times: int) -> float:
    work()
    start = time.process_time()
    for _ in range(times):
        work()
    return 1000 * (time.process_time() - start) / times


def main() -> None:
    rig = t6.rig(mesh_of(Body.block((68, 136, 204), ALUMINIUM), t6.NODES), 70, "water", 10, 0.35, 40)
    exact, one = by_lines(rig, SCHEDULE, "Radau", 1e-9), np.array([SCHEDULE])
    many = np.repeat(one, 32, axis=0)
    single, batched = _ms(lambda: t6.cycles(rig, one), 2000), _ms(lambda: t6.cycles(rig, many), 100) / len(many)
    error = np.abs(t6.cycles(rig, one)[0, :4] / exact - 1).max()
    print(f"fedtwin: {single:.3f} ms a cycle, {batched:.3f} ms in a batch of 32; worst error {error:.2%}")
    methods: tuple[Method, ...] = ("LSODA", "BDF", "Radau")
    for method in methods:
        for tolerance in (1e-3, 1e-4):
            ms = _ms(lambda: by_lines(rig, SCHEDULE, method, tolerance), 10)  # noqa: B023
            error = np.abs(by_lines(rig, SCHEDULE, method, tolerance) / exact - 1).max()
            print(
                f"{method}, rtol {tolerance:g}: {ms:.1f} ms, {ms / single:.0f} times as long; worst error {error:.2%}"
            )


if __name__ == "__main__":
    main()
