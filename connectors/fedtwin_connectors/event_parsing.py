"""Parse a table of text that has the event table's columns, and check each row.

Every file, query and message passes through these rules. A row that breaks one is *set aside*: it gives no event, and
is counted in the import's report under the first reason that applies to it.
"""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Final

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fedtwin_connectors.daylight_saving import SECOND_PASS, UNDECIDED, choose_passes
from fedtwin_connectors.event_names import (
    MATERIAL_SETTINGS,
    NUMERIC_SETTINGS,
    STANDARD_NAMES,
    comparable_name,
    in_known_spelling,
)
from fedtwin_connectors.event_names import PlantVocabulary as PlantVocabulary
from fedtwin_connectors.format_settings import AmbiguousCellError
from fedtwin_connectors.measurement_units import unit_conversion
from fedtwin_connectors.number_parsing import DECIMAL_REMEDY, parse_numbers, scale_and_round
from fedtwin_connectors.table_reader import LISTED_AS_MISSING, SetAside, TextTable
from fedtwin_connectors.text_cells import (
    Cells,
    Floats,
    Integers,
    Mask,
    blank_where,
    distinct_texts,
    is_filled,
    matches,
    may_contain,
    normalise_keys,
)
from fedtwin_connectors.time_parsing import REPEATED_HOUR_FAULT, ParsedTimes, iso_cells, parse_times
from fedtwin_twins.errors import InputError
from fedtwin_twins.events import HOUR_MS, KINDS, NEVER_MS, PLACES, categorical_from_codes, event_table
from fedtwin_twins.plant_description import SPECIES

_DAY_MS: Final = 24 * HOUR_MS
_LONGEST_DAYS: Final = 7  # of a period, and from an event to its aim time
_MATERIAL_PROPERTIES: Final = SPECIES | {name: name for name in MATERIAL_SETTINGS}
_MATERIAL_SETTING: Final = re.compile(rf"(.+)\.\s*({'|'.join(_MATERIAL_PROPERTIES)})", re.IGNORECASE | re.ASCII)
_MAX_BYTES: Final = {"unit": 200, "heat": 200, "name": 200, "id": 500, "value": 1000}
# What a spreadsheet or a script leaves in place of a heat number. Many heats would become one under such a number.
_SPOILT_HEAT_NUMBERS: Final = {
    "heat is in exponent notation (format its column as text)": r"^\d[.,]\d+[eE]\+\d+$",
    "heat is an error value": r"^(#N/A|#NV|#[A-Z/0]+[!?]|##+|NaN|nan)$",
}


@dataclass(frozen=True)
class ParsedEvents:
    """The events that a table gave, and an account of the rows that gave none."""

    rows: pd.DataFrame  # see `event_rows`; with the table's tags as further columns
    rows_read: int
    set_aside: tuple[SetAside, ...]
    unused_columns: tuple[str, ...] = ()
    row_keys: Integers = field(default_factory=lambda: np.zeros(0, np.int64))  # a hash of each row that was read
    halved: int = 0  # how many analyses such as <0.005 count as half the detection limit
    first_scans: pd.DataFrame | None = None  # see `HeldValues.first_scans`


class AmbiguousSourceError(InputError):
    """A number or date can be read in two ways. Another piece of the source may yet tell which is meant."""


