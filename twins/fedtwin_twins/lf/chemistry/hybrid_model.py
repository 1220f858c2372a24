"""Fit, federate and run the whole chemistry model: the element balance, its correction network and the drift.

The balance is always fitted first, and the network learns what the balance leaves unexplained. A plant on its own calls
`fit`. In a federation, each plant answers the rounds of two stages with `update`, one for the balance and one for the
network. It then calls `adapt` to fit its own part to the shared result.

A series is one element predicted from one kind of starting sample. Each has its own drift gains and interval width.
"""

from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Final

import numpy as np
from scipy.linalg import block_diag
from scipy.sparse import csr_array

from fedtwin_twins.contract import Arrays, Examples, Floats, Model, Prediction, Round, Stage, Update
from fedtwin_twins.learning import least_squares, neural_network
from fedtwin_twins.learning.neural_network import TrainingSchedule
from fedtwin_twins.learning.prediction_intervals import NORMAL_HALF_WIDTH_SD, calibration_factor, interval
from fedtwin_twins.lf.chemistry import correction_network, drift_correction, element_balance
from fedtwin_twins.lf.chemistry.correction_network import ContentEstimate
from fedtwin_twins.lf.chemistry.element_balance import (
    ALL_SHARED,
    SHARED_INDICES_BY_ELEMENT,
    Inputs,
    LadleChemistryParameters,
)
from fedtwin_twins.lf.chemistry.parameters import (
    ADDITION_KINDS,
    ELEMENTS,
    FROM_FIRST,
    START_KINDS,
    TOLERANCE_PCT,
    UNASSAYED,
)
from fedtwin_twins.lf.earlier_readings import newest_heats

BALANCE_STAGE: Final = Stage("balance", 3, ALL_SHARED)
NETWORK_STAGE: Final = Stage("network", 4)

# A fit uses this many heats. Older ones add time and out-of-date materials, but no accuracy.
_NEWEST_HEATS: Final = 5000
# The network's training: in a fit alone, in a round of a federation, and when adapting the shared network.
_LEARNING_RATE, _DROPOUT, _EPOCHS, _MAX_STEPS = 6e-3, 0.1, 10, 1500
_ROUND_RATE, _ROUND_DROPOUT, _ROUND_EPOCHS, _MAX_ROUND_STEPS = 4e-3, 0.25, 3, 100
_ADAPTING_RATE, _ADAPTING_EPOCHS, _MAX_ADAPTING_STEPS = 3e-3, 6, 1200
_MIN_HEATS_FOR_A_NETWORK: Final = 100
_HEATS_TO_LEARN_A_MATERIAL: Final = 20
_CALIBRATING_HEATS: Final = 500
# Before a fit the interval is wider, since the priors' own error adds to the plant's scatter.
_UNFITTED_WIDTH: Final = 1.3
# The weight of the scatter that the fit saw, where a complete set of recent heats weighs 1.
_FITTED_SCATTER_WEIGHT: Final = 0.3
# The uncertainty of the mass fractions of a material that has no analysis and was in no fit.
_UNSEEN_CONTENT_SD: Final = 25 * TOLERANCE_PCT
_MIN_PCT: Final = 1e-6
_NOISE_FLOOR_TOLERANCES: Final = 0.5  # In a federation, no plant counts as more exact than this.
_BALANCE_ARRAY_PREFIX: Final = "ladle."


def start(seed: int) -> Arrays:
    """Return the shared arrays before any data: the priors, and a network that corrects nothing."""
    return {BALANCE_STAGE.name: least_squares.parameter_array(ALL_SHARED, "prior")} | neural_network.initial_weights(
        correction_network.LAYER_SIZES, seed
    )


def fit(examples: Examples, seed: int) -> Model:
    """Fit the whole model to one plant's examples. Without examples, return the priors."""
    examples = newest_heats(examples, _NEWEST_HEATS)
    schedule = TrainingSchedule(
        neural_network.training_step_count(len(examples), _EPOCHS, _MAX_STEPS), _LEARNING_RATE, _DROPOUT
    )
    return _complete_fit(start(seed), element_balance.fit_ladle(examples), examples, schedule, seed)


def adapt(shared: Arrays, examples: Examples, seed: int) -> Model:
    """Return the plant's model from a federation's result, by fitting its own part and fine-tuning the network."""
    examples = newest_heats(examples, _NEWEST_HEATS)
    schedule = TrainingSchedule(
        neural_network.training_step_count(len(examples), _ADAPTING_EPOCHS, _MAX_ADAPTING_STEPS),
        _ADAPTING_RATE,
        _DROPOUT,
    )
    return _complete_fit(
        shared, element_balance.fit_ladle(examples, shared[BALANCE_STAGE.name]), examples, schedule, seed
    )


