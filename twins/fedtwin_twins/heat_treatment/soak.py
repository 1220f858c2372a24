"""A batch in the furnace: its core's temperature from the furnace's, and when its soak is done."""

from dataclasses import dataclass
from typing import Final, Literal

import numpy as np

from fedtwin_twins.contract import Floats
from fedtwin_twins.events import HOUR_MS, MINUTE_MS, NEVER_MS
from fedtwin_twins.heat_treatment.conduction import ROOM_C, Body, Medium, conduct
from fedtwin_twins.heats import Heats

Status = Literal["heating", "soaking", "done", "out", "trouble"]

_FURNACE_RANGE_C: Final = (0.0, 1400.0)  # a broken thermocouple reads outside
_LOOK_AHEAD_MIN: Final = 48 * 60
_STALE_MS: Final = HOUR_MS // 2
_STALLED_MIN, _STALLED_K = 30.0, 2.0  # a furnace that gains less than this has stopped heating up
_POINTS: Final = 240


@dataclass(frozen=True)
class Hold:
    """What a batch is in the furnace for. The soak counts while the core is no more than `within_k` too cold."""

    body: Body
    medium: Medium
    set_point_c: float
    soak_min: float
    within_k: float = 10.0


@dataclass(frozen=True)
class Soak:
    status: Status
    headline: str
    set_point_c: float
    core_c: float
    soaked_min: float
    soak_min: float
    done_ms: int | None  # past or expected, if the furnace keeps its set point from now on
    as_of_ms: int
    times_ms: list[int]  # the course so far, and ahead until the soak is done
    furnace_course_c: list[float]
    core_course_c: list[float]
    surface_course_c: list[float]


def reached_at(times: Floats, values: Floats, level: float) -> float | None:
    """When the values first reach the level, interpolated."""
    after = int(np.argmax(values >= level))
    if values[after] < level:
        return None
    around = slice(max(after - 1, 0), after + 1)
    return float(np.interp(level, values[around], times[around]))


def _stays_cold(minutes: Floats, furnace_c: Floats, hold: Hold) -> bool:
    since_min = minutes[-1] - _STALLED_MIN
    rise_k = furnace_c[-1] - np.interp(since_min, minutes, furnace_c)
    cold = furnace_c[minutes >= since_min].max() < hold.set_point_c - hold.within_k
    return bool(since_min >= minutes[0] and cold and rise_k < _STALLED_K)


def follow_soak(heat: Heats, hold: Hold, as_of_ms: int) -> Soak | None:
    """From the furnace's readings since the batch went in cold: at its last `start`, or else at the first reading."""
    time_ms, value = heat.events["time_ms"].to_numpy(), heat.events["value"].to_numpy()
    past = time_ms <= as_of_ms
    read = heat.is_a("measurement", "temperature_c") & np.asarray(heat.events["where"] != "part") & past
    read &= (heat.events["until_ms"].to_numpy() > as_of_ms) & (value > _FURNACE_RANGE_C[0])
    read &= value < _FURNACE_RANGE_C[1]
    starts_ms = time_ms[heat.is_a("marker", "start") & past]
    if len(starts_ms):
        read &= time_ms >= starts_ms[-1]
    if not read.any():
        return None
    start_ms = int(starts_ms[-1] if len(starts_ms) else time_ms[read][0])
    out_ms = int(time_ms[heat.is_a("marker", "end") & past & (time_ms > start_ms)].min(initial=NEVER_MS))
    read_min, now_min = (time_ms[read] - start_ms) / MINUTE_MS, (min(as_of_ms, out_ms) - start_ms) / MINUTE_MS
    so_far = np.union1d(np.linspace(0, now_min, _POINTS), read_min[read_min < now_min])
    ahead = now_min + np.arange(0 if out_ms < NEVER_MS else _LOOK_AHEAD_MIN + hold.soak_min)
    minutes, now = np.concatenate([so_far, ahead]), len(so_far) - 1
    furnace_c = np.concatenate([np.interp(so_far, read_min, value[read]), np.full(len(ahead), hold.set_point_c)])
    part = conduct(hold.body, hold.medium, 60 * minutes, furnace_c, ROOM_C)
    hot = part.core_c >= hold.set_point_c - hold.within_k
    soaked_min = np.concatenate([[0.0], np.cumsum(np.diff(minutes) * (hot[1:] & hot[:-1]))])
    done_min = reached_at(minutes, soaked_min, max(hold.soak_min, 1e-6))

    core_c, soaked = float(part.core_c[now]), f"{soaked_min[now]:.0f} of {hold.soak_min:.0f} min"
    status: Status = "trouble"
    if out_ms < NEVER_MS:
        status, headline = "out", f"Out of the furnace, soaked for {soaked}"
    elif (silent_ms := as_of_ms - time_ms[read][-1]) > _STALE_MS:
        headline, done_min = f"No furnace reading for {silent_ms / MINUTE_MS:.0f} min: check the soak by hand", None
    elif core_c > hold.set_point_c + 2 * hold.within_k:
        headline = f"Core at {core_c:.0f} °C, above the set point of {hold.set_point_c:.0f} °C: check the furnace"
    elif done_min is None:
        headline = f"Core at {core_c:.0f} °C: it will not reach {hold.set_point_c:.0f} °C within two days"
    elif done_min > now_min and _stays_cold(read_min, value[read], hold):
        headline, done_min = f"The furnace stays at {value[read][-1]:.0f} °C, below its set point: check it", None
    elif done_min <= now_min:
        status, headline = "done", "Soak done: the batch can come out"
    else:
        status = "soaking" if hot[now] else "heating"
        headline = f"{status.capitalize()}: soak done in {np.ceil(done_min - now_min):.0f} min"
    shown = np.linspace(0, max(now_min, done_min or 0), _POINTS)
    furnace, core, surface = (
        np.interp(shown, minutes, course).round(1).tolist() for course in (furnace_c, part.core_c, part.surface_c)
    )
    return Soak(
        status=status,
        headline=headline,
        set_point_c=hold.set_point_c,
        core_c=round(core_c, 1),
        soaked_min=round(float(soaked_min[now]), 1),
        soak_min=hold.soak_min,
        done_ms=None if done_min is None else start_ms + round(done_min) * MINUTE_MS,
        as_of_ms=as_of_ms,
        times_ms=(start_ms + shown * MINUTE_MS).astype(np.int64).tolist(),
        furnace_course_c=furnace,
        core_course_c=core,
        surface_course_c=surface,
    )
