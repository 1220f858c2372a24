"""The neural network that corrects the coefficients of the ladle's energy balance, within bounds.

Its eight outputs are two factors on the arc's efficiency (early and later), four on the losses and chills (early loss,
later loss, bulk additions and wire), one on the interval's width, and a shift of the bath at the last dip.

The network never sees the energy spent since the last dip. So each further kWh raises the prediction by a bounded
efficiency, on every heat and whatever the weights are.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Final

import numpy as np

from fedtwin_twins.contract import Arrays, Examples, Floats
from fedtwin_twins.learning import neural_network
from fedtwin_twins.learning.neural_network import TorchNetwork, TrainingSchedule
from fedtwin_twins.learning.prediction_intervals import NORMAL_HALF_WIDTH_SD
from fedtwin_twins.lf.temperature.energy_balance import (
    Inputs,
    LadleThermalParameters,
    evaluate_balance,
    material_chill_k,
)
from fedtwin_twins.lf.temperature.input_windows import JUST_BEFORE, MINUTES, SINCE_DIP, SINCE_START, nan_to_zero
from fedtwin_twins.lf.temperature.parameters import (
    BALANCE_PARAMETERS,
    EFFICIENCY_RANGE,
    ENERGY,
    FIRST_CLASS,
    HOLDING,
    MATERIAL_CLASSES,
    STEEL_KWH_PER_T_K,
)

if TYPE_CHECKING:
    from torch import Tensor

_FEATURES_UP_TO_DIP, _FEATURES_SINCE_DIP = 25, 7  # The numbers of the network's inputs.
LAYER_SIZES: Final = (_FEATURES_UP_TO_DIP + _FEATURES_SINCE_DIP, 64, 32, 8)
# The first kWh and the first minutes after a dip have coefficients of their own.
_EARLY_KWH_PER_T, _EARLY_MIN = 4.0, 4.0
_MAX_EFFICIENCY_SHIFT: Final = 0.35
_MAX_LOSS_FACTOR: Final = 2.0
_MAX_SHIFT_K: Final = 15.0
_UP_TO_DIP_ONLY: Final = np.arange(LAYER_SIZES[0]) < _FEATURES_UP_TO_DIP
_WIRE_COLUMNS: Final = [FIRST_CLASS + MATERIAL_CLASSES.index(name) for name in ("wire", "aluminium")]
# The weight of an example that predicts a heat's end from its first dip. There is one for every four others.
_END_FROM_FIRST_WEIGHT: Final = 2.0
_ROWS_AT_ONCE: Final = 4096  # This bounds the memory, and keeps the work in the processor's cache.
_SMOOTH_K: Final = 2.0  # The training loss is the absolute error, rounded off within this distance of 0.


def features_and_terms(furnace: LadleThermalParameters, inputs: Inputs, labels: Sequence[str]) -> dict[str, Floats]:
    """Return the network's inputs, and the terms of the balance that its outputs correct.

    The inputs are on scales that are the same in every plant, so that plants can share one network.
    """
    bath, dips_c = evaluate_balance(furnace, inputs), inputs["dips_c"]
    windows, parts_k = bath.windows, bath.slopes * furnace.values
    energy, minutes = windows[:, :, ENERGY], windows[:, :, MINUTES]
    wire = np.maximum(windows[:, :, _WIRE_COLUMNS].sum(axis=2), 0)
    bulk = np.maximum(windows[:, :, FIRST_CLASS:MINUTES].sum(axis=2) - wire, 0)
    # A surprise is the measured change from one dip to the next, less what the balance expected.
    rise_k = np.diff(dips_c, axis=1)
    surprise_k, previous = nan_to_zero(rise_k - bath.steps_k[:, :SINCE_DIP]), SINCE_DIP - 1
    # Otherwise the network could undo the dip filter's distrust of a bad dip.
    surprise_k[:, previous] *= bath.trust
    trusted_rise_k = nan_to_zero(rise_k[:, previous]) * bath.trust
    dip_count = np.isfinite(dips_c).sum(axis=1)
    # The divisors and offsets only bring each feature to a size of about 1.
    features = np.column_stack(
        [
            # The newest dip, and how many there are:
            bath.above_level_k / 20,
            np.tanh(bath.above_level_k / 8),
            np.tanh((dips_c[:, SINCE_DIP] - bath.at_dip_c) / 8) * bath.trust,
            dip_count == 1,
            dip_count == 2,
            # How the earlier dips moved:
            np.tanh(surprise_k / 10),
            np.tanh(surprise_k[:, previous] / 3),
            surprise_k[:, previous] / 20,
            np.abs(surprise_k[:, previous]) / 10,
            trusted_rise_k / 15,
            np.tanh(trusted_rise_k / 3),
            rise_k[:, previous] == 0,
            # What went in before the newest dip:
            np.log1p(minutes[:, previous - 1 : SINCE_DIP]),
            energy[:, previous] / 10,
            (bulk + wire)[:, previous] / 3,
            np.log1p(minutes[:, SINCE_START]) - 2,
            energy[:, SINCE_START] / 20,
            bulk[:, SINCE_START] / 5,
            wire[:, SINCE_START],
            energy[:, JUST_BEFORE] / 2,
            (bulk + wire)[:, JUST_BEFORE],
            # The plant's probe:
            np.full(len(dip_count), np.log(furnace.probe_k / 3)),
            # Since the dip:
            np.log1p(minutes[:, SINCE_DIP]) - 1.5,
            minutes[:, SINCE_DIP] / 15,
            bulk[:, SINCE_DIP] / 4,
            wire[:, SINCE_DIP],
            np.tanh(5 * bulk[:, SINCE_DIP]),
            np.tanh(10 * wire[:, SINCE_DIP]),
            np.tanh(minutes[:, SINCE_DIP]),
        ]
    )
    early_kwh_per_t = np.minimum(energy[:, SINCE_DIP], _EARLY_KWH_PER_T)
    early_share = _EARLY_MIN / np.maximum(minutes[:, SINCE_DIP], _EARLY_MIN)
    loss_k = -parts_k[:, HOLDING:FIRST_CLASS].sum(axis=1)
    wire_k = -parts_k[:, _WIRE_COLUMNS].sum(axis=1)
    bulk_k = -parts_k[:, FIRST_CLASS : len(BALANCE_PARAMETERS)].sum(axis=1) - wire_k
    features = features.clip(-5, 5)
    return {
        "features": features,
        # The shift at the dip and the interval's factor come from these features alone. If they depended on what came
        # after the dip, the bath could warm and the interval narrow without any new event.
        "up_to_dip": features * _UP_TO_DIP_ONLY,
        "at_dip_c": bath.at_dip_c,
        "shift_k": parts_k[:, len(BALANCE_PARAMETERS) :].sum(axis=1),
        "efficiency": np.full((len(dip_count), 1), furnace.values[ENERGY]),
        "least_efficiency": np.full((len(dip_count), 1), furnace.least_efficiency),
        # The early and the later heating, at an efficiency of 1.
        "ideal_k": np.column_stack([early_kwh_per_t, energy[:, SINCE_DIP] - early_kwh_per_t]) / STEEL_KWH_PER_T_K,
        "losses_k": np.column_stack([loss_k * early_share, loss_k * (1 - early_share), bulk_k, wire_k]),
        "own_chill_k": material_chill_k(furnace, inputs, labels),
        "sd_k": np.sqrt(bath.at_dip_var + bath.step_var[:, SINCE_DIP] + furnace.probe_k**2),
    }


def predict(weights: Arrays, furnace: LadleThermalParameters, inputs: Inputs, labels: Sequence[str]) -> Floats:
    """Return three rows: the expected dips in °C, their uncalibrated half-widths in K, and the heat losses in K.

    The losses are those to holding, lining and argon since the last dip. There is no correction for drift yet.
    """
    net, rows = neural_network.as_function(weights), len(inputs["dips_c"])
    results = np.empty((3, rows))
    for part in (slice(first, first + _ROWS_AT_ONCE) for first in range(0, rows, _ROWS_AT_ONCE)):
        batch = inputs if rows <= _ROWS_AT_ONCE else {name: column[part] for name, column in inputs.items()}
        batch_terms = features_and_terms(furnace, batch, labels)
        change_k, sd_k, loss_k = _corrected_change(np, net, batch_terms)
        results[:, part] = batch_terms["at_dip_c"] + change_k, NORMAL_HALF_WIDTH_SD * sd_k, loss_k
    return results


def train(
    weights: Arrays, furnace: LadleThermalParameters, examples: Examples, schedule: TrainingSchedule, seed: int
) -> Arrays:
    """Train the network from these weights, with the balance held fixed, and return the new weights."""
    import torch

    arrays = features_and_terms(furnace, examples.inputs, examples.labels)
    arrays["measured_k"] = examples.measured - arrays["at_dip_c"]
    arrays["weight"] = np.where(examples.main, 1.0, _END_FROM_FIRST_WEIGHT)
    tensors = {name: torch.tensor(array, dtype=torch.float32) for name, array in arrays.items()}
    measured_k, weight = tensors.pop("measured_k"), tensors.pop("weight")

    def loss(net: TorchNetwork, batch: Tensor) -> Tensor:
        change_k, sd_k, _ = _corrected_change(torch, net, {name: tensor[batch] for name, tensor in tensors.items()})
        error_k = torch.nn.functional.smooth_l1_loss(change_k, measured_k[batch], reduction="none", beta=_SMOOTH_K)
        # The width is fitted by a Laplace likelihood. The error is detached there, so that the width does not pull
        # the value towards the easy rows.
        return torch.mean(weight[batch] * (error_k + 2**0.5 * error_k.detach() / sd_k + sd_k.log()))

    return neural_network.train(weights, loss, len(examples), schedule, seed)


def _corrected_change(xp: Any, net: Callable[[Any], Any], balance: dict[str, Any]) -> tuple[Any, Any, Any]:
    """Apply the network's outputs to the balance's terms.

    Return the change since the last dip, its standard deviation, and the heat loss in it, all in K. `xp` is the module
    `numpy` or `torch`, so that prediction and training run the same code.
    """
    since_dip, at_dip = net(xp.stack([balance["features"], balance["up_to_dip"]]))
    factors = xp.tanh(since_dip)
    efficiency = balance["efficiency"] * (1 + _MAX_EFFICIENCY_SHIFT * factors[:, :2])
    efficiency = xp.maximum(efficiency, balance["least_efficiency"]).clip(None, EFFICIENCY_RANGE[1])
    shift_k = _MAX_SHIFT_K * xp.tanh((balance["shift_k"] + 5 * at_dip[:, -1]) / _MAX_SHIFT_K)
    heating_k = (efficiency * balance["ideal_k"]).sum(1)
    losses_k = _MAX_LOSS_FACTOR ** factors[:, 2:6] * balance["losses_k"]
    change_k = shift_k + heating_k - losses_k.sum(1) - balance["own_chill_k"]
    return change_k, balance["sd_k"] * xp.exp(xp.tanh(at_dip[:, -2])), losses_k[:, :2].sum(1)
