"""Events gathered into heats, the same way whatever order they came in and however often."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Final, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fedtwin_twins.events import MINUTE_MS, NEVER_MS, concat_events

Indices = NDArray[np.int64]
Result = TypeVar("Result")

_MOST_GAPS: Final = 6  # A heat lasts at most so many times its longest gap: a number that sticks begins another.
LOOK_BACK_MS: Final = 10 * MINUTE_MS  # for the reading of a counter or a rate before a heat begins
STANDING_MARKS: Final = (".", "price")  # in the name of a setting that `is_standing`


@dataclass(frozen=True)
class Heats:
    """Heats in the order they began. Heat `i` has the rows `offsets[i]:offsets[i + 1]` of `events`, in time order."""

    events: pd.DataFrame
    offsets: Indices
    unit: NDArray[np.object_]
    heat: NDArray[np.object_]
    upstream: "Heats | None" = None  # for each heat, the same steel on the unit that fed it; maybe without events
    look_back: Callable[[], "Heats | None"] = lambda: None
    _remembered: dict[Any, Any] = field(default_factory=dict, init=False, repr=False, compare=False)

    def __len__(self) -> int:
        return len(self.unit)

    @cached_property
    def earlier(self) -> "Heats | None":
        """Of one live heat: the unit's last few before it. They are read only if a twin asks."""
        return self.look_back()

    @property
    def of_event(self) -> Indices:
        """The index of each event's heat."""
        return np.repeat(np.arange(len(self)), np.diff(self.offsets))

    @property
    def start_ms(self) -> Indices:
        """The time of each heat's first event that bears its number."""
        numbered = np.flatnonzero(self.events["heat"].array != "")
        return self.events["time_ms"].to_numpy()[numbered[np.searchsorted(numbered, self.offsets[:-1])]]

    def is_a(self, kind: str, name: str | None = None) -> NDArray[np.bool_]:
        """Which events are of this kind and, if one is given, of this name."""
        return _is_a(self.events, kind, name)

    def latest(self, kind: str, name: str) -> float | None:
        """The newest number of this name. For one heat, as `heat_at` gives it."""
        values = self.events["value"].to_numpy()[self.is_a(kind, name)]
        values = values[np.isfinite(values)]
        return float(values[-1]) if len(values) else None

    def one(self, index: int) -> "Heats":
        first, stop = self.offsets[index : index + 2]
        only = slice(index, index + 1)
        upstream = None if self.upstream is None else self.upstream.one(index)
        events, offsets = self.events.iloc[first:stop], np.array([0, stop - first])
        return Heats(events, offsets, self.unit[only], self.heat[only], upstream)

    def take(self, indices: Indices) -> "Heats":
        """These heats. An index of -1 gives one without events, unit or number."""
        counts = np.append(np.diff(self.offsets), 0)[indices]
        offsets = np.append(0, np.cumsum(counts))
        rows = np.arange(offsets[-1]) + np.repeat(self.offsets[indices] - offsets[:-1], counts)
        unit, heat = (np.append(names, "")[indices] for names in (self.unit, self.heat))
        upstream = None if self.upstream is None else self.upstream.take(indices)
        return Heats(self.events.take(rows).reset_index(drop=True), offsets, unit, heat, upstream)

    def remembered(self, work: Callable[..., Result], *given: Any) -> Result:
        """`work(self, *given)`, done once while the same objects are given: `earlier` lasts through a whole heat."""
        kept = self._remembered.get(work)
        if kept is None or any(one is not other for one, other in zip(kept[0], given, strict=True)):
            kept = self._remembered[work] = given, work(self, *given)
        return kept[1]


