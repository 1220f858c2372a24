"""A table of text with the native columns, to rows for the store. Every source passes through these rules."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Final

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fedtwin_connectors.cells import Cells, Floats, Integers, Mask, as_keys, blank, distinct, filled, matches, may_hold
from fedtwin_connectors.names import MATERIAL_SETTINGS, NUMERIC_SETTINGS, STANDARD_NAMES, fold, respell
from fedtwin_connectors.names import Vocabulary as Vocabulary
from fedtwin_connectors.numbers import WHICH_MARK, parse_numbers, scaled
from fedtwin_connectors.repeated_hour import OPEN, SECOND, passes
from fedtwin_connectors.spelling import Ambiguous
from fedtwin_connectors.tables import LISTED_AS_MISSING, SetAside, Table
from fedtwin_connectors.times import TWICE, Times, iso_cells, parse_times
from fedtwin_connectors.units import conversion
from fedtwin_twins.errors import InputError
from fedtwin_twins.events import HOUR_MS, KINDS, NEVER_MS, PLACES, event_table, labelled
from fedtwin_twins.plant import SPECIES

_DAY_MS: Final = 24 * HOUR_MS
_LONGEST_DAYS: Final = 7  # of a period, and from an event to its aim time
_OF_MATERIALS: Final = SPECIES | {name: name for name in MATERIAL_SETTINGS}
_OF_MATERIAL: Final = re.compile(rf"(.+)\.\s*({'|'.join(_OF_MATERIALS)})", re.IGNORECASE | re.ASCII)
_LONGEST_BYTES: Final = {"unit": 200, "heat": 200, "name": 200, "id": 500, "value": 1000}


@dataclass(frozen=True)
class Reading:
    rows: pd.DataFrame  # see connectors.rows; with the table's tags as further columns
    rows_read: int
    set_aside: tuple[SetAside, ...]
    unused_columns: tuple[str, ...] = ()
    origins: Integers = field(default_factory=lambda: np.zeros(0, np.int64))  # a hash of each row that was read
    halved: int = 0  # analyses under the laboratory's limit, as <0.005


class Unsettled(InputError):
    """A cell that reads in two ways. Another piece of the source may yet tell which."""


class Sieve:
    """Sets the rows of a table aside, each for the first reason that applies to it."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self.kept = np.ones(len(table), bool)
        self.set_aside = list(table.set_aside)

    def reject(self, rows: Mask, reason: str, shown: Cells) -> None:
        self.set_aside += self.table.aside(rows & self.kept, reason, shown)
        self.kept &= ~rows

    def times(self, cells: Cells, timezone: str, not_before_ms: Integers | None = None) -> Times:
        return self._placed(cells, self._parsed(cells, timezone), not_before_ms, None)

    def period(self, timezone: str, whole_days: bool = False) -> tuple[Times, Times]:
        """The columns `time` and `end`."""
        time, end = self._parsed(self.table["time"], timezone, whole_days), self._parsed(self.table["end"], timezone)
        time = self._placed(self.table["time"], time, None, np.where(end.later_ms > 0, end.later_ms, NEVER_MS))
        return time, self._placed(self.table["end"], end, time.ms, None)

    def numbers(self, cells: Cells) -> Floats:
        with self._settled(cells):
            if self.table.doubtful and (rows := np.asarray(pc.is_in(cells, pa.array(self.table.doubtful)))).any():
                raise Ambiguous(int(rows.argmax()), WHICH_MARK)
            return parse_numbers(cells, self.table.spelling, self.table.context.spellings)

    def _parsed(self, cells: Cells, timezone: str, whole_days: bool = False) -> Times:
        with self._settled(cells):
            return parse_times(cells, self.table.spelling, timezone, whole_days, self.table.context.spellings)

    def _placed(
        self, cells: Cells, times: Times, not_before_ms: Integers | None, not_after_ms: Integers | None
    ) -> Times:
        if TWICE in times.faults and times.faults[TWICE].any():
            found = passes(times, self.table, not_before_ms, not_after_ms)
            ms = np.where(found == SECOND, times.later_ms, times.ms)
            times = Times(ms, ms, times.given, times.faults | {TWICE: found == OPEN})
        for reason, rows in times.faults.items():
            self.reject(rows, reason, cells)
        return times

    @contextmanager
    def _settled(self, cells: Cells) -> Iterator[None]:
        try:
            yield
        except Ambiguous as doubt:
            raise Unsettled(
                f"{self.table.file}, line {self.table.lines[doubt.row]}: {cells[doubt.row].as_py()!r} can be read in "
                f"more than one way. In plant.toml, under [files] or in its source, set {doubt}"
            ) from None


