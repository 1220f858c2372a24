"""The Shop page, which shows every unit at a glance, with its heat and its next action."""

from typing import Any, Final
from urllib.parse import urlencode

from dash import html

from fedtwin.live.live_plant import LivePlant
from fedtwin_ui.access.permissions import reads
from fedtwin_ui.pages import forms, unit_screen
from fedtwin_ui.pages.page_shell import Page, Plants
from fedtwin_ui.pages.unit_readout import Tile, split_into_clauses


def _draw(plants: Plants) -> dict[str, Any]:
    """Return a card for each unit that the caller may see, as component properties by id."""
    return {"shop": {"children": [_card(label, *place) for label, place in forms.screens_of(plants).items()]}}


def _card(label: str, live: LivePlant, unit: str) -> html.A:
    """Return one unit's card, which links to its screen."""
    readout = unit_screen.read_unit(live, unit, unit_screen.views_of(live, unit)[0])
    ladle_tiles = (
        Tile("Bath, calculated", "calculated", readout.estimate),
        Tile("Last dip, measured", "measured", readout.dip),
    )
    tiles = readout.tiles or ladle_tiles * (live.plant.config.units[unit].process == "lf")
    values = [
        html.Div([forms.hint(tile.title), html.Div(tile.value, className=f"value {tile.kind}")]) for tile in tiles[:4]
    ]
    parts = [
        html.H2([html.Span(label), html.Span(readout.heat)]),
        html.Div(html.Div(split_into_clauses(readout.headline)), className=f"action {readout.tone}"),
        html.Div(values, className="values") if readout.shown_heat else forms.hint(readout.detail),
        html.Div("\n".join(filter(None, [readout.alarm, readout.cautions])), className="refused"),
    ]
    return html.A(parts, href=f"/?{urlencode({'screen': label})}", className=f"card {readout.freshness}")


PAGE: Final = Page("shop", "Shop", lambda app, plants: html.Div(id="shop"), reads, order=1, watched=(), draw=_draw)
