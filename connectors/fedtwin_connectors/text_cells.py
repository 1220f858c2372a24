"""Operations on columns of text, which this package calls *cells*.

Every format is read as text first, so that one set of rules gives a cell its meaning. The columns are Arrow arrays,
which are processed without a Python object for each cell.
"""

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

SPREADSHEET_1970_DAYS = 25569  # A spreadsheet counts days from the end of 1899, and this is 1970-01-01.
_PADDING = " \t\r\n\0\u00a0\u200b\u3000\ufeff"
_NULL = pa.scalar(None, pa.string())
_EMPTY = pa.scalar("", pa.string())


def as_cells(column: Any, decimal: str | None = None) -> Cells:
    """Return an Arrow column of any type as text, as a CSV file with this decimal mark would have it."""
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
    return blank_where(text, pc.equal(text, _EMPTY))


def cells_from_values(values: Sequence[Any], decimal: str | None) -> Cells:
    """Return Python values as text, each written as its own type is. A column of a sheet or of SQLite may mix types."""
    cells = constant_cells(None, len(values))
    for value_type in set(map(type, values)) - {type(None)}:
        of_this_type: list[Any] = [value if type(value) is value_type else None for value in values]
        if issubclass(value_type, Decimal):
            # Arrow would give all the places of the longest, and has no decimal that is not a number.
            texts = [None if value is None or value.is_nan() else f"{value:f}" for value in of_this_type]
            of_this_type = [text and text.replace(".", decimal or ".") for text in texts]
        elif not issubclass(value_type, float | datetime | str | bytes):
            of_this_type = [None if value is None else str(value) for value in of_this_type]
        cells = pc.coalesce(cells, as_cells(pa.array(of_this_type), decimal))
    return cells


def join_date_and_time(day: Cells, time_of_day: Cells) -> Cells:
    """Join a column of dates and a column of times of day into one.

    A spreadsheet or a database may have added a midnight to the date, or a date to the time. Both are dropped.
    """
    day = pc.replace_substring_regex(day, r"[ T](0?0:00[:0.]*|12:00[:0]* AM)$", "")
    if (is_day_number := matches(day, r"^[3-6]\d{4}$")).any():  # a date as a spreadsheet's day number
        since_1970 = pc.subtract(
            blank_where(day, ~is_day_number).cast(pa.int32()), pa.scalar(SPREADSHEET_1970_DAYS, pa.int32())
        )
        day = pc.coalesce(since_1970.cast(pa.date32()).cast(pa.string()), day)
    return pc.binary_join_element_wise(day, pc.replace_substring_regex(time_of_day, r"^[\d-]{10}[ T]", ""), " ")


def constant_cells(text: str | None, rows: int) -> Cells:
    """Return a column that has the same text in every row."""
    return pa.repeat(pa.scalar(text or None, pa.string()), rows)


def blank_where(cells: Cells, where: Any) -> Cells:
    """Return the cells, emptied in the rows where the mask `where` is true."""
    return pc.if_else(where, _NULL, cells)


def is_filled(cells: Cells) -> Mask:
    """Return for each cell whether it has any text."""
    return np.asarray(cells.is_valid())


def matches(cells: Cells, pattern: str) -> Mask:
    """Return for each cell whether the regular expression is found in it. An empty cell never matches."""
    return np.asarray(pc.match_substring_regex(cells, pattern).fill_null(False))


def may_contain(cells: Cells, letters: bytes) -> bool:
    """Return False if no cell contains any of these bytes. This is quick, but True means only that one may."""
    data = bytes(cells.buffers()[2] or b"")
    return any(letter in data for letter in letters)


def distinct_texts(cells: Cells) -> tuple[Integers, list[str]]:
    """Return each cell's index among the distinct texts, and those texts. The first text is always the empty one."""
    encoded = cells.dictionary_encode()
    return np.asarray(encoded.indices.fill_null(-1)) + 1, ["", *encoded.dictionary.to_pylist()]


def normalise_keys(cells: Cells) -> Cells:
    """Return heat numbers or ids without the `.0` that a program adds when it takes 12 for a number and writes 12.0.

    A number in the full-width digits of an East Asian keyboard gets ordinary ones.
    """
    if not may_contain(cells, b".,\xef"):  # In UTF-8, a full-width digit begins with the last of these bytes.
        return cells
    encoded = cells.dictionary_encode()
    texts = encoded.dictionary
    texts = pc.if_else(matches(texts, r"^[\d\x{ff10}-\x{ff19}]+$"), pc.utf8_normalize(texts, "NFKC"), texts)
    return pc.replace_substring_regex(texts, r"^(\d+)[.,]0+$", r"\1").take(encoded.indices)
