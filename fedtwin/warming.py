"""Compiles what the demo needs into Numba's cache, or every twin: python -m fedtwin.warming [all]

The first time, that takes a minute or two, during which no other twin of the same process could start.
"""

import sys
import tomllib
from dataclasses import replace
from typing import Final

import pandas as pd

from fedtwin.catalogue import load_twin, twin_names
from fedtwin.config import PlantConfig
from fedtwin.simulator import SHOPS, fresh_heats, plant_history, plant_toml
from fedtwin.simulator.heat import Heat
from fedtwin.treatment.optimising import optimise
from fedtwin.treatment.quenching import quench
from fedtwin_twins.context import heat_for, heats_for
from fedtwin_twins.contract import Twin
from fedtwin_twins.events import concat_events

TWINS: Final = ("eaf", "lf-chemistry")
_SHOP: Final = replace(SHOPS[0], alloying=True, history_heats=4)


def compile_furnaces() -> None:
    for name, heat in zip(TWINS, next(fresh_heats(_SHOP, 0)), strict=True):
        _use(load_twin(name), heat.events.iloc[:0], heat)


def compile_quench() -> None:
    quench("42CrMo4", bar_mm=60, quenchant="oil")


def compile_rest() -> None:
    """What only a plant with a past needs, and the casting. A plug-in that does not load fails here."""
    past, (furnace, ladle) = plant_history(_SHOP, 0), next(fresh_heats(_SHOP, 0))
    for twin in map(load_twin, twin_names()):
        if heat := {"eaf": furnace, "lf": ladle}.get(twin.process):
            _use(twin, past, heat)
    optimise("ageing", {"mass_kg": 5, "yield_mpa": "231..280"})


def _use(twin: Twin, past: pd.DataFrame, heat: Heat) -> None:
    plant = PlantConfig.model_validate(tomllib.loads(plant_toml(_SHOP, eaf=True)))
    now_ms, examples = int(heat.events["time_ms"].median()), twin.prepare(heats_for(twin, past, plant), plant)
    known = heat_for(twin, concat_events([past, heat.events]), plant, heat.unit, heat.heat, now_ms)
    assert known is not None
    model = twin.fit(examples, 0)
    if not past.empty:
        twin.predict(model, examples)
    twin.advise(model, known, plant, now_ms)
    twin.follow(model, known, plant, now_ms)


if __name__ == "__main__":
    compile_furnaces()
    compile_quench()
    if sys.argv[1:] == ["all"]:
        compile_rest()
