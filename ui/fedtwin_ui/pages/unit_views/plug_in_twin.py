"""Fills the screen of a unit whose twin is a plug-in, about which the pages know nothing.

It shows the advice's headline, a tile for each number in the advice, and a plot if the twin's course is a
`fedtwin.Course`.
"""

from dataclasses import fields, replace
from html import escape
from typing import Any, Final

from fedtwin.clock import local_text
from fedtwin.live.live_plant import LivePlant, UnitState
from fedtwin_twins.plot_data import Course
from fedtwin_ui.figures import common
from fedtwin_ui.pages.unit_readout import Tile, UnitReadout, mark_heat_over

_UNIT_BY_SUFFIX: Final = {
    "k_per_min": "K/min", "t_per_h": "t/h", "c": "°C", "k": "K", "kg": "kg", "t": "t", "kwh": "kWh", "mw": "MW",
    "nm3": "Nm³", "pct": "%", "ppm": "ppm", "mm": "mm", "min": "min", "s": "s",
}  # fmt: skip


def fill_plug_in_readout(readout: UnitReadout, state: UnitState, live: LivePlant, unit: str, view: str) -> UnitReadout:
    """Return the readout with the twin's advice, tiles and plot filled in."""
    assert state.advice is not None and state.course is not None
    zone, advice = live.plant.config.timezone, state.advice
    if plotted := state.course.keys() >= {field.name for field in fields(Course)}:
        readout = replace(readout, figure=_figure(state, zone, f"{unit} {state.heat}"))
    if state.status != "running":
        readout = mark_heat_over(readout, state, zone)
    else:
        tiles = tuple(_tile(name, value, zone) for name, value in advice.items() if type(value) in (int, float))
        tone = advice["tone"] if advice.get("tone") in ("act", "warn") else ""
        readout = replace(readout, headline=advice["headline"], detail=advice.get("detail", ""), tone=tone, tiles=tiles)
    # The CSS class "plots" makes the plot visible.
    return replace(readout, tone=readout.tone + " plots" * plotted)


def _tile(name: str, value: float, zone: str) -> Tile:
    """Return the tile of one number. Its unit is read from the end of its name, as in `superheat_k`."""
    if name.endswith("_ms"):
        name, text = name.removesuffix("_ms"), local_text(int(value), zone, "%H:%M")
    else:
        ending = next((each for each in _UNIT_BY_SUFFIX if name.endswith(f"_{each}")), "")
        name, text = name.removesuffix(f"_{ending}"), f"{value:.6g} {_UNIT_BY_SUFFIX.get(ending, '')}".rstrip()
    return Tile(name[:1].upper() + name[1:].replace("_", " "), "calculated", text)


def _figure(state: UnitState, zone: str, key: str) -> common.Figure:
    """Plot the course so far, its forecast while the heat runs, the readings and the limits."""
    assert state.course is not None
    course, times, running = state.course, common.time_formatter(state.as_of_ms, zone), state.status == "running"
    data: list[Any] = []
    for name in ("past", "ahead")[: 1 + running]:
        curve = course[name]
        data += common.curve_with_band(
            times(curve["time_ms"]), curve["value"], curve["low"], curve["high"], name == "ahead"
        )
    pairs = zip(course["readings_ms"], course["readings"], strict=True)
    readings = [{"time_ms": ms, "value": value, "trusted": True} for ms, value in pairs]
    data += common.reading_markers(readings, times, "Reading", ".4g", -float("inf"), float("inf"))
    shapes = [common.horizontal_line(limit) for limit in course["limits"]] + [
        common.vertical_line(*times([state.as_of_ms]))
    ] * running
    layout = common.time_layout(key, shapes)
    layout["xaxis"] |= {"anchor": "y"}
    axis = {"title": {"text": escape(course["label"])}, "gridcolor": common.GRID_COLOUR, "zeroline": False}
    return {"data": data, "layout": layout | {"yaxis": axis}}
