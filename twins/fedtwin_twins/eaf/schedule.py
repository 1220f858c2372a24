"""From a heat's account to the rows that the kernel runs."""

from typing import Final

import numpy as np

from fedtwin_twins.compilation import compiled
from fedtwin_twins.contract import Floats
from fedtwin_twins.eaf import layout as at
from fedtwin_twins.eaf import log as events
from fedtwin_twins.eaf.account import BLIND, TIMED, Account, one_heat, recount
from fedtwin_twins.eaf.charge import baskets
from fedtwin_twins.eaf.kernel import STEP_S, Rows
from fedtwin_twins.eaf.log import Log
from fedtwin_twins.eaf.model import REFERENCE_MASS_T
from fedtwin_twins.eaf.pieces import (
    ASSUMED,
    END,
    MATERIAL,
    NEVER_MIN,
    POWER,
    ROOF,
    SOURCE,
    START,
    WHAT,
    as_table,
    spent,
)
from fedtwin_twins.eaf.practice import Nominal
from fedtwin_twins.heats import Indices

# The error, in K, that a whole heat's amount brings: as reported, as a total, and as assumed.
_MATERIAL_SD_K: Final = np.array(
    [[14, 14, 45], [20, 20, 45], [35, 35, 50], [0, 0, 12], [0, 0, 8], [0, 0, 0]], float
)  # by class
_FLOW_SD_K: Final = np.array([[0, 30, 60], [0, 5, 15], [0, 10, 30], [0, 0, 0], [0, 5, 10]], float)
_FLOW_PER_T: Final = np.array([390.0, 4.4, 26.0, 5.0, 9.0])
_MATERIAL_PER_T: Final = np.array([1.09, 1.09, 1.09, 0.038, 0.014, 1.0])
_NEW_BATH_MIN: Final = 15.0  # in a blind heat, a reading after so long has nothing to do with the one before
_SAME_MIN: Final = 1e-7
_MARK_MIN: Final = STEP_S / 60


@compiled
def begin_row(row: Rows, steel_t: float) -> None:
    size = steel_t / REFERENCE_MASS_T
    row[at.ACTION], row[at.SIZE], row[at.SURFACE] = at.BEGIN, size, size ** (2 / 3)


@compiled
def lay_out(heat: Log, nominal: Nominal, account: Account, marks_min: Floats, reading: bool, dips: bool) -> Rows:
    """The rows until the account's end, and a last one that reports.

    With `marks_min`, it also reports at these times and after each reading. Without `dips`, it takes in no reading.
    """
    readings = [e for e in range(len(heat.role)) if account.known[e] and events.DIP <= heat.role[e] <= events.CARBON]
    read_min = np.array([min(heat.start_min[event], account.at_min) for event in readings])
    edges = _edges(account, read_min, marks_min)
    running, charged = _amounts(heat, nominal, account, edges)

    rows = np.zeros((2 * len(edges) + 3 * len(readings) + len(marks_min) + 3, at.CELLS), np.float32)
    begin_row(rows[0], nominal.steel_t)
    count, mark, taken, last_min = 1, 0, 0, -NEVER_MIN
    for edge, time_min in enumerate(edges):
        if charged[edge, at.ACTION]:
            _copy(charged[edge], rows[count])
            count += 1
        while mark < len(marks_min) and marks_min[mark] <= time_min + _SAME_MIN:
            rows[count, at.ACTION], rows[count, at.EVENT], rows[count, at.CLOCK_MIN] = at.REPORT, -1, time_min
            count, mark = count + 1, mark + 1
        first = taken
        while taken < len(readings) and read_min[taken] <= time_min + _SAME_MIN:
            taken += 1
        if dips and (taken > first or (reading and edge == len(edges) - 1)):
            anew = last_min == -NEVER_MIN or (account.electricity == BLIND and time_min - last_min > _NEW_BATH_MIN)
            flat = time_min >= account.flat_min - _SAME_MIN
            if anew and flat:
                rows[count, at.ACTION], rows[count, at.UNKNOWN_HEAT] = at.FIRST_DIP, account.electricity == BLIND
                count += 1
            last_min = time_min if flat else last_min
            count = _take_in(rows, count, heat, readings[first:taken], time_min, len(marks_min) > 0)
        if edge < len(edges) - 1:
            _copy(running[edge], rows[count])
            rows[count, at.MINUTES] = edges[edge + 1] - time_min
            count += 1
    rows[count, at.ACTION], rows[count, at.EVENT] = at.REPORT, -1
    return rows[: count + 1]


