"""The ladle's dashboard: the steel as it is, what to add, and where that will land it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Final

from dash import html

from fedtwin.clock import local
from fedtwin.live.live_plant import UnitState
from fedtwin_ui.pages import forms
from fedtwin_ui.pages.frame import NONE, Readout, Tile, minutes, model_words

Record = Mapping[str, Any]

TWIN: Final = "lf-chemistry"
EMPTY: Final = {
    "contents": forms.hint("The heat's analysis shows here, against its grade in plant.toml."),
    "doses": forms.hint("What to add, and what has been added."),
}
_TONES: Final = {"add": "act", "out_of_reach": "warn"}
_VERDICTS: Final = {"inside": "", "tight": "near a limit", "low": "too low", "high": "too high"}
_LABELS: Final = {"temperature_c": "Bath, °C", "basicity": "Slag basicity", "MgO": "Slag MgO"}


def layout() -> html.Div:
    return html.Div([html.Section(id="contents"), html.Section(id="doses")], id="dashboard", className="view")


def lead(page: Readout, chemistry: UnitState) -> Readout:
    """One next action. Additions come first, and their kWh include the reheating; else the temperature's advice."""
    if chemistry.status != "running" or (advice := chemistry.advice) is None:
        return page
    if advice["action"] not in _TONES:
        note = "" if advice["action"] == "vacuum" else f" Analysis: {advice['headline'].rstrip('.')}."
        return replace(page, detail=page.detail + note)
    return replace(page, headline=advice["headline"], detail=advice["detail"], tone=_TONES[advice["action"]])


def fill(page: Readout, chemistry: UnitState | None, timezone: str) -> Readout:
    tiles = [
        Tile("Bath, calculated", "calculated", page.estimate, page.band),
        Tile("Last dip, measured", "measured", page.dip, page.dip_note),
        Tile("Aim", "", page.aim, page.aim_note),
    ]
    if chemistry is None or chemistry.course is None or chemistry.advice is None:
        why = "The analysis is loading." if chemistry is None else "lf-chemistry failed on this heat; see the log."
        return replace(page, tiles=tuple(tiles), panels={"contents": forms.hint(why), "doses": ""})
    course, advice = chemistry.course, chemistry.advice if chemistry.status == "running" else None
    tiles.append(Tile("Steel", "", f"{course['steel_mass_t']:.1f} t", course["grade"] or "no grade"))
    panels = {"contents": _contents(chemistry, course, advice, timezone), "doses": _doses(course, advice, timezone)}
    model = " · ".join(dict.fromkeys([page.model, model_words(chemistry)]))
    return replace(page, tiles=tuple(tiles), panels=panels, model=model)


def landings(advice: Record) -> dict[str, Record]:
    found = (*advice["elements"], advice["temperature"], *advice["slag"])
    return {each["name"]: each for each in found if each}


def label(name: str) -> str:
    return _LABELS.get(name, name)


def landing_cells(landing: Record | None) -> list[Any]:
    """Its value with its interval, and its verdict."""
    if landing is None:
        return [NONE, ""]
    words = _VERDICTS[landing["verdict"]]
    verdict = forms.trouble(words) if landing["verdict"] in ("low", "high") else words
    return [calculated(landing["value"], landing["low"], landing["high"]), verdict]


def calculated(value: float, low: float | None, high: float | None) -> html.I:
    return html.I(
        forms.pct(value) + ("" if low is None or high is None else f" ± {forms.pct((high - low) / 2, value)}")
    )


def money(cost: float | None, currency: str) -> str:
    return "no price" if cost is None else f"{cost:,.0f} {currency}"


def _contents(state: UnitState, course: Record, advice: Record | None, timezone: str) -> list[Any]:
    samples = [sample for sample in course["samples"] if sample["where"] != "slag"]
    if not course["contents"] or not samples:
        return [html.H2("Analysis"), forms.hint("No sample yet.")]
    ahead, taken_ms = landings(advice) if advice else {}, samples[-1]["time_ms"]
    rows = [
        [
            each["name"],
            forms.pct(each["last"]),
            calculated(each["now"], each["low"], each["high"]),
            _limits(each),
            *(landing_cells(ahead[each["name"]]) if each["name"] in ahead else _standing(each)),
        ]
        for each in sorted(course["contents"], key=lambda each: (each["min"] is None, each["max"] is None))
    ]
    rows += [
        [label(each["name"]), "", html.I(forms.pct(each["without"])), _limits(each), *landing_cells(each)]
        for each in (advice["slag"] if advice else ())
    ]
    age = f", {minutes(state.as_of_ms - taken_ms)} ago" if advice else ""
    sampled = f"{'At the tap' if samples[-1]['where'] == 'tap' else 'Sample'}, {local(taken_ms, timezone)}{age}"
    table = forms.table(["Mass %", sampled, "Now, calculated, 90 %", "Grade", "As advised", ""], rows)
    unknown = f"Not known, so not checked: {', '.join(advice['unknown'])}." if advice and advice["unknown"] else ""
    return [html.Div(table, className="large"), forms.hint(unknown)]


def _limits(each: Record) -> str:
    return forms.limits(each["min"], each["max"])


def _standing(content: Record) -> list[Any]:
    return ["", forms.verdict(content["now"], content["min"], content["max"])]


def _doses(course: Record, advice: Record | None, timezone: str) -> list[Any]:
    parts: list[Any] = []
    if advice and advice["doses"]:
        currency = advice["currency"]
        rows = [
            [dose["material"], f"{dose['mass_kg']:g} kg{', fixed' * dose['fixed']}", money(dose["cost"], currency)]
            for dose in advice["doses"]
        ]
        rows += [["Electricity", f"{advice['energy_kwh']:,.0f} kWh", ""]] if advice["energy_kwh"] else []
        table = forms.table(["To add", "", f"In all {money(advice['cost'], currency)}"], rows)
        parts.append(html.Div(table, className="large"))
    made = [
        [
            "at the tap" if each["at_tap"] else local(each["time_ms"], timezone),
            each["material"],
            f"{each['mass_kg']:g} kg",
            "not sampled" * each["since_sample"],
        ]
        for each in reversed(course["additions"])
    ]
    return [*parts, forms.table(["Added", "", "", ""], made) if made else forms.hint("Nothing has been added yet.")]