class RowChecker:
    """Parses the columns of a table, and sets each faulty row aside for the first reason that applies to it.

    `kept` marks the rows that have passed so far, and `set_aside` has the report's entries for the others.
    """

    def __init__(self, table: TextTable) -> None:
        self.table = table
        self.kept = np.ones(len(table), bool)
        self.set_aside = list(table.set_aside)

    def reject(self, rows: Mask, reason: str, shown: Cells) -> None:
        """Set these rows aside, unless they are already. The report quotes the first one's cell in `shown`."""
        self.set_aside += self.table.set_aside_entry(rows & self.kept, reason, shown)
        self.kept &= ~rows

    def times(self, cells: Cells, timezone: str, not_before_ms: Integers | None = None) -> ParsedTimes:
        """Parse the cells as times, and set the unreadable rows aside.

        `not_before_ms` are times that these follow, which helps in the repeated hour of daylight saving.
        """
        return self._settle_times(cells, self._parse_times(cells, timezone), not_before_ms, None)

    def period(self, timezone: str, whole_days: bool = False) -> tuple[ParsedTimes, ParsedTimes]:
        """Parse the columns `time` and `end`, and set unreadable rows aside. `whole_days` allows a date as `time`."""
        time, end = (
            self._parse_times(self.table["time"], timezone, whole_days),
            self._parse_times(self.table["end"], timezone),
        )
        time = self._settle_times(self.table["time"], time, None, np.where(end.later_ms > 0, end.later_ms, NEVER_MS))
        return time, self._settle_times(self.table["end"], end, time.ms, None)

    def numbers(self, cells: Cells) -> Floats:
        """Parse the cells as numbers, with NaN where there is none. No row is set aside."""
        with self._explaining_ambiguity(cells):
            if (
                self.table.ambiguous_numbers
                and (rows := np.asarray(pc.is_in(cells, pa.array(self.table.ambiguous_numbers)))).any()
            ):
                raise AmbiguousCellError(int(rows.argmax()), DECIMAL_REMEDY)
            return parse_numbers(cells, self.table.spelling, self.table.context.known_formats)

    def _parse_times(self, cells: Cells, timezone: str, whole_days: bool = False) -> ParsedTimes:
        with self._explaining_ambiguity(cells):
            return parse_times(cells, self.table.spelling, timezone, whole_days, self.table.context.known_formats)

    def _settle_times(
        self, cells: Cells, times: ParsedTimes, not_before_ms: Integers | None, not_after_ms: Integers | None
    ) -> ParsedTimes:
        """Settle the times in the repeated hour of daylight saving, and set the rows with faulty times aside."""
        if REPEATED_HOUR_FAULT in times.faults and times.faults[REPEATED_HOUR_FAULT].any():
            found = choose_passes(times, self.table, not_before_ms, not_after_ms)
            ms = np.where(found == SECOND_PASS, times.later_ms, times.ms)
            times = ParsedTimes(ms, ms, times.given, times.faults | {REPEATED_HOUR_FAULT: found == UNDECIDED})
        for reason, rows in times.faults.items():
            self.reject(rows, reason, cells)
        return times

    @contextmanager
    def _explaining_ambiguity(self, cells: Cells) -> Iterator[None]:
        """Turn an ambiguous cell into an error that names its file, its line and the key that would settle it."""
        try:
            yield
        except AmbiguousCellError as doubt:
            raise AmbiguousSourceError(
                f"{self.table.file}, line {self.table.lines[doubt.row]}: {cells[doubt.row].as_py()!r} can be read in "
                f"more than one way. In plant.toml, under [files] or in its source, set {doubt}"
            ) from None


def read_events(
    table: TextTable, vocabulary: PlantVocabulary, scale: Floats | None = None, missing: Floats | None = None
) -> ParsedEvents:
    """Return the events of a table that has the event table's columns.

    For each row, `scale` has a factor, and `missing` the numbers that stand for no value, padded with NaN.
    """
    checker = RowChecker(table)
    unit = known_labels(table["unit"], vocabulary.units, vocabulary)
    kind = known_labels(table["kind"], KINDS, vocabulary)
    where = known_labels(table["where"].fill_null("bath"), PLACES, vocabulary)
    name = _event_names(table["name"], kind, vocabulary)
    # A row that has only an id is no event, but withdraws its record.
    is_event = ~is_filled(table["id"]) | is_filled(table["kind"]) | is_filled(table["name"]) | is_filled(table["value"])

    checker.reject(is_event & ~kind.isin(KINDS), "unknown kind", table["kind"])
    checker.reject(~where.isin(PLACES), "unknown where", table["where"])
    for column in ("unit", "name", "time"):
        checker.reject(is_event & ~is_filled(table[column]), f"empty {column}", table[column])
    for column, max_bytes in _MAX_BYTES.items():
        cells = table[column]
        checker.reject(
            np.asarray(pc.binary_length(cells).fill_null(0)) > max_bytes, f"{column} over {max_bytes} bytes", cells
        )
        if may_contain(cells, b"\x00\x1b"):
            checker.reject(matches(cells, r"[\x00\x1b]"), f"control character in {column}", cells)
    heat = _as_categorical(normalise_keys(table["heat"]))
    for reason, pattern in _SPOILT_HEAT_NUMBERS.items():
        is_spoilt = matches(pa.array(heat.categories, pa.string()), pattern)
        checker.reject(is_spoilt[heat.codes], reason, table["heat"])
    time, end = checker.period(vocabulary.timezone)
    end_ms = np.where(end.given, end.ms, time.ms)
    received = checker.times(table["received"], vocabulary.timezone, end_ms)
    checker.reject(end_ms < time.ms, "end before start", table["end"])
    checker.reject(end_ms - time.ms > _LONGEST_DAYS * _DAY_MS, f"period over {_LONGEST_DAYS} days", table["end"])
    for column, ms in (("time", time.ms), ("received", received.ms)):
        checker.reject(ms > _latest_believable_ms(ms[checker.kept], table), f"{column} in the future", table[column])
    value, text, halved = _parse_values(checker, kind, name, time.ms, vocabulary.timezone, scale, missing)

    rows = event_table(
        time_ms=time.ms,
        end_ms=end_ms,
        received_ms=np.where(received.given, received.ms, end_ms),
        unit=unit,
        heat=heat,
        kind=kind,
        name=name,
        where=where,
        value=value,
        text=_as_categorical(text),
        id=_as_categorical(normalise_keys(table["id"])),
        untimed=matches(table["untimed"], "(?i)^(true|yes|1)$"),
    )
    delivery = 0 if table.context.sent_ms is None else table.lines
    rows = rows.assign(stated=received.given, delivery=delivery, **table.tags)
    kept = rows if checker.kept.all() else rows[checker.kept].reset_index(drop=True)
    return ParsedEvents(
        kept, table.rows_read, merge_by_reason(checker.set_aside), halved=int((halved & checker.kept).sum())
    )


