"""Which heat a unit's screen shows.

The heat that began last, as a rule. While none is running, an old heat that has just arrived takes its place.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final, Literal

import numpy as np
import pandas as pd

from fedtwin_twins.events import HOUR_MS, MINUTE_MS
from fedtwin_twins.heats import Heats, heat_at

SILENT_MS: Final = 90 * MINUTE_MS
SKEW_MS: Final = MINUTE_MS  # how far a source's clock may run ahead of ours
_OLD_MS: Final = 8 * HOUR_MS  # News of a younger heat, such as a late analysis, is routine and moves nothing.


@dataclass(frozen=True)
class Sighting:
    """A heat that has begun."""

    name: str
    heat: Heats
    status: Literal["running", "ended", "silent"]
    start_ms: int
    as_of_ms: int  # now if it is running, and else its last event


@dataclass(frozen=True)
class Focus:
    latest: Sighting | None = None
    visitor: Sighting | None = None

    @property
    def shown(self) -> Sighting | None:
        return self.visitor or self.latest


def sight(events: pd.DataFrame, unit: str, name: str, now_ms: int, longest_gap_ms: int) -> Sighting | None:
    due = events["time_ms"].to_numpy() <= now_ms + SKEW_MS
    heat = heat_at(events if due.all() else events[due], unit, name, now_ms, longest_gap_ms)
    # A grade or an aim may be sent long before the ladle comes, and is no sign of life.
    if heat is None or not (happened := ~heat.is_a("setting")).any():
        return None
    time_ms, received_ms = (heat.events[column].to_numpy()[happened] for column in ("time_ms", "received_ms"))
    ended = heat.is_a("marker", "end").any()
    if not ended and now_ms - time_ms[-1] <= SILENT_MS:
        return Sighting(name, heat, "running", int(time_ms[0]), now_ms)
    last_ms = np.clip(received_ms, time_ms, time_ms + SILENT_MS).max()
    return Sighting(name, heat, "ended" if ended else "silent", int(time_ms[0]), int(last_ms))


def refocus(before: Focus, seen: Sequence[Sighting], arrived: Sequence[str], now_ms: int) -> Focus:
    """`seen` holds all heats that may matter, and `arrived` names those with new events, the newest first."""
    by_name = {sighting.name: sighting for sighting in seen}
    latest = max(seen, key=lambda sighting: (sighting.start_ms, sighting.name), default=None)
    if latest is None or latest.status == "running":
        return Focus(latest)
    for sighting in (by_name[name] for name in arrived if name in by_name):
        if sighting is latest:
            return Focus(latest)
        if now_ms - sighting.as_of_ms > _OLD_MS:
            return Focus(latest, sighting)
    return Focus(latest, by_name.get(before.visitor.name) if before.visitor else None)
