"""Turn a grade's limits on the steel and the slag into linear constraints on the kg of each material.

The constraints are soft: each has a penalty for missing it, so the solver always finds the nearest result. An element
is kept a margin inside its limits, to allow for the uncertainty of its prediction.
"""

from typing import Final, NamedTuple

import numpy as np

from fedtwin_twins.contract import Floats, Mask
from fedtwin_twins.plant_description import AllowedRange

# The penalties for a miss of one tolerance, in tonnes of the dearest material for 100 t of steel. They are far more
# than the cost of any dose that would mend the miss.
OUTSIDE_PENALTY, MARGIN_PENALTY, UNSAMPLED_PENALTY, SLAG_PENALTY = 100.0, 5.0, 1.0, 1.0
# A heat that is short of its margin by only this share is left alone, or the trimming would never end.
LEEWAY: Final = 0.25
# This share of the window is always left between the two margins, so that whole feeder steps fit in.
_MIN_FREE_WINDOW_SHARE: Final = 0.2
_SLAG_MARGIN: Final = 0.15  # The slag's margin, as a share of its window.
_ONE_SIDED_WIDTH_SHARE: Final = 0.3  # A slag window with a single limit counts as this share of that limit wide.


class DoseConstraint(NamedTuple):
    """The constraint `effect @ kg >= least`, where `kg` has the dose of each material.

    Each unit by which it is missed costs `penalty`.
    """

    effect: Floats
    least: float
    penalty: float
    leeway: float = 0.0  # A shortfall this small is no reason to add one more material.


class ElementLimits(NamedTuple):
    """A grade's minimum, aim and maximum for one element, in mass %. One that the grade lacks is infinite."""

    low: float
    aim: float
    high: float

    def margin(self, half_width: float) -> float:
        """Return how far to stay inside each limit: the interval's half-width, but at most 40 % of the window."""
        return min(half_width, (1 - _MIN_FREE_WINDOW_SHARE) / 2 * (self.high - self.low))


def element_constraints(
    level_pct: float,
    rise_pct: Floats,
    gain: Floats,
    limits: ElementLimits,
    half_width_pct: float,
    tolerance_pct: float,
    substitutes: Mask | None = None,
) -> list[DoseConstraint]:
    """Return the constraints that bring one element from `level_pct` to its aim and keep it inside its limits.

    A kg of each material raises the element by `rise_pct`, and the steel's mass by the share `gain`. So the content
    reaches a target if `(rise_pct - target * gain) @ kg >= target - level_pct`. Both sides are divided by the
    tolerance.

    `substitutes` is given where the element's own sources run short. Only those materials are then added for it, and
    never at the risk of another element's limits.
    """
    useful_rise_pct = rise_pct if substitutes is None else np.where(substitutes, rise_pct, np.minimum(rise_pct, 0))

    def at_least(pct: float, penalty: float, leeway_pct: float = 0.0) -> DoseConstraint:
        return DoseConstraint(
            (useful_rise_pct - pct * gain) / tolerance_pct,
            (pct - level_pct) / tolerance_pct,
            penalty,
            leeway_pct / tolerance_pct,
        )

    def at_most(pct: float, penalty: float) -> DoseConstraint:
        # Nothing is added in order to dilute.
        return DoseConstraint(
            -np.maximum(rise_pct - pct * gain, 0) / tolerance_pct, (level_pct - pct) / tolerance_pct, penalty
        )

    margin_pct, constraints = limits.margin(half_width_pct), []
    floor_pct, ceiling_pct = limits.low + margin_pct, limits.high - margin_pct
    if np.isfinite(wanted_pct := max(floor_pct, min(limits.aim, ceiling_pct - _MIN_FREE_WINDOW_SHARE * margin_pct))):
        # A heat counts as on its aim within the twin's own uncertainty.
        enough_pct = max(floor_pct - LEEWAY * margin_pct, wanted_pct - margin_pct)
        constraints.append(at_least(wanted_pct, MARGIN_PENALTY, wanted_pct - enough_pct))
    if np.isfinite(limits.low) and substitutes is None:
        constraints.append(at_least(limits.low, OUTSIDE_PENALTY))
    if level_pct > limits.high:
        # A ladle furnace cannot take the excess out. The other elements are alloyed regardless, with materials that
        # add little to it.
        return [*constraints, at_most(level_pct + tolerance_pct, MARGIN_PENALTY)]
    if np.isfinite(limits.high):
        halfway_pct = (level_pct + limits.high) / 2
        constraints += [
            at_most(max(ceiling_pct + LEEWAY * margin_pct, halfway_pct), MARGIN_PENALTY),
            at_most(limits.high, OUTSIDE_PENALTY),
        ]
    return constraints


def unsampled_element_constraint(
    usual_pct: float, rise_pct: Floats, limits: ElementLimits, tolerance_pct: float
) -> DoseConstraint:
    """Return the constraint to bring little of an element that no sample has, since it may be near its maximum."""
    room_pct = 0.0 if limits.low > 0 else (limits.high - usual_pct) / 2
    return DoseConstraint(
        -np.maximum(rise_pct, 0) / tolerance_pct, -max(room_pct / tolerance_pct, 1), UNSAMPLED_PENALTY
    )


def slag_ratio_constraints(
    numerator_kg: Floats, denominator_kg: Floats, window: AllowedRange, scale: float, fluxes: Floats
) -> list[DoseConstraint]:
    """Return the constraints that keep the slag's ratio `scale * numerator / denominator` inside its window.

    Both arrays begin with the present kg, which is followed by what a kg of each material brings. Only `fluxes` are
    added for the slag's sake, but the harm that other materials do to it counts.
    """
    edges = [(edge, side) for edge, side in ((window.min, 1), (window.max, -1)) if edge is not None]
    if len(edges) == 2:
        width = abs(edges[-1][0] - edges[0][0])
    else:
        width = _ONE_SIDED_WIDTH_SHARE * edges[0][0] if edges else 0.0
    margin, constraints = _SLAG_MARGIN * width, []
    now = scale * numerator_kg[0] / denominator_kg[0]
    for edge, side in edges:
        # A slag that is already half a margin inside only has to stay there. Any other is brought a whole margin
        # inside.
        wanted = edge + side * margin * (1 if side * (now - edge) < margin / 2 else 0.5)
        surplus = side * (scale * numerator_kg - wanted * denominator_kg) / (denominator_kg[0] * max(margin, 0.01))
        constraints.append(
            DoseConstraint(np.where(fluxes, surplus[1:], np.minimum(surplus[1:], 0)), -surplus[0], SLAG_PENALTY)
        )
    return constraints
