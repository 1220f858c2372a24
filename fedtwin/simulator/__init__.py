"""Simulated steel plants, for the demo, the tests and the benchmarks.

Each plant has an electric arc furnace that taps into a ladle furnace, and operators who go by rules of thumb.
The simulator shares no equation with the twins, so a twin that does well here has not merely met its own physics.
"""

from fedtwin.simulator.furnace import Furnace
from fedtwin.simulator.ladle import Dosing, Ladle, rule_of_thumb, treat
from fedtwin.simulator.melter import Order, Practice, dip_and_trim, fixed_kwh, melt
from fedtwin.simulator.production import fresh_heats, history, plant_history, plant_toml
from fedtwin.simulator.shops import SHOPS, Shop

__all__ = [
    "SHOPS", "Dosing", "Furnace", "Ladle", "Order", "Practice", "Shop", "dip_and_trim", "fixed_kwh", "fresh_heats",
    "history", "melt", "plant_history", "plant_toml", "rule_of_thumb", "treat",
]  # fmt: skip
