"""Read the beginning of a file that has no mapping yet, and sort its columns into numbers, times and texts.

`draft_mapping` drafts a source from each such sample.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Final

import numpy as np

from fedtwin_connectors.column_guessing import header_means
from fedtwin_connectors.event_names import comparable_name, tidy_name
from fedtwin_connectors.format_settings import AmbiguousCellError, RowLayout, Spelling
from fedtwin_connectors.number_parsing import parse_numbers
from fedtwin_connectors.source_settings import TimeColumns
from fedtwin_connectors.table_reader import TextTable, column_keys, read_pieces
from fedtwin_connectors.text_cells import Cells, Floats, distinct_texts, is_filled, join_date_and_time, matches
from fedtwin_connectors.time_parsing import parse_times
from fedtwin_connectors.workbook_sheets import SUFFIXES, read_sheets
from fedtwin_twins.events import HOUR_MS

_DAY_MS: Final = 24 * HOUR_MS
_MAJORITY: Final = 0.6  # More than this share of a column's cells must have a type to give it to the column.
# The ways to write a time as a number, each with the range in which such numbers lie today.
_NUMERIC_TIMES: Final = (("spreadsheet", 3e4, 7e4), ("unix-s", 6e8, 4e9), ("unix-ms", 6e11, 4e12))


@dataclass
class FileSample:
    """The first piece of a file or sheet, with its columns by type and the column that looks like the heat number."""

    path: str  # as plant.toml will give it
    table: TextTable
    numbers: dict[str, Floats] = field(default_factory=dict)
    times: dict[TimeColumns, Floats] = field(default_factory=dict)  # in ms
    texts: list[str] = field(default_factory=list)
    heat: str | None = None
    spelling: dict[str, str] = field(default_factory=dict)  # lines of TOML, by their key

    @property
    def one_row_per_heat(self) -> bool:
        """Return whether nearly every row has a heat number of its own."""
        return self.heat is not None and len(distinct_texts(self.table[self.heat])[1]) - 1 > 0.9 * len(self.table)

    @property
    def period(self) -> tuple[TimeColumns | None, TimeColumns | None]:
        """Return the columns that probably hold the start and the end of each row, or None for one that is missing."""
        times = {
            key: ms for key, ms in self.times.items() if not re.search("(?i)prev|next", time_header(key))
        } or self.times
        if (
            start := next((key for key in times if header_means(time_header(key), "start")), next(iter(times), None))
        ) is None:
            return None, None
        # Under one date, the end of a period past midnight seems to come first.
        after = {
            key: (ms >= times[start]) | (isinstance(key, tuple) and key[0] == start[0]) for key, ms in times.items()
        }
        later = (key for key in times if key != start and np.mean(after[key]) > 0.8)
        return start, next((key for key in later if header_means(time_header(key), "end")), None)


def time_header(moment: TimeColumns) -> str:
    """Return the header of a time column, or the headers of a date and a time of day joined."""
    return moment if isinstance(moment, str) else " ".join(moment)


def first_header(meaning: str, headers: Iterable[str]) -> str | None:
    """Return the first header that has a word for this meaning, or None."""
    return next((name for name in headers if header_means(name, meaning)), None)


def samples_of(shown: str, path: Path) -> Iterator[FileSample]:
    """Yield one sample for a file, or one for each sheet of a workbook. `shown` is its path for `plant.toml`."""
    sheets = read_sheets(path, None) if path.suffix.lower() in SUFFIXES and path.is_file() else {}
    for sheet in [name for name, rows in sheets.items() if len(rows) > 1] or [None]:  # type: ignore[list-item]
        table = next(read_pieces(path, (), Spelling(sheet=sheet), (), RowLayout(native=True)), None)
        if table is None or not len(table):  # A JSON row with a type and an id need not be a FIWARE entity.
            table = next(read_pieces(path, (), Spelling(sheet=sheet)))
        yield _classify_columns(FileSample(shown, table))


def _classify_columns(sample: FileSample) -> FileSample:
    """Fill in the sample's heat column and its numbers, times and texts, and return it."""
    table, known_formats = sample.table, set[str]()
    if not (encoding := table.spelling.encoding or "utf").startswith("utf"):
        sample.spelling["encoding"] = f'encoding = "{encoding}"  # CONFIRM if letters look wrong; Western is "cp1252"'
    keys = zip(table.names, column_keys(table.names), strict=True)
    names = [key if key != comparable_name(name) else tidy_name(name) for name, key in keys]
    names = [name for name in names if name and is_filled(table[name]).any()]
    sample.heat = first_header("heat", names)
    for name in names:  # First learn the decimal mark from the columns that show it.
        with suppress(AmbiguousCellError):
            parse_numbers(table[name], table.spelling, known_formats)
    days: dict[str, Floats] = {}
    for name in names:
        if name == sample.heat:
            continue
        cells = table[name]
        enough, numbers = _MAJORITY * is_filled(cells).sum(), _numbers(sample, name, known_formats)
        if (np.isfinite(numbers) | matches(cells, r"^[<>≤≥] ?\d")).sum() > enough and not _is_compact_timestamp(cells):
            sample.numbers[name] = numbers
        elif np.isfinite(ms := _times(sample, name, cells, known_formats)).sum() <= enough:
            sample.texts.append(name)
        elif np.any(ms % _DAY_MS > 0):
            sample.times[name] = ms
        else:
            days[name] = ms
    time_of_day_columns = [name for name in sample.texts if matches(table[name], r"^\d?\d:\d\d").mean() > _MAJORITY]
    for name, numbers in list(sample.numbers.items()):
        for dates, low, high in _NUMERIC_TIMES:
            if re.search(r"time|dat[eu]|zeit|^ts$", comparable_name(name)) and low < np.nanmedian(numbers) < high:
                if time_of_day_columns and dates == "spreadsheet" and not np.any(numbers % 1 > 0):
                    days[name] = sample.numbers.pop(name)
                    continue
                sample.spelling["dates"] = f'dates = "{dates}"'
                ms_per_count = {"spreadsheet": _DAY_MS, "unix-s": 1000.0, "unix-ms": 1.0}[dates]
                sample.times[name] = sample.numbers.pop(name) * ms_per_count
    # Pair each time of day with the nearest date to its left.
    for time_of_day in time_of_day_columns if days and not sample.times else ():
        day = next((name for name in reversed(names[: names.index(time_of_day)]) if name in days), next(iter(days)))
        sample.times[day, time_of_day] = _times(
            sample, day, join_date_and_time(table[day], table[time_of_day]), known_formats
        )
        sample.texts.remove(time_of_day)
    if not sample.times and not sample.heat:  # The day alone will do for a delivery.
        sample.times.update(list(days.items())[:1])
    return sample


