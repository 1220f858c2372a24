"""Which of its two moments a local time means, in the hour that comes twice as daylight saving ends."""

from typing import Final

import numpy as np
import pandas as pd

from fedtwin_connectors.cells import Integers, Mask, as_keys, distinct
from fedtwin_connectors.tables import Table
from fedtwin_connectors.times import Times
from fedtwin_twins.events import HOUR_MS, MINUTE_MS

OPEN, FIRST, SECOND = -1, 0, 1
_SKEW_MS: Final = 5 * MINUTE_MS  # between two clocks, or two rows that are written out of turn
_MOST_DISORDER: Final = 0.02
_LAST_LINES: Final = 1000


def passes(times: Times, table: Table, not_before_ms: Integers | None, not_after_ms: Integers | None) -> Integers:
    """FIRST or SECOND for each row, or OPEN where nothing tells. A time that follows another has `not_before_ms`."""
    twice, context = times.later_ms > times.ms, table.context
    found = np.where(twice, OPEN, FIRST)

    def settle(verdict: Integers) -> None:
        np.copyto(found, verdict, where=found == OPEN)

    if not_after_ms is not None:
        settle(np.where(times.later_ms > not_after_ms, FIRST, OPEN))
    if not_before_ms is not None:
        settle(np.where(times.ms < not_before_ms, SECOND, OPEN))
    if context.sent_ms is not None:  # A message must mean the same in any batch, so its neighbours tell nothing.
        age_ms = context.sent_ms[table.lines - 1] + _SKEW_MS - times.ms
        settle(np.where((age_ms >= 0) & (age_ms < 2 * HOUR_MS), age_ms >= times.later_ms - times.ms, OPEN))
    else:
        context.ends_in_repeated_hour |= bool(table.lines[twice].max() > table.lines.max() - _LAST_LINES)
        unit, heat, kind, name = (distinct(as_keys(table[key]))[0] for key in ("unit", "heat", "kind", "name"))
        event = table.tags.get("event", np.zeros(len(table), np.int64))
        for series in ([event, unit], [event, unit, kind, name]):
            settle(_by_sequence(times, series))
        if context.now_ms is not None:
            settle(np.where((times.ms <= context.now_ms) & (times.later_ms > context.now_ms + _SKEW_MS), FIRST, OPEN))
        if not_before_ms is None:
            settle(_by_heat(times, found, unit, heat))
    if not_before_ms is not None:
        settle(np.full(len(found), FIRST))
    return found


def _by_sequence(times: Times, series: list[Integers]) -> Integers:
    """In rows that are otherwise in order, oldest or newest first, the clock jumps back once."""
    found = np.full(len(times.ms), OPEN)
    for indices in pd.Series(found).groupby(series).indices.values():
        rows = np.asarray(indices)[times.ms[indices] > 0]
        ms, twice = times.ms[rows], (times.later_ms > times.ms)[rows]
        if not twice.any():
            continue
        step_ms = np.diff(ms)
        within = twice[1:] & twice[:-1] & (np.abs(step_ms) < HOUR_MS)
        rising = (np.sign(step_ms[~within]).sum() or np.sign(step_ms).sum()) >= 0
        back = step_ms < -_SKEW_MS if rising else step_ms > _SKEW_MS
        if (back & ~within).sum() > _MOST_DISORDER * len(step_ms):
            continue
        for jump in np.flatnonzero(back & within):
            hour = twice & (np.abs(ms - ms[jump]) < HOUR_MS)
            if (back & within & hour[1:]).sum() == 1:
                found[rows[hour]] = ((np.arange(len(rows)) > jump) == rising)[hour]
    return found


def _by_heat(times: Times, known: Integers, unit: Integers, heat: Integers) -> Integers:
    """A heat that began before the hour runs on into its first pass, and one that ends after it began in the second."""
    found, ms = np.full(len(known), OPEN), np.where(known == SECOND, times.later_ms, times.ms)
    for rows in pd.Series(found).groupby([unit, heat]).indices.values():
        doubtful, sure_ms = np.asarray(rows)[known[rows] == OPEN], ms[rows][known[rows] != OPEN]
        if len(doubtful) and heat[doubtful[0]]:
            first, second = (_near(each[doubtful], np.sort(sure_ms)) for each in (times.ms, times.later_ms))
            found[doubtful] = np.select([first & ~second, second & ~first], [FIRST, SECOND], OPEN)
    return found


def _near(ms: Integers, others_ms: Integers) -> Mask:
    return np.asarray(np.searchsorted(others_ms, ms + HOUR_MS) > np.searchsorted(others_ms, ms - HOUR_MS, "right"))
