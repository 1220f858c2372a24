"""The rows of a person's table that are no data: group headers above the header, units below it, and sums."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Final

import numpy as np

from fedtwin_connectors.measurement_units import is_unit
from fedtwin_connectors.text_cells import Mask, matches

if TYPE_CHECKING:
    from fedtwin_connectors.table_reader import TextTable

_SUM: Final = (
    r"(?i)^((grand |sub)?tota[ul][elx]?s?|sum(me|a)?|gesamt|toplam|итого|всего|合计|average|avg\.?|mean|mittel(wert)?"
    r"|promedio|media|moyenne|среднее|平均):?$"
)
_NUMBER: Final = r"^[-<>≤]?\s*[.,]?\d"
_LEADING_COLUMNS: Final = 4  # One of these names a row of sums.


def joined_headers(above: Sequence[str], header: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return the name and the group of each column, given the row above the header.

    A group's header stands above its first column, and holds until the next. A column with no header of its own takes
    the cell above as its name. A row with only its first cell filled is a title, and so is a cell with a date.
    """
    above = ["" if re.search(r"\d{4}|\d[.:/]\d", cell) else cell.strip() for cell in above][: len(header)]
    above += [""] * (len(header) - len(above))
    if not any(above[1:]):
        return list(header), [""] * len(header)
    names, groups, group = [], [], ""
    for upper, own in zip(above, header, strict=True):
        group = (upper or group) if own.strip() else ""
        names.append(own if own.strip() else upper)
        groups.append(group)
    return names, groups


def completes_header(upper: Sequence[str], lower: Sequence[str]) -> bool:
    """Return whether the lower row is the second line of a header: it has no numbers, and fills gaps of the upper."""
    filled_gaps = sum(bool(own.strip()) and not above.strip() for above, own in zip(upper, lower, strict=False))
    return filled_gaps >= 2 and not any(re.match(_NUMBER, cell.strip()) for cell in lower)


def sum_rows(table: "TextTable") -> Mask:
    """Return which rows are sums or means of the others, as a spreadsheet has them below its rows."""
    leading = list(table.columns.values())[:_LEADING_COLUMNS]
    is_sum = np.asarray(np.any([np.zeros(len(table), bool), *(matches(cells, _SUM) for cells in leading)], axis=0))
    is_a_category = is_sum.sum() > max(2, len(table) // 3)
    return np.zeros_like(is_sum) if is_a_category else is_sum


def without_units_and_sums(table: "TextTable") -> tuple["TextTable", "TextTable"]:
    """Return the table without a row of units below its header and without rows of sums, and that row of units."""
    is_units = np.zeros(len(table), bool)
    if len(table) > 1:
        first_cells = [cells[0].as_py() or "" for cells in table.columns.values()]
        has_unit = any(is_unit(cell.strip("[]()")) for cell in first_cells)
        is_units[0] = has_unit and not any(re.match(_NUMBER, cell) for cell in first_cells)
    return table.select_rows(~is_units & ~sum_rows(table)), table.select_rows(is_units)
