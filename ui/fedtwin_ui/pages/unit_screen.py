"""The operator's screen, which shows one unit live: the advice for its heat, above a choice of views.

A view is a tab, such as Temperature or Corrections; their modules are in `unit_views`. The layout holds all views at
once, and a CSS class shows the chosen one. The live values come from `draw`, by way of `live_updates`. The views with
forms have Dash callbacks of their own.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Final, NamedTuple

from dash import ClientsideFunction, Dash, Input, Output, State, dcc, html, no_update

from fedtwin.installed_twins import twins_of
from fedtwin.live.live_plant import LivePlant
from fedtwin.shop.aims_and_set_points import set_aim
from fedtwin_ui import figures
from fedtwin_ui.access.permissions import operates, reads
from fedtwin_ui.pages import forms
from fedtwin_ui.pages.page_shell import KEEP_IN_SESSION, Page, Plants
from fedtwin_ui.pages.unit_readout import FillReadout, Tile, UnitReadout, read_out, split_into_clauses
from fedtwin_ui.pages.unit_views import (
    analysis_and_footprint,
    corrections,
    history,
    ladle_dashboard,
    prices,
    set_points,
    what_if,
)
from fedtwin_ui.pages.unit_views.arc_furnace import fill_arc_furnace_readout
from fedtwin_ui.pages.unit_views.heat_treatment_batch import fill_batch_readout
from fedtwin_ui.pages.unit_views.ladle_furnace import fill_ladle_readout
from fedtwin_ui.pages.unit_views.plug_in_twin import fill_plug_in_readout


class _ProcessScreen(NamedTuple):
    """The screen of one built-in process: its main twin, the function that fills it, and its views."""

    twin: str
    draw: FillReadout
    views: tuple[str, ...]


_VIEW_TITLES: Final = {
    "advice": "Advice",
    "dashboard": "Dashboard",
    "temperature": "Temperature",
    "chemistry": "Carbon and oxygen",
    "analysis": "Analysis",
    "what-if": "What-if",
    "prices": "Prices",
    "footprint": "Footprint",
    "set-points": "Set-points",
    "history": "History",
    "corrections": "Corrections",
}
_ALLOYING_VIEWS: Final = ("dashboard", "analysis", "what-if", "prices")
_PROCESSES: Final = {
    "eaf": _ProcessScreen(
        "eaf",
        fill_arc_furnace_readout,
        ("temperature", "chemistry", "footprint", "set-points", "history", "corrections"),
    ),
    "lf": _ProcessScreen(
        "lf-temperature", fill_ladle_readout, ("temperature", *_ALLOYING_VIEWS, "footprint", "corrections")
    ),
}
_VIEWS_WITH_PLOT: Final = ("advice", "temperature", "chemistry")
_VIEWS_WITH_FORMS: Final = {
    "set-points": set_points, "history": history, "corrections": corrections, "what-if": what_if, "prices": prices
}  # fmt: skip
# Each of these is both a field of the readout and the id of the element that shows it.
_TEXT_IDS: Final = (
    "heat", "labels", "clock", "alarm", "detail", "estimate", "band", "dip", "dip_note", "aim", "aim_note",
    "cautions", "assumed", "model", "source",
)  # fmt: skip
_PLOT_CONFIG: Final[Any] = {"displaylogo": False, "modeBarButtons": [["autoScale2d"]], "doubleClick": "autosize"}


def views_of(live: LivePlant, unit: str) -> tuple[str, ...]:
    """Return the names of a unit's views, beginning with the one to open on.

    A ladle opens on its dashboard if the plant's grades give the chemistry something to aim at.
    """
    config = live.plant.config
    if (known := _PROCESSES.get(config.units[unit].process)) is None:
        process = config.process_of(unit)
        return "advice", "footprint", *["set-points"] * bool(process.set_points or process.aims), "corrections"
    graded = any(grade.min_pct or grade.aim_pct for grade in config.grades.values())
    return tuple(sorted(known.views, key=lambda view: not (graded and view == "dashboard")))


def draw(screen: str, live: LivePlant, unit: str, view: str, other_heat: str = "") -> dict[str, Any]:
    """Return what one view of a unit shows at this moment, as component properties by id."""
    readout = read_unit(live, unit, view)
    view_properties = {"plot": {"figure": readout.figure}} if view in _VIEWS_WITH_PLOT else {}
    if view in analysis_and_footprint.VIEWS:
        view_properties = analysis_and_footprint.draw(live, unit, other_heat or readout.shown_heat, view)
    if view == "dashboard":
        view_properties = {
            name: {"children": readout.panels.get(name, empty)} for name, empty in ladle_dashboard.EMPTY_PANELS.items()
        }
    stored = {
        "running-heat": readout.running_heat,
        "shown-heat": readout.shown_heat,
        "shown-screen": screen if readout.shown_heat else None,
    }
    process = live.plant.config.units[unit].process
    return {
        "screen-of": {"className": f"{process if process in _PROCESSES else 'other'} on-{view}"},
        **{name: {"children": getattr(readout, name)} for name in _TEXT_IDS},
        **{name: {"data": value} for name, value in stored.items()},
        "headline": {"children": split_into_clauses(readout.headline)},
        "advice": {"className": readout.tone, "style": {"--letters": len(readout.headline)}},
        "page": {"className": readout.freshness},
        "set-aim": {"disabled": readout.running_heat is None},
        "furnace-tiles": {"children": [_tile(tile) for tile in readout.tiles]},
    } | view_properties


def read_unit(live: LivePlant, unit: str, view: str) -> UnitReadout:
    """Return a unit's readout, filled by the function that suits its process."""
    process = live.plant.config.units[unit].process
    if known := _PROCESSES.get(process):
        return read_out(live, unit, known.twin, known.draw, view)
    if twins := twins_of(process):  # A twin with `hold` is one for heat treatment.
        return read_out(
            live,
            unit,
            twins[0].name,
            fill_batch_readout if hasattr(twins[0], "planned_soak") else fill_plug_in_readout,
            view,
        )
    detail = f"No installed twin follows the process {process!r} live."
    return replace(read_out(live, unit, "", fill_plug_in_readout, view), headline="No live twin", detail=detail)