def read_events(
    table: Table, vocabulary: Vocabulary, scale: Floats | None = None, missing: Floats | None = None
) -> Reading:
    """For each row, `scale` has a factor, and `missing` the numbers that stand for no value, padded with NaN."""
    sieve = Sieve(table)
    unit = labels(table["unit"], vocabulary.units, vocabulary)
    kind = labels(table["kind"], KINDS, vocabulary)
    where = labels(table["where"].fill_null("bath"), PLACES, vocabulary)
    name = _names(table["name"], kind, vocabulary)
    event = ~filled(table["id"]) | filled(table["kind"]) | filled(table["name"]) | filled(table["value"])

    sieve.reject(event & ~kind.isin(KINDS), "unknown kind", table["kind"])
    sieve.reject(~where.isin(PLACES), "unknown where", table["where"])
    for column in ("unit", "name", "time"):
        sieve.reject(event & ~filled(table[column]), f"empty {column}", table[column])
    for column, most in _LONGEST_BYTES.items():
        cells = table[column]
        sieve.reject(np.asarray(pc.binary_length(cells).fill_null(0)) > most, f"{column} over {most} bytes", cells)
        if may_hold(cells, b"\x00\x1b"):
            sieve.reject(matches(cells, r"[\x00\x1b]"), f"control character in {column}", cells)
    time, end = sieve.period(vocabulary.timezone)
    end_ms = np.where(end.given, end.ms, time.ms)
    received = sieve.times(table["received"], vocabulary.timezone, end_ms)
    sieve.reject(end_ms < time.ms, "end before start", table["end"])
    sieve.reject(end_ms - time.ms > _LONGEST_DAYS * _DAY_MS, f"period over {_LONGEST_DAYS} days", table["end"])
    for column, ms in (("time", time.ms), ("received", received.ms)):
        sieve.reject(ms > _horizon_ms(ms[sieve.kept], table), f"{column} in the future", table[column])
    value, text, halved = _values(sieve, kind, name, time.ms, vocabulary.timezone, scale, missing)

    rows = event_table(
        time_ms=time.ms,
        end_ms=end_ms,
        received_ms=np.where(received.given, received.ms, end_ms),
        unit=unit,
        heat=_texts(as_keys(table["heat"])),
        kind=kind,
        name=name,
        where=where,
        value=value,
        text=_texts(text),
        id=_texts(as_keys(table["id"])),
        untimed=matches(table["untimed"], "(?i)^(true|yes|1)$"),
    )
    delivery = 0 if table.context.sent_ms is None else table.lines
    rows = rows.assign(stated=received.given, delivery=delivery, **table.tags)
    kept = rows if sieve.kept.all() else rows[sieve.kept].reset_index(drop=True)
    return Reading(kept, table.rows_read, by_reason(sieve.set_aside), halved=int((halved & sieve.kept).sum()))


def _horizon_ms(ms: Integers, table: Table) -> int:
    """The last time that is not a slip. The dates of a file may have been shifted, or simulated on into the future."""
    if (now_ms := table.context.now_ms) is None:
        return NEVER_MS
    if table.context.sent_ms is not None:
        return now_ms + _DAY_MS
    ahead_ms = np.sort(np.append(ms[ms > now_ms], now_ms))
    gaps = np.flatnonzero(np.diff(ahead_ms) > _LONGEST_DAYS * _DAY_MS)
    return int(ahead_ms[gaps[0]]) if len(gaps) and 2 * (len(ahead_ms) - 1) <= (ms > 0).sum() else NEVER_MS


def by_reason(entries: Sequence[SetAside]) -> tuple[SetAside, ...]:
    merged: dict[str, SetAside] = {}
    for entry in sorted(entries, key=lambda entry: entry.line):
        first = merged.get(entry.reason)
        merged[entry.reason] = replace(first, count=first.count + entry.count) if first else entry
    return tuple(merged.values())


