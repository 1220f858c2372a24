"""The advice in closed loop, on SIMULATED plants, beside an operator's rule of thumb: python -m benchmarks.lf_advice

It shows that the advice is consistent with physics other than the twin's own. It says nothing of real accuracy.
"""

from functools import partial

import numpy as np

from benchmarks.real_heats import prepare
from fedtwin.simulator import SHOPS, Dosing, Ladle, Shop, history, rule_of_thumb, treat
from fedtwin_twins.contract import Model
from fedtwin_twins.heats import heat_at
from fedtwin_twins.lf.temperature import TWIN
from fedtwin_twins.plant import PlantDescription
from fedtwin_ui.cli.printing import table

NOW_MS, HEATS = 1_800_000_000_000, 200


def description(shop: Shop) -> PlantDescription:
    units = {shop.unit: {"process": "lf", "steel_mass_t": shop.steel_mass_t}}
    materials = {name: {"class": kind} for kind, name in shop.materials.items()}
    return PlantDescription.model_validate({"units": units, "materials": materials})


def advised_kwh(model: Model, ladle: Ladle, dip_c: float) -> float:
    for _ in range(4):
        heat = heat_at(ladle.events, ladle.shop.unit, ladle.heat, ladle.now_ms, TWIN.longest_gap_ms)
        assert heat is not None
        advice = TWIN.advise(model, heat, description(ladle.shop), ladle.now_ms)
        if advice.action != "dip":
            break
        ladle.wait(0.7)
        ladle.dip()
    return advice.energy_kwh or 0.0


def misses_k(shop: Shop, dosing: Dosing, heats: int = HEATS) -> np.ndarray:
    """The true bath less the aim, as each ladle leaves."""
    ladles = [treat(Ladle(shop, f"T{number}", NOW_MS, seed=1), dosing) for number in range(heats)]
    return np.array([ladle.bath_c - ladle.aim_c for ladle in ladles])


def main() -> None:
    rows = []
    for shop in SHOPS:
        examples = prepare(history(shop, NOW_MS), description(shop))
        ways: dict[str, Dosing] = {
            "rule of thumb": rule_of_thumb,
            "advice from the priors": partial(advised_kwh, TWIN.fit(examples.without(examples.groups), 0)),
            "advice after a fit": partial(advised_kwh, TWIN.fit(examples, 0)),
        }
        for name, dosing in ways.items():
            miss_k = misses_k(shop, dosing)
            rows.append([shop.name, name, np.abs(miss_k).mean(), miss_k.mean(), f"{np.mean(np.abs(miss_k) <= 5):.0%}"])
    print(f"Simulated: the true bath against its aim, over {HEATS} heats")
    table(["plant", "dosing", "MAE, K", "bias, K", "within 5 K"], rows)


if __name__ == "__main__":
    main()
