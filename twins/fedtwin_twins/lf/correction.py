"""The network that corrects the balance's coefficients, within bounds.

It never sees the energy spent since the last dip. So each further kWh raises the prediction by a bounded efficiency,
on every heat and whatever the weights are.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Final

import numpy as np

from fedtwin_twins.contract import Arrays, Examples, Floats
from fedtwin_twins.learning import network
from fedtwin_twins.learning.intervals import NORMAL_HALF_WIDTH_SD
from fedtwin_twins.learning.network import Network, Schedule
from fedtwin_twins.lf.balance import Furnace, Inputs, material_chill_k, work_out
from fedtwin_twins.lf.parameters import (
    BALANCE,
    CLASSES,
    EFFICIENCY_RANGE,
    ENERGY,
    FIRST_CLASS,
    HOLDING,
    STEEL_KWH_PER_T_K,
)
from fedtwin_twins.lf.windows import JUST_BEFORE, MINUTES, SINCE_DIP, SINCE_START, or_zero

if TYPE_CHECKING:
    from torch import Tensor

_UP_TO_DIP, _SINCE = 25, 7  # inputs
SIZES: Final = (_UP_TO_DIP + _SINCE, 64, 32, 8)
# The first kWh and the first minutes after a dip have coefficients of their own.
_EARLY_KWH_PER_T, _EARLY_MIN = 4.0, 4.0
_MOST_EFFICIENCY_SHIFT: Final = 0.35
_MOST_LOSS_FACTOR: Final = 2.0
_MOST_SHIFT_K: Final = 15.0
_UP_TO_DIP_ONLY: Final = np.arange(SIZES[0]) < _UP_TO_DIP
_WIRES: Final = [FIRST_CLASS + CLASSES.index(name) for name in ("wire", "aluminium")]
_LONG_WEIGHT: Final = 2.0  # of a heat's end from its first dip: there is one such row for every four others
_ROWS_AT_ONCE: Final = 4096  # bounds the memory, and stays in the processor's cache
_SMOOTH_K: Final = 2.0  # the loss is the absolute error, rounded off within this distance


def terms(furnace: Furnace, inputs: Inputs, labels: Sequence[str]) -> dict[str, Floats]:
    """The balance's terms, and the network's inputs on scales that are the same in every plant."""
    bath, dips_c = work_out(furnace, inputs), inputs["dips_c"]
    windows, parts_k = bath.windows, bath.slopes * furnace.values
    energy, minutes = windows[:, :, ENERGY], windows[:, :, MINUTES]
    wire = np.maximum(windows[:, :, _WIRES].sum(axis=2), 0)
    bulk = np.maximum(windows[:, :, FIRST_CLASS:MINUTES].sum(axis=2) - wire, 0)
    rise_k = np.diff(dips_c, axis=1)
    surprise_k, before = or_zero(rise_k - bath.steps_k[:, :SINCE_DIP]), SINCE_DIP - 1
    surprise_k[:, before] *= bath.trust  # or the network could undo the distrust of a bad dip
    trusted_rise_k = or_zero(rise_k[:, before]) * bath.trust
    dips = np.isfinite(dips_c).sum(axis=1)
    features = np.column_stack(
        [
            bath.above_level_k / 20,
            np.tanh(bath.above_level_k / 8),
            np.tanh((dips_c[:, SINCE_DIP] - bath.at_dip_c) / 8) * bath.trust,
            dips == 1,
            dips == 2,
            np.tanh(surprise_k / 10),
            np.tanh(surprise_k[:, before] / 3),
            surprise_k[:, before] / 20,
            np.abs(surprise_k[:, before]) / 10,
            trusted_rise_k / 15,
            np.tanh(trusted_rise_k / 3),
            rise_k[:, before] == 0,
            np.log1p(minutes[:, before - 1 : SINCE_DIP]),
            energy[:, before] / 10,
            (bulk + wire)[:, before] / 3,
            np.log1p(minutes[:, SINCE_START]) - 2,
            energy[:, SINCE_START] / 20,
            bulk[:, SINCE_START] / 5,
            wire[:, SINCE_START],
            energy[:, JUST_BEFORE] / 2,
            (bulk + wire)[:, JUST_BEFORE],
            np.full(len(dips), np.log(furnace.probe_k / 3)),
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
    wire_k = -parts_k[:, _WIRES].sum(axis=1)
    bulk_k = -parts_k[:, FIRST_CLASS : len(BALANCE)].sum(axis=1) - wire_k
    features = features.clip(-5, 5)
    return {
        "features": features,
        # What the dip was worth cannot depend on what came after it, or with no new event the bath could warm and
        # the interval narrow.
        "up_to_dip": features * _UP_TO_DIP_ONLY,
        "at_dip_c": bath.at_dip_c,
        "shift_k": parts_k[:, len(BALANCE) :].sum(axis=1),
        "efficiency": np.full((len(dips), 1), furnace.values[ENERGY]),
        "least_efficiency": np.full((len(dips), 1), furnace.least_efficiency),
        "ideal_k": np.column_stack([early_kwh_per_t, energy[:, SINCE_DIP] - early_kwh_per_t]) / STEEL_KWH_PER_T_K,
        "losses_k": np.column_stack([loss_k * early_share, loss_k * (1 - early_share), bulk_k, wire_k]),
        "own_chill_k": material_chill_k(furnace, inputs, labels),
        "sd_k": np.sqrt(bath.at_dip_var + bath.step_var[:, SINCE_DIP] + furnace.probe_k**2),
    }


def predict(weights: Arrays, furnace: Furnace, inputs: Inputs, labels: Sequence[str]) -> Floats:
    """The expected readings, their intervals' half-widths before calibration, and the heat lost since the dip."""
    net, rows = network.as_function(weights), len(inputs["dips_c"])
    found = np.empty((3, rows))
    for part in (slice(first, first + _ROWS_AT_ONCE) for first in range(0, rows, _ROWS_AT_ONCE)):
        some = inputs if rows <= _ROWS_AT_ONCE else {name: column[part] for name, column in inputs.items()}
        given = terms(furnace, some, labels)
        change_k, sd_k, loss_k = _corrected(np, net, given)
        found[:, part] = given["at_dip_c"] + change_k, NORMAL_HALF_WIDTH_SD * sd_k, loss_k
    return found


