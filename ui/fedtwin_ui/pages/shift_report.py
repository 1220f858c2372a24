"""The Shift report page: how each unit and each heat of a shift did on its targets, grade, cost and CO2e."""

from collections.abc import Iterable, Iterator
from itertools import compress
from typing import Any, Final

from dash import Dash, Input, Output, State, ctx, dcc, html, no_update

from fedtwin.clock import local_text
from fedtwin.live.live_plant import LivePlant
from fedtwin.plant_config import PlantConfig
from fedtwin.shop import advice_adherence, shift_reports
from fedtwin.shop.heat_accounts import TargetResult
from fedtwin.shop.shift_reports import HeatReport, HitRate, ShiftReport, UnitReport
from fedtwin_twins.carbon_footprint import COVERAGE_NOTE, ELECTRICITY
from fedtwin_ui.access.permissions import reads
from fedtwin_ui.footprint_text import input_label
from fedtwin_ui.pages import forms
from fedtwin_ui.pages.page_shell import Page, Plants
from fedtwin_ui.pages.unit_readout import NO_VALUE

_REFRESH_MS: Final = 30_000
_COUNTING_HINT: Final = (
    "Counted are the heats that began in the shift and are over. Cost is of materials and electricity."
)
_IN_GRADE, _ARCING_FOLLOWED, _ADDITIONS_FOLLOWED = "In grade", "Arcing followed", "Additions followed"
_GRADE_HINT: Final = "In grade: by the last sample."
_FOLLOWED_HINT: Final = (
    f"Followed: the last arcing, or the last additions, came within {100 * advice_adherence.TOLERANCE_SHARE:g} % of "
    "the advice then on screen; heats without such advice are not counted."
)


def _build(app: Dash, plants: Plants) -> html.Section:
    """Add the page's callback to `app`, and return its layout."""

    @app.callback(
        Output("shift-title", "children"),
        Output("shift-report", "children"),
        Output("chosen", "data"),
        Output("day", "value"),
        Input("plant", "value"),
        Input("day", "value"),
        [Input(name, "n_clicks") for name in ("earlier", "later", "latest")],
        Input("renewal", "n_intervals"),
        State("chosen", "data"),
    )
    @reads
    async def show(plant: str, day: str | None, *values: Any) -> Any:
        """Show the chosen shift. The store "chosen" keeps a time within it, or None to follow the latest shift."""
        cause, chosen = ctx.triggered_id, values[-1]

        def work(live: LivePlant) -> tuple[str, list[Any], int | None, Any]:
            config, time_ms = live.plant.config, None if cause in ("latest", "day") else chosen
            shift = shift_reports.latest_shift(live) if time_ms is None else shift_reports.shift_at(config, time_ms)
            if cause == "day" and day and day.strip():
                time_ms = shift_reports.first_shift_of(config, day).start_ms
            time_ms = {"earlier": shift.start_ms - 1, "later": shift.stop_ms}.get(str(cause), time_ms)
            report = shift_reports.shift_report(
                live, shift if time_ms is None else shift_reports.shift_at(config, time_ms)
            )
            title = f"{forms.format_time(live, report.start_ms)} to {local_text(report.stop_ms, config.timezone)}"
            # A refresh leaves the field alone, since somebody may be typing in it.
            shown_day = no_update if cause == "renewal" else local_text(report.start_ms, config.timezone, "%Y-%m-%d")
            return f"{config.name}: shift of {title}", list(_report(report, config)), time_ms, shown_day

        shown, refusal = await forms.run_on_own_units(plants, plant, work)
        return shown or ("Shift", forms.status_message(None, refusal), chosen, no_update)

    buttons = (html.Button(name.capitalize(), id=name) for name in ("earlier", "later", "latest"))
    tools = [html.H2(id="shift-title"), *buttons, forms.text_field("Day", "day", "yyyy-mm-dd", debounce=True)]
    hidden = dcc.Interval(id="renewal", interval=_REFRESH_MS), dcc.Store(id="chosen")
    return html.Section([html.Div(tools, className="row"), html.Div(id="shift-report"), *hidden])


