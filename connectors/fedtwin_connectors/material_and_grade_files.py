"""Read a plant's materials and grades from spreadsheets, which `materials_file` and `grades_file` name.

Each row becomes an *entry*: a dictionary with the keys that `[materials.NAME]` or `[grades.NAME]` has in `plant.toml`.
"""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Final

import numpy as np
import pyarrow.compute as pc

from fedtwin_connectors.event_names import comparable_name, tidy_name
from fedtwin_connectors.event_parsing import RowChecker
from fedtwin_connectors.format_settings import Spelling
from fedtwin_connectors.table_reader import TextTable, column_keys, read_table
from fedtwin_connectors.text_cells import blank_where, is_filled, matches
from fedtwin_twins.errors import InputError
from fedtwin_twins.plant_description import SPECIES

Entries = dict[str, dict[str, Any]]
KeyPath = tuple[str, ...]  # the keys under which a value stands in an entry, such as ("analysis_pct", "Mn")

_NUMBER_KEYS: Final = ("price_per_kg", "stock_kg", "step_kg", "co2e_kg_per_kg")
_TEXT_KEYS: Final = ("class", "units")
_RANGE_KEYS: Final = {"temperature_c": "temperature_c", "basicity": "basicity", "mgo": "mgo_pct", "mgo_pct": "mgo_pct"}
_LIMITS: Final = ("min", "max", "aim")
_SUM_ROW: Final = r"(?i)^((grand |sub)?totale?s?|sum(me)?|gesamt|итого|合计):?$"
_LOWEST_MANGANESE_PCT: Final = 0.03  # no steel is specified with less, in mass %


def with_materials_and_grades(document: dict[str, Any], directory: Path) -> dict[str, Any]:
    """Return the parsed `plant.toml` with the entries of the two files added. Its own keys override theirs."""
    readers = {"materials": read_materials, "grades": read_grades}
    for table, read in readers.items():
        file, in_toml = document.get(f"{table}_file"), document.get(table, {})
        if isinstance(file, str) and isinstance(in_toml, dict):
            spelling = Spelling.model_validate(document.get("files", {})).model_copy(update={"sheet": None})
            toml_spellings = {comparable_name(name): name for name in in_toml}
            listed = {
                toml_spellings.get(comparable_name(name), name): entry
                for name, entry in read(directory / file, spelling).items()
            }
            document = document | {table: _merged(listed, in_toml)}
    return document


def read_materials(path: Path, spelling: Spelling) -> Entries:
    """Return the entries of a file of materials by name. Analyses that look like fractions, not %, are refused."""
    entries = _read_entries(path, spelling, "material", _material_column, ", ".join([*_TEXT_KEYS, *_NUMBER_KEYS, "Mn"]))
    totals = [sum(entry["analysis_pct"].values()) for entry in entries.values() if "analysis_pct" in entry]
    if totals and max(totals) <= 1.01:
        raise InputError(
            f"{path.name}: the analyses look like fractions; write 65 for 65 %, in cells without a % format"
        )
    return entries


def read_grades(path: Path, spelling: Spelling) -> Entries:
    """Return the entries of a file of grades by name. Limits that look like fractions, not %, are refused."""
    entries = _read_entries(
        path, spelling, "grade", _grade_column, "C min, C max, C aim, temperature_c min, basicity max"
    )
    manganese = [entry.get(f"{limit}_pct", {}).get("Mn", 0) for entry in entries.values() for limit in _LIMITS]
    if 0 < max(manganese, default=0) < _LOWEST_MANGANESE_PCT:
        raise InputError(
            f"{path.name}: the limits look like fractions; write 0.8 for 0.8 %, in cells without a % format"
        )
    return entries


def _words(header: str) -> list[str]:
    """Return the words of a header in lower case, without punctuation, `%` and `pct`."""
    return [word for word in re.split(r"[\s_,.()\[\]%]+", comparable_name(header)) if word and word != "pct"]


def _material_column(words: list[str]) -> KeyPath | None:
    """Return where a column with these words belongs in a material's entry, or None if it is not known."""
    if (key := "_".join(words)) in (*_NUMBER_KEYS, *_TEXT_KEYS):
        return (key,)
    return ("analysis_pct", SPECIES[formula]) if (formula := "".join(words)) in SPECIES else None


