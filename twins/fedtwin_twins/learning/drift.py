"""What the unit's last few heats say of this one: a lining wears, a scrap mix changes, a new crew aims higher."""

from dataclasses import dataclass
from typing import Final

import numpy as np
import pandas as pd

from fedtwin_twins.compilation import compiled
from fedtwin_twins.contract import Floats
from fedtwin_twins.heats import Heats, Indices

_UNITS_APART: Final = 2**40


def places(heats: Heats) -> Indices:
    """A number for each heat that rises by one from a unit's heat to its next. Those of two units lie far apart."""
    unit = pd.factorize(heats.unit)[0]
    rank = np.argsort(np.argsort(unit, kind="stable"))
    return np.asarray(_UNITS_APART * unit + rank - np.searchsorted(np.sort(unit), unit))


@dataclass(frozen=True)
class Memory:
    """How a twin weighs earlier heats. `heats` is its `heats_before`."""

    heats: int
    half_life_heats: float

    def recall(
        self,
        values: Floats,
        place: Indices,
        received_ms: Indices,
        at_place: Indices,
        at_ms: Indices,
        within: float = np.inf,
    ) -> tuple[Floats, Floats]:
        """The weighted mean of `values` on the heats before each `at_place`, as known at `at_ms`, and its weight.

        The values are a model's errors or the readings themselves, and NaN is skipped. A heat counts once however many
        it has. The weight is in heats, the last one counting 1; with none, both are 0. To shrink an error towards 0,
        multiply it by weight / (weight + k). A heat counts as at most `within` off the mean of all.
        A live heat's `at_place` is `len(heat.earlier)`.
        """
        rows = np.flatnonzero(np.isfinite(values))
        rows = rows[np.argsort(place[rows], kind="stable")]
        firsts, stops = (np.searchsorted(place[rows], at_place - back) for back in (self.heats, 0))
        weights = 0.5 ** (np.arange(self.heats) / self.half_life_heats)
        at_place, at_ms = np.array(at_place, np.int64), np.array(at_ms, np.int64)
        return _recall(
            values[rows].astype(float), place[rows], received_ms[rows], at_place, at_ms, firsts, stops, weights, within
        )


@compiled
def _recall(
    values: Floats,
    place: Indices,
    received_ms: Indices,
    at_place: Indices,
    at_ms: Indices,
    firsts: Indices,
    stops: Indices,
    weights: Floats,
    within: float,
) -> tuple[Floats, Floats]:
    mean, weight = np.zeros(len(at_ms)), np.zeros(len(at_ms))
    means, shares = np.empty((2, len(weights)))
    for asked in range(len(at_ms)):
        total, count, heats = 0.0, 0, 0
        for row in range(firsts[asked], stops[asked]):
            if received_ms[row] < at_ms[asked]:
                total, count = total + values[row], count + 1
            if count and (row + 1 == stops[asked] or place[row + 1] != place[row]):
                means[heats], shares[heats] = total / count, weights[at_place[asked] - place[row] - 1]
                weight[asked] += shares[heats]
                total, count, heats = 0.0, 0, heats + 1
        for reach in (np.inf, within):
            centre = mean[asked]
            for heat in range(heats):
                mean[asked] += shares[heat] / weight[asked] * min(max(means[heat] - centre, -reach), reach)
    return mean, weight
