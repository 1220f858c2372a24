"""The Models page: how well each twin predicts, its model versions, and what the plant has sent to a coordinator.

A developer can also put another version in use here, or roll back. The "gate" is the test on recent heats that decides
whether a new model is adopted.
"""

import json
from dataclasses import asdict
from typing import Any, Final

from dash import ALL, Dash, Input, Output, State, ctx, dcc, html, no_update
from dash.exceptions import PreventUpdate

from fedtwin.access.acting import actor
from fedtwin.access.reach import reaches_twin, require_twin
from fedtwin.access.roles import Right
from fedtwin.catalogue import load_twin, twins_of
from fedtwin.learning.track_record import ROLLING_HEATS, newest_marks, track_record
from fedtwin.live.live_plant import LivePlant
from fedtwin.model_versions import ModelEntry, standing, versions
from fedtwin.sharing.outbox import replies
from fedtwin_twins.errors import InputError
from fedtwin_ui import figures, rounds
from fedtwin_ui.access.needs import develops, reads
from fedtwin_ui.figures import learning
from fedtwin_ui.pages import forms
from fedtwin_ui.pages.page import KEPT, Page, Plants

_ROWS: Final = 50
_GRAPH: Final[dict[str, Any]] = {"figure": figures.blank(), "config": {"displayModeBar": False}, "responsive": True}


def build(app: Dash, plants: Plants) -> html.Div:
    """Add the page's callbacks to `app`, and return its layout."""

    @app.callback(Output("twin", "options"), Output("twin", "value"), Input("plant", "value"), State("twin", "value"))
    @reads
    async def choose(plant: str, twin: str | None) -> Any:
        """List the twins that the caller may see, and keep the chosen one if it is among them."""
        names = await forms.own_twins(plants, plant, _twin_names)
        return names, twin if twin in names else next(iter(names), None)

    @app.callback(
        [Output(name, "children") for name in ("standing", "versions", "left", "gates-hint")],
        [Output("record", "figure"), Output("gates", "figure"), Output("roll-back", "disabled")],
        Output("roll-back", "hidden"),
        Output("shown", "data"),
        [Input("plant", "value"), Input("twin", "value"), Input("pulse", "data"), Input("models-answer", "children")],
        State("shown", "data"),
    )
    @reads
    async def show(plant: str, twin: str | None, _: object, __: object, shown: dict[str, Any] | None) -> Any:
        """Redraw the page if anything about the twin's models has changed."""
        found, _ = await forms.on_twin(plants, plant, twin or "", lambda live: _shown(live, twin or "", shown))
        if not found:
            raise PreventUpdate
        return found

    @app.callback(
        Output("models-answer", "children"),
        Input("roll-back", "n_clicks"),
        Input({"promote": ALL}, "n_clicks"),
        State("shown", "data"),
        prevent_initial_call=True,
    )
    @develops
    async def change(_: int, __: object, shown: dict[str, Any]) -> html.Div:
        """Put the clicked version in use, or roll back."""
        if not any(each["value"] for each in ctx.triggered):  # The buttons were drawn, and not pressed.
            raise PreventUpdate
        promote = None if ctx.triggered_id == "roll-back" else ctx.triggered_id["promote"]
        done = await forms.on_twin(plants, shown["plant"], shown["twin"], lambda live: _change(live, shown, promote))
        return forms.answer(*done)

    @app.callback(
        Output("numbers", "data"), Input({"reply": ALL}, "n_clicks"), State("shown", "data"), prevent_initial_call=True
    )
    @reads
    async def download(_: object, shown: dict[str, Any]) -> Any:
        """Download one of the plant's replies to the coordinator, as JSON."""
        if not any(each["value"] for each in ctx.triggered):
            raise PreventUpdate
        number = int(ctx.triggered_id["reply"])
        found, _ = await forms.on_twin(plants, shown["plant"], shown["twin"], lambda live: _numbers(live, number))
        return {"content": found, "filename": f"reply-{number}.json"} if found else no_update

    sections: list[list[Any]] = [
        [html.H2(id="standing"), dcc.Graph(id="record", **_GRAPH)],
        [
            html.H2("Alone against federated"),
            html.Div(id="gates-hint", className="hint"),
            dcc.Graph(id="gates", **_GRAPH),
        ],
        [
            html.Div([html.H2("Versions"), html.Button("Roll back", id="roll-back", hidden=True)], className="row"),
            html.Div(id="models-answer", role="status"),
            html.Div(id="versions", className="scrolls"),
        ],
        [html.H2("What left this plant"), html.Div(id="left", className="scrolls")],
    ]
    parts = [
        dcc.RadioItems([], id="twin", className="tabs", **KEPT),
        html.Div([html.Section(section) for section in sections], className="panels"),
        dcc.Store(id="shown"),
        dcc.Download(id="numbers"),
    ]
    return html.Div(parts, id="models")


