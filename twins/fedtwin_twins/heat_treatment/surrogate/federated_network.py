"""The small neural network that plants federate for the `recipe` twin.

Each plant's surrogates take the network's prediction as one more input. Plants name their settings and results freely,
yet the weights must have one shape everywhere and hold no plant's scales. So a setting enters as sine waves of its
value, whose frequencies and phases follow from a hash of its name. Likewise, a result is read off the outputs in a
direction that follows from its name.
"""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Final

import numpy as np
from numpy.typing import NDArray

from fedtwin_twins.contract import Arrays, Floats, Round, Stage, Update
from fedtwin_twins.learning import neural_network

if TYPE_CHECKING:
    from torch import Tensor

STAGE: Final = Stage("network", 20)
_LAYER_SIZES: Final = (96, 64, 64, 16)
_STEPS_A_ROUND: Final = 40
_ROBUST_BEYOND: Final = 0.1  # A greater error in the logarithm of a result counts linearly, not squared.


def start(seed: int) -> Arrays:
    """Return the network's first weights."""
    return neural_network.initial_weights(_LAYER_SIZES, seed)


def predict_arcsinh(weights: Arrays, settings: Mapping[str, Floats], names: NDArray[Any]) -> Floats:
    """Predict the inverse hyperbolic sine of each named result, which is about its logarithm."""
    outputs = neural_network.as_function(weights)(_encode_settings(settings, len(names)))
    return np.asarray(np.sum(outputs * _result_directions(names), axis=1))


def update(
    shared: Arrays, settings: Mapping[str, Floats], names: NDArray[Any], measured: Floats, groups: int, asked: Round
) -> Update:
    """Train the shared weights on one plant's readings for one round of the federation."""
    import torch

    if not len(names):
        return Update(shared, 0, np.zeros(()))
    waves, directions, targets = (
        torch.tensor(each, dtype=torch.float32)
        for each in (_encode_settings(settings, len(names)), _result_directions(names), np.arcsinh(measured))
    )

    def loss(net: neural_network.TorchNetwork, rows: Tensor) -> Tensor:
        predicted = (net(waves[rows]) * directions[rows]).sum(1)
        return torch.nn.functional.smooth_l1_loss(predicted, targets[rows], beta=_ROBUST_BEYOND)

    training_progress = (asked.number / STAGE.rounds, (asked.number + 1) / STAGE.rounds)
    weights = neural_network.train(
        shared,
        loss,
        len(names),
        neural_network.TrainingSchedule(_STEPS_A_ROUND, 0.01, 0.0, *training_progress),
        asked.seed,
    )
    return Update(weights, len(names), np.array(float(groups)))


def _generator_for_name(name: str) -> np.random.Generator:
    """Return a random generator that gives the same numbers for this name in every plant."""
    return np.random.default_rng(list(hashlib.sha256(name.casefold().encode()).digest()))


def _encode_settings(settings: Mapping[str, Floats], rows: int) -> Floats:
    """Return the network's inputs. A setting that is 0 or missing adds nothing, so a plant need not list it."""
    waves = np.zeros((rows, _LAYER_SIZES[0]))
    for name, values in settings.items():
        rng = _generator_for_name(name)
        frequency, phase = 0.2 * 30 ** rng.random(_LAYER_SIZES[0]), 2 * np.pi * rng.random(_LAYER_SIZES[0])
        waves += np.sin(np.arcsinh(np.nan_to_num(values))[:, None] * frequency + phase) - np.sin(phase)
    return waves / 3


def _result_directions(names: NDArray[Any]) -> Floats:
    """Return, for each row, the weights with which the network's outputs are summed to give its result."""
    distinct, index = np.unique(names.astype(str), return_inverse=True)
    directions = [_generator_for_name(name).choice([-0.25, 0.25], _LAYER_SIZES[-1]) for name in distinct]
    return np.array(directions).reshape(-1, _LAYER_SIZES[-1])[index]
