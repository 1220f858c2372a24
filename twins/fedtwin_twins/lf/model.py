"""The hybrid as one model: the balance is fitted first and the network second, alone or in a federation."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Final

import numpy as np

from fedtwin_twins.contract import Arrays, Examples, Model, Prediction, Round, Stage, Update
from fedtwin_twins.learning import least_squares, network
from fedtwin_twins.learning.intervals import interval, needed_factor
from fedtwin_twins.learning.network import Schedule
from fedtwin_twins.lf import balance, correction, drift, traits
from fedtwin_twins.lf.balance import Furnace, Inputs
from fedtwin_twins.lf.parameters import PROBE_FLOOR_K, SHARED
from fedtwin_twins.lf.past import newest
from fedtwin_twins.lf.windows import SINCE_DIP

BALANCE_STAGE: Final = Stage("balance", 3, SHARED)
TRAITS_STAGE: Final = Stage("traits", 1, traits.ODDS)
NETWORK_STAGE: Final = Stage("network", 12)

_NEWEST_HEATS: Final = 10_000  # older ones add time and an out-of-date furnace, not accuracy
_RATE, _DROPOUT, _EPOCHS, _MOST_STEPS = 6e-3, 0.1, 40, 3000
_ROUND_RATE, _ROUND_DROPOUT, _ROUND_EPOCHS, _MOST_ROUND_STEPS = 4e-3, 0.25, 10, 50
_ADAPTING_RATE, _ADAPTING_EPOCHS, _MOST_ADAPTING_STEPS = 1e-3, 8, 400
_FEWEST_HEATS_FOR_A_NETWORK: Final = 30
_PRIOR_TAPS: Final = 3  # the prior of the tapping loss counts as this many heats
_DRIFTING_HEATS, _CALIBRATING_HEATS = 3000, 500
_CLEAN_ERROR_K: Final = 4.5  # the balance's robust standard deviation on a plant with a sound probe
_UNFITTED_WIDTH: Final = 2.0  # the priors' own error comes on top of the furnace's scatter


def start(seed: int) -> Arrays:
    priors = {stage.name: least_squares.column(stage.parameters, "prior") for stage in (BALANCE_STAGE, TRAITS_STAGE)}
    return priors | network.start(correction.SIZES, seed)


def fit(examples: Examples, seed: int) -> Model:
    examples = newest(examples, _NEWEST_HEATS)
    schedule = Schedule(network.steps(len(examples), _EPOCHS, _MOST_STEPS), _RATE, _DROPOUT)
    return _finish(start(seed), balance.fit_furnace(_from_dips(examples)), examples, schedule, seed)


def adapt(shared: Arrays, examples: Examples, seed: int) -> Model:
    examples = newest(examples, _NEWEST_HEATS)
    schedule = Schedule(
        network.steps(len(examples), _ADAPTING_EPOCHS, _MOST_ADAPTING_STEPS), _ADAPTING_RATE, _ROUND_DROPOUT
    )
    dipped, (probes, spreads) = _from_dips(examples), traits.split(shared[TRAITS_STAGE.name])
    furnace = balance.fit_spread(balance.fit_furnace(dipped, shared[BALANCE_STAGE.name], probes), dipped, spreads)
    return _finish(shared, furnace, examples, schedule, seed)


def update(shared: Arrays, examples: Examples, asked: Round) -> Update:
    examples, values = _from_dips(newest(examples, _NEWEST_HEATS)), shared[BALANCE_STAGE.name]
    probes = traits.split(shared[TRAITS_STAGE.name])[0] if asked.stage == NETWORK_STAGE else None
    furnace, main = balance.fit_furnace(examples, values, probes), examples.take(examples.main)
    # The balance's errors are ones that no network was fitted to. A held value tells nothing, however well it fits.
    fresh = main.measured != main.inputs["dips_c"][:, SINCE_DIP]
    errors_k = balance.errors_k(furnace, main)[fresh]
    # Noise in the dips that a prediction starts from bends the fit itself, and more heats do not mend that.
    noisiness = max(least_squares.robust_sd(errors_k) / _CLEAN_ERROR_K, 1) ** 2
    if asked.stage == BALANCE_STAGE:
        furnace = furnace if furnace.from_totals or asked.strategy == "fedavg" else replace(furnace, spread=noisiness)
        return least_squares.update(balance.problem(furnace, main), values, asked)
    # From totals a network learns mostly the plant's aim, which would mislead a plant that has its dips.
    samples = 0 if furnace.from_totals else len(main)
    heats = len(np.unique(main.group[fresh])) if samples else 0
    weight = np.array(network.information(errors_k, heats, PROBE_FLOOR_K) / noisiness)
    if asked.stage == TRAITS_STAGE:
        odds = before = shared[TRAITS_STAGE.name]
        if samples:
            odds = np.concatenate([balance.probe_odds(furnace, main), balance.spread_odds(furnace, main)])
        if asked.strategy == "fedavg":
            return Update({TRAITS_STAGE.name: odds}, samples, np.zeros(()))
        # As least squares, whose minimum is the weighted mean. The usual odds count as one heat with a sound probe.
        weight *= PROBE_FLOOR_K**2
        return Update({TRAITS_STAGE.name: before}, samples, weight * np.eye(len(odds)), weight * (before - odds))
    weights, share = network.weights_of(shared), 1 / asked.stage.rounds
    if samples:
        steps = network.steps(len(examples), _ROUND_EPOCHS, _MOST_ROUND_STEPS)
        schedule = Schedule(steps, _ROUND_RATE, _ROUND_DROPOUT, asked.number * share, (asked.number + 1) * share)
        weights = correction.train(shared, furnace, examples, schedule, asked.seed)
    return Update(weights, samples, weight)


def furnace_of(model: Model) -> Furnace:
    return Furnace(**model.notes["furnace"])


def predict(model: Model, inputs: Inputs, labels: Sequence[str]) -> Prediction:
    furnace = furnace_of(model)
    signals = np.zeros((len(inputs["dips_c"]), drift.SIGNALS))
    if any(furnace.drift_gains):
        signals = drift.signals_of(inputs, model.arrays, furnace)
    inputs = {**inputs, "recent_level": signals[:, len(drift.GAINS) :]}
    value_c, half_width_k, loss_k = correction.predict(model.arrays, furnace, inputs, labels)
    value_c += drift.shift_k(np.array(furnace.drift_gains), signals, inputs, loss_k)
    width = np.where(inputs["from_tap"], furnace.tapping_width, model.notes["width"])
    return interval(value_c, width * half_width_k, model)


def _finish(shared: Arrays, furnace: Furnace, examples: Examples, schedule: Schedule, seed: int) -> Model:
    weights, width, dipped = network.weights_of(shared), _UNFITTED_WIDTH, _from_dips(examples)
    gains = np.array(drift.UNFITTED_GAINS)
    if len(dipped.groups) >= _FEWEST_HEATS_FOR_A_NETWORK:
        weights = correction.train(weights, furnace, dipped, schedule, seed)
    if len(dipped):
        value_c = correction.predict(weights, furnace, dipped.inputs, dipped.labels)[0]
        furnace = balance.fit_materials(furnace, dipped, value_c)
    if len(dipped) < len(examples):
        furnace = _with_tapping(weights, furnace, examples.take(examples.inputs["from_tap"]))
    if len(examples):
        main = newest(examples.take(examples.main), _DRIFTING_HEATS)
        value_c, half_width_k, loss_k = correction.predict(weights, furnace, main.inputs, main.labels)
        signals, error_k = drift.signals_of(main.inputs, weights, furnace), main.measured - value_c
        gains = drift.fit_gains(signals, main.inputs, loss_k, error_k)
        error_k -= drift.shift_k(gains, signals, main.inputs, loss_k)
        recent = np.isin(main.group, main.groups[-_CALIBRATING_HEATS:]) & ~main.inputs["from_tap"]
        width *= needed_factor(error_k[recent], width * half_width_k[recent])
    return Model(weights, {"furnace": asdict(replace(furnace, drift_gains=tuple(gains.tolist()))), "width": width})


def _from_dips(examples: Examples) -> Examples:
    """What happens at tapping is local, and must not pass for the ladle furnace's physics."""
    return examples.take(~examples.inputs["from_tap"]) if examples.inputs["from_tap"].any() else examples


def _with_tapping(weights: Arrays, furnace: Furnace, tapped: Examples) -> Furnace:
    tapped = newest(tapped, _CALIBRATING_HEATS)
    value_c, half_width_k, _ = correction.predict(weights, furnace, tapped.inputs, tapped.labels)
    error_k = tapped.measured - value_c
    gained_k = float(np.median(error_k)) * len(tapped) / (len(tapped) + _PRIOR_TAPS)
    width = needed_factor(error_k - gained_k, half_width_k)
    return replace(furnace, tapping_loss_k=furnace.tapping_loss_k - gained_k, tapping_width=width)
