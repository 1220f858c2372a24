"""The shop at a glance: every unit with its heat and its next action."""

from typing import Any, Final
from urllib.parse import urlencode

from dash import html

from fedtwin.live.live_plant import LivePlant
from fedtwin_ui.access.needs import reads
from fedtwin_ui.pages import forms, screen
from fedtwin_ui.pages.frame import Tile, in_clauses
from fedtwin_ui.pages.page import Page, Plants


def _draw(plants: Plants) -> dict[str, Any]:
    return {"shop": {"children": [_card(label, *place) for label, place in forms.screens_of(plants).items()]}}


def _card(label: str, live: LivePlant, unit: str) -> html.A:
    seen = screen.read_unit(live, unit, screen.views_of(live, unit)[0])
    bath = Tile("Bath, calculated", "calculated", seen.estimate), Tile("Last dip, measured", "measured", seen.dip)
    tiles = seen.tiles or bath * (live.plant.config.units[unit].process == "lf")
    values = [html.Div([forms.hint(t.title), html.Div(t.value, className=f"value {t.kind}")]) for t in tiles[:4]]
    parts = [
        html.H2([html.Span(label), html.Span(seen.heat)]),
        html.Div(html.Div(in_clauses(seen.headline)), className=f"action {seen.tone}"),
        html.Div(values, className="values") if seen.shown_heat else forms.hint(seen.detail),
        html.Div("\n".join(filter(None, [seen.alarm, seen.cautions])), className="refused"),
    ]
    return html.A(parts, href=f"/?{urlencode({'screen': label})}", className=f"card {seen.freshness}")


PAGE: Final = Page("shop", "Shop", lambda app, plants: html.Div(id="shop"), reads, order=1, watched=(), draw=_draw)
