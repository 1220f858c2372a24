"""The entry point of the twin `lf-chemistry`, which predicts the steel's analysis in a ladle furnace.

The class gathers the functions of this package into the `Twin` contract, and adds the checks of physical sense.
"""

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
_TEST_DOSE_PCT: Final = 0.1  # This is added to every example, to see how much of it the model recovers.


class LadleChemistry:
    """The ladle furnace's chemistry twin: a mass balance for each element, which a small neural network corrects.

    Its advice includes the arcing, so it consults the temperature twin.
    """

    name = "lf-chemistry"
    version = 1
    # Each element's error is counted in that element's own tolerance.
    tolerance, error_unit = 1.0, "tolerances"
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
        """Return the expected contents in mass %, with their 90 % intervals."""
        return model.predict(fitted, examples.inputs, examples.labels)

    def faults(self, fitted: Model, examples: Examples, /) -> list[str]:
        """Return a sentence for each way in which the model is physically wrong on these examples.

        A further dose must be recovered within the element's bounds, every interval must be finite, and the examples
        must have some additions.
        """
        inputs = examples.inputs
        before = model.estimate(fitted, inputs, examples.labels)
        after = model.estimate(
            fitted, *model.with_dose(inputs, examples.labels, np.full(len(examples), _TEST_DOSE_PCT))
        )
        recovery = (after.value_pct - before.value_pct) / _TEST_DOSE_PCT * (1 + inputs["window"][:, GAIN])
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