def train(weights: Arrays, furnace: Furnace, examples: Examples, schedule: Schedule, seed: int) -> Arrays:
    import torch

    given = terms(furnace, examples.inputs, examples.labels)
    given["measured_k"] = examples.measured - given["at_dip_c"]
    given["weight"] = np.where(examples.main, 1.0, _LONG_WEIGHT)
    tensors = {name: torch.tensor(array, dtype=torch.float32) for name, array in given.items()}
    measured_k, weight = tensors.pop("measured_k"), tensors.pop("weight")

    def loss(net: Network, batch: Tensor) -> Tensor:
        change_k, sd_k, _ = _corrected(torch, net, {name: tensor[batch] for name, tensor in tensors.items()})
        miss_k = torch.nn.functional.smooth_l1_loss(change_k, measured_k[batch], reduction="none", beta=_SMOOTH_K)
        # The width follows a Laplace likelihood, which must not pull the value towards the easy rows.
        return torch.mean(weight[batch] * (miss_k + 2**0.5 * miss_k.detach() / sd_k + sd_k.log()))

    return network.train(weights, loss, len(examples), schedule, seed)


def _corrected(xp: Any, net: Callable[[Any], Any], given: dict[str, Any]) -> tuple[Any, Any, Any]:
    """The change from the bath at the last dip, its standard deviation, and the losses in it; in NumPy or torch."""
    since, at_dip = net(xp.stack([given["features"], given["up_to_dip"]]))
    factors = xp.tanh(since)
    efficiency = given["efficiency"] * (1 + _MOST_EFFICIENCY_SHIFT * factors[:, :2])
    efficiency = xp.maximum(efficiency, given["least_efficiency"]).clip(None, EFFICIENCY_RANGE[1])
    shift_k = _MOST_SHIFT_K * xp.tanh((given["shift_k"] + 5 * at_dip[:, -1]) / _MOST_SHIFT_K)
    heating_k = (efficiency * given["ideal_k"]).sum(1)
    losses_k = _MOST_LOSS_FACTOR ** factors[:, 2:6] * given["losses_k"]
    change_k = shift_k + heating_k - losses_k.sum(1) - given["own_chill_k"]
    return change_k, given["sd_k"] * xp.exp(xp.tanh(at_dip[:, -2])), losses_k[:, :2].sum(1)
