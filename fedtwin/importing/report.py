"""What an import tells of the data."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any, Final, cast

import numpy as np
import pandas as pd

from fedtwin.clock import utc_text
from fedtwin.config import PlantConfig
from fedtwin_connectors.cells import Floats
from fedtwin_connectors.names import BATCH_NAMES, STANDARD_NAMES
from fedtwin_connectors.native import native_rows
from fedtwin_connectors.tables import SetAside

_READ_NAMES: Final = (*STANDARD_NAMES, *BATCH_NAMES)
_NAMED_KINDS: Final = ("input", "counter", "rate", "measurement")
_SHOWN: Final = 12  # events of each source


@dataclass(frozen=True)
class SourceReport:
    name: str
    rows_read: int
    new: int  # events, of which a row may hold several
    repeats: int
    set_aside: tuple[SetAside, ...]
    unused_columns: tuple[str, ...]  # of a native file
    halved: int  # analyses such as <0.005, which count as half their limit


@dataclass(frozen=True)
class Signal:
    """The events of one kind and name. A wrong unit or a sentinel shows in their range."""

    kind: str
    name: str
    count: int
    lowest: float | None
    mean: float | None
    highest: float | None


@dataclass(frozen=True)
class ImportReport:
    """What was read this time, repeats included."""

    sources: tuple[SourceReport, ...]
    replaced_records: int  # by a later version with the same id, or withdrawn
    heats: int
    unpadded_heats: tuple[tuple[str, str], ...]  # pairs that differ only in leading zeros, and count as two
    grouped_heats: tuple[tuple[str, str], ...]  # the same for a thousands separator, as in 264.001
    first_time: str | None  # ISO 8601
    last_time: str | None
    unlisted_materials: tuple[str, ...]
    unknown_units: tuple[str, ...]
    unknown_names: tuple[str, ...]  # of inputs, counters, rates and measurements
    removed: int  # events that an earlier mapping had made
    stale: dict[str, int]  # by source, the events of an earlier mapping whose rows it no longer has
    equal_additions: int  # the same weight of a material at the same time under another id; both count
    signals: tuple[Signal, ...]
    dry_run: bool
    first_events: tuple[dict[str, Any], ...]  # of a dry run: some rows of the event table from each source


class Tally:
    """Takes the rows piece by piece."""

    def __init__(self, dry_run: bool) -> None:
        self._dry_run = dry_run
        self._heats: set[str] = set()
        self._units: set[str] = set()
        self._signals: dict[tuple[str, str], Floats] = {}  # events, numbers, their sum, the lowest, the highest
        self._times_ms: list[int] = []
        self._first: dict[str, pd.DataFrame] = {}
        self._equal_additions = 0

    def add(self, source: str, rows: pd.DataFrame) -> None:
        if not (events := rows["kind"].array != "").all():
            rows = rows[events]
        if rows.empty:
            return
        self._heats.update(rows["heat"].unique().tolist())
        self._units.update(rows["unit"].unique().tolist())
        self._times_ms += [int(rows["time_ms"].min()), int(rows["end_ms"].max())]
        if self._dry_run and source not in self._first:
            self._first[source] = rows.nsmallest(_SHOWN, "time_ms")
        values = rows["value"].to_numpy()
        kind, name = (cast(pd.Categorical, rows[key].array) for key in ("kind", "name"))
        signal = name.codes.astype(np.int64) * len(kind.categories) + kind.codes
        order = np.argsort(signal, kind="stable")
        for own in np.split(order, np.flatnonzero(np.diff(signal[order])) + 1):
            numbers = values[own][np.isfinite(values[own])]
            found = self._signals.setdefault((kind[own[0]], name[own[0]]), np.array([0, 0, 0, np.inf, -np.inf]))
            found[:3] += len(own), len(numbers), numbers.sum()
            found[3:] = numbers.min(initial=found[3]), numbers.max(initial=found[4])
        if (keyed := (rows["kind"] == "addition") & (rows["id"] != "") & (values != 0)).any():
            dose = ["unit", "heat", "time_ms", "name", "value"]
            self._equal_additions += int(rows[keyed].drop_duplicates([*dose, "id"]).duplicated(dose).sum())

    def report(
        self, config: PlantConfig, sources: tuple[SourceReport, ...], replaced: int, removed: int, stale: dict[str, int]
    ) -> ImportReport:
        signals, times = [], self._times_ms
        for (kind, name), found in sorted(self._signals.items()):
            events, numbers, total, lowest, highest = found.tolist()
            known = (lowest, total / numbers, highest) if numbers else (None, None, None)
            signals.append(Signal(kind, name, int(events), *known))
        return ImportReport(
            sources,
            replaced_records=replaced,
            heats=len(self._heats - {""}),
            unpadded_heats=self._twice(r"^0+"),
            grouped_heats=self._twice(r"(?<=\d)[.,'\s](?=\d{3}(?!\d))"),
            first_time=utc_text(min(times)) if times else None,
            last_time=utc_text(max(times)) if times else None,
            unlisted_materials=_others((each.name for each in signals if each.kind == "addition"), config.materials),
            unknown_units=_others(self._units, config.units),
            unknown_names=_others((each.name for each in signals if each.kind in _NAMED_KINDS), _READ_NAMES),
            removed=removed,
            stale=stale,
            equal_additions=self._equal_additions,
            signals=tuple(signals),
            dry_run=self._dry_run,
            first_events=tuple(row for rows in self._first.values() for row in native_rows(rows)),
        )

    def _twice(self, extra: str) -> tuple[tuple[str, str], ...]:
        """The pairs of heat numbers that differ only by this."""
        pairs = ((re.sub(extra, "", heat), heat) for heat in self._heats)
        return tuple(sorted((short, heat) for short, heat in pairs if short != heat and short and short in self._heats))


def _others(names: Iterable[str], known: Collection[str]) -> tuple[str, ...]:
    return tuple(sorted(set(names) - set(known)))
