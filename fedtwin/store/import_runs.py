"""The table of the imports that have changed the store, with one row for each of their sources."""

from collections.abc import Collection, Sequence
from typing import Any, Final

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Connection,
    Integer,
    LargeBinary,
    Row,
    Table,
    Text,
    func,
    insert,
    select,
    update,
)

from fedtwin.store.schema import metadata

import_runs: Final = Table(
    "import_runs",
    metadata,
    Column("number", Integer, primary_key=True, autoincrement=False),  # 0 for all that versions up to 0.3 imported
    Column("source", Text, primary_key=True),
    Column("mapping", Text, primary_key=True),  # its fingerprint
    Column("began_ms", BigInteger, nullable=False),
    Column("added", BigInteger, nullable=False),
    Column("withdrawn", BigInteger, nullable=False),
    Column("finished", Boolean, nullable=False),
    Column("undone", Boolean, nullable=False),
)

# Versions 0.2 and 0.3 noted the origins of events here. Only the migration that put them into `events` reads it.
imports: Final = Table(
    "imports",
    metadata,
    Column("number", Integer, primary_key=True),
    Column("source", Text, nullable=False),
    Column("mapping", Text, nullable=False),
    Column("after", BigInteger, nullable=False),
    Column("upto", BigInteger, nullable=False),
    Column("claims", LargeBinary, nullable=False),
)

Run = Row[Any]


def read_runs(connection: Connection, sources: Collection[str] | None = None) -> Sequence[Run]:
    """Return the rows of these sources, or all rows, the oldest first."""
    query = select(import_runs).order_by(import_runs.c.number, import_runs.c.source)
    return connection.execute(query if sources is None else query.where(import_runs.c.source.in_(sources))).all()


def begin_run(connection: Connection, mappings: dict[str, str], now_ms: int) -> int:
    """Note that an import of these sources begins, each with the fingerprint of its mapping. Return its number."""
    number: int = (connection.scalar(select(func.max(import_runs.c.number))) or 0) + 1
    shared = {"number": number, "began_ms": now_ms}
    state = {"added": 0, "withdrawn": 0, "finished": False, "undone": False}
    connection.execute(
        insert(import_runs).values(shared | state),
        [{"source": source, "mapping": mapping} for source, mapping in mappings.items()],
    )
    return number


def finish_run(connection: Connection, number: int, source: str, added: int, withdrawn: int) -> None:
    """Note that an import has stored all of this source, and how many events it added and withdrew."""
    chosen = update(import_runs).filter_by(number=number, source=source)
    connection.execute(chosen.values(added=added, withdrawn=withdrawn, finished=True))
