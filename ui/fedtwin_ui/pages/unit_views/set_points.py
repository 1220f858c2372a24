"""The Set-points view of an arc furnace: the present set-points, a form to change them, and a log of changes."""

from typing import Any

from dash import ALL, Dash, Input, Output, State, dcc, html, no_update
from dash.exceptions import PreventUpdate

from fedtwin.access.current_actor import current_actor
from fedtwin.live.live_plant import LivePlant, read_unit_state
from fedtwin.shop import operator_entries
from fedtwin.shop.aims_and_set_points import BACK_TO_DEFAULT, SET_POINTS, change_set_points, current_set_points
from fedtwin_ui.access.permissions import operates, reads
from fedtwin_ui.pages import forms
from fedtwin_ui.pages.unit_readout import NO_VALUE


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
        html.Div([forms.hint(hint), forms.submit_button("Store", "store-set-points")], className="row"),
        forms.answer_line("set-points-answer"),
    ]
    changes = [html.H2("Changes"), html.Div(id="set-points-log", className="scrolls")]
    return html.Div(
        [html.Section(form, **forms.form_of(forms.UNIT, forms.HEAT)), html.Section(changes)],
        id="set-points",
        className="view",
    )


def add_callbacks(app: Dash, screens: forms.UnitScreens) -> None:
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
        if view != "set-points" or not (shown := (await forms.run_on_unit(screens, screen, _present_values))[0]):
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
        done, refusal = await forms.run_on_unit(
            screens, screen, lambda live, unit: change_set_points(live, unit, current_actor().name, heat, texts)
        )
        return [forms.status_message(done, refusal), *[no_update if refusal else ""] * len(SET_POINTS)]


def _present_values(live: LivePlant, unit: str) -> tuple[list[str], list[str], html.Table]:
    """Return the set-points of the running heat and of later heats as texts, and the table of changes."""

    def texts(values: dict[str, Any]) -> list[str]:
        return [
            NO_VALUE if values.get(name) is None else f"{values[name] / factor:g} {quantity.unit}"
            for name, (quantity, factor) in SET_POINTS.items()
        ]

    state, _ = read_unit_state(live, unit, "eaf")
    of_running_heat = state.advice["set_points"] if state and state.advice and state.status == "running" else {}
    log = [forms.journal_cells(live, line) for line in operator_entries.list_entries(live, unit, set_points=True)]
    return texts(of_running_heat), texts(current_set_points(live, unit)), forms.table(["When", "Who", "What"], log)
