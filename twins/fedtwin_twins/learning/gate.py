"""The gate: a model replaces another only if it does better, heat by heat, on heats that neither was fitted to."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Final

import numpy as np
from numpy.typing import NDArray

from fedtwin_twins.contract import Examples, Floats, Learnable, Model, Prediction
from fedtwin_twins.heats import Indices
from fedtwin_twins.learning.intervals import calibrated

_JUDGED_SHARE: Final = 0.2
_JUDGED_IF_SMALL: Final = 40  # fewer heats cannot show a gain, so a small plant cross-validates over this many
_MOST_JUDGED: Final = 1000
FEWEST_JUDGED: Final = 5


@dataclass(frozen=True)
class HeatErrors:
    """A model's absolute errors, summed over the readings of each heat.

    Where several quantities are measured, an error of one's tolerance counts as much as the learnable's tolerance.
    """

    group: Indices
    total: Floats
    readings: Floats

    @property
    def mae(self) -> float | None:
        return float(self.total.sum() / self.readings.sum()) if len(self.group) else None


@dataclass(frozen=True)
class Candidate:
    """A way of fitting, tried on the judged heats."""

    fit: Callable[[Examples], Model]
    errors: HeatErrors
    measured: Floats
    unseen: Prediction
    names: NDArray[np.object_]

    def finish(self, examples: Examples) -> Model:
        """Fit on all heats, the judged ones too, and take the interval's width from the trial."""
        return calibrated(self.fit(examples), self.measured, self.unseen, self.names if examples.quantities else None)


@dataclass(frozen=True)
class Verdict:
    adopted: bool
    reason: str


def folds(examples: Examples, eligible: Indices | None = None, most_share: float = 1.0) -> list[Indices]:
    """The newest `eligible` heats, to be judged a fold at a time by a fit on all the others."""
    groups = examples.groups
    eligible = groups if eligible is None else eligible
    fold_size = max(round(_JUDGED_SHARE * len(groups)), 1)
    count = min(max(fold_size, _JUDGED_IF_SMALL), _MOST_JUDGED, int(most_share * len(groups)), len(eligible))
    # Where all the new heats are judged, a single fold would leave the challenger nothing new to learn from.
    parts = max(-(-count // fold_size), 2 if count == len(eligible) else 1)
    return np.array_split(eligible[len(eligible) - count :], min(parts, count)) if count else []


def judged(parts: list[Indices]) -> Indices:
    return np.concatenate([np.zeros(0, np.int64), *parts])


def try_out(
    learnable: Learnable, fit: Callable[[Examples], Model], examples: Examples, parts: list[Indices]
) -> Candidate:
    main = examples.take(examples.main)
    group, measured, found = [judged([])], [np.zeros(0)], [np.zeros((3, 0))]
    names = [main.name[:0]]
    for part in parts:
        held = main.of(part)
        prediction = learnable.predict(fit(examples.without(part)), held)
        group.append(held.group)
        measured.append(held.measured)
        names.append(held.name)
        found.append(np.array([prediction.value, prediction.low, prediction.high]))
    unseen, readings = Prediction(*np.hstack(found)), np.concatenate(measured)
    errors = (readings - unseen.value) * _weights(learnable, examples, np.concatenate(names))
    return Candidate(fit, _by_heat(np.concatenate(group), errors), readings, unseen, np.concatenate(names))


def errors_of(learnable: Learnable, model: Model, examples: Examples) -> HeatErrors:
    main = examples.take(examples.main)
    return errors_in(learnable, main, learnable.predict(model, main))


def errors_in(learnable: Learnable, examples: Examples, prediction: Prediction) -> HeatErrors:
    errors = examples.measured - prediction.value
    return _by_heat(examples.group, errors * _weights(learnable, examples, examples.name))


def gain(challenger: HeatErrors, rival: HeatErrors) -> tuple[float, float] | None:
    """By how much the challenger lowers the MAE on the heats that both were judged on, and the standard error."""
    _, ours, theirs = np.intersect1d(challenger.group, rival.group, return_indices=True)
    if not len(ours):
        return None
    saved, readings = rival.total[theirs] - challenger.total[ours], challenger.readings[ours]
    mean = saved.sum() / readings.sum()
    if len(ours) < FEWEST_JUDGED:
        return float(mean), np.inf
    # Readings of one heat err together, so the heat is the sample.
    return float(mean), float(np.std(saved - mean * readings, ddof=1) * np.sqrt(len(ours)) / readings.sum())


def decide(
    challenger: HeatErrors, rivals: Mapping[str, HeatErrors], faults: list[str], unproven: Collection[str] = ()
) -> Verdict:
    """Adopt on a gain above one standard error over every rival, if the physical responses are right.

    An `unproven` rival has no more evidence behind it than the challenger, and any gain over it is enough. The loss to
    expect from that is 0.17 standard errors at worst, while a margin would turn away most real gains of a small plant.
    """
    if faults:
        return Verdict(False, "; ".join(faults))
    margins = []
    for name, rival in rivals.items():
        mean, error = gain(challenger, rival) or (None, np.inf)
        if np.isinf(error) and name not in unproven:
            return Verdict(False, f"too few new heats to compare with {name}")
        if mean is None:
            continue
        margin = f"{mean:.2f}{f' ± {error:.2f}' if np.isfinite(error) else ''} over {name}"
        if not mean > (0 if name in unproven else error):
            return Verdict(False, f"no clear gain: {margin}")
        margins.append(margin)
    return Verdict(True, f"gains {', '.join(margins)}" if margins else "no heats of its own to judge by")


def _weights(learnable: Learnable, examples: Examples, names: NDArray[np.object_]) -> Floats:
    weights = np.ones(len(names))
    for name, quantity in examples.quantities.items():
        weights[names == name] = learnable.tolerance / quantity.tolerance
    return weights


def _by_heat(group: Indices, errors: Floats) -> HeatErrors:
    groups, index = np.unique(group, return_inverse=True)
    return HeatErrors(groups, np.bincount(index, np.abs(errors)).astype(float), np.bincount(index).astype(float))
