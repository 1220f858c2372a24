"""Summarise the readings of an arc furnace's last few heats: their usual levels, and how much they varied.

Where a heat's electricity has no times, the balance can say little. The levels to which the melters took the last
heats are then the best guide to this one.

A heat's *position* is its number in the sequence of its unit's heats. The functions here look back from each
`at_position`, and use only the readings that had arrived by the times `at_ms`.
"""

from dataclasses import replace
from typing import Final

import numpy as np

from fedtwin_twins.contract import Floats
from fedtwin_twins.eaf import array_layout as at
from fedtwin_twins.eaf import event_arrays as events
from fedtwin_twins.eaf.event_arrays import EafEvents
from fedtwin_twins.eaf.integrator import Rows
from fedtwin_twins.events import NEVER_MS
from fedtwin_twins.heats import Heats, Indices
from fedtwin_twins.learning.recent_heat_means import RecentHeatAverage, heat_positions

MEMORY: Final = RecentHeatAverage(heats=16, half_life_heats=5.0)
_PRIOR_HEATS: Final = 1.0  # Against the recent heats, the fitted levels count as this many heats.
_LARGEST_STEP_K: Final = 80.0  # A larger change between two dips counts as this much.
# One odd heat counts as at most this far from the others: in K for dips, and in the logarithm for oxygen.
_LARGEST_DEVIATION: Final = {events.DIP: 30.0, events.OXYGEN: 0.5}


def recent_levels(heats: Heats, log: EafEvents, at_position: Indices, at_ms: Indices) -> Floats:
    """Return the recent levels of the readings, as a row of eight cells for each position.

    The cells are four pairs: for first dips, later dips, first oxygen readings and later ones. Each pair is the level,
    in °C or as the logarithm of ppm, and a weight from 0 to 1 that grows with the number of heats behind it.
    """
    time_ms, of_event, position, columns = heats.events["time_ms"].to_numpy(), heats.of_event, heat_positions(heats), []
    for role, within in _LARGEST_DEVIATION.items():
        rows = np.flatnonzero((log.role == role) & (log.until_ms == NEVER_MS))
        heat = of_event[rows]
        first = time_ms[rows] == time_ms[rows][np.searchsorted(heat, heat)]
        value = log.value[rows] if role == events.DIP else np.log(log.value[rows])
        for chosen in (first, ~first):
            known = value[chosen], position[heat[chosen]], log.received_ms[rows[chosen]]
            level, weight = MEMORY.weighted_mean(*known, at_position, at_ms, within)
            columns += [level, weight / (weight + _PRIOR_HEATS)]
    return np.column_stack(columns)


def recent_steps_k(heats: Heats, log: EafEvents, at_position: Indices, at_ms: Indices) -> Floats:
    """Return two mean changes between recent dips for each position, in K, or NaN where there are too few.

    The first is from one heat's first dip to the next heat's. The second is from dip to dip within a heat.
    """
    rows = np.flatnonzero((log.role == events.DIP) & (log.until_ms == NEVER_MS))
    position, columns = heat_positions(heats)[heats.of_event[rows]], []
    for among, heats_apart in ((np.unique(position, return_index=True)[1], 1), (np.arange(len(rows)), 0)):
        dips, dip_position = rows[among], position[among]
        step_k = np.where(
            np.diff(dip_position) == heats_apart, np.minimum(np.abs(np.diff(log.value[dips])), _LARGEST_STEP_K), np.nan
        )
        received_ms = np.maximum(log.received_ms[dips[:-1]], log.received_ms[dips[1:]])
        # A step from the heat before the oldest is one that a live heat cannot see.
        memory = replace(MEMORY, heats=MEMORY.heats - heats_apart)
        mean_k, weight = memory.weighted_mean(step_k, dip_position[1:], received_ms, at_position, at_ms)
        columns.append(np.where(weight > _PRIOR_HEATS, mean_k, np.nan))
    return np.column_stack(columns)


def write_recent_levels(rows: Rows, cells: Floats) -> None:
    """Write one heat's recent levels into the `FIRST_DIP` rows of its schedule."""
    rows[rows[:, at.ACTION] == at.FIRST_DIP, at.RECENT_LEVELS : at.RECENT_LEVELS + len(cells)] = cells
