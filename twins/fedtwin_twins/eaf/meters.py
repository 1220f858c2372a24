"""A heat's flows until some moment, from its meters' reports and its markers."""

from typing import Final

import numpy as np

from fedtwin_twins.compilation import compiled
from fedtwin_twins.contract import Floats, Mask
from fedtwin_twins.eaf import log as events
from fedtwin_twins.eaf.log import Log
from fedtwin_twins.eaf.materials import HOT_METAL, SCRAP
from fedtwin_twins.eaf.pieces import (
    ASSUMED,
    END,
    GAS,
    LANCE,
    LEFT_OUT,
    NEVER_MIN,
    POWER,
    REPORTED,
    START,
    TOTAL,
    UNEXPLAINED,
    Piece,
    add_within,
    doubt,
    no_pieces,
)
from fedtwin_twins.flows import COUNTER, RATE, spans

# Reports this short come from a meter that is read again and again: as inputs, and as a counter.
_SCAN_MIN, _COUNTER_SCAN_MIN = 2.0, 5.0
_SLACK_MIN: Final = 1.0  # by which the clocks of markers and meters may differ
_STEADY: Final = 0.75
_LONGEST_ARC_MIN: Final = 35.0  # after that the `power_off` was lost


@compiled
def next_marker(heat: Log, known: Mask, roles: tuple[int, int], after_min: float) -> float:
    for event in range(len(known)):
        if known[event] and heat.start_min[event] > after_min and heat.role[event] in roles:
            return float(heat.start_min[event])
    return NEVER_MIN


@compiled
def reports(
    heat: Log, known: Mask, what: int, most_per_min: float, first_min: float, doubts: list[Piece]
) -> tuple[Floats, bool]:
    """Rows of (start, end, amount), and whether the flow is metered at all.

    A report that is faster than the furnace can be began earlier. If that lies before the heat or within another
    report, it is left out, and so is a rate that the furnace cannot reach.
    """
    own = np.empty(len(known), np.bool_)
    count, rates_only = 0, True
    for event in range(len(known)):
        own[event] = known[event] and heat.role[event] == what
        count += own[event]
        rates_only &= not own[event] or heat.form[event] == RATE
    found = spans(heat.form, own, heat.start_min, heat.end_min, heat.value)
    kept, spent_until_min = 0, -NEVER_MIN
    for row in range(len(found)):
        start_min, end_min, amount = found[row, 0], found[row, 1], found[row, 2]
        if rates_only and what == POWER and end_min > start_min:
            off_min = min(end_min, next_marker(heat, known, (events.POWER_OFF, events.ROOF_OPEN), start_min))
            end_min, amount = off_min, amount * (off_min - start_min) / (end_min - start_min)
        began_min = end_min - amount / most_per_min
        sentinel = began_min < start_min - _SLACK_MIN and (rates_only or began_min < spent_until_min - _SLACK_MIN)
        if sentinel or (began_min < first_min - _SLACK_MIN <= start_min and began_min < start_min - _SLACK_MIN):
            doubt(doubts, LEFT_OUT)
        start_min = min(start_min, began_min)
        if start_min >= first_min - _SLACK_MIN and not sentinel:
            spent_until_min = end_min if amount > 0 else spent_until_min
            found[kept, 0], found[kept, 1], found[kept, 2] = start_min, end_min, amount
            kept += 1
    return found[:kept], count > 0 and (kept > 0 or not len(found))


@compiled
def _scan_min(heat: Log, known: Mask, what: int) -> float:
    for event in range(len(known)):
        if known[event] and heat.role[event] == what and heat.form[event] == COUNTER:
            return _COUNTER_SCAN_MIN
    return _SCAN_MIN


@compiled
def metered(heat: Log, known: Mask, what: int, found: Floats, at_min: float) -> list[Piece]:
    """The reports as pieces. A meter that is read again and again is taken to run on until its next reading."""
    pieces, source = no_pieces(), REPORTED
    for event in range(len(known)):
        if known[event] and heat.role[event] == what and heat.untimed[event]:
            source = TOTAL
    for row in range(len(found)):
        add_within(pieces, (found[row, 0], found[row, 1], what, found[row, 2], source), -NEVER_MIN, at_min)
    length_min = found[-1, 1] - found[-1, 0] if len(found) else 0.0
    if 0 < length_min <= _scan_min(heat, known, what):
        off_min = next_marker(heat, known, (events.POWER_OFF, events.ROOF_OPEN), found[-1, 0])
        held = (found[-1, 1], found[-1, 1] + 2 * length_min, what, 2 * found[-1, 2], source)
        add_within(pieces, held, -NEVER_MIN, min(at_min, off_min))
    return pieces


