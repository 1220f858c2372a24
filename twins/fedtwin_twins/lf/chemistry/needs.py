"""A grade's windows as linear needs on the doses."""

from typing import Final, NamedTuple

import numpy as np

from fedtwin_twins.contract import Floats, Mask
from fedtwin_twins.plant import Window

# What a miss of one tolerance costs, in tonnes of the dearest material for 100 t of steel:
# far more than any dose that would mend it.
OUTSIDE, IN_THE_MARGIN, UNSAMPLED, SLAG_OUTSIDE = 100.0, 5.0, 1.0, 1.0
LEEWAY: Final = 0.25  # of a margin. A heat this little short of it is left alone, or the trimming would never end.
_NARROWEST: Final = 0.2  # of the window: so much is left between the margins, for the feeder steps
_SLAG_MARGIN: Final = 0.15  # of the window


class Need(NamedTuple):
    """`effect @ kg` should be `least` or more."""

    effect: Floats
    least: float
    penalty: float
    leeway: float = 0.0  # so much less is no reason to add a material


class Limits(NamedTuple):
    low: float
    aim: float
    high: float

    def margin(self, half_width: float) -> float:
        return min(half_width, (1 - _NARROWEST) / 2 * (self.high - self.low))


def of_element(
    level_pct: float, rise_pct: Floats, gain: Floats, limits: Limits, half_width_pct: float, tolerance_pct: float,
    stand_ins: Mask | None = None,
) -> list[Need]:  # fmt: skip
    """A kg of each material raises the element by `rise_pct`, and the steel's mass by the share `gain`.

    Where the element's own materials run short, only `stand_ins` are added for it, and at no other element's risk.
    """
    helps_pct = rise_pct if stand_ins is None else np.where(stand_ins, rise_pct, np.minimum(rise_pct, 0))

    def at_least(pct: float, penalty: float, leeway_pct: float = 0.0) -> Need:
        return Need(
            (helps_pct - pct * gain) / tolerance_pct,
            (pct - level_pct) / tolerance_pct,
            penalty,
            leeway_pct / tolerance_pct,
        )

    def at_most(pct: float, penalty: float) -> Need:
        # Nothing is added in order to dilute.
        return Need(-np.maximum(rise_pct - pct * gain, 0) / tolerance_pct, (level_pct - pct) / tolerance_pct, penalty)

    margin_pct, found = limits.margin(half_width_pct), []
    floor_pct, ceiling_pct = limits.low + margin_pct, limits.high - margin_pct
    if np.isfinite(wanted_pct := max(floor_pct, min(limits.aim, ceiling_pct - _NARROWEST * margin_pct))):
        # A heat counts as on its aim within the twin's own uncertainty.
        enough_pct = max(floor_pct - LEEWAY * margin_pct, wanted_pct - margin_pct)
        found.append(at_least(wanted_pct, IN_THE_MARGIN, wanted_pct - enough_pct))
    if np.isfinite(limits.low) and stand_ins is None:
        found.append(at_least(limits.low, OUTSIDE))
    if level_pct > limits.high:
        # A ladle furnace cannot take it out. The rest is alloyed as if it could, adding little to it.
        return [*found, at_most(level_pct + tolerance_pct, IN_THE_MARGIN)]
    if np.isfinite(limits.high):
        halfway_pct = (level_pct + limits.high) / 2
        found += [
            at_most(max(ceiling_pct + LEEWAY * margin_pct, halfway_pct), IN_THE_MARGIN),
            at_most(limits.high, OUTSIDE),
        ]
    return found


def of_unknown(usual_pct: float, rise_pct: Floats, limits: Limits, tolerance_pct: float) -> Need:
    """For an element that no sample has: bring little of it, since it may be near its maximum."""
    room_pct = 0.0 if limits.low > 0 else (limits.high - usual_pct) / 2
    return Need(-np.maximum(rise_pct, 0) / tolerance_pct, -max(room_pct / tolerance_pct, 1), UNSAMPLED)


def of_ratio(above_kg: Floats, below_kg: Floats, window: Window, scale: float, fluxes: Floats) -> list[Need]:
    """For a quality of the slag, `scale * above / below`. Each begins with the kg now, then has a kg of each material.

    Only `fluxes` are added for the slag's sake, but what the others bring counts against it.
    """
    edges = [(edge, side) for edge, side in ((window.min, 1), (window.max, -1)) if edge is not None]
    width = abs(edges[-1][0] - edges[0][0]) if len(edges) == 2 else 0.3 * edges[0][0] if edges else 0.0
    margin, found = _SLAG_MARGIN * width, []
    now = scale * above_kg[0] / below_kg[0]
    for edge, side in edges:
        wanted = edge + side * margin * (1 if side * (now - edge) < margin / 2 else 0.5)
        surplus = side * (scale * above_kg - wanted * below_kg) / (below_kg[0] * max(margin, 0.01))
        found.append(Need(np.where(fluxes, surplus[1:], np.minimum(surplus[1:], 0)), -surplus[0], SLAG_OUTSIDE))
    return found