def _grade_column(words: list[str]) -> KeyPath | None:
    """Return where a column with these words, such as `C min`, belongs in a grade's entry, or None."""
    if len(limits := [word for word in words if word in _LIMITS]) != 1:
        return None
    key, limit = "_".join(word for word in words if word not in _LIMITS), limits[0]
    if key in _RANGE_KEYS:
        if limit != "aim":
            return (_RANGE_KEYS[key], limit)
        return ("aim_temperature_c",) if key == "temperature_c" else None
    return (f"{limit}_pct", SPECIES[key]) if key in SPECIES else None


def _read_entries(
    path: Path, spelling: Spelling, name_column: str, key_path_of: Callable[[list[str]], KeyPath | None], examples: str
) -> Entries:
    """Return an entry for each row of the file, by the name in its `name_column`.

    `key_path_of` says where a column belongs. `examples` are headers to suggest when one is not known.
    """
    all_columns = column_keys(read_table(path, [name_column], spelling).names)
    table = read_table(path, [name_column], spelling, all_columns)
    if table.set_aside:
        raise InputError(str(table.set_aside[0]))
    # A row of units below the header, and one of sums at the end, are no entries.
    has_digits = np.any([matches(each, r"^[\d.,]+$") for each in table.columns.values()], 0)
    is_row_of_units = (np.arange(len(table)) == 0) & ~is_filled(table[name_column]) & ~has_digits
    table = table.select_rows(~is_row_of_units & ~matches(table[name_column], _SUM_ROW))
    columns = dict(_known_columns(table, name_column, key_path_of, examples))
    entries: Entries = {}
    seen = set()
    for row, name in enumerate(table[name_column].to_pylist()):
        given = {key_path: values[row] for key_path, values in columns.items() if values[row] is not None}
        if not name and not given:
            continue
        if not name or comparable_name(name) in seen:
            raise InputError(
                f"{table.file}, line {table.lines[row]}: {f'{name!r} again' if name else f'no {name_column}'}"
            )
        seen.add(comparable_name(name))
        entry = entries[tidy_name(name)] = {}
        for key_path, value in given.items():
            parent = entry.setdefault(key_path[0], {}) if len(key_path) > 1 else entry
            parent[key_path[-1]] = value
    return entries


def _known_columns(
    table: TextTable, name_column: str, key_path_of: Callable[[list[str]], KeyPath | None], examples: str
) -> Iterator[tuple[KeyPath, list[Any]]]:
    """Yield the key path and the parsed values of each known column. An unknown column of numbers is refused."""
    key_paths = set()
    for header, column in zip(table.names, column_keys(table.names), strict=True):
        cells, key_path = table[column], key_path_of(_words(header))
        cells = blank_where(cells, matches(cells, "^[-\u2013\u2014]$"))
        if key_path is None:
            # Remarks are welcome. But a limit under a mistyped header must not be dropped in silence.
            numbers = matches(cells, r"^[\d.,\s%]+$")
            if (
                comparable_name(header) != name_column
                and not header.startswith("#")
                and numbers.sum() > is_filled(cells).sum() / 2
            ):
                raise InputError(
                    f"{table.file}: the column {header!r} is not known. Name it like {examples}, or begin its name"
                    " with # to have it skipped"
                )
            continue
        if key_path in key_paths:
            raise InputError(f"{table.file} has more than one column for {header!r}")
        key_paths.add(key_path)
        if key_path == ("class",):
            yield key_path, [text and comparable_name(text).replace(" ", "_") for text in cells.to_pylist()]
        elif key_path == ("units",):
            yield (
                key_path,
                [text and [tidy_name(name) for name in re.split("[,;]", text)] for text in cells.to_pylist()],
            )
        else:
            values = RowChecker(table).numbers(pc.replace_substring_regex(cells, r"\s*%$", ""))
            if faults := table.set_aside_entry(
                is_filled(cells) & ~np.isfinite(values), f"{header} is no number", cells
            ):
                raise InputError(str(faults[0]))
            yield key_path, [None if np.isnan(value) else value for value in values.tolist()]


def _merged(defaults: Any, overrides: Any) -> Any:
    """Return two nested dictionaries as one. Where both have a value, that of `overrides` counts."""
    if not (isinstance(defaults, dict) and isinstance(overrides, dict)):
        return overrides
    return defaults | {key: _merged(defaults.get(key), value) for key, value in overrides.items()}