def _build(app: Dash, plants: Plants) -> Callable[[], html.Div]:
    """Add the callbacks of the screen and its views to `app`, and return a function that makes the layout."""
    screens = forms.screens_of(plants)
    # The browser passes each tick of "pulse" on to the open view's "-due" store, so that only that view refreshes.
    due = [Output(f"{view}-due", "data") for view in _VIEWS_WITH_FORMS]
    app.clientside_callback(ClientsideFunction("page", "due"), due, Input("pulse", "data"), State("view", "value"))
    app.clientside_callback(ClientsideFunction("page", "linked"), Input("pages", "id"), State("screen", "options"))
    forms.clear_forms_on_change(app, forms.UNIT, forms.HEAT)
    for view in _VIEWS_WITH_FORMS.values():
        view.add_callbacks(app, screens)

    @app.callback(Output("view", "options"), Output("view", "value"), Input("screen", "value"), State("view", "value"))
    @reads
    def navigate(screen: str, view: str | None) -> tuple[Any, ...]:
        """List the chosen unit's views, and keep the open one if the unit has it."""
        place = screens.get(screen) or next(iter(screens.values()), None)
        views = views_of(*place) if place else ("advice",)
        return [{"value": name, "label": _VIEW_TITLES[name]} for name in views], no_update if view in views else views[
            0
        ]

    @app.callback(
        Output("aim-answer", "children"),
        Output("aim-answer", "className"),
        Output("aim-temperature", "value"),
        Output("aim-time", "value"),
        Input("set-aim", "n_clicks"),
        State("screen", "value"),
        State("running-heat", "data"),
        State("aim-temperature", "value"),
        State("aim-time", "value"),
        prevent_initial_call=True,
    )
    @operates
    async def enter_aim(*values: Any) -> tuple[Any, ...]:
        """Store the aim temperature and time that were typed for the running heat."""
        screen, heat, temperature, time = values[-4:]
        _, refusal = await forms.run_on_unit(
            screens, screen, lambda live, unit: set_aim(live, unit, heat, temperature or "", time or "")
        )
        if refusal:
            return f"Not set: {refusal}.", "note refused", no_update, no_update
        return "", "", "", ""

    return lambda: _layout(list(screens))


def _tile(tile: Tile) -> html.Div:
    """Return a tile as a component."""
    parts = [html.H2(tile.title), html.Div(tile.value, className="value"), html.Div(tile.note, className="note")]
    return html.Div(parts, className=f"tile {tile.kind}")


def _layout(screens: list[str]) -> html.Div:
    """Return the screen's empty layout, with a tab for each of these units."""

    def tile(title: str, value: str, note: str) -> list[Any]:
        return [html.H2(title), html.Div(id=value, className="value"), html.Div(id=note, className="note")]

    header = [
        dcc.RadioItems(screens, next(iter(screens), None), id="screen", className="tabs", **KEEP_IN_SESSION),
        html.Div(id="heat"),
    ]
    views = [dcc.RadioItems([], id="view", className="tabs")]
    form = [
        forms.text_field("New aim", "aim-temperature", "°C", inputMode="numeric"),
        forms.text_field("New time", "aim-time", "hh:mm", inputMode="numeric"),
        forms.submit_button("Set", "set-aim", on_enter=True),
    ]
    aim = [html.Div(tile("Aim", "aim", "aim_note")), html.Div(form, id="aim-form"), forms.answer_line("aim-answer")]
    tiles = [
        html.Div(tile("Bath, calculated", "estimate", "band"), className="tile calculated"),
        html.Div(tile("Last dip, measured", "dip", "dip_note"), className="tile measured"),
        html.Div(aim, id="aim-tile", className="tile", **forms.form_of(forms.UNIT, forms.HEAT)),
    ]
    parts = [
        html.Header(header),
        html.Nav(views),
        html.Div([html.Div(id="headline"), html.Div(id="detail")], id="advice"),
        html.Div(id="cautions", className="banner", role="alert"),
        html.Div(tiles, id="tiles"),
        html.Div(id="furnace-tiles"),
        dcc.Graph(id="plot", figure=figures.empty_figure(), config=_PLOT_CONFIG, responsive=True),
        html.Div(id="assumed"),
        *(view.layout() for view in (ladle_dashboard, analysis_and_footprint, *_VIEWS_WITH_FORMS.values())),
        html.Footer([html.Div(id="model"), html.Div(id="source")]),
        *(dcc.Store(id=name) for name in ("running-heat", "shown-heat", "shown-screen")),
        *(dcc.Store(id=f"{view}-due") for view in _VIEWS_WITH_FORMS),
    ]
    return html.Div(parts, id="screen-of", className="other on-advice")


PAGE: Final = Page("", "Units", _build, reads, order=0, watched=("screen", "view", "other-heat"))
