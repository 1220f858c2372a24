"""The connection to the database, its transactions and its migration."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Final, NamedTuple

from sqlalchemy import URL, Connection, Engine, event, inspect
from sqlalchemy.exc import DBAPIError, SQLAlchemyError

from fedtwin.store import postgresql, sqlite
from fedtwin.store.schema import REVISION
from fedtwin_twins.errors import InputError

_MIGRATING: Final = threading.Lock()  # Alembic keeps its context in a global.
_EDITION: Final = "SELECT version_num, (SELECT max(restored_ms) FROM restores), id FROM alembic_version, origin"
_UNFENCED: Final = {"0002": "states", "0006": "processes"}  # by revision, what its server writes each second
_BEAT_S: Final = 3


class SupersededError(InputError):
    """The database is no longer the one that this process opened."""


class _Edition(NamedTuple):
    revision: str
    restored_ms: int | None
    origin: str
    file: int | None  # SQLite goes on writing to one that has been deleted.


def open_database(place: Path | URL) -> Engine:
    """Migrated, and fenced: nothing is committed through it once the database has been migrated again or replaced."""
    with unmigrated(place) as engine:
        upgrade(engine)
        with engine.connect() as connection:
            opened = _edition(connection)._replace(revision=REVISION)
    event.listen(engine, "commit", partial(_fence, opened))
    return engine


@contextmanager
def unmigrated(place: Path | URL, failure: str = "cannot be opened") -> Iterator[Engine]:
    """A SQLite file or a PostgreSQL database, as it is. The block's end closes its connections."""
    engine = sqlite.engine(place) if isinstance(place, Path) else postgresql.engine(place)
    try:
        yield engine
    except (DBAPIError, engine.dialect.loaded_dbapi.Error) as error:
        way_out = ". Move it away, with its -wal and -shm files, and restore a backup" * sqlite.is_damage(error)
        raise InputError(f"{name_of(engine)} {failure}: {first_line(error)}{way_out}") from None
    finally:
        engine.dispose()


def name_of(engine: Engine) -> str:
    """As text, a URL hides its password."""
    url = engine.url
    return str(url.database if engine.name == "sqlite" else url.set("postgresql", query={}))


@contextmanager
def transaction(engine: Engine, *, write: bool) -> Iterator[Connection]:
    """A reader sees one state of the database throughout. Writers take turns, from their first read on."""
    with engine.begin() as connection:
        (sqlite.begin if engine.name == "sqlite" else postgresql.begin)(connection, write)
        yield connection.execution_options(fenced=write)


def claim(engine: Engine, name: str) -> AbstractContextManager[Callable[[], bool]]:
    """A lock among all processes of the plant, which ends with the block or the process.

    Gives a function that tries to take it and tells whether it is held. That raises once the lock has been lost.
    """
    return (sqlite.claim if engine.name == "sqlite" else postgresql.claim)(engine, name)


def first_line(error: BaseException | str) -> str:
    """SQLAlchemy's messages go on with the statement and its values."""
    return str(getattr(error, "orig", None) or error).partition("\n")[0] or type(error).__name__


def require_current(engine: Engine) -> None:
    """Raises `SupersededError` if the process has to start again. An outage is no reason for that."""
    with suppress(SQLAlchemyError), engine.begin():
        pass


def revision_of(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    return connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()


def require_known(revision: str | None, name: object) -> None:
    if revision is None or (revision.isdecimal() and revision <= REVISION):
        return
    if not revision.isdecimal():
        raise InputError(f"{name} belongs to another program (revision {revision!r}): give fedtwin its own database")
    raise InputError(
        f"{name} was written by a newer fedtwin (revision {revision}, and this one knows {REVISION}): upgrade fedtwin"
    )


def upgrade(engine: Engine) -> str | None:
    """All migrations or none, and one process at a time. Returns the revision that this process found."""
    with engine.connect() as connection:
        if (revision := revision_of(connection)) == REVISION:
            return revision
    require_unserved(engine, revision)
    with transaction(engine, write=True) as connection:
        require_known(revision := revision_of(connection), name_of(engine))
        run_migrations(connection, REVISION)
    return revision


def run_migrations(connection: Connection, revision: str) -> None:
    from alembic import command, config

    settings = config.Config(attributes={"connection": connection})
    settings.set_main_option("script_location", "fedtwin.store:migrations")
    before = inspect(connection).get_table_names()
    with _MIGRATING:
        command.upgrade(settings, revision)
    if connection.dialect.name == "postgresql":
        ours = {*inspect(connection).get_table_names()} - {*before} | {*noted_tables(connection)}
        connection.exec_driver_sql(f"COMMENT ON TABLE alembic_version IS '{' '.join(sorted(ours))}'")


def noted_tables(connection: Connection) -> list[str]:
    """Those that migrations made in PostgreSQL. So an older program's restore can tell them from another program's."""
    return (inspect(connection).get_table_comment("alembic_version")["text"] or "").split()


def require_unserved(engine: Engine, revision: str | None) -> None:
    """The servers of 0.1.0 and 0.2.0 have no fence, and would go on writing."""

    def beat_ms() -> int:
        with engine.connect() as connection:
            return connection.exec_driver_sql(f"SELECT max(written_ms) FROM {table}").scalar() or 0

    if (table := _UNFENCED.get(revision or "")) and (last_ms := beat_ms()) > 1000 * (time.time() - _BEAT_S):
        time.sleep(_BEAT_S)
        with engine.connect() as connection:
            unchanged = revision_of(connection) == revision  # Else the beat is that of a process that has migrated it.
        if unchanged and beat_ms() > last_ms:
            raise InputError(f"a server of an older fedtwin still works on {name_of(engine)}: stop it first")


def _edition(connection: Connection) -> _Edition:
    revision, restored_ms, origin = connection.exec_driver_sql(_EDITION).one()
    file = sqlite.inode(connection.engine) if connection.dialect.name == "sqlite" else None
    return _Edition(revision, restored_ms, origin, file)


def _fence(opened: _Edition, connection: Connection) -> None:
    """At the commit, a writer that takes turns cannot be overtaken by a migration or a restore."""
    if not connection.get_execution_options().get("fenced", True):
        return
    try:
        if (now := _edition(connection)) != opened:
            what = "moved, deleted or made anew"
            if now.revision != REVISION:
                what = f"migrated by a newer fedtwin ({now.revision})"
            elif now.restored_ms not in (opened.restored_ms, None):
                what = "restored from a backup"
            raise SupersededError(f"the database has been {what}, so this process writes no more: start it again")
    except BaseException:
        connection.invalidate()  # SQLAlchemy does not roll back after a commit has failed.
        raise
