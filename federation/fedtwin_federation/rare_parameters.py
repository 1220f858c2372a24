"""Keep a parameter out of a masked sum if only one or two heats, in all plants together, say anything about it.

Where a single heat used a class of material, that row of the summed matrix would be that heat's own inputs.
"""

from contextlib import suppress
from dataclasses import replace
from typing import Final

import numpy as np

from fedtwin_federation.aggregation import uses_gradients
from fedtwin_federation.plant_client import PlantRound
from fedtwin_twins.contract import Examples, Floats, Mask, Update
from fedtwin_twins.errors import NotConvergedError

MIN_HEATS_FOR_A_PARAMETER: Final = 3


def heats_by_parameter(asked: PlantRound, examples: Examples) -> Floats:
    """Return, for each parameter of the stage, at least how many heats bear on it, counting up to three.

    An update does not show single heats. So the heats are dealt into three piles, and those piles are counted whose own
    Gauss-Newton matrix has any information on the parameter.
    """
    counts = np.zeros(len(asked.round.stage.parameters))
    for_matrix = replace(asked, round=replace(asked.round, strategy="information"))
    for first in range(min(MIN_HEATS_FOR_A_PARAMETER, len(examples.groups)) if counts.size else 0):
        with suppress(NotConvergedError):  # A pile that cannot be fitted is not counted.
            pile = examples.of(examples.groups[first::MIN_HEATS_FOR_A_PARAMETER])
            counts += np.diag(for_matrix.update(pile).information) != 0
    return counts


def without_parameters(update: Update, left_out: Mask, asked: PlantRound) -> Update:
    """Return the update as if its data said nothing about the parameters that are `left_out`."""
    if not left_out.any():
        return update
    if uses_gradients(asked.round):
        kept = ~left_out
        return replace(update, information=update.information * np.outer(kept, kept), gradient=update.gradient * kept)
    name = asked.round.stage.name
    return replace(update, values=update.values | {name: np.where(left_out, asked.shared[name], update.values[name])})
