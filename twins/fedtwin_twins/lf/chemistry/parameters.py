"""The element balance: its terms, and what is known of them before any fit.

The priors are shop and textbook values for killed steel; docs/lf-chemistry.md has the equation.
"""

from typing import Final, NamedTuple

import numpy as np

from fedtwin_twins.contract import Parameter
from fedtwin_twins.lf.log import SPECIES_NAMES


class Element(NamedTuple):
    tolerance_pct: float  # an error this small does not matter to the shop
    recovery: float
    least_recovery: float = 0.8  # no fit and no network takes it lower, or above `most_recovery`
    most_recovery: float = 1.03  # over 1, since an assay or a steel mass may be off
    tap_loss: float = 0.03  # the share of the recovery that is lost in steel that is not killed yet
    residual_pct: float = 0.0  # in steel that nobody has alloyed


TABLE: Final = {
    "C": Element(0.01, 0.90, residual_pct=0.06),
    "Si": Element(0.015, 0.85, tap_loss=0.1),
    "Mn": Element(0.015, 0.95, tap_loss=0.06, residual_pct=0.1),
    "P": Element(0.002, 0.95, residual_pct=0.012),
    "S": Element(0.002, 0.75, 0.4, residual_pct=0.03),
    "Cr": Element(0.015, 0.97, residual_pct=0.08),
    "Ni": Element(0.015, 0.98, 0.9, tap_loss=0.0, residual_pct=0.07),
    "Mo": Element(0.005, 0.98, 0.9, tap_loss=0.0, residual_pct=0.015),
    "Cu": Element(0.01, 0.98, 0.9, tap_loss=0.0, residual_pct=0.15),
    "Sn": Element(0.002, 0.98, 0.9, tap_loss=0.0, residual_pct=0.01),
    "V": Element(0.003, 0.92, residual_pct=0.002),
    "Nb": Element(0.003, 0.92),
    "Ti": Element(0.003, 0.7, 0.3, 0.95, 0.4),
    "Al": Element(0.005, 0.6, 0.2, 0.95, 0.4),
    "B": Element(0.0003, 0.7, 0.3, 0.95, 0.4),
    "N": Element(0.001, 0.6, 0.2, residual_pct=0.007),
}
ELEMENTS: Final = tuple(TABLE)
TOLERANCE_PCT, PRIOR_RECOVERY, LEAST_RECOVERY, MOST_RECOVERY, _, RESIDUAL_PCT = np.array([*TABLE.values()]).T
SPECIES_OF: Final = np.array([SPECIES_NAMES.index(name) for name in ELEMENTS])
OXIDES: Final = ("CaO", "SiO2", "MgO", "FeO", "MnO")

# The sample that a prediction starts from: the arc furnace's, the ladle's first, or a later one.
FROM_TAP, FROM_FIRST, FROM_LATER = STARTS = range(3)
# An addition: to killed steel, at tapping, or of a material whose analysis nobody gave.
IN_BATH, AT_TAP, UNASSAYED = WAYS = range(3)

TERMS: Final = (
    "recovery",
    "tap_loss",
    "pickup_pct_per_h",  # from slag, lining and air
    "arc_pickup_pct_per_100_kwh_t",
    "oxygen_loss_pct_per_100_ppm",
    "fading_per_h",  # of sulphur into the slag, and of what the slag and the air oxidise
    "fading_per_nm3_t",  # of argon
    "fading_per_kg_t",  # of lime
)
RECOVERY, TAP_LOSS, PICKUP, ARC_PICKUP, OXYGEN_LOSS, FADING, FADING_BY_ARGON, FADING_BY_LIME = range(len(TERMS))
ADDITIVE: Final = (RECOVERY, PICKUP)  # a plant's own part is added to these, and is a factor's logarithm for the others
NEVER_FADES: Final = 0.15  # the share that stays in the steel at equilibrium

_PICKUP_PCT_PER_H: Final = {"P": 0.001, "N": 0.001}
_PRIORS: Final = {
    TAP_LOSS: {name: element.tap_loss for name, element in TABLE.items() if element.tap_loss},
    ARC_PICKUP: {"C": 0.02, "N": 0.002},  # 5 ppm of carbon a minute
    OXYGEN_LOSS: {"C": 0.001, "Si": 0.004, "Mn": 0.003, "Al": 0.004},  # 100 ppm take 0.009 % Si or 0.011 % Al
    FADING: {"S": 0.4, "Al": 0.6, "Ti": 0.2, "B": 0.2},
    FADING_BY_ARGON: {"S": 0.8},
    FADING_BY_LIME: {"S": 0.02, "Si": 0.003},  # lime binds silica, and its moisture oxidises
}


def _shared(name: str) -> dict[int, Parameter]:
    element = TABLE[name]
    low, high, tolerance = element.least_recovery, element.most_recovery, element.tolerance_pct
    found = {
        RECOVERY: (element.recovery, (high - low) / 5, low, high),
        PICKUP: (_PICKUP_PCT_PER_H.get(name, 0.0), tolerance / 3, -3 * tolerance, 3 * tolerance),
    }
    for term, priors in _PRIORS.items():
        if prior := priors.get(name):
            found[term] = prior, prior / 2, prior / 10, 0.7 if term == TAP_LOSS else 5 * prior
    return {term: Parameter(f"{name}.{TERMS[term]}", *values, shared=True) for term, values in found.items()}


def _own(term: int, shared: Parameter) -> Parameter:
    """How far one plant lies from the shared value."""
    sd = shared.sd / 2 if term in ADDITIVE else 0.4
    return Parameter(f"{shared.name}.own", 0.0, sd, -3 * sd, 3 * sd)


SHARED: Final = tuple(_shared(name) for name in ELEMENTS)  # for each element, by term
OWN: Final = tuple(tuple(_own(*each) for each in terms.items()) for terms in SHARED)
MATERIAL_SD: Final = 0.03  # how far one material's recovery lies from its element's
UNASSAYED_SD: Final = 3.0  # in tolerances for each kg/t: a material of which nothing is known may hold much
