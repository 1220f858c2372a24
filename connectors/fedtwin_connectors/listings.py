"""A plant's materials and grades from spreadsheets, in the form that `plant.toml` gives them."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Final

import numpy as np
import pyarrow.compute as pc

from fedtwin_connectors.cells import blank, filled, matches
from fedtwin_connectors.names import fold, tidy
from fedtwin_connectors.reading import Sieve
from fedtwin_connectors.spelling import Spelling
from fedtwin_connectors.tables import Table, column_keys, read_table
from fedtwin_twins.errors import InputError
from fedtwin_twins.plant import SPECIES

Entries = dict[str, dict[str, Any]]
Place = tuple[str, ...]  # of a column's values within an entry

_NUMBERS: Final = ("price_per_kg", "stock_kg", "step_kg", "co2e_kg_per_kg")
_TEXTS: Final = ("class", "units")
_WINDOWS: Final = {"temperature_c": "temperature_c", "basicity": "basicity", "mgo": "mgo_pct", "mgo_pct": "mgo_pct"}
_EDGES: Final = ("min", "max", "aim")
_SUMS: Final = r"(?i)^((grand |sub)?totale?s?|sum(me)?|gesamt|итого|合计):?$"
_FRACTION_OF_MANGANESE: Final = 0.03  # no steel is specified with less, in mass %


def with_listings(document: dict[str, Any], directory: Path) -> dict[str, Any]:
    """`plant.toml` with the entries of its `materials_file` and `grades_file`. Its own keys go before theirs."""
    readers = {"materials": read_materials, "grades": read_grades}
    for table, read in readers.items():
        file, own = document.get(f"{table}_file"), document.get(table, {})
        if isinstance(file, str) and isinstance(own, dict):
            spelling = Spelling.model_validate(document.get("files", {})).model_copy(update={"sheet": None})
            spelt = {fold(name): name for name in own}
            listed = {spelt.get(fold(name), name): entry for name, entry in read(directory / file, spelling).items()}
            document = document | {table: _merged(listed, own)}
    return document


def read_materials(path: Path, spelling: Spelling) -> Entries:
    found = _entries(path, spelling, "material", _material_column, ", ".join([*_TEXTS, *_NUMBERS, "Mn"]))
    totals = [sum(entry["analysis_pct"].values()) for entry in found.values() if "analysis_pct" in entry]
    if totals and max(totals) <= 1.01:
        raise InputError(
            f"{path.name}: the analyses look like fractions; write 65 for 65 %, in cells without a % format"
        )
    return found


def read_grades(path: Path, spelling: Spelling) -> Entries:
    found = _entries(path, spelling, "grade", _grade_column, "C min, C max, C aim, temperature_c min, basicity max")
    manganese = [entry.get(f"{edge}_pct", {}).get("Mn", 0) for entry in found.values() for edge in _EDGES]
    if 0 < max(manganese, default=0) < _FRACTION_OF_MANGANESE:
        raise InputError(
            f"{path.name}: the limits look like fractions; write 0.8 for 0.8 %, in cells without a % format"
        )
    return found


def _words(header: str) -> list[str]:
    return [word for word in re.split(r"[\s_,.()\[\]%]+", fold(header)) if word and word != "pct"]


def _material_column(words: list[str]) -> Place | None:
    if (key := "_".join(words)) in (*_NUMBERS, *_TEXTS):
        return (key,)
    return ("analysis_pct", SPECIES[formula]) if (formula := "".join(words)) in SPECIES else None


def _grade_column(words: list[str]) -> Place | None:
    if len(edges := [word for word in words if word in _EDGES]) != 1:
        return None
    key, edge = "_".join(word for word in words if word not in _EDGES), edges[0]
    if key in _WINDOWS:
        return (_WINDOWS[key], edge) if edge != "aim" else ("aim_temperature_c",) if key == "temperature_c" else None
    return (f"{edge}_pct", SPECIES[key]) if key in SPECIES else None


def _entries(
    path: Path, spelling: Spelling, key: str, place_of: Callable[[list[str]], Place | None], examples: str
) -> Entries:
    table = read_table(path, [key], spelling, column_keys(read_table(path, [key], spelling).names))
    if table.set_aside:
        raise InputError(str(table.set_aside[0]))
    # A row of units below the header, and one of sums at the end, are no entries.
    has_digits = np.any([matches(each, r"^[\d.,]+$") for each in table.columns.values()], 0)
    of_units = (np.arange(len(table)) == 0) & ~filled(table[key]) & ~has_digits
    table = table.only(~of_units & ~matches(table[key], _SUMS))
    columns = dict(_columns(table, key, place_of, examples))
    found: Entries = {}
    seen = set()
    for row, name in enumerate(table[key].to_pylist()):
        given = {place: values[row] for place, values in columns.items() if values[row] is not None}
        if not name and not given:
            continue
        if not name or fold(name) in seen:
            raise InputError(f"{table.file}, line {table.lines[row]}: {f'{name!r} again' if name else f'no {key}'}")
        seen.add(fold(name))
        entry = found[tidy(name)] = {}
        for place, value in given.items():
            (entry.setdefault(place[0], {}) if place[1:] else entry)[place[-1]] = value
    return found


def _columns(
    table: Table, key: str, place_of: Callable[[list[str]], Place | None], examples: str
) -> Iterator[tuple[Place, list[Any]]]:
    places = set()
    for header, column in zip(table.names, column_keys(table.names), strict=True):
        cells, place = table[column], place_of(_words(header))
        cells = blank(cells, matches(cells, "^[-\u2013\u2014]$"))
        if place is None:
            # Remarks are welcome. But a limit under a mistyped header must not be dropped in silence.
            numbers = matches(cells, r"^[\d.,\s%]+$")
            if fold(header) != key and not header.startswith("#") and numbers.sum() > filled(cells).sum() / 2:
                raise InputError(
                    f"{table.file}: the column {header!r} is not known. Name it like {examples}, or begin its name"
                    " with # to have it skipped"
                )
            continue
        if place in places:
            raise InputError(f"{table.file} has more than one column for {header!r}")
        places.add(place)
        if place == ("class",):
            yield place, [text and fold(text).replace(" ", "_") for text in cells.to_pylist()]
        elif place == ("units",):
            yield place, [text and [tidy(name) for name in re.split("[,;]", text)] for text in cells.to_pylist()]
        else:
            values = Sieve(table).numbers(pc.replace_substring_regex(cells, r"\s*%$", ""))
            if faults := table.aside(filled(cells) & ~np.isfinite(values), f"{header} is no number", cells):
                raise InputError(str(faults[0]))
            yield place, [None if np.isnan(value) else value for value in values.tolist()]


def _merged(under: Any, over: Any) -> Any:
    if not (isinstance(under, dict) and isinstance(over, dict)):
        return over
    return under | {key: _merged(under.get(key), value) for key, value in over.items()}
