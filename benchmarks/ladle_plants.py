"""SIMULATED ladle plants for the studies of federation and drift: prepared heats, and an empty store for models."""

import shutil
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Final

import numpy as np
import pandas as pd

from fedtwin.plant import Plant
from fedtwin.plant_config import PlantConfig
from fedtwin.simulator import SHOPS, Dosing, Ladle, Shop, plant_toml, rule_of_thumb, treat
from fedtwin.simulator.simulated_heat import events_of
from fedtwin.store import open_store
from fedtwin_twins.contract import Examples, Model, Twin
from fedtwin_twins.events import HOUR_MS
from fedtwin_twins.heat_context import heats_for

START_MS: Final = 1_750_000_000_000


def shop(name: str, **changes: Any) -> Shop:
    """The demo's plant `good`, with luck of its own."""
    return replace(SHOPS[1], name=name, unit=name, **changes)


def heats(of: Shop, numbers: range, seed: int, dosing: Dosing = rule_of_thumb) -> pd.DataFrame:
    return events_of(treat(Ladle(of, f"{of.name}{n}", START_MS + n * HOUR_MS, seed), dosing) for n in numbers)


def config_of(shops: Sequence[Shop], *, eaf: bool = False) -> PlantConfig:
    """One plant with the units of all these."""
    tables = [tomllib.loads(plant_toml(each, eaf=eaf)) for each in shops]
    return PlantConfig.model_validate(tables[0] | {"units": {k: v for it in tables for k, v in it["units"].items()}})


def prepared(twin: Twin, events: pd.DataFrame, config: PlantConfig) -> Examples:
    return twin.prepare(heats_for(twin, events, config), config)


def dip_mae(twin: Twin, model: Model, examples: Examples) -> float:
    misses = np.abs(twin.predict(model, examples).value - examples.measured)
    return float(misses[examples.main & (examples.name == "temperature_c")].mean())


@contextmanager
def empty_plant(config: PlantConfig) -> Iterator[Plant]:
    with TemporaryDirectory() as folder:
        path = Path(shutil.copy(Path(_template().name) / "plant.sqlite", folder))
        with Plant(Path(folder), config, open_store(path)) as plant:
            yield plant


@cache
def _template() -> TemporaryDirectory[str]:
    folder = TemporaryDirectory()
    open_store(Path(folder.name) / "plant.sqlite").engine.dispose()
    return folder
