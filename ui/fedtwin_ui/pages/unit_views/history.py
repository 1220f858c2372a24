"""The History view of an arc furnace: past heats to search and export, and the energy balance of a chosen one."""

import json
import math
import re
from typing import Any, Final

from dash import ALL, Dash, Input, Output, State, ctx, dcc, html, no_update
from dash.exceptions import PreventUpdate

from fedtwin.live.live_plant import LivePlant
from fedtwin.shop.heat_search import count_heats, find_heats, heats_csv, past_heat_curves
from fedtwin_twins.errors import InputError
from fedtwin_ui import figures
from fedtwin_ui.access.permissions import reads
from fedtwin_ui.pages import forms
from fedtwin_ui.pages.unit_readout import NO_VALUE

_ROWS_PER_PAGE: Final = 14
# The title and number format of each column.
_NUMBER_COLUMNS: Final = {
    "duration_min": ("min", ".0f"),
    "steel_mass_t": ("Steel, t", ".1f"),
    "temperature_c": ("Last dip, °C", ".0f"),
    "electricity_kwh_per_t": ("kWh/t", ".0f"),
    "gas_nm3": ("Gas, Nm³", ".0f"),
    "oxygen_nm3": ("Oxygen, Nm³", ".0f"),
}


def layout() -> html.Div:
    """Return the empty list of heats beside the empty plot of the energy balance."""
    tools = [
        forms.text_field("Search", "search", "number, grade or yyyy-mm-dd", debounce=0.3),
        *(html.Button(text, id=name) for text, name in (("Newer", "newer"), ("Older", "older"), ("CSV", "export"))),
    ]
    heats = [html.Div(tools, className="row"), html.Div(id="found"), html.Div(id="heats", className="scrolls")]
    plot = dcc.Graph(id="balance", figure=figures.empty_figure(), config={"displayModeBar": False}, responsive=True)
    balance = [html.H2(id="balance-title"), html.Div(id="balance-note", className="hint"), plot]
    hidden = [
        dcc.Download(id="download"),
        dcc.Store(id="skipped", data=0),
        dcc.Store(id="listed"),
        dcc.Store(id="chosen"),
    ]
    return html.Div([html.Section(heats), html.Section(balance), *hidden], id="history", className="view")


def add_callbacks(app: Dash, screens: forms.UnitScreens) -> None:
    """Add this view's callbacks to the unit screen's Dash application."""

    @app.callback(
        output={
            "table": Output("heats", "children"),
            "found": Output("found", "children"),
            "skipped": Output("skipped", "data"),
            "listed": Output("listed", "data"),
            "closed": [Output(name, "disabled") for name in ("newer", "older", "export")],
        },
        inputs={
            **{name: Input(name, "value") for name in ("view", "screen", "search")},
            "nudges": [Input("newer", "n_clicks"), Input("older", "n_clicks"), Input("history-due", "data")],
        },
        state={"skipped": State("skipped", "data"), "listed": State("listed", "data")},
    )
    @reads
    async def show(view: str, screen: str, search: str | None, nudges: object, skipped: int, listed: str) -> Any:
        """List one page of the matching heats. Another search, unit or view starts again at the newest."""
        if view != "history":
            raise PreventUpdate
        moves = {"newer": -_ROWS_PER_PAGE, "older": _ROWS_PER_PAGE, "history-due": 0}
        causes = set(ctx.triggered_prop_ids.values())
        skipped = skipped + sum(moves[cause] for cause in causes) if causes <= set(moves) else 0
        shown, refusal = await forms.run_on_unit(
            screens, screen, lambda live, unit: _page_of_heats(live, unit, search or "", skipped)
        )
        if refusal:
            nothing = {"table": "", "skipped": 0, "listed": "", "closed": [True] * 3}
            return nothing | {"found": forms.status_message(None, refusal)}
        # Drawing the same rows again would swallow a click.
        return shown | ({"table": no_update, "listed": no_update} if shown["listed"] == listed else {})

    @app.callback(
        Output("chosen", "data"),
        Input({"heat": ALL}, "n_clicks"),
        Input("screen", "value"),
        prevent_initial_call=True,
    )
    @reads
    def choose(clicks: list[int | None], screen: str) -> Any:
        """Remember the number and start of the heat that was clicked. Choosing another unit forgets it."""
        if ctx.triggered_id == "screen":
            return None
        if not any(cause["value"] for cause in ctx.triggered):
            raise PreventUpdate
        return json.loads(bytes.fromhex(ctx.triggered_id["heat"]))

    @app.callback(
        Output("balance-title", "children"),
        Output("balance-note", "children"),
        Output("balance", "figure"),
        Input("chosen", "data"),
        State("screen", "value"),
    )
    @reads
    async def balance(chosen: tuple[str, int] | None, screen: str) -> Any:
        """Plot the energy balance of the chosen heat."""
        if not chosen:
            return "Energy balance", "Choose a heat by its number.", figures.empty_figure()
        shown, refusal = await forms.run_on_unit(screens, screen, lambda live, unit: _balance(live, unit, *chosen))
        return f"Energy balance of heat {chosen[0]}", *(
            shown or (forms.status_message(None, refusal), figures.empty_figure())
        )

    @app.callback(
        Output("download", "data"),
        Output("found", "children", allow_duplicate=True),
        Input("export", "n_clicks"),
        State("screen", "value"),
        State("search", "value"),
        prevent_initial_call=True,
    )
    @reads
    async def export(_: int, screen: str, search: str | None) -> Any:
        """Download all matching heats as CSV."""
        text, refusal = await forms.run_on_unit(
            screens, screen, lambda live, unit: heats_csv(live.plant, unit, search or "")
        )
        if refusal:
            return no_update, forms.status_message(None, refusal)
        name = re.sub(r"\W+", "-", screen)
        return {"content": text, "filename": f"heats-{name}.csv", "type": "text/csv"}, no_update


