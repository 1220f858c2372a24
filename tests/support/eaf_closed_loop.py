"""Run a simulated arc furnace by the twin's advice, and measure where its heats end."""

import math
import tomllib
from typing import Any

import numpy as np

from fedtwin.installed_twins import load_twin
from fedtwin.plant_config import PlantConfig
from fedtwin.simulator import (
    Furnace,
    MeltingPractice,
    Order,
    Shop,
    melt,
    plant_toml,
)
from fedtwin.simulator.plant_definitions import TAP_AIM_C
from fedtwin_twins.contract import Model
from fedtwin_twins.events import MINUTE_MS
from fedtwin_twins.heats import heat_at

NOW_MS, HEATS = 1_800_000_000_000, 60
TWIN = load_twin("eaf")


def description(shop: Shop) -> PlantConfig:
    return PlantConfig.model_validate(tomllib.loads(plant_toml(shop, eaf=True)))


def advised(model: Model, plant: PlantConfig, furnace: Furnace, *, dips: bool = True) -> Order:
    """The twin sees what has reached the plant by now; without `dips`, no measurement at all."""
    events = furnace.events if dips else furnace.events.query("kind != 'measurement'")
    heat = heat_at(events, furnace.unit, furnace.heat, furnace.now_ms, TWIN.longest_gap_ms)
    assert heat is not None
    advice = TWIN.advise(model, heat, plant, furnace.now_ms)
    burners_min = ((advice.burners_off_ms or 0) - furnace.now_ms) / MINUTE_MS
    oxygen_nm3 = math.inf if advice.oxygen_nm3 is None else advice.oxygen_nm3
    return Order(advice.charge_in_kwh or 0, burners_min * furnace.kwh_per_min, advice.energy_kwh or 0, oxygen_nm3)


def outcome(shop: Shop, practice: MeltingPractice, heats: int = HEATS) -> list[Any]:
    """Of the true bath at the tap. Every practice gets the same scrap and delays."""
    furnaces = [melt(Furnace(shop, f"T{number}", NOW_MS, seed=1), practice) for number in range(heats)]
    taps = [(each.tapped, each.energy_kwh) for each in furnaces if each.tapped]
    miss_k = np.array([tapped.temperature_c - TAP_AIM_C for tapped, _ in taps])
    kwh_per_t = np.array([energy_kwh / tapped.mass_t for tapped, energy_kwh in taps])
    within, carbon_pct = np.mean(np.abs(miss_k) <= 15), np.mean([each.carbon_pct for each in furnaces])
    return [miss_k.std(), miss_k.mean(), f"{within:.0%}", kwh_per_t.mean(), kwh_per_t.std(), f"{carbon_pct:.3f}"]