def update(shared: Arrays, examples: Examples, asked: Round) -> Update:
    """Return this plant's answer to one round of a federation, with the weight that the answer deserves."""
    examples, values = newest_heats(examples, _NEWEST_HEATS), shared[BALANCE_STAGE.name]
    main = _with_starting_content(examples.take(examples.main))
    if asked.stage == BALANCE_STAGE:
        parts = [
            least_squares.update(element_balance.element_problem(main, element).problem, values[block], asked)
            for element, block in enumerate(SHARED_INDICES_BY_ELEMENT)
        ]
        own = {BALANCE_STAGE.name: np.concatenate([part.values[BALANCE_STAGE.name] for part in parts])}
        if asked.strategy == "fedavg":
            return Update(own, len(main.groups), np.zeros(()))
        information = block_diag(*(part.information for part in parts))
        return Update(own, len(main.groups), information, np.concatenate([part.gradient for part in parts]))
    ladle, round_share = element_balance.fit_ladle(examples, values), 1 / asked.stage.rounds
    steps = neural_network.training_step_count(len(examples), _ROUND_EPOCHS, _MAX_ROUND_STEPS)
    schedule = TrainingSchedule(
        steps, _ROUND_RATE, _ROUND_DROPOUT, asked.number * round_share, (asked.number + 1) * round_share
    )
    weights = _train_network(neural_network.weights_of(shared), ladle, examples, schedule, asked.seed)
    # The plant is weighed by the balance's errors, since no network was fitted to them.
    errors = main.measured - element_balance.evaluate_balance(ladle, main.inputs, main.labels).total_pct
    information = neural_network.federation_weight(
        errors / TOLERANCE_PCT[main.inputs["element"]], len(main.groups), _NOISE_FLOOR_TOLERANCES
    )
    return Update(weights, len(main.groups), information)


def chemistry_parameters_of(model: Model) -> LadleChemistryParameters:
    """Return the parameters of the element balance that a fitted model holds."""
    arrays = {
        name.removeprefix(_BALANCE_ARRAY_PREFIX): array
        for name, array in model.arrays.items()
        if name.startswith(_BALANCE_ARRAY_PREFIX)
    }
    return LadleChemistryParameters(materials=tuple(model.notes["materials"]), **arrays)


def estimate(model: Model, inputs: Inputs, labels: Sequence[str]) -> ContentEstimate:
    """Return each row's content and standard deviation, including the network and the drift.

    The standard deviation follows the scatter in the fit and on the last heats. It grows for an element that no sample
    has, and for a material that has no analysis and was in no fit. `labels` names the materials of the inputs.
    """
    ladle, series = chemistry_parameters_of(model), (inputs["element"], inputs["start"])
    corrected = correction_network.estimate(model.arrays, ladle, inputs, labels)
    signals = drift_correction.signals_of(inputs, model.arrays, ladle)
    scatter = _scatter_factor(signals, model.arrays["usual_misses_sd"][series])
    value_pct = corrected.value_pct + drift_correction.shift_pct(
        model.arrays["drift_gains"], signals, inputs, corrected
    )
    unsampled_pct = ladle.unsampled_sd_pct[np.minimum(inputs["start"], FROM_FIRST), inputs["element"]]
    sd_pct = corrected.sd_pct * scatter * model.arrays["widths"][series]
    unseen = np.outer(np.array(ADDITION_KINDS) == UNASSAYED, [name not in ladle.materials for name in labels]).ravel()
    unseen_pct = (inputs["doses_pct"] @ unseen) * _UNSEEN_CONTENT_SD[inputs["element"]]
    unknown_pct = np.hypot(unsampled_pct * np.isnan(inputs["start_pct"]), unseen_pct)
    return replace(corrected, value_pct=value_pct, sd_pct=np.hypot(sd_pct, unknown_pct))


def as_prediction(model: Model, estimated: ContentEstimate, inputs: Inputs) -> Prediction:
    """Turn an estimate into contents with 90 % intervals, none of which is negative."""
    names = np.array(ELEMENTS, object)[inputs["element"]]
    # The gate's cross-validation may have had few heats with an element, and so intervals much wider than this
    # model's. Its calibration may therefore widen the interval, but never narrow it.
    model = replace(
        model, notes={"widening": {name: max(factor, 1.0) for name, factor in model.notes.get("widening", {}).items()}}
    )
    prediction = interval(
        np.maximum(estimated.value_pct, _MIN_PCT), NORMAL_HALF_WIDTH_SD * estimated.sd_pct, model, names
    )
    return replace(prediction, low=np.maximum(prediction.low, 0))


def predict(model: Model, inputs: Inputs, labels: Sequence[str]) -> Prediction:
    """Return the expected contents in mass %, with their 90 % intervals."""
    return as_prediction(model, estimate(model, inputs, labels), inputs)


