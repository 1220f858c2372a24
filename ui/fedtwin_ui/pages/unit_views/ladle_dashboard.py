"""The Dashboard view of a ladle furnace: the steel's analysis, what to add, and what that will lead to.

It shows the results of the twin `lf-chemistry`. A "dose" is an advised mass of one material. A "landing" is the value
that an element, the temperature or the slag is predicted to end at if the advice is followed.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Final

from dash import html

from fedtwin.clock import local_text
from fedtwin.live.live_plant import UnitState
from fedtwin_ui.pages import forms
from fedtwin_ui.pages.unit_readout import NO_VALUE, Tile, UnitReadout, describe_model, format_minutes

Record = Mapping[str, Any]

CHEMISTRY_TWIN: Final = "lf-chemistry"
EMPTY_PANELS: Final = {
    "contents": forms.hint("The heat's analysis shows here, against its grade in plant.toml."),
    "doses": forms.hint("What to add, and what has been added."),
}
_TONES: Final = {"add": "act", "out_of_reach": "warn"}
_VERDICTS: Final = {"inside": "", "tight": "near a limit", "low": "too low", "high": "too high"}
_LABELS: Final = {"temperature_c": "Bath, °C", "basicity": "Slag basicity", "MgO": "Slag MgO"}


def layout() -> html.Div:
    """Return the view's two empty panels, for the analysis and for the additions."""
    return html.Div([html.Section(id="contents"), html.Section(id="doses")], id="dashboard", className="view")


def merge_chemistry_advice(readout: UnitReadout, chemistry: UnitState) -> UnitReadout:
    """Return the readout with one next action, chosen from the advice of both ladle twins.

    Additions come first, since their kWh include the reheating, and so does a warning that the grade is out of reach.
    Otherwise the temperature's advice stays, with a note on the analysis.
    """
    if chemistry.status != "running" or (advice := chemistry.advice) is None:
        return readout
    if advice["action"] not in _TONES:
        note = "" if advice["action"] == "vacuum" else f" Analysis: {advice['headline'].rstrip('.')}."
        return replace(readout, detail=readout.detail + note)
    return replace(readout, headline=advice["headline"], detail=advice["detail"], tone=_TONES[advice["action"]])


def fill_dashboard(readout: UnitReadout, chemistry: UnitState | None, timezone: str) -> UnitReadout:
    """Return the readout with the dashboard's tiles and panels filled in."""
    tiles = [
        Tile("Bath, calculated", "calculated", readout.estimate, readout.band),
        Tile("Last dip, measured", "measured", readout.dip, readout.dip_note),
        Tile("Aim", "", readout.aim, readout.aim_note),
    ]
    if chemistry is None or chemistry.course is None or chemistry.advice is None:
        why = "The analysis is loading." if chemistry is None else "lf-chemistry failed on this heat; see the log."
        return replace(readout, tiles=tuple(tiles), panels={"contents": forms.hint(why), "doses": ""})
    course, advice = chemistry.course, chemistry.advice if chemistry.status == "running" else None
    tiles.append(Tile("Steel", "", f"{course['steel_mass_t']:.1f} t", course["grade"] or "no grade"))
    panels = {
        "contents": _analysis_panel(chemistry, course, advice, timezone),
        "doses": _additions_panel(course, advice, timezone),
    }
    model = " · ".join(dict.fromkeys([readout.model, describe_model(chemistry)]))
    return replace(readout, tiles=tuple(tiles), panels=panels, model=model)


def landings_by_name(advice: Record) -> dict[str, Record]:
    """Return the predicted end values of the elements, the temperature and the slag, by name."""
    found = (*advice["elements"], advice["temperature"], *advice["slag"])
    return {each["name"]: each for each in found if each}


def quantity_label(name: str) -> str:
    """Return the name of an element or another quantity as the screen shows it."""
    return _LABELS.get(name, name)


