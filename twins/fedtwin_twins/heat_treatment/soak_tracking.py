"""Follow a batch in the furnace: compute its core's temperature, and tell when its soak is done.

The soak is the time that the core spends at temperature. The core is not measured. It is computed by conduction from
the furnace's readings so far, and forecast with the furnace at its set point.
"""

from dataclasses import dataclass
from math import ceil
from typing import Final, Literal

import numpy as np

from fedtwin_twins.contract import Floats
from fedtwin_twins.events import HOUR_MS, MINUTE_MS, NEVER_MS
from fedtwin_twins.heat_treatment.conduction import ROOM_C, Body, Medium, conduct
from fedtwin_twins.heats import Heats, heat_times
from fedtwin_twins.messages import Message

Status = Literal["heating", "soaking", "done", "out", "trouble"]

_FURNACE_RANGE_C: Final = (0.0, 1400.0)  # a broken thermocouple reads outside
_LOOK_AHEAD_MIN: Final = 48 * 60
_STALE_MS: Final = HOUR_MS // 2  # After this long without a reading, the soak is not forecast.
# A furnace that gains fewer kelvin than this in these minutes has stopped heating up.
_STALLED_MIN, _STALLED_K = 30.0, 2.0
_POINTS: Final = 240  # The number of times on the curves that are shown.


@dataclass(frozen=True)
class PlannedSoak:
    """The soak that a batch should get. Time counts while the core is at most `within_k` below the set point."""

    body: Body
    medium: Medium
    set_point_c: float
    soak_min: float
    within_k: float = 10.0


@dataclass(frozen=True)
class SoakProgress:
    """The state of a batch's soak at one moment, as the unit's screen shows it."""

    status: Status
    headline: Message
    set_point_c: float
    core_c: float
    soaked_min: float
    soak_min: float
    done_ms: int | None  # past or expected, if the furnace keeps its set point from now on
    as_of_ms: int
    times_ms: list[int]  # The times of the three curves below: the past, and ahead until the soak is done.
    furnace_course_c: list[float]
    core_course_c: list[float]
    surface_course_c: list[float]


def first_time_at_level(times: Floats, values: Floats, level: float) -> float | None:
    """Return the interpolated time at which the values first reach the level, or None if they never do."""
    after = int(np.argmax(values >= level))
    if values[after] < level:
        return None
    around = slice(max(after - 1, 0), after + 1)
    return float(np.interp(level, values[around], times[around]))


def _furnace_has_stalled(minutes: Floats, furnace_c: Floats, plan: PlannedSoak) -> bool:
    """Return whether the furnace has lately been too cold for the soak, and has hardly warmed."""
    since_min = minutes[-1] - _STALLED_MIN
    rise_k = furnace_c[-1] - np.interp(since_min, minutes, furnace_c)
    cold = furnace_c[minutes >= since_min].max() < plan.set_point_c - plan.within_k
    return bool(since_min >= minutes[0] and cold and rise_k < _STALLED_K)


