"""Store, list and take back what people enter by hand, such as corrections, prices and set-points.

An entry says who did what and when, with a sentence (`words`) that the pages show. Its events share one `id`, which
makes them a record that can be withdrawn as a whole. Each entry also goes into the audit log.
"""

import uuid
from typing import Any, Final, NamedTuple

import pandas as pd
from sqlalchemy import Connection, select
from sqlalchemy.exc import SQLAlchemyError

from fedtwin import operator_input
from fedtwin.access.audit_log import AuditAction, log_action
from fedtwin.access.unit_scope import require_access_to_events
from fedtwin.live.live_plant import LivePlant
from fedtwin.store import OperatorEntry
from fedtwin.store.database import error_summary
from fedtwin.store.operator_corrections import RENUMBER, SET_POINT
from fedtwin.store.schema import entries
from fedtwin_twins.errors import InputError
from fedtwin_twins.events import event_table

_UNDO: Final = "undo"
_MAX_LISTED: Final = 200
_AUDIT_ACTIONS: Final[dict[str, AuditAction]] = {
    SET_POINT: "set-point",
    "price": "price",
    "dose": "dose",
    "hardness": "hardness",
}


class ListedEntry(NamedTuple):
    """An entry as a list shows it, with whether it is still in force."""

    entry: OperatorEntry
    in_force: bool  # False once it has been taken back


def store_new_entry(
    live: LivePlant, unit: str, heat: str, author: str, action: str, words: str, /, **columns: Any
) -> str:
    """Store a new entry, whose events have these columns, and return its sentence `words`."""
    record = f"entry:{uuid.uuid4().hex}"
    entry = OperatorEntry(
        record, unit, heat, live.clock(), operator_input.parse_name(author, "your name"), action, words
    )
    store_entry(live, event_table(**{"unit": unit, "heat": heat, "id": record} | columns), entry)
    return words


def store_entry(live: LivePlant, events: pd.DataFrame, entry: OperatorEntry) -> None:
    """Store an entry together with its events and its line in the audit log."""
    words = f"Heat {entry.heat}: {entry.words}" if entry.heat else entry.words
    store_audited_events(live, events, _AUDIT_ACTIONS.get(entry.action, "correction"), words, entry.unit, entry)


def store_audited_events(
    live: LivePlant,
    events: pd.DataFrame,
    action: AuditAction,
    words: str,
    unit: str,
    entry: OperatorEntry | None = None,
) -> None:
    """Store events and their line in the audit log in one transaction. The user must have access to their units."""

    def check_and_audit(connection: Connection) -> None:
        require_access_to_events(connection, events)
        log_action(connection, action, words, unit)

    try:
        live.plant.store.append_all([events], entry, check_and_audit)
    except SQLAlchemyError as error:
        raise InputError(f"the database fails: {error_summary(error)}") from error


def list_entries(live: LivePlant, unit: str, *, set_points: bool = False) -> list[ListedEntry]:
    """Return the unit's latest changes of set-points, or by default its other entries, the newest first."""
    chosen = entries.c.action == SET_POINT if set_points else entries.c.action != SET_POINT
    query = (
        select(*entries.c[OperatorEntry._fields])
        .where(entries.c.unit == unit, chosen)
        .order_by(entries.c.number.desc())
    )
    with live.plant.store.engine.connect() as connection:
        found = [OperatorEntry(*row) for row in connection.execute(query.limit(_MAX_LISTED))]
    undone = {entry.record for entry in found if entry.action == _UNDO}
    return [ListedEntry(entry, entry.record not in undone) for entry in found]


def undo(live: LivePlant, unit: str, author: str, record: str | None) -> str:
    """Take an entry back by withdrawing its record, and return a sentence that says so."""
    in_force = [line.entry for line in list_entries(live, unit) if line.in_force]
    index = next((index for index, entry in enumerate(in_force) if entry.record == record), None)
    if index is None:
        raise InputError("choose a correction that still stands")
    entry = in_force[index]
    if entry.action == RENUMBER and any(later.heat == entry.heat for later in in_force[:index]):
        raise InputError(f"first take back the later corrections of heat {entry.heat}")
    words, author = f"Taken back: {entry.words}", operator_input.parse_name(author, "your name")
    # An empty event with the record's id is a new version of that record, and so replaces all of its events.
    withdrawal = event_table(time_ms=[0], unit="", kind="", name="", id=entry.record)
    store_entry(live, withdrawal, entry._replace(entered_ms=live.clock(), author=author, action=_UNDO, words=words))
    return words
