"""Fills a heat-treatment furnace's screen: the core's temperature, the end of the soak, and the expected results.

The soak is the time for which the part is held at temperature.
"""

from dataclasses import replace

from fedtwin.clock import local_text
from fedtwin.live.live_plant import LivePlant, UnitState
from fedtwin_ui.figures.heat_treatment import soak_course
from fedtwin_ui.pages.unit_readout import NO_VALUE, Tile, UnitReadout, mark_heat_over

_NO_SOAK_HINT = "To follow the soak, send the part's size, the set point, the time, and the furnace's temperature_c."


def fill_batch_readout(readout: UnitReadout, state: UnitState, live: LivePlant, unit: str, view: str) -> UnitReadout:
    """Return the readout with the batch's advice, tiles and plot filled in."""
    assert state.advice is not None and state.course is not None
    soak, zone = state.course["soak"], live.plant.config.timezone
    tiles = [_expected_tile(**each) for each in state.advice["expected"]]
    readout = replace(readout, headline=state.advice["headline"], detail="" if soak else _NO_SOAK_HINT, tone="")
    if soak:
        done = NO_VALUE if soak["done_ms"] is None else local_text(soak["done_ms"], zone, "%H:%M")
        soaked = f"{soak['soaked_min']:.0f} of {soak['soak_min']:.0f} min soaked"
        soak_tiles = [
            Tile("Core, calculated", "calculated", f"{soak['core_c']:.0f} °C", f"set point {soak['set_point_c']:g} °C"),
            Tile("Soak done at", "calculated", done, soaked),
        ]
        tiles = soak_tiles + tiles
        tone = {"done": "act", "trouble": "warn"}.get(soak["status"], "")
        readout = replace(readout, tone=tone, figure=soak_course(soak, f"{unit} {state.heat}", zone))
    readout = replace(readout, tiles=tuple(tiles[:4]))
    readout = readout if state.status == "running" else replace(mark_heat_over(readout, state, zone), tone="idle")
    # The CSS class "soaks" makes the plot visible.
    return replace(readout, tone=readout.tone + " soaks" * bool(soak))


def _expected_tile(name: str, unit: str, value: float, low: float, high: float) -> Tile:
    """Return the tile of one expected result, such as the hardness, with its 90 % interval."""
    title = (unit and name.rpartition("_")[0].replace("_", " ").capitalize()) or name  # The name ends in the unit.
    return Tile(f"{title}, expected", "calculated", f"{value:g} {unit}", f"90 %: {low:g} to {high:g} {unit}")