@compiled
def with_unreported_arcs(
    arcs: list[Piece], heat: Log, known: Mask, found: Floats, kwh_per_min: float, at_min: float
) -> list[Piece]:
    """In time order, with the times between `power_on` and `power_off` that no report covers."""
    reported_min = -NEVER_MIN
    for arc in arcs:
        reported_min = max(reported_min, arc[END])
    free_min, scan_min = -NEVER_MIN, _scan_min(heat, known, POWER)
    for event in range(len(known)):
        on_min = heat.start_min[event]
        if not known[event] or heat.role[event] != events.POWER_ON:
            continue
        off_min = next_marker(heat, known, (events.POWER_OFF, events.ROOF_OPEN), on_min)
        off_min, free_min = min(off_min, on_min + _LONGEST_ARC_MIN, at_min), max(free_min, on_min)
        for row in range(len(found)):
            start_min, end_min = found[row, 0], found[row, 1]
            if end_min <= free_min or start_min >= off_min:
                continue
            if start_min - free_min > _SLACK_MIN:
                arcs.append((free_min, start_min, POWER, kwh_per_min * (start_min - free_min), ASSUMED))
            # The report of a whole arc ends it, whatever became of its marker.
            whole = row == len(found) - 1 and end_min - max(start_min, on_min) > scan_min
            free_min = max(off_min if whole and found[row, 2] > 0 and off_min == at_min else end_min, end_min)
        if len(found) and free_min >= found[-1, 1]:
            free_min = max(free_min, reported_min)  # the last report may have been held on
        if off_min - free_min > (0.0 if off_min == at_min else _SLACK_MIN):
            source = ASSUMED if off_min < at_min or off_min - free_min > scan_min else REPORTED  # or not due yet
            arcs.append((free_min, off_min, POWER, kwh_per_min * (off_min - free_min), source))
        free_min = max(free_min, off_min)
    for late in range(1, len(arcs)):  # nearly in order already, and a fraction of `sort`'s time to compile
        while late and arcs[late][START] < arcs[late - 1][START]:
            arcs[late - 1], arcs[late] = arcs[late], arcs[late - 1]
            late -= 1
    return arcs


@compiled
def lost_arcs(
    heat: Log, known: Mask, found: Floats, blown: list[Piece], at_min: float, doubts: list[Piece]
) -> list[Piece]:
    """With no markers to go by, the gaps in a scanning meter's reports during which the arc must have burnt on.

    Some meters are silent while the power is off. So a gap counts as arcing only between two scans at the same power,
    with nothing done in it that needs the power off, and if the meter does report zeros or gas or oxygen ran on.
    """
    arcs, scan_min, speaks_when_off = no_pieces(), _scan_min(heat, known, POWER), False
    for row in range(len(found)):
        speaks_when_off |= found[row, 2] == 0 or scan_min == _COUNTER_SCAN_MIN
    for row in range(1, len(found)):
        from_min, to_min = found[row - 1, 1], found[row, 0]
        before_min, after_min = from_min - found[row - 1, 0], found[row, 1] - to_min
        if not (0 < before_min <= scan_min and 0 < after_min <= scan_min and to_min - from_min > before_min / 2):
            continue
        before, after = found[row - 1, 2] / before_min, found[row, 2] / after_min
        if not (before or after) or _stopped(heat, known, from_min, to_min):
            continue
        blowing_min = 0.0
        for start_min, end_min, what, _, _ in blown:
            blowing_min += max(min(end_min, to_min) - max(start_min, from_min), 0.0) * (what in (GAS, LANCE))
        if min(before, after) > _STEADY * max(before, after) and (
            speaks_when_off or blowing_min > _STEADY * (to_min - from_min)
        ):
            add_within(
                arcs, (from_min, to_min, POWER, (before + after) / 2 * (to_min - from_min), ASSUMED), -NEVER_MIN, at_min
            )
        else:
            doubt(doubts, UNEXPLAINED)
    return arcs


@compiled
def _stopped(heat: Log, known: Mask, from_min: float, to_min: float) -> bool:
    """Whether the furnace was opened or switched off in this time."""
    for event in range(len(known)):
        role = heat.role[event]
        if known[event] and from_min - _SLACK_MIN <= heat.start_min[event] <= to_min:
            charged = role == events.ADDITION and heat.material_class[heat.material[event]] in (SCRAP, HOT_METAL)
            if charged or role in (events.POWER_OFF, events.ROOF_OPEN, events.OVER):
                return True
    return False


@compiled
def usual_kwh_per_min(found: Floats, otherwise: float) -> float:
    """The power at which most of the reported energy went in."""
    weighted, total = 0.0, 0.0
    for row in range(len(found)):
        if found[row, 2] > 0:
            weighted += found[row, 2] ** 2 / (found[row, 1] - found[row, 0])
            total += found[row, 2]
    return weighted / total if total > 2 * otherwise else otherwise
