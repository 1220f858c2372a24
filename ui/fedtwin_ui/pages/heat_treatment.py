"""The Heat treatment page: choose the process, describe the part, give the targets, and get the best schedule.

It is `fedtwin optimise` as a form. The form is built from what each twin tells the optimiser about its part, settings
and results, so a new twin needs no change here.
"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any, Final, Literal, get_args, get_origin

from dash import ALL, Dash, Input, Output, State, ctx, dcc, html

from fedtwin.installed_twins import load_twin
from fedtwin.live.live_plant import LivePlant
from fedtwin_twins.errors import InputError
from fedtwin_ui.access.permissions import reads
from fedtwin_ui.figures import heat_treatment
from fedtwin_ui.pages import forms
from fedtwin_ui.pages.page_shell import KEEP_IN_SESSION, Page, Plants

if TYPE_CHECKING:
    from pydantic.fields import FieldInfo

    from fedtwin_twins.heat_treatment.optimisation_problem import Range
    from fedtwin_twins.heat_treatment.optimiser import Optimum, TreatmentSchedule

_TITLES: Final = {
    "temper": "Quench and temper",
    "quench": "Hardening",
    "ageing": "Aluminium T6",
    "recrystallisation": "Annealing",
    "recipe": "Own trials",
}
_WORD_SETTINGS_FIELD: Final = "name=word, ..."  # the field for a twin that takes any further settings as words
_PLOT_CONFIG: Final[Any] = {"displayModeBar": False}
_MICROGRAPH_INDEX: Final = "micrographs.csv"  # in the plant's folder
_IMAGE_PX: Final = 640
_START_HINT: Final = "Describe the part, give a target, and press Find."


def _build(app: Dash, plants: Plants) -> html.Div:
    """Add the page's callbacks to `app`, and return its layout."""

    @app.callback(Output("twin", "options"), Output("twin", "value"), Input("plant", "value"), State("twin", "value"))
    @reads
    async def offer(plant: str, twin: str | None) -> tuple[Any, Any]:
        """List the processes that the caller may use, and keep the chosen one if it is among them."""
        names = await forms.permitted_twins(plants, plant, _processes)
        options = [{"value": name, "label": _TITLES.get(name, name)} for name in names or ()]
        return options, twin if twin in (names or ()) else next(iter(names or ()), None)

    @app.callback(
        Output("fields", "children"), Output("goal", "options"), Output("goal", "value"), Output("find", "disabled"),
        Input("twin", "value"), Input("plant", "value"), prevent_initial_call=True,
    )  # fmt: skip
    @reads
    async def ask(twin: str, plant: str) -> tuple[Any, ...]:
        """Build the form for the chosen process."""
        form, refusal = await forms.run_on_twin(plants, plant, twin, lambda live: _form(live, twin))
        return (*form, False) if form else (forms.status_message(None, refusal), [], None, True)

    @app.callback(
        Output("result", "children"), Output("recipe", "data"), Output("export", "disabled"),
        Input("find", "n_clicks"), Input({"typed": ALL}, "n_submit"), Input("twin", "value"),
        Input("plant", "value"), State("goal", "value"), *(State({kind: ALL}, "value") for kind in ("typed", "chosen")),
        running=[(Output("result", "className"), "busy", "")],
    )  # fmt: skip
    @reads
    async def find(
        clicks: int, submits: list[int], twin: str, plant: str, goal: str | None, *_: Any
    ) -> tuple[Any, ...]:
        """Search for the schedule when Find or Enter is pressed. Choosing another process or plant clears it."""
        if not any(cause["value"] for cause in ctx.triggered if ".n_" in cause["prop_id"]):
            return html.Div(_START_HINT, className="hint"), None, True
        fields = (field for group in ctx.states_list[1:] for field in group)
        given = {bytes.fromhex(*field["id"].values()).decode(): field.get("value") for field in fields}
        shown, refusal = await forms.run_on_twin(
            plants, plant, twin, lambda live: _solve(live, twin, given, goal or "")
        )
        return (*shown, False) if shown else (forms.status_message(None, refusal), None, True)

    app.clientside_callback(
        "(clicks, recipe) => recipe",
        Output("download", "data"), Input("export", "n_clicks"), State("recipe", "data"), prevent_initial_call=True,
    )  # fmt: skip
    goal = [html.Label("Make", htmlFor="goal"), dcc.Dropdown(id="goal", clearable=False, searchable=False)]
    buttons = [html.Button("Find", id="find", disabled=True), html.Button("Export", id="export", disabled=True)]
    form = [
        html.Div(id="fields", className="scrolls"),
        html.Div([html.Div(goal, className="field"), *buttons], className="row"),
    ]
    return html.Div(
        [
            html.Nav(dcc.RadioItems([], id="twin", className="tabs", **KEEP_IN_SESSION)),
            html.Div([html.Section(form), html.Section(html.Div(id="result"))], className="panels"),
            dcc.Store(id="recipe"),
            dcc.Download(id="download"),
        ],
        id="planner",
    )


