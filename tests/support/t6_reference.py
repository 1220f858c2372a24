"""A T6 cycle solved by SciPy's `solve_ivp`, as an independent check of the twin's own integrator."""

from typing import Literal

import numpy as np
from scipy.integrate import solve_ivp

from fedtwin_twins.contract import Floats
from fedtwin_twins.heat_treatment import t6_simulation
from fedtwin_twins.heat_treatment.conduction import ROOM_C, heat_flows_w
from fedtwin_twins.numba_compilation import compiled

Method = Literal["LSODA", "BDF", "Radau"]


@compiled
def _rates(state: Floats, flows: Floats, capacity: Floats, stage: int, mg_pct: float, sdas_um: float) -> Floats:
    found, core_c = np.zeros(len(state)), state[0]
    found[:-4] = flows / capacity
    if stage == 0:
        found[-4] = max(
            min(mg_pct, t6_simulation.solvus_pct(core_c)) - state[-4], 0.0
        ) * t6_simulation.dissolving_per_s(core_c, sdas_um)
        found[-3] = t6_simulation.rounding_per_s(core_c, sdas_um)
    elif stage == 1:
        found[-2] = t6_simulation.quench_factor_per_s(core_c)
    else:
        found[-1] = t6_simulation.ageing_speed(core_c) / 3600
    return found


def by_lines(rig: t6_simulation.T6Setup, schedule: tuple[float, ...], method: Method, tolerance: float) -> Floats:
    """Solute, rounding, quench factor and aged hours, as in `t6.Cycle`."""
    solution_c, solution_h, ageing_c, ageing_h = schedule
    mesh, flows = rig.mesh, np.zeros(len(rig.mesh.position_mm))
    state = np.array([*np.full(len(flows), ROOM_C), t6_simulation.CAST_SHARE_DISSOLVED * rig.mg_pct, 0, 0, 0])
    stages = (
        (0, rig.furnace, ROOM_C, solution_c, (solution_c - ROOM_C) / rig.ramp_k_per_s),
        (0, rig.furnace, solution_c, solution_c, 3600 * solution_h),
        (1, rig.quenchant, rig.quenchant_c, rig.quenchant_c, 4 * t6_simulation.time_constant_s(mesh, rig.quenchant)),
        (2, rig.furnace, ROOM_C, ageing_c, (ageing_c - ROOM_C) / rig.ramp_k_per_s),
        (2, rig.furnace, ageing_c, ageing_c, 3600 * ageing_h),
        (2, rig.air, ROOM_C, ROOM_C, 2 * t6_simulation.time_constant_s(mesh, rig.air)),
    )

    def rates(
        at_s: float, now: Floats, stage: int, surface: t6_simulation.MediumArrays, first_c: float, k_per_s: float
    ) -> Floats:
        heat_flows_w(mesh, surface, now[:-4], first_c + k_per_s * at_s, flows)
        return _rates(now, flows, mesh.capacity_j_per_k, stage, rig.mg_pct, rig.sdas_um)

    for stage, surface, first_c, last_c, duration_s in stages:
        given = (stage, surface, first_c, (last_c - first_c) / duration_s)
        state = solve_ivp(rates, (0, duration_s), state, method, args=given, rtol=tolerance, atol=tolerance / 10).y[
            :, -1
        ]
    return np.asarray(state[-4:] / [1, 1, 1, t6_simulation.ageing_speed(ageing_c)])
