"""Amounts spent over time, whether a plant reports them as inputs, counters or rates."""

import numpy as np
from numpy.typing import NDArray

from fedtwin_twins.compilation import compiled
from fedtwin_twins.contract import Floats, Mask
from fedtwin_twins.heats import Heats

# Where a heat reports one quantity in several ways, only the most exact counts, so that nothing counts twice.
NONE, RATE, INPUT, COUNTER = range(4)
_GLITCH_MIN = 2.5
RATE_HOLDS_MIN = 60.0  # a rate that nothing follows lapses: the message that ended it was lost


def flow_forms(heats: Heats, name: str | None = None) -> NDArray[np.int8]:
    """For each event, the form in which it reports this quantity, or any."""
    forms = {RATE: "rate", INPUT: "input", COUNTER: "counter"}
    usable = heats.events["value"].to_numpy() >= 0
    found = [heats.is_a(kind, name) & usable for kind in forms.values()]
    return np.select(found, list(forms), NONE).astype(np.int8)


@compiled
def spans(form: NDArray[np.int8], known: Mask, start_min: Floats, end_min: Floats, value: Floats) -> Floats:
    """One heat's known reports of a quantity as rows of (start, end, amount)."""
    best, counted = NONE, False
    for event in range(len(form)):
        if known[event] and (form[event] != COUNTER or counted):  # one reading of a counter tells nothing
            best = max(best, form[event])
        counted |= known[event] and form[event] == COUNTER
    found = np.empty((len(form) if best else 0, 3))
    count, before, fell_from = 0, -1, -1
    for event in range(len(found)):
        if not known[event] or form[event] != best:
            continue
        if best == INPUT:
            found[count] = start_min[event], end_min[event], value[event]
            count += 1
        elif best == RATE:
            if before >= 0:
                held_min = min(start_min[event] - start_min[before], RATE_HOLDS_MIN)
                found[count - 1] = start_min[before], start_min[before] + held_min, value[before] * held_min / 60
            found[count] = start_min[event], start_min[event] + RATE_HOLDS_MIN, value[event] * RATE_HOLDS_MIN / 60
            count += 1
        elif before >= 0:
            # A counter that falls was reset; what ran between the two readings is unknown.
            if value[event] < value[before]:
                fell_from = before
            elif fell_from >= 0 and value[event] >= value[fell_from]:
                # If it is back within moments, the scans in between failed.
                before = fell_from if start_min[event] - start_min[fell_from] <= _GLITCH_MIN else before
                fell_from = -1
            found[count] = start_min[before], start_min[event], max(value[event] - value[before], 0.0)
            count += 1
        before = event
    return found[:count]


@compiled
def share_within(start_min: float, end_min: float, from_min: float, to_min: float) -> float:
    """The share of an even flow, or of an instant, that lies in [from, to)."""
    if end_min <= start_min:
        return 1.0 if from_min <= start_min < to_min else 0.0
    return max(min(end_min, to_min) - max(start_min, from_min), 0.0) / (end_min - start_min)


@compiled
def amount_within(flows: Floats, from_min: float, to_min: float) -> float:
    total = 0.0
    for row in range(len(flows)):
        total += flows[row, 2] * share_within(flows[row, 0], flows[row, 1], from_min, to_min)
    return total
