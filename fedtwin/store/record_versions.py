"""Work out which versions of a record have been superseded, and from when.

Events that share an `id` are a record. A source corrects a record by sending it again, which makes a new version. The
old version stays in the log, and gets a row in the table `superseded`. That row has the time until which it was
valid, so that a back-test sees what was known at each moment.
"""

from collections.abc import Collection
from itertools import groupby
from typing import Any, Final

from sqlalchemy import Connection, Select, bindparam, case, delete, exists, func, insert, literal_column, select, true

from fedtwin.store.schema import events, superseded

NO_ID: Final[Any] = literal_column("''")  # A bound value would keep the database from using the partial index.
_NEW, _OTHER = events.alias("new"), events.alias("other")
# Appending "" keeps the database from using the index of ids. Finding the new events by position is quicker.
_RECORD_IDS: Final = select(_NEW.c.id).where(_NEW.c.id.concat("") != "")
_HAS_OTHER_VERSION: Final = exists().where(
    _OTHER.c.id == _NEW.c.id, _OTHER.c.id != NO_ID, _OTHER.c.version != _NEW.c.version
)
_REVISES_OR_WITHDRAWS: Final = case((_NEW.c.kind == "", true()), else_=_HAS_OTHER_VERSION)
_ANY_REVISED: Final = _RECORD_IDS.where(_NEW.c.position > bindparam("since"), _REVISES_OR_WITHDRAWS).limit(1)


def supersede_since(connection: Connection, position: int) -> set[tuple[str, str]]:
    """Update `superseded` for the records that got another version after `position`. Return their units and heats."""
    return order_versions(connection, revised_records(position))


def revised_records(position: int) -> Select[Any]:
    """Return the query for the ids of the records that got another version after `position`."""
    return _RECORD_IDS.where(_NEW.c.position > position, _HAS_OTHER_VERSION)


def any_revised(connection: Connection, position: int) -> bool:
    """Return whether a record got another version, or anything was withdrawn, after this position of the log."""
    return connection.scalar(_ANY_REVISED, {"since": position}) is not None


def order_versions(connection: Connection, record_ids: Select[Any] | Collection[str]) -> set[tuple[str, str]]:
    """Rewrite the rows of `superseded` for the records with these ids. Return the units and heats of their events."""
    key = events.c["id", "version", "unit", "heat", "stated"]
    parts = connection.execute(
        select(*key, func.max(events.c.received_ms).label("received_ms"))
        .where(events.c.id != NO_ID, events.c.id.in_(record_ids))
        .group_by(*key)
        .order_by(events.c.id, func.max(events.c.position))
    ).all()
    if not parts:
        return set()

    replaced = []
    for _, record in groupby(parts, lambda part: part.id):
        replaced += _superseded_rows({part.version: part.received_ms if part.stated else None for part in record})
    versions = select(events.c.version).where(events.c.id != NO_ID, events.c.id.in_(record_ids))
    connection.execute(delete(superseded).where(superseded.c.version.in_(versions)))
    if replaced:
        connection.execute(insert(superseded), replaced)
    return {(part.unit, part.heat) for part in parts}


def _superseded_rows(received_ms: dict[int, int | None]) -> list[dict[str, int | None]]:
    """Return the rows of `superseded` for one record.

    `received_ms` has its versions in the order of arrival, each with the time of receipt that its source stated, or
    None. If all state one, these times decide the order instead.
    """
    order = list(received_ms)
    if None not in received_ms.values():
        order.sort(key=lambda version: received_ms[version] or 0)
    ends = []
    earliest_ms: int | None = None  # of all later versions, so that no two are ever valid at once
    # Go from the second newest version back to the oldest, each with the version that follows it.
    for version, successor in zip(order[-2::-1], order[:0:-1], strict=True):
        stated_ms = received_ms[successor]
        if stated_ms is not None:
            earliest_ms = stated_ms if earliest_ms is None else min(earliest_ms, stated_ms)
        ends.append({"version": version, "until_ms": None if stated_ms is None else earliest_ms})
    return ends
