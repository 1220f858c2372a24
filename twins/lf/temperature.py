"""`lf-temperature`: the bath's temperature in a ladle furnace. docs/lf-temperature.md describes it."""

from typing import Final

import numpy as np
import pandas as pd

from twins.contract import Examples, Floats, Model, Prediction
from twins.events import NEVER_MS, REUSE_GAP_MS
from twins.heats import Heats, Indices
from twins.lf import advice, course, model
from twins.lf.parameters import EFFICIENCY_RANGE, ENERGY, HOLDING, STEEL_KWH_PER_T_K, WINDOW_K
from twins.lf.windows import ABSURD, DIP, SINCE_DIP, UNREPORTED, cut_windows, read_log
from twins.plant import PlantDescription

END_VIEW: Final = "end from the first dip alone"
_HEATS_WITH_SOME_ARCING: Final = 5


class LadleTemperature:
    name = "lf-temperature"
    version = 1
    tolerance, error_unit = WINDOW_K, "K"
    process = "lf"
    longest_gap_ms = REUSE_GAP_MS
    stages = (model.BALANCE_STAGE, model.NETWORK_STAGE)

    start = staticmethod(model.start)
    fit = staticmethod(model.fit)
    update = staticmethod(model.update)
    adapt = staticmethod(model.adapt)
    advise = staticmethod(advice.advise)
    follow = staticmethod(course.follow)

    def prepare(self, heats: Heats, plant: PlantDescription) -> Examples:
        """A row for each dip that has one before it, and one for each heat's last dip from its first alone."""
        log, events = read_log(heats, plant), heats.events
        dips = _readings(events, np.flatnonzero(log.role == DIP))
        of_dip = heats.of_event[dips]
        ordinal = np.arange(len(dips)) - np.searchsorted(of_dip, of_dip)
        last = np.diff(of_dip, append=-1) != 0
        asked = np.concatenate([np.arange(len(dips)), np.flatnonzero(last & (ordinal > 1))])
        main = np.arange(len(asked)) < len(dips)
        heat, time_ms = of_dip[asked], events["time_ms"].to_numpy()[dips[asked]]
        inputs = cut_windows(log, heat, time_ms, time_ms, first_only=~main)
        measured, before_c = events["value"].to_numpy()[dips[asked]], inputs["dips_c"][:, SINCE_DIP]
        ordinal, last = ordinal[asked], last[asked]
        examples = Examples(
            group=heat,
            unit=heats.unit[heat],
            heat=heats.heat[heat],
            time_ms=time_ms,
            name=np.full(len(heat), "temperature_c", object),
            measured=measured,
            main=main,
            inputs=inputs,
            views={
                "without held values and last readings": ~last & (measured != before_c),
                "second dip": ~last & (ordinal == 1),
                "middle dips": ~last & (ordinal > 1),
                "last dip": main & last,
                END_VIEW: last & (~main | (ordinal == 1)),
            },
            baselines={"last dip": before_c},
            labels=log.materials,
        )
        return examples.take(np.isfinite(before_c) & (inputs["windows"][:, SINCE_DIP, ABSURD] == 0))

    def predict(self, fitted: Model, examples: Examples, /) -> Prediction:
        return model.predict(fitted, examples.inputs, examples.labels)

    def faults(self, fitted: Model, examples: Examples, /) -> list[str]:
        def response_k(amount: int, more: float) -> Floats:
            windows = examples.inputs["windows"].copy()
            windows[:, SINCE_DIP, amount] += more
            return model.predict(fitted, {**examples.inputs, "windows": windows}, examples.labels).value - base_c

        base_c = self.predict(fitted, examples).value
        efficiency = response_k(ENERGY, 5.0) * STEEL_KWH_PER_T_K / 5.0
        low, high = EFFICIENCY_RANGE
        checks = {
            "the arc's efficiency is not physical": (efficiency > low - 1e-3) & (efficiency < high + 1e-3),
            "the bath does not cool while it waits": response_k(HOLDING, 10.0) < 0,
        }
        if len(examples.groups) >= _HEATS_WITH_SOME_ARCING:
            arced = examples.inputs["windows"][:, :, [ENERGY, UNREPORTED]].any()
            checks["no heat has any electricity_kwh, so the losses cannot be right"] = np.array(arced)
        return [fault for fault, holds in checks.items() if not holds.all()]


def _readings(events: pd.DataFrame, dips: Indices) -> Indices:
    """The dips to predict. One that was corrected is an input until then, but no reading to predict."""
    current = events["until_ms"].to_numpy()[dips] == NEVER_MS
    if current.all():
        return dips
    # Nor is one that a correction moved to a later time: its old self would give it away.
    record, time_ms = events["id"].cat.codes.to_numpy()[dips], events["time_ms"].to_numpy()[dips]
    first_ms = pd.Series(time_ms).groupby(record).transform("min").to_numpy()
    alone = np.bincount(record, current)[record] == 1
    moved = alone & np.isin(record, record[~current]) & (first_ms < time_ms)
    return np.compress(current & ~moved, dips)


TWIN: Final = LadleTemperature()
