"""How much to arc, so that the bath is at the aim temperature at the aim time."""

from dataclasses import dataclass, replace
from typing import Final, Literal

import numpy as np

from fedtwin_twins.contract import Floats, Model, Prediction
from fedtwin_twins.events import MINUTE_MS
from fedtwin_twins.heats import Heats
from fedtwin_twins.lf import model
from fedtwin_twins.lf.balance import work_out
from fedtwin_twins.lf.log import grade_name, has_ended, settings_of
from fedtwin_twins.lf.outlook import Outlook, look_at
from fedtwin_twins.lf.parameters import DIP_RANGE_C, WINDOW_K
from fedtwin_twins.lf.windows import ABSURD, MINUTES, SINCE_DIP
from fedtwin_twins.plant import Grade, PlantDescription

Action = Literal["arc", "hold", "too_hot", "too_late", "dip", "no_aim", "vacuum", "ended"]

HORIZON_MIN: Final = 120.0  # no ladle is planned further ahead, and no dip is trusted for longer
_TOO_LITTLE_K: Final = 2.0  # not worth striking an arc for
_MIXING_MIN: Final = 2.0  # after the last arc, for the bath to even out
_MARGIN_AFTER_MIN: Final = 20.0
_STEP_KWH: Final = 10
_STEP_MS: Final = 10_000
_MINUTES_AHEAD: Final = np.concatenate([np.arange(0, 20, 0.5), np.arange(20, HORIZON_MIN + 1, 4)])


@dataclass(frozen=True)
class TemperatureAdvice:
    """Rounded, so that it changes only when the operator should see a change."""

    action: Action
    headline: str
    detail: str
    energy_kwh: float | None = None
    arc_min: float | None = None
    aim_temperature_c: float | None = None
    aim_time_ms: int | None = None
    start_by_ms: int | None = None  # where there is time to spare: arcing later loses less, and allows a dip first
    ready_ms: int | None = None  # when the plan ends: the aim time, or else the earliest time at the aim
    arrival_c: float | None = None  # the temperature then, with its 90 % interval
    arrival_low_c: float | None = None
    arrival_high_c: float | None = None


def advise(fitted: Model, heat: Heats, plant: PlantDescription, as_of_ms: int) -> TemperatureAdvice:
    return advice_on(look_at(fitted, heat, plant, as_of_ms), plant)


def advice_on(outlook: Outlook, plant: PlantDescription) -> TemperatureAdvice:
    aim_c, aim_ms = aims(outlook, plant)
    return replace(plan(outlook, aim_c, aim_ms), aim_temperature_c=aim_c, aim_time_ms=aim_ms)


def aims(outlook: Outlook, plant: PlantDescription) -> tuple[float | None, int | None]:
    """The heat's own aim, else its grade's, else the cheapest that keeps the grade's window, else the unit's."""
    heat = outlook.log.heats
    given = {key: each.value for key, each in heat.remembered(settings_of).items() if np.isfinite(each.value)}
    grade, aim_time_ms = plant.grade(grade_name(heat)) or Grade(), given.get(("", "aim_time"))
    low_c, high_c = grade.temperature_c.min, grade.temperature_c.max
    aim_c = given.get(("", "aim_temperature_c")) or grade.aim_temperature_c
    if aim_c is None and low_c is not None:
        aim_c = min(low_c + _margin_k(outlook), (low_c + (high_c or np.inf)) / 2)
    aim_c = aim_c or plant.units[heat.unit[0]].aim_temperature_c
    return aim_c, None if aim_time_ms is None else int(aim_time_ms)


def _margin_k(outlook: Outlook) -> float:
    """The interval's half-width some minutes after the last dip, so that the aim holds still between dips."""
    age_min = float(outlook.now["windows"][0, SINCE_DIP, MINUTES])
    ahead = outlook.temperature(outlook.now_ms + round(max(_MARGIN_AFTER_MIN - age_min, 0) * MINUTE_MS))
    return float(np.nan_to_num(ahead.high - ahead.value, nan=WINDOW_K)[0].round())


