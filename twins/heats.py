"""Events gathered into heats, the same way whatever order they came in and however often."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from twins.events import NEVER_MS

Indices = NDArray[np.int64]


@dataclass(frozen=True)
class Heats:
    """Heats in the order they began. Heat `i` has the rows `offsets[i]:offsets[i + 1]` of `events`, in time order."""

    events: pd.DataFrame
    offsets: Indices
    unit: NDArray[np.object_]
    heat: NDArray[np.object_]

    def __len__(self) -> int:
        return len(self.unit)

    @property
    def of_event(self) -> Indices:
        """The index of each event's heat."""
        return np.repeat(np.arange(len(self)), np.diff(self.offsets))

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
        return Heats(self.events.iloc[first:stop], np.array([0, stop - first]), self.unit[only], self.heat[only])


def gather_heats(events: pd.DataFrame, units: Sequence[str], longest_gap_ms: int) -> Heats:
    """The heats of these units. A number that comes back after `longest_gap_ms` of silence is a new heat."""
    unit, heat = (events[column].cat.codes.to_numpy() for column in ("unit", "heat"))
    time_ms = events["time_ms"].to_numpy()
    wanted, named = events["unit"].isin(units).to_numpy(), (events["heat"] != "").to_numpy()

    rows = np.flatnonzero(wanted & named)
    rows = rows[np.lexsort((time_ms[rows], heat[rows], unit[rows]))]
    begins = np.ones(len(rows), bool)
    begins[1:] = (np.diff(unit[rows]) != 0) | (np.diff(heat[rows]) != 0) | (np.diff(time_ms[rows]) > longest_gap_ms)
    firsts = rows[begins]
    unit_names, heat_names = (events[column].iloc[firsts].to_numpy(object) for column in ("unit", "heat"))
    by_start = np.lexsort((heat_names, unit_names, time_ms[firsts]))
    index = np.full(len(events), -1)
    index[rows] = np.argsort(by_start)[np.cumsum(begins) - 1]
    for name in units if (wanted & ~named).any() else ():
        _assign_by_time(events, (events["unit"] == name).to_numpy(), index, longest_gap_ms)

    # The content decides ties, so that the order of arrival cannot.
    content = pd.util.hash_pandas_object(events, index=False).to_numpy()
    rows = np.flatnonzero(index >= 0)
    rows = rows[np.lexsort((content[rows], events["value"].to_numpy()[rows], time_ms[rows], index[rows]))]
    fresh = np.ones(len(rows), bool)
    fresh[1:] = content[rows[1:]] != content[rows[:-1]]
    rows = rows[fresh]
    offsets = np.searchsorted(index[rows], np.arange(len(firsts) + 1))
    return Heats(events.take(rows).reset_index(drop=True), offsets, unit_names[by_start], heat_names[by_start])


def heat_at(events: pd.DataFrame, unit: str, heat: str, as_of_ms: int, longest_gap_ms: int) -> Heats | None:
    """The latest heat of this number, as it was known at `as_of_ms`."""
    known = (events["received_ms"].to_numpy() <= as_of_ms) & (as_of_ms < events["until_ms"].to_numpy())
    heats = gather_heats(events[known], [unit], longest_gap_ms)
    found = np.flatnonzero(heats.heat == heat)
    return heats.one(int(found[-1])) if len(found) else None


def _is_a(events: pd.DataFrame, kind: str, name: str | None = None) -> NDArray[np.bool_]:
    found = np.asarray(events["kind"].array == kind)
    return found if name is None else found & np.asarray(events["name"].array == name)


def _assign_by_time(events: pd.DataFrame, on_unit: NDArray[np.bool_], index: Indices, longest_gap_ms: int) -> None:
    """Give each event without a heat to the heat that the unit began last, unless that is over."""
    time_ms = events["time_ms"].to_numpy()
    loose, placed = np.flatnonzero(on_unit & (index < 0)), on_unit & (index >= 0)

    def earliest_ms(among: NDArray[np.bool_]) -> Indices:
        found = np.full(index.max() + 1, NEVER_MS)
        np.minimum.at(found, index[placed & among], time_ms[placed & among])
        return found

    if not placed.any():
        return
    # A grade or an aim may be sent while the heat before is still on the unit.
    start_ms, end_ms = earliest_ms(~_is_a(events, "setting")), earliest_ms(_is_a(events, "marker", "end"))
    order = np.argsort(start_ms, kind="stable")
    owner = order[np.searchsorted(start_ms[order], time_ms[loose], side="right") - 1]
    age_ms = time_ms[loose] - start_ms[owner]
    inside = (age_ms >= 0) & (age_ms <= longest_gap_ms) & (time_ms[loose] <= end_ms[owner])
    index[loose[inside]] = owner[inside]
