"""The Set-points view of an arc furnace: the present set-points, a form to change them, and a log of changes."""

from typing import Any

from dash import ALL, Dash, Input, Output, State, dcc, html, no_update
from dash.exceptions import PreventUpdate

from fedtwin.access.acting import actor
from fedtwin.live.live_plant import LivePlant, look
from fedtwin.shop import journal
from fedtwin.shop.entries import BACK_TO_DEFAULT, SET_POINTS, set_points, standing_set_points
from fedtwin_ui.access.needs import operates, reads
from fedtwin_ui.pages import forms
from fedtwin_ui.pages.frame import NONE


def layout() -> html.Div:
    """Return the form, with a row for each set-point, beside the empty log of changes."""
    rows = [
        [
            html.Label(quantity.label.capitalize(), htmlFor=f"new-{name}"),
            *(html.Span(id={"stands": column, "name": name}) for column in ("now", "next")),
            dcc.Input(id=f"new-{name}", value="", placeholder=quantity.unit, inputMode="numeric", autoComplete="off"),
        ]
        for name, (quantity, _) in SET_POINTS.items()
    ]
    hint = (
        "A change holds for the running heat, and for later heats that bring no value of their own. "
        f"An empty field changes nothing, and {BACK_TO_DEFAULT} goes back to plant.toml."
    )
    form = [
        forms.table(["Set-point", "This heat", "Later heats", "New"], rows),
        html.Div([html.Div(hint, className="hint"), html.Button("Store", id="store-set-points")], className="row"),
        html.Div(id="set-points-answer", role="status"),
    ]
    changes = [html.H2("Changes"), html.Div(id="set-points-log", className="scrolls")]
    return html.Div([html.Section(form), html.Section(changes)], id="set-points", className="view")


def add_callbacks(app: Dash, screens: forms.Screens) -> None:
    """Add this view's callbacks to the unit screen's Dash application."""

    @app.callback(
        Output({"stands": "now", "name": ALL}, "children"),
        Output({"stands": "next", "name": ALL}, "children"),
        Output("set-points-log", "children"),
        Input("view", "value"),
        Input("screen", "value"),
        Input("set-points-due", "data"),
    )
    @reads
    async def show(view: str, screen: str, _: object) -> Any:
        """Fill in the present set-points and the log of changes."""
        if view != "set-points" or not (shown := (await forms.attempt(screens, screen, _standing))[0]):
            raise PreventUpdate
        return shown

    @app.callback(
        Output("set-points-answer", "children"),
        [Output(f"new-{name}", "value") for name in SET_POINTS],
        Input("store-set-points", "n_clicks"),
        State("screen", "value"),
        State("running-heat", "data"),
        [State(f"new-{name}", "value") for name in SET_POINTS],
        prevent_initial_call=True,
    )
    @operates
    async def store(_: int, screen: str, heat: str | None, *typed: str | None) -> list[Any]:
        """Store the typed set-points, and clear the fields unless they were refused."""
        texts = {name: text or "" for name, text in zip(SET_POINTS, typed, strict=True)}
        done, refusal = await forms.attempt(
            screens, screen, lambda live, unit: set_points(live, unit, actor().name, heat, texts)
        )
        return [forms.answer(done, refusal), *[no_update if refusal else ""] * len(SET_POINTS)]


def _standing(live: LivePlant, unit: str) -> tuple[list[str], list[str], html.Table]:
    """Return the set-points of the running heat and of later heats as texts, and the table of changes."""

    def texts(values: dict[str, Any]) -> list[str]:
        return [
            NONE if values.get(name) is None else f"{values[name] / factor:g} {quantity.unit}"
            for name, (quantity, factor) in SET_POINTS.items()
        ]

    state, _ = look(live, unit, "eaf")
    of_running_heat = state.advice["set_points"] if state and state.advice and state.status == "running" else {}
    log = [forms.said(live, line) for line in journal.lines(live, unit, set_points=True)]
    return texts(of_running_heat), texts(standing_set_points(live, unit)), forms.table(["When", "Who", "What"], log)