def plan(outlook: Outlook, aim_c: float | None, aim_ms: int | None) -> TemperatureAdvice:
    now_ms, now = outlook.now_ms, outlook.now
    if outlook.log.heats.remembered(has_ended):
        return TemperatureAdvice("ended", "Heat ended", "The ladle has left the unit.")
    if outlook.log.under_vacuum(now_ms):
        return TemperatureAdvice("vacuum", "Under vacuum", "The twin starts again from the first dip after it.")
    if np.isnan(now["dips_c"][0, SINCE_DIP]):
        return TemperatureAdvice("dip", "Take a dip", "The twin starts from the first good dip.")
    if now["windows"][0, SINCE_DIP, MINUTES] > HORIZON_MIN:
        return TemperatureAdvice("dip", "Take a dip", f"The last dip is over {HORIZON_MIN:.0f} min old.")
    if now["windows"][0, SINCE_DIP, ABSURD]:
        return TemperatureAdvice("dip", "Take a dip", "An energy or an addition since the last dip cannot be right.")
    if work_out(model.furnace_of(outlook.fitted), now).agreed[0] < 0.5:
        dip_c = now["dips_c"][0, SINCE_DIP]
        return TemperatureAdvice(
            "dip", "Dip again", f"{dip_c:.0f} °C does not fit the dips before; one more settles it."
        )
    if aim_c is None:
        return TemperatureAdvice("no_aim", "Set an aim", "Advice needs an aim temperature.")
    if not DIP_RANGE_C[0] < aim_c < DIP_RANGE_C[1]:
        return TemperatureAdvice("no_aim", "Check the aim", f"{aim_c:g} °C is no temperature for liquid steel.")
    if aim_ms is not None and aim_ms > now_ms + HORIZON_MIN * MINUTE_MS:
        return TemperatureAdvice("no_aim", "Check the aim time", f"It is over {HORIZON_MIN:.0f} min away.")
    timed = aim_ms is not None and aim_ms > now_ms
    advice = _by_the_aim_time(outlook, aim_c, aim_ms or 0) if timed else _as_soon_as_possible(outlook, aim_c)
    return replace(advice, detail=f"{advice.detail} This rests on the tap: dip soon.") if now["from_tap"][0] else advice


def _by_the_aim_time(outlook: Outlook, aim_c: float, aim_ms: int) -> TemperatureAdvice:
    # The doses tried do not depend on the time left, so the answer holds still between events.
    doses_kwh = _MINUTES_AHEAD * outlook.arc_kwh_per_min
    reached = outlook.temperature(np.full(len(doses_kwh), aim_ms), doses_kwh)
    reached_c = reached.value
    if reached_c[0] > aim_c + WINDOW_K:
        detail = f"Without arcing the bath is still {reached_c[0] - aim_c:.0f} K above the aim at the aim time."
        return _arriving(outlook, TemperatureAdvice("too_hot", "Too hot: do not arc", detail), aim_ms, 0.0, reached)
    if reached_c[0] > aim_c - _TOO_LITTLE_K:
        advice = TemperatureAdvice("hold", "No arcing needed", "The bath is on aim at the aim time.")
        return _arriving(outlook, advice, aim_ms, 0.0, reached)
    possible_kwh = (aim_ms - outlook.now_ms) / MINUTE_MS * outlook.arc_kwh_per_min
    if np.interp(possible_kwh, doses_kwh, reached_c) < aim_c - _TOO_LITTLE_K:
        advice = _as_soon_as_possible(outlook, aim_c)
        if advice.action != "arc" or advice.ready_ms is None:
            return advice
        late_min = max(np.ceil((advice.ready_ms - aim_ms) / MINUTE_MS), 1)
        return replace(advice, action="too_late", detail=f"Even arcing from now, the bath is {late_min:.0f} min late.")
    energy_kwh = float(np.interp(aim_c, reached_c, doses_kwh))
    advice = _arc(outlook, energy_kwh, aim_ms, reached, "That reaches the aim temperature at the aim time.")
    start_by_ms = int(aim_ms / MINUTE_MS - (advice.arc_min or 0) - _MIXING_MIN) * MINUTE_MS
    return replace(advice, start_by_ms=start_by_ms if start_by_ms > outlook.now_ms and not outlook.arcing else None)


