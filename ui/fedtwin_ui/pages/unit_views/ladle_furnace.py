"""Fills a ladle furnace's screen from its two twins, `lf-temperature` and `lf-chemistry`.

The temperature's advice, tiles and plot are made here. What the chemistry twin adds is in `ladle_dashboard`.
"""

from dataclasses import replace
from typing import Any, Final

from fedtwin.clock import local_text
from fedtwin.live.live_plant import LivePlant, UnitState, read_unit_state
from fedtwin.plant_config import PlantConfig
from fedtwin_ui import figures
from fedtwin_ui.pages.unit_readout import UnitReadout, format_minutes, mark_heat_over
from fedtwin_ui.pages.unit_views import ladle_dashboard

_TONES: Final = {"arc": "act", "dip": "act", "no_aim": "act", "too_hot": "warn", "too_late": "warn"}


def fill_ladle_readout(readout: UnitReadout, state: UnitState, live: LivePlant, unit: str, view: str) -> UnitReadout:
    """Return the readout with the advice of both twins filled in. `state` is that of the temperature twin."""
    config = live.plant.config
    readout = _fill_temperature(readout, state, config, unit)
    chemistry, problems = read_unit_state(live, unit, ladle_dashboard.CHEMISTRY_TWIN)
    # The worker turns to a new heat one twin at a time, so the chemistry may still be of another heat. Then it is
    # left out. If it is of this heat but has problems, its values are shown without its advice.
    if chemistry and (problems or chemistry.heat != state.heat):
        chemistry = replace(chemistry, status="silent") if chemistry.heat == state.heat else None
    if view == "dashboard":
        readout = ladle_dashboard.fill_dashboard(readout, chemistry, config.timezone)
    if chemistry is None or not config.grades:
        return readout
    if view != "temperature":
        return ladle_dashboard.merge_chemistry_advice(readout, chemistry)
    if chemistry.status == "running" and chemistry.advice and chemistry.advice["doses"]:
        return replace(readout, detail=f"{readout.detail} The dashboard's additions are not counted.")
    return readout


def _fill_temperature(readout: UnitReadout, state: UnitState, config: PlantConfig, unit: str) -> UnitReadout:
    """Return the readout with the temperature twin's advice, tiles and plot filled in."""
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
    readout = replace(readout, figure=figure, **_tile_texts(state, advice, state.course, config.timezone))
    if running:
        start = f" Start by {local_text(ms, config.timezone)}." if (ms := advice["start_by_ms"]) else ""
        texts = {"headline": advice["headline"], "detail": advice["detail"] + start}
        return replace(readout, running_heat=state.heat, tone=_TONES.get(advice["action"], ""), **texts)
    return mark_heat_over(readout, state, config.timezone)


def _tile_texts(state: UnitState, advice: dict[str, Any], course: dict[str, Any], timezone: str) -> dict[str, Any]:
    """Return the texts for the calculated temperature, the last dip and the aim, by their field of the readout."""
    tiles = {"band": "needs a first dip", "dip_note": "none yet", "aim_note": "none set"}
    running, past = state.status == "running", course["past"]
    if past["time_ms"]:
        then = "" if running else f", at {local_text(past['time_ms'][-1], timezone)}"
        tiles["estimate"] = f"{past['temperature_c'][-1]:.0f} °C"
        tiles["band"] = f"90 %: {past['low_c'][-1]:.0f} to {past['high_c'][-1]:.0f} °C{then}"
    if course["dips"]:
        dip = course["dips"][-1]
        age = f", {format_minutes(state.as_of_ms - dip['time_ms'])} ago" if running else ""
        tiles["dip"] = f"{dip['temperature_c']:.0f} °C{'' if dip['trusted'] else ' ?'}"
        tiles["dip_note"] = f"{'at' if dip['trusted'] else 'distrusted,'} {local_text(dip['time_ms'], timezone)}{age}"
    if advice["aim_temperature_c"] is not None:
        tiles["aim"], tiles["aim_note"] = f"{advice['aim_temperature_c']:g} °C", "no time set"
    if (aim_ms := advice["aim_time_ms"]) is not None:
        left_ms = aim_ms - state.as_of_ms
        left = f", in {format_minutes(left_ms)}" if left_ms >= 0 else f", {format_minutes(-left_ms)} ago"
        tiles["aim_note"] = f"at {local_text(aim_ms, timezone)}{left if running else ''}"
    return tiles
