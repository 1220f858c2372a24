"""A heat's context from the store. It seldom changes while the heat runs, so it is read and gathered once."""

from bisect import bisect_right
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from sqlalchemy import ColumnElement, select, tuple_

from fedtwin.plant import Plant
from fedtwin.store import Store
from fedtwin.store.schema import heats
from fedtwin_twins.context import feeding_units, heats_before, known_at, with_upstream
from fedtwin_twins.contract import Twin
from fedtwin_twins.events import concat_events
from fedtwin_twins.heats import Heats, gather_heats


class _Use(NamedTuple):
    """Of a heat number. `changed` makes a cached reading out of date."""

    unit: str
    heat: str
    start_ms: int
    changed: int


_Uses = tuple[_Use, ...]


def with_context(plant: Plant, twin: Twin, heat: Heats, as_of_ms: int) -> Heats:
    """One heat, with the `earlier` and `upstream` that the twin asks for, as they were known then."""
    store, gap_ms, feeding = plant.store, twin.longest_gap_ms, feeding_units(twin, plant.config)
    unit, name, start_ms = heat.unit[0], heat.heat[0], int(heat.start_ms[0])

    def fed(names: list[str], first_ms: int) -> _Uses:
        near = heats.c.start_ms.between(first_ms - gap_ms, start_ms + gap_ms)
        return _uses(store, heats.c.unit.in_(feeding), heats.c.heat.in_(names), near) if feeding else ()

    def look_back() -> Heats | None:
        before = heats.c.start_ms <= start_ms, tuple_(heats.c.start_ms, heats.c.heat) < (start_ms, name)
        itself = (heats.c.heat == name) & (heats.c.start_ms > start_ms - gap_ms)
        if not (uses := _uses(store, heats.c.unit == unit, *before, ~itself, most=heats_before(twin))):
            return None
        sources = fed([use.heat for use in uses], uses[0].start_ms)
        known_ms = _last_news_ms(store, uses + sources, as_of_ms)
        return _earlier(store, uses, sources if feeding else None, known_ms, gap_ms) or None

    if feeding:
        sources = fed([name], start_ms)
        upstream = _gathered(store, sources, _last_news_ms(store, sources, as_of_ms), gap_ms)
        heat = heat.remembered(with_upstream, upstream, gap_ms)
    return replace(heat, look_back=look_back)


def _uses(store: Store, *conditions: ColumnElement[bool], most: int | None = None) -> _Uses:
    query = select(*heats.c[_Use._fields]).where(heats.c.heat != "", *conditions)
    with store.engine.connect() as connection:
        rows = connection.execute(query.order_by(heats.c.start_ms.desc(), heats.c.heat.desc()).limit(most)).all()
    return tuple(_Use(*row) for row in reversed(rows))


@lru_cache(maxsize=128)
def _events(store: Store, use: _Use) -> pd.DataFrame:
    return store.heat_events(use.unit, use.heat)


@lru_cache(maxsize=16)
def _news_ms(store: Store, uses: _Uses) -> list[int]:
    times = [_events(store, use)[column].to_numpy() for use in uses for column in ("received_ms", "until_ms")]
    return np.unique(np.concatenate([[-(2**62)], *times])).tolist()  # type: ignore[no-any-return]


def _last_news_ms(store: Store, uses: _Uses, as_of_ms: int) -> int:
    times_ms = _news_ms(store, uses)
    return times_ms[bisect_right(times_ms, as_of_ms) - 1]


@lru_cache(maxsize=16)
def _gathered(store: Store, uses: _Uses, as_of_ms: int, gap_ms: int) -> Heats:
    events = concat_events([_events(store, use) for use in uses])
    found = gather_heats(known_at(events, as_of_ms), sorted({use.unit for use in uses}), gap_ms)
    # A number's events hold its other uses too.
    places = zip(found.unit, found.heat, found.start_ms, strict=True)
    wanted = [
        any((u.unit, u.heat) == (unit, name) and 0 <= ms - u.start_ms <= gap_ms for u in uses)
        for unit, name, ms in places
    ]
    return found.take(np.flatnonzero(wanted))


@lru_cache(maxsize=16)
def _earlier(store: Store, uses: _Uses, sources: _Uses | None, as_of_ms: int, gap_ms: int) -> Heats:
    found = _gathered(store, uses, as_of_ms, gap_ms)
    return found if sources is None else with_upstream(found, _gathered(store, sources, as_of_ms, gap_ms), gap_ms)
