"""Connections, transactions and locks for a store in PostgreSQL.

`fedtwin.store.sqlite` has the same functions for SQLite, and `fedtwin.store.database` chooses between them.
"""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any, Final

from sqlalchemy import URL, Connection, Engine, create_engine, event, text

# With these keepalives, client and server each notice a broken connection within seconds.
# The database's URL can override the client's settings.
_CLIENT_SETTINGS: Final = {
    "application_name": "fedtwin",
    "client_encoding": "utf8",
    "connect_timeout": "4",
    "keepalives_idle": "4",
    "keepalives_interval": "2",
    "keepalives_count": "3",
    "tcp_user_timeout": "10000",
}
_SESSION_SETTINGS: Final = {
    "tcp_keepalives_idle": "8",
    "tcp_keepalives_interval": "2",
    "tcp_keepalives_count": "3",
    "default_transaction_isolation": "'read committed'",  # A writer must see what the one before it wrote.
    "lock_timeout": "'120s'",
    "jit": "off",  # Compiling takes longer than our queries.
}
_LOCK_KEY: Final = "hashtext(current_schema()), hashtext(:name)"
# The first alternative matches whole JSON strings, so that a "NaN" inside a text is left alone.
_NOT_FINITE: Final = re.compile(r'"(?:[^"\\]|\\.)*"|(NaN|-?Infinity)')
_WRAPPED: Final = re.compile(r'\{"\$float":"(NaN|-?Infinity)"\}')


def engine(url: URL) -> Engine:
    """Create the SQLAlchemy engine for a PostgreSQL database."""
    new_engine = create_engine(
        url.set(query=_CLIENT_SETTINGS | dict(url.query)),
        connect_args={"prepare_threshold": None},  # A prepared query would keep a plan made for an empty table.
        pool_pre_ping=True,
        json_serializer=dump_json,
        json_deserializer=load_json,
    )
    event.listen(new_engine, "connect", _set_up)
    return new_engine


def begin(connection: Connection, write: bool) -> None:
    """Set up a new transaction. A writer waits for the plant's write lock, and a reader gets a fixed snapshot."""
    if write:
        # With one writer at a time, events become visible in the order of their positions. Readers rely on that.
        connection.execute(text(f"SELECT pg_advisory_xact_lock({_LOCK_KEY})"), {"name": "write"})
    else:
        connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")


@contextmanager
def process_lock(engine: Engine, name: str) -> Iterator[Callable[[], bool]]:
    """Yield a function that tries to take the advisory lock of this name, and returns whether it is held.

    Once it is held, the function only checks the connection, and raises an error if that has been lost.
    """
    with closing(engine.connect().execution_options(isolation_level="AUTOCOMMIT")) as connection:
        held = False

        def try_lock() -> bool:
            nonlocal held
            query = "SELECT true" if held else f"SELECT pg_try_advisory_lock({_LOCK_KEY})"
            return (held := bool(connection.scalar(text(query), {"name": name})))

        try:
            yield try_lock
        finally:
            connection.invalidate()  # The lock lasts as long as the session, which must not go back to the pool.


def _set_up(connection: Any, _: object) -> None:
    """Apply the session's settings to a new connection."""
    connection.execute("".join(f"SET {name} = {value};" for name, value in _SESSION_SETTINGS.items()))
    # A broker is told that a message is stored, so a crash must not lose it. A stricter setting stays.
    connection.execute(
        "SELECT set_config('synchronous_commit', 'local', false) WHERE current_setting('synchronous_commit') = 'off'"
    )
    connection.commit()


def dump_json(body: object) -> str:
    """Return JSON for PostgreSQL, which refuses NaN and Infinity. They are written as {"$float":"NaN"} and so on."""
    dumped = json.dumps(body)
    if "NaN" not in dumped and "Infinity" not in dumped:
        return dumped
    return _NOT_FINITE.sub(lambda found: f'{{"$float":"{found[1]}"}}' if found[1] else found[0], dumped)


def load_json(stored: str | bytes) -> Any:
    """Parse the JSON that `dump_json` wrote."""
    return json.loads(_WRAPPED.sub(r"\1", stored if isinstance(stored, str) else stored.decode()))
