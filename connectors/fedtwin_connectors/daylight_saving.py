"""Decide which moment a local time means in the hour that comes twice as daylight saving ends.

The clock passes through that hour twice, so each time in it belongs to the *first pass* or to the *second pass*.
"""

from typing import Final

import numpy as np
import pandas as pd

from fedtwin_connectors.table_reader import TextTable
from fedtwin_connectors.text_cells import Integers, Mask, distinct_texts, normalise_keys
from fedtwin_connectors.time_parsing import ParsedTimes
from fedtwin_twins.events import HOUR_MS, MINUTE_MS

UNDECIDED, FIRST_PASS, SECOND_PASS = -1, 0, 1
_SKEW_MS: Final = 5 * MINUTE_MS  # between two clocks, or two rows that are written out of turn
_MAX_DISORDER: Final = 0.02  # the share of steps that may go backwards in rows that count as ordered
_LAST_LINES: Final = 1000  # A repeated hour this near the end of a piece may go on in the next.


def choose_passes(
    times: ParsedTimes, table: TextTable, not_before_ms: Integers | None, not_after_ms: Integers | None
) -> Integers:
    """Return FIRST_PASS or SECOND_PASS for each row, or UNDECIDED where nothing tells.

    The first of these that tells decides: the row's other times (`not_before_ms` and `not_after_ms`), when a message
    was sent, the order of the rows, the present time, and the other events of the heat. A time that follows another
    and is still undecided takes the first pass.
    """
    is_repeated, context = times.later_ms > times.ms, table.context
    verdicts = np.where(is_repeated, UNDECIDED, FIRST_PASS)

    def settle(verdict: Integers) -> None:
        """Take the verdict for the rows that are still undecided."""
        np.copyto(verdicts, verdict, where=verdicts == UNDECIDED)

    if not_after_ms is not None:
        settle(np.where(times.later_ms > not_after_ms, FIRST_PASS, UNDECIDED))
    if not_before_ms is not None:
        settle(np.where(times.ms < not_before_ms, SECOND_PASS, UNDECIDED))
    if context.sent_ms is not None:  # A message must mean the same in any batch, so its neighbours tell nothing.
        age_ms = context.sent_ms[table.lines - 1] + _SKEW_MS - times.ms
        settle(np.where((age_ms >= 0) & (age_ms < 2 * HOUR_MS), age_ms >= times.later_ms - times.ms, UNDECIDED))
    else:
        context.ends_in_repeated_hour |= bool(table.lines[is_repeated].max() > table.lines.max() - _LAST_LINES)
        unit, heat, kind, name = (
            distinct_texts(normalise_keys(table[key]))[0] for key in ("unit", "heat", "kind", "name")
        )
        event = table.tags.get("event", np.zeros(len(table), np.int64))
        for series in ([event, unit], [event, unit, kind, name]):
            settle(_by_sequence(times, series))
        if context.now_ms is not None:
            settle(
                np.where(
                    (times.ms <= context.now_ms) & (times.later_ms > context.now_ms + _SKEW_MS), FIRST_PASS, UNDECIDED
                )
            )
        if not_before_ms is None:
            settle(_by_heat(times, verdicts, unit, heat))
    if not_before_ms is not None:
        settle(np.full(len(verdicts), FIRST_PASS))
    return verdicts


def _by_sequence(times: ParsedTimes, series: list[Integers]) -> Integers:
    """Return the passes that the order of the rows shows, within each group of rows that agree in `series`.

    In rows that are otherwise in order, oldest or newest first, the clock jumps back exactly once.
    """
    verdicts = np.full(len(times.ms), UNDECIDED)
    for indices in pd.Series(verdicts).groupby(series).indices.values():
        rows = np.asarray(indices)[times.ms[indices] > 0]
        ms, is_repeated = times.ms[rows], (times.later_ms > times.ms)[rows]
        if not is_repeated.any():
            continue
        step_ms = np.diff(ms)
        inside_hour = is_repeated[1:] & is_repeated[:-1] & (np.abs(step_ms) < HOUR_MS)
        oldest_first = (np.sign(step_ms[~inside_hour]).sum() or np.sign(step_ms).sum()) >= 0
        jumps_back = step_ms < -_SKEW_MS if oldest_first else step_ms > _SKEW_MS
        if (jumps_back & ~inside_hour).sum() > _MAX_DISORDER * len(step_ms):
            continue
        for jump in np.flatnonzero(jumps_back & inside_hour):
            same_hour = is_repeated & (np.abs(ms - ms[jump]) < HOUR_MS)
            if (jumps_back & inside_hour & same_hour[1:]).sum() == 1:
                verdicts[rows[same_hour]] = ((np.arange(len(rows)) > jump) == oldest_first)[same_hour]
    return verdicts


def _by_heat(times: ParsedTimes, known: Integers, unit: Integers, heat: Integers) -> Integers:
    """Return the pass that alone lies within an hour of the heat's events whose times are sure.

    A heat that began before the repeated hour runs on into the first pass. One that ends after it began in the second.
    """
    verdicts, ms = np.full(len(known), UNDECIDED), np.where(known == SECOND_PASS, times.later_ms, times.ms)
    for rows in pd.Series(verdicts).groupby([unit, heat]).indices.values():
        doubtful, sure_ms = np.asarray(rows)[known[rows] == UNDECIDED], ms[rows][known[rows] != UNDECIDED]
        if len(doubtful) and heat[doubtful[0]]:
            first, second = (_near(each[doubtful], np.sort(sure_ms)) for each in (times.ms, times.later_ms))
            verdicts[doubtful] = np.select([first & ~second, second & ~first], [FIRST_PASS, SECOND_PASS], UNDECIDED)
    return verdicts


def _near(ms: Integers, others_ms: Integers) -> Mask:
    """Return for each time whether one of the sorted `others_ms` is less than an hour away."""
    return np.asarray(np.searchsorted(others_ms, ms + HOUR_MS) > np.searchsorted(others_ms, ms - HOUR_MS, "right"))
