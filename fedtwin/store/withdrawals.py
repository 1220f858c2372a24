"""Withdraw events that their source has ceased to give, and keep them so that this can be undone.

A withdrawn event moves from the log to the table `withdrawn_events`, with its origin. So no reader of the log has to
leave it out, and the same event can be appended again when its source gives it again.
"""

from collections.abc import Collection
from typing import Final

import pandas as pd
from sqlalchemy import Column, Connection, Index, Integer, Table, bindparam, delete, select, update

from fedtwin.store.addition_matching import additions_of_records, mark_matches
from fedtwin.store.bulk_insert_and_read import insert_new, read_chunks
from fedtwin.store.event_log import append_change_note, log_position_in
from fedtwin.store.event_origins import EVENT_COLUMNS, further_origins, in_groups, read_with_origins
from fedtwin.store.heat_index import update_heat_index
from fedtwin.store.record_versions import order_versions
from fedtwin.store.schema import events, metadata, superseded
from fedtwin_connectors.event_rows import concat_rows
from fedtwin_twins.events import NEVER_MS

withdrawn_events: Final = Table(
    "withdrawn_events",
    metadata,
    *(Column(column.name, column.type, nullable=column.nullable) for column in events.c),
    # The number of the import that withdrew it, its negative for the undoing of an import, or 0 for a poll or a retry.
    Column("withdrawn_by", Integer, nullable=False),
    Index("withdrawn_by_import", "withdrawn_by"),
)


def withdraw(connection: Connection, source: str, positions: Collection[int], withdrawn_by: int) -> None:
    """Withdraw the source's events at these positions. One that another source gives too stays, as that source's."""
    parts = [
        part
        for group in in_groups(positions)
        for part in read_with_origins(connection, [source], events.c.position.in_(group))
    ]
    if not parts:
        return
    withdrawn = concat_rows([part.assign(until_ms=NEVER_MS) for part in parts])
    append_change_note(connection)  # It comes first, since SQLite would give the highest position out again.
    insert_new(connection, withdrawn_events, withdrawn.assign(withdrawn_by=withdrawn_by))
    for group in in_groups(withdrawn["position"]):
        _remove_origins(connection, source, group)

    # Update all that is derived from the log: the order of versions, the matches and the table of heats.
    revised = set(zip(withdrawn["unit"], withdrawn["heat"], strict=True))
    additions = [withdrawn.loc[withdrawn["kind"] == "addition", ["unit", "time_ms"]]]
    of_records = withdrawn[withdrawn["id"] != ""]
    for versions in in_groups(of_records["version"].unique()):
        connection.execute(delete(superseded).where(superseded.c.version.in_(versions)))
    for record_ids in in_groups(of_records["id"].unique()):
        revised |= order_versions(connection, record_ids)
        additions.append(additions_of_records(connection, record_ids))
    revised |= {(each.unit, each.heat) for each in mark_matches(connection, pd.concat(additions))}
    without_heat = withdrawn[(withdrawn["heat"] == "") & (withdrawn["unit"] != "")]
    update_heat_index(connection, without_heat, revised, log_position_in(connection))


def events_withdrawn_by(connection: Connection, import_number: int) -> list[pd.DataFrame]:
    """Return in chunks the events that this import withdrew, in their old order and ready to be appended."""
    query = select(*withdrawn_events.c[tuple(EVENT_COLUMNS)]).where(withdrawn_events.c.withdrawn_by == import_number)
    chunks = read_chunks(connection, query.order_by(withdrawn_events.c.position), EVENT_COLUMNS)
    return [pd.DataFrame(chunk).drop(columns="position") for chunk in chunks]


def _remove_origins(connection: Connection, source: str, positions: list[int]) -> None:
    """Take the source from these events. Each passes to one of its further origins, or is deleted if it has none."""
    further = further_origins.c.position.in_(positions)
    connection.execute(delete(further_origins).where(further, further_origins.c.source == source))
    own = events.c.position.in_(positions), events.c.source == source
    others = select(further_origins).where(*own, further_origins.c.position == events.c.position)
    successors = {
        other.position: {"at": other.position, "source": other.source}
        | {"row_key": other.row_key, "import_number": other.import_number}
        for other in connection.execute(others)
    }
    if successors:
        connection.execute(update(events).where(events.c.position == bindparam("at")), list(successors.values()))
        promoted = further_origins.c.position == bindparam("at"), further_origins.c.source == bindparam("source")
        connection.execute(delete(further_origins).where(*promoted), list(successors.values()))
    connection.execute(delete(events).where(*own))
