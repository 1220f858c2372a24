"""A unit's past heats: found by number, grade or day, and exported."""

import logging
import re
from dataclasses import asdict
from datetime import date, datetime, time, timedelta
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import pandas as pd
from sqlalchemy import ColumnElement, func, select

from fedtwin.catalogue import load_twin
from fedtwin.context import with_context
from fedtwin.live.current_heat import sight
from fedtwin.live.live_plant import LivePlant
from fedtwin.model_versions import in_use
from fedtwin.plant import Plant
from fedtwin.shop.summaries import FLOWS, SUMMARISED
from fedtwin.spreadsheet import as_text
from fedtwin.store.schema import heats, summaries
from fedtwin_twins.errors import InputError
from fedtwin_twins.events import REUSE_GAP_MS


class Found(NamedTuple):
    heats: int
    pending: int  # whose totals are not yet worked out
    kwh_per_t: float | None  # over the heats that were weighed


def count_heats(plant: Plant, unit: str, search: str) -> Found:
    both = summaries.c.electricity_kwh.is_not(None) & summaries.c.steel_mass_t.is_not(None)
    mean = func.sum(summaries.c.electricity_kwh).filter(both) / func.sum(summaries.c.steel_mass_t).filter(both)
    query = select(func.count(), func.count() - func.count(summaries.c.changed), mean).select_from(SUMMARISED)
    with plant.store.engine.connect() as connection:
        return Found._make(connection.execute(query.where(*_matching(plant, unit, search))).one())


def find_heats(plant: Plant, unit: str, search: str, skip: int = 0, most: int | None = None) -> pd.DataFrame:
    """The newest first. A heat that was not weighed has its kWh/t by the unit's nominal mass."""
    numbers = ("duration_min", "steel_mass_t", "temperature_c", *FLOWS)
    query = select(heats.c.heat, heats.c.start_ms, *summaries.c["grade", *numbers]).select_from(SUMMARISED)
    query = query.where(*_matching(plant, unit, search)).order_by(heats.c.start_ms.desc()).offset(skip).limit(most)
    with plant.store.engine.connect() as connection:
        table = pd.read_sql(query, connection, dtype=dict.fromkeys(numbers, float) | {"start_ms": int})
    mass_t = table["steel_mass_t"].fillna(plant.config.units[unit].steel_mass_t or float("nan"))
    return table.assign(grade=table["grade"].fillna(""), electricity_kwh_per_t=table["electricity_kwh"] / mass_t)


def heats_csv(plant: Plant, unit: str, search: str) -> str:
    table, zone = find_heats(plant, unit, search).round(2), ZoneInfo(plant.config.timezone)
    starts = [datetime.fromtimestamp(ms // 1000, zone).isoformat() for ms in table["start_ms"]]
    table = table.assign(start_ms=starts).rename(columns={"start_ms": "start", "temperature_c": "last_dip_c"})
    table.insert(0, "unit", unit)
    texts = {name: as_text(table[name].astype("str")) for name in ("unit", "heat", "grade")}
    return table.assign(**texts, simulated=plant.config.simulated).to_csv(index=False)


def past_course(live: LivePlant, unit: str, heat: str, start_ms: int) -> tuple[str, dict[str, Any]]:
    """The label of the `eaf` model in use, and the course that it gives the heat that began then."""
    twin, events = load_twin("eaf"), live.plant.store.heat_events(unit, heat)
    events = events[events["time_ms"].between(start_ms, start_ms + REUSE_GAP_MS)]
    if (seen := sight(events, unit, heat, live.clock(), twin.longest_gap_ms)) is None:
        raise InputError(f"heat {heat} has not begun")
    version = in_use(live.plant, twin)
    try:
        known = with_context(live.plant, twin, seen.heat, seen.as_of_ms)
        return version.label, asdict(twin.follow(version.model, known, live.plant.config, seen.as_of_ms))
    except Exception as error:
        logging.getLogger(__name__).exception("%s failed on heat %r of %s", twin.name, heat, unit)
        raise InputError("the twin failed on this heat; the server's log says why") from error


def _matching(plant: Plant, unit: str, search: str) -> list[ColumnElement[bool]]:
    """Every word must be part of the number or the grade, or be the heat's day."""
    conditions = [heats.c.unit == unit, heats.c.start_ms.is_not(None)]
    for word in search.split()[:10]:
        fits = heats.c.heat.icontains(word, autoescape=True) | summaries.c.grade.icontains(word, autoescape=True)
        if re.fullmatch(r"\d{4}-\d\d-\d\d", word):
            try:
                midnight = datetime.combine(date.fromisoformat(word), time(), ZoneInfo(plant.config.timezone))
                first_ms, next_ms = (1000 * int((midnight + timedelta(days)).timestamp()) for days in (0, 1))
            except (ValueError, OverflowError):
                raise InputError(f"{word} is not a day: write year-month-day") from None
            fits |= heats.c.start_ms.between(first_ms, next_ms - 1)
        conditions.append(fits)
    return conditions
