"""The expected value of each example, and its standard deviation, for any values of the parameters."""

from typing import Final

import numpy as np

from fedtwin_twins.contract import Examples, Floats, Mask
from fedtwin_twins.eaf import layout as at
from fedtwin_twins.eaf.examples import CARBON, ENERGY, OXYGEN, TEMPERATURE, Runs
from fedtwin_twins.eaf.parameters import Furnace
from fedtwin_twins.eaf.readings import CARBON_SCATTER
from fedtwin_twins.heats import Indices

_USUAL_EFFICIENCY: Final = 0.8
_EFFICIENCY_RANGE: Final = (0.2, 1.2)
_SECANT_STEPS: Final = 3


def logarithmic(quantity: Indices) -> Mask:
    """Oxygen and carbon err in proportion to their value, so they are worked with as logarithms."""
    return np.isin(quantity, (OXYGEN, CARBON))


def probe_var(furnace: Furnace) -> Floats:
    """Of a reading around the bath's value, by quantity."""
    oxygen_var = furnace.oxygen_scatter**2 + (furnace.oxygen_error_per_k * furnace.dip_scatter_k) ** 2
    return np.array([furnace.dip_scatter_k**2, oxygen_var, CARBON_SCATTER**2])


class Equation:
    """Holds the examples' schedules, so that a fit gathers them once."""

    def __init__(self, examples: Examples) -> None:
        inputs = examples.inputs
        self._needs = inputs["quantity"] == ENERGY
        self._quantity = inputs["quantity"][~self._needs]
        runs: Runs = inputs["runs"]
        self._readings, self._report = runs[~self._needs].schedule()
        self._heats, self._heat = runs[self._needs].schedule()
        order = np.argsort(self._heat)
        self._dip_c, self._guess_kwh = (inputs[name][self._needs][order] for name in ("last_dip_c", "guess_kwh"))

    def __call__(self, furnace: Furnace) -> tuple[Floats, Floats]:
        value, var = np.empty((2, len(self._needs)))
        seen = self._readings.run(furnace, at.MIXED_C)
        cell = at.TEMPERATURE_C + 2 * (self._quantity - TEMPERATURE)
        value[~self._needs] = seen[self._report, cell]
        var[~self._needs] = seen[self._report, cell + 1] + probe_var(furnace)[self._quantity]
        if self._needs.any():
            value[self._needs], var[self._needs] = (part[self._heat] for part in self._needed_kwh(furnace))
        return value, np.sqrt(var)

    def _needed_kwh(self, furnace: Furnace) -> tuple[Floats, Floats]:
        """The electricity with which each heat reaches its last dip. The search never sees what the heat used."""
        kwh, seen = self._guess_kwh, self._with(furnace, self._guess_kwh)
        efficiency = np.full(len(kwh), _USUAL_EFFICIENCY)
        for _ in range(_SECANT_STEPS - 1):
            step_kwh = np.maximum(self._short_kwh(seen) / efficiency, -kwh)
            kwh, before, seen = kwh + step_kwh, seen, self._with(furnace, kwh + step_kwh)
            # A step of a few kWh says nothing of the slope, so the one before counts as 10 kWh more.
            gained_kwh = (self._short_kwh(before) - self._short_kwh(seen)) * np.sign(step_kwh)
            efficiency = np.clip((gained_kwh + 10 * efficiency) / (np.abs(step_kwh) + 10), *_EFFICIENCY_RANGE)
        kwh_per_k = seen[:, at.CAPACITY_KWH_PER_K] / _USUAL_EFFICIENCY
        var = (seen[:, at.MIXED_VAR] + furnace.dip_scatter_k**2) * kwh_per_k**2
        return np.maximum(kwh + self._short_kwh(seen) / efficiency, 0.0), var

    def _with(self, furnace: Furnace, kwh: Floats) -> Floats:
        return self._heats.run(furnace, at.UNFED, power_factors=kwh)

    def _short_kwh(self, seen: Floats) -> Floats:
        return np.asarray((self._dip_c - seen[:, at.MIXED_C]) * seen[:, at.CAPACITY_KWH_PER_K])
