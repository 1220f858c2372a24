"""The connection to the database, its transactions and its migration. All that is particular to SQLite is here."""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Final

from sqlalchemy import URL, Connection, Engine, create_engine, event, inspect
from sqlalchemy.exc import DBAPIError

from fedtwin.store.schema import REVISION
from twins.errors import InputError

# synchronous = FULL: a broker is told that a message is stored, so a power cut must not lose it.
PRAGMAS: Final = ("journal_mode = WAL", "synchronous = FULL", "cache_size = -65536", "journal_size_limit = 67108864")
_BUSY_TIMEOUT_S: Final = 120  # A server has to outwait the import of years of history.
_MIGRATING: Final = threading.Lock()  # Alembic keeps its context in a global.


def open_database(path: Path) -> Engine:
    engine = create_engine(
        URL.create("sqlite", database=str(path.resolve())), connect_args={"timeout": _BUSY_TIMEOUT_S}
    )
    event.listen(engine, "connect", _set_pragmas)
    try:
        with engine.connect() as connection:
            revision = _revision(connection)
        if revision != REVISION:
            _migrate(engine, path)
    except DBAPIError as error:
        engine.dispose()
        raise InputError(f"{path} cannot be opened: {error.orig}") from None
    return engine


@contextmanager
def transaction(engine: Engine, *, write: bool) -> Iterator[Connection]:
    """A reader sees one state of the database throughout. Writers take turns, from their first read on."""
    with engine.begin() as connection:
        connection.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")
        yield connection


def _set_pragmas(connection: sqlite3.Connection, _: object) -> None:
    deadline = time.monotonic() + _BUSY_TIMEOUT_S
    while True:
        try:
            connection.executescript("".join(f"PRAGMA {pragma};" for pragma in PRAGMAS))
            return
        except sqlite3.OperationalError as error:
            # SQLite does not wait by itself when two connections switch a new file to WAL at once.
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def _revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    return connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()


def _migrate(engine: Engine, path: Path) -> None:
    from alembic import command, config, util

    settings = config.Config()
    settings.set_main_option("script_location", "fedtwin.store:migrations")
    with _MIGRATING, transaction(engine, write=True) as connection:
        settings.attributes["connection"] = connection
        try:
            command.upgrade(settings, "head")
        except util.CommandError:
            raise InputError(
                f"{path} was written by a newer fedtwin (revision {_revision(connection)}, "
                f"and this one knows {REVISION}): upgrade fedtwin"
            ) from None