def _processes(live: LivePlant) -> list[str]:
    """Return the names of the twins that can be optimised, first those for which the plant has a unit."""
    from fedtwin.treatment.optimise_schedule import optimisable_twins

    names = sorted(optimisable_twins(), key=lambda name: [*_TITLES, name].index(name))
    return sorted(names, key=lambda name: not live.plant.config.units_of(load_twin(name).process))


def _form(live: LivePlant, twin: str) -> tuple[list[Any], list[dict[str, str]], str]:
    """Return the form's fields, the goals that can be chosen, and the twin's usual goal."""
    from fedtwin.treatment.optimise_schedule import build_request

    part: Any = getattr(load_twin(twin), "part")  # noqa: B009
    # The twin describes its settings and results only for a complete part, so required fields get an example.
    required = {name: (field.examples or [5])[0] for name, field in part.model_fields.items() if field.is_required()}
    asked = build_request(twin, required, live.plant.directory)
    problem = asked.problem
    groups = {
        "Part and furnace": [
            *(_part_field(name, field, asked.part[name]) for name, field in part.model_fields.items()),
            *(
                [_text_field(_WORD_SETTINGS_FIELD, "Settings that are words", "")]
                if part.model_config.get("extra") == "allow"
                else []
            ),
        ],
        "Targets: 30..34, or 30.. for at least": [
            _text_field(name, unit, _range_text(problem.specification.get(name, (None, None))))
            for name, unit in problem.outputs.items()
        ],
        "Limits of the settings; one number fixes a setting": [
            _text_field(each.name, each.unit, "") for each in problem.variables
        ],
    }
    fields = [
        html.Div([html.H2(title), *group_fields], className="group")
        for title, group_fields in groups.items()
        if group_fields
    ]
    names = [*problem.outputs, *(each.name for each in problem.variables)]
    goals = [{"value": f"{sense}:{name}", "label": f"{name} {sense}"} for name in names for sense in ("least", "most")]
    return fields, goals, f"{'most' if problem.goal.most else 'least'}:{problem.goal.name}"


def _part_field(name: str, field: FieldInfo, usual: Any) -> html.Div:
    """Return the field for one property of the part, with its usual value as the placeholder.

    Only a required field is filled in, so that the rest follows the plant's usual part.
    """
    text = f"{usual:g}" if isinstance(usual, float) else str(usual or "")
    if get_origin(field.annotation) is not Literal:
        return _text_field(name, field.description or "", text, text * field.is_required())
    choices = list(get_args(field.annotation))
    choice = dcc.Dropdown(choices, id={"chosen": name.encode().hex()}, placeholder=text, searchable=False)
    return _labelled(name, "" if (field.description or "").casefold() == name else field.description or "", choice)


def _text_field(name: str, about: str, placeholder: str, value: str = "") -> html.Div:
    """Return a labelled text field whose id holds `name`."""
    # In hex, since Dash cannot match an id that holds just any text.
    text_input = dcc.Input(id={"typed": name.encode().hex()}, value=value, placeholder=placeholder, autoComplete="off")
    return _labelled(name, about, text_input)


def _labelled(name: str, about: str, control: Any) -> html.Div:
    return html.Div(html.Label([html.Span([html.B(name), " ", about]), control]), className="field")


def _range_text(limits: Range) -> str:
    """Format limits as the user would type them, such as "30..34" or "30.."."""
    return "" if limits == (None, None) else "..".join("" if side is None else f"{side:g}" for side in limits)


def _solve(live: LivePlant, twin: str, given: dict[str, Any], goal: str) -> tuple[list[Any], dict[str, str]]:
    """Optimise with the form's values, and return the components that show the result and its CSV download."""
    from fedtwin.treatment.optimise_schedule import build_request, recipe_csv, solve_request

    for pair in filter(str.strip, (given.pop(_WORD_SETTINGS_FIELD, None) or "").split(",")):
        name, _, given[name] = map(str.strip, pair.partition("="))
        if not given[name]:
            raise InputError(f"{pair.strip()!r} is not name=word")
    given = {name: value.strip() if isinstance(value, str) else value for name, value in given.items()}
    sense, _, name = goal.partition(":")
    asked = build_request(twin, given, live.plant.directory)
    optimum = solve_request(asked, least=name if sense == "least" else None, most=name if sense == "most" else None)
    image = [_micrograph(live.plant.directory / _MICROGRAPH_INDEX, optimum)] if twin == "recrystallisation" else []
    return _result_components(optimum, image), {
        "content": recipe_csv(optimum),
        "filename": f"{twin}-recipe.csv",
        "type": "text/csv",
    }


