"""The job that keeps each arc furnace heat's totals in the table `summaries`, so that History can search them fast.

The table is only a cache. The totals come from a heat's events alone, so a new model never makes them out of date.
"""

from collections.abc import Sequence
from threading import Event
from typing import Any, Final

from sqlalchemy import Row, delete, insert, select

from fedtwin.live.live_plant import LivePlant
from fedtwin.plant import Plant
from fedtwin.store.database import transaction
from fedtwin.store.heat_index import changed_since
from fedtwin.store.schema import heats, summaries
from fedtwin_twins.events import MINUTE_MS, NEVER_MS, REUSE_GAP_MS
from fedtwin_twins.heat_totals import HeatTotals, totals_of
from fedtwin_twins.heats import gather_heats

ROLE: Final = "historian"
FLOWS: Final = ("electricity_kwh", "gas_nm3", "oxygen_nm3", "carbon_kg")
# Every heat, with its summary if it has one.
HEATS_WITH_SUMMARIES: Final = heats.outerjoin(
    summaries,
    (summaries.c.unit == heats.c.unit)
    & (summaries.c.heat == heats.c.heat)
    & (summaries.c.start_ms == heats.c.start_ms),
)
_HEATS_AT_ONCE: Final = 500
_PAUSE_S: Final = 2.0


def keep_summaries_current(live: LivePlant, stop: Event) -> None:
    """Summarise the arc furnaces' new and changed heats every few seconds, until `stop` is set."""
    done_position = 0
    while not stop.is_set():
        position = live.plant.store.position()
        for unit in live.plant.config.units_of("eaf") if position > done_position else ():
            while summarise(live.plant, unit, done_position):
                if stop.is_set():
                    return
        done_position = position
        live.report(ROLE, None)
        stop.wait(_PAUSE_S)


def summarise(plant: Plant, unit: str, since: int = 0) -> bool:
    """Renew one batch of outdated summaries, the newest first, and return whether more are left to do.

    Only heats that have changed after the position `since` of the event log are considered.
    """
    on_unit = heats.c.unit == unit
    begun = select(heats).where(heats.c.start_ms.is_not(None)).order_by(heats.c.start_ms.desc())
    outdated = changed_since(unit, since) if since else on_unit, summaries.c.changed.is_distinct_from(heats.c.changed)
    with transaction(plant.store.engine, write=False) as connection:
        due = connection.execute(
            begun.select_from(HEATS_WITH_SUMMARIES).where(*outdated).limit(_HEATS_AT_ONCE + 1)
        ).all()
        if not due:
            return False
        # A period is read whole, so it must not reach far back for a single old heat.
        period = begun.where(on_unit, heats.c.start_ms.between(due[-1].start_ms, due[0].start_ms))
        rows = connection.execute(period.limit(_HEATS_AT_ONCE)).all()
    if len(rows) == 1:  # as a rule the running heat, of which the store need read only the end
        events = plant.store.heat_events(unit, rows[0].heat)
    else:
        events = plant.store.period_events(unit, rows[-1].start_ms, rows[0].start_ms)
    totals = _summary_rows(rows, totals_of(gather_heats(events[events["until_ms"] == NEVER_MS], [unit], REUSE_GAP_MS)))
    with transaction(plant.store.engine, write=True) as connection:
        within = (
            summaries.c.heat.in_({row.heat for row in rows}),
            summaries.c.start_ms.in_({row.start_ms for row in rows}),
        )
        connection.execute(delete(summaries).where(summaries.c.unit == unit, *within))
        connection.execute(insert(summaries), totals)
    return not set(due) <= set(rows)


def _summary_rows(rows: Sequence[Row[Any]], totals: Sequence[HeatTotals]) -> list[dict[str, Any]]:
    """Return a row of `summaries` for each row of `heats`, with the totals of the heat that lies within its times.

    The starts need not be equal: a heat whose first event was struck begins later than its row says.
    A heat that has lost all its events gets empty totals.
    """
    totals_by_number: dict[str, list[dict[str, Any]]] = {}
    for each in totals:
        duration_min = None if each.start_ms is None else (each.last_ms - each.start_ms) / MINUTE_MS
        known = {name: getattr(each, name) for name in ("first_ms", "grade", "steel_mass_t", "temperature_c")}
        flows = {name: each.flows.get(name) for name in FLOWS}
        totals_by_number.setdefault(each.heat, []).append(known | flows | {"duration_min": duration_min})
    found = []
    for row in rows:
        of_row = next(
            (use for use in totals_by_number.get(row.heat, ()) if row.start_ms <= use["first_ms"] <= row.last_ms), {}
        )
        found.append({name: of_row.get(name, row._mapping.get(name)) for name in summaries.c.keys()})  # noqa: SIM118
    return found
