"""Check the plants' updates of one round, and combine them into the next shared model.

There are two ways to combine updates:

- A weighted mean of the plants' values. The strategy "fedavg" weighs by the count of samples. The strategy
  "information" weighs a neural network by the information that each plant reports.
- One Gauss-Newton step on the sum of the plants' information matrices and gradients. The strategy "information" does
  this for physical parameters, and it converges on the fit to the pooled data.

A plant may be faulty or may lie. So its weight is capped, and the checks here find updates that must be left out.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Final

import numpy as np

from fedtwin_federation.settings import WEIGHT_CAP
from fedtwin_twins.contract import Arrays, Examples, Floats, Learnable, Round, Stage, Update
from fedtwin_twins.learning.least_squares import newton_step, parameter_array

_LARGEST_NUMBER: Final = 1e30  # Beyond this, sums overflow in single precision.
# A step may be this many times as long as the next longest, whose plant may have trained for a 25th of the steps.
MAX_STEP_RATIO: Final = 30.0
# How far the parameters must have moved, in variances of a plant's own fit, before its gradient is called reversed.
_MIN_MOVE_IF_OPPOSED: Final = 4.0  # Over a shorter move, a change of the gradient in the wrong direction can be noise.
_MIN_MOVE_IF_MIRRORED: Final = 0.25  # This is enough if the change is the exact opposite of the expected one.


def aggregate(shared: Arrays, updates: Sequence[Update], asked: Round, cap: float = WEIGHT_CAP) -> Arrays:
    """Return the shared arrays after combining the updates of one round.

    Arrays that the round is not about stay as they were. So do all of them if no update has any weight.
    """
    stage, (claimed, granted) = asked.stage, update_weights(updates, asked, cap)
    if not granted.sum():
        return shared
    if not uses_gradients(asked):
        means = {name: np.average([each.values[name] for each in updates], 0, granted) for name in updates[0].values}
        merged = shared | {name: np.asarray(mean, shared[name].dtype) for name, mean in means.items()}
        if stage.parameters:  # A mean of values on a bound may be rounded past it.
            merged[stage.name] = np.clip(merged[stage.name], *parameter_bounds(stage))
        return merged
    # The sums of the plants' Gauss-Newton terms equal those of the pooled data. The step adds the prior once.
    kept_share = np.divide(granted, claimed, out=np.zeros(len(updates)), where=claimed > 0)
    information = np.tensordot(kept_share, np.array([update.information for update in updates]), 1)
    gradient = kept_share @ np.array([update.gradient for update in updates])
    try:
        return shared | {stage.name: newton_step(stage.parameters, shared[stage.name], information, gradient)}
    except np.linalg.LinAlgError:  # Two plants that both claim absurd weights escape the cap.
        return shared


def fit_shared_part(learnable: Learnable, histories: Sequence[Examples]) -> Arrays:
    """Return the shared arrays after all rounds of a federation among these sets of examples.

    This is for a caller that holds all the examples itself, so it sends no messages and checks no update.
    """
    shared = learnable.start(0)
    for stage in learnable.stages:
        for asked in (Round(stage, number, "information", number) for number in range(stage.rounds)):
            shared = aggregate(
                shared, [learnable.update(shared, each, asked) for each in histories if len(each)], asked
            )
    return shared


def update_weights(updates: Sequence[Update], asked: Round, cap: float = WEIGHT_CAP) -> tuple[Floats, Floats]:
    """Return the weight that each update claims, and the weight that it is granted.

    No update is granted more than `cap` times the second largest claim. The weight of an information matrix is its
    trace in units of the priors' variances, and there the prior counts as one more plant for the cap.
    """
    prior_weight = 0.0
    if uses_gradients(asked):
        variance = parameter_array(asked.stage.parameters, "sd") ** 2
        claims = [max(float(np.diag(update.information) @ variance), 0.0) for update in updates]
        prior_weight = len(variance)  # In these units the prior weighs 1 for each parameter.
    else:
        claims = [update.samples if asked.strategy == "fedavg" else float(update.information) for update in updates]
    lighter_claims = sorted(claim for claim in claims if claim > 0)[:-1]
    limit = cap * max(lighter_claims[-1], prior_weight) if lighter_claims else np.inf
    return np.array(claims, float), np.minimum(claims, limit)


def update_fault(shared: Arrays, update: Update, asked: Round) -> str | None:
    """Return the reason why an update cannot be aggregated, or None if its shapes and numbers are valid."""
    stage = asked.stage
    if mismatch := array_mismatch(shared, update.values, [stage]):
        return mismatch
    parameter_count = len(stage.parameters) if uses_gradients(asked) else 0
    has_values = stage.name in update.values if stage.parameters else bool(update.values)
    if not parameter_count and not has_values:
        return "its arrays do not match the shared model"
    if update.information.shape != (
        (parameter_count, parameter_count) if parameter_count else ()
    ) or update.gradient.shape != (parameter_count,):
        return "its information has the wrong shape"
    if not all(map(_is_finite, (np.array(update.samples), update.information, update.gradient))):
        return "it holds numbers that are not finite"
    sd = parameter_array(stage.parameters, "sd") if parameter_count else np.ones(1)
    scaled = update.information * np.outer(sd, sd)
    # A matrix may miss symmetry, or have a slightly negative eigenvalue, through rounding. A single number may not.
    rounding = (1e-6 + 1e-9 * np.abs(scaled).max()) * bool(parameter_count)
    tolerance = 1e3 * rounding
    if np.abs(scaled - scaled.T).max() > tolerance:
        return "its information is not symmetric"
    if update.samples < 0 or np.linalg.eigvalsh(scaled).min() < -tolerance:
        return "its weight is negative"
    return None


def array_mismatch(model: Arrays, arrays: Arrays, stages: Sequence[Stage]) -> str | None:
    """Return the reason why `arrays` cannot replace the arrays of the same names in `model`, or None if they can.

    The coordinator checks a plant's update with this, and a plant checks the coordinator's shared model.
    """
    if any(
        name not in model or array.shape != model[name].shape or array.dtype.kind not in "fiu"
        for name, array in arrays.items()
    ):
        return "its arrays do not match the shared model"
    if not all(map(_is_finite, arrays.values())):
        return "it holds numbers that are not finite"
    for stage in (stage for stage in stages if stage.parameters and stage.name in arrays):
        if (arrays[stage.name] != np.clip(arrays[stage.name], *parameter_bounds(stage))).any():
            return "its parameters are outside their physical range"
    return None


def outlying_updates(shared: Arrays, updates: Mapping[str, Update], asked: Round) -> dict[str, str]:
    """Return, by plant, the reason why an update is too unlike the others to be combined with them.

    Every update must already have passed `update_fault`.
    """
    if not updates:
        return {}
    if uses_gradients(asked):
        # The cap holds a plant's weight, but a huge gradient would still drive every parameter to a bound.
        return _overlong_step({name: step_length(shared, sent, asked) for name, sent in updates.items()})
    ((usual_names, _),) = Counter(frozenset(update.values) for update in updates.values()).most_common(1)
    rejected = {
        name: "its arrays are not those that the others sent"
        for name in updates
        if {*updates[name].values} != usual_names
    }
    lengths = {name: step_length(shared, sent, asked) for name, sent in updates.items() if name not in rejected}
    return rejected | _overlong_step(lengths)


def step_length(shared: Arrays, update: Update, asked: Round) -> float:
    """Return how far this update alone would move the model, to compare it with those of other plants.

    A Gauss-Newton step is measured in standard deviations of the priors, and counts as at least 1. A mean of physical
    parameters is already held to their bounds, so it counts as 0.
    """
    if uses_gradients(asked):
        sd = parameter_array(asked.stage.parameters, "sd")
        own_step = _posterior_covariance(update.information, sd) @ (update.gradient * sd)
        return max(float(np.linalg.norm(own_step)), 1.0)
    if asked.stage.parameters:
        return 0.0
    return float(
        np.sqrt(sum(np.sum((array.astype(float) - shared[name]) ** 2) for name, array in update.values.items()))
    )


def _overlong_step(lengths: Mapping[str, float]) -> dict[str, str]:
    """Return the plant whose step is far longer than any other, with the reason, or an empty dictionary.

    It takes three plants to tell: of two, neither is the odd one out.
    """
    steps = sorted((length, name) for name, length in lengths.items())
    if len(steps) > 2 and steps[-1][0] > MAX_STEP_RATIO * steps[-2][0] > 0:
        return {steps[-1][1]: f"its step is over {MAX_STEP_RATIO:g} times as long as any other"}
    return {}


def gradient_is_reversed(stage: Stage, moved: Floats, before: Update, after: Update) -> bool:
    """Return whether a plant's gradient changed the wrong way between two rounds, in which the parameters `moved`.

    The plant's own information matrix predicts that its gradient changes by `information @ moved`. Real data never give
    the opposite change. So this finds updates with a reversed sign, without asking the plants to agree with each other.
    """
    information, sd = (before.information + after.information) / 2, parameter_array(stage.parameters, "sd")
    expected_change, actual_change = information @ moved, after.gradient - before.gradient
    covariance = _posterior_covariance(information, sd)

    def squared_length(gradient: Floats) -> float:
        scaled = gradient * sd
        return float(scaled @ covariance @ scaled)

    move_size = moved @ expected_change
    opposed = moved @ actual_change < -move_size / 4
    # If the actual change is the mirror image of the expected one, their sum is close to zero.
    mirrored = squared_length(expected_change + actual_change) < squared_length(expected_change) / 4
    return bool((opposed and move_size > _MIN_MOVE_IF_OPPOSED) or (mirrored and move_size > _MIN_MOVE_IF_MIRRORED))


def _posterior_covariance(information: Floats, sd: Floats) -> Floats:
    """Return the covariance of one plant's own fit together with the priors, in units of the priors' `sd`."""
    curvatures, axes = np.linalg.eigh(information * np.outer(sd, sd))
    return np.asarray(axes / (np.maximum(curvatures, 0) + 1) @ axes.T)


def uses_gradients(asked: Round) -> bool:
    """Return whether the round takes a Gauss-Newton step, rather than a mean of the plants' values."""
    return asked.strategy == "information" and bool(asked.stage.parameters)


def parameter_bounds(stage: Stage) -> tuple[Floats, Floats]:
    """Return the lowest and the highest values of the stage's parameters."""
    return parameter_array(stage.parameters, "low"), parameter_array(stage.parameters, "high")


def _is_finite(array: Floats) -> bool:
    return bool((np.abs(array.astype(float)) < _LARGEST_NUMBER).all())
