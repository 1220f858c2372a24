"""The arc furnace's advice in closed loop, on SIMULATED plants, beside two practices: python -m benchmarks.eaf_advice

It shows that the advice is consistent with physics other than the twin's own. It says nothing of real accuracy.
"""

from functools import partial

from fedtwin.simulator import (
    SHOPS,
    MeltingPractice,
    dip_and_trim,
    fixed_kwh,
    plant_history,
)
from fedtwin.simulator.plant_definitions import TAP_AIM_C
from fedtwin_twins.heats import gather_heats
from fedtwin_ui.cli.printing import table
from tests.support.eaf_closed_loop import HEATS, NOW_MS, TWIN, advised, description, outcome


def main() -> None:
    rows = []
    for shop in SHOPS:
        plant = description(shop)
        past = gather_heats(plant_history(shop, NOW_MS), [shop.eaf.unit], TWIN.longest_gap_ms)
        examples = TWIN.prepare(past, plant)
        fitted = TWIN.fit(examples, 0)
        practices: dict[str, MeltingPractice] = {
            "fixed kWh": fixed_kwh,
            "advice after a fit, no dips": partial(advised, fitted, plant, dips=False),
            "fixed kWh, trimmed by dips": dip_and_trim,
            "advice from the priors": partial(advised, TWIN.fit(examples.without(examples.groups), 0), plant),
            "advice after a fit": partial(advised, fitted, plant),
        }
        rows += [[shop.name, name, *outcome(shop, practice)] for name, practice in practices.items()]
    print(f"Simulated: the true bath at the tap against its aim of {TAP_AIM_C:.0f} °C, over {HEATS} heats")
    table(["plant", "practice", "SD, K", "bias, K", "within 15 K", "kWh/t", "SD, kWh/t", "C, %"], rows)


if __name__ == "__main__":
    main()
