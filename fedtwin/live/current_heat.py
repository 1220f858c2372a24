"""Decide whether a heat is running, and which heat a unit's screen shows.

As a rule, the screen shows the heat that began last. While no heat is running, an old heat that has just been sent or
imported takes its place, so that whoever sent it can look at it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final, Literal

import numpy as np
import pandas as pd

from fedtwin_twins.events import HOUR_MS, MINUTE_MS
from fedtwin_twins.heats import Heats, heat_at

SILENT_AFTER_MS: Final = 90 * MINUTE_MS  # A heat that has had no event for this long is taken to be over.
CLOCK_SKEW_MS: Final = MINUTE_MS  # how far a source's clock may run ahead of ours
_OLD_HEAT_MS: Final = 8 * HOUR_MS  # New events of a younger heat, such as a late analysis, do not change the screen.


@dataclass(frozen=True)
class HeatSnapshot:
    """A heat that has begun, with the events and the status that it has at one moment."""

    name: str  # the heat's number
    heat: Heats  # this one heat, with its events
    status: Literal["running", "ended", "silent"]
    start_ms: int
    as_of_ms: int  # the present time for a running heat, and otherwise the time when its last event became known


@dataclass(frozen=True)
class HeatSelection:
    """The heats between which a unit's screen chooses."""

    latest: HeatSnapshot | None = None  # the heat that began last
    old_arrival: HeatSnapshot | None = None  # an old heat that has just been sent or imported

    @property
    def shown(self) -> HeatSnapshot | None:
        """Return the heat on screen: the old heat that has just arrived, if there is one, or else the latest."""
        return self.old_arrival or self.latest


def heat_snapshot(events: pd.DataFrame, unit: str, name: str, now_ms: int, longest_gap_ms: int) -> HeatSnapshot | None:
    """Return the latest heat with the number `name` as it is known at `now_ms`, or None if it has not begun.

    Events that lie more than `longest_gap_ms` apart belong to different heats with the same number.
    """
    is_due = events["time_ms"].to_numpy() <= now_ms + CLOCK_SKEW_MS
    heat = heat_at(events if is_due.all() else events[is_due], unit, name, now_ms, longest_gap_ms)
    # A grade or an aim may be sent long before the ladle comes, so settings do not begin a heat.
    if heat is None or not (not_setting := ~heat.is_a("setting")).any():
        return None
    time_ms, received_ms = (heat.events[column].to_numpy()[not_setting] for column in ("time_ms", "received_ms"))
    ended = heat.is_a("marker", "end").any()
    if not ended and now_ms - time_ms[-1] <= SILENT_AFTER_MS:
        return HeatSnapshot(name, heat, "running", int(time_ms[0]), now_ms)
    last_ms = np.clip(received_ms, time_ms, time_ms + SILENT_AFTER_MS).max()
    return HeatSnapshot(name, heat, "ended" if ended else "silent", int(time_ms[0]), int(last_ms))


def select_heat(
    before: HeatSelection, snapshots: Sequence[HeatSnapshot], arrived: Sequence[str], now_ms: int
) -> HeatSelection:
    """Return which heat the screen shows next, given what it showed before.

    `snapshots` holds all heats that may matter, and `arrived` names those with new events, the newest first.
    """
    by_name = {snapshot.name: snapshot for snapshot in snapshots}
    latest = max(snapshots, key=lambda snapshot: (snapshot.start_ms, snapshot.name), default=None)
    if latest is None or latest.status == "running":
        return HeatSelection(latest)
    for snapshot in (by_name[name] for name in arrived if name in by_name):
        if snapshot is latest:
            return HeatSelection(latest)
        if now_ms - snapshot.as_of_ms > _OLD_HEAT_MS:
            return HeatSelection(latest, snapshot)
    return HeatSelection(latest, by_name.get(before.old_arrival.name) if before.old_arrival else None)
