"""The heats that a unit's screen may show, each read and gathered only when it has changed."""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from sqlalchemy import select

from fedtwin.live.current_heat import SILENT_MS, SKEW_MS, Sighting, sight
from fedtwin.store import Store
from fedtwin.store.heats import changed_since
from fedtwin.store.schema import heats
from fedtwin_twins.events import NEVER_MS


class _Kept(NamedTuple):
    sighting: Sighting | None
    position: int
    times_ms: range  # The clock alone changes nothing within these.


class Sightings:
    """Twins of one unit and one longest gap share them."""

    def __init__(self, store: Store, unit: str, gap_ms: int) -> None:
        self._store, self._unit, self._gap_ms = store, unit, gap_ms
        self._kept: dict[str, _Kept] = {}
        self._position = self._news = 0

    def of(self, likely: Collection[str], others: Collection[str], now_ms: int) -> list[Sighting]:
        """A price or a set-point marks no heat as changed, so those `likely` to be shown are read after any news."""
        since, kept = self._position, self._kept
        position, units = self._store.units_since(since)
        if not units.isdisjoint(("", self._unit)):
            self._news = position
            if kept.keys() - likely:
                query = select(heats.c.heat).where(changed_since(self._unit, since))
                with self._store.engine.connect() as connection:
                    changed = set(connection.scalars(query))
            else:
                changed = set(kept)
            kept = self._kept = {name: each for name, each in kept.items() if name not in changed}
        self._position, found = position, {}
        for name in {*likely, *others}:
            old = kept.get(name)
            current = old and now_ms in old.times_ms and (old.position >= self._news or name not in likely)
            found[name] = old if old and current else self._read(name, now_ms)
        self._kept = found
        seen = [each.sighting for each in found.values() if each.sighting]
        return [replace(each, as_of_ms=now_ms) if each.status == "running" else each for each in seen]

    def _read(self, name: str, now_ms: int) -> _Kept:
        events = self._store.heat_events(self._unit, name)
        time_ms, received_ms, until_ms = (events[each].to_numpy() for each in ("time_ms", "received_ms", "until_ms"))
        turns_ms = np.concatenate([received_ms, until_ms, time_ms - SKEW_MS, time_ms + SILENT_MS + 1])
        lasts = range(now_ms, int(turns_ms.min(initial=NEVER_MS, where=turns_ms > now_ms)))
        return _Kept(sight(events, self._unit, name, now_ms, self._gap_ms), self._position, lasts)
