"""Fit, federate and run the whole temperature model: the energy balance, its correction network and the drift.

The balance is always fitted first, and the network learns what the balance leaves unexplained. A plant on its own calls
`fit`. In a federation, each plant answers the rounds of three stages with `update`: the balance, the hyperparameters
("traits") and the network. It then calls `adapt` to fit its own part to the shared result.
"""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Final

import numpy as np

from fedtwin_twins.contract import Arrays, Examples, Model, Prediction, Round, Stage, Update
from fedtwin_twins.learning import least_squares, neural_network
from fedtwin_twins.learning.neural_network import TrainingSchedule
from fedtwin_twins.learning.prediction_intervals import calibration_factor, interval
from fedtwin_twins.lf.earlier_readings import newest_heats
from fedtwin_twins.lf.temperature import correction_network, drift_correction, energy_balance, hyperparameters
from fedtwin_twins.lf.temperature.energy_balance import Inputs, LadleThermalParameters
from fedtwin_twins.lf.temperature.input_windows import SINCE_DIP
from fedtwin_twins.lf.temperature.parameters import PROBE_NOISE_FLOOR_K, SHARED_PARAMETERS

BALANCE_STAGE: Final = Stage("balance", 3, SHARED_PARAMETERS)
TRAITS_STAGE: Final = Stage("traits", 1, hyperparameters.ODDS_PARAMETERS)
NETWORK_STAGE: Final = Stage("network", 12)

# A fit uses this many heats. Older ones add time and an out-of-date furnace, but no accuracy.
_NEWEST_HEATS: Final = 10_000
# The network's training: in a fit alone, in a round of a federation, and when adapting the shared network.
_LEARNING_RATE, _DROPOUT, _EPOCHS, _MAX_STEPS = 6e-3, 0.1, 40, 3000
_ROUND_RATE, _ROUND_DROPOUT, _ROUND_EPOCHS, _MAX_ROUND_STEPS = 4e-3, 0.25, 10, 50
_ADAPTING_RATE, _ADAPTING_EPOCHS, _MAX_ADAPTING_STEPS = 1e-3, 8, 400
_MIN_HEATS_FOR_A_NETWORK: Final = 30
_PRIOR_TAPS: Final = 3  # The prior of the tapping loss counts as this many heats.
_DRIFT_FIT_HEATS, _CALIBRATING_HEATS = 3000, 500
_CLEAN_ERROR_K: Final = 4.5  # The balance's robust standard deviation in a plant with a sound probe.
# Before a fit the interval is wider, since the priors' own error adds to the furnace's scatter.
_UNFITTED_WIDTH: Final = 2.0


def start(seed: int) -> Arrays:
    """Return the shared arrays before any data: the priors, and a network that corrects nothing."""
    priors = {
        stage.name: least_squares.parameter_array(stage.parameters, "prior") for stage in (BALANCE_STAGE, TRAITS_STAGE)
    }
    return priors | neural_network.initial_weights(correction_network.LAYER_SIZES, seed)


def fit(examples: Examples, seed: int) -> Model:
    """Fit the whole model to one plant's examples. Without examples, return the priors."""
    examples = newest_heats(examples, _NEWEST_HEATS)
    schedule = TrainingSchedule(
        neural_network.training_step_count(len(examples), _EPOCHS, _MAX_STEPS), _LEARNING_RATE, _DROPOUT
    )
    return _complete_fit(
        start(seed), energy_balance.fit_furnace(_starting_from_dips(examples)), examples, schedule, seed
    )


def adapt(shared: Arrays, examples: Examples, seed: int) -> Model:
    """Return the plant's model from a federation's result, by fitting its own part and fine-tuning the network."""
    examples = newest_heats(examples, _NEWEST_HEATS)
    schedule = TrainingSchedule(
        neural_network.training_step_count(len(examples), _ADAPTING_EPOCHS, _MAX_ADAPTING_STEPS),
        _ADAPTING_RATE,
        _ROUND_DROPOUT,
    )
    from_dips = _starting_from_dips(examples)
    probes, spreads = hyperparameters.split_odds(shared[TRAITS_STAGE.name])
    furnace = energy_balance.fit_spread(
        energy_balance.fit_furnace(from_dips, shared[BALANCE_STAGE.name], probes), from_dips, spreads
    )
    return _complete_fit(shared, furnace, examples, schedule, seed)


