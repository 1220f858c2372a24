"""The Set-up page: drop a plant's exports, correct the guess for each column, and get plant.toml and a first score.

The files stay in the browser and are sent with each step, so the server keeps nothing between the steps.
"""

from __future__ import annotations

import base64
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Final, cast

from dash import ALL, Dash, Input, Output, State, ctx, dcc, html, no_update
from dash.exceptions import PreventUpdate

from fedtwin.child_process import run_in_child_process
from fedtwin_connectors.drafting.source_draft import ColumnGuess, DraftedColumn, Keys, SourceDraft, Stage
from fedtwin_connectors.format_settings import Spelling
from fedtwin_twins.errors import InputError
from fedtwin_twins.installed_processes import installed_processes, load_process
from fedtwin_ui.access.permissions import develops_all
from fedtwin_ui.pages import forms
from fedtwin_ui.pages.page_shell import Page, Plants

if TYPE_CHECKING:
    from fedtwin.importing.trial_set_up import SetUpResult

Choice = list[str]  # of one column: its meaning, its unit and its place in the heat
Shown = dict[str, Any]  # what the browser keeps of the last result

_MOST_COLUMNS: Final = 300  # More would make the page slow. They are drafted all the same.
_SCORE_COLUMNS: Final = 4  # up to the mean absolute error
_LEFT_OUT, _NO_COLUMN = "leave out", "none"
_FIELDS: Final = ("meaning", "given-in", "when")
_STAGES: Final = {"before": "start", "after": "end"}
_DATES: Final = {"day-first": "day, then month", "month-first": "month, then day"}
_DECIMALS: Final = {".": "point", ",": "comma"}
_HINT: Final = (
    "Drop the tables as your systems export them: logs of heats, batches or trials, and lists of alloys and grades. "
    "Nothing is stored, and this plant is not changed."
)
_NEXT_STEP: Final = (
    "Save it in a new folder, with the exports beside it. Set its time zone and check the lines marked CONFIRM. "
    "Then run fedtwin import in that folder."
)


def build(app: Dash, plants: Plants) -> html.Div:
    """Add the page's callbacks to `app`, and return its layout."""

    @app.callback(
        [Output(name, "children") for name in ("columns", "findings", "scores", "toml", "answer")],
        Output("shown", "data"),
        Input("upload", "contents"),
        [Input(name, "value") for name in ("process", "dates", "decimal")],
        Input("score", "n_clicks"),
        State("upload", "filename"),
        State("plant", "value"),
        State("shown", "data"),
        State({"heat": ALL}, "value"),
        [State({field: ALL}, "value") for field in _FIELDS],
        running=[(Output("working", "children"), "Working. The first time takes up to a minute.", "")],
        prevent_initial_call=True,
    )
    @develops_all
    async def draft(contents: list[str] | None, *values: Any) -> tuple[Any, ...]:
        """Draft the files anew, or apply the corrections and score the result."""
        process, dates, decimal, _, names, plant, shown, heat_columns, *fields = values
        scoring = ctx.triggered_id == "score"
        if not contents and not scoring:
            raise PreventUpdate
        corrections = _corrections(shown, heat_columns, fields) if scoring and shown else {"heats": {}, "columns": {}}
        result, refusal = await forms.run_on_plant(
            plants, plant, lambda _: _try(plant, names, contents, process, dates, decimal, corrections, scoring)
        )
        if refusal:
            kept = no_update if scoring else ""
            return kept, "", "", "", forms.status_message(None, refusal), no_update if scoring else None
        done = "Scored on the newest fifth of the heats" if result.scores else f"Drafted from {', '.join(names)}"
        findings = [html.P(sentence) for sentence in result.findings]
        shown = {"corrections": corrections, "heats": _heat_columns(result), "columns": _choices(result)}
        return (
            _column_tables(result),
            findings,
            _score_tables(result),
            result.plant_toml,
            forms.status_message(done, ""),
            shown,
        )

    app.clientside_callback(
        "(_, text) => text ? {content: text, filename: 'plant.toml'} : dash_clientside.no_update",
        Output("download", "data"),
        Input("save", "n_clicks"),
        State("toml", "children"),
        prevent_initial_call=True,
    )
    app.clientside_callback("text => !text", Output("save", "disabled"), Input("toml", "children"))
    processes = {each.name: each.title for each in installed_processes() if each.typical_heat or each.typical_batches}
    settings = [
        _choice_field("Process", "process", processes),
        _choice_field("Dates", "dates", _DATES),
        _choice_field("Decimal mark", "decimal", _DECIMALS),
    ]
    files = [
        html.H2("Your exports"),
        dcc.Upload(html.Button("Drop files here, or choose them"), id="upload", multiple=True),
        forms.hint(_HINT),
        html.Div(settings, className="row"),
        html.Div(id="columns"),
    ]
    result = [
        html.H2("Result"),
        html.Div(
            [
                forms.submit_button("Apply and score", "score", repeatable=True),
                html.Button("Save plant.toml", id="save"),
            ],
            className="row",
        ),
        html.Div(id="working", className="hint"),
        forms.answer_line("answer"),
        html.Div(id="findings"),
        html.Div(id="scores"),
        html.Details([html.Summary("plant.toml"), forms.hint(_NEXT_STEP), html.Pre(id="toml")]),
        dcc.Download(id="download"),
        dcc.Store(id="shown"),
    ]
    return html.Div([html.Section(files), html.Section(result, **forms.form_of())], id="set-up")


