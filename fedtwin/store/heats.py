"""The table of heats: when each began, and when it last changed."""

from collections.abc import Collection
from typing import Any, Final

import numpy as np
import pandas as pd
from sqlalchemy import (
    ColumnElement,
    Connection,
    Executable,
    Table,
    bindparam,
    delete,
    exists,
    func,
    insert,
    select,
    update,
)

from fedtwin.store.bulk import insert_new
from fedtwin.store.corrections import NOT_EVENTS, RENUMBER, linked, read_corrections, renumbered
from fedtwin.store.schema import events, heats, superseded
from fedtwin_twins.events import REUSE_GAP_MS

_NUMBERS_PER_QUERY: Final = 500
_MOST_UNITS: Final = 100
_CURRENT: Final = events.c.kind.not_in(NOT_EVENTS), ~exists().where(superseded.c.version == events.c.version)
_Span = tuple[str, str, int, int]  # unit, heat, start_ms, last_ms


def _among(table: Table) -> ColumnElement[bool]:
    return (table.c.unit == bindparam("on")) & table.c.heat.in_(bindparam("names", expanding=True))


# Building a statement takes longer than running it.
_STORED: Final = select(*heats.c["unit", "heat", "start_ms", "last_ms"]).where(_among(heats))
_MARK: Final = update(heats).where(_among(heats)).values(changed=bindparam("position"))
_DELETE: Final = delete(heats).where(_among(heats))
_ANY_LOOSE: Final = select(exists().where(events.c.unit == bindparam("on"), events.c.heat == ""))
_PERIODS: Final = (  # a span for each period of the longest gap's length, since none can hold a longer one
    select(events.c.unit, events.c.heat, func.min(events.c.time_ms), func.max(events.c.time_ms))
    .where(*_CURRENT, _among(events))
    .group_by(events.c.unit, events.c.heat, events.c.time_ms // REUSE_GAP_MS)
)


def mark_heats(connection: Connection, new: pd.DataFrame, revised: set[tuple[str, str]], position: int) -> None:
    """Take in the unit, heat and time_ms of new events. The `revised` heats lost some, so they are read again."""
    spans = _spans(new)
    numbers = {(unit, heat) for unit, heat, _, _ in spans} | revised
    mended = linked(read_corrections(connection, RENUMBER, withdrawn_too=True), numbers)
    numbers, revised = numbers | mended, revised | mended
    spans = [span for span in spans if not span[1] or span[:2] not in revised]
    stored = set(_for_each(connection, _STORED, numbers))
    old = [span for span in stored if span[2] is not None]
    spans += [span for span in old if span[:2] not in revised]
    spans += _for_each(connection, _PERIODS, revised - mended)
    spans += _read_renumbered(connection, mended) if mended else []
    uses = _uses([span for span in spans if span[1]])
    emptied = {number for number in revised if number[1]} - {use[:2] for use in uses} if revised else set()

    # Each source of an import comes to the same heats again, and most leave their times as they are.
    rewritten = {span[:2] for span in stored.symmetric_difference(uses)} | emptied
    _for_each(connection, _MARK, numbers - rewritten, position=position)
    _for_each(connection, _DELETE, {span[:2] for span in stored} & rewritten)
    if fresh := [use for use in uses if use[:2] in rewritten]:
        columns = ["unit", "heat", "start_ms", "last_ms"]
        insert_new(connection, heats, pd.DataFrame(fresh, columns=columns).assign(changed=position))
    if emptied:
        connection.execute(insert(heats), [{"unit": unit, "heat": heat, "changed": position} for unit, heat in emptied])

    # An event without a heat belongs to the one that was running, and which that is depends on when heats begin.
    for unit in {unit for unit, _ in numbers}:
        if not any_loose(connection, unit):
            continue
        moved = {span[:3] for span in old} ^ {use[:3] for use in uses}
        times_ms = [ms for each, heat, *span in spans if (each, heat) == (unit, "") for ms in span]
        times_ms += [start_ms - 1 for each, _, start_ms in moved if each == unit]
        if (unit, "") in revised:
            with_id = events.c.unit == unit, events.c.heat == "", events.c.version.in_(select(superseded.c.version))
            times_ms += connection.scalars(select(events.c.time_ms).where(*with_id))
        if times_ms:
            _mark_running(connection, unit, min(times_ms), max(times_ms), position)


def any_loose(connection: Connection, unit: str) -> bool:
    """Whether the unit has events without a heat."""
    return bool(connection.scalar(_ANY_LOOSE, {"on": unit}))


def changed_since(unit: str, position: int) -> ColumnElement[bool]:
    """The concatenation keeps SQLite from going through all heats of the unit."""
    return (heats.c.changed > position) & (heats.c.unit.concat("") == unit)


def unit_activity(connection: Connection) -> dict[str, tuple[str, int]]:
    """By unit, the heat that began last, and the time of the newest event that has its number or none."""
    found: dict[str, tuple[str, int]] = {}
    unit = None
    # From one unit to the next along the index, since grouping would read all of it.
    while len(found) < _MOST_UNITS and (
        unit := connection.scalar(select(func.min(events.c.unit)).where(events.c.unit > (unit or "")))
    ):
        begun = select(heats.c.heat).where(heats.c.unit == unit, heats.c.start_ms.is_not(None))
        heat = connection.scalar(begun.order_by(heats.c.start_ms.desc()).limit(1)) or ""
        newest = select(func.max(events.c.time_ms)).where(events.c.unit == unit)
        if last_ms := max(connection.scalar(newest.where(events.c.heat == name)) or 0 for name in (heat, "")):
            found[unit] = heat, last_ms
    return found


def _read_renumbered(connection: Connection, numbers: Collection[tuple[str, str]]) -> list[_Span]:
    columns = ["unit", "heat", "time_ms", "kind", "name"]
    query = select(*events.c[tuple(columns)]).where(*_CURRENT, _among(events))
    table = pd.DataFrame(_for_each(connection, query, numbers), columns=columns).astype({"heat": "category"})
    return _spans(renumbered(table, read_corrections(connection, RENUMBER)))


def _spans(places: pd.DataFrame) -> list[_Span]:
    """The first and last time of each number's events, apart where there is a long gap."""
    if places.empty:
        return []
    unit, heat = (pd.Categorical(places[column].array) for column in ("unit", "heat"))
    number = unit.codes.astype(np.int64) * len(heat.categories) + heat.codes
    order = np.lexsort((time_ms := places["time_ms"].to_numpy(), number))
    time_ms = time_ms[order]
    breaks = np.flatnonzero((np.diff(number[order]) != 0) | (np.diff(time_ms) > REUSE_GAP_MS))
    first, last = np.append(0, breaks + 1), np.append(breaks, -1)
    columns = np.asarray(unit[order[first]]), np.asarray(heat[order[first]]), time_ms[first], time_ms[last]
    return list(zip(*(column.tolist() for column in columns), strict=True))


def _mark_running(connection: Connection, unit: str, from_ms: int, to_ms: int, position: int) -> None:
    first_ms = connection.scalar(
        select(func.max(heats.c.start_ms)).where(heats.c.unit == unit, heats.c.start_ms <= from_ms)
    )
    running = heats.c.unit == unit, heats.c.start_ms.between(from_ms if first_ms is None else first_ms, to_ms)
    connection.execute(update(heats).where(*running).values(changed=position))


def _for_each(
    connection: Connection, statement: Executable, numbers: Collection[tuple[str, str]], **values: int
) -> list[Any]:
    """Run a statement that has `_among` on these heat numbers, and give its rows as tuples."""
    rows: list[Any] = []
    for unit in {unit for unit, _ in numbers}:
        names = sorted([heat for each, heat in numbers if each == unit and heat])
        for start in range(0, len(names), _NUMBERS_PER_QUERY):
            these = {"on": unit, "names": names[start : start + _NUMBERS_PER_QUERY]}
            if (result := connection.execute(statement, these | values)).returns_rows:
                rows += map(tuple, result.all())
    return rows


def _uses(spans: list[_Span]) -> list[_Span]:
    """Join the spans of each heat number, except across a long gap."""
    uses: list[_Span] = []
    for span in sorted(spans):
        if uses and uses[-1][:2] == span[:2] and span[2] - uses[-1][3] <= REUSE_GAP_MS:
            uses[-1] = *uses[-1][:3], max(uses[-1][3], span[3])
        else:
            uses.append(span)
    return uses