def follow_soak(heat: Heats, plan: PlannedSoak, as_of_ms: int) -> SoakProgress | None:
    """Return the progress of a batch's soak at `as_of_ms`, or None if the furnace has no usable reading.

    The batch is taken to go in cold at its last `start` marker, or else at the first reading.
    """
    time_ms, value = heat.events["time_ms"].to_numpy(), heat.events["value"].to_numpy()
    past = time_ms <= as_of_ms
    is_reading = heat.is_a("measurement", "temperature_c") & np.asarray(heat.events["where"] != "part") & past
    is_reading &= (heat.events["until_ms"].to_numpy() > as_of_ms) & (value > _FURNACE_RANGE_C[0])
    is_reading &= value < _FURNACE_RANGE_C[1]
    starts_ms = time_ms[heat.is_a("marker", "start") & past]
    if len(starts_ms):
        is_reading &= time_ms >= starts_ms[-1]
    if not is_reading.any():
        return None
    start_ms = int(starts_ms[-1] if len(starts_ms) else time_ms[is_reading][0])
    end_ms = heat_times(heat, as_of_ms)[0].end_ms
    out_ms = NEVER_MS if end_ms is None else max(end_ms, start_ms)
    reading_min, now_min = (time_ms[is_reading] - start_ms) / MINUTE_MS, (min(as_of_ms, out_ms) - start_ms) / MINUTE_MS

    # Simulate the past from the readings, and the future with the furnace at its set point.
    past_min = np.union1d(np.linspace(0, now_min, _POINTS), reading_min[reading_min < now_min])
    future_min = now_min + np.arange(0 if out_ms < NEVER_MS else _LOOK_AHEAD_MIN + plan.soak_min)
    minutes, now_index = np.concatenate([past_min, future_min]), len(past_min) - 1
    furnace_c = np.concatenate(
        [np.interp(past_min, reading_min, value[is_reading]), np.full(len(future_min), plan.set_point_c)]
    )
    part = conduct(plan.body, plan.medium, 60 * minutes, furnace_c, ROOM_C)
    core_is_hot = part.core_c >= plan.set_point_c - plan.within_k
    soaked_min = np.concatenate([[0.0], np.cumsum(np.diff(minutes) * (core_is_hot[1:] & core_is_hot[:-1]))])
    done_min = first_time_at_level(minutes, soaked_min, max(plan.soak_min, 1e-6))

    core_c, set_c = float(part.core_c[now_index]), plan.set_point_c
    status: Status = "trouble"
    if out_ms < NEVER_MS:
        status = "out"
        headline = Message(
            "Out of the furnace, soaked for {soaked:.0f} of {planned:.0f} min",
            soaked=soaked_min[now_index],
            planned=plan.soak_min,
        )
    elif (silent_ms := as_of_ms - time_ms[is_reading][-1]) > _STALE_MS:
        done_min = None
        headline = Message(
            "No furnace reading for {minutes:.0f} min: check the soak by hand", minutes=silent_ms / MINUTE_MS
        )
    elif core_c > set_c + 2 * plan.within_k:
        headline = Message(
            "Core at {core_c:.0f} °C, above the set point of {set_c:.0f} °C: check the furnace",
            core_c=core_c,
            set_c=set_c,
        )
    elif done_min is None:
        headline = Message(
            "Core at {core_c:.0f} °C: it will not reach {set_c:.0f} °C within two days", core_c=core_c, set_c=set_c
        )
    elif done_min > now_min and _furnace_has_stalled(reading_min, value[is_reading], plan):
        done_min = None
        headline = Message(
            "The furnace stays at {furnace_c:.0f} °C, below its set point: check it", furnace_c=value[is_reading][-1]
        )
    elif done_min <= now_min:
        status, headline = "done", Message("Soak done: the batch can come out")
    elif core_is_hot[now_index]:
        status, headline = "soaking", Message("Soaking: soak done in {minutes} min", minutes=ceil(done_min - now_min))
    else:
        status, headline = "heating", Message("Heating: soak done in {minutes} min", minutes=ceil(done_min - now_min))
    shown_min = np.linspace(0, max(now_min, done_min or 0), _POINTS)
    furnace, core, surface = (
        np.interp(shown_min, minutes, curve_c).round(1).tolist() for curve_c in (furnace_c, part.core_c, part.surface_c)
    )
    return SoakProgress(
        status=status,
        headline=headline,
        set_point_c=plan.set_point_c,
        core_c=round(core_c, 1),
        soaked_min=round(float(soaked_min[now_index]), 1),
        soak_min=plan.soak_min,
        done_ms=None if done_min is None else start_ms + round(done_min) * MINUTE_MS,
        as_of_ms=as_of_ms,
        times_ms=(start_ms + shown_min * MINUTE_MS).astype(np.int64).tolist(),
        furnace_course_c=furnace,
        core_course_c=core,
        surface_course_c=surface,
    )
