"""Note where each event came from, and read back what a source has given.

An event's *origin* is three columns of the table `events`: the name of its `source`, the `row_key` of the row or
message that it was made from, and the `import_number` of the import that brought it, or 0. The log holds an event
only once. If a second source gives the very same event, that origin goes into the table `further_origins`, so that
the event stays for as long as any source gives it.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, Final

import numpy as np
import pandas as pd
from sqlalchemy import (
    BigInteger,
    Column,
    ColumnElement,
    Connection,
    Integer,
    Select,
    Table,
    Text,
    and_,
    bindparam,
    case,
    select,
    update,
)

from fedtwin.store.bulk_insert_and_read import insert_new, read_chunks
from fedtwin.store.schema import MATCHED_ADDITION, events, metadata
from fedtwin_twins.events import categorical_from_codes

# These stand in place of the name of a source in plant.toml.
API, PAGES, PYTHON = "(API)", "(pages)", "(Python)"
UNKNOWN: Final = ""  # whatever version 0.1 stored
EARLIER_FILES: Final = "(files)"  # all native files that versions 0.2 and 0.3 imported

further_origins: Final = Table(
    "further_origins",
    metadata,
    Column("position", BigInteger, primary_key=True, autoincrement=False),  # of the event
    Column("source", Text, primary_key=True),
    Column("row_key", BigInteger, nullable=False),
    Column("import_number", Integer, nullable=False),
)

ORIGIN_COLUMNS: Final = ("source", "row_key", "import_number")
_TYPES: Final = {Text: "category", BigInteger: "int64", Integer: "int64"}
# The name and array type of each column of the table `events`.
EVENT_COLUMNS: Final = {
    column.name: _TYPES.get(type(column.type)) or column.type.python_type.__name__ for column in events.c
}
_IDENTITY: Final = {"unit": "category", "heat": "category", "time_ms": "int64", "digest": "int64"}
_VALUES_PER_QUERY: Final = 500


def with_origin(rows: pd.DataFrame, source: str) -> pd.DataFrame:
    """Return the rows with all columns of an origin. Rows that name no source get this one."""
    defaults: dict[str, Any] = {
        "source": categorical_from_codes(np.zeros(len(rows), np.int8), [source]),
        "row_key": 0,
        "import_number": 0,
    }
    return rows.assign(**{name: value for name, value in defaults.items() if name not in rows})


def in_groups(values: Collection[Any]) -> Iterator[list[Any]]:
    """Yield the values in lists that are short enough for one IN of SQL."""
    listed = values.tolist() if isinstance(values, np.ndarray | pd.Series) else list(values)
    for start in range(0, len(listed), _VALUES_PER_QUERY):
        yield listed[start : start + _VALUES_PER_QUERY]


def read_with_origins(
    connection: Connection, sources: Collection[str], *conditions: ColumnElement[bool]
) -> Iterator[pd.DataFrame]:
    """Yield in chunks the events of these sources that meet the conditions, each once for each of its origins.

    They have all columns of the table `events`, and are as their source gave them: a matched addition is an addition.
    """
    kind = case((events.c.kind == MATCHED_ADDITION, "addition"), else_=events.c.kind)
    for table in (events, further_origins):
        columns = dict(events.c.items()) | {name: table.c[name] for name in ORIGIN_COLUMNS} | {"kind": kind}
        query: Select[Any] = select(*columns.values()).where(table.c.source.in_(sources), *conditions)
        if table is further_origins:
            query = query.where(table.c.position == events.c.position)
        for chunk in read_chunks(connection, query, EVENT_COLUMNS):
            if len(chunk["position"]):
                yield pd.DataFrame(chunk)


def positions_imported_by(connection: Connection, source: str, number: int) -> list[int]:
    """Return the positions of the source's events that came with the import of this number."""
    queries = (
        select(each.c.position).filter_by(source=source, import_number=number) for each in (events, further_origins)
    )
    return [position for query in queries for position in connection.scalars(query)]


def find_stored(connection: Connection, rows: pd.DataFrame) -> pd.DataFrame:
    """Return those of these rows that the log holds, with its `position` and `stored_source`. They need `digest`."""
    types = _IDENTITY | {"position": "int64", "stored_source": "category"}
    query = select(*events.c[(*_IDENTITY, "position", "source")])
    texts = {"unit": object, "heat": object}
    found = [rows[:0].assign(position=0, stored_source="").astype(texts)[list(types)]]
    for unit, of_unit in rows.groupby("unit", observed=True):
        for heats in in_groups(of_unit["heat"].unique()):
            times_ms = of_unit["time_ms"][of_unit["heat"].isin(heats)]
            during = events.c.time_ms.between(int(times_ms.min()), int(times_ms.max()))
            near = query.where(and_(events.c.unit == unit, events.c.heat.in_(heats), during))
            found += [pd.DataFrame(chunk).astype(texts) for chunk in read_chunks(connection, near, types)]
    return rows.astype(texts).merge(pd.concat(found).astype(texts), on=list(_IDENTITY))


def note_further_origins(connection: Connection, rows: pd.DataFrame) -> None:
    """Note the origins of those of these rows that the log holds from another source."""
    stored = find_stored(connection, rows[[*_IDENTITY, *ORIGIN_COLUMNS]])
    from_elsewhere = stored[stored["source"].astype(object) != stored["stored_source"].astype(object)]
    if len(from_elsewhere):
        insert_new(connection, further_origins, from_elsewhere)


def change_origins(connection: Connection, changes: Sequence[tuple[int, str, str, int]]) -> None:
    """Give events another source or row. Each change is a position, the old source, the new source and a row key."""
    values = [dict(zip(("at", "old", "source", "row_key"), change, strict=True)) for change in changes]
    for table in (events, further_origins):
        chosen = table.c.position == bindparam("at"), table.c.source == bindparam("old")
        connection.execute(update(table).where(*chosen), values)
