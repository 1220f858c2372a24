"""Columns of text. Every format is read as text, so one set of rules gives a cell its meaning."""

from collections.abc import Sequence
from datetime import datetime
from decimal import Decimal
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Cells: TypeAlias = Any  # a pyarrow array of strings without padding; an empty cell is null
Mask: TypeAlias = NDArray[np.bool_]
Integers: TypeAlias = NDArray[np.int64]
Floats: TypeAlias = NDArray[np.float64]

_PADDING = " \t\r\n\0\u00a0\u200b\u3000\ufeff"
_NULL = pa.scalar(None, pa.string())
_EMPTY = pa.scalar("", pa.string())


def as_cells(column: Any, decimal: str | None = None) -> Cells:
    """An Arrow column of any type, as it would be written in a CSV file with this decimal mark."""
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if pa.types.is_timestamp(column.type):
        text = column.cast(pa.timestamp("us"), safe=False).cast(pa.string())
        return pc.binary_join_element_wise(text, "Z", "") if column.type.tz else text
    if pa.types.is_floating(column.type):
        # A long heat number must not turn into 2.4e+10. NaN is how pandas writes an empty cell.
        whole = pc.and_(pc.equal(column, pc.floor(column)), pc.less(pc.abs(column), 2.0**53))
        text = pc.if_else(whole, column.cast(pa.int64(), safe=False).cast(pa.string()), column.cast(pa.string()))
        return pc.replace_substring(pc.if_else(pc.is_nan(column), _NULL, text), ".", decimal or ".")
    if pa.types.is_decimal(column.type):
        return pc.replace_substring(column.cast(pa.string()), ".", decimal or ".")
    try:
        text = pc.utf8_trim(column.cast(pa.string()), _PADDING)
    except pa.ArrowInvalid:  # bytes that are no text, such as a UUID or SQL Server's rowversion
        return pa.array([cell and cell.hex() for cell in column.to_pylist()], pa.string())
    return blank(text, pc.equal(text, _EMPTY))


def mixed_cells(values: Sequence[Any], decimal: str | None) -> Cells:
    """Python values, each written as its own type is. A column of a sheet or of SQLite may hold several."""
    cells = constant(None, len(values))
    for kind in set(map(type, values)) - {type(None)}:
        own = [value if type(value) is kind else None for value in values]
        if not issubclass(kind, float | Decimal | datetime | str | bytes):
            own = [None if value is None else str(value) for value in own]
        cells = pc.coalesce(cells, as_cells(pa.array(own), decimal))
    return cells


def dated(day: Cells, clock: Cells) -> Cells:
    """A date and a time of day as one. A spreadsheet or a database may give the one a midnight, the other a date."""
    day = pc.replace_substring_regex(day, r"[ T](0?0:00[:0.]*|12:00[:0]* AM)$", "")
    if (serial := matches(day, r"^[3-6]\d{4}$")).any():  # as a spreadsheet counts days
        since_1970 = pc.subtract(blank(day, ~serial).cast(pa.int32()), pa.scalar(25569, pa.int32()))
        day = pc.coalesce(since_1970.cast(pa.date32()).cast(pa.string()), day)
    return pc.binary_join_element_wise(day, pc.replace_substring_regex(clock, r"^[\d-]{10}[ T]", ""), " ")


def constant(text: str | None, rows: int) -> Cells:
    return pa.repeat(pa.scalar(text or None, pa.string()), rows)


def blank(cells: Cells, where: Any) -> Cells:
    return pc.if_else(where, _NULL, cells)


def filled(cells: Cells) -> Mask:
    return np.asarray(cells.is_valid())


def matches(cells: Cells, pattern: str) -> Mask:
    return np.asarray(pc.match_substring_regex(cells, pattern).fill_null(False))


def may_hold(cells: Cells, letters: bytes) -> bool:
    """A quick look at the bytes of all cells. Only its no is sure."""
    data = bytes(cells.buffers()[2] or b"")
    return any(letter in data for letter in letters)


def distinct(cells: Cells) -> tuple[Integers, list[str]]:
    """The distinct texts, of which the empty one is the first, and the position of each cell among them."""
    encoded = cells.dictionary_encode()
    return np.asarray(encoded.indices.fill_null(-1)) + 1, ["", *encoded.dictionary.to_pylist()]


def as_keys(cells: Cells) -> Cells:
    """Heat numbers and ids. They stay text, but a program that took 12 for a number may have written 12.0."""
    if not may_hold(cells, b".,"):
        return cells
    encoded = cells.dictionary_encode()
    return pc.replace_substring_regex(encoded.dictionary, r"^(\d+)[.,]0+$", r"\1").take(encoded.indices)
