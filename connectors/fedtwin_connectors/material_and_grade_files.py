"""Read a plant's lists of materials and grades from spreadsheets, as `materials_file` and `grades_file` name them.

Each material or grade becomes an *entry*: a dictionary with the keys that `[materials.NAME]` or `[grades.NAME]` has in
`plant.toml`. A grade's limits may stand in columns such as `C min`, under a group header, in a row each, or as a range
in one cell.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Final, NoReturn

import numpy as np
import pyarrow.compute as pc

from fedtwin_connectors.event_names import comparable_name, tidy_name
from fedtwin_connectors.event_parsing import RowChecker
from fedtwin_connectors.format_settings import Spelling
from fedtwin_connectors.header_words import has_words, header_means
from fedtwin_connectors.table_reader import TextTable, column_keys, read_table
from fedtwin_connectors.text_cells import Cells, blank_where, is_filled, matches
from fedtwin_connectors.title_rows import without_units_and_sums
from fedtwin_twins.errors import InputError
from fedtwin_twins.plant_description import SPECIES

Entries = dict[str, dict[str, Any]]
KeyPath = tuple[str, ...]  # the keys under which a value stands in an entry, such as ("analysis_pct", "Mn")
Remark = Callable[[str], object]  # It is told what is skipped or assumed, and may refuse that by raising an error.

_NUMBER_KEYS: Final = ("price_per_kg", "stock_kg", "step_kg", "co2e_kg_per_kg")
_TEXT_KEYS: Final = ("class", "units")
_RANGE_KEYS: Final = {"temperature_c": "temperature_c", "basicity": "basicity", "mgo": "mgo_pct", "mgo_pct": "mgo_pct"}
_LIMITS: Final = ("min", "max", "aim")
_KG_PER_PRICED_AMOUNT: Final = {"(/|per|pro) ?(kg|кг|千克|公斤)": 1.0, "(/|per|pro) ?(m?t|tonne|т|吨)~": 1000.0}
_LOWEST_MANGANESE_PCT: Final = 0.03  # no steel is specified with less, in mass %
_DIGITS: Final = r"(\d*[.,]?\d+)"
_DASH: Final = "[-\u2013\u2014]"
# How one cell gives a limit. In each pattern, one of the first two groups is the number.
_LIMIT_IN_CELL: Final = {
    "min": rf"(?i)^(?:(?:≥|>=?|min\.?) ?{_DIGITS}|{_DIGITS} ?(?:min\.?|(?:{_DASH}|\.\.|/|~) ?{_DIGITS}))$",
    "max": rf"(?i)^(?:(?:≤|<=?|max\.?|[\d.,]+ ?(?:{_DASH}|\.\.|/|~)) ?{_DIGITS}|{_DIGITS} ?max\.?)$",
}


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
    """Return the entries of a file of materials by name. Whatever is unclear in it is refused."""
    return materials_in(_read_list(path, spelling, "material"), _refuse)


def read_grades(path: Path, spelling: Spelling) -> Entries:
    """Return the entries of a file of grades by name. Whatever is unclear in it is refused."""
    return grades_in(_read_list(path, spelling, "grade"), _refuse)


def materials_in(table: TextTable, remark: Remark) -> Entries:
    """Return the entries of a table of materials. If `remark` allows it, fractions are converted to %."""
    name_column = name_column_of(table, "material")
    columns = _known_columns(
        table, {name_column}, _material_values, ", ".join([*_TEXT_KEYS, *_NUMBER_KEYS, "Mn"]), remark
    )
    entries = _entries(table, name_column, dict(columns), remark)
    analyses = [entry["analysis_pct"] for entry in entries.values() if "analysis_pct" in entry]
    if analyses and max(sum(analysis.values()) for analysis in analyses) <= 1.01:
        remark(f"{table.file}: the analyses look like fractions; write 65 for 65 %, in cells without a % format")
        for analysis in analyses:
            analysis |= {species: round(100 * share, 6) for species, share in analysis.items()}
    return entries


def grades_in(table: TextTable, remark: Remark) -> Entries:
    """Return the entries of a table of grades. Limits that look like fractions, not %, are refused."""
    name_column, limit_column = name_column_of(table, "grade"), _limit_column(table)

    def values_of(column: _ListColumn) -> dict[KeyPath, list[Any]]:
        return _grade_values(column, limit_column)

    examples = "C min, C max, C aim, temperature_c min, basicity max"
    columns = dict(_known_columns(table, {name_column, limit_column or ""}, values_of, examples, remark))
    entries = _entries(table, name_column, columns, remark, has_several_rows=limit_column is not None)
    manganese = [entry.get(f"{limit}_pct", {}).get("Mn", 0) for entry in entries.values() for limit in _LIMITS]
    if 0 < max(manganese, default=0) < _LOWEST_MANGANESE_PCT:
        _refuse(f"{table.file}: the limits look like fractions; write 0.8 for 0.8 %, in cells without a % format")
    return entries


def name_column_of(table: TextTable, noun: str) -> str:
    """Return the column that names each "material" or "grade". A column of names is preferred to one of codes."""
    keys = column_keys(table.names)
    texts = [key for key in keys if matches(table[key], r"\pL").sum() > is_filled(table[key]).sum() / 2]
    candidates = [
        *(key for key in keys if key == noun),
        *(key for key in texts if header_means(key, noun) and not header_means(key, "code")),
        *(key for key in texts if header_means(key, "description") and noun == "material"),
        *(key for key in keys if header_means(key, noun)),
        *(texts[:1] if noun == "material" else ()),
    ]
    if not candidates:
        _refuse(f"{table.file} has no column {noun!r}. Its columns are {', '.join(map(repr, table.names))[:400]}")
    return candidates[0]


def _refuse(cause: str) -> NoReturn:
    raise InputError(cause)


def _read_list(path: Path, spelling: Spelling, noun: str) -> TextTable:
    """Return the table or sheet that has a column called `noun`, or else the only or largest one."""
    try:
        needed, names = [noun], read_table(path, [noun], spelling).names
    except InputError:
        needed, names = [], read_table(path, [], spelling).names
    table = read_table(path, needed, spelling, [key for key in column_keys(names) if key])
    if table.set_aside:
        _refuse(str(table.set_aside[0]))
    return without_units_and_sums(table)[0]


@dataclass(frozen=True)
class _ListColumn:
    """One column of a list. Its `label` is its header together with that of its group."""

    table: TextTable
    header: str
    label: str
    cells: Cells

    def numbers(self, cells: Cells | None = None, factor: float = 1.0) -> list[float | None]:
        """Return the column, or these cells of it, as numbers. A cell that is no number is refused."""
        cells = self.cells if cells is None else cells
        values = RowChecker(self.table).numbers(pc.replace_substring_regex(cells, r"\s*%$", ""))
        if faults := self.table.set_aside_entry(
            is_filled(cells) & ~np.isfinite(values), f"{self.header} is no number", cells
        ):
            _refuse(str(faults[0]))
        return [None if np.isnan(value) else round(value * factor, 12) for value in values.tolist()]


def _words(header: str) -> list[str]:
    """Return the words of a header in lower case, without punctuation, `%` and `pct`."""
    return [
        word for word in re.split(r"[\s_,.()\[\]%]+", comparable_name(header)) if word and word not in ("pct", "wt")
    ]


def _material_values(column: _ListColumn) -> dict[KeyPath, list[Any]]:
    """Return the column's values by their place in a material's entry, or nothing if the column is not known."""
    words, texts = _words(column.header), column.cells.to_pylist()
    if (key := "_".join(words)) == "class":
        return {(key,): [text and comparable_name(text).replace(" ", "_") for text in texts]}
    if key == "units":
        return {(key,): [text and [tidy_name(name) for name in re.split("[,;]", text)] for text in texts]}
    if key in _NUMBER_KEYS:
        return {(key,): column.numbers()}
    if (formula := "".join(words)) in SPECIES:
        return {("analysis_pct", SPECIES[formula]): column.numbers()}
    amounts_kg = [kg for per, kg in _KG_PER_PRICED_AMOUNT.items() if has_words(column.label, per)]
    if header_means(column.label, "price") and amounts_kg:
        return {("price_per_kg",): column.numbers(factor=1 / amounts_kg[0])}
    return {}


def _limit_named(text: str) -> str | None:
    return next((limit for limit in _LIMITS if header_means(text, limit)), None)


def _limit_column(table: TextTable) -> str | None:
    """Return the column that says of each row whether it has the minima, the maxima or the aims, if there is one."""
    for key, cells in table.columns.items():
        texts = [text for text in cells.unique().to_pylist() if text]
        if 1 < len(texts) <= 2 * len(_LIMITS) and all(_limit_named(it) and not re.search(r"\d", it) for it in texts):
            return key
    return None


def _grade_values(column: _ListColumn, limit_column: str | None) -> dict[KeyPath, list[Any]]:
    """Return the column's values by their place in a grade's entry, or nothing if the column is not known."""
    words = _words(re.sub(r"(?i)(min|max)\b", r" \1", column.header))  # as in `Cmax`
    if all(map(_limit_named, words)):  # The element stands in the group's header.
        words = _words(column.label)
    limits = [limit for word in words if (limit := _limit_named(word))] or [*filter(None, [_limit_named(column.label)])]
    key = "_".join(word for word in words if not _limit_named(word))
    if (key not in SPECIES and key not in _RANGE_KEYS) or len(limits) > 1:
        return {}
    if limits:
        by_limit = {limits[0]: column.cells}
    elif limit_column is not None:
        of_row = np.array([_limit_named(text or "") for text in column.table[limit_column].to_pylist()])
        by_limit = {limit: blank_where(column.cells, of_row != limit) for limit in _LIMITS}
    else:
        is_range = np.any([matches(column.cells, pattern) for pattern in _LIMIT_IN_CELL.values()], axis=0)
        if (is_filled(column.cells) & ~is_range).any():
            return {}
        by_limit = {limit: _limit_in_cells(column.cells, pattern) for limit, pattern in _LIMIT_IN_CELL.items()}
    return {path: column.numbers(cells) for limit, cells in by_limit.items() if (path := _grade_key(key, limit))}


def _limit_in_cells(cells: Cells, pattern: str) -> Cells:
    """Return the number that the pattern finds in each cell, and an empty cell where it finds none."""
    return blank_where(pc.replace_substring_regex(cells, pattern, r"\1\2"), ~matches(cells, pattern))


def _grade_key(key: str, limit: str) -> KeyPath | None:
    if key not in _RANGE_KEYS:
        return f"{limit}_pct", SPECIES[key]
    if limit != "aim":
        return _RANGE_KEYS[key], limit
    return ("aim_temperature_c",) if key == "temperature_c" else None


def _known_columns(
    table: TextTable,
    used: set[str],
    values_of: Callable[[_ListColumn], dict[KeyPath, list[Any]]],
    examples: str,
    remark: Remark,
) -> Iterator[tuple[KeyPath, list[Any]]]:
    """Yield the key path and the values of each known column. `examples` are headers to suggest for an unknown one."""
    key_paths = set()
    groups = table.group_headers or [""] * len(table.names)
    for header, group, key in zip(table.names, groups, column_keys(table.names), strict=True):
        if key in used or header.startswith("#"):
            continue
        cells = blank_where(table[key], matches(table[key], f"^{_DASH}$"))
        found = values_of(_ListColumn(table, header, f"{group} {header}".strip(), cells))
        # Remarks and codes are welcome. But a limit under a mistyped header must not be dropped in silence.
        has_numbers = matches(cells, r"^[\d.,\s%]+$").sum() > is_filled(cells).sum() / 2
        if not found and has_numbers and not header_means(header, "code"):
            remark(
                f"{table.file}: the column {header!r} is not known. Name it like {examples}, or begin its name"
                " with # to have it skipped"
            )
        for key_path, values in found.items():
            if key_path in key_paths:
                _refuse(f"{table.file} has more than one column for {header!r}")
            key_paths.add(key_path)
            yield key_path, values


def _entries(
    table: TextTable,
    name_column: str,
    columns: dict[KeyPath, list[Any]],
    remark: Remark,
    has_several_rows: bool = False,
) -> Entries:
    """Return an entry for each name. If one `has_several_rows`, only the first of them needs the name."""
    entries: Entries = {}
    spellings: dict[str, str] = {}
    name_above = None
    for row, name in enumerate(table[name_column].to_pylist()):
        given = {key_path: values[row] for key_path, values in columns.items() if values[row] is not None}
        if not name and not given:
            continue
        name = name_above = name or (name_above if has_several_rows else None)
        place = f"{table.file}, line {table.lines[row]}"
        if not name:
            remark(f"{place}: no {name_column}")
            continue
        is_known = comparable_name(name) in spellings
        entry = entries.setdefault(spellings.setdefault(comparable_name(name), tidy_name(name)), {})
        repeats_a_value = any(path[-1] in (entry.get(path[0], {}) if len(path) > 1 else entry) for path in given)
        if is_known and (repeats_a_value or not has_several_rows):
            remark(f"{place}: {name!r} again")
            continue
        for key_path, value in given.items():
            parent = entry.setdefault(key_path[0], {}) if len(key_path) > 1 else entry
            parent[key_path[-1]] = value
    return entries


def _merged(defaults: Any, overrides: Any) -> Any:
    """Return two nested dictionaries as one. Where both have a value, that of `overrides` counts."""
    if not (isinstance(defaults, dict) and isinstance(overrides, dict)):
        return overrides
    return defaults | {key: _merged(defaults.get(key), value) for key, value in overrides.items()}
