"""Events that speak of other events. Only the pages append them, and every reading of the log applies them.

They pick their targets by content and not by id or position, so they also hold for what is imported again or later.

| kind | says |
|---|---|
| `strike` | the measurement of this time, name and value never was |
| `renumber` | from `time` to `end`, this heat's number is `text`; but not from a `start` later than `value` on |
| `set_point` | a setting for each heat that begins after `time`, unless it brings its own; without a value, no more |
"""

from collections.abc import Collection, Sequence
from functools import cache
from typing import Any, Final

import numpy as np
import pandas as pd
from sqlalchemy import Connection, Row, Select, select

from fedtwin.store.schema import entries, events, superseded
from fedtwin.store.versions import NO_ID
from fedtwin_twins.events import REUSE_GAP_MS, concat_events, event_table

STRIKE, RENUMBER, SET_POINT = CORRECTIONS = ("strike", "renumber", "set_point")
NOT_EVENTS: Final = ("", *CORRECTIONS)  # the kinds that no twin sees; a withdrawal has none

Corrections = Sequence[Row[Any]]
Number = tuple[str, str]  # unit and heat


def read_corrections(connection: Connection, kind: str, *, withdrawn_too: bool = False) -> Corrections:
    """In the order in which they were entered."""
    return connection.execute(_query(kind, withdrawn_too)).all()


@cache  # Building a statement takes longer than running it.
def _query(kind: str, withdrawn_too: bool) -> Select[Any]:
    records = select(entries.c.record).where(entries.c.action == kind)
    query = select(*events.c["unit", "heat", "time_ms", "end_ms", "name", "value", "text"])
    query = query.where(events.c.id != NO_ID, events.c.id.in_(records), events.c.kind == kind)
    if not withdrawn_too:
        query = query.where(~select(superseded).where(superseded.c.version == events.c.version).exists())
    return query.order_by(events.c.position)


def linked(renumberings: Corrections, numbers: Collection[Number]) -> set[Number]:
    """All numbers that renumberings tie to one of these, directly or not."""
    pairs = [{(each.unit, each.heat), (each.unit, each.text)} for each in renumberings]
    found = {number for pair in pairs for number in pair if number in numbers}
    while more := {number for pair in pairs if pair & found for number in pair} - found:
        found |= more
    return found


def renumbered(table: pd.DataFrame, renumberings: Corrections) -> pd.DataFrame:
    """Needs the columns unit, heat, time_ms, kind and name."""
    for each in renumberings:
        heat = table["heat"].array
        if not isinstance(heat, pd.Categorical) or each.heat not in heat.categories:
            continue
        rows = np.flatnonzero(heat == each.heat)
        own = table.iloc[rows]
        inside = (own["unit"] == each.unit) & own["time_ms"].between(each.time_ms, each.end_ms)
        # The wrong number may be the right one of a heat to come.
        again = inside & (own["kind"] == "marker") & (own["name"] == "start") & (own["time_ms"] > each.value)
        if again.any():
            inside &= own["time_ms"] < own["time_ms"][again].min()
        heat = heat.copy() if each.text in heat.categories else heat.add_categories([each.text])
        heat[rows[inside.to_numpy()]] = each.text
        table = table.assign(heat=heat)
    return table


def unstruck(table: pd.DataFrame, strikes: Corrections) -> pd.DataFrame:
    if not strikes:
        return table
    struck = {(each.unit, each.time_ms, each.name, each.value) for each in strikes}
    near = table[table["time_ms"].isin([each.time_ms for each in strikes]) & (table["kind"] == "measurement")]
    keys = zip(near["unit"], near["time_ms"], near["name"], near["value"], strict=True)
    gone = [row for row, key in zip(near.index, keys, strict=True) if key in struck]
    return table.drop(gone).reset_index(drop=True) if gone else table


def with_set_points(table: pd.DataFrame, unit: str, heat: str, set_points: Corrections) -> pd.DataFrame:
    """The events of one heat number, with the set-points that stood when each use of it began."""
    if not (set_points := [each for each in set_points if each.unit == unit]):
        return table
    own = table[table["heat"] == heat]
    settings = own[own["kind"] == "setting"]
    times_ms = np.sort(own["time_ms"][own["kind"] != "setting"].to_numpy())
    parts = [table]
    for start_ms in times_ms[np.diff(times_ms, prepend=-2 * REUSE_GAP_MS) > REUSE_GAP_MS]:
        brought = set(settings["name"][settings["time_ms"].between(start_ms - REUSE_GAP_MS, start_ms)])
        standing = {each.name: each.value for each in set_points if each.time_ms <= start_ms}
        carried = {name: value for name, value in standing.items() if value is not None and name not in brought}
        columns = {"time_ms": [start_ms] * len(carried), "name": list(carried), "value": list(carried.values())}
        parts.append(event_table(unit=unit, heat=heat, kind="setting", **columns))
    return concat_events(parts)
