"""The operator's screen: the choice of unit and view, the advice, and the live view of the heat."""

import asyncio
from collections.abc import Sequence
from typing import Any, Final, NamedTuple

from dash import ClientsideFunction, Dash, Input, Output, State, dcc, html, no_update

from fedtwin.entries import set_aim
from fedtwin.live import LivePlant
from twins.errors import InputError
from ui import figures
from ui.pages import corrections, forms, history, set_points
from ui.pages.frame import Draw, Tile, read_out
from ui.pages.furnace import furnace
from ui.pages.readout import ladle


class _Process(NamedTuple):
    twin: str
    draw: Draw
    views: tuple[str, ...]


_VIEWS: Final = {
    "temperature": "Temperature",
    "chemistry": "Carbon and oxygen",
    "set-points": "Set-points",
    "history": "History",
    "corrections": "Corrections",
}
_PROCESSES: Final = {
    "eaf": _Process("eaf", furnace, tuple(_VIEWS)),
    "lf": _Process("lf-temperature", ladle, ("temperature", "corrections")),
}
_POLLED: Final = ("set-points", "history", "corrections")
_TEXTS: Final = (
    "heat", "labels", "clock", "alarm", "headline", "detail", "estimate", "band", "dip", "dip_note", "aim", "aim_note",
    "cautions", "assumed", "model", "source",
)  # fmt: skip
_PLOT: Final[Any] = {"displaylogo": False, "modeBarButtons": [["autoScale2d"]], "doubleClick": "autosize"}


def add_page(app: Dash, plants: Sequence[LivePlant]) -> None:
    screens = {
        f"{live.plant.config.name} · {unit}": (live, unit)
        for live in plants
        for unit, described in live.plant.config.units.items()
        if described.process in _PROCESSES
    }
    if not screens:
        raise InputError('there is nothing to show: plant.toml has no unit with process = "eaf" or "lf"')
    app.layout = _layout(list(screens))
    app.clientside_callback(ClientsideFunction("page", "ask"), Output("asked", "data"), Input("tick", "n_intervals"))
    app.clientside_callback(ClientsideFunction("page", "answered"), Input("answer", "data"), prevent_initial_call=True)

    due = [Output(f"{view}-due", "data") for view in _POLLED]
    app.clientside_callback(ClientsideFunction("page", "due"), due, Input("answer", "data"), State("view", "value"))
    for view in (set_points, history, corrections):
        view.add_callbacks(app, screens)

    def chosen(screen: str) -> tuple[LivePlant, str, str]:
        # A page left open may still name a unit of the server's last run.
        live, unit = screens.get(screen, next(iter(screens.values())))
        return live, unit, live.plant.config.units[unit].process

    @app.callback(
        Output("view", "options"),
        Output("view", "value"),
        Output("screen-of", "className"),
        Input("screen", "value"),
        Input("view", "value"),
    )
    def navigate(screen: str, view: str) -> tuple[Any, ...]:
        *_, process = chosen(screen)
        views = _PROCESSES[process].views
        shown = view if view in views else views[0]
        options = [{"value": name, "label": _VIEWS[name]} for name in views]
        return options, no_update if shown == view else shown, f"{process} on-{shown}"

    @app.callback(
        output={name: Output(name, "children") for name in _TEXTS}
        | {
            "tone": Output("advice", "className"),
            "freshness": Output("page", "className"),
            "closed": Output("set-aim", "disabled"),
            "figure": Output("plot", "figure"),
            "running_heat": Output("running-heat", "data"),
            "tiles": Output("furnace-tiles", "children"),
            "shown_heat": Output("shown-heat", "data"),
            "shown_screen": Output("shown-screen", "data"),
            "answer": Output("answer", "data"),
        },
        inputs={"screen": Input("screen", "value"), "view": Input("view", "value"), "asked": Input("asked", "data")},
        state={"shown_screen": State("shown-screen", "data")},
    )
    async def refresh(screen: str, view: str, asked: int | None, shown_screen: str | None) -> dict[str, Any]:
        live, unit, process = chosen(screen)
        twin, draw, _ = _PROCESSES[process]
        readout = await asyncio.to_thread(read_out, live, unit, twin, draw, view)
        return vars(readout) | {
            "tiles": [_tile(tile) for tile in readout.tiles],
            "figure": no_update if view in _POLLED else readout.figure,
            "shown_screen": screen if screen != shown_screen and readout.shown_heat else no_update,
            "closed": readout.running_heat is None,
            "answer": asked,
        }

    @app.callback(
        Output("aim-answer", "children"),
        Output("aim-answer", "className"),
        Output("aim-temperature", "value"),
        Output("aim-time", "value"),
        Input("set-aim", "n_clicks"),
        Input("aim-temperature", "n_submit"),
        Input("aim-time", "n_submit"),
        State("screen", "value"),
        State("running-heat", "data"),
        State("aim-temperature", "value"),
        State("aim-time", "value"),
        prevent_initial_call=True,
    )
    async def enter_aim(*values: Any) -> tuple[Any, ...]:
        screen, heat, temperature, time = values[-4:]
        _, refusal = await forms.attempt(
            screens, screen, lambda live, unit: set_aim(live, unit, heat, temperature or "", time or "")
        )
        if refusal:
            return f"Not set: {refusal}.", "note refused", no_update, no_update
        return "", "", "", ""


