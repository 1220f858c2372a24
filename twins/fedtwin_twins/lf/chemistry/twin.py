"""`lf-chemistry` as the rest of the program sees it."""

from typing import Final

import numpy as np

from fedtwin_twins.contract import Examples, Model, Prediction
from fedtwin_twins.events import REUSE_GAP_MS
from fedtwin_twins.lf.chemistry import advice, course, model, readings
from fedtwin_twins.lf.chemistry.parameters import LEAST_RECOVERY, MOST_RECOVERY
from fedtwin_twins.lf.chemistry.windows import GAIN
from fedtwin_twins.lf.past import HEATS_BEFORE
from fedtwin_twins.lf.temperature import TWIN as TEMPERATURE

_HEATS_WITH_SOME_DOSE: Final = 5


class LadleChemistry:
    name = "lf-chemistry"
    version = 1
    tolerance, error_unit = 1.0, "tolerances"  # each element has its own
    process, fed_by, heats_before = "lf", "eaf", HEATS_BEFORE
    consults = (TEMPERATURE,)
    longest_gap_ms = REUSE_GAP_MS
    stages = (model.BALANCE_STAGE, model.NETWORK_STAGE)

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
        inputs = examples.inputs
        before = model.estimate(fitted, inputs, examples.labels)
        after = model.estimate(fitted, *model.with_dose(inputs, examples.labels, np.full(len(examples), 0.1)))
        recovery = (after.value_pct - before.value_pct) / 0.1 * (1 + inputs["window"][:, GAIN])
        low, high = LEAST_RECOVERY[inputs["element"]], MOST_RECOVERY[inputs["element"]]
        checks = {
            "a recovery is not physical": (recovery > low - 1e-3) & (recovery < high + 1e-3),
            "an interval is not finite": np.isfinite(before.sd_pct),
        }
        if len(examples.groups) >= _HEATS_WITH_SOME_DOSE:
            dosed = np.array(inputs["doses_pct"].nnz > 0)
            checks["no heat has an addition between its samples, so the pick-ups cannot be right"] = dosed
        return [fault for fault, holds in checks.items() if not holds.all()]


TWIN: Final = LadleChemistry()