@compiled
def _copy(cells: Floats, row: Rows) -> None:
    for cell in range(at.CELLS):
        row[cell] = cells[cell]


@compiled
def _edges(account: Account, read_min: Floats, marks_min: Floats) -> Floats:
    """The times at which anything changes."""
    times = [account.began_min, account.at_min]
    for piece in account.pieces:
        times.append(piece[START])
        times.append(piece[END])
    for some in (read_min, marks_min):
        for time_min in some:
            times.append(time_min)
    edges, count = np.sort(np.array(times)), 0
    for time_min in edges:
        inside = account.began_min <= time_min <= account.at_min
        if inside and (not count or time_min > edges[count - 1] + _SAME_MIN):
            edges[count], count = time_min, count + 1
    return edges[:count]


@compiled
def _amounts(heat: Log, nominal: Nominal, account: Account, edges: Floats) -> tuple[Floats, Floats]:
    """For each edge, the row that runs from it, and the row of what is charged at it."""
    running, charged = np.zeros((len(edges), at.CELLS)), np.zeros((len(edges), at.CELLS))
    for start_min, end_min, what, amount, source in account.pieces:
        first = 0
        while first < len(edges) - 1 and edges[first] < start_min - _SAME_MIN:
            first += 1
        stop = first
        while stop < len(edges) - 1 and edges[stop] < end_min - _SAME_MIN:
            stop += 1
        if first == stop and what < MATERIAL:
            continue
        rows, share = (charged, amount) if first == stop else (running, amount / (end_min - start_min))
        if first == stop:
            charged[first, at.ACTION], stop = at.CHARGE, first + 1
        for edge in range(first, stop):
            if what >= MATERIAL:
                kind = heat.material_class[what - MATERIAL]
                for cell in range(at.FEEDS, at.CELLS):
                    rows[edge, cell] += share * heat.feeds[what - MATERIAL, cell]
                var_per_t = _MATERIAL_SD_K[kind, source] ** 2 / _MATERIAL_PER_T[kind]
            else:
                rows[edge, at.POWER_KWH + what] += share
                var_per_t = _FLOW_SD_K[what, source] ** 2 / _FLOW_PER_T[what] if what < ROOF else 0.0
            rows[edge, at.FEED + at.MIXED_VAR] += share * var_per_t / nominal.steel_t
    return running, charged


@compiled
def _take_in(rows: Rows, count: int, heat: Log, readings: list[int], time_min: float, traced: bool) -> int:
    """Add the readings of one moment, dips first. Returns the new count of rows."""
    sum_c, dips = 0.0, 0
    for role in range(events.DIP, events.CARBON + 1):
        for event in readings:
            if heat.role[event] != role:
                continue
            value = heat.value[event]
            sum_c, dips = (sum_c + value, dips + 1) if role == events.DIP else (sum_c, dips)
            rows[count, at.ACTION] = at.DIP + role - events.DIP
            rows[count, at.READING] = value if role == events.DIP else np.log(value)
            rows[count, at.DIP_BESIDE_C] = sum_c / max(dips, 1) if role == events.OXYGEN else 0.0
            count += 1
            if traced:
                rows[count, at.ACTION], rows[count, at.EVENT], rows[count, at.CLOCK_MIN] = at.REPORT, event, time_min
                count += 1
    return count


