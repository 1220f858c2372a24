"""Connections, transactions and locks for a store in a SQLite file.

`fedtwin.store.postgresql` has the same functions for PostgreSQL, and `fedtwin.store.database` chooses between them.
"""

import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Final

from sqlalchemy import URL, Connection, Engine, create_engine, event

# synchronous = FULL: a broker is told that a message is stored, so a power cut must not lose it.
PRAGMAS: Final = ("journal_mode = WAL", "synchronous = FULL", "cache_size = -65536", "journal_size_limit = 67108864")
_BUSY_TIMEOUT_S: Final = 120  # A server must be able to wait while years of history are imported.


def engine(path: Path) -> Engine:
    """Create the SQLAlchemy engine for a SQLite file."""
    new_engine = create_engine(
        URL.create("sqlite", database=str(path.resolve())), connect_args={"timeout": _BUSY_TIMEOUT_S}
    )
    event.listen(new_engine, "connect", _set_pragmas)
    return new_engine


def begin(connection: Connection, write: bool) -> None:
    """Begin a transaction. A writer takes the write lock at once, so that what it reads cannot change."""
    connection.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")


def inode(engine: Engine) -> int | None:
    """Return the inode of the file that is at the database's path at present, or None if there is no such file."""
    try:
        return Path(str(engine.url.database)).stat().st_ino
    except FileNotFoundError:
        return None


def is_corruption(error: BaseException) -> bool:
    """Return whether the error says that the file is corrupt or is not a database."""
    code = getattr(getattr(error, "orig", error), "sqlite_errorcode", 0)
    primary_code = code & 0xFF  # The higher bits only add detail.
    return primary_code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


@contextmanager
def process_lock(engine: Engine, name: str) -> Iterator[Callable[[], bool]]:
    """Yield a function that tries to lock a file of this name beside the database, and returns whether it is held."""
    from filelock import FileLock, Timeout

    lock = FileLock(f"{engine.url.database}-{name}.lock")

    def try_lock() -> bool:
        with suppress(Timeout):
            lock.acquire(blocking=False)
        return lock.is_locked

    try:
        yield try_lock
    finally:
        lock.release(force=True)


def _set_pragmas(connection: sqlite3.Connection, _: object) -> None:
    """Apply `PRAGMAS` to a new connection, and try again while the file is busy."""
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
