"""What the ladle furnace's page says, in each state of a unit."""

from dataclasses import replace
from typing import Any, Final

from fedtwin.clock import local as _local
from fedtwin.config import PlantConfig
from fedtwin.live.live_plant import LivePlant, UnitState, look
from fedtwin_ui import figures
from fedtwin_ui.pages import dashboard
from fedtwin_ui.pages.frame import Readout, over
from fedtwin_ui.pages.frame import minutes as _minutes

_TONES: Final = {"arc": "act", "dip": "act", "no_aim": "act", "too_hot": "warn", "too_late": "warn"}


def ladle(page: Readout, state: UnitState, live: LivePlant, unit: str, view: str) -> Readout:
    config = live.plant.config
    page, (chemistry, problems) = _temperature(page, state, config, unit), look(live, unit, dashboard.TWIN)
    if chemistry and (problems or chemistry.heat != state.heat):  # The worker turns to a new heat twin by twin.
        chemistry = replace(chemistry, status="silent") if chemistry.heat == state.heat else None
    if view == "dashboard":
        page = dashboard.fill(page, chemistry, config.timezone)
    if chemistry is None or not config.grades:
        return page
    if view != "temperature":
        return dashboard.lead(page, chemistry)
    if chemistry.status == "running" and chemistry.advice and chemistry.advice["doses"]:
        return replace(page, detail=f"{page.detail} The dashboard's additions are not counted.")
    return page


def _temperature(page: Readout, state: UnitState, config: PlantConfig, unit: str) -> Readout:
    assert state.advice is not None and state.course is not None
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
    return over(page, state, config.timezone)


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
