"""`advise`: what the twins say about one heat at one moment."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any, Final
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from fedtwin import typed
from fedtwin.catalogue import twins_of
from fedtwin.clock import wall_ms
from fedtwin.context import with_context
from fedtwin.model_versions import Version, in_use
from fedtwin.plant import Plant, open_plant
from fedtwin.shop.ledger import stored_events
from fedtwin_connectors.names import MATERIAL_SETTINGS, NUMERIC_SETTINGS, fold
from fedtwin_twins.contract import Model, Twin
from fedtwin_twins.errors import InputError
from fedtwin_twins.events import HOUR_MS, NEVER_MS, concat_events, event_table
from fedtwin_twins.heats import Heats, heat_at
from fedtwin_twins.plant import SPECIES, PlantDescription

Moment = str | datetime | int  # a number is in ms since 1970

_RUNNING_MS: Final = HOUR_MS
_FURNACE_TWINS: Final = {"eaf", "lf-temperature", "lf-chemistry"}  # whose settings are known here
_LARGEST_SETTING: Final = 1e13  # as ms since 1970, the year 2286


@dataclass(frozen=True)
class Question:
    """All that a twin needs to answer for one heat at one moment."""

    twin: Twin
    version: Version
    heat: Heats
    plant: PlantDescription
    as_of_ms: int

    @property
    def arguments(self) -> tuple[Model, Heats, PlantDescription, int]:
        """Of `advise` and `follow`."""
        return self.version.model, self.heat, self.plant, self.as_of_ms


@dataclass(frozen=True)
class TwinAdvice:
    twin: str
    model: str
    advice: Any  # the twin's own type


@dataclass(frozen=True)
class HeatAdvice:
    unit: str
    heat: str
    at: str  # in the plant's zone
    simulated: bool
    twins: list[TwinAdvice]


def advise(
    directory: str | Path,
    unit: str,
    heat: str,
    *,
    at: str | datetime | None = None,
    aim_temperature_c: float | None = None,
    aim_time: str | datetime | None = None,
    settings: Mapping[str, float] | None = None,
) -> HeatAdvice:
    """From what was known `at` that time: by default now, or for a heat that is long over, at its last event.

    An aim or a setting that is given here replaces the heat's own for this answer, and is not stored.
    """
    with open_plant(directory) as plant:
        aim_ms = typed.time_ms(aim_time, plant.config.timezone) if aim_time else None
        aims = {"aim_temperature_c": aim_temperature_c, "aim_time": aim_ms}
        given = {name: value for name, value in aims.items() if value is not None}
        return advise_in(plant, unit, heat, at=at, settings={**(settings or {}), **given})


def advise_in(
    plant: Plant, unit: str, heat: str, *, at: Moment | None = None, settings: Mapping[str, float] | None = None
) -> HeatAdvice:
    """`advise` on a plant that is open."""
    asked = questions(plant, unit, heat, at=at, settings=settings)
    found = [TwinAdvice(each.twin.name, each.version.label, each.twin.advise(*each.arguments)) for each in asked]
    known, zone = asked[0].heat, ZoneInfo(plant.config.timezone)
    moment = datetime.fromtimestamp(asked[0].as_of_ms / 1000, zone).isoformat(timespec="seconds")
    return HeatAdvice(known.unit[0], known.heat[0], moment, plant.config.simulated, found)


def questions(
    plant: Plant, unit: str, heat: str, *, at: Moment | None = None, settings: Mapping[str, float] | None = None
) -> list[Question]:
    """One for each twin of the unit."""
    unit, heat, zone = _known_unit(plant, unit), str(heat).strip(), plant.config.timezone
    events = stored_events(plant.store, unit, heat)
    if not heat or not (events["heat"] == heat).any():
        raise InputError(f"{unit} has no heat {heat!r}")
    twins = _twins(plant, unit)
    if settings:
        _check_settings(settings, twins, {*plant.config.materials, *events["name"][events["kind"] == "addition"]})
    if at:
        as_of_ms = at if isinstance(at, int) else typed.time_ms(at, zone)
    else:
        whole = heat_at(events, unit, heat, NEVER_MS - 1, twins[0].longest_gap_ms)
        as_of_ms = _present_ms((whole.events if whole else events)["received_ms"])
    by_gap = {ms: heat_at(events, unit, heat, as_of_ms, ms) for ms in {twin.longest_gap_ms for twin in twins}}
    found = []
    for twin in twins:
        if (known := by_gap[twin.longest_gap_ms]) is None:
            raise InputError(f"heat {heat!r} had not begun on {unit} at that time")
        known = with_settings(with_context(plant, twin, known, as_of_ms), settings or {})
        found.append(Question(twin, in_use(plant, twin, unit, heat), known, plant.config, as_of_ms))
    return found


def with_settings(heat: Heats, settings: Mapping[str, float]) -> Heats:
    """One heat with these settings in place of its own of the same names."""
    if not settings:
        return heat
    last_ms = [heat.events["time_ms"].max()] * len(settings)
    names = {"unit": heat.unit[0], "heat": heat.heat[0], "name": [*settings], "value": [*settings.values()]}
    kept = heat.events[~(heat.is_a("setting") & heat.events["name"].isin([*settings]))]
    events = concat_events([kept, event_table(time_ms=last_ms, kind="setting", **names)])
    return replace(heat, events=events, offsets=np.array([0, len(events)]))


def _check_settings(settings: Mapping[str, float], twins: list[Twin], materials: set[str]) -> None:
    """A mistyped name would give the unchanged advice."""
    for name, value in settings.items():
        if not abs(value) < _LARGEST_SETTING:
            raise InputError(f"{name} must be a finite number, below {_LARGEST_SETTING:g}")
        if any(twin.name not in _FURNACE_TWINS for twin in twins):
            continue
        material, _, key = name.rpartition(".")
        if material and fold(material) not in map(fold, materials):
            raise InputError(f"plant.toml has no material {material!r}")
        known = MATERIAL_SETTINGS if material else (*NUMERIC_SETTINGS, "aim_time")
        if key not in known and not (material and key in SPECIES.values()):
            raise InputError(f"{key!r} is not a setting; use {', '.join(known)}{', or an element' * bool(material)}")


def _known_unit(plant: Plant, unit: str) -> str:
    for name in plant.config.units:
        if fold(name) == fold(unit):
            return name
    raise InputError(f"plant.toml has no unit {unit!r}; it has: {', '.join(plant.config.units)}")


def _twins(plant: Plant, unit: str) -> list[Twin]:
    process = plant.config.units[unit].process
    if not (twins := twins_of(process)):
        raise InputError(f"no installed twin serves the process {process!r} of {unit}")
    return twins


def _present_ms(received_ms: "pd.Series[int]") -> int:
    now_ms = wall_ms()
    past_ms = received_ms[received_ms <= now_ms]
    last_ms = int(past_ms.max() if len(past_ms) else received_ms.max())
    return now_ms if 0 <= now_ms - last_ms <= _RUNNING_MS else last_ms