def _tile(tile: Tile) -> html.Div:
    parts = [html.H2(tile.title), html.Div(tile.value, className="value"), html.Div(tile.note, className="note")]
    return html.Div(parts, className=f"tile {tile.kind}")


def _layout(screens: list[str]) -> html.Div:
    def tile(title: str, value: str, note: str) -> list[Any]:
        return [html.H2(title), html.Div(id=value, className="value"), html.Div(id=note, className="note")]

    kept: dict[str, Any] = {"persistence": True, "persistence_type": "session"}
    header = [dcc.RadioItems(screens, screens[0], id="screen", **kept), html.Div(id="labels"), html.Div(id="clock")]
    views = [
        dcc.RadioItems([], "temperature", id="view"),
        html.Div(id="heat"),
        forms.field("Your name", "author", **kept),
    ]
    form = [
        forms.field("New aim", "aim-temperature", "°C", inputMode="numeric"),
        forms.field("New time", "aim-time", "hh:mm", inputMode="numeric"),
        html.Button("Set", id="set-aim"),
    ]
    aim = [html.Div(tile("Aim", "aim", "aim_note")), html.Div(form, id="aim-form"), html.Div(id="aim-answer")]
    tiles = [
        html.Div(tile("Bath, calculated", "estimate", "band"), className="tile calculated"),
        html.Div(tile("Last dip, measured", "dip", "dip_note"), className="tile measured"),
        html.Div(aim, id="aim-tile", className="tile"),
    ]
    offline = "The server does not answer. What you see is out of date."
    parts = [
        html.Header(header),
        html.Nav(views),
        html.Div(offline, id="offline", className="banner", role="alert"),
        html.Div(id="alarm", className="banner", role="alert"),
        html.Div([html.Div(id="headline"), html.Div(id="detail")], id="advice"),
        html.Div(id="cautions", className="banner", role="alert"),
        html.Div(tiles, id="tiles"),
        html.Div(id="furnace-tiles"),
        dcc.Graph(id="plot", figure=figures.blank(), config=_PLOT, responsive=True),
        html.Div(id="assumed"),
        *(view.layout() for view in (set_points, history, corrections)),
        html.Footer([html.Div(id="model"), html.Div(id="source")]),
        dcc.Interval(id="tick", interval=1000),
        *(dcc.Store(id=name) for name in ("asked", "answer", "running-heat", "shown-heat", "shown-screen")),
        *(dcc.Store(id=f"{view}-due") for view in _POLLED),
    ]
    return html.Div(html.Div(parts, id="page"), id="screen-of", className="on-temperature")