def _choice_field(label: str, name: str, options: dict[str, str]) -> html.Div:
    dropdown = dcc.Dropdown(options, id=name, placeholder="as the files show", searchable=False)
    return html.Div([html.Label(label, htmlFor=name), dropdown], className="field")


def _try(
    plant: str,
    names: list[str] | None,
    contents: list[str] | None,
    process: str | None,
    dates: str | None,
    decimal: str | None,
    corrections: Shown,
    with_scores: bool,
) -> SetUpResult:
    """Draft and score in a process of its own, since that would hold up the operators' screens."""
    from fedtwin.importing.trial_set_up import MOST_BYTES, SetUpRequest, try_set_up

    if not names or not contents:
        raise InputError("first drop some files")
    if sum(map(len, contents)) * 3 / 4 > MOST_BYTES:
        raise InputError(f"the files have over {MOST_BYTES // 10**6} MB together: use fedtwin init --from for them")
    files = {name: base64.b64decode(text.partition(",")[2]) for name, text in zip(names, contents, strict=True)}
    spelling = Spelling.model_validate(
        {"dates": dates if dates in _DATES else None, "decimal": decimal if decimal in _DECIMALS else None}
    )
    answers = {
        source: {header: _as_guess(header, choice) for header, choice in choices.items()}
        for source, choices in corrections["columns"].items()
    }
    request = SetUpRequest(plant, files, process, spelling, corrections["heats"], answers, with_scores)
    with run_in_child_process(try_set_up, request) as replies:
        if isinstance(reply := next(replies), InputError):
            raise reply
        next(replies, None)  # Let the child delete its folders.
    return cast("SetUpResult", reply)


def _corrections(shown: Shown, heat_columns: list[str], fields: list[list[str | None]]) -> Shown:
    """Return the earlier corrections, with every control that differs from what was last shown."""
    heats, columns = dict(shown["corrections"]["heats"]), dict(shown["corrections"]["columns"])
    for (source, before), now in zip(shown["heats"], heat_columns, strict=False):
        if now != before:
            heats[source] = "" if now == _NO_COLUMN else now
    for (source, header, before), *controls in zip(shown["columns"], *fields, strict=False):
        if (choice := [(each or "").strip() for each in controls]) != before:
            columns[source] = columns.get(source, {}) | {header: choice}
    return {"heats": heats, "columns": columns}


def _as_guess(header: str, choice: Choice) -> ColumnGuess:
    meaning, given_in, when = choice
    if meaning == _LEFT_OUT:
        return ColumnGuess("addition", header, doubt="left out by you")
    kind, _, name = meaning.partition(" ")
    keys: Keys = {"given_in": given_in} if given_in else {}
    return ColumnGuess(kind, name or header, keys, stage=cast(Stage, when if when in _STAGES else ""))


def _as_choice(column: DraftedColumn) -> Choice:
    guess, given_in = column.guess, column.guess.keys.get("given_in")
    meaning = _LEFT_OUT if guess.doubt else _meaning(column)
    when = str(column.keys.get("when", guess.stage)) if guess.kind == "measurement" else ""
    return [meaning, given_in if isinstance(given_in, str) else "", when if when in _STAGES else ""]


