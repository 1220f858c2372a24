"""The hybrid as one model: the balance is fitted first and the network second, alone or in a federation."""

from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Final

import numpy as np
from scipy.linalg import block_diag
from scipy.sparse import csr_array

from fedtwin_twins.contract import Arrays, Examples, Floats, Model, Prediction, Round, Stage, Update
from fedtwin_twins.learning import least_squares, network
from fedtwin_twins.learning.intervals import NORMAL_HALF_WIDTH_SD, interval, needed_factor
from fedtwin_twins.learning.network import Schedule
from fedtwin_twins.lf.chemistry import balance, correction, drift
from fedtwin_twins.lf.chemistry.balance import ALL_SHARED, BLOCKS, Inputs, Ladle
from fedtwin_twins.lf.chemistry.correction import Estimate
from fedtwin_twins.lf.chemistry.parameters import ELEMENTS, FROM_FIRST, STARTS, TOLERANCE_PCT, UNASSAYED, WAYS
from fedtwin_twins.lf.past import newest

BALANCE_STAGE: Final = Stage("balance", 3, ALL_SHARED)
NETWORK_STAGE: Final = Stage("network", 4)

_NEWEST_HEATS: Final = 5000  # older ones add time and out-of-date materials, not accuracy
_RATE, _DROPOUT, _EPOCHS, _MOST_STEPS = 6e-3, 0.1, 10, 1500
_ROUND_RATE, _ROUND_DROPOUT, _ROUND_EPOCHS, _MOST_ROUND_STEPS = 4e-3, 0.25, 3, 100
_ADAPTING_RATE, _ADAPTING_EPOCHS, _MOST_ADAPTING_STEPS = 3e-3, 6, 1200
_FEWEST_HEATS_FOR_A_NETWORK: Final = 100
_HEATS_TO_LEARN_A_MATERIAL: Final = 20
_CALIBRATING_HEATS: Final = 500
_UNFITTED_WIDTH: Final = 1.3  # the priors' own error comes on top of the plant's scatter
_FITTED_MEMORIES: Final = 0.3  # the fit's scatter counts as this many full memories beside the last heats'
_UNSEEN_CONTENT_SD: Final = 25 * TOLERANCE_PCT  # of a material that has no analysis and was in no fit, as a fraction
_LEAST_PCT: Final = 1e-6
_PREFIX: Final = "ladle."


def start(seed: int) -> Arrays:
    return {BALANCE_STAGE.name: least_squares.column(ALL_SHARED, "prior")} | network.start(correction.SIZES, seed)


def fit(examples: Examples, seed: int) -> Model:
    examples = newest(examples, _NEWEST_HEATS)
    schedule = Schedule(network.steps(len(examples), _EPOCHS, _MOST_STEPS), _RATE, _DROPOUT)
    return _finish(start(seed), balance.fit_ladle(examples), examples, schedule, seed)


def adapt(shared: Arrays, examples: Examples, seed: int) -> Model:
    examples = newest(examples, _NEWEST_HEATS)
    schedule = Schedule(network.steps(len(examples), _ADAPTING_EPOCHS, _MOST_ADAPTING_STEPS), _ADAPTING_RATE, _DROPOUT)
    return _finish(shared, balance.fit_ladle(examples, shared[BALANCE_STAGE.name]), examples, schedule, seed)


def update(shared: Arrays, examples: Examples, asked: Round) -> Update:
    examples, values = newest(examples, _NEWEST_HEATS), shared[BALANCE_STAGE.name]
    main = _sampled(examples.take(examples.main))
    if asked.stage == BALANCE_STAGE:
        parts = [
            least_squares.update(balance.element_fit(main, element).problem, values[block], asked)
            for element, block in enumerate(BLOCKS)
        ]
        own = {BALANCE_STAGE.name: np.concatenate([part.values[BALANCE_STAGE.name] for part in parts])}
        if asked.strategy == "fedavg":
            return Update(own, len(main.groups), np.zeros(()))
        information = block_diag(*(part.information for part in parts))
        return Update(own, len(main.groups), information, np.concatenate([part.gradient for part in parts]))
    ladle, share = balance.fit_ladle(examples, values), 1 / asked.stage.rounds
    steps = network.steps(len(examples), _ROUND_EPOCHS, _MOST_ROUND_STEPS)
    schedule = Schedule(steps, _ROUND_RATE, _ROUND_DROPOUT, asked.number * share, (asked.number + 1) * share)
    weights = _trained(network.weights_of(shared), ladle, examples, schedule, asked.seed)
    # The balance's errors are ones that no network was fitted to.
    errors = main.measured - balance.work_out(ladle, main.inputs, main.labels).total_pct
    information = network.information(errors / TOLERANCE_PCT[main.inputs["element"]], len(main.groups), 0.5)
    return Update(weights, len(main.groups), information)


def ladle_of(model: Model) -> Ladle:
    arrays = {name.removeprefix(_PREFIX): array for name, array in model.arrays.items() if name.startswith(_PREFIX)}
    return Ladle(materials=tuple(model.notes["materials"]), **arrays)


