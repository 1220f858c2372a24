"""What the ladle furnace's page says, in each state of a unit."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Final
from zoneinfo import ZoneInfo

from connectors.kafka import CONNECTING
from fedtwin.clock import ReplayClock
from fedtwin.live import LivePlant, UnitState, look
from twins.events import MINUTE_MS
from ui import figures

_TWIN: Final = "lf-temperature"
_NONE: Final = "\N{EN DASH}"
_TONES: Final = {"arc": "act", "dip": "act", "no_aim": "act", "too_hot": "warn", "too_late": "warn"}
_ORIGINS: Final = {
    "priors": "textbook values, not yet fitted to this plant",
    "local": "fitted on this plant",
    "federated": "federated",
}


@dataclass(frozen=True)
class Readout:
    labels: str
    clock: str
    alarm: str
    freshness: str
    source: str
    heat: str = ""
    running_heat: str | None = None
    headline: str = "Starting"
    detail: str = "The twin is loading. The first time, it compiles for some seconds."
    tone: str = "idle"
    estimate: str = _NONE
    band: str = ""
    dip: str = _NONE
    dip_note: str = ""
    aim: str = _NONE
    aim_note: str = ""
    model: str = ""
    figure: figures.Figure = field(default_factory=figures.blank)


def read_out(live: LivePlant, unit: str) -> Readout:
    config, now_ms = live.plant.config, live.clock()
    state, problems = look(live, unit, _TWIN)
    labels = ["Simulated" if config.simulated else "", _pace(live.clock) if isinstance(live.clock, ReplayClock) else ""]
    page = Readout(
        labels=" · ".join(filter(None, labels)),
        clock=_local(now_ms, config.timezone, "%Y-%m-%d %H:%M:%S" if labels[1] else "%H:%M:%S"),
        alarm="\n".join([*problems, *([state.warning] if state and state.warning else [])]),
        freshness="stale" if problems else "",
        source=f"{live.source} · Times in {config.timezone}",
    )
    if state is None:
        return replace(page, headline="No advice", detail="") if set(problems) - {CONNECTING} else page
    page = replace(
        page, model=f"Model {state.model}: {_ORIGINS.get(state.origin, state.origin)}" if state.model else ""
    )
    if state.status == "empty":
        ways = (
            "over Kafka, or from fedtwin import"
            if config.kafka
            else "from fedtwin import, or from [kafka] in plant.toml"
        )
        return replace(page, headline="No heat yet", detail=f"Waiting for events of {unit}. They come {ways}.")
    page = replace(page, heat=" · ".join(filter(None, [f"Heat {state.heat}", state.grade])))
    if state.advice is None or state.course is None:
        detail = "The twin failed on this heat; the server's log says why. It goes on with the next."
        return replace(page, headline="No advice", detail=detail, tone="warn")
    advice, running = state.advice, state.status == "running"
    figure = figures.ladle_course(
        state.course,
        start_ms=state.start_ms,
        now_ms=state.as_of_ms,
        aim_c=None if advice["action"] == "no_aim" else advice["aim_temperature_c"],
        aim_ms=advice["aim_time_ms"],
        running=running,
        timezone=config.timezone,
        key=f"{config.name} {unit} {state.heat}",
    )
    page = replace(page, figure=figure, **_tiles(state, advice, state.course, config.timezone))
    if running:
        start = f" Start by {_local(ms, config.timezone)}." if (ms := advice["start_by_ms"]) else ""
        words = {"headline": advice["headline"], "detail": advice["detail"] + start}
        return replace(page, running_heat=state.heat, tone=_TONES.get(advice["action"], ""), **words)
    last = _local(state.as_of_ms, config.timezone, "%Y-%m-%d at %H:%M")
    headline = "Heat ended" if state.status == "ended" else "No news of this heat"
    return replace(page, headline=headline, detail=f"Shown as of its last event, {last}. Waiting for the next heat.")


def _tiles(state: UnitState, advice: dict[str, Any], course: dict[str, Any], timezone: str) -> dict[str, Any]:
    tiles = {"band": "needs a first dip", "dip_note": "none yet", "aim_note": "none set"}
    running, past = state.status == "running", course["past"]
    if past["time_ms"]:
        then = "" if running else f", at {_local(past['time_ms'][-1], timezone)}"
        tiles["estimate"] = f"{past['temperature_c'][-1]:.0f} °C"
        tiles["band"] = f"90 %: {past['low_c'][-1]:.0f} to {past['high_c'][-1]:.0f} °C{then}"
    if course["dips"]:
        dip = course["dips"][-1]
        age = f", {_minutes(state.as_of_ms - dip['time_ms'])} ago" if running else ""
        tiles["dip"] = f"{dip['temperature_c']:.0f} °C{'' if dip['trusted'] else ' ?'}"
        tiles["dip_note"] = f"{'at' if dip['trusted'] else 'distrusted,'} {_local(dip['time_ms'], timezone)}{age}"
    if advice["aim_temperature_c"] is not None:
        tiles["aim"], tiles["aim_note"] = f"{advice['aim_temperature_c']:g} °C", "no time set"
    if (aim_ms := advice["aim_time_ms"]) is not None:
        left_ms = aim_ms - state.as_of_ms
        left = f", in {_minutes(left_ms)}" if left_ms >= 0 else f", {_minutes(-left_ms)} ago"
        tiles["aim_note"] = f"at {_local(aim_ms, timezone)}{left if running else ''}"
    return tiles


def _pace(clock: ReplayClock) -> str:
    return "Replay, finished" if clock.finished else f"Replay, {clock.speed:g}\N{MULTIPLICATION SIGN} speed"


def _minutes(span_ms: int) -> str:
    return f"{span_ms // MINUTE_MS} min" if span_ms >= MINUTE_MS else "under 1 min"


def _local(time_ms: int, timezone: str, form: str = "%H:%M") -> str:
    return datetime.fromtimestamp(time_ms / 1000, ZoneInfo(timezone)).strftime(form)