def with_dose(inputs: Inputs, labels: Sequence[str], dose_pct: Floats) -> tuple[Inputs, Sequence[str]]:
    """Return the inputs and labels with a further dose of each row's element added to the bath.

    The dose comes from a material that the fit never saw, so it has the element's usual recovery.
    """
    doses, ends = inputs["doses_pct"], inputs["doses_pct"].indptr[1:]
    # The new material takes one more column in each kind of addition, so the later columns move up.
    columns = np.insert(doses.indices + doses.indices // max(len(labels), 1), ends, len(labels))
    entries = np.insert(doses.data, ends, dose_pct), columns, doses.indptr + np.arange(len(doses.indptr))
    more = csr_array(entries, shape=(len(ends), len(ADDITION_KINDS) * (len(labels) + 1)))
    return {**inputs, "doses_pct": more}, (*labels, "")


def _with_starting_content(examples: Examples) -> Examples:
    """Return the examples whose element was in an earlier sample of the heat."""
    return examples.take(np.isfinite(examples.inputs["start_pct"]))


def _scatter_factor(signals: Floats, usual_miss_sd: Floats) -> Floats:
    """Return the factor on the standard deviation that says how much more than usual the last heats scattered."""
    weighted_error_sd, completeness = signals[:, -2], signals[:, -1]
    return (weighted_error_sd / usual_miss_sd + _FITTED_SCATTER_WEIGHT) / (completeness + _FITTED_SCATTER_WEIGHT)


def _train_network(
    weights: Arrays, ladle: LadleChemistryParameters, examples: Examples, schedule: TrainingSchedule, seed: int
) -> Arrays:
    """Train the network on what the balance and the drift leave unexplained, and return its weights."""
    if not len(examples := _with_starting_content(examples)):
        return weights
    corrected = correction_network.estimate(weights, ladle, examples.inputs, examples.labels)
    signals = drift_correction.signals_of(examples.inputs, weights, ladle)
    drift_pct = drift_correction.shift_pct(drift_correction.PRIOR_GAINS, signals, examples.inputs, corrected)
    return correction_network.train(weights, ladle, examples, drift_pct, schedule, seed)


def _complete_fit(
    shared: Arrays, ladle: LadleChemistryParameters, examples: Examples, schedule: TrainingSchedule, seed: int
) -> Model:
    """Fit all that follows the balance, and return the model.

    In order, these are the network, the drift's gains, and the interval's width for each series.
    """
    weights, gains = neural_network.weights_of(shared), drift_correction.PRIOR_GAINS
    widths = np.full((len(ELEMENTS), len(START_KINDS)), _UNFITTED_WIDTH)
    misses_sd = np.ones((len(ELEMENTS), len(START_KINDS)))
    if len(examples.groups) >= _MIN_HEATS_FOR_A_NETWORK:
        weights = _train_network(weights, ladle, examples, schedule, seed)
    if len(main := _with_starting_content(examples.take(examples.main))):
        inputs = main.inputs
        corrected = correction_network.estimate(weights, ladle, inputs, main.labels)
        signals = drift_correction.signals_of(inputs, weights, ladle)
        gains = drift_correction.fit_gains(signals, inputs, corrected, main.measured)
        error_pct = main.measured - np.maximum(
            corrected.value_pct + drift_correction.shift_pct(gains, signals, inputs, corrected), 0
        )
        recent = main.group >= main.groups[-_CALIBRATING_HEATS:][0]
        for series in np.ndindex(widths.shape):
            if (rows := recent & (inputs["element"] == series[0]) & (inputs["start"] == series[1])).any():
                misses_sd[series] = (signals[rows, -2].sum() + 1) / (signals[rows, -1].sum() + 1)
                sd_pct = widths[series] * corrected.sd_pct[rows] * _scatter_factor(signals[rows], misses_sd[series])
                widths[series] *= calibration_factor(error_pct[rows], NORMAL_HALF_WIDTH_SD * sd_pct)
    local = {
        _BALANCE_ARRAY_PREFIX + each.name: getattr(ladle, each.name)
        for each in fields(ladle)
        if each.name != "materials"
    }
    arrays = weights | local | {"drift_gains": gains, "usual_misses_sd": misses_sd, "widths": widths}
    return Model(arrays, {"materials": list(ladle.materials), "learnt": _learnt_materials(main)})


def _learnt_materials(examples: Examples) -> list[str]:
    """Return the materials without an analysis that were in enough heats for the fit to know their effect."""
    doses = examples.inputs["doses_pct"][:, UNASSAYED * len(examples.labels) :].tocoo()
    uses = np.unique([doses.col, examples.group[doses.row]], axis=1)[0]
    heats = np.bincount(uses, minlength=len(examples.labels))
    fitted = np.argsort(-heats, kind="stable")[: element_balance.MAX_UNASSAYED]
    return [examples.labels[index] for index in np.sort(fitted) if heats[index] >= _HEATS_TO_LEARN_A_MATERIAL]