def update(shared: Arrays, examples: Examples, asked: Round) -> Update:
    """Return this plant's answer to one round of a federation, with the weight that the answer deserves."""
    examples, values = _starting_from_dips(newest_heats(examples, _NEWEST_HEATS)), shared[BALANCE_STAGE.name]
    probes = hyperparameters.split_odds(shared[TRAITS_STAGE.name])[0] if asked.stage == NETWORK_STAGE else None
    furnace, main = energy_balance.fit_furnace(examples, values, probes), examples.take(examples.main)
    # The plant is weighed by the balance's errors, since no network was fitted to them. A reading that merely repeats
    # the one before is a held value, and tells nothing however well it fits.
    fresh = main.measured != main.inputs["dips_c"][:, SINCE_DIP]
    errors_k = energy_balance.errors_k(furnace, main)[fresh]
    # Noise in the dips that a prediction starts from biases the fit, and more heats do not mend that.
    noisiness = max(least_squares.robust_sd(errors_k) / _CLEAN_ERROR_K, 1) ** 2
    if asked.stage == BALANCE_STAGE:
        furnace = furnace if furnace.from_totals or asked.strategy == "fedavg" else replace(furnace, spread=noisiness)
        return least_squares.update(energy_balance.least_squares_problem(furnace, main), values, asked)
    # From totals a network learns mostly the plant's aim, which would mislead a plant that has its dips.
    samples = 0 if furnace.from_totals else len(main)
    heats = len(np.unique(main.group[fresh])) if samples else 0
    weight = np.array(neural_network.federation_weight(errors_k, heats, PROBE_NOISE_FLOOR_K) / noisiness)
    if asked.stage == TRAITS_STAGE:
        odds = before = shared[TRAITS_STAGE.name]
        if samples:
            odds = np.concatenate([energy_balance.probe_odds(furnace, main), energy_balance.spread_odds(furnace, main)])
        if asked.strategy == "fedavg":
            return Update({TRAITS_STAGE.name: odds}, samples, np.zeros(()))
        # The answer is posed as least squares, whose minimum is the weighted mean of the plants' odds. The usual odds
        # count as one heat with a sound probe.
        weight *= PROBE_NOISE_FLOOR_K**2
        return Update({TRAITS_STAGE.name: before}, samples, weight * np.eye(len(odds)), weight * (before - odds))
    weights, round_share = neural_network.weights_of(shared), 1 / asked.stage.rounds
    if samples:
        steps = neural_network.training_step_count(len(examples), _ROUND_EPOCHS, _MAX_ROUND_STEPS)
        schedule = TrainingSchedule(
            steps, _ROUND_RATE, _ROUND_DROPOUT, asked.number * round_share, (asked.number + 1) * round_share
        )
        weights = correction_network.train(shared, furnace, examples, schedule, asked.seed)
    return Update(weights, samples, weight)


def thermal_parameters_of(model: Model) -> LadleThermalParameters:
    """Return the parameters of the energy balance that a fitted model holds."""
    return LadleThermalParameters(**model.notes["furnace"])


def predict(model: Model, inputs: Inputs, labels: Sequence[str]) -> Prediction:
    """Return the expected dips in °C with their 90 % intervals, including the network and the drift.

    `labels` names the materials of the inputs.
    """
    furnace = thermal_parameters_of(model)
    signals = np.zeros((len(inputs["dips_c"]), drift_correction.SIGNAL_COUNT))
    if any(furnace.drift_gains):
        signals = drift_correction.signals_of(inputs, model.arrays, furnace)
    inputs = {**inputs, "recent_level": signals[:, len(drift_correction.GAINS) :]}
    value_c, half_width_k, loss_k = correction_network.predict(model.arrays, furnace, inputs, labels)
    value_c += drift_correction.shift_k(np.array(furnace.drift_gains), signals, inputs, loss_k)
    width = np.where(inputs["from_tap"], furnace.tapping_width, model.notes["width"])
    return interval(value_c, width * half_width_k, model)


def _complete_fit(
    shared: Arrays, furnace: LadleThermalParameters, examples: Examples, schedule: TrainingSchedule, seed: int
) -> Model:
    """Fit all that follows the balance, and return the model.

    In order, these are the network, the materials' chills, the tapping loss, the drift's gains and the interval's
    width.
    """
    weights = neural_network.weights_of(shared)
    width = _UNFITTED_WIDTH
    from_dips = _starting_from_dips(examples)
    gains = np.array(drift_correction.UNFITTED_GAINS)
    if len(from_dips.groups) >= _MIN_HEATS_FOR_A_NETWORK:
        weights = correction_network.train(weights, furnace, from_dips, schedule, seed)
    if len(from_dips):
        value_c = correction_network.predict(weights, furnace, from_dips.inputs, from_dips.labels)[0]
        furnace = energy_balance.fit_materials(furnace, from_dips, value_c)
    if len(from_dips) < len(examples):
        furnace = _fit_tapping_loss(weights, furnace, examples.take(examples.inputs["from_tap"]))
    if len(examples):
        main = newest_heats(examples.take(examples.main), _DRIFT_FIT_HEATS)
        value_c, half_width_k, loss_k = correction_network.predict(weights, furnace, main.inputs, main.labels)
        signals = drift_correction.signals_of(main.inputs, weights, furnace)
        error_k = main.measured - value_c
        gains = drift_correction.fit_gains(signals, main.inputs, loss_k, error_k)
        error_k -= drift_correction.shift_k(gains, signals, main.inputs, loss_k)
        recent = np.isin(main.group, main.groups[-_CALIBRATING_HEATS:]) & ~main.inputs["from_tap"]
        width *= calibration_factor(error_k[recent], width * half_width_k[recent])
    return Model(weights, {"furnace": asdict(replace(furnace, drift_gains=tuple(gains.tolist()))), "width": width})


def _starting_from_dips(examples: Examples) -> Examples:
    """Return the examples that start from a dip in the ladle, and not from the tap.

    What happens at tapping differs by plant, and must not be mistaken for the ladle furnace's physics.
    """
    return examples.take(~examples.inputs["from_tap"]) if examples.inputs["from_tap"].any() else examples


def _fit_tapping_loss(weights: Arrays, furnace: LadleThermalParameters, tapped: Examples) -> LadleThermalParameters:
    """Fit the tapping loss and the width of its interval to the examples that start from the tap."""
    tapped = newest_heats(tapped, _CALIBRATING_HEATS)
    value_c, half_width_k, _ = correction_network.predict(weights, furnace, tapped.inputs, tapped.labels)
    error_k = tapped.measured - value_c
    gained_k = float(np.median(error_k)) * len(tapped) / (len(tapped) + _PRIOR_TAPS)
    width = calibration_factor(error_k - gained_k, half_width_k)
    return replace(furnace, tapping_loss_k=furnace.tapping_loss_k - gained_k, tapping_width=width)