def _values(
    sieve: Sieve,
    kind: pd.Categorical,
    name: pd.Categorical,
    time_ms: Integers,
    timezone: str,
    scale: Floats | None,
    missing: Floats | None,
) -> tuple[Floats, Cells, Mask]:
    cells = sieve.table["value"]
    setting = kind == "setting"
    numeric = ~kind.isin(["", "marker", "setting"])
    aim = setting & (name == "aim_time")
    # A grade such as 1.4310 only looks like a number.
    value = sieve.numbers(blank(cells, ~(numeric | setting) | aim | (setting & (name == "grade"))))
    if missing is not None:
        sieve.reject(np.any(value[:, None] == missing, axis=1), LISTED_AS_MISSING, cells)
    halved = _halve_limits(sieve.table, value, (kind == "measurement") & name.isin([*SPECIES.values()]))
    if scale is not None:
        factor, offset = _conversions(sieve, kind, name)
        value = scaled(value, scale * factor, offset)
    of_materials = [each for each in name.categories if _OF_MATERIAL.fullmatch(each)]
    assay = setting & name.isin([each for each in of_materials if not each.endswith(MATERIAL_SETTINGS)])
    numeric |= setting & name.isin([*NUMERIC_SETTINGS, *of_materials])

    sieve.reject((numeric | setting) & ~filled(cells), "empty value", cells)
    if (unread := numeric & np.isnan(value) & sieve.kept).any():
        sieve.reject(unread & matches(cells, "^[<>≤≥]"), "beyond the range of the instrument", cells)
    sieve.reject(assay & ((value < 0) | (value > 100)), "assay outside 0 to 100 %", cells)
    sieve.reject(numeric & np.isnan(value), "not a number", cells)
    sieve.reject(np.isinf(value), "not finite", cells)
    for each in ("input", "rate"):
        sieve.reject((kind == each) & (value < 0), f"negative {each}", cells)

    text = blank(cells, ~setting)
    if aim.any():
        aim_ms = sieve.times(blank(cells, ~aim), timezone, time_ms).ms
        far = aim & (np.abs(aim_ms - time_ms) > _LONGEST_DAYS * _DAY_MS)
        sieve.reject(far, f"aim time over {_LONGEST_DAYS} days away", cells)
        value[aim] = aim_ms[aim]
        text = pc.replace_with_mask(text, pa.array(aim), iso_cells(aim_ms[aim]))
    return value, text, halved


def _halve_limits(table: Table, value: Floats, analysis: Mask) -> Mask:
    """Puts half the limit into `value` for an analysis such as <0.005. Without one, an older sample would stand."""
    limit = np.full(len(value), np.nan)
    if (unread := analysis & np.isnan(value)).any():
        cells = blank(table["value"], ~(unread & matches(table["value"], "^[<≤]")))
        with suppress(Ambiguous):
            limit = parse_numbers(pc.replace_substring_regex(cells, r"^[<≤]=?\s*", ""), table.spelling)
    halved = limit > 0
    value[halved] = limit[halved] / 2
    return halved


def _conversions(sieve: Sieve, kind: pd.Categorical, name: pd.Categorical) -> tuple[Floats, Floats]:
    cells = sieve.table["given_in"]
    if not filled(cells).any():
        return np.ones(len(cells)), np.zeros(len(cells))
    codes, cases = pd.MultiIndex.from_arrays([_texts(cells), kind, name]).factorize()
    found = [conversion(*case) or (np.nan, 0) if case[0] and case[1] != "marker" else (1, 0) for case in cases]
    factor, offset = np.array(found, float)[codes].T
    sieve.reject(np.isnan(factor), "`given_in` does not fit the event", cells)
    return factor, offset


def labels(cells: Cells, known: Collection[str], vocabulary: Vocabulary) -> pd.Categorical:
    """Units, kinds or places."""
    codes, texts = distinct(cells)
    own = {fold(name) for name in known}
    return _merged(
        codes, _spelled(texts, known, {old: new for old, new in vocabulary.aliases.items() if fold(new) in own})
    )


def _names(cells: Cells, kind: pd.Categorical, vocabulary: Vocabulary) -> pd.Categorical:
    """That of an addition is a material, and that of a setting may be a material's element."""
    codes, texts = distinct(cells)
    # With 1 = "LF1", the material 1 stays what it is.
    others = {fold(name) for name in (*vocabulary.units, *KINDS, *PLACES)}
    aliases = {old: new for old, new in vocabulary.aliases.items() if fold(new) not in others}
    standard = _spelled(texts, STANDARD_NAMES, aliases)
    settings = [
        f"{_spelled([match[1]], vocabulary.materials, aliases)[0]}.{_OF_MATERIALS[fold(match[2])]}" if match else text
        for text, match in zip(standard, map(_OF_MATERIAL.fullmatch, standard), strict=True)
    ]
    codes = codes + len(texts) * np.select([kind == "addition", kind == "setting"], [1, 2])
    return _merged(codes, standard + _spelled(texts, vocabulary.materials, aliases) + settings)


def _spelled(texts: list[str], known: Collection[str], aliases: Mapping[str, str]) -> list[str]:
    if aliases:
        # "Al" = "aluminium" names a material, and leaves the element alone. So a known name gives way only to another.
        own = {fold(name) for name in known}
        aliases = {fold(old): new for old, new in aliases.items() if fold(old) not in own or fold(new) in own}
        texts = [aliases.get(re.sub(r"^(\d+)[.,]0+$", r"\1", fold(text)), text) for text in texts]
    return respell(texts, known)


def _merged(codes: Integers, texts: list[str]) -> pd.Categorical:
    merged, categories = pd.factorize(np.array(texts, object))
    return labelled(merged[codes], categories.tolist())


def _texts(cells: Cells) -> pd.Categorical:
    return labelled(*distinct(cells))
