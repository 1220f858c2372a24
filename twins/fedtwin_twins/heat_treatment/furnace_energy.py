"""Estimate how fast a batch furnace can heat a load, and how much energy a cycle draws.

The furnace is an assumed, typical electric one. Its figures serve to rank schedules, and are not measurements.
"""

from dataclasses import dataclass
from typing import Final

import numpy as np
from numpy.typing import ArrayLike

from fedtwin_twins.contract import Floats
from fedtwin_twins.heat_treatment.conduction import ROOM_C, STEEL, ThermalProperties

_J_PER_KWH: Final = 3.6e6


@dataclass(frozen=True)
class BatchFurnace:
    """An electric batch furnace, described by its power and its losses."""

    power_kw: float  # for heating the load, beyond the walls' loss
    loss_kw_per_k: float
    fan_kw: float
    racks_kg: float  # of steel, heated with every load
    efficiency: float = 0.9

    @classmethod
    def sized_for(cls, load_kg: float, power_kw: float | None = None) -> "BatchFurnace":
        """Return a typical furnace for this load. Its power, wall loss and fans grow with the load to the power 2/3."""
        relative_area = (max(load_kg, 20.0) / 1000) ** (2 / 3)
        return cls(
            power_kw=power_kw or 80 * relative_area,
            loss_kw_per_k=0.015 * relative_area,
            fan_kw=3 * relative_area,
            racks_kg=0.15 * load_kg,
        )

    def heat_kwh(self, load_kg: float, metal: ThermalProperties, set_point_c: ArrayLike) -> Floats:
        """Return the heat that the load and its racks take up from cold: Q = sum(m * c) * (T_set - T_room)."""
        j_per_k = load_kg * metal.heat_capacity_j_per_kg_k + self.racks_kg * STEEL.heat_capacity_j_per_kg_k
        return np.asarray(j_per_k * (np.asarray(set_point_c) - ROOM_C) / _J_PER_KWH)

    def ramp_h(self, load_kg: float, metal: ThermalProperties, set_point_c: ArrayLike) -> Floats:
        """Return the least hours in which the loaded furnace reaches its set point: Q / (efficiency * power)."""
        return self.heat_kwh(load_kg, metal, set_point_c) / (self.efficiency * self.power_kw)

    def energy_kwh(
        self,
        load_kg: float,
        metal: ThermalProperties,
        set_point_c: ArrayLike,
        hours: ArrayLike,
        ramp_h: ArrayLike = 0.0,
    ) -> Floats:
        """Return the energy drawn in `hours`, of which the first `ramp_h` are a ramp from cold.

        E = (Q + loss * (T_set - T_room) * (hours - ramp_h / 2) + fan * hours) / efficiency, where Q is `heat_kwh`.
        """
        hot_h = np.asarray(hours) - np.asarray(ramp_h) / 2
        lost_kwh = self.loss_kw_per_k * (np.asarray(set_point_c) - ROOM_C) * hot_h + self.fan_kw * np.asarray(hours)
        return np.asarray((self.heat_kwh(load_kg, metal, set_point_c) + lost_kwh) / self.efficiency)