def _twin_names(live: LivePlant) -> list[str]:
    """Return the sorted names of the twins that serve any of the plant's units."""
    return sorted({twin.name for unit in live.plant.config.units.values() for twin in twins_of(unit.process)})


def _shown(live: LivePlant, twin: str, before: dict[str, Any] | None) -> tuple[Any, ...] | None:
    """Return the outputs of `show`, or None if nothing has changed since the state `before`."""
    plant, unit = live.plant, load_twin(twin).error_unit
    now = {"plant": plant.config.name, "twin": twin} | newest_marks(plant, twin)
    if now == before:
        return None
    entries, table = [each for each in versions(plant) if each.twin == twin], track_record(plant, twin)
    may_change = actor().using(Right.DEVELOP).reaches(plant.config.units_of(load_twin(twin).process))
    federated = [each for each in entries if each.alone_mae is not None]
    summary, zone = "No new heat has been scored yet", plant.config.timezone
    if len(table):
        last = table.iloc[-1]
        alarm = "Drift alarm" if last["drift"] >= 1 else "No drift alarm"
        summary = (
            f"Last {min(len(table), ROLLING_HEATS)} heats: MAE {last['mae']:.2f} {unit},"
            f" {100 * last['coverage']:.0f} % in the 90 % band. {alarm}."
        )
    if standing(plant, load_twin(twin))[1]:
        summary = f"{summary.removesuffix('.')}. Rolled back: no refit is adopted until a newer version is put in use."
    return (
        summary,
        _versions(live, entries, may_change),
        _left(live),
        "At each run, on the newest heats, which neither fit saw."
        if federated
        else "No federated model has been judged.",
        learning.record(table, unit, zone, f"{plant.config.name} {twin}") if len(table) else figures.blank(),
        learning.against_alone(federated, unit, zone) if federated else figures.blank(),
        now["in_use"] is None,
        not may_change,
        now,
    )


def _versions(live: LivePlant, entries: list[ModelEntry], may_change: bool) -> Any:
    """Return the table of versions, newest first, with a button to use each if the caller may."""
    if not entries:
        return html.Div("The twin runs on its priors until a fit or a federation gives it a model.", className="hint")
    rows = [
        [
            html.B(f"{each.version}, in use") if each.in_use else each.version,
            each.origin + ", simulated" * each.simulated,
            f"{each.heats:,}",
            " to ".join(forms.when(live, time)[:10] for time in (each.first_heat, each.last_heat) if time),
            "" if each.gate_mae is None else f"{each.gate_mae:.2f}",
            each.verdict,
            "" if each.in_use or not may_change else html.Button("Use", id={"promote": each.version}),
        ]
        for index, each in enumerate(reversed(entries))
        if index < _ROWS or each.in_use
    ]
    return forms.table(["Version", "Origin", "Heats", "Data", "MAE", "At the gate", ""], rows)


def _left(live: LivePlant) -> Any:
    """Return the table of the newest replies that have left the plant, for the twins that the caller may see."""
    if not (found := [each for each in replies(live.plant, newest=_ROWS) if reaches_twin(live, each.twin)]):
        return html.Div("Nothing has.", className="hint")
    rows = [
        [
            forms.when(live, reply.time),
            reply.recipient,
            ": ".join(filter(None, [reply.twin, rounds.remark(reply) or reply.step])),
            f"{reply.heats:,}",
            html.Button(f"{reply.numbers:,}", id={"reply": reply.number}, title="Download them")
            if reply.numbers
            else "0",
        ]
        for reply in reversed(found)
    ]
    return forms.table(["When", "To", "What", "Heats", "Numbers"], rows)


def _numbers(live: LivePlant, number: int) -> str:
    """Return a reply in full as JSON, if the caller may see its twin."""
    (reply,) = replies(live.plant, number)
    require_twin(live, reply.twin)
    return json.dumps(asdict(reply))


def _change(live: LivePlant, shown: dict[str, Any], promote: str | None) -> str:
    """Put the version `promote` in use, or without one roll back, and say which model the twin will use."""
    if promote and (promote, shown["twin"]) not in [(each.version, each.twin) for each in versions(live.plant)]:
        raise InputError(f"{shown['twin']} has no version {promote}")
    # A second click, or a refit in between, must not undo a version that nobody meant.
    if not promote and newest_marks(live.plant, shown["twin"])["in_use"] != shown["in_use"]:
        raise InputError("another version is in use by now")
    entries = versions(live.plant, promote, None if promote else shown["twin"])
    used = [each.version for each in entries if each.in_use and each.twin == shown["twin"]]
    return f"{shown['twin']} runs on {used[0] if used else 'its priors'} from the next heat on"


PAGE: Final = Page("models", "Models", build, reads, order=60, wanted=lambda it: forms.has_twins(it, _twin_names))