def _as_soon_as_possible(outlook: Outlook, aim_c: float) -> TemperatureAdvice:
    times_ms = outlook.now_ms + _MINUTES_AHEAD * MINUTE_MS
    arcing = outlook.temperature(times_ms, _MINUTES_AHEAD * outlook.arc_kwh_per_min)
    arcing_c = arcing.value
    if arcing_c[0] > aim_c + WINDOW_K:
        waiting = outlook.temperature(times_ms)
        wait_min = _minutes_until(-waiting.value, -aim_c)
        wait = f"{'about' if wait_min < HORIZON_MIN else 'over'} {wait_min:.0f} min"
        detail = f"The bath is {arcing_c[0] - aim_c:.0f} K above the aim and cools to it in {wait}."
        advice = TemperatureAdvice("too_hot", "Too hot: do not arc", detail)
        return _arriving(outlook, advice, _steady_ms(outlook, wait_min), 0.0, waiting, wait_min)
    if arcing_c[0] > aim_c - _TOO_LITTLE_K:
        advice = TemperatureAdvice("hold", "No arcing needed", "The bath is on aim now.")
        return replace(_arriving(outlook, advice, outlook.now_ms, 0.0, arcing), ready_ms=None)
    if arcing_c.max() < aim_c:
        return TemperatureAdvice("too_late", "Aim out of reach", f"{HORIZON_MIN:.0f} min of arcing would not reach it.")
    arc_min = _minutes_until(arcing_c, aim_c)
    detail = "Arcing from now, that reaches the aim temperature soonest."
    return _arc(outlook, arc_min * outlook.arc_kwh_per_min, _steady_ms(outlook, arc_min), arcing, detail)


def _minutes_until(temperatures_c: Floats, aim_c: float) -> float:
    return float(np.interp(aim_c, np.maximum.accumulate(temperatures_c), _MINUTES_AHEAD))


def _steady_ms(outlook: Outlook, ahead_min: float) -> int:
    """Rounded up, since it moves with the clock."""
    return -(-(outlook.now_ms + round(ahead_min * MINUTE_MS)) // _STEP_MS) * _STEP_MS


def _arc(outlook: Outlook, energy_kwh: float, ready_ms: int, tried: Prediction, detail: str) -> TemperatureAdvice:
    energy_kwh = float(max(round(energy_kwh / _STEP_KWH), 1) * _STEP_KWH)
    arc_min = energy_kwh / outlook.arc_kwh_per_min
    advice = TemperatureAdvice("arc", f"Arc {energy_kwh:.0f} kWh, {arc_min:.1f} min", detail)
    return _arriving(outlook, advice, ready_ms, energy_kwh, tried, arc_min)


def _arriving(
    outlook: Outlook, advice: TemperatureAdvice, ready_ms: int, energy_kwh: float, tried: Prediction, at_min: float = 0
) -> TemperatureAdvice:
    """The advice with where it leads, read off the temperatures that were `tried` for `_MINUTES_AHEAD`."""
    value_c, low_c, high_c = (float(np.interp(at_min, _MINUTES_AHEAD, each).round()) for each in vars(tried).values())
    return replace(
        advice,
        energy_kwh=energy_kwh,
        arc_min=round(energy_kwh / outlook.arc_kwh_per_min, 1),
        ready_ms=ready_ms,
        arrival_c=value_c,
        arrival_low_c=low_c,
        arrival_high_c=high_c,
    )