def _meaning(column: DraftedColumn) -> str:
    return (
        column.guess.kind
        if column.guess.name in ("", column.header) and column.guess.kind == "addition"
        else f"{column.guess.kind} {column.guess.name}"
    )


def _shown_sources(result: SetUpResult) -> list[tuple[SourceDraft, list[DraftedColumn]]]:
    most = max(_MOST_COLUMNS // max(len(result.sources), 1), 20)
    return [(source, source.columns[:most]) for source in result.sources if not source.is_native]


def _heat_columns(result: SetUpResult) -> list[list[str]]:
    return [[source.name, result.heat_columns[source.name] or _NO_COLUMN] for source, _ in _shown_sources(result)]


def _choices(result: SetUpResult) -> list[list[Any]]:
    return [[source.name, it.header, _as_choice(it)] for source, columns in _shown_sources(result) for it in columns]


def _meanings(process_names: list[str]) -> dict[str, str]:
    """Return what a column can be for these processes, with the words that the page shows for it."""
    meanings = {_LEFT_OUT: "Leave out"}
    for process in map(load_process, process_names) if process_names else installed_processes():
        if process.typical_heat:
            meanings["addition"] = "An addition"
            meanings |= {f"input {it}": f"Used: {_quantity(it)}" for it in process.typical_heat.inputs_per_t}
        elif process.typical_batches and process.typical_batches.takes_any_column:
            meanings |= {"setting": "A setting", "measurement": "A result"}
        readings = [each for each in process.readings if "bath" in each.places]
        meanings |= {f"measurement {each.name}": f"Measured: {_quantity(each.name)}, {each.unit}" for each in readings}
        settings = [it for it in (*process.aims, *process.set_points, *process.start_conditions) if not it.is_time]
        meanings |= {f"setting {each.name}": f"Set: {each.label}" for each in settings}
    return meanings | {"setting grade": "The grade"}


def _quantity(name: str) -> str:
    """Return an event's name as words and without its unit, such as "steel mass" for `steel_mass_t`."""
    return name.rsplit("_", 1)[0].replace("_", " ")


def _column_tables(result: SetUpResult) -> list[Any]:
    """Return for each source its heat column, and a row of controls for each other column."""
    meanings, parts, number = _meanings(result.processes), [], 0
    for position, (source, columns) in enumerate(_shown_sources(result)):
        heat = dcc.Dropdown(
            [_NO_COLUMN, *result.headers[source.name]],
            result.heat_columns[source.name] or _NO_COLUMN,
            id={"heat": position},
            clearable=False,
        )
        rows = [_column_row(column, number + offset, meanings) for offset, column in enumerate(columns)]
        number += len(rows)
        parts += [
            html.Div(
                [html.H2(source.name), html.Div([html.Label("Heat number"), heat], className="field")], className="row"
            ),
            forms.table(["Column", "Its values", "Taken as", "Unit", "When", "Why"], rows),
        ]
        if hidden := len(source.columns) - len(columns):
            parts.append(forms.hint(f"{hidden:,} more columns are only in plant.toml."))
    return parts


def _column_row(column: DraftedColumn, number: int, meanings: dict[str, str]) -> list[Any]:
    meaning, given_in, when = _as_choice(column)
    guess = column.guess
    options = meanings | {_meaning(column): meanings.get(_meaning(column), f"{guess.kind.capitalize()}: {guess.name}")}
    return [
        column.header,
        column.value_range,
        dcc.Dropdown(options, meaning, id={"meaning": number}, clearable=False),
        dcc.Input(id={"given-in": number}, value=given_in, autoComplete="off"),
        dcc.Dropdown(_STAGES, when or None, id={"when": number}, placeholder="", searchable=False),
        forms.warning(guess.doubt) if guess.doubt else guess.confirm.replace("CONFIRM", "Confirm"),
    ]


def _score_tables(result: SetUpResult) -> list[Any]:
    """Return for each twin the error of its fit beside those of the baselines."""
    from fedtwin_ui.evaluation_text import score_table

    parts: list[Any] = []
    for twin, evaluation in result.scores.items():
        of_all_readings = [score for score in evaluation.scores if score.view == evaluation.scores[0].view]
        head, rows = score_table(replace(evaluation, scores=of_all_readings))
        parts += [html.H2(twin), forms.table(head[:_SCORE_COLUMNS], [row[:_SCORE_COLUMNS] for row in rows])]
    return parts


PAGE = Page("set-up", "Set-up", build, develops_all, order=85)
