"""One heat as it is known now, and its temperature at any time before or after."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from twins.contract import Floats, Model, Prediction
from twins.lf import model
from twins.lf.balance import arc_kwh_per_t_min
from twins.lf.parameters import ENERGY
from twins.lf.windows import SINCE_DIP, UNREPORTED, LadleLog, cut_windows

_ARCING_MS = 10_000


@dataclass(frozen=True)
class Outlook:
    fitted: Model
    log: LadleLog
    now_ms: int

    def inputs(self, at_ms: ArrayLike) -> dict[str, Any]:
        # A millisecond on, so that a dip counts from its own moment.
        at_ms = np.atleast_1d(at_ms).astype(np.int64) + 1
        rows = len(at_ms)
        return cut_windows(self.log, np.zeros(rows, np.int64), at_ms, np.full(rows, self.now_ms), np.zeros(rows, bool))

    def temperature(self, at_ms: ArrayLike, more_kwh: Floats | float = 0.0) -> Prediction:
        """What a dip would read at these times, if `more_kwh` went in from now until then."""
        inputs = self.inputs(at_ms)
        inputs["windows"][:, SINCE_DIP, ENERGY] += more_kwh / inputs["mass_t"]
        return model.predict(self.fitted, inputs, self.log.materials)

    @cached_property
    def arcing(self) -> bool:
        """Whether energy went in during the last seconds, since the last dip."""
        before, now = self.inputs([self.now_ms - _ARCING_MS, self.now_ms])["windows"][:, SINCE_DIP]
        return bool(now[ENERGY] > before[ENERGY] or now[UNREPORTED] > before[UNREPORTED])

    @cached_property
    def arc_kwh_per_min(self) -> float:
        inputs = self.inputs(self.now_ms)
        return float((arc_kwh_per_t_min(model.furnace_of(self.fitted), inputs) * inputs["mass_t"])[0])