def _is_compact_timestamp(cells: Cells) -> bool:
    """Return whether all cells are times written as digits alone, such as 20260301100200."""
    return bool(matches(cells, r"^20\d{12}$").all())


def _numbers(sample: FileSample, name: str, known_formats: set[str]) -> Floats:
    """Return a column as numbers. If its decimal mark is open, assume a point and ask for it in the draft."""
    cells, spelling = sample.table[name], sample.table.spelling
    try:
        return parse_numbers(cells, spelling, known_formats)
    except AmbiguousCellError:
        sample.spelling["decimal"] = f'# decimal = "."  # CONFIRM this or ",": {name} reads both ways'
        return parse_numbers(cells, spelling.model_copy(update={"decimal": "."}))


def _times(sample: FileSample, name: str, cells: Cells, known_formats: set[str]) -> Floats:
    """Return a column as ms since 1970, or NaN. If the order of day and month is open, ask for it in the draft."""
    spelling = sample.table.spelling
    try:
        times = parse_times(cells, spelling, "UTC", True, known_formats)
    except AmbiguousCellError:
        order = "month-first" if matches(cells, r"(?i)[AP]M$").any() else "day-first"
        other = "day-first" if order == "month-first" else "month-first"
        sample.spelling["dates"] = f'# dates = "{order}"  # CONFIRM this or "{other}": {name} reads both ways'
        times = parse_times(cells, spelling.model_copy(update={"dates": order}), "UTC", True)
    return np.where(times.given & ~np.any(list(times.faults.values()), axis=0), times.ms, np.nan)
