"""Search a unit's past heats by number, grade or day, and export them. The History view shows the results."""

import logging
import re
from dataclasses import asdict
from datetime import date, datetime, time, timedelta
from typing import Any, Final, NamedTuple
from zoneinfo import ZoneInfo

import pandas as pd
from sqlalchemy import ColumnElement, func, select

from fedtwin.csv_formula_escaping import escape_formulas
from fedtwin.heat_context import with_context
from fedtwin.installed_twins import load_twin
from fedtwin.live.current_heat import heat_snapshot
from fedtwin.live.live_plant import LivePlant
from fedtwin.model_versions import version_in_use
from fedtwin.plant import Plant
from fedtwin.shop.heat_summaries import FLOWS, HEATS_WITH_SUMMARIES
from fedtwin.store.schema import heats, summaries
from fedtwin_twins.errors import InputError
from fedtwin_twins.events import REUSE_GAP_MS

_MAX_SEARCH_WORDS: Final = 10


class HeatCount(NamedTuple):
    """How many heats a search has found, and their mean use of electricity."""

    heats: int
    pending: int  # the number of heats whose totals are not yet worked out
    kwh_per_t: float | None  # over the heats that were weighed


def count_heats(plant: Plant, unit: str, search: str) -> HeatCount:
    """Return the number of the unit's heats that match the search, and their mean kWh per tonne."""
    has_energy_and_mass = summaries.c.electricity_kwh.is_not(None) & summaries.c.steel_mass_t.is_not(None)
    mean_kwh_per_t = func.sum(summaries.c.electricity_kwh).filter(has_energy_and_mass) / func.sum(
        summaries.c.steel_mass_t
    ).filter(has_energy_and_mass)
    query = select(func.count(), func.count() - func.count(summaries.c.changed), mean_kwh_per_t).select_from(
        HEATS_WITH_SUMMARIES
    )
    with plant.store.engine.connect() as connection:
        return HeatCount._make(connection.execute(query.where(*_search_conditions(plant, unit, search))).one())


def find_heats(plant: Plant, unit: str, search: str, offset: int = 0, limit: int | None = None) -> pd.DataFrame:
    """Return a table of the totals of the heats that match the search, the newest first.

    For a heat that was not weighed, the kWh per tonne are based on the unit's nominal mass.
    """
    numbers = ("duration_min", "steel_mass_t", "temperature_c", *FLOWS)
    query = select(heats.c.heat, heats.c.start_ms, *summaries.c["grade", *numbers]).select_from(HEATS_WITH_SUMMARIES)
    query = (
        query.where(*_search_conditions(plant, unit, search))
        .order_by(heats.c.start_ms.desc())
        .offset(offset)
        .limit(limit)
    )
    with plant.store.engine.connect() as connection:
        table = pd.read_sql(query, connection, dtype=dict.fromkeys(numbers, float) | {"start_ms": int})
    mass_t = table["steel_mass_t"].fillna(plant.config.units[unit].steel_mass_t or float("nan"))
    return table.assign(grade=table["grade"].fillna(""), electricity_kwh_per_t=table["electricity_kwh"] / mass_t)


def heats_csv(plant: Plant, unit: str, search: str) -> str:
    """Return the totals of all heats that match the search, as the text of a CSV file."""
    table, zone = find_heats(plant, unit, search).round(2), ZoneInfo(plant.config.timezone)
    starts = [datetime.fromtimestamp(ms // 1000, zone).isoformat() for ms in table["start_ms"]]
    table = table.assign(start_ms=starts).rename(columns={"start_ms": "start", "temperature_c": "last_dip_c"})
    table.insert(0, "unit", unit)
    texts = {name: escape_formulas(table[name].astype("str")) for name in ("unit", "heat", "grade")}
    return table.assign(**texts, simulated=plant.config.simulated).to_csv(index=False)


def past_heat_curves(live: LivePlant, unit: str, heat: str, start_ms: int) -> tuple[str, dict[str, Any]]:
    """Run the `eaf` twin on the heat that began at `start_ms`, and return the model's label and the heat's curves."""
    twin, events = load_twin("eaf"), live.plant.store.heat_events(unit, heat)
    events = events[events["time_ms"].between(start_ms, start_ms + REUSE_GAP_MS)]
    if (snapshot := heat_snapshot(events, unit, heat, live.clock(), twin.longest_gap_ms)) is None:
        raise InputError(f"heat {heat} has not begun")
    version = version_in_use(live.plant, twin)
    try:
        heat_with_context = with_context(live.plant, twin, snapshot.heat, snapshot.as_of_ms)
        return version.label, asdict(
            twin.follow(version.model, heat_with_context, live.plant.config, snapshot.as_of_ms)
        )
    except Exception as error:
        logging.getLogger(__name__).exception("%s failed on heat %r of %s", twin.name, heat, unit)
        raise InputError("the twin failed on this heat; the server's log says why") from error


def _search_conditions(plant: Plant, unit: str, search: str) -> list[ColumnElement[bool]]:
    """Return the SQL conditions of a search: each word must be part of the number or the grade, or be the day."""
    conditions = [heats.c.unit == unit, heats.c.start_ms.is_not(None)]
    for word in search.split()[:_MAX_SEARCH_WORDS]:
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
