"""The Audit page, on which an administrator searches the audit log and exports it as CSV."""

from typing import Any, Final

from dash import Dash, Input, Output, State, ctx, dcc, html, no_update

from fedtwin.access.audit_log import ACTIONS, audit_csv, search_audit_log
from fedtwin.live.live_plant import LivePlant
from fedtwin_twins.errors import InputError
from fedtwin_ui.access.permissions import audits
from fedtwin_ui.pages import forms
from fedtwin_ui.pages.page_shell import Page, Plants

_ROWS_PER_PAGE: Final = 50
_MAX_EXPORTED: Final = 100_000
_FILTERS: Final = ("text", "action", "user", "since", "until")


def _build(app: Dash, plants: Plants) -> html.Section:
    """Add the page's callbacks to `app`, and return its layout."""

    @app.callback(
        [Output("records", "children"), Output("skipped", "data")],
        [Output("newer", "disabled"), Output("older", "disabled")],
        [Input(name, "n_clicks") for name in ("newer", "older", "find")],
        [Input(name, "value") for name in ("plant", *_FILTERS)],
        State("skipped", "data"),
    )
    @audits
    async def show(*values: Any) -> Any:
        """List one page of the matching records. A new search starts again at the newest."""
        plant, *typed, skipped = values[3:]  # The first three are the buttons' clicks.
        move = {"newer": -_ROWS_PER_PAGE, "older": _ROWS_PER_PAGE}.get(str(ctx.triggered_id))
        skipped = max(skipped + move, 0) if move else 0

        def listed(live: LivePlant) -> tuple[Any, ...]:
            records = search_audit_log(live.plant, **_filters(typed), newest=_ROWS_PER_PAGE + 1, skipped=skipped)
            rows = [
                [
                    forms.format_time(live, record.time, seconds=True),
                    record.user or "nobody",
                    record.action,
                    record.unit,
                    record.words,
                    record.source,
                ]
                for record in records[:_ROWS_PER_PAGE]
            ]
            table = forms.table(["When", "Who", "Action", "Unit", "What", "From"], rows)
            return (
                table if rows else forms.hint("No record matches."),
                skipped,
                not skipped,
                len(records) <= _ROWS_PER_PAGE,
            )

        shown, refusal = await forms.run_on_own_units(plants, plant, listed)
        return shown or (forms.status_message(None, refusal), 0, True, True)

    @app.callback(
        Output("download", "data"),
        Output("answer", "children"),
        Input("export", "n_clicks"),
        [State(name, "value") for name in ("plant", *_FILTERS)],
        prevent_initial_call=True,
    )
    @audits
    async def export(_: int, plant: str, *typed: str | None) -> Any:
        """Download all matching records as CSV, oldest first."""

        def table(live: LivePlant) -> str:
            if len(found := search_audit_log(live.plant, **_filters(typed), newest=_MAX_EXPORTED + 1)) > _MAX_EXPORTED:
                raise InputError(f"over {_MAX_EXPORTED:,} records match: narrow the search, or use fedtwin audit -o")
            return audit_csv(found[::-1])

        text, refusal = await forms.run_on_own_units(plants, plant, table)
        if refusal:
            return no_update, forms.status_message(None, refusal)
        return {"content": text, "filename": "audit.csv", "type": "text/csv"}, ""

    tools = [
        forms.text_field("Search", "text", "any words", debounce=0.3),
        forms.dropdown_field("Action", "action", ACTIONS),
        forms.text_field("Who", "user", debounce=True),
        forms.text_field("From", "since", "yyyy-mm-dd", debounce=True),
        forms.text_field("Before", "until", "yyyy-mm-dd", debounce=True),
        *(html.Button(name.capitalize(), id=name) for name in ("find", "newer", "older")),
        html.Button("CSV", id="export"),
    ]
    parts = [html.Div(tools, className="row"), html.Div(id="answer"), html.Div(id="records", className="scrolls")]
    return html.Section([*parts, dcc.Store(id="skipped", data=0), dcc.Download(id="download")], id="audit")


def _filters(typed: Any) -> dict[str, Any]:
    """Return the values of the search fields as keyword arguments for the search."""
    return {name: str(text or "").strip() for name, text in zip(_FILTERS, typed, strict=True)}


PAGE: Final = Page("audit", "Audit", _build, audits, order=91)
