"""Many rows in and out, without an object for each row on the way."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from typing import Any, Final

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv
from sqlalchemy import Connection, Select, Table

from fedtwin_twins.events import labelled

_ROWS_PER_INSERT: Final = 128
_FEWEST_COPIED: Final = 1000
_ROWS_PER_FETCH: Final = 256
_ROWS_PER_CHUNK: Final = 256 * _ROWS_PER_INSERT


def insert_new(connection: Connection, table: Table, rows: pd.DataFrame) -> int:
    """Insert in order, skip what a unique index has already, and count the rest."""
    if connection.dialect.name == "sqlite":
        return _insert_values(connection, table, rows)
    copied = len(rows) >= _FEWEST_COPIED and _copy(connection, table, rows)
    inserted = len(rows) if copied else _insert_arrays(connection, table, rows)
    if inserted >= _ROWS_PER_CHUNK:  # Until the server got round to it, it would plan for the table as it was.
        connection.exec_driver_sql(f"ANALYZE (SKIP_LOCKED) {table.name}")
    return inserted


def _copy(connection: Connection, table: Table, rows: pd.DataFrame) -> bool:
    """The quickest way, but it takes all rows or none. The ordinary one then skips the repeats, or tells the fault."""
    import psycopg

    columns = {name: pa.array(rows[name]) for name in rows.columns if name in table.c}
    csv.write_csv(pa.table(columns), text := pa.BufferOutputStream(), csv.WriteOptions(include_header=False))
    names = ", ".join(map(connection.dialect.identifier_preparer.quote, columns))
    driver: Any = connection.connection.driver_connection
    with suppress(psycopg.Error), connection.begin_nested(), driver.cursor() as cursor:
        with cursor.copy(f"COPY {table.name} ({names}) FROM STDIN (FORMAT csv)") as stream:
            stream.write(memoryview(text.getvalue()))
        return True
    return False


def _insert_arrays(connection: Connection, table: Table, rows: pd.DataFrame) -> int:
    """Each column goes as one array, written out here, since the driver would take a call for each value."""
    columns = [table.c[name] for name in rows.columns if name in table.c]
    names = ", ".join(connection.dialect.identifier_preparer.quote(column.name) for column in columns)
    arrays = ", ".join(f"%s::{column.type.compile(connection.dialect)}[]" for column in columns)
    sql = f"INSERT INTO {table.name} ({names}) SELECT * FROM unnest({arrays}) ON CONFLICT DO NOTHING"
    inserted = 0
    for start in range(0, len(rows), _ROWS_PER_CHUNK):
        chunk = rows.iloc[start : start + _ROWS_PER_CHUNK]
        inserted += connection.exec_driver_sql(sql, tuple(_literal(chunk[column.name]) for column in columns)).rowcount
    return inserted


def _literal(column: "pd.Series[Any]") -> str:
    if pd.api.types.is_numeric_dtype(column):
        return f"{{{str(_array(column).tolist())[1:-1].replace('nan', 'NULL')}}}"
    codes, texts = pd.factorize(column)
    quoted = np.array(['"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"' for text in texts.tolist()], object)
    return f"{{{','.join(quoted[codes].tolist())}}}"


def _insert_values(connection: Connection, table: Table, rows: pd.DataFrame) -> int:
    """The cost is per statement and per value. So a statement takes many rows, and binds once what they share."""
    quote = connection.dialect.identifier_preparer.quote
    arrays = {name: _array(rows[name]) for name in rows.columns if name in table.c}
    inserted = 0
    for start, statements, size in _batches(len(rows)):
        chunk = {name: array[start : start + statements * size] for name, array in arrays.items()}
        shared = [name for name, array in list(chunk.items())[1:] if (array == array[0]).all()]
        varying = [name for name in chunk if name not in shared]
        values = np.empty((statements, len(shared) + size * len(varying)), object)
        values[:, : len(shared)] = np.array([chunk[name].item(0) for name in shared], object)
        for offset, name in enumerate(varying, len(shared)):
            values[:, offset :: len(varying)] = chunk[name].reshape(statements, size)
        row = f"({', '.join('?' * len(varying))})"
        sql = (
            f"INSERT INTO {table.name} ({', '.join(map(quote, shared + varying))}) "
            f"SELECT {'?, ' * len(shared)}* FROM (VALUES {', '.join([row] * size)}) AS batch "
            "WHERE true ON CONFLICT DO NOTHING"
        )
        inserted += connection.exec_driver_sql(sql, list(map(tuple, values.tolist()))).rowcount
    return inserted


def _batches(rows: int) -> Iterator[tuple[int, int, int]]:
    """The first row, the number of statements and the rows in each."""
    whole = rows - rows % _ROWS_PER_INSERT
    for start in range(0, whole, _ROWS_PER_CHUNK):
        yield start, min(_ROWS_PER_CHUNK, whole - start) // _ROWS_PER_INSERT, _ROWS_PER_INSERT
    if whole < rows:
        yield whole, 1, rows - whole


def _array(column: "pd.Series[Any]") -> Any:
    if isinstance(column.dtype, pd.CategoricalDtype):
        labels: Any = column.array
        return labels.categories.to_numpy(object)[labels.codes]
    # The driver binds an int several times faster than a bool.
    return column.to_numpy(np.int8 if column.dtype == bool else None)


def read_chunks(connection: Connection, query: Select[Any], dtypes: dict[str, str]) -> Iterator[dict[str, Any]]:
    """The result as arrays and categoricals, in at least one chunk. `dtypes` has the query's columns in order."""
    record = np.dtype([(name, "O" if dtype == "category" else dtype) for name, dtype in dtypes.items()])
    with connection.execute(query) as result:
        cursor: Any = result.cursor
        rows = chain.from_iterable(iter(partial(cursor.fetchmany, _ROWS_PER_FETCH), []))
        while True:
            chunk = np.fromiter(islice(rows, _ROWS_PER_CHUNK), record)
            yield {name: _categorical(chunk[name]) if record[name] == "O" else chunk[name].copy() for name in dtypes}
            if len(chunk) < _ROWS_PER_CHUNK:
                return


def _categorical(texts: Any) -> pd.Categorical:
    codes, categories = pd.factorize(texts)
    return labelled(codes, categories.tolist())
