"""The limits on the size of a line, a cell and a table in users' files.

They lie far above what a plant's exports hold. A damaged file that exceeds one is refused before it fills the memory.
"""

from typing import Any, Final

import pyarrow as pa
import pyarrow.compute as pc

from fedtwin_twins.errors import InputError

MAX_CELL_BYTES: Final = 1_000_000
MAX_LINE_CHARACTERS: Final = 4_000_000  # in a CSV file
MAX_JSON_CHARACTERS: Final = 100_000_000  # of one document, which may hold a whole table and is parsed at once
MAX_COLUMNS: Final = 16_384  # as in Excel
MAX_SHEET_CELLS: Final = 30_000_000  # from A1 to the last row and the last column that hold a value
MAX_EMPTY_SHEET_CELLS: Final = 2_000_000  # of those, the ones in rows and columns that are wholly empty


def check_column_count(file: str, count: int) -> None:
    """Raise `InputError` if a table has too many columns."""
    if count > MAX_COLUMNS:
        raise InputError(
            f"{file} has {count:,} columns, and at most {MAX_COLUMNS:,} can be read. "
            "Check that its lines have ends, or export fewer columns"
        )


def check_cell_sizes(file: str, name: str, cells: Any, lines: Any) -> None:
    """Raise `InputError` if a cell of the Arrow column `name` is too large. `lines` has the line of each cell."""
    holds_text = cells.type in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())
    if holds_text and cells.nbytes > MAX_CELL_BYTES:
        row = pc.index(pc.greater(pc.binary_length(cells), MAX_CELL_BYTES), True).as_py()
        if row >= 0:
            raise InputError(
                f"{file}, line {lines[row]}: the cell in column {name[:80]!r} has more than {MAX_CELL_BYTES:,} bytes, "
                "which is the most that can be read. Shorten it, or leave that column out"
            )
