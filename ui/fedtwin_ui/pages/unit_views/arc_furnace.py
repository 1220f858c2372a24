"""Fills an arc furnace's screen with the advice, tiles and plot of the twin `eaf`.

The view "temperature" shows the bath and the meltdown, and the view "chemistry" shows carbon and oxygen.
"""

from dataclasses import replace
from typing import Any, Final

from fedtwin.clock import local_text
from fedtwin.live.live_plant import LivePlant, UnitState
from fedtwin_ui import figures
from fedtwin_ui.pages.unit_readout import Tile, UnitReadout, format_minutes, mark_heat_over

_TONES: Final = {"charge": "act", "dip": "act", "tap": "act", "no_aim": "act", "ended": "idle"}
_FORMATS_AND_UNITS: Final = {
    "temperature_c": ("{:.0f}", "°C"),
    "meltdown": ("{:.0f}", "%"),
    "carbon_pct": ("{:.3f}", "%"),
    "C": ("{:.3f}", "%"),
    "oxygen_ppm": ("{:.0f}", "ppm"),
}


def fill_arc_furnace_readout(
    readout: UnitReadout, state: UnitState, live: LivePlant, unit: str, view: str
) -> UnitReadout:
    """Return the readout with the heat's advice, tiles and plot filled in."""
    config = live.plant.config
    assert state.advice is not None and state.course is not None
    advice, course, zone, running = state.advice, state.course, config.timezone, state.status == "running"
    if view == "chemistry":
        lanes = "carbon_pct", "oxygen_ppm"
        tiles = (
            _calculated_tile("Carbon", course, "carbon_pct"),
            _measured_tile("Last sample", state, course, "C", zone),
            _calculated_tile("Oxygen", course, "oxygen_ppm"),
            _measured_tile("Last probe", state, course, "oxygen_ppm", zone),
        )
    else:
        lanes = "temperature_c", "meltdown"
        tiles = (
            _calculated_tile("Bath", course, "temperature_c"),
            _measured_tile("Last dip", state, course, "temperature_c", zone),
            _calculated_tile("Meltdown", course, "meltdown", 100),
            _energy_tile(advice if running else None, course, zone),
        )
    timing: dict[str, Any] = {
        "start_ms": state.start_ms,
        "now_ms": state.as_of_ms,
        "running": running,
        "timezone": zone,
    }
    figure = figures.arc_furnace_course(
        course, advice["set_points"], lanes, **timing, key=f"{config.name} {unit} {state.heat}"
    )
    readout = replace(readout, figure=figure, tiles=tiles, assumed=" ".join(course["degraded"]))
    if not running:
        return mark_heat_over(readout, state, zone)
    steps = {"Burners off": advice["burners_off_ms"], f"Basket {advice['next_basket']}": advice["charge_ms"]}
    coming_steps = [f"{step} at {local_text(ms, zone)}." for step, ms in steps.items() if ms and ms > state.as_of_ms]
    return replace(
        readout,
        running_heat=state.heat,
        headline=advice["headline"],
        detail=" ".join([advice["detail"], *coming_steps]),
        tone=_TONES.get(advice["action"], ""),
        cautions="\n".join([*advice["warnings"], *advice["conflicts"]]),
    )


def _calculated_tile(title: str, course: dict[str, Any], name: str, factor: float = 1) -> Tile:
    """Return the tile of a quantity's newest calculated value, with its 90 % interval."""
    tile, band, (form, unit) = (
        Tile(f"{title}, calculated", "calculated"),
        course["past"][name],
        _FORMATS_AND_UNITS[name],
    )
    if not band["value"]:
        return tile
    if band["value"][-1] is None:
        return tile._replace(note="no bath yet")
    value, low, high = (form.format(factor * band[part][-1]) for part in ("value", "low", "high"))
    return tile._replace(value=f"{value} {unit}", note=f"90 %: {low} to {high} {unit}")


def _measured_tile(title: str, state: UnitState, course: dict[str, Any], name: str, timezone: str) -> Tile:
    """Return the tile of a quantity's last reading and its age. Carbon's tile also shows P and Cu."""
    tile, (form, unit) = Tile(f"{title}, measured", "measured", note="none yet"), _FORMATS_AND_UNITS[name]
    if not (readings := [reading for reading in course["readings"] if reading["name"] == name]):
        return tile
    last = readings[-1]
    age = f", {format_minutes(state.as_of_ms - last['time_ms'])} ago" if state.status == "running" else ""
    note = f"{'at' if last['trusted'] else 'distrusted,'} {local_text(last['time_ms'], timezone)}{age}"
    others = [each for each in course["readings"] if name == "C" and each["name"] in ("P", "Cu")]
    newest_pct = {each["name"]: each["value"] for each in others}
    analysis = ", ".join(f"{element} {pct:g} %" for element, pct in newest_pct.items())
    value = f"{form.format(last['value'])} {unit}{'' if last['trusted'] else ' ?'}"
    return tile._replace(value=value, note=f"{note}\n{analysis}".strip())


def _energy_tile(advice: dict[str, Any] | None, course: dict[str, Any], timezone: str) -> Tile:
    """Return the tile of the electricity and oxygen still needed, or of those spent if that is not known."""
    if advice is None or advice["energy_kwh"] is None:
        note = f"{course['electricity_kwh_per_t']:.0f} kWh/t, {course['oxygen_nm3']:,.0f} Nm³ oxygen"
        return Tile("Spent", "", f"{course['electricity_kwh']:,.0f} kWh", note)
    notes = [] if advice["oxygen_nm3"] is None else [f"{advice['oxygen_nm3']:,.0f} Nm³ oxygen"]
    notes += [] if advice["tap_ms"] is None else [f"tap at {local_text(advice['tap_ms'], timezone)}"]
    return Tile("Still needed, calculated", "calculated", f"{advice['energy_kwh']:,.0f} kWh", ", ".join(notes))
