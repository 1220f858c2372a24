"""The views of a heat's analysis and footprint. They need no twin, and show any heat by its number."""

from typing import Any, Final

from dash import dcc, html
from sqlalchemy.exc import SQLAlchemyError

from fedtwin.live.live_plant import LivePlant
from fedtwin.shop.ledger import Account, account_of
from fedtwin.store.database import first_line
from fedtwin_twins.errors import InputError
from fedtwin_twins.plant import Grade
from fedtwin_ui import figures, footprint
from fedtwin_ui.figures.accounts import against_grade, footprint_by_input
from fedtwin_ui.pages import forms

VIEWS: Final = ("analysis", "footprint")
_FIRST: Final = "The heat on screen shows here, or any other whose number you type."


def layout() -> html.Div:
    plot = dcc.Graph(id="accounts-plot", figure=figures.blank(), config={"displayModeBar": False}, responsive=True)
    choice = forms.field("Another heat", "other-heat", "number", debounce=0.3)
    words = [html.Div([html.H2(id="accounts-title"), choice], className="row"), html.Div(id="accounts-body")]
    return html.Div([html.Section(words), html.Section(plot)], id="accounts", className="view")


def draw(live: LivePlant, unit: str, heat: str, view: str) -> dict[str, Any]:
    body: list[Any]
    title, body, figure = "No heat yet", [forms.hint(_FIRST)], figures.blank()
    try:
        if heat:
            found = account_of(live, unit, heat)
            title = " · ".join(filter(None, [f"Heat {found.totals.heat}", found.totals.grade]))
            title += ", so far" * (not found.totals.ended)
            grade = live.plant.config.grade(found.totals.grade or "") or Grade()
            body, figure = _analysis(found, grade) if view == "analysis" else _footprint(found)
    except (InputError, SQLAlchemyError) as error:
        title, body = first_line(error), []
    return {
        "accounts-title": {"children": title},
        "accounts-body": {"children": body},
        "accounts-plot": {"figure": figure},
    }


def _analysis(found: Account, grade: Grade) -> tuple[list[Any], figures.Figure]:
    first, last = found.totals.first_pct, found.totals.last_pct
    if not last:
        return [html.Div("No sample yet.", className="note")], figures.blank()
    name = "Final sample" if found.totals.ended else "Latest sample"
    rows = []
    for element in dict.fromkeys([*grade.min_pct, *grade.max_pct, *sorted(last)]):
        low, high = grade.min_pct.get(element), grade.max_pct.get(element)
        values = (forms.pct(value) for value in (first.get(element), last.get(element)))
        rows.append([element, *values, forms.limits(low, high), forms.verdict(last.get(element), low, high)])
    table = forms.table(["Mass %, measured", "First sample", name, "Grade", ""], rows)
    notes = [] if grade.min_pct or grade.max_pct else ["plant.toml has no limits for this heat's grade."]
    return [html.Div(table, className="large"), *map(forms.hint, notes)], against_grade(grade, first, last, name)


def _footprint(found: Account) -> tuple[list[Any], figures.Figure]:
    whole = found.footprint
    total, parts, left_out = footprint.summary(whole)
    nominal = bool(whole.steel_mass_t) and not found.totals.steel_mass_t
    body = [
        html.Div(total, className="value"),
        html.Div(f"{parts}{' (nominal)' * nominal}.", className="note"),
        forms.hint(left_out),
        forms.table(footprint.HEAD, ([*row[:-1], forms.hint(row[-1])] for row in footprint.rows(whole))),
    ]
    return body, footprint_by_input(whole.lines, whole.steel_mass_t)
