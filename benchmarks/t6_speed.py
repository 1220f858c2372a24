"""A T6 cycle beside `solve_ivp` by the method of lines, on the same mesh and the same compiled rate functions."""

import time
from collections.abc import Callable

import numpy as np

from fedtwin_twins.heat_treatment import t6_simulation
from fedtwin_twins.heat_treatment.conduction import ALUMINIUM, Body, uniform_mesh
from tests.support.t6_reference import Method, by_lines

SCHEDULE = (540.0, 4.0, 170.0, 6.0)


def _ms(work: Callable[[], object], times: int) -> float:
    work()
    start = time.process_time()
    for _ in range(times):
        work()
    return 1000 * (time.process_time() - start) / times


def main() -> None:
    rig = t6_simulation.make_setup(
        uniform_mesh(Body.block((68, 136, 204), ALUMINIUM), t6_simulation.NODES), 70, "water", 10, 0.35, 40
    )
    exact, one = by_lines(rig, SCHEDULE, "Radau", 1e-9), np.array([SCHEDULE])
    many = np.repeat(one, 32, axis=0)
    single, batched = (
        _ms(lambda: t6_simulation.simulate_cycles(rig, one), 2000),
        _ms(lambda: t6_simulation.simulate_cycles(rig, many), 100) / len(many),
    )
    error = np.abs(t6_simulation.simulate_cycles(rig, one)[0, :4] / exact - 1).max()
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
