"""Turn the arc furnace twin's advice into the unit's `Advice`."""

from dataclasses import replace
from typing import cast

from fedtwin_twins.advice import Advice, Amount
from fedtwin_twins.eaf.result_types import EafAdvice
from fedtwin_twins.messages import Message
from fedtwin_twins.twin_results import UnitResults


def unit_advice(results: UnitResults) -> Advice:
    """Return the next action with the times of the coming steps. Burners that should be off are never small print."""
    own = cast(EafAdvice, results.first.advice)
    steps = {
        Message("Burners off"): own.burners_off_ms,
        Message("Basket {number}", number=own.next_basket or 0): own.charge_ms,
    }
    coming_steps = [
        Message("{step} at {time}.", step=step, time=results.clock_time(time_ms))
        for step, time_ms in steps.items()
        if time_ms and time_ms > results.as_of_ms
    ]
    needed = ("electricity", own.energy_kwh, "kWh"), ("oxygen", own.oxygen_nm3, "Nm³")
    advice = Advice(
        own.action,
        own.urgency,
        own.headline,
        reasons=tuple(each for each in (own.detail, *coming_steps) if each not in own.warnings),
        warnings=(*own.warnings, *own.conflicts),
        amounts=tuple(Amount(name, value, unit) for name, value, unit in needed if value is not None),
        ready_ms=own.tap_ms,
    )
    if not own.burners_overdue:
        return advice
    overdue = Message("The burners are still on, past their set meltdown.")
    if advice.urgency != "info":
        return replace(advice, warnings=(*advice.warnings, overdue))
    reasons = overdue, Message("{step}.", step=own.headline), *coming_steps
    return replace(advice, action="burners_off", urgency="act", headline=Message("Burners off"), reasons=reasons)
