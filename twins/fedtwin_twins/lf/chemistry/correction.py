"""The network that corrects the balance's recoveries, pick-ups and desulphurisation, within bounds.

It sees the steel and the slag as they were sampled, and nothing that went in since. So each further kg raises the
prediction by a bounded recovery, on every heat and whatever the weights are.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Final

import numpy as np

from fedtwin_twins.contract import Arrays, Examples, Floats
from fedtwin_twins.learning import network
from fedtwin_twins.learning.network import Network, Schedule
from fedtwin_twins.lf.chemistry.balance import Inputs, Ladle, work_out
from fedtwin_twins.lf.chemistry.parameters import (
    ELEMENTS,
    FROM_FIRST,
    FROM_LATER,
    FROM_TAP,
    LEAST_RECOVERY,
    MOST_RECOVERY,
    TOLERANCE_PCT,
    UNASSAYED,
    WAYS,
)
from fedtwin_twins.lf.chemistry.windows import MINUTES, OXYGEN_PPM, SLAG_AT
from fedtwin_twins.lf.windows import or_zero

if TYPE_CHECKING:
    from torch import Tensor

# How far a heat usually lies from the plant's usual state: elements, CaO, SiO2, MgO, FeO, MnO, first dip and filling.
_SCALES: Final = np.concatenate([5 * TOLERANCE_PCT, [6.0, 3.0, 4.0, 0.8, 0.3, 30.0, 0.03]])
_DEOXIDISING: Final = [ELEMENTS.index(name) for name in ("C", "Si", "Al")]
_OUTPUTS: Final = 4  # for each element: recovery, fading, pick-up and scatter
SIZES: Final = (len(_SCALES) + len(_DEOXIDISING) + 4, 48, 32, _OUTPUTS * len(ELEMENTS))
_PLANT_WIDE: Final = np.arange(SIZES[0]) >= len(_SCALES)
_MOST_RECOVERY_SHIFT: Final = 0.7  # of the way to the recovery's bound
_MOST_FADING_FACTOR: Final = 2.0
_MOST_PICKUP: Final = 4.0  # in tolerances
_ROWS_AT_ONCE: Final = 4096
_SMOOTH: Final = 0.1  # the loss is the absolute error, rounded off within this many tolerances


@dataclass(frozen=True)
class Estimate:
    value_pct: Floats  # below 0 where oxygen would take more than there is
    sd_pct: Floats
    recovery_shift: Floats  # the share of the way to the recovery's upper bound or, below 0, to its lower one
    settled: Floats


def terms(ladle: Ladle, inputs: Inputs, labels: Sequence[str]) -> dict[str, Any]:
    """The balance's terms, and the network's inputs on scales that are the same in every plant."""
    parts, element, start, state = work_out(ladle, inputs, labels), inputs["element"], inputs["start"], inputs["state"]
    place, tolerance_pct = np.minimum(start, FROM_FIRST), TOLERANCE_PCT[element]
    features = np.column_stack(
        [
            2 * np.tanh(or_zero((state - ladle.usual[place]) / _SCALES / 2)),
            or_zero(np.log10(state[:, _DEOXIDISING] + 0.003) + 1),
            or_zero(np.tanh(state[:, SLAG_AT] / state[:, SLAG_AT + 1] - 2)),
            inputs["window"][:, OXYGEN_PPM] / 500,
            start == FROM_TAP,
            start == FROM_LATER,
        ]
    )
    unknown_pct = inputs["doses_pct"] @ np.repeat(np.array(WAYS) == UNASSAYED, len(labels))
    variance = (
        (tolerance_pct / 3 + 0.005 * (parts.start_pct + np.abs(parts.recovered_pct))) ** 2
        + (tolerance_pct / 3) ** 2 * np.clip(inputs["window"][:, MINUTES], 0, 240) / 30
        + ((MOST_RECOVERY - LEAST_RECOVERY)[element] / 5 * parts.dose_pct) ** 2
        + (0.4 * parts.faded_pct) ** 2
        + (0.2 * parts.unassayed_pct) ** 2
        + (2 * tolerance_pct * unknown_pct) ** 2
        + (start == FROM_TAP) * (tolerance_pct + 0.1 * parts.start_pct) ** 2
    )
    return {
        "features": features,
        # A plant's usual heat is the balance's. So no plant's aim can pass to another as a pick-up.
        "usual_features": features * _PLANT_WIDE,
        "head": np.eye(len(ELEMENTS))[element],
        "balance_pct": parts.total_pct,
        "to_most_pct": MOST_RECOVERY[element] * parts.dose_pct - parts.recovered_pct,
        "to_least_pct": parts.recovered_pct - LEAST_RECOVERY[element] * parts.dose_pct,
        "faded_pct": parts.faded_pct,
        "most_pickup_pct": _MOST_PICKUP * tolerance_pct * parts.settled * (start != FROM_LATER),
        "sd_pct": np.sqrt(variance),
        "settled": parts.settled,
    }


def estimate(weights: Arrays, ladle: Ladle, inputs: Inputs, labels: Sequence[str]) -> Estimate:
    net, rows = network.as_function(weights), len(inputs["element"])
    found = np.empty((4, rows))
    for part in (slice(first, first + _ROWS_AT_ONCE) for first in range(0, rows, _ROWS_AT_ONCE)):
        some = inputs if rows <= _ROWS_AT_ONCE else {name: column[part] for name, column in inputs.items()}
        given = terms(ladle, some, labels)
        found[:, part] = *_corrected(np, net, given), given["settled"]
    return Estimate(*found)


def train(
    weights: Arrays, ladle: Ladle, examples: Examples, drift_pct: Floats, schedule: Schedule, seed: int
) -> Arrays:
    """`drift_pct` is the part of each reading that the heats before it explain."""
    import torch

    given = terms(ladle, examples.inputs, examples.labels)
    given["measured_pct"] = examples.measured - drift_pct
    given["scale_pct"] = TOLERANCE_PCT[examples.inputs["element"]]
    tensors = {name: torch.tensor(array, dtype=torch.float32) for name, array in given.items()}

    def loss(net: Network, batch: Tensor) -> Tensor:
        some = {name: tensor[batch] for name, tensor in tensors.items()}
        value_pct, sd_pct, _ = _corrected(torch, net, some)
        error, sd = (value_pct - some["measured_pct"]) / some["scale_pct"], sd_pct / some["scale_pct"]
        miss = torch.nn.functional.smooth_l1_loss(error, torch.zeros_like(error), reduction="none", beta=_SMOOTH)
        # The width follows a Laplace likelihood, which must not pull the value towards the easy rows.
        return torch.mean(miss + 0.2 * (2**0.5 * error.detach().abs() / sd + sd.log()))

    return network.train(weights, loss, len(examples), schedule, seed)


def _corrected(xp: Any, net: Callable[[Any], Any], given: dict[str, Any]) -> tuple[Any, Any, Any]:
    """The content, its standard deviation, and the shift of the recovery; in NumPy or torch."""
    outputs = net(xp.stack([given["features"], given["usual_features"]])).reshape(2, -1, _OUTPUTS, len(ELEMENTS))
    own, usual = xp.einsum("brok,rk->bor", outputs, given["head"])
    shift, fading, pickup = xp.tanh(own[:3] - usual[:3])
    shift = _MOST_RECOVERY_SHIFT * shift
    value_pct = (
        given["balance_pct"]
        + shift * xp.where(shift > 0, given["to_most_pct"], given["to_least_pct"])
        + (1 - _MOST_FADING_FACTOR**fading) * given["faded_pct"]
        + pickup * given["most_pickup_pct"]
    )
    return value_pct, given["sd_pct"] * xp.exp(xp.tanh(own[3])), shift