def estimate(model: Model, inputs: Inputs, labels: Sequence[str]) -> Estimate:
    """With the drift, and with the scatter as the fit and the last heats have shown it."""
    ladle, series = ladle_of(model), (inputs["element"], inputs["start"])
    found = correction.estimate(model.arrays, ladle, inputs, labels)
    signals = drift.signals_of(inputs, model.arrays, ladle)
    scatter = _scatter(signals, model.arrays["usual_misses_sd"][series])
    value_pct = found.value_pct + drift.shift_pct(model.arrays["drift_gains"], signals, inputs, found)
    unsampled_pct = ladle.unsampled_sd_pct[np.minimum(inputs["start"], FROM_FIRST), inputs["element"]]
    sd_pct = found.sd_pct * scatter * model.arrays["widths"][series]
    unseen = np.outer(np.array(WAYS) == UNASSAYED, [name not in ladle.materials for name in labels]).ravel()
    unseen_pct = (inputs["doses_pct"] @ unseen) * _UNSEEN_CONTENT_SD[inputs["element"]]
    unknown_pct = np.hypot(unsampled_pct * np.isnan(inputs["start_pct"]), unseen_pct)
    return replace(found, value_pct=value_pct, sd_pct=np.hypot(sd_pct, unknown_pct))


def as_prediction(model: Model, found: Estimate, inputs: Inputs) -> Prediction:
    names = np.array(ELEMENTS, object)[inputs["element"]]
    # The gate's trial may have had few heats with an element, and so a wide interval that this model no longer has.
    model = replace(
        model, notes={"widening": {name: max(by, 1.0) for name, by in model.notes.get("widening", {}).items()}}
    )
    wide = interval(np.maximum(found.value_pct, _LEAST_PCT), NORMAL_HALF_WIDTH_SD * found.sd_pct, model, names)
    return replace(wide, low=np.maximum(wide.low, 0))


def predict(model: Model, inputs: Inputs, labels: Sequence[str]) -> Prediction:
    return as_prediction(model, estimate(model, inputs, labels), inputs)


def with_dose(inputs: Inputs, labels: Sequence[str], dose_pct: Floats) -> tuple[Inputs, Sequence[str]]:
    """With so much more of each row's element, from a material that the fit never saw."""
    doses, ends = inputs["doses_pct"], inputs["doses_pct"].indptr[1:]
    columns = np.insert(doses.indices + doses.indices // max(len(labels), 1), ends, len(labels))
    entries = np.insert(doses.data, ends, dose_pct), columns, doses.indptr + np.arange(len(doses.indptr))
    more = csr_array(entries, shape=(len(ends), len(WAYS) * (len(labels) + 1)))
    return {**inputs, "doses_pct": more}, (*labels, "")


def _sampled(examples: Examples) -> Examples:
    """The readings of an element that a sample before them had."""
    return examples.take(np.isfinite(examples.inputs["start_pct"]))


def _scatter(signals: Floats, usual_miss_sd: Floats) -> Floats:
    return (signals[:, -2] / usual_miss_sd + _FITTED_MEMORIES) / (signals[:, -1] + _FITTED_MEMORIES)


def _trained(weights: Arrays, ladle: Ladle, examples: Examples, schedule: Schedule, seed: int) -> Arrays:
    if not len(examples := _sampled(examples)):
        return weights
    found = correction.estimate(weights, ladle, examples.inputs, examples.labels)
    signals = drift.signals_of(examples.inputs, weights, ladle)
    drift_pct = drift.shift_pct(drift.PRIOR_GAINS, signals, examples.inputs, found)
    return correction.train(weights, ladle, examples, drift_pct, schedule, seed)


def _finish(shared: Arrays, ladle: Ladle, examples: Examples, schedule: Schedule, seed: int) -> Model:
    weights, gains = network.weights_of(shared), drift.PRIOR_GAINS
    widths, misses_sd = np.full((len(ELEMENTS), len(STARTS)), _UNFITTED_WIDTH), np.ones((len(ELEMENTS), len(STARTS)))
    if len(examples.groups) >= _FEWEST_HEATS_FOR_A_NETWORK:
        weights = _trained(weights, ladle, examples, schedule, seed)
    if len(main := _sampled(examples.take(examples.main))):
        inputs = main.inputs
        found = correction.estimate(weights, ladle, inputs, main.labels)
        signals = drift.signals_of(inputs, weights, ladle)
        gains = drift.fit_gains(signals, inputs, found, main.measured)
        error_pct = main.measured - np.maximum(found.value_pct + drift.shift_pct(gains, signals, inputs, found), 0)
        recent = main.group >= main.groups[-_CALIBRATING_HEATS:][0]
        for series in np.ndindex(widths.shape):
            if (rows := recent & (inputs["element"] == series[0]) & (inputs["start"] == series[1])).any():
                misses_sd[series] = (signals[rows, -2].sum() + 1) / (signals[rows, -1].sum() + 1)
                sd_pct = widths[series] * found.sd_pct[rows] * _scatter(signals[rows], misses_sd[series])
                widths[series] *= needed_factor(error_pct[rows], NORMAL_HALF_WIDTH_SD * sd_pct)
    local = {_PREFIX + each.name: getattr(ladle, each.name) for each in fields(ladle) if each.name != "materials"}
    arrays = weights | local | {"drift_gains": gains, "usual_misses_sd": misses_sd, "widths": widths}
    return Model(arrays, {"materials": list(ladle.materials), "learnt": _learnt(main)})


def _learnt(examples: Examples) -> list[str]:
    doses = examples.inputs["doses_pct"][:, UNASSAYED * len(examples.labels) :].tocoo()
    uses = np.unique([doses.col, examples.group[doses.row]], axis=1)[0]
    heats = np.bincount(uses, minlength=len(examples.labels))
    fitted = np.argsort(-heats, kind="stable")[: balance.MOST_UNASSAYED]
    return [examples.labels[index] for index in np.sort(fitted) if heats[index] >= _HEATS_TO_LEARN_A_MATERIAL]
