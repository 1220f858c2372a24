"""Where the melters took the last few heats. With no timed electricity, that is the best guide to this one."""

from dataclasses import replace
from typing import Final

import numpy as np

from fedtwin_twins.contract import Floats
from fedtwin_twins.eaf import layout as at
from fedtwin_twins.eaf import log as events
from fedtwin_twins.eaf.kernel import Rows
from fedtwin_twins.eaf.log import Log
from fedtwin_twins.events import NEVER_MS
from fedtwin_twins.heats import Heats, Indices
from fedtwin_twins.learning.drift import Memory, places

MEMORY: Final = Memory(heats=16, half_life_heats=5.0)
_DOUBT_HEATS: Final = 1.0  # the fitted levels count as this many heats
_LARGEST_STEP_K: Final = 80.0
_WITHIN: Final = {events.DIP: 30.0, events.OXYGEN: 0.5}  # K and a logarithm: no one odd heat counts for more


def habits(heats: Heats, log: Log, at_place: Indices, at_ms: Indices) -> Floats:
    """For each place, a `FIRST_DIP` row's cells: the level and its share for first and later dips, then for oxygen."""
    time_ms, of_event, place, found = heats.events["time_ms"].to_numpy(), heats.of_event, places(heats), []
    for role, within in _WITHIN.items():
        rows = np.flatnonzero((log.role == role) & (log.until_ms == NEVER_MS))
        heat = of_event[rows]
        first = time_ms[rows] == time_ms[rows][np.searchsorted(heat, heat)]
        value = log.value[rows] if role == events.DIP else np.log(log.value[rows])
        for chosen in (first, ~first):
            known = value[chosen], place[heat[chosen]], log.received_ms[rows[chosen]]
            level, weight = MEMORY.recall(*known, at_place, at_ms, within)
            found += [level, weight / (weight + _DOUBT_HEATS)]
    return np.column_stack(found)


def recent_steps_k(heats: Heats, log: Log, at_place: Indices, at_ms: Indices) -> Floats:
    """For each place, how much dips changed of late, or NaN: from one heat's first to the next's, and within a heat."""
    rows = np.flatnonzero((log.role == events.DIP) & (log.until_ms == NEVER_MS))
    place, found = places(heats)[heats.of_event[rows]], []
    for among, apart in ((np.unique(place, return_index=True)[1], 1), (np.arange(len(rows)), 0)):
        dips, at = rows[among], place[among]
        step_k = np.where(np.diff(at) == apart, np.minimum(np.abs(np.diff(log.value[dips])), _LARGEST_STEP_K), np.nan)
        received_ms = np.maximum(log.received_ms[dips[:-1]], log.received_ms[dips[1:]])
        # A step from the heat before the oldest is one that a live heat cannot see.
        memory = replace(MEMORY, heats=MEMORY.heats - apart)
        mean_k, weight = memory.recall(step_k, at[1:], received_ms, at_place, at_ms)
        found.append(np.where(weight > _DOUBT_HEATS, mean_k, np.nan))
    return np.column_stack(found)


def fill_in(rows: Rows, cells: Floats) -> None:
    rows[rows[:, at.ACTION] == at.FIRST_DIP, at.HABITS : at.HABITS + len(cells)] = cells
