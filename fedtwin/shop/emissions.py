"""`footprint`: one heat's CO2e."""

from dataclasses import dataclass
from pathlib import Path

from fedtwin.live.live_plant import LivePlant
from fedtwin.plant import open_plant
from fedtwin.shop.ledger import account_of
from fedtwin_connectors.names import respell
from fedtwin_twins.errors import InputError
from fedtwin_twins.footprint import Footprint


@dataclass(frozen=True)
class HeatFootprint:
    unit: str
    heat: str
    simulated: bool
    footprint: Footprint


def footprint(directory: str | Path, unit: str, heat: str) -> HeatFootprint:
    """Of the latest heat of this number on this unit, by scope and by input. It covers climate only."""
    with open_plant(directory) as plant:
        if (known := respell([unit], plant.config.units)[0]) not in plant.config.units:
            raise InputError(f"plant.toml has no unit {unit!r}; it has: {', '.join(plant.config.units)}")
        found = account_of(LivePlant(plant), known, str(heat))
        return HeatFootprint(found.totals.unit, found.totals.heat, plant.config.simulated, found.footprint)
