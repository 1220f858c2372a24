"""The neural network that corrects the element balance's recoveries, pick-ups and fading, within bounds.

For each element it has four outputs: a shift of the recovery, a factor on the fading (such as desulphurisation), a
pick-up, and a factor on the standard deviation.

The network sees the steel and the slag as they were sampled, and nothing that went in since. So each further kg raises
the prediction by a bounded recovery, on every heat and whatever the weights are.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Final

import numpy as np

from fedtwin_twins.contract import Arrays, Examples, Floats
from fedtwin_twins.learning import neural_network
from fedtwin_twins.learning.neural_network import TorchNetwork, TrainingSchedule
from fedtwin_twins.lf.chemistry.element_balance import Inputs, LadleChemistryParameters, evaluate_balance
from fedtwin_twins.lf.chemistry.input_windows import FIRST_OXIDE_COLUMN, MINUTES, OXYGEN_PPM
from fedtwin_twins.lf.chemistry.parameters import (
    ADDITION_KINDS,
    ELEMENTS,
    FROM_FIRST,
    FROM_LATER,
    FROM_TAP,
    MAX_RECOVERY,
    MIN_RECOVERY,
    TOLERANCE_PCT,
    UNASSAYED,
)
from fedtwin_twins.lf.temperature.input_windows import nan_to_zero

if TYPE_CHECKING:
    from torch import Tensor

# How far a heat usually lies from the plant's usual state: elements, CaO, SiO2, MgO, FeO, MnO, first dip and filling.
_STATE_SCALES: Final = np.concatenate([5 * TOLERANCE_PCT, [6.0, 3.0, 4.0, 0.8, 0.3, 30.0, 0.03]])
_DEOXIDISING: Final = [ELEMENTS.index(name) for name in ("C", "Si", "Al")]
_OUTPUTS_PER_ELEMENT: Final = 4  # Recovery, fading, pick-up and scatter.
LAYER_SIZES: Final = (len(_STATE_SCALES) + len(_DEOXIDISING) + 4, 48, 32, _OUTPUTS_PER_ELEMENT * len(ELEMENTS))
# The first features are differences from the plant's usual state. The others mean the same in every plant.
_IS_ABSOLUTE_FEATURE: Final = np.arange(LAYER_SIZES[0]) >= len(_STATE_SCALES)
_MAX_RECOVERY_SHIFT: Final = 0.7  # As a share of the way to the recovery's bound.
_MAX_FADING_FACTOR: Final = 2.0
_MAX_PICKUP_TOLERANCES: Final = 4.0
_ROWS_AT_ONCE: Final = 4096
_SMOOTH_TOLERANCES: Final = 0.1  # The training loss is the absolute error, rounded off within this distance of 0.


@dataclass(frozen=True)
class ContentEstimate:
    """The predicted content of each row's element in mass %, with its standard deviation."""

    value_pct: Floats  # It is below 0 where oxygen would take more than there is.
    sd_pct: Floats
    # The share of the way to the recovery's upper bound or, if negative, to its lower one.
    recovery_shift: Floats
    # The share of the starting sample's bias that shows by this time, from 0 to 1.
    settled: Floats


def features_and_terms(ladle: LadleChemistryParameters, inputs: Inputs, labels: Sequence[str]) -> dict[str, Any]:
    """Return the network's inputs, and the terms of the balance that its outputs correct.

    The inputs are on scales that are the same in every plant, so that plants can share one network.
    """
    parts = evaluate_balance(ladle, inputs, labels)
    element = inputs["element"]
    start = inputs["start"]
    state = inputs["state"]
    usual_row, tolerance_pct = np.minimum(start, FROM_FIRST), TOLERANCE_PCT[element]
    # The features are the state's difference from the usual, the deoxidising elements, the slag's basicity, the
    # oxygen, and the kind of starting sample. The numbers only bring each to a size of about 1.
    features = np.column_stack(
        [
            2 * np.tanh(nan_to_zero((state - ladle.usual[usual_row]) / _STATE_SCALES / 2)),
            nan_to_zero(np.log10(state[:, _DEOXIDISING] + 0.003) + 1),
            nan_to_zero(np.tanh(state[:, FIRST_OXIDE_COLUMN] / state[:, FIRST_OXIDE_COLUMN + 1] - 2)),
            inputs["window"][:, OXYGEN_PPM] / 500,
            start == FROM_TAP,
            start == FROM_LATER,
        ]
    )
    unknown_pct = inputs["doses_pct"] @ np.repeat(np.array(ADDITION_KINDS) == UNASSAYED, len(labels))
    # In order, the errors come from the laboratory, the time since the sample, the recovery, the fading, what the fit
    # learnt of unassayed materials, the mass of such materials, and a start from the tap.
    variance = (
        (tolerance_pct / 3 + 0.005 * (parts.start_pct + np.abs(parts.recovered_pct))) ** 2
        + (tolerance_pct / 3) ** 2 * np.clip(inputs["window"][:, MINUTES], 0, 240) / 30
        + ((MAX_RECOVERY - MIN_RECOVERY)[element] / 5 * parts.dose_pct) ** 2
        + (0.4 * parts.faded_pct) ** 2
        + (0.2 * parts.unassayed_pct) ** 2
        + (2 * tolerance_pct * unknown_pct) ** 2
        + (start == FROM_TAP) * (tolerance_pct + 0.1 * parts.start_pct) ** 2
    )
    return {
        "features": features,
        # The network's output for the plant's usual heat is subtracted, so that heat is left to the balance.
        # Otherwise one plant's aim could pass to another plant as a pick-up.
        "usual_features": features * _IS_ABSOLUTE_FEATURE,
        # This selects the outputs of each row's element.
        "head": np.eye(len(ELEMENTS))[element],
        "balance_pct": parts.total_pct,
        "to_most_pct": MAX_RECOVERY[element] * parts.dose_pct - parts.recovered_pct,
        "to_least_pct": parts.recovered_pct - MIN_RECOVERY[element] * parts.dose_pct,
        "faded_pct": parts.faded_pct,
        "most_pickup_pct": _MAX_PICKUP_TOLERANCES * tolerance_pct * parts.settled * (start != FROM_LATER),
        "sd_pct": np.sqrt(variance),
        "settled": parts.settled,
    }


