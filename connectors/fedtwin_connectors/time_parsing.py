"""Parse dates and times in the forms that plants write, to milliseconds since 1970 in UTC, and format them again."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from typing import Final

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fedtwin_connectors.format_settings import AmbiguousCellError, Spelling
from fedtwin_connectors.number_parsing import parse_numbers
from fedtwin_connectors.text_cells import (
    SPREADSHEET_1970_DAYS,
    Cells,
    Floats,
    Integers,
    Mask,
    as_cells,
    distinct_texts,
    is_filled,
    matches,
)
from fedtwin_twins.events import HOUR_MS, MINUTE_MS

REPEATED_HOUR_FAULT: Final = "time occurs twice as daylight saving ends (give its UTC offset)"
_DAY_MS: Final = 24 * HOUR_MS
_LAST_MS: Final = 230 * 365 * _DAY_MS  # Databases write years such as 1899 and 9999 for "no date".
_TIME: Final = (
    r"(?i)^(?P<date>.+?)(?:[T ,_]+(?P<hour>[01]?\d|2[0-3]):(?P<minute>[0-5]\d)"
    r"(?::(?P<second>[0-5]\d)(?:[.,](?P<ms>\d{1,3})\d*)?)? ?(?P<half>[AP]M)? ?"
    r"(?P<zone>Z|UTC|GMT|[+-](?:0\d|1[0-4])(?::?[0-5]\d)?)?)?$"
)
# Unusual forms of a time, each with the replacement that turns it into a usual one.
_REWRITES: Final = (
    (r"^((?:19|20)\d\d)(\d\d)(\d\d)[T _]?(\d\d):?(\d\d):?(\d\d)(Z?)$", r"\1-\2-\3 \4:\5:\6\7"),  # 20260301100200
    (r"^(\w+-\w+-\d+)[ -](\d\d)\.(\d\d)\.(\d\d)", r"\1 \2:\3:\4"),  # Oracle's and Db2's 10.02.00
    (r"^(\d+[./]\d+[./]\d+) (\d?\d)\.(\d\d)\.(\d\d)$", r"\1 \2:\3:\4"),
    (r"^(\d{4})年(\d+)月(\d+)日 ?", r"\1-\2-\3 "),
    (r"(?i)(\d) ?([ap])\. ?m\.$", r"\1 \2M"),
    (r"( \d\d:\d\d:\d\d):(\d{3})$", r"\1.\2"),  # SQL Server's milliseconds
)
# The formats of dates that can be read in only one way, and then those that depend on the order.
_PLAIN_DATES: Final = ("%Y-%m-%d", "%Y.%m.%d", "%d.%m.%Y", "%d-%b-%Y", "%d-%B-%Y", "%b-%d-%Y", "%B-%d-%Y", "%d-%b-%y")
_ORDERED_DATES: Final = {
    "day-first": ("%d-%m-%Y", "%d-%m-%y", "%d.%m.%y"),
    "month-first": ("%m-%d-%Y", "%m-%d-%y"),
    "year-first": ("%y-%m-%d",),
}


@dataclass(frozen=True)
class ParsedTimes:
    """A parsed column of times. `given` marks the cells that were not empty."""

    ms: Integers  # 0 where a cell is empty or unreadable
    later_ms: Integers  # the same as `ms`, except in the hour that comes twice, where it is the second pass
    given: Mask
    faults: dict[str, Mask]  # the faulty rows, by reason


def parse_times(
    cells: Cells, spelling: Spelling, timezone: str, whole_days: bool = False, known_formats: set[str] | None = None
) -> ParsedTimes:
    """Parse the cells as times. Those without a zone are in `timezone`.

    A date without a time of day is a fault, unless `whole_days`. `known_formats` holds the orders of day and month
    that other cells of the source have shown, and gains the one that these show. Raise `AmbiguousCellError` if the
    order stays open.
    """
    given = is_filled(cells)
    if not given.any():
        return ParsedTimes(np.zeros(len(cells), np.int64), np.zeros(len(cells), np.int64), given, {})
    faults: dict[str, Mask] = {}
    ms, local = _parse_iso(cells) or _parse_formatted(
        cells, spelling, whole_days, faults, set() if known_formats is None else known_formats
    )
    readable = (ms >= 0) & (ms < _LAST_MS)
    faults["unreadable time"] = given & ~readable
    earlier = np.where(readable, ms, 0).astype(np.int64)
    local &= readable
    later = earlier
    if local.any() and timezone != "UTC":
        clock = pd.DatetimeIndex(earlier.view("datetime64[ms]"))
        zoned = [clock.tz_localize(timezone, np.full(len(clock), dst), "NaT") for dst in (True, False)]
        faults["time is skipped as daylight saving begins"] = skipped = local & zoned[0].isna()
        both = [np.where(local & ~skipped, each.tz_convert(None).to_numpy().view(np.int64), earlier) for each in zoned]
        earlier, later = np.minimum(*both), np.maximum(*both)
        faults[REPEATED_HOUR_FAULT] = later > earlier
    return ParsedTimes(earlier, later, given, faults)


def iso_cells(ms: Integers) -> Cells:
    """Return the times as text such as 2026-03-01T10:02:00Z, with milliseconds where there are any."""
    text = as_cells(pa.array(ms, pa.timestamp("ms", "UTC")))
    return pc.replace_substring(pc.replace_substring(pc.replace_substring(text, " ", "T"), ".000000", ""), "000Z", "Z")


def _parse_iso(cells: Cells) -> tuple[Floats, Mask] | None:
    """Parse a column quickly if every cell is ISO 8601 and all or none have a zone. Otherwise return None.

    The result is the times in ms, negative for an empty cell, and which of them are local times.
    """
    if pc.min(pc.binary_length(cells)).as_py() >= len("2026-03-01T10:02"):
        local = not re.search(r":.*[Z+-]", cells[pc.index(cells.is_valid(), True).as_py()].as_py())
        with suppress(pa.ArrowInvalid):
            us = cells.cast(pa.timestamp("us", None if local else "UTC")).cast(pa.int64()).fill_null(-1)
            return (np.asarray(us) // 1000).astype(np.float64), np.full(len(cells), local)
    return None


def _parse_formatted(
    cells: Cells, spelling: Spelling, whole_days: bool, faults: dict[str, Mask], known_formats: set[str]
) -> tuple[Floats, Mask]:
    """Parse times in any supported form, and add the rows that lack something to `faults`.

    Return the times in ms, NaN where unreadable, and which of them are local times.
    """
    cells = pc.utf8_normalize(cells, "NFKC")
    found = pc.extract_regex(cells, _TIME)
    date, clock = (as_cells(pc.struct_field(found, name)) for name in ("date", "hour"))
    if (is_filled(cells) & ~is_filled(clock)).any() or matches(date.unique(), r"^\d+$|年").any():
        for pattern, plain in _REWRITES:
            cells = pc.replace_substring_regex(cells, pattern, plain)
        found = pc.extract_regex(cells := as_cells(cells), _TIME)
    part = {field.name: as_cells(column) for field, column in zip(found.type, found.flatten(), strict=True)}
    part["ms"] = pc.utf8_rpad(part["ms"], 3, "0")
    hour, minute, second, milli = (
        np.asarray(part[name].cast(pa.int64()).fill_null(0)) for name in ("hour", "minute", "second", "ms")
    )
    hour = np.where(is_filled(part["half"]), hour % 12 + 12 * (matches(part["half"], "(?i)p") | (hour > 12)), hour)
    zone, zones = distinct_texts(part["zone"])
    offset_ms = np.array([_offset_ms(name) for name in zones])[zone]
    ms = (
        _days_ms(part["date"], spelling, known_formats)
        + hour * HOUR_MS
        + minute * MINUTE_MS
        + second * 1000
        + milli
        - offset_ms
    )
    if not whole_days:
        faults["date without a time of day"] = ~np.isnan(ms) & ~is_filled(part["hour"])
    number = matches(cells, r"^\d+([.,]\d+)?$")
    if spelling.dates not in ("spreadsheet", "unix-s", "unix-ms"):
        faults['time is a number (set dates = "spreadsheet", "unix-s" or "unix-ms")'] = number
        return ms, zone == 0
    count = parse_numbers(pc.replace_substring(cells, ",", "."), Spelling(decimal="."))
    if spelling.dates == "spreadsheet":
        return np.where(number, np.rint((count - SPREADSHEET_1970_DAYS) * 86400) * 1000, ms), zone == 0
    return np.where(number, np.rint(count * (1000 if spelling.dates == "unix-s" else 1)), ms), (zone == 0) & ~number


def _offset_ms(zone: str) -> int:
    """Return how far a zone such as +05:30 is ahead of UTC. It is 0 for Z, UTC, GMT and no zone."""
    digits = re.sub(r"\D", "", zone).ljust(4, "0")
    return (-1 if zone.startswith("-") else 1) * (int(digits[:2]) * HOUR_MS + int(digits[2:]) * MINUTE_MS)


def _days_ms(cells: Cells, spelling: Spelling, known_formats: set[str]) -> Floats:
    """Return the midnight of each date, read in the one order of day, month and year that fits them all."""
    date, dates = distinct_texts(cells)
    orders = [spelling.dates] if spelling.dates in _ORDERED_DATES else _ORDERED_DATES
    readings = np.array([[_day_ms(text, order) for text in dates] for order in orders])
    readable = ~np.isnan(readings).all(axis=0)
    fits = ~np.isnan(readings[:, readable]).any(axis=1)
    if fits.sum() == 1:
        known_formats.add(list(orders)[int(fits.argmax())])
    elif (known := fits & [order in known_formats for order in orders]).any():
        fits = known
    fitting = readings[fits]
    candidates = fitting if len(fitting) else readings
    doubtful = readable & (candidates != candidates[0]).any(axis=0)
    if doubtful.any():
        raise AmbiguousCellError(int(doubtful[date].argmax()), 'dates = "day-first", "month-first" or "year-first"')
    return np.asarray(candidates[0][date])


@lru_cache(maxsize=30_000)  # The next piece and the next source have the same days.
def _day_ms(text: str, order: str) -> float:
    """Return the midnight of one date, read in this order of day, month and year, or NaN."""
    text = re.sub(r"\.?[/, ]+", "-", text)
    for form in _formats(order, _outline(text)):
        with suppress(ValueError):
            return datetime.strptime(text, form).replace(tzinfo=UTC).timestamp() * 1000
    return np.nan


@lru_cache
def _formats(order: str, outline: str) -> list[str]:
    """Return the date formats that have this outline. Trying all is slow, since `strptime` caches only five."""
    example = datetime(2026, 3, 1)
    return [form for form in _PLAIN_DATES + _ORDERED_DATES[order] if _outline(example.strftime(form)) == outline]


def _outline(date: str) -> str:
    """Return the date's separators, with an `a` for each word: `-a-` for 01-Mar-2026."""
    return re.sub(r"[^\W\d]+", "a", re.sub(r"\d", "", date))