def _page_of_heats(live: LivePlant, unit: str, search: str, skipped: int) -> dict[str, Any]:
    """Return the outputs of `show`: the table, its summary, and which buttons are disabled."""
    found = count_heats(live.plant, unit, search)
    skipped = max(min(skipped, (found.heats - 1) // _ROWS_PER_PAGE * _ROWS_PER_PAGE), 0)
    heats = find_heats(live.plant, unit, search, skipped, _ROWS_PER_PAGE)
    summary = [
        f"Heats {skipped + 1:,} to {skipped + len(heats):,} of {found.heats:,}" if found.heats else "No heat found"
    ]
    summary += [f"mean {found.kwh_per_t:.0f} kWh/t"] if found.kwh_per_t else []
    summary += [f"the totals of {found.pending:,} are still being worked out"] if found.pending else []
    head = ["Heat", "Began", "Grade", *(title for title, _ in _NUMBER_COLUMNS.values())]
    return {
        "table": forms.table(head, [_row(live, heat) for heat in heats.to_dict("records")]),
        "found": " · ".join(summary),
        "skipped": skipped,
        "listed": heats.to_json(),
        "closed": [not skipped, skipped + _ROWS_PER_PAGE >= found.heats, bool(found.pending) or not found.heats],
    }


def _row(live: LivePlant, heat: dict[Any, Any]) -> list[Any]:
    """Return one heat's table row. Its kWh/t are marked as approximate if the steel's mass is unknown."""
    cells = {
        name: NO_VALUE if math.isnan(heat[name]) else f"{heat[name]:{form}}"
        for name, (_, form) in _NUMBER_COLUMNS.items()
    }
    if cells["steel_mass_t"] == NO_VALUE != cells["electricity_kwh_per_t"]:
        cells["electricity_kwh_per_t"] = f"≈ {cells['electricity_kwh_per_t']}"
    button = html.Button(heat["heat"], id={"heat": forms.encode_id(json.dumps([heat["heat"], heat["start_ms"]]))})
    return [button, forms.format_time(live, heat["start_ms"]), heat["grade"], *cells.values()]


def _balance(live: LivePlant, unit: str, heat: str, start_ms: int) -> tuple[str, figures.Figure]:
    """Run the twin on a past heat, and return a note and the plot of its energy balance."""
    model, course = past_heat_curves(live, unit, heat, start_ms)
    if not course["steel_mass_t"]:
        raise InputError("it has no steel yet")
    until = "the tap" if course["tapped"] else "its last event"
    note = f"Calculated with model {model}, until {until}, for {course['steel_mass_t']:.1f} t."
    return " ".join([note, *course["degraded"]]), figures.energy_balance(course["balance"], course["steel_mass_t"])
