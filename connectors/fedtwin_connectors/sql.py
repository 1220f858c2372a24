"""SQL queries to tables of text."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pyarrow as pa
from sqlalchemy import URL, Connection, CursorResult, NullPool, create_engine, make_url
from sqlalchemy.exc import SQLAlchemyError

from fedtwin_connectors.cells import mixed_cells
from fedtwin_connectors.sources import Origin
from fedtwin_connectors.spelling import Spelling
from fedtwin_connectors.tables import CELLS_PER_PIECE, Table, typed_table
from fedtwin_twins.errors import InputError


def query_pieces(
    name: str, origin: Origin, folder: Path, needed: Collection[str], spelling: Spelling, optional: Collection[str]
) -> Iterator[Table]:
    with connected(name, origin, folder) as connection:
        result = connection.exec_driver_sql(origin.query or "", execution_options={"no_parameters": True})
        yield from result_pieces(name, result, needed, spelling, optional)


def result_pieces(
    name: str, result: CursorResult[Any], needed: Collection[str], spelling: Spelling, optional: Collection[str]
) -> Iterator[Table]:
    """At least one."""
    names, above = list(result.keys()), 0
    while (rows := result.fetchmany(max(CELLS_PER_PIECE // len(names), 1))) or not above:
        columns = [
            mixed_cells(column, spelling.decimal) for column in list(zip(*rows, strict=True)) or [()] * len(names)
        ]
        yield typed_table(name, pa.table(columns, names=names), needed, spelling, optional, above)
        above += len(rows) or 1


@contextmanager
def connected(name: str, origin: Origin, folder: Path) -> Iterator[Connection]:
    """Nothing is committed, and where the database has a read-only mode, that is on. No error shows a password."""
    url = _url(name, origin, folder)
    try:
        with create_engine(url, poolclass=NullPool).connect() as connection:
            yield connection.execution_options(postgresql_readonly=True, stream_results=True)
    except ImportError as error:
        raise InputError(f"{name}: the database's driver is missing: install {error.name}") from None
    except SQLAlchemyError as error:
        cause = " ".join(str(getattr(error, "orig", None) or error.args[0]).split())
        hidden = [value for key, value in url.query.items() if re.search("(?i)pass|pwd|secret|token|odbc_connect", key)]
        for secret in filter(None, [url.password, *hidden]):
            cause = cause.replace(str(secret), "***")
        raise InputError(f"{name}: the query failed: {cause}") from None


def _url(name: str, origin: Origin, folder: Path) -> URL:
    try:
        url = make_url(origin.url or "")
    except (SQLAlchemyError, ValueError):
        url = None
    # After an unescaped @, the rest of a password would be taken for the host, which errors show.
    if url is None or "@" in f"{url.host}" or (url.password and "@" in f"{url.database}"):
        raise InputError(f"{name}: `url` must look like postgresql://user@host/database, with `password_env` beside it")
    if (password := origin.password(name, folder)) is not None:
        url = url.set(password=password)
    if url.get_backend_name() == "sqlite":
        path = (folder / (url.database or "")).resolve()
        url = url.set(database=f"file:{quote(path.as_posix())}", query={"mode": "ro", "uri": "true"})
    elif url.drivername in ("postgresql", "postgresql+psycopg"):
        patience = {"connect_timeout": "10", "keepalives_idle": "10", "keepalives_interval": "5"}
        url = url.set(drivername="postgresql+psycopg", query={**patience, **url.query})
    return url
