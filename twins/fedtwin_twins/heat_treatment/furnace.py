"""A batch furnace: how long its power takes to heat a load, and the energy that a cycle draws."""

from dataclasses import dataclass
from typing import Final

import numpy as np
from numpy.typing import ArrayLike

from fedtwin_twins.contract import Floats
from fedtwin_twins.heat_treatment.conduction import ROOM_C, STEEL, Metal

_J_PER_KWH: Final = 3.6e6


@dataclass(frozen=True)
class Furnace:
    power_kw: float  # for heating the load, beyond the walls' loss
    loss_kw_per_k: float
    fan_kw: float
    racks_kg: float  # of steel, heated with every load
    efficiency: float = 0.9

    @classmethod
    def sized_for(cls, load_kg: float, power_kw: float | None = None) -> "Furnace":
        """A typical electric furnace for such a load. Its walls grow with the load to the power 2/3."""
        walls = (max(load_kg, 20.0) / 1000) ** (2 / 3)
        return cls(power_kw or 80 * walls, 0.015 * walls, 3 * walls, 0.15 * load_kg)

    def heat_kwh(self, load_kg: float, metal: Metal, set_point_c: ArrayLike) -> Floats:
        """What the load and its racks take up from cold."""
        j_per_k = load_kg * metal.heat_capacity_j_per_kg_k + self.racks_kg * STEEL.heat_capacity_j_per_kg_k
        return np.asarray(j_per_k * (np.asarray(set_point_c) - ROOM_C) / _J_PER_KWH)

    def ramp_h(self, load_kg: float, metal: Metal, set_point_c: ArrayLike) -> Floats:
        """The least time in which the power brings the loaded furnace to its set point."""
        return self.heat_kwh(load_kg, metal, set_point_c) / (self.efficiency * self.power_kw)

    def energy_kwh(
        self, load_kg: float, metal: Metal, set_point_c: ArrayLike, hours: ArrayLike, ramp_h: ArrayLike = 0.0
    ) -> Floats:
        """For `hours` in the furnace, of which the first `ramp_h` are a ramp from cold."""
        hot_h = np.asarray(hours) - np.asarray(ramp_h) / 2
        lost_kwh = self.loss_kw_per_k * (np.asarray(set_point_c) - ROOM_C) * hot_h + self.fan_kw * np.asarray(hours)
        return np.asarray((self.heat_kwh(load_kg, metal, set_point_c) + lost_kwh) / self.efficiency)
