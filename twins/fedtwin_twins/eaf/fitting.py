"""The furnace's parameters from a plant's readings, and the intervals that go with them."""

from dataclasses import replace
from typing import Final

import numpy as np

from fedtwin_twins.contract import Examples, Floats, Model, Prediction
from fedtwin_twins.eaf.equation import Equation, logarithmic
from fedtwin_twins.eaf.examples import ENERGY, NAMES, TEMPERATURE
from fedtwin_twins.eaf.parameters import PARAMETERS, STEERING, Furnace
from fedtwin_twins.heats import Indices
from fedtwin_twins.learning import least_squares
from fedtwin_twins.learning.intervals import NORMAL_HALF_WIDTH_SD, interval, needed_factor
from fedtwin_twins.learning.least_squares import Problem

_NEWEST_HEATS: Final = 10_000  # older ones add time and an out-of-date furnace, not accuracy
_MANY_HEATS: Final = 3000  # from here on, a fit to every tenth takes the first steps at a tenth of the cost
_SETTLED_SD: Final = 0.5  # With so many heats, a step of half the fit's standard deviation changes no prediction.
_CALIBRATING_HEATS: Final = 2000
_UNFITTED_WIDTH: Final = 1.5  # the priors' own error comes on top of the furnace's scatter
_UNREST_SHARE: Final = 0.4  # by which an interval follows the size of the last heats' steps from dip to dip
_USUAL_STEPS: Final = ("usual_first_step_k", "usual_step_k")  # in a model, as `habits.recent_steps_k` gives them
# By quantity, before and after the heat's first reading: K, two logarithms, and kWh per tonne.
_NOISE_FLOOR: Final = np.array([[8.0, 4.0], [0.08, 0.06], [0.08, 0.06], [3.0, 3.0]])


def furnace_of(model: Model) -> Furnace:
    return Furnace(*model.arrays["values"].tolist())


def problem(examples: Examples) -> Problem:
    examples = _newest(examples, _NEWEST_HEATS)
    many = len(examples.groups) > _MANY_HEATS
    tenth = replace(problem(examples.of(examples.groups[::10])), settled=_SETTLED_SD) if many else None
    # A heat with times tells of its energy through its dips. One without is steered to its aim, so its dips cannot.
    examples = examples.take(examples.main | ~examples.inputs["timed"])
    inputs, equation = examples.inputs, Equation(examples)
    quantity, informed = inputs["quantity"], inputs["informed"].astype(int)
    idle = STEERING if inputs["timed"].all() else ()

    def expected(values: Floats) -> Floats:
        return equation(Furnace(*values.tolist()))[0]

    return Problem(
        PARAMETERS,
        np.where(logarithmic(quantity), np.log(examples.measured), examples.measured),
        expected,
        _NOISE_FLOOR[quantity, informed] * np.where(quantity == ENERGY, inputs["steel_t"], 1.0),
        lambda values: least_squares.differences(PARAMETERS, expected, values, idle),
        kinds=(2 * quantity + informed) * 2 + inputs["timed"],
        start=None if tenth is None else least_squares.fit(tenth).values,
        settled=_SETTLED_SD if many else least_squares.SETTLED,
    )


def fit(examples: Examples, shared: Floats | None) -> Model:
    found = least_squares.fit(problem(examples), shared)
    model = Model({"values": found.values, "widths": np.full((len(NAMES), 2), _UNFITTED_WIDTH)})
    recent = _newest(examples, _CALIBRATING_HEATS)
    for name, steps_k in zip(_USUAL_STEPS, recent.inputs["recent_steps_k"].T, strict=True):
        if (steps_k > 0).any():
            model = Model(model.arrays | {name: np.array([steps_k[steps_k > 0].mean()])})
    prediction, widths = predict(model, recent), model.arrays["widths"].copy()
    for quantity, informed in np.ndindex(widths.shape):
        rows = (recent.inputs["quantity"] == quantity) & (recent.inputs["informed"] == informed)
        errors, half_width = recent.measured - prediction.value, prediction.high - prediction.value
        widths[quantity, informed] *= needed_factor(errors[rows], half_width[rows])
    return Model(model.arrays | {"widths": widths}, least_squares.notes(PARAMETERS, found))


def predict(model: Model, examples: Examples, /) -> Prediction:
    value, sd = Equation(examples)(furnace_of(model))
    inputs = examples.inputs
    return with_interval(model, inputs["quantity"], inputs["informed"], value, sd, inputs["recent_steps_k"])


def with_interval(
    model: Model, quantity: Indices, informed: Indices, value: Floats, sd: Floats, recent_steps_k: Floats
) -> Prediction:
    """From what `Equation` gives, logarithms included, to readings."""
    relative = logarithmic(quantity)
    value = np.exp(value, where=relative, out=value.copy())
    half_width = NORMAL_HALF_WIDTH_SD * model.arrays["widths"][quantity, informed.astype(int)] * sd
    steps = recent_steps_k / np.hstack([model.arrays.get(name, np.nan) for name in _USUAL_STEPS])
    unrest = np.clip(np.nan_to_num(np.where(informed, steps[..., 1], steps[..., 0]), nan=1.0), 0.0, 3.0)
    half_width *= np.where(quantity == TEMPERATURE, 1 + _UNREST_SHARE * (unrest - 1), 1.0)
    found = interval(value, half_width * np.where(relative, value, 1.0), model, np.array(NAMES, object)[quantity])
    return Prediction(value, np.maximum(found.low, 0.0), found.high)


def _newest(examples: Examples, heats: int) -> Examples:
    groups = examples.groups
    return examples.take(examples.group >= groups[-heats]) if len(groups) > heats else examples
