"""`advise`: what the twins say about one heat at one moment."""

from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any, Final
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from connectors.cells import constant
from connectors.names import fold
from connectors.spelling import Spelling
from connectors.times import parse_times
from fedtwin.catalogue import twins_of
from fedtwin.clock import wall_ms
from fedtwin.plant import Plant, open_plant
from fedtwin.registry import in_use
from twins.contract import Twin
from twins.errors import InputError
from twins.events import HOUR_MS, NEVER_MS, concat_events, event_table
from twins.heats import heat_at

_RUNNING_MS: Final = HOUR_MS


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
) -> HeatAdvice:
    """From what was known `at` that time: by default now, or for a heat that is long over, at its last event.

    An aim that is given here replaces the heat's own for this answer, and is not stored.
    """
    with open_plant(directory) as plant:
        unit, heat, zone = _known_unit(plant, unit), str(heat).strip(), plant.config.timezone
        events = plant.store.heat_events(unit, heat)
        if not heat or not (events["heat"] == heat).any():
            raise InputError(f"{unit} has no heat {heat!r}")
        twins = _twins(plant, unit)
        whole = heat_at(events, unit, heat, NEVER_MS - 1, twins[0].longest_gap_ms)
        as_of_ms = _time_ms(at, zone) if at else _present_ms((whole.events if whole else events)["received_ms"])
        aims = {"aim_temperature_c": aim_temperature_c, "aim_time": _time_ms(aim_time, zone) if aim_time else None}
        given = {name: value for name, value in aims.items() if value is not None}
        found = [_advice(plant, twin, events, unit, heat, as_of_ms, given) for twin in twins]
    moment = datetime.fromtimestamp(as_of_ms / 1000, ZoneInfo(zone)).isoformat(timespec="seconds")
    return HeatAdvice(unit, heat, moment, plant.config.simulated, found)


def _advice(
    plant: Plant, twin: Twin, events: pd.DataFrame, unit: str, heat: str, as_of_ms: int, aims: dict[str, float]
) -> TwinAdvice:
    known = heat_at(events, unit, heat, as_of_ms, twin.longest_gap_ms)
    if known is None:
        raise InputError(f"heat {heat!r} had not begun on {unit} at that time")
    if aims:
        last_ms = [known.events["time_ms"].max()] * len(aims)
        asked = event_table(time_ms=last_ms, unit=unit, heat=heat, kind="setting", name=[*aims], value=[*aims.values()])
        kept = known.events[~(known.is_a("setting") & known.events["name"].isin(aims))]
        known = replace(known, events=concat_events([kept, asked]), offsets=np.array([0, len(kept) + len(aims)]))
    version = in_use(plant, twin)
    return TwinAdvice(twin.name, version.label, twin.advise(version.model, known, plant.config, as_of_ms))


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


def _time_ms(moment: str | datetime, timezone: str) -> int:
    text = moment if isinstance(moment, str) else moment.isoformat()
    times = parse_times(constant(text.strip(), 1), Spelling(dates="year-first"), timezone)
    for reason, rows in times.faults.items():
        if rows[0]:
            raise InputError(f"{text!r}: {reason}; write a time as 2026-03-01T10:15, or with its zone")
    return int(times.ms[0])
