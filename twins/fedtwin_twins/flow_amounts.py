"""Work out how much electricity, gas or other flow was spent when, in whichever form a plant reports it.

There are three forms. An *input* is the amount spent during a period, a *counter* is a running total, and a *rate* is
an amount per hour from now on. All are converted to *spans*: rows of a start, an end and the amount between them.
"""

import numpy as np
from numpy.typing import NDArray

from fedtwin_twins.contract import Floats, Mask
from fedtwin_twins.heats import Heats
from fedtwin_twins.numba_compilation import compiled

# The forms, from the least to the most exact. Where a heat reports one flow in several forms, only the most exact is
# used, so that nothing counts twice.
NONE, RATE, INPUT, COUNTER = range(4)
_GLITCH_MIN = 2.5  # A counter that falls and is back within this time was misread, and not reset.
RATE_HOLDS_MIN = 60.0  # A rate lapses after this long, since the message that ended it must have been lost.


def flow_forms(heats: Heats, name: str | None = None) -> NDArray[np.int8]:
    """Return the form of each event that reports the flow `name`, or any flow if no name is given.

    Other events get `NONE`, and so do those whose value is negative or missing.
    """
    forms = {RATE: "rate", INPUT: "input", COUNTER: "counter"}
    usable = heats.events["value"].to_numpy() >= 0
    found = [heats.is_a(kind, name) & usable for kind in forms.values()]
    return np.select(found, list(forms), NONE).astype(np.int8)


@compiled
def flow_spans(form: NDArray[np.int8], known: Mask, start_min: Floats, end_min: Floats, value: Floats) -> Floats:
    """Convert one heat's known reports of one flow to rows of (start in minutes, end in minutes, amount).

    Only the reports in the most exact form are used.
    """
    best_form, counter_seen = NONE, False
    for event in range(len(form)):
        if known[event] and (form[event] != COUNTER or counter_seen):  # one reading of a counter tells nothing
            best_form = max(best_form, form[event])
        counter_seen |= known[event] and form[event] == COUNTER
    rows = np.empty((len(form) if best_form else 0, 3))
    count, previous, fell_from = 0, -1, -1
    for event in range(len(rows)):
        if not known[event] or form[event] != best_form:
            continue
        if best_form == INPUT:
            rows[count] = start_min[event], end_min[event], value[event]
            count += 1
        elif best_form == RATE:
            if previous >= 0:
                held_min = min(start_min[event] - start_min[previous], RATE_HOLDS_MIN)
                rows[count - 1] = start_min[previous], start_min[previous] + held_min, value[previous] * held_min / 60
            rows[count] = start_min[event], start_min[event] + RATE_HOLDS_MIN, value[event] * RATE_HOLDS_MIN / 60
            count += 1
        elif previous >= 0:
            # A counter that falls was reset; what ran between the two readings is unknown.
            if value[event] < value[previous]:
                fell_from = previous
            elif fell_from >= 0 and value[event] >= value[fell_from]:
                # If it is back within moments, the scans in between failed.
                previous = fell_from if start_min[event] - start_min[fell_from] <= _GLITCH_MIN else previous
                fell_from = -1
            rows[count] = start_min[previous], start_min[event], max(value[event] - value[previous], 0.0)
            count += 1
        previous = event
    return rows[:count]


@compiled
def share_within(start_min: float, end_min: float, from_min: float, to_min: float) -> float:
    """Return the share of an even flow from start to end, or of an instant, that lies in [from_min, to_min)."""
    if end_min <= start_min:
        return 1.0 if from_min <= start_min < to_min else 0.0
    return max(min(end_min, to_min) - max(start_min, from_min), 0.0) / (end_min - start_min)


@compiled
def amount_within(flows: Floats, from_min: float, to_min: float) -> float:
    """Return the total amount that these spans spend in [from_min, to_min)."""
    total = 0.0
    for row in range(len(flows)):
        total += flows[row, 2] * share_within(flows[row, 0], flows[row, 1], from_min, to_min)
    return total