def estimate(
    weights: Arrays, ladle: LadleChemistryParameters, inputs: Inputs, labels: Sequence[str]
) -> ContentEstimate:
    """Return the contents from the balance as the network corrects it, without any correction for drift."""
    net, rows = neural_network.as_function(weights), len(inputs["element"])
    results = np.empty((4, rows))
    for part in (slice(first, first + _ROWS_AT_ONCE) for first in range(0, rows, _ROWS_AT_ONCE)):
        batch = inputs if rows <= _ROWS_AT_ONCE else {name: column[part] for name, column in inputs.items()}
        batch_terms = features_and_terms(ladle, batch, labels)
        results[:, part] = *_corrected_content(np, net, batch_terms), batch_terms["settled"]
    return ContentEstimate(*results)


def train(
    weights: Arrays,
    ladle: LadleChemistryParameters,
    examples: Examples,
    drift_pct: Floats,
    schedule: TrainingSchedule,
    seed: int,
) -> Arrays:
    """Train the network from these weights, with the balance held fixed, and return the new weights.

    `drift_pct` is the part of each reading that the heats before it explain, and that the network need not learn.
    """
    import torch

    arrays = features_and_terms(ladle, examples.inputs, examples.labels)
    arrays["measured_pct"] = examples.measured - drift_pct
    arrays["scale_pct"] = TOLERANCE_PCT[examples.inputs["element"]]
    tensors = {name: torch.tensor(array, dtype=torch.float32) for name, array in arrays.items()}

    def loss(net: TorchNetwork, batch: Tensor) -> Tensor:
        batch_terms = {name: tensor[batch] for name, tensor in tensors.items()}
        value_pct, sd_pct, _ = _corrected_content(torch, net, batch_terms)
        error = (value_pct - batch_terms["measured_pct"]) / batch_terms["scale_pct"]
        sd = sd_pct / batch_terms["scale_pct"]
        smooth_error = torch.nn.functional.smooth_l1_loss(
            error, torch.zeros_like(error), reduction="none", beta=_SMOOTH_TOLERANCES
        )
        # The width is fitted by a Laplace likelihood. The error is detached there, so that the width does not pull
        # the value towards the easy rows.
        return torch.mean(smooth_error + 0.2 * (2**0.5 * error.detach().abs() / sd + sd.log()))

    return neural_network.train(weights, loss, len(examples), schedule, seed)


def _corrected_content(xp: Any, net: Callable[[Any], Any], balance: dict[str, Any]) -> tuple[Any, Any, Any]:
    """Apply the network's outputs to the balance's terms.

    Return the content, its standard deviation, and the shift of the recovery. `xp` is the module `numpy` or `torch`, so
    that prediction and training run the same code.
    """
    outputs = net(xp.stack([balance["features"], balance["usual_features"]])).reshape(
        2, -1, _OUTPUTS_PER_ELEMENT, len(ELEMENTS)
    )
    # The axes are b (this heat or the usual one), r (row), o (output) and k (element).
    own, usual = xp.einsum("brok,rk->bor", outputs, balance["head"])
    shift, fading, pickup = xp.tanh(own[:3] - usual[:3])
    shift = _MAX_RECOVERY_SHIFT * shift
    value_pct = (
        balance["balance_pct"]
        + shift * xp.where(shift > 0, balance["to_most_pct"], balance["to_least_pct"])
        + (1 - _MAX_FADING_FACTOR**fading) * balance["faded_pct"]
        + pickup * balance["most_pickup_pct"]
    )
    return value_pct, balance["sd_pct"] * xp.exp(xp.tanh(own[3])), shift
