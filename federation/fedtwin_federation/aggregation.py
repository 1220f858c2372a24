"""From the plants' updates to the next shared model, whatever one of them holds."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Final

import numpy as np

from fedtwin_federation.settings import WEIGHT_CAP
from fedtwin_twins.contract import Arrays, Examples, Floats, Learnable, Round, Stage, Update
from fedtwin_twins.learning.least_squares import column, newton_step

_LARGEST: Final = 1e30  # beyond it, sums overflow in single precision
_LONGEST_STEP: Final = 30.0  # against any other plant's, which may have trained for a 25th of the steps
_TELLING_MOVE: Final = 4.0  # in variances of a plant's own fit: the gradient's change over less can be noise
_MIRRORED_MOVE: Final = 0.25  # enough where that change is the very opposite of the expected one, which noise is not


def aggregate(shared: Arrays, updates: Sequence[Update], asked: Round, cap: float = WEIGHT_CAP) -> Arrays:
    """The shared arrays after a round. Those that the round is not about stay as they were."""
    stage, (claimed, granted) = asked.stage, weights(updates, asked, cap)
    if not granted.sum():
        return shared
    if not _by_gradient(asked):
        means = {name: np.average([it.values[name] for it in updates], 0, granted) for name in updates[0].values}
        merged = shared | {name: np.asarray(mean, shared[name].dtype) for name, mean in means.items()}
        if stage.parameters:  # A mean of values on a bound may be rounded past it.
            merged[stage.name] = np.clip(merged[stage.name], *_bounds(stage))
        return merged
    # Sums of Gauss-Newton terms are those of the pooled data, and the prior is added once.
    kept = np.divide(granted, claimed, out=np.zeros(len(updates)), where=claimed > 0)
    information = np.tensordot(kept, np.array([update.information for update in updates]), 1)
    gradient = kept @ np.array([update.gradient for update in updates])
    try:
        return shared | {stage.name: newton_step(stage.parameters, shared[stage.name], information, gradient)}
    except np.linalg.LinAlgError:  # Two plants that both claim absurd weights escape the cap.
        return shared


def shared_by(learnable: Learnable, histories: Sequence[Examples]) -> Arrays:
    """The shared part after all rounds, for one who holds the histories and so checks no update."""
    shared = learnable.start(0)
    for stage in learnable.stages:
        for asked in (Round(stage, number, "information", number) for number in range(stage.rounds)):
            shared = aggregate(
                shared, [learnable.update(shared, each, asked) for each in histories if len(each)], asked
            )
    return shared


def weights(updates: Sequence[Update], asked: Round, cap: float = WEIGHT_CAP) -> tuple[Floats, Floats]:
    """The weight that each update claims, and that which it gets."""
    least = 0.0
    if _by_gradient(asked):
        variance = column(asked.stage.parameters, "sd") ** 2
        claims, least = [max(float(np.diag(it.information) @ variance), 0.0) for it in updates], len(variance)  # prior
    else:
        claims = [it.samples if asked.strategy == "fedavg" else float(it.information) for it in updates]
    rivals = sorted(claim for claim in claims if claim > 0)[:-1]
    return np.array(claims, float), np.minimum(claims, cap * max(rivals[-1], least) if rivals else np.inf)


def fault(shared: Arrays, update: Update, asked: Round) -> str | None:
    """Why an update cannot be aggregated, if it cannot."""
    stage = asked.stage
    if why := misfit(shared, update.values, [stage]):
        return why
    size = len(stage.parameters) if _by_gradient(asked) else 0
    if not size and not (stage.name in update.values if stage.parameters else update.values):
        return "its arrays do not match the shared model"
    if update.information.shape != ((size, size) if size else ()) or update.gradient.shape != (size,):
        return "its information has the wrong shape"
    if not all(map(_finite, (np.array(update.samples), update.information, update.gradient))):
        return "it holds numbers that are not finite"
    sd = column(stage.parameters, "sd") if size else np.ones(1)
    scaled = update.information * np.outer(sd, sd)
    rounding = (1e-6 + 1e-9 * np.abs(scaled).max()) * bool(size)
    if np.abs(scaled - scaled.T).max() > 1e3 * rounding:
        return "its information is not symmetric"
    if update.samples < 0 or np.linalg.eigvalsh(scaled).min() < -1e3 * rounding:
        return "its weight is negative"
    return None


def misfit(model: Arrays, arrays: Arrays, stages: Sequence[Stage]) -> str | None:
    """Why these arrays, from a plant or from a coordinator, cannot stand for those of the same names in `model`."""
    if any(
        name not in model or it.shape != model[name].shape or it.dtype.kind not in "fiu" for name, it in arrays.items()
    ):
        return "its arrays do not match the shared model"
    if not all(map(_finite, arrays.values())):
        return "it holds numbers that are not finite"
    for stage in (stage for stage in stages if stage.parameters and stage.name in arrays):
        if (arrays[stage.name] != np.clip(arrays[stage.name], *_bounds(stage))).any():
            return "its parameters are outside their physical range"
    return None


def outliers(shared: Arrays, updates: Mapping[str, Update], asked: Round) -> dict[str, str]:
    """Those updates, each without a fault, that cannot go with the others."""
    if not updates:
        return {}
    if _by_gradient(asked):
        # The cap holds a plant's weight, but a huge gradient would still drive every parameter to a bound.
        sd = column(asked.stage.parameters, "sd")
        own = {name: _damped(it.information, sd) @ (it.gradient * sd) for name, it in updates.items()}
        return _overlong({name: max(float(np.linalg.norm(step)), 1.0) for name, step in own.items()})
    ((usual, _),) = Counter(frozenset(update.values) for update in updates.values()).most_common(1)
    found = {
        name: "its arrays are not those that the others sent" for name in updates if {*updates[name].values} != usual
    }
    lengths = {
        name: float(np.sqrt(sum(np.sum((it.values[key].astype(float) - shared[key]) ** 2) for key in usual)))
        for name, it in updates.items()
        if name not in found
    }
    return found if asked.stage.parameters else found | _overlong(lengths)  # Parameters have their bounds.


def _overlong(lengths: Mapping[str, float]) -> dict[str, str]:
    """Of two plants, neither is the odd one."""
    steps = sorted((length, name) for name, length in lengths.items())
    if len(steps) > 2 and steps[-1][0] > _LONGEST_STEP * steps[-2][0] > 0:
        return {steps[-1][1]: f"its step is over {_LONGEST_STEP:g} times as long as any other"}
    return {}


def reverses(stage: Stage, moved: Floats, before: Update, after: Update) -> bool:
    """Whether a plant's gradient changed against its own curvature while the parameters `moved`.

    Real data never do that, so this finds reversed updates without asking the plants to agree with each other.
    """
    information, sd = (before.information + after.information) / 2, column(stage.parameters, "sd")
    expected, change, damped = information @ moved, after.gradient - before.gradient, _damped(information, sd)
    size, left = (it @ damped @ it for it in (expected * sd, (expected + change) * sd))
    against = moved @ expected > _TELLING_MOVE and moved @ change < -moved @ expected / 4
    return bool(against or (moved @ expected > _MIRRORED_MOVE and left < size / 4))


def _damped(information: Floats, sd: Floats) -> Floats:
    """The covariance of one plant's own fit with the priors, in units of their `sd`."""
    curvatures, axes = np.linalg.eigh(information * np.outer(sd, sd))
    return np.asarray(axes / (np.maximum(curvatures, 0) + 1) @ axes.T)


def _by_gradient(asked: Round) -> bool:
    return asked.strategy == "information" and bool(asked.stage.parameters)


def _bounds(stage: Stage) -> tuple[Floats, Floats]:
    return column(stage.parameters, "low"), column(stage.parameters, "high")


def _finite(array: Floats) -> bool:
    return bool((np.abs(array.astype(float)) < _LARGEST).all())
