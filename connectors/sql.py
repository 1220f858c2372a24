"""SQL queries to tables of text."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import Final
from urllib.parse import quote

import pyarrow as pa
from sqlalchemy import URL, NullPool, create_engine, make_url
from sqlalchemy.exc import SQLAlchemyError

from connectors.cells import mixed_cells
from connectors.sources import Origin
from connectors.spelling import Spelling
from connectors.tables import Table, typed_table
from twins.errors import InputError

_ROWS_PER_FETCH: Final = 50_000


def read_query(name: str, origin: Origin, folder: Path, needed: Collection[str], spelling: Spelling) -> Table:
    """The query is never committed, and where the database has a read-only mode, it runs in that."""
    url = _url(name, origin, folder)
    try:
        with create_engine(url, poolclass=NullPool).connect() as connection:
            connection.execution_options(postgresql_readonly=True, no_parameters=True)
            result = connection.exec_driver_sql(origin.query or "")
            names = list(result.keys())
            chunks = [
                [mixed_cells(column, spelling.decimal) for column in zip(*rows, strict=True)]
                for rows in result.partitions(_ROWS_PER_FETCH)
            ]
    except ImportError as error:
        raise InputError(f"{name}: the database's driver is missing: install {error.name}") from None
    except SQLAlchemyError as error:
        cause = str(getattr(error, "orig", None) or error.args[0])
        raise InputError(
            f"{name}: the query failed: {cause.replace(url.password, '***') if url.password else cause}"
        ) from None
    columns = [pa.chunked_array([chunk[index] for chunk in chunks], pa.string()) for index in range(len(names))]
    return typed_table(name, pa.table(columns, names=names), needed, spelling)


def _url(name: str, origin: Origin, folder: Path) -> URL:
    try:
        url = make_url(origin.url or "")
    except (SQLAlchemyError, ValueError):
        raise InputError(f"{name}: `url` must look like postgresql://user@host/database") from None
    if origin.password_env:
        if origin.password_env not in os.environ:
            raise InputError(f"{name}: the environment variable that `password_env` names is not set")
        url = url.set(password=os.environ[origin.password_env])
    if url.get_backend_name() == "sqlite":
        path = (folder / (url.database or "")).resolve()
        url = url.set(database=f"file:{quote(path.as_posix())}", query={"mode": "ro", "uri": "true"})
    return url
