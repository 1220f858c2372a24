"""What the unit's last heats say of this one's temperature: the losses, and the loss at tapping, as they are now."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Final

import numpy as np

from fedtwin_twins.contract import Arrays, Floats, Parameter
from fedtwin_twins.heats import Indices
from fedtwin_twins.learning import least_squares
from fedtwin_twins.learning.least_squares import Problem
from fedtwin_twins.lf import correction
from fedtwin_twins.lf.balance import Furnace
from fedtwin_twins.lf.parameters import PROBE_FLOOR_K
from fedtwin_twins.lf.past import MEMORIES, SLOW, Past
from fedtwin_twins.lf.windows import SINCE_DIP

GAINS: Final = (
    Parameter("gain_of_the_last_heat", 0.1, 0.1, 0.0, 1.0),
    Parameter("gain_of_the_last_heats", 0.7, 0.2, 0.0, 1.2),
    Parameter("gain_at_tapping", 0.8, 0.2, 0.0, 1.2),
)
SIGNALS: Final = len(GAINS) + 2
UNFITTED_GAINS: Final = (0.15, 0.85, 1.0)  # before a fit, most of an error comes again on every heat
_MOST_ERROR_WIDTHS: Final = 2.0  # a bad dip counts as no more than this many half-widths
_SHARE_RANGE: Final = (-2.0, 0.8)  # of the losses; under 1, so that a waiting bath always cools
_LEAST_LOSS_K: Final = 3.0


@dataclass(frozen=True)
class Errors:
    """Of a model without drift, on earlier readings."""

    past: Past
    error_k: Floats
    loss_k: Floats

    def signals(self, at_slot: Indices, at_ms: Indices) -> Floats:
        """For each gain: the share by which the losses were overrated, or the K by which the tapping loss was.

        Last come the usual dip of those heats, and the share of a full memory in it.
        """
        found = []
        for memory in MEMORIES:
            error_k, filled = self.past.recall(memory, self.error_k, at_slot, at_ms)
            loss_k, _ = self.past.recall(memory, self.loss_k, at_slot, at_ms)
            found.append(np.sqrt(filled) * error_k / np.maximum(loss_k, _LEAST_LOSS_K))
        error_k, filled = self.past.recall(SLOW, self.error_k, at_slot, at_ms)
        level = self.past.recall(SLOW, self.past.readings.inputs["dips_c"][:, SINCE_DIP], at_slot, at_ms)
        return np.column_stack([*found, np.sqrt(filled) * error_k, *level])


def errors_on(past: Past, weights: Arrays, furnace: Furnace) -> Errors:
    value_c, half_width_k, loss_k = correction.predict(weights, furnace, past.readings.inputs, past.readings.labels)
    most_k = _MOST_ERROR_WIDTHS * half_width_k
    return Errors(past, np.clip(past.readings.measured - value_c, -most_k, most_k), loss_k)


def signals_of(inputs: Mapping[str, Any], weights: Arrays, furnace: Furnace) -> Floats:
    """Of prepared examples. Those of a live heat come with theirs."""
    if "drift" in inputs:
        return np.asarray(inputs["drift"])
    return errors_on(inputs["past"].before(), weights, furnace).signals(*inputs["past"].asked())


def shift_k(gains: Floats, signals: Floats, inputs: Mapping[str, Any], loss_k: Floats) -> Floats:
    share = np.clip(signals[:, :2] @ gains[:2], *_SHARE_RANGE)
    return np.where(inputs["from_tap"], gains[2] * signals[:, 2], share * loss_k)


def fit_gains(signals: Floats, inputs: Mapping[str, Any], loss_k: Floats, error_k: Floats) -> Floats:
    problem = Problem(GAINS, error_k, lambda gains: shift_k(gains, signals, inputs, loss_k), PROBE_FLOOR_K)
    gains: Floats = least_squares.fit(problem).values
    return gains
