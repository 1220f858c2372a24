"""The smallest twin: Newton's cooling of a part in air. See docs/guides/writing-a-twin.md."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

import fedtwin

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Cooling:
    headline: str
    temperature_c: float | None = None


class CoolingTwin(fedtwin.EquationLearner):
    name, process = "cooling", "cooling_bed"
    longest_gap_ms = 24 * 3_600_000
    noise_floor, tolerance, error_unit = 1.0, 5.0, "K"
    parameters = (
        fedtwin.Parameter("rate_per_min", prior=0.03, sd=0.02, low=0.001, high=0.5, shared=True),
        fedtwin.Parameter("ambient_c", prior=25.0, sd=20.0),  # each shop has its own
    )

    def equation(self, values: Floats, examples: fedtwin.Examples) -> Floats:
        return cooled_c(values, examples.inputs["before_c"], examples.inputs["minutes"])

    def prepare(self, heats: fedtwin.Heats, plant: fedtwin.PlantDescription) -> fedtwin.Examples:
        """Each reading is predicted from the one before it, if that had arrived."""
        found = fedtwin.readings(heats, "temperature_c")
        before = fedtwin.last_known(heats, "measurement", "temperature_c", found.group, found.time_ms)
        inputs = {"before_c": before.value, "minutes": (found.time_ms - before.time_ms) / 60_000}
        return replace(found, inputs=inputs, baselines={"last reading": before.value}).take(np.isfinite(before.value))

    def advise(
        self, model: fedtwin.Model, heat: fedtwin.Heats, plant: fedtwin.PlantDescription, as_of_ms: int
    ) -> Cooling:
        readings = heat.events[heat.is_a("measurement", "temperature_c")]
        if readings.empty:
            return Cooling("Take a reading")
        last = readings.iloc[-1]
        now_c = round(float(cooled_c(model.arrays["values"], last["value"], (as_of_ms - last["time_ms"]) / 60_000)))
        return Cooling("Cool enough to stack" if now_c < 150 else "Leave it on the bed", now_c)

    follow = advise


def cooled_c(values: Floats, before_c: Floats, minutes: Floats) -> Floats:
    rate_per_min, ambient_c = values
    return np.asarray(ambient_c + (before_c - ambient_c) * np.exp(-rate_per_min * minutes))


TWIN = CoolingTwin()
