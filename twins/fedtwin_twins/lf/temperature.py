"""`lf-temperature`: the bath's temperature in a ladle furnace. docs/lf-temperature.md describes it."""

from typing import Final

import numpy as np

from fedtwin_twins.contract import Examples, Floats, Model, Prediction
from fedtwin_twins.events import REUSE_GAP_MS
from fedtwin_twins.lf import advice, course, model, readings
from fedtwin_twins.lf.parameters import EFFICIENCY_RANGE, ENERGY, HOLDING, STEEL_KWH_PER_T_K, WINDOW_K
from fedtwin_twins.lf.past import HEATS_BEFORE
from fedtwin_twins.lf.windows import SINCE_DIP, UNREPORTED

_HEATS_WITH_SOME_ARCING: Final = 5


class LadleTemperature:
    name = "lf-temperature"
    version = 1
    tolerance, error_unit = WINDOW_K, "K"
    process, fed_by, heats_before = "lf", "eaf", HEATS_BEFORE
    longest_gap_ms = REUSE_GAP_MS
    stages = (model.BALANCE_STAGE, model.TRAITS_STAGE, model.NETWORK_STAGE)

    prepare = staticmethod(readings.prepare)
    start = staticmethod(model.start)
    fit = staticmethod(model.fit)
    update = staticmethod(model.update)
    adapt = staticmethod(model.adapt)
    advise = staticmethod(advice.advise)
    follow = staticmethod(course.follow)

    def predict(self, fitted: Model, examples: Examples, /) -> Prediction:
        return model.predict(fitted, examples.inputs, examples.labels)

    def faults(self, fitted: Model, examples: Examples, /) -> list[str]:
        def response_k(amount: int, more: float) -> Floats:
            windows = examples.inputs["windows"].copy()
            windows[:, SINCE_DIP, amount] += more
            return model.predict(fitted, {**examples.inputs, "windows": windows}, examples.labels).value - base_c

        base_c = self.predict(fitted, examples).value
        efficiency = response_k(ENERGY, 5.0) * STEEL_KWH_PER_T_K / 5.0
        low, high = model.furnace_of(fitted).least_efficiency, EFFICIENCY_RANGE[1]
        checks = {
            "the arc's efficiency is not physical": (efficiency > low - 1e-3) & (efficiency < high + 1e-3),
            "the bath does not cool while it waits": response_k(HOLDING, 10.0) < 0,
        }
        if len(examples.groups) >= _HEATS_WITH_SOME_ARCING:
            arced = examples.inputs["windows"][:, :, [ENERGY, UNREPORTED]].any()
            checks["no heat has any electricity_kwh, so the losses cannot be right"] = np.array(arced)
        return [fault for fault, holds in checks.items() if not holds.all()]


TWIN: Final = LadleTemperature()
