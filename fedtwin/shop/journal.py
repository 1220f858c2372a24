"""The record of what people entered: each entry is one record of events, with who and when."""

import uuid
from typing import Any, Final, NamedTuple

import pandas as pd
from sqlalchemy import Connection, select
from sqlalchemy.exc import SQLAlchemyError

from fedtwin import typed
from fedtwin.access.reach import require_rows
from fedtwin.access.trail import Action, note
from fedtwin.live.live_plant import LivePlant
from fedtwin.store import Entry
from fedtwin.store.corrections import RENUMBER, SET_POINT
from fedtwin.store.database import first_line
from fedtwin.store.schema import entries
from fedtwin_twins.errors import InputError
from fedtwin_twins.events import event_table

_UNDO: Final = "undo"
_NEWEST: Final = 200
_AUDITED: Final[dict[str, Action]] = {SET_POINT: "set-point", "price": "price", "dose": "dose", "hardness": "hardness"}


class Line(NamedTuple):
    entry: Entry
    stands: bool  # it can be taken back


def enter(live: LivePlant, unit: str, heat: str, author: str, action: str, words: str, /, **columns: Any) -> str:
    """Append events with these columns, and return `words`."""
    record = f"entry:{uuid.uuid4().hex}"
    entry = Entry(record, unit, heat, live.clock(), typed.name(author, "your name"), action, words)
    append(live, event_table(**{"unit": unit, "heat": heat, "id": record} | columns), entry)
    return words


def append(live: LivePlant, events: pd.DataFrame, entry: Entry) -> None:
    words = f"Heat {entry.heat}: " * bool(entry.heat) + entry.words
    append_noted(live, events, _AUDITED.get(entry.action, "correction"), words, entry.unit, entry)


def append_noted(
    live: LivePlant, events: pd.DataFrame, action: Action, words: str, unit: str, entry: Entry | None = None
) -> None:
    """Only within the actor's units, and together with its record in the audit log."""

    def also(connection: Connection) -> None:
        require_rows(connection, events)
        note(connection, action, words, unit)

    try:
        live.plant.store.append_all([events], entry, also)
    except SQLAlchemyError as error:
        raise InputError(f"the database fails: {first_line(error)}") from error


def lines(live: LivePlant, unit: str, *, set_points: bool = False) -> list[Line]:
    """The unit's newest corrections, or its set-points, the last one first."""
    chosen = entries.c.action == SET_POINT if set_points else entries.c.action != SET_POINT
    query = select(*entries.c[Entry._fields]).where(entries.c.unit == unit, chosen).order_by(entries.c.number.desc())
    with live.plant.store.engine.connect() as connection:
        found = [Entry(*row) for row in connection.execute(query.limit(_NEWEST))]
    undone = {entry.record for entry in found if entry.action == _UNDO}
    return [Line(entry, entry.record not in undone) for entry in found]


def undo(live: LivePlant, unit: str, author: str, record: str | None) -> str:
    """Take a correction back, by withdrawing its record."""
    standing = [line.entry for line in lines(live, unit) if line.stands]
    index = next((index for index, entry in enumerate(standing) if entry.record == record), None)
    if index is None:
        raise InputError("choose a correction that still stands")
    entry = standing[index]
    if entry.action == RENUMBER and any(later.heat == entry.heat for later in standing[:index]):
        raise InputError(f"first take back the later corrections of heat {entry.heat}")
    words, author = f"Taken back: {entry.words}", typed.name(author, "your name")
    withdrawal = event_table(time_ms=[0], unit="", kind="", name="", id=entry.record)
    append(live, withdrawal, entry._replace(entered_ms=live.clock(), author=author, action=_UNDO, words=words))
    return words
