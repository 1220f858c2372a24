"""What plants share of their recipes: one small network for any names, whose answer a surrogate takes as a hint.

A setting enters as waves of its value whose frequencies and phases follow from its name, and a result is read off the
outputs in a direction that follows from its name. So the weights have one shape everywhere and no scale is a plant's.
"""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Final

import numpy as np
from numpy.typing import NDArray

from fedtwin_twins.contract import Arrays, Floats, Round, Stage, Update
from fedtwin_twins.learning import network

if TYPE_CHECKING:
    from torch import Tensor

STAGE: Final = Stage("network", 20)
_SIZES: Final = (96, 64, 64, 16)
_STEPS_A_ROUND: Final = 40
_ROBUST_BEYOND: Final = 0.1  # of the logarithm of a result


def start(seed: int) -> Arrays:
    return network.start(_SIZES, seed)


def hint(weights: Arrays, settings: Mapping[str, Floats], names: NDArray[Any]) -> Floats:
    """The inverse hyperbolic sine of each result, which is about its logarithm."""
    outputs = network.as_function(weights)(_waves(settings, len(names)))
    return np.asarray(np.sum(outputs * _directions(names), axis=1))


def update(
    shared: Arrays, settings: Mapping[str, Floats], names: NDArray[Any], measured: Floats, groups: int, asked: Round
) -> Update:
    import torch

    if not len(names):
        return Update(shared, 0, np.zeros(()))
    waves, directions, aims = (
        torch.tensor(each, dtype=torch.float32)
        for each in (_waves(settings, len(names)), _directions(names), np.arcsinh(measured))
    )

    def loss(net: network.Network, rows: Tensor) -> Tensor:
        found = (net(waves[rows]) * directions[rows]).sum(1)
        return torch.nn.functional.smooth_l1_loss(found, aims[rows], beta=_ROBUST_BEYOND)

    span = (asked.number / STAGE.rounds, (asked.number + 1) / STAGE.rounds)
    weights = network.train(shared, loss, len(names), network.Schedule(_STEPS_A_ROUND, 0.01, 0.0, *span), asked.seed)
    return Update(weights, len(names), np.array(float(groups)))


def _random(name: str) -> np.random.Generator:
    return np.random.default_rng(list(hashlib.sha256(name.casefold().encode()).digest()))


def _waves(settings: Mapping[str, Floats], rows: int) -> Floats:
    """A setting that is 0 or missing adds nothing, so a plant need not list what it does not use."""
    waves = np.zeros((rows, _SIZES[0]))
    for name, values in settings.items():
        rng = _random(name)
        frequency, phase = 0.2 * 30 ** rng.random(_SIZES[0]), 2 * np.pi * rng.random(_SIZES[0])
        waves += np.sin(np.arcsinh(np.nan_to_num(values))[:, None] * frequency + phase) - np.sin(phase)
    return waves / 3


def _directions(names: NDArray[Any]) -> Floats:
    distinct, index = np.unique(names.astype(str), return_inverse=True)
    directions = [_random(name).choice([-0.25, 0.25], _SIZES[-1]) for name in distinct]
    return np.array(directions).reshape(-1, _SIZES[-1])[index]