def _report(report: ShiftReport, config: PlantConfig) -> Iterator[Any]:
    """Yield the table of units, notes on what is left out, and the table of heats.

    The plant's processes decide the columns. Each of their targets has one.
    """
    processes = list({unit.process: config.process_of(name) for name, unit in config.units.items()}.values())
    targets = list(dict.fromkeys(target.label for process in processes for target in process.targets))
    makes_grade = any(process.makes_grade for process in processes)
    arcs = any(ELECTRICITY in process.history_columns for process in processes)
    is_shown = {_IN_GRADE: makes_grade, _ARCING_FOLLOWED: arcs, _ADDITIONS_FOLLOWED: makes_grade}

    def table(head: list[str], rows: Iterable[list[Any]]) -> html.Table:
        kept = [is_shown.get(title, True) for title in head]
        return forms.table([*compress(head, kept)], ([*compress(row, kept)] for row in rows))

    amounts = ["kWh/t", f"{report.currency}/t", "kg CO2e/t"]
    result_columns = [*targets, _IN_GRADE, *amounts, _ARCING_FOLLOWED, _ADDITIONS_FOLLOWED]
    unit_rows = [_unit_row(unit, targets) for unit in report.units]
    yield html.Div(table(["Unit", "Heats", "Steel, t", *result_columns], unit_rows), className="large")
    for unit in report.units:
        lacking = {"price": unit.without_price, "CO2e factor": unit.without_factor}
        notes = [f"no {what} for {', '.join(map(input_label, names))}" for what, names in lacking.items() if names]
        if notes:
            yield forms.hint(f"Left out at {unit.unit}: {'; '.join(notes)}.")
    rows = [_heat_row(heat, targets, config.timezone) for unit in report.units for heat in unit.heats]
    if rows:
        yield table(["Unit", "Heat", "Began", "Grade", *result_columns], rows)
    else:
        yield html.Div("This shift has no finished heat.", className="note")
    hints = [
        f"{target.label} ({process.title}): {target.explanation}"
        for process in processes
        for target in process.targets
        if target.explanation
    ]
    hints += compress((_GRADE_HINT, _FOLLOWED_HINT), (makes_grade, arcs or makes_grade))
    yield forms.hint(" ".join([_COUNTING_HINT, *hints, COVERAGE_NOTE.replace("This", "CO2e")]))


def _unit_row(unit: UnitReport, targets: list[str]) -> list[Any]:
    """Return the table row with a unit's totals for the shift."""

    def rate(share: HitRate) -> Any:
        if not share.of:
            return NO_VALUE
        return [f"{100 * share.hits / share.of:.0f} % ", html.Span(f"({share.hits} of {share.of})", className="hint")]

    return [
        unit.unit,
        len(unit.heats),
        f"{unit.steel_mass_t:,.0f}",
        *(rate(unit.targets.get(label, HitRate(0, 0))) for label in targets),
        rate(unit.analysis),
        *map(_format_number, (unit.kwh_per_t, unit.cost_per_t, unit.kg_co2e_per_t)),
        *map(rate, (unit.electricity_followed, unit.additions_followed)),
    ]


def _heat_row(heat: HeatReport, targets: list[str], timezone: str) -> list[Any]:
    """Return the table row of one heat."""
    account, totals, mass_t = heat.account, heat.account.totals, heat.account.footprint.steel_mass_t
    results = {each.label: each for each in account.targets}
    amounts = totals.flows.get(ELECTRICITY), account.cost, account.footprint.kg_co2e
    if account.missed:
        in_grade: Any = forms.warning(f"no, {', '.join(account.missed)}")
    else:
        in_grade = NO_VALUE if account.missed is None else "yes"
    return [
        totals.unit,
        totals.heat,
        local_text(totals.start_ms or totals.first_ms, timezone),
        totals.grade or "",
        *(_target_cell(results.get(label)) for label in targets),
        in_grade,
        *(_format_number(None if amount is None or not mass_t else amount / mass_t) for amount in amounts),
        *(
            {True: "yes", False: "no", None: NO_VALUE}[each]
            for each in (heat.electricity_followed, heat.additions_followed)
        ),
    ]


def _target_cell(result: TargetResult | None) -> Any:
    """Return a heat's last value of a target's reading, after "yes" or "no" if it can be judged."""
    if result is None or result.value is None:
        return NO_VALUE
    value = f"{result.value:.4g} {result.unit}".rstrip()
    if result.hit is None:
        return value
    return f"yes, {value}" if result.hit else forms.warning(f"no, {value}")


def _format_number(value: float | None) -> str:
    """Format a number with one decimal, or as a dash if it is unknown."""
    return NO_VALUE if value is None else f"{value:,.1f}"


PAGE: Final = Page("shift", "Shift report", _build, reads, order=2)
