"""Run a simulated ladle furnace by the twin's advice, and measure where its heats end."""

import numpy as np

from fedtwin.simulator import Dosing, Ladle, Shop, treat
from fedtwin_twins.contract import Model
from fedtwin_twins.heats import heat_at
from fedtwin_twins.lf.temperature.twin import TWIN
from fedtwin_twins.plant_description import PlantDescription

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
