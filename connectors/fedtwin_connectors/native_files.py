"""Read and write native files, which have the columns of the event table and so need no mapping."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from fedtwin_connectors.event_parsing import ParsedEvents, PlantVocabulary, read_events
from fedtwin_connectors.event_rows import as_rows
from fedtwin_connectors.format_settings import RowLayout, Spelling
from fedtwin_connectors.source_settings import NEEDED_COLUMNS, OPTIONAL_COLUMNS
from fedtwin_connectors.table_reader import concat_text_tables, read_pieces
from fedtwin_connectors.text_cells import Cells, as_cells, blank_where, constant_cells
from fedtwin_connectors.time_parsing import iso_cells


def read_native(path: Path, vocabulary: PlantVocabulary, spelling: Spelling) -> ParsedEvents:
    """Return the events of a whole native file, with the rows that were set aside."""
    table = concat_text_tables(
        list(read_pieces(path, NEEDED_COLUMNS, spelling, OPTIONAL_COLUMNS, RowLayout(native=True)))
    )
    return read_events(table, vocabulary)


def write_native(table: pd.DataFrame, path: str | Path) -> None:
    """Write an event table as a native CSV file.

    A native file has the columns of the event table, so any plant can import or replay it without a mapping. Times are
    written in UTC. The columns `where`, `received`, `id` and `untimed` appear only if some event needs them.

    Parameters
    ----------
    table : pandas.DataFrame
        The events, as `event_table` or a plant's `store.events()` returns them.
    path : str or Path
        The file to write. An existing file is replaced.

    Examples
    --------
    >>> from pathlib import Path
    >>> dip = fedtwin.event_table(
    ...     time_ms=[1772359320000], unit="LF1", heat="A1042", kind="measurement", name="temperature_c", value=1571.5
    ... )
    >>> fedtwin.write_native(dip, "dip.csv")
    >>> print(Path("dip.csv").read_text())
    "time","end","unit","heat","kind","name","value"
    "2026-03-01T10:02:00Z",,"LF1","A1042","measurement","temperature_c","1571.5"
    """
    arrow_csv.write_csv(_native_table(table), path)


def native_rows(table: pd.DataFrame) -> list[dict[str, Any]]:
    """Return an event table as dictionaries for JSON. The rows of one version of a record belong in one message."""
    rows = [{key: cell for key, cell in row.items() if cell is not None} for row in _native_table(table).to_pylist()]
    for row in rows:
        if "value" in row and row["kind"] != "setting":
            row["value"] = float(row["value"])
    return rows


def _native_table(table: pd.DataFrame) -> Any:
    """Return an event table as an Arrow table of text. Optional columns that would be empty are left out."""
    rows = as_rows(table)

    def texts(column: str) -> Cells:
        return as_cells(pa.array(rows[column]))

    def times(column: str, shown: "pd.Series[bool]") -> Cells:
        return blank_where(iso_cells(rows[column].to_numpy()), ~shown.to_numpy())

    value = rows["value"].to_numpy()
    aim = (rows["name"] == "aim_time").to_numpy() & ~np.isnan(value)
    number = pc.replace_with_mask(as_cells(pa.array(value)), pa.array(aim), iso_cells(value[aim].astype(np.int64)))
    # Text that is spelled in the source's way, such as 1.590,5, would be misread among our own numbers.
    as_written = np.isnan(value) | (pd.to_numeric(rows["text"].astype(object), errors="coerce") == value).to_numpy()
    columns = {
        "time": times("time_ms", (rows["kind"] != "") | (rows["time_ms"] != 0)),
        "end": times("end_ms", rows["end_ms"] != rows["time_ms"]),
        **{column: texts(column) for column in ("unit", "heat", "kind", "name")},
        "value": pc.if_else(as_written, texts("text"), number),
    }
    optional = {
        "where": blank_where(texts("where"), (rows["where"] == "bath").to_numpy()),
        "received": times("received_ms", rows["stated"]),
        "id": texts("id"),
        "untimed": blank_where(constant_cells("true", len(rows)), ~rows["untimed"].to_numpy()),
    }
    return pa.table(columns | {name: cells for name, cells in optional.items() if cells.null_count < len(rows)})