def gather_heats(events: pd.DataFrame, units: Sequence[str], longest_gap_ms: int) -> Heats:
    """The heats of these units. A number that comes back after `longest_gap_ms` of silence is a new heat."""
    unit, heat = (events[column].cat.codes.to_numpy() for column in ("unit", "heat"))
    time_ms = events["time_ms"].to_numpy()
    wanted, named = events["unit"].isin(units).to_numpy(), (events["heat"] != "").to_numpy()

    rows = np.flatnonzero(wanted & named)
    rows = rows[np.lexsort((time_ms[rows], heat[rows], unit[rows]))]
    begins = np.ones(len(rows), bool)
    begins[1:] = (np.diff(unit[rows]) != 0) | (np.diff(heat[rows]) != 0) | (np.diff(time_ms[rows]) > longest_gap_ms)
    age_ms = time_ms[rows] - time_ms[rows[begins]][np.cumsum(begins) - 1]
    begins[1:] |= np.diff(age_ms // _MOST_GAPS // max(longest_gap_ms, 1)) != 0
    firsts = rows[begins]
    unit_names, heat_names = (np.asarray(events[column].array[firsts], object) for column in ("unit", "heat"))
    by_start = np.lexsort((heat_names, unit_names, time_ms[firsts]))
    index = np.full(len(events), -1)
    index[rows] = np.argsort(by_start)[np.cumsum(begins) - 1]
    carried = [
        _assign_by_time(events, (events["unit"] == name).to_numpy(), index, longest_gap_ms)
        for name in (units if (wanted & ~named).any() else ())
    ]
    rows = np.flatnonzero(index >= 0)
    rows, index = np.hstack([[rows, index[rows]], *carried])
    if (standing := wanted & ~named).any() and (standing := standing & is_standing(events)).any():
        extra, of_heat = _standing(events, standing, unit_names[by_start], time_ms[firsts][by_start])
        rows, index = np.append(rows, len(events) + np.arange(len(extra))), np.append(index, of_heat)
        events = concat_events([events, extra])
        time_ms = events["time_ms"].to_numpy()

    # A row that comes again, later or without its heat number, is a repeat; the versions of a record are not.
    keyed = events["received_ms"].where(events["id"] != "", 0)
    content = pd.util.hash_pandas_object(events.assign(heat=0, received_ms=keyed), index=False).to_numpy()[rows]
    # The content decides ties, so that the order of arrival cannot.
    ties = (content, events["value"].to_numpy()[rows], events["received_ms"].to_numpy()[rows])
    order = np.lexsort((*ties, time_ms[rows], index))
    order = order[~pd.Index(content[order] + index[order].astype(np.uint64)).duplicated()]
    offsets = np.searchsorted(index[order], np.arange(len(firsts) + 1))
    ordered = events.take(rows[order]).reset_index(drop=True)
    return Heats(ordered, offsets, unit_names[by_start], heat_names[by_start])


def heat_at(events: pd.DataFrame, unit: str, heat: str, as_of_ms: int, longest_gap_ms: int) -> Heats | None:
    """The latest heat of this number, as it was known at `as_of_ms`."""
    known = (events["received_ms"].to_numpy() <= as_of_ms) & (as_of_ms < events["until_ms"].to_numpy())
    heats = gather_heats(events if known.all() else events[known], [unit], longest_gap_ms)
    found = np.flatnonzero(heats.heat == heat)
    return heats.one(int(found[-1])) if len(found) else None


def is_standing(events: pd.DataFrame) -> NDArray[np.bool_]:
    """A price, or a material's setting such as `SiMn.Mn`, holds until the next. Without a heat, for all later ones."""
    names = events["name"].cat
    dotted = np.array([any(mark in name for mark in STANDING_MARKS) for name in names.categories], bool)
    return np.asarray(_is_a(events, "setting") & np.take(dotted, names.codes))


def _standing(
    events: pd.DataFrame, among: NDArray[np.bool_], unit: NDArray[np.object_], start_ms: Indices
) -> tuple[pd.DataFrame, Indices]:
    """For each heat, the settings that stood when it began, dated to that moment; and the heat of each."""
    settings = events[among].sort_values(["time_ms", "received_ms", "value"])
    found = [np.zeros((2, 0), np.int64)]
    time_ms, received_ms = (settings[column].to_numpy() for column in ("time_ms", "received_ms"))
    for rows in map(np.asarray, settings.groupby(["unit", "name"], observed=True).indices.values()):
        heats = np.flatnonzero(unit == settings["unit"].iloc[rows[0]])
        # The newest one may arrive while the heat runs. Until then, the newest that had arrived holds.
        arrived_ms = np.minimum.accumulate(np.maximum(time_ms, received_ms)[rows][::-1])[::-1]
        for since_ms in (time_ms[rows], arrived_ms):
            last = np.searchsorted(since_ms, start_ms[heats], side="right") - 1
            found.append(np.array([rows[last], heats])[:, last >= 0])
    rows, heats = np.unique(np.hstack(found), axis=1)
    return settings.take(rows).assign(time_ms=start_ms[heats], end_ms=start_ms[heats]), heats


def _is_a(events: pd.DataFrame, kind: str, name: str | None = None) -> NDArray[np.bool_]:
    found = np.asarray(events["kind"].array == kind)
    return found if name is None else found & np.asarray(events["name"].array == name)


def _assign_by_time(events: pd.DataFrame, on_unit: NDArray[np.bool_], index: Indices, longest_gap_ms: int) -> Indices:
    """Give each event without a heat to the heat that the unit began last, unless that is over.

    Returns the rows and heats of the counters' and rates' last readings before each heat, which it needs as well.
    """
    time_ms = events["time_ms"].to_numpy()
    loose, placed = np.flatnonzero(on_unit & (index < 0)), on_unit & (index >= 0)

    def earliest_ms(among: NDArray[np.bool_]) -> Indices:
        found = np.full(index.max() + 1, NEVER_MS)
        np.minimum.at(found, index[placed & among], time_ms[placed & among])
        return found

    carried = [np.zeros((2, 0), np.int64)]
    if not placed.any():
        return carried[0]
    # A grade or an aim may be sent while the heat before is still on the unit.
    start_ms, end_ms = earliest_ms(~_is_a(events, "setting")), earliest_ms(_is_a(events, "marker", "end"))
    order = np.argsort(start_ms, kind="stable")
    owner = order[np.searchsorted(start_ms[order], time_ms[loose], side="right") - 1]
    age_ms = time_ms[loose] - start_ms[owner]
    inside = (age_ms >= 0) & (age_ms <= longest_gap_ms) & (time_ms[loose] <= end_ms[owner])
    index[loose[inside]] = owner[inside]

    signals = (
        events.iloc[loose].assign(row=loose).query("kind in ('counter', 'rate')").sort_values(["time_ms", "value"])
    )
    for _, signal in signals.groupby(["kind", "name"], observed=True):
        before = np.searchsorted(signal["time_ms"], start_ms) - 1
        rows = signal["row"].to_numpy()[before]
        recent = (before >= 0) & (start_ms - time_ms[rows] <= LOOK_BACK_MS)
        carried.append(np.array([rows[recent], np.flatnonzero(recent)]))
    return np.hstack(carried)