def landing_cells(landing: Record | None) -> list[Any]:
    """Return two table cells: the predicted value with its interval, and how it lies against the grade."""
    if landing is None:
        return [NO_VALUE, ""]
    words = _VERDICTS[landing["verdict"]]
    verdict = forms.warning(words) if landing["verdict"] in ("low", "high") else words
    return [calculated_cell(landing["value"], landing["low"], landing["high"]), verdict]


def calculated_cell(value: float, low: float | None, high: float | None) -> html.I:
    """Return a calculated value in italics, with half the width of its interval after a ± sign."""
    return html.I(
        forms.format_pct(value)
        + ("" if low is None or high is None else f" ± {forms.format_pct((high - low) / 2, value)}")
    )


def format_cost(cost: float | None, currency: str) -> str:
    """Return a cost with its currency, or "no price" if it is unknown."""
    return "no price" if cost is None else f"{cost:,.0f} {currency}"


def _analysis_panel(state: UnitState, course: Record, advice: Record | None, timezone: str) -> list[Any]:
    """Return the table of each element as last sampled, as calculated for now, and as predicted with the advice."""
    samples = [sample for sample in course["samples"] if sample["where"] != "slag"]
    if not course["contents"] or not samples:
        return [html.H2("Analysis"), forms.hint("No sample yet.")]
    predicted, taken_ms = landings_by_name(advice) if advice else {}, samples[-1]["time_ms"]
    # Elements with a minimum come first, then those with only a maximum, then the rest.
    rows = [
        [
            each["name"],
            forms.format_pct(each["last"]),
            calculated_cell(each["now"], each["low"], each["high"]),
            _limits(each),
            *(landing_cells(predicted[each["name"]]) if each["name"] in predicted else _cells_without_advice(each)),
        ]
        for each in sorted(course["contents"], key=lambda each: (each["min"] is None, each["max"] is None))
    ]
    rows += [
        [
            quantity_label(each["name"]),
            "",
            html.I(forms.format_pct(each["without"])),
            _limits(each),
            *landing_cells(each),
        ]
        for each in (advice["slag"] if advice else ())
    ]
    age = f", {format_minutes(state.as_of_ms - taken_ms)} ago" if advice else ""
    sampled = f"{'At the tap' if samples[-1]['where'] == 'tap' else 'Sample'}, {local_text(taken_ms, timezone)}{age}"
    table = forms.table(["Mass %", sampled, "Now, calculated, 90 %", "Grade", "As advised", ""], rows)
    unknown = f"Not known, so not checked: {', '.join(advice['unknown'])}." if advice and advice["unknown"] else ""
    return [html.Div(table, className="large"), forms.hint(unknown)]


def _limits(each: Record) -> str:
    return forms.format_limits(each["min"], each["max"])


def _cells_without_advice(content: Record) -> list[Any]:
    """Return the last two cells for an element without a prediction: only how it lies at present."""
    return ["", forms.limit_warning(content["now"], content["min"], content["max"])]


def _additions_panel(course: Record, advice: Record | None, timezone: str) -> list[Any]:
    """Return the table of what to add, above the table of what has been added."""
    parts: list[Any] = []
    if advice and advice["doses"]:
        currency = advice["currency"]
        rows = [
            [
                dose["material"],
                f"{dose['mass_kg']:g} kg{', fixed' * dose['fixed']}",
                format_cost(dose["cost"], currency),
            ]
            for dose in advice["doses"]
        ]
        rows += [["Electricity", f"{advice['energy_kwh']:,.0f} kWh", ""]] if advice["energy_kwh"] else []
        table = forms.table(["To add", "", f"In all {format_cost(advice['cost'], currency)}"], rows)
        parts.append(html.Div(table, className="large"))
    made = [
        [
            "at the tap" if each["at_tap"] else local_text(each["time_ms"], timezone),
            each["material"],
            f"{each['mass_kg']:g} kg",
            "not sampled" * each["since_sample"],
        ]
        for each in reversed(course["additions"])
    ]
    return [*parts, forms.table(["Added", "", "", ""], made) if made else forms.hint("Nothing has been added yet.")]
