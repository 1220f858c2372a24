"""What a few heats cannot tell a plant: how far to trust a dip, and how far its furnace lies from the shared balance.

Each trait has a few choices. A federation averages the plants' odds of them, and each plant takes that as its prior. So
a plant leans on those partners whose choices fit its own heats, and the odds of unlike ones cost it nothing.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Final

import numpy as np
from scipy.special import softmax

from fedtwin_twins.contract import Floats, Parameter

_TRUST_IN_PARTNERS: Final = 0.7  # the rest is the chance that a plant is like none of them


@dataclass(frozen=True)
class Trait:
    name: str
    choices: Floats  # a row each, all above 0
    usual: Floats  # their odds, before any data

    def odds(self, log_likelihoods: Floats, partners: Floats | None) -> Floats:
        prior = self.usual if partners is None else self.usual + _TRUST_IN_PARTNERS * (partners - self.usual)
        return np.asarray(softmax(log_likelihoods + np.log(prior)))

    def mean(self, odds: Floats) -> list[float]:
        return [float(value) for value in np.exp(odds @ np.log(self.choices))]

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:
        return tuple(
            Parameter(f"odds_of_{self.name}_{'_'.join(f'{value:g}' for value in choice)}", usual, 1.0, 0.0, 1.0, True)
            for choice, usual in zip(self.choices, self.usual.tolist(), strict=True)
        )


USUAL_PROBE_K, USUAL_BAD_SHARE = 3.0, 0.02
_PROBES: Final = np.array([*product((2.0, 3.0, 4.5, 6.5, 9.0, 13.0), (0.004, 0.02, 0.08))])
# The probe's noise in K, and the share of bad dips.
PROBE: Final = Trait("probe", _PROBES, softmax(-(np.log(_PROBES / (USUAL_PROBE_K, USUAL_BAD_SHARE)) ** 2) @ (1, 0.25)))
# A factor on the priors' standard deviations of the plant's own part.
SPREAD: Final = Trait("spread", np.array([[0.25], [1.0], [3.0]]), np.array([0.25, 0.6, 0.15]))
ODDS: Final = PROBE.parameters + SPREAD.parameters


def split(odds: Floats) -> tuple[Floats, Floats]:
    """Those of the probe, and those of the spread."""
    return odds[: len(PROBE.usual)], odds[len(PROBE.usual) :]