def _latest_believable_ms(ms: Integers, table: TextTable) -> int:
    """Return the latest time that is believable. Later ones are taken for typing errors.

    A message may be a day ahead. A file's dates may have been shifted, or simulated on into the future. So its times
    are doubted only beyond a gap of over a week, and only if at most half of them lie in the future.
    """
    if (now_ms := table.context.now_ms) is None:
        return NEVER_MS
    if table.context.sent_ms is not None:
        return now_ms + _DAY_MS
    ahead_ms = np.sort(np.append(ms[ms > now_ms], now_ms))
    gaps = np.flatnonzero(np.diff(ahead_ms) > _LONGEST_DAYS * _DAY_MS)
    mostly_past = 2 * (len(ahead_ms) - 1) <= (ms > 0).sum()
    return int(ahead_ms[gaps[0]]) if len(gaps) and mostly_past else NEVER_MS


def merge_by_reason(entries: Sequence[SetAside]) -> tuple[SetAside, ...]:
    """Merge the entries that have the same reason. Each keeps the example with the lowest line number."""
    merged: dict[str, SetAside] = {}
    for entry in sorted(entries, key=lambda entry: entry.line):
        first = merged.get(entry.reason)
        merged[entry.reason] = replace(first, count=first.count + entry.count) if first else entry
    return tuple(merged.values())


def _parse_values(
    checker: RowChecker,
    kind: pd.Categorical,
    name: pd.Categorical,
    time_ms: Integers,
    timezone: str,
    scale: Floats | None,
    missing: Floats | None,
) -> tuple[Floats, Cells, Mask]:
    """Parse the column `value`, convert its units, and set the rows with faulty values aside.

    Return the numbers, the text of the settings, and which rows were analyses under the detection limit.
    """
    cells = checker.table["value"]
    is_setting = kind == "setting"
    is_numeric = ~kind.isin(["", "marker", "setting"])
    is_aim_time = is_setting & (name == "aim_time")
    # A grade such as 1.4310 only looks like a number.
    value = checker.numbers(
        blank_where(cells, ~(is_numeric | is_setting) | is_aim_time | (is_setting & (name == "grade")))
    )
    if missing is not None:
        checker.reject(np.any(value[:, None] == missing, axis=1), LISTED_AS_MISSING, cells)
    halved = _halve_limits(checker.table, value, (kind == "measurement") & name.isin([*SPECIES.values()]))
    if scale is not None:
        factor, offset = _conversions(checker, kind, name)
        value = scale_and_round(value, scale * factor, offset)
    of_materials = [each for each in name.categories if _MATERIAL_SETTING.fullmatch(each)]
    is_assay = is_setting & name.isin([each for each in of_materials if not each.endswith(MATERIAL_SETTINGS)])
    is_numeric |= is_setting & name.isin([*NUMERIC_SETTINGS, *of_materials])

    checker.reject((is_numeric | is_setting) & ~is_filled(cells), "empty value", cells)
    if (unread := is_numeric & np.isnan(value) & checker.kept).any():
        checker.reject(unread & matches(cells, "^[<>≤≥]"), "beyond the range of the instrument", cells)
    checker.reject(is_assay & ((value < 0) | (value > 100)), "assay outside 0 to 100 %", cells)
    checker.reject(is_numeric & np.isnan(value), "not a number", cells)
    checker.reject(np.isinf(value), "not finite", cells)
    for each in ("input", "rate"):
        checker.reject((kind == each) & (value < 0), f"negative {each}", cells)

    text = blank_where(cells, ~is_setting)
    if is_aim_time.any():
        aim_ms = checker.times(blank_where(cells, ~is_aim_time), timezone, time_ms).ms
        far = is_aim_time & (np.abs(aim_ms - time_ms) > _LONGEST_DAYS * _DAY_MS)
        checker.reject(far, f"aim time over {_LONGEST_DAYS} days away", cells)
        value[is_aim_time] = aim_ms[is_aim_time]
        text = pc.replace_with_mask(text, pa.array(is_aim_time), iso_cells(aim_ms[is_aim_time]))
    return value, text, halved


