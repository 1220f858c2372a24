"""The ladle furnace operator's page: its layout and callbacks."""

import asyncio
from collections.abc import Sequence
from typing import Any, Final

from dash import ClientsideFunction, Dash, Input, Output, State, dcc, html, no_update

from fedtwin.entries import set_aim
from fedtwin.live import LivePlant
from twins.errors import InputError
from ui import figures
from ui.pages.readout import read_out

_TEXTS: Final = (
    "heat", "labels", "clock", "alarm", "headline", "detail", "estimate", "band", "dip", "dip_note", "aim", "aim_note",
    "model", "source",
)  # fmt: skip
_PLOT: Final[Any] = {"displaylogo": False, "modeBarButtons": [["autoScale2d"]], "doubleClick": "autosize"}


def add_page(app: Dash, plants: Sequence[LivePlant]) -> None:
    screens = {
        f"{live.plant.config.name} · {unit}": (live, unit)
        for live in plants
        for unit in live.plant.config.units_of("lf")
    }
    if not screens:
        raise InputError('there is nothing to show: plant.toml has no unit with process = "lf"')
    app.layout = _layout(list(screens))
    app.clientside_callback(ClientsideFunction("page", "ask"), Output("asked", "data"), Input("tick", "n_intervals"))
    app.clientside_callback(ClientsideFunction("page", "answered"), Input("answer", "data"), prevent_initial_call=True)

    # Dash runs callbacks on the event loop, where one wait for the database would stop every screen.
    @app.callback(
        output={name: Output(name, "children") for name in _TEXTS}
        | {
            "tone": Output("advice", "className"),
            "freshness": Output("page", "className"),
            "closed": Output("set-aim", "disabled"),
            "figure": Output("plot", "figure"),
            "running_heat": Output("running-heat", "data"),
            "answer": Output("answer", "data"),
        },
        inputs={"screen": Input("screen", "value"), "asked": Input("asked", "data")},
    )
    async def refresh(screen: str, asked: int | None) -> dict[str, Any]:
        # A page left open may still name a unit of the server's last run.
        readout = await asyncio.to_thread(read_out, *screens.get(screen, next(iter(screens.values()))))
        return vars(readout) | {"closed": readout.running_heat is None, "answer": asked}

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
        try:
            if screen not in screens:
                raise InputError("the server no longer has this unit: reload the page")
            await asyncio.to_thread(set_aim, *screens[screen], heat, temperature or "", time or "")
        except InputError as error:
            return f"Not set: {error}.", "note refused", no_update, no_update
        return "", "", "", ""


def _layout(screens: list[str]) -> html.Div:
    def tile(title: str, value: str, note: str) -> list[Any]:
        return [html.H2(title), html.Div(id=value, className="value"), html.Div(id=note, className="note")]

    def entry(label: str, name: str, example: str) -> html.Div:
        field = dcc.Input(id=name, value="", placeholder=example, inputMode="numeric", autoComplete="off")
        return html.Div([html.Label(label, htmlFor=name), field])

    header = [
        dcc.RadioItems(screens, screens[0], id="screen", inline=True, persistence=True, persistence_type="session"),
        html.Div(id="heat"),
        html.Div(id="labels"),
        html.Div(id="clock"),
    ]
    form = [
        entry("New aim", "aim-temperature", "°C"),
        entry("New time", "aim-time", "hh:mm"),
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
        html.Div(offline, id="offline", className="banner", role="alert"),
        html.Div(id="alarm", className="banner", role="alert"),
        html.Div([html.Div(id="headline"), html.Div(id="detail")], id="advice"),
        html.Div(tiles, id="tiles"),
        dcc.Graph(id="plot", figure=figures.blank(), config=_PLOT, responsive=True),
        html.Footer([html.Div(id="model"), html.Div(id="source")]),
        dcc.Interval(id="tick", interval=1000),
        *(dcc.Store(id=name) for name in ("asked", "answer", "running-heat")),
    ]
    return html.Div(parts, id="page")
