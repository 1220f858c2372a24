"""Tables that a user names for one question: trials for `recipe`, and micrographs for `recrystallisation`."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fedtwin_connectors.cells import filled
from fedtwin_connectors.numbers import parse_numbers
from fedtwin_connectors.spelling import Ambiguous, Spelling
from fedtwin_connectors.tables import Table, read_table
from fedtwin_twins.contract import Floats, Model
from fedtwin_twins.errors import InputError
from fedtwin_twins.heat_treatment import recipe

MOST_ROWS = 20_000
_WITH_UNIT = re.compile(r"[\d.,]+\s*([^\d\s.,-]+)")
_NO_VALUE = frozenset({"-", "\N{EN DASH}", "na", "n/a", "nan", "null", "none", "#n/a"})


def model_of_table(
    path: Path, settings: Sequence[str], results: Sequence[str], part: Sequence[str], seed: int
) -> tuple[Model, list[str]]:
    """The `recipe` model of a table with a trial in each row, and what was left out of it."""
    names = [*part, *settings, *results]
    if not settings or not results:
        raise InputError("name the table's columns: --settings A,B for what was set, --results C,D for what came out")
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(f"the column {twice[0]} is named twice")
    table = whole_table(path, names)
    columns = {name: numbers(table, name, words=name not in results) for name in names}
    complete = np.all([filled(table[name]) & (columns[name] == columns[name]) for name in settings], axis=0)
    measured = np.concatenate([np.where(complete, columns[name], np.nan) for name in results])
    of_reading, used = np.repeat(np.array(results, object), len(table)), np.isfinite(measured)
    if empty := [name for name in results if name not in of_reading[used]]:
        raise InputError(f"{table.file} has no row with all settings and a number for {empty[0]}")
    inputs = {name: np.tile(columns[name], len(results))[used] for name in (*part, *settings)}
    left_out = table.aside(~complete, "rows left out for an empty setting", table[settings[0]])
    return recipe.fitted(inputs, part, of_reading[used], measured[used], seed, {}), [str(each) for each in left_out]


def whole_table(path: Path, names: Sequence[str]) -> Table:
    table = read_table(path, names, Spelling())
    if table.set_aside:
        raise InputError(str(table.set_aside[0]))
    if not 0 < len(table) <= MOST_ROWS:
        raise InputError(f"{table.file} has {len(table):,} rows, and must have 1 to {MOST_ROWS:,}")
    return table


def numbers(table: Table, name: str, words: bool = False) -> Floats:
    """NaN where a cell is empty. With `words`, a column that has mostly no numbers is returned as text."""
    try:
        values = parse_numbers(table[name], table.spelling)
    except Ambiguous as error:
        where = f"{table.file}, line {table.lines[error.row]}: {table[name][error.row].as_py()!r} in {name}"
        raise InputError(f"{where} reads in two ways; save the table with commas between cells, or as .xlsx") from None
    texts = np.array(table[name].fill_null("-").to_pylist(), object)
    wrong = ~np.isfinite(values) & np.array([text.casefold() not in _NO_VALUE for text in texts])
    # "6.5 h" and "12 h" are numbers with their unit, and no choice of words.
    units = {found[1] if (found := _WITH_UNIT.fullmatch(text)) else None for text in texts[wrong]}
    if words and wrong.sum() > np.isfinite(values).sum() and (None in units or len(units) > 1):
        return texts
    if faults := table.aside(wrong, f"not a number in {name}", table[name]):
        raise InputError(str(faults[0]))
    return values