def _result_components(optimum: Optimum, image: list[Any]) -> list[Any]:
    """Return the best schedule as components: its settings, expected results, cautions and plots."""
    settings = [
        html.Div(
            [html.H2(each.name), html.Div(f"{optimum.best.settings[each.name]:g} {each.unit}", className="value")],
            className="tile",
        )
        for each in optimum.variables
    ]
    results = [
        [
            name,
            f"{_format_number(item.value)} {item.unit}",
            "" if item.low == item.high else f"{_format_number(item.low)} to {_format_number(item.high)}",
            _range_text(item.limits),
            "" if item.chance is None else f"{min(item.chance, 0.99):.0%}",
        ]
        for name, item in optimum.best.outputs.items()
    ]
    warnings = [*(f"Extrapolation: {text}" for text in optimum.extrapolation), *optimum.cautions]
    plots = filter(None, [*heat_treatment.curve_plots(optimum.curves), heat_treatment.pareto_plot(optimum)])
    # Dragging is switched off, so that a finger on a plot scrolls the page.
    fixed_plots = (plot | {"layout": plot["layout"] | {"dragmode": False}} for plot in plots)
    effects = [
        [item.name, f"{item.change:+g}", *(f"{by:+.3g}" for by in item.effects.values())] for item in optimum.drivers
    ]
    return [
        html.Div(optimum.headline, id="verdict", className="" if optimum.feasible else "refused"),
        html.Div(settings, id="settings"),
        *(html.Div(f"{text[:1].upper()}{text[1:].rstrip('.')}.", className="caution") for text in warnings),
        forms.table(["Result", "Expected", "90 % interval", "Target", "Chance to meet it"], results),
        *image,
        html.Div([dcc.Graph(figure=plot, config=_PLOT_CONFIG, responsive=True) for plot in fixed_plots], id="plots"),
        *([forms.table(["If this changes", "by", *optimum.drivers[0].effects], effects)] if effects else []),
        *([html.H2("Trials to run next"), _trials_table(optimum.trials)] if optimum.trials else []),
        html.Div(
            [f"Limited by {'; '.join(optimum.binding)}. " * bool(optimum.binding), f"Model: {optimum.model}."],
            className="hint",
        ),
    ]


def _micrograph(index: Path, optimum: Optimum) -> html.Div:
    """Return the plant's own micrograph that is nearest to the predicted structure, or say why there is none."""
    from PIL import Image

    from fedtwin.treatment.micrograph_retrieval import nearest_micrograph

    if not index.exists():
        columns = "image, recrystallised_pct and grain_size_um"
        return forms.hint(f"To see your nearest micrograph, list them in {index.name} beside plant.toml: {columns}.")
    state = (optimum.best.outputs[name].value for name in ("recrystallised_pct", "grain_size_um"))
    try:
        nearest = nearest_micrograph(index, *state)
    except InputError as error:
        return html.Div(f"No micrograph: {error}.", className="caution")
    with Image.open(nearest.image) as image:
        is_16_bit = image.mode.startswith("I")  # Dividing by 257 brings it to 8 bits.
        shown = (image.convert("F").point(lambda value: value / 257) if is_16_bit else image).convert("RGB")
    shown.thumbnail((_IMAGE_PX, _IMAGE_PX))
    measured = f"{nearest.recrystallised_pct:g} % recrystallised, grains of {nearest.grain_size_um:g} µm"
    rows = [
        [
            name,
            _format_number(value),
            f"{_format_number(low)} to {_format_number(high)}",
            _format_number(nearest.image_statistics[name]),
        ]
        for name, (value, low, high) in nearest.expected_statistics.items()
    ]
    description = [
        html.H2(nearest.label),
        html.Div(f"{Path(nearest.image).name}, measured: {measured}."),
        *[html.Div("It is not a close one.", className="caution")] * (not nearest.similar),
        forms.table(["Image statistic", "Expected", "90 % interval", "This image"], rows),
    ]
    source: Any = shown  # Dash sends it as a PNG.
    return html.Div([html.Img(src=source, alt=nearest.label), html.Div(description)], id="retrieved")


def _trials_table(trials: list[TreatmentSchedule]) -> html.Table:
    """Return the table of the trials that are suggested next."""
    rows = ([*it.settings.values(), *(_format_number(each.value) for each in it.outputs.values())] for it in trials)
    return forms.table([*trials[0].settings, *trials[0].outputs], rows)


def _format_number(value: float) -> str:
    """Format a number with three significant digits, or as a whole number from 100 on."""
    return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"


PAGE: Final = Page(
    "heat-treatment",
    "Heat treatment",
    _build,
    reads,
    order=40,
    wanted=lambda it: forms.has_permitted_twins(it, _processes),
)