def _halve_limits(table: TextTable, value: Floats, analysis: Mask) -> Mask:
    """Put half the detection limit into `value` for each analysis such as <0.005, and return which rows those are.

    If such a row gave no event, the value of an older sample would still count.
    """
    limit = np.full(len(value), np.nan)
    if (unread := analysis & np.isnan(value)).any():
        cells = blank_where(table["value"], ~(unread & matches(table["value"], "^[<≤]")))
        with suppress(AmbiguousCellError):
            limit = parse_numbers(pc.replace_substring_regex(cells, r"^[<≤]=?\s*", ""), table.spelling)
    halved = limit > 0
    value[halved] = limit[halved] / 2
    return halved


def _conversions(checker: RowChecker, kind: pd.Categorical, name: pd.Categorical) -> tuple[Floats, Floats]:
    """Return each row's factor and offset for its `given_in`, and set the rows aside whose unit does not fit."""
    cells = checker.table["given_in"]
    if not is_filled(cells).any():
        return np.ones(len(cells)), np.zeros(len(cells))
    codes, cases = pd.MultiIndex.from_arrays([_as_categorical(cells), kind, name]).factorize()
    found = [unit_conversion(*case) or (np.nan, 0) if case[0] and case[1] != "marker" else (1, 0) for case in cases]
    factor, offset = np.array(found, float)[codes].T
    checker.reject(np.isnan(factor), "`given_in` does not fit the event", cells)
    return factor, offset


def known_labels(cells: Cells, known: Collection[str], vocabulary: PlantVocabulary) -> pd.Categorical:
    """Return a column of units, kinds or places, with the aliases applied and spelled as in `known`."""
    codes, texts = distinct_texts(cells)
    known_names = {comparable_name(name) for name in known}
    return _categorical(
        codes,
        _apply_aliases(
            texts, known, {old: new for old, new in vocabulary.aliases.items() if comparable_name(new) in known_names}
        ),
    )


def _event_names(cells: Cells, kind: pd.Categorical, vocabulary: PlantVocabulary) -> pd.Categorical:
    """Return the column `name`, with the aliases applied and in the standard spelling.

    The name of an addition is a material. That of a setting may be a material with an element, such as `SiMn.Mn`.
    """
    codes, texts = distinct_texts(cells)
    # An alias of a unit, kind or place is not applied to names: with 1 = "LF1", the material 1 stays 1.
    others = {comparable_name(name) for name in (*vocabulary.units, *KINDS, *PLACES)}
    aliases = {old: new for old, new in vocabulary.aliases.items() if comparable_name(new) not in others}
    standard = _apply_aliases(texts, STANDARD_NAMES, aliases)
    settings = []
    for text in standard:
        if match := _MATERIAL_SETTING.fullmatch(text):
            material = _apply_aliases([match[1]], vocabulary.materials, aliases)[0]
            settings.append(f"{material}.{_MATERIAL_PROPERTIES[comparable_name(match[2])]}")
        else:
            settings.append(text)
    # Each text has three readings, one after the other: as a standard name, as a material and as a setting.
    codes = codes + len(texts) * np.select([kind == "addition", kind == "setting"], [1, 2])
    return _categorical(codes, standard + _apply_aliases(texts, vocabulary.materials, aliases) + settings)


def _apply_aliases(texts: list[str], known: Collection[str], aliases: Mapping[str, str]) -> list[str]:
    """Return the texts with the aliases applied, and spelled as in `known`."""
    if aliases:
        # "Al" = "aluminium" names a material, and leaves the element alone. So a known name gives way only to another.
        known_names = {comparable_name(name) for name in known}
        aliases = {
            comparable_name(old): new
            for old, new in aliases.items()
            if comparable_name(old) not in known_names or comparable_name(new) in known_names
        }
        texts = [aliases.get(re.sub(r"^(\d+)[.,]0+$", r"\1", comparable_name(text)), text) for text in texts]
    return in_known_spelling(texts, known)


def _categorical(codes: Integers, texts: list[str]) -> pd.Categorical:
    """Return `texts[codes]` as a categorical column, in which equal texts share one category."""
    merged, categories = pd.factorize(np.array(texts, object))
    return categorical_from_codes(merged[codes], categories.tolist())


def _as_categorical(cells: Cells) -> pd.Categorical:
    return categorical_from_codes(*distinct_texts(cells))
