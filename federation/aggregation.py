"""From the plants' updates to the next shared model."""

from collections.abc import Sequence

import numpy as np

from twins.contract import Arrays, Round, Update
from twins.learning.least_squares import newton_step


def aggregate(shared: Arrays, updates: Sequence[Update], asked: Round) -> Arrays:
    """The shared arrays after a round. Those that the round is not about stay as they were."""
    stage = asked.stage
    if not updates:
        return shared
    if asked.strategy == "fedavg":
        return shared | weighted_mean(shared, updates, [update.samples for update in updates])
    if not stage.parameters:
        return shared | weighted_mean(shared, updates, [float(update.information) for update in updates])
    # Sums of Gauss-Newton terms are those of the pooled data, and the prior is added once.
    information = np.sum([update.information for update in updates], axis=0)
    gradient = np.sum([update.gradient for update in updates], axis=0)
    return shared | {stage.name: newton_step(stage.parameters, shared[stage.name], information, gradient)}


def weighted_mean(shared: Arrays, updates: Sequence[Update], weights: Sequence[float]) -> Arrays:
    if not sum(weights):
        return {}
    return {
        name: np.average([update.values[name] for update in updates], axis=0, weights=weights).astype(
            shared[name].dtype
        )
        for name in updates[0].values
    }


def fault(shared: Arrays, update: Update, asked: Round) -> str | None:
    """Why an update cannot be aggregated, if it cannot."""
    if any(name not in shared or array.shape != shared[name].shape for name, array in update.values.items()):
        return "its arrays do not match the shared model"
    size = len(asked.stage.parameters) if asked.strategy == "information" else 0
    if update.information.shape != ((size, size) if size else ()) or update.gradient.shape != (size,):
        return "its information has the wrong shape"
    numbers = [*update.values.values(), np.array(update.samples), update.information, update.gradient]
    if not all(np.isfinite(array).all() for array in numbers):
        return "it holds numbers that are not finite"
    if update.samples < 0 or (np.diag(np.atleast_2d(update.information)) < -1e-9).any():
        return "its weight is negative"
    return None