@compiled
def backtest(log: Log, first: int, stop: int, nominal: Nominal, at_min: Floats, known_ms: Indices) -> tuple[Rows, int]:
    """Rows that report one heat at each of these times, from what was known then; and how its electricity was known.

    Each time has a schedule of its own, since reports and results come late. Where two agree, the rows run only once.
    """
    heat, electricity = one_heat(log, first, stop), TIMED
    layouts = []
    for index in range(len(at_min)):
        account = recount(heat, nominal, at_min[index], known_ms[index], True, False)
        layouts.append(lay_out(heat, nominal, account, at_min[:0], True, True))
        electricity = max(electricity, account.electricity)
    common = np.zeros(len(layouts) + 1, np.int64)  # the rows that each has in common with the one before
    for index in range(len(layouts) - 1, 0, -1):
        most = common[index + 1] if index < len(layouts) - 1 else len(layouts[index])
        common[index] = _rows_in_common(layouts[index - 1], layouts[index], most)
    size = 0
    for index, layout in enumerate(layouts):
        size += len(layout) - common[index] + 2
    rows, count = np.zeros((size, at.CELLS), np.float32), 0
    for index, layout in enumerate(layouts):
        for row in range(common[index], len(layout)):
            branches = index < len(layouts) - 1 and common[index + 1] < len(layout) - 1
            if branches and row == common[index + 1]:
                rows[count, at.ACTION], count = at.SAVE, count + 1
            for cell in range(at.CELLS):
                rows[count, cell] = layout[row, cell]
            count += 1
            if branches and row == len(layout) - 1:
                rows[count, at.ACTION], count = at.RESTORE, count + 1
    return rows[:count], electricity


@compiled
def _rows_in_common(one: Rows, other: Rows, most: int) -> int:
    most = min(most, len(one) - 1, len(other) - 1)
    for row in range(most):
        for cell in range(at.CELLS):
            if one[row, cell] != other[row, cell]:
                return row
    return most


@compiled
def per_kwh(log: Log, first: int, stop: int, nominal: Nominal, at_min: float) -> tuple[Rows, float, int]:
    """The heat until `at_min` as finally known, without readings and with its arcs scaled to 1 kWh in all.

    Also the kWh that it reported, which is 0 if any were assumed, and how they were known.
    """
    heat = one_heat(log, first, stop)
    account, usual = (
        recount(heat, nominal, at_min, 2**62 - 1, True, False),
        recount(heat, nominal, at_min, 2**62 - 1, True, True),
    )
    rows, kwh = lay_out(heat, nominal, usual, np.zeros(0), False, False), spent(account.pieces, POWER, NEVER_MIN)
    usual_kwh = spent(usual.pieces, POWER, NEVER_MIN)
    for row in range(len(rows)):
        if rows[row, at.ACTION] == at.RUN and usual_kwh:
            rows[row, at.POWER_KWH] /= usual_kwh
    for piece in account.pieces:
        if account.electricity == BLIND or (piece[WHAT] == POWER and piece[SOURCE] == ASSUMED):
            kwh = 0.0
    return rows, kwh, account.electricity


@compiled
def trace(
    heat: Log, nominal: Nominal, at_min: float, known_ms: int, marks: int
) -> tuple[Rows, Floats, Floats, int, float]:
    """One heat for live use: its rows, pieces and baskets, how its electricity is known, and its power."""
    account = recount(heat, nominal, at_min, known_ms, False, False)
    # Whole steps from the heat's beginning, so that the curve does not shift as the heat goes on.
    every_min = np.ceil((account.at_min - account.began_min + _SAME_MIN) / (max(marks, 1) * _MARK_MIN)) * _MARK_MIN
    marks_min = np.arange(account.began_min, account.at_min + _SAME_MIN, every_min)
    rows = lay_out(heat, nominal, account, marks_min, False, True)
    rows[-1, at.CLOCK_MIN] = account.at_min
    return (
        rows,
        as_table(account.pieces + account.doubts),
        as_table(baskets(account.pieces, heat, nominal)),
        account.electricity,
        account.kwh_per_min,
    )
