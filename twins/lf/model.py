"""The hybrid as one model: the balance is fitted first and the network second, alone or in a federation."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Final

import numpy as np

from twins.contract import Arrays, Examples, Model, Prediction, Round, Stage, Update
from twins.learning import least_squares, network
from twins.learning.intervals import interval, needed_factor
from twins.learning.network import BATCH_ROWS, Schedule
from twins.lf import balance, correction
from twins.lf.balance import Furnace, Inputs
from twins.lf.parameters import PROBE_FLOOR_K, SHARED
from twins.lf.windows import SINCE_DIP

BALANCE_STAGE: Final = Stage("balance", 3, SHARED)
NETWORK_STAGE: Final = Stage("network", 12)

_NEWEST_HEATS: Final = 10_000  # older ones add time and an out-of-date furnace, not accuracy
_RATE, _DROPOUT, _EPOCHS, _MOST_STEPS = 6e-3, 0.1, 40, 3000
_ROUND_RATE, _ROUND_DROPOUT, _ROUND_EPOCHS, _MOST_ROUND_STEPS = 4e-3, 0.25, 10, 50
_ADAPTING_RATE, _ADAPTING_EPOCHS, _MOST_ADAPTING_STEPS = 1e-3, 8, 400
_FEWEST_HEATS_FOR_A_NETWORK: Final = 30
_CALIBRATING_HEATS: Final = 500
_UNFITTED_WIDTH: Final = 2.0  # the priors' own error comes on top of the furnace's scatter


def start(seed: int) -> Arrays:
    return {BALANCE_STAGE.name: least_squares.column(SHARED, "prior")} | network.start(correction.SIZES, seed)


def fit(examples: Examples, seed: int) -> Model:
    examples = _newest(examples, _NEWEST_HEATS)
    schedule = Schedule(_steps(examples, _EPOCHS, _MOST_STEPS), _RATE, _DROPOUT)
    return _finish(start(seed), balance.fit_furnace(examples), examples, schedule, seed)


def adapt(shared: Arrays, examples: Examples, seed: int) -> Model:
    examples = _newest(examples, _NEWEST_HEATS)
    schedule = Schedule(_steps(examples, _ADAPTING_EPOCHS, _MOST_ADAPTING_STEPS), _ADAPTING_RATE, _ROUND_DROPOUT)
    return _finish(shared, balance.fit_furnace(examples, shared[BALANCE_STAGE.name]), examples, schedule, seed)


def update(shared: Arrays, examples: Examples, asked: Round) -> Update:
    examples, values = _newest(examples, _NEWEST_HEATS), shared[BALANCE_STAGE.name]
    furnace, main = balance.fit_furnace(examples, values), examples.take(examples.main)
    if asked.stage == BALANCE_STAGE:
        return least_squares.update(balance.problem(furnace, main), values, asked)
    share = 1 / asked.stage.rounds
    steps = _steps(examples, _ROUND_EPOCHS, _MOST_ROUND_STEPS)
    schedule = Schedule(steps, _ROUND_RATE, _ROUND_DROPOUT, asked.number * share, (asked.number + 1) * share)
    weights = correction.train(shared, furnace, examples, schedule, asked.seed)
    # The balance's errors are ones that no network was fitted to. A held value tells nothing, however well it fits.
    fresh = main.measured != main.inputs["dips_c"][:, SINCE_DIP]
    errors_k = balance.errors_k(furnace, main)[fresh]
    return Update(weights, len(main), network.information(errors_k, len(np.unique(main.group[fresh])), PROBE_FLOOR_K))


def furnace_of(model: Model) -> Furnace:
    return Furnace(**model.notes["furnace"])


def predict(model: Model, inputs: Inputs, labels: Sequence[str]) -> Prediction:
    value_c, half_width_k = correction.predict(model.arrays, furnace_of(model), inputs, labels)
    return interval(value_c, model.notes["width"] * half_width_k, model)


def _finish(shared: Arrays, furnace: Furnace, examples: Examples, schedule: Schedule, seed: int) -> Model:
    weights, width = network.weights_of(shared), _UNFITTED_WIDTH
    if len(examples.groups) >= _FEWEST_HEATS_FOR_A_NETWORK:
        weights = correction.train(weights, furnace, examples, schedule, seed)
    if len(examples):
        value_c, _ = correction.predict(weights, furnace, examples.inputs, examples.labels)
        furnace = balance.fit_materials(furnace, examples, value_c)
        recent = _newest(examples.take(examples.main), _CALIBRATING_HEATS)
        value_c, half_width_k = correction.predict(weights, furnace, recent.inputs, recent.labels)
        width *= needed_factor(recent.measured - value_c, width * half_width_k)
    return Model(weights, {"furnace": asdict(furnace), "width": width})


def _newest(examples: Examples, heats: int) -> Examples:
    groups = examples.groups
    return examples.take(examples.group >= groups[-heats]) if len(groups) > heats else examples


def _steps(examples: Examples, epochs: int, most: int) -> int:
    return min(-(-epochs * len(examples) // BATCH_ROWS), most)
