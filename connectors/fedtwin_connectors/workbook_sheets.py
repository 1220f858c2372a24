"""Read the sheets of Excel and OpenDocument workbooks."""

from collections.abc import Sequence
from datetime import date, datetime, time
from pathlib import Path
from typing import Any, Final

from python_calamine import CalamineError, CalamineWorkbook

from fedtwin_connectors.event_names import comparable_name
from fedtwin_connectors.text_cells import Cells, cells_from_values
from fedtwin_twins.errors import InputError

SUFFIXES: Final = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}


def read_sheets(path: Path, only: str | None) -> dict[str, list[list[Any]]]:
    """Return the rows of each sheet by its name, or of the sheet `only`.

    Empty rows at the top are kept. Cells have the values that are stored, and not the text that is shown.
    """
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            names = [
                name for name in book.sheet_names if only is None or comparable_name(name) == comparable_name(only)
            ]
            if not names:
                raise InputError(f"{path.name} has no sheet {only!r}. Its sheets are {', '.join(book.sheet_names)}")
            sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in names)
            return {sheet.name: sheet.to_python(skip_empty_area=False) for sheet in sheets}
    except CalamineError as error:
        raise InputError(f"{path} cannot be read as a workbook: {error}") from None


def column_cells(values: Sequence[Any], decimal: str | None) -> Cells:
    """Return the values of a sheet's column as text."""
    # A workbook does not tell a date from its midnight. Among times of day it is the midnight.
    if datetime in set(map(type, values)):
        values = [datetime.combine(value, time()) if type(value) is date else value for value in values]
    return cells_from_values(values, decimal)
