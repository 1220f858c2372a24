"""The constants of the ladle's energy balance, and its fitted parameters with their priors and bounds.

`energy_balance` has the equation. The priors are shop and textbook values for a 130 t ladle. Each parameter has a value
that the plants of a federation share, and a deviation from it that is the plant's own. A material's chill is the fall
in temperature that one kg of it per tonne of steel causes.

The chemistry twin and the event log use a few of the constants too, such as the range of a plausible dip.
"""

from dataclasses import replace
from typing import Final, get_args

from fedtwin_twins.contract import Parameter
from fedtwin_twins.plant_description import MaterialClass

STEEL_KWH_PER_T_K: Final = 0.229  # The heat capacity of liquid iron, 46.0 J/mol/K (NIST).
REFERENCE_MASS_T: Final = 130.0
# The time constant with which the loss to the lining decays, as the lining soaks up heat.
LINING_SOAK_MIN: Final = 20.0
# The time that an addition takes to dissolve.
DISSOLVING_MIN: Final = 1.5
ARC_KWH_PER_T_MIN: Final = 2.3  # The arc's power where nothing else is known: 18 MW on 130 t.
DIP_RANGE_C: Final = (1450.0, 1800.0)  # Outside this range the probe was not in liquid steel.
# The standard deviation of a dip, at best.
PROBE_NOISE_FLOOR_K: Final = 3.0
# The prior of the loss to the stream and the ladle at tapping, and its scatter. With the additions, tapping costs 40
# to 70 K.
TAPPING_LOSS_K, TAPPING_SD_K = 30.0, 15.0
# No fit and no network takes the arc's efficiency outside this range.
EFFICIENCY_RANGE: Final = (0.28, 0.75)
# Some plants report only totals for each heat. A total energy includes the arcing before the first dip, about a
# fifth, and hides the dips that the operator steered by. So a fit to totals finds the arc weaker than it is. Its
# efficiency therefore has a higher lower bound, and is not shared with other plants.
EFFICIENCY_FROM_TOTALS: Final = Parameter("arc_efficiency_from_totals", 0.45, 0.06, 0.34, EFFICIENCY_RANGE[1])

MATERIAL_CLASSES: Final[tuple[str, ...]] = ("unlisted", *get_args(MaterialClass))
_CHILL_K_PER_KG_T: Final = {
    "unlisted": 1.7,
    "alloy": 1.8,
    "aluminium": 0.0,
    "carbon": 5.5,
    "dri": 2.2,
    "flux": 2.3,
    "hot_metal": 0.3,
    "lime": 2.3,
    "scrap": 1.64,
    "wire": 1.5,
}

# The columns of an input window, which holds what happened in a stretch of a heat. From FIRST_CLASS on there is a
# column for each material class. Each amount, times the parameter of the same index, moves the temperature.
ENERGY, HOLDING, LINING, ARGON, FIRST_CLASS = range(5)
BALANCE_PARAMETERS: Final = (
    Parameter("arc_efficiency", 0.55, 0.08, *EFFICIENCY_RANGE, shared=True),
    Parameter("holding_loss_k_per_min", 0.5, 0.25, 0.1, 3.0, shared=True),
    Parameter("lining_loss_k_per_min", 1.2, 0.6, 0.0, 4.0, shared=True),
    Parameter("argon_loss_k_per_nm3", 1.0, 0.5, 0.0, 3.0, shared=True),
    *(
        Parameter(f"{name}_chill_k_per_kg_t", _CHILL_K_PER_KG_T[name], 0.7, -1.0, 10.0, shared=True)
        for name in MATERIAL_CLASSES
    ),
)

# A dip far from the plant's usual level is partly due to an unmixed bath, so a share of that distance fades by the
# next dip. After a heat's first dip, both shares apply.
FADING_PARAMETERS: Final = (
    Parameter("fading_of_a_dip", 0.05, 0.08, 0.0, 0.4, shared=True),
    Parameter("fading_of_a_first_dip", 0.05, 0.08, 0.0, 0.4, shared=True),
)
SHARED_PARAMETERS: Final = BALANCE_PARAMETERS + FADING_PARAMETERS
# In totals, most of what fades is the operator's steering towards the aim, which is no other plant's physics.
FADING_FROM_TOTALS: Final = tuple(
    replace(each, name=f"{each.name}_from_totals", shared=False) for each in FADING_PARAMETERS
)

# How far one furnace lies from the shared value, as a standard deviation.
_OWN_SD: Final = (0.04, 0.08, 0.18, 0.2, *(0.18 for _ in MATERIAL_CLASSES), 0.02, 0.02)
OWN_PARAMETERS: Final = tuple(
    Parameter(f"own_{shared.name}", 0.0, sd) for shared, sd in zip(SHARED_PARAMETERS, _OWN_SD, strict=True)
)
# How far one material's chill lies from that of its class, as a standard deviation.
MATERIAL_SD_K_PER_KG_T: Final = 0.4
