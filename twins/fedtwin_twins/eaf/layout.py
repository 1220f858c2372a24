"""Where each quantity lies: in a row of a schedule, and in the column that the kernel keeps for a heat.

A schedule is a table of float32 whose rows happen one after the other. A column holds what is seen of the bath, then
the state, then the state's rates of change per minute, the row of the schedule that is running, and what the
stages of a step hand on to each other.
"""

from collections.abc import Callable
from typing import Final, TypeVar

from numba.extending import register_jitable

Lane = int | slice  # one heat's column in compiled code, or all of them in NumPy
Function = TypeVar("Function", bound=Callable[..., object])

# What is seen. A variance is that of the bath, without the probe's.
TEMPERATURE_C, TEMPERATURE_VAR, LOG_OXYGEN, LOG_OXYGEN_VAR, LOG_CARBON, LOG_CARBON_VAR = range(6)
MIXED_C, CAPACITY_KWH_PER_K, MELTDOWN, MELTDOWN_SD, TRUST, SEEN = range(6, 12)

# The state, first the part that materials add to. The solids hold no enthalpy until they melt.
FED: Final = SEEN
SOLID_T, SOLID_C_KG, SOLID_SI_KG, SOLID_MN_KG, LIQUID_T, C_KG, SI_KG, MN_KG = range(FED, FED + 8)
CHARGE_CARBON_KG, FEO_T, OXIDES_T, UNDISSOLVED_T, ENTHALPY_KWH, DRI_T, HOT_METAL_T = range(FED + 8, FED + 15)
BROUGHT_KWH, MIXED_VAR, UNFED = range(FED + 15, FED + 18)  # the enthalpy that came with materials; see readings.py
CARBON_VAR, COVARIANCE, FOAM, PEAK_T, URGE = range(UNFED, UNFED + 5)  # the urge to steer: 1 just after a reading
# The ledger: running totals that close the balances.
ELECTRICITY_KWH, BURNERS_KWH, OXIDATION_KWH, POST_COMBUSTION_KWH, INFERRED_KWH = range(UNFED + 5, UNFED + 10)
ARC_LOSS_KWH, OFF_GAS_KWH, COOLING_KWH, CHARGE_EXTRA_KWH = range(UNFED + 10, UNFED + 14)
LANCE_NM3, TAKEN_UP_T, GIVEN_OFF_T, STATE_END = range(UNFED + 14, UNFED + 18)
RATE: Final = STATE_END - FED  # from a part of the state to its rate
ROW: Final = STATE_END + RATE  # from a cell of the schedule to its place in the column

# A row of a schedule. Flows and feeds are per minute; the feeds of a `CHARGE` are amounts.
ACTION, MINUTES, SIZE, SURFACE, POWER_KWH, GAS_NM3, OXYGEN_NM3, POST_COMBUSTION_NM3, CARBON_KG = range(9)
ROOF_OPEN, STEERED, FEEDS = range(9, 12)
FEED: Final = FEEDS - FED  # from a part of the state to its feed
CELLS: Final = UNFED + FEED
# Other actions use the first two flows' cells in their own way: a reading, a `FIRST_DIP` and a `REPORT`.
READING, DIP_BESIDE_C = POWER_KWH, GAS_NM3
UNKNOWN_HEAT, HABITS = POWER_KWH, GAS_NM3  # the habits take eight cells
EVENT, CLOCK_MIN = POWER_KWH, GAS_NM3
BATH_C, BATH_KWH_PER_K, CARBON_PCT, CO_NM3, STEP_MIN = range(ROW + CELLS, ROW + CELLS + 5)
STEERED_C, STEERED_CARBON_PCT, HEIGHT = range(STEP_MIN + 1, STEP_MIN + 4)  # set at a `FIRST_DIP`

RUN, CHARGE, BEGIN, SAVE, RESTORE, REPORT, FIRST_DIP, DIP, OXYGEN_READING, CARBON_READING = range(10)


def inlined(function: Function) -> Function:
    """Plain Python that compiled code may call too, at no cost: a call would keep its loop from being vectorised."""
    return register_jitable(forceinline=True, fastmath=True, error_model="numpy", _nrt=False)(function)
