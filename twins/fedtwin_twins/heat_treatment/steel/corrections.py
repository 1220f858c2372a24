"""The learner of the steel twins: published physics, with corrections that are sums of parameters times features.

So the Jacobian needs one run of the physics for each correction, however many parameters there are.
"""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Final

import numpy as np

from fedtwin_twins.contract import Examples, Floats, Model, Parameter, Stage
from fedtwin_twins.learning import least_squares
from fedtwin_twins.learning.equation import EquationLearner
from fedtwin_twins.learning.intervals import calibrated
from fedtwin_twins.learning.least_squares import Problem

_STEP: Final = 1e-6
_SETTLED: Final = 0.05  # in standard deviations of the fit
_ROUNDS: Final = 12


@dataclass(frozen=True)
class Effect:
    """A parameter: what one feature adds to one correction."""

    correction: str
    feature: str
    sd: float
    prior: float = 0.0
    low: float = -np.inf
    high: float = np.inf
    shared: bool = True

    @property
    def name(self) -> str:
        return f"{self.correction}.{self.feature}"


def slopes(physics: Callable[[Floats], Floats], corrections: Floats) -> Floats:
    """Of each reading by each of its corrections."""
    nudged = [physics(corrections + each[:, None]) for each in _STEP * np.eye(len(corrections))]
    return np.asarray((nudged - physics(corrections)) / _STEP)


class EffectLearner(EquationLearner):
    """A subclass's `predict` scales its intervals by `Model.notes["width"]`."""

    unfitted_width: float  # of the priors' intervals, over those of a good fit

    def __init__(self, effects: tuple[Effect, ...], corrections: tuple[str, ...]) -> None:
        """`corrections` names the rows of the array that `physics` takes; it has a column for each reading."""
        self.parameters = tuple(Parameter(it.name, it.prior, it.sd, it.low, it.high, it.shared) for it in effects)
        self.priors = Model({"values": least_squares.column(self.parameters, "prior")}, {"width": self.unfitted_width})
        self._corrections = corrections
        self._features = list(dict.fromkeys(it.feature for it in effects))
        self._adds_to = np.array([self._corrections.index(it.correction) for it in effects])
        self._times = np.array([self._features.index(it.feature) for it in effects])

    @abstractmethod
    def features(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """On scales that are the same in every plant."""

    @abstractmethod
    def physics(self, examples: Examples) -> Callable[[Floats], Floats]:
        """From the corrections to the expected readings."""

    @abstractmethod
    def noise(self, examples: Examples) -> Floats:
        """The standard deviation by which each reading is weighed."""

    @abstractmethod
    def lessons(self, examples: Examples) -> Examples:
        """The rows to fit to, in the units of `physics`."""

    @property
    def stages(self) -> tuple[Stage, ...]:
        return (Stage("shared", _ROUNDS, super().stages[0].parameters),)

    def corrections(self, values: Floats, inputs: Mapping[str, Any]) -> Floats:
        return self._summed(values, self._table(inputs))

    def equation(self, values: Floats, examples: Examples, /) -> Floats:
        return self.physics(examples)(self.corrections(values, examples.inputs))

    def _table(self, inputs: Mapping[str, Any]) -> Floats:
        features, table = self.features(inputs), np.empty((len(self._features), np.asarray(inputs["C"]).size))
        for row, name in enumerate(self._features):
            table[row] = features[name]
        return table

    def _summed(self, values: Floats, table: Floats) -> Floats:
        weights = np.zeros((len(self._corrections), len(table)))
        weights[self._adds_to, self._times] = values
        return weights @ table

    def _problem(self, examples: Examples) -> Problem:
        examples = self.lessons(examples)
        table, physics = self._table(examples.inputs), self.physics(examples)

        def jacobian(values: Floats) -> Floats:
            return np.asarray(slopes(physics, self._summed(values, table))[self._adds_to] * table[self._times]).T

        def equation(values: Floats) -> Floats:
            return physics(self._summed(values, table))

        noise = self.noise(examples)
        return Problem(
            self.parameters, examples.measured, equation, noise, jacobian, noise_known=True, settled=_SETTLED
        )

    def _model(self, examples: Examples, shared: Floats | None) -> Model:
        if shared is None and not len(examples):
            return self.priors
        problem = self._problem(examples)
        if shared is not None:
            # A shop has few steels, and the federation sees only some of them. So its result is a prior, not fixed.
            means = iter(shared.tolist())
            priors = tuple(replace(each, prior=next(means)) if each.shared else each for each in self.parameters)
            problem = replace(problem, parameters=priors)
        found = least_squares.fit(problem)
        unfitted = Model({"values": found.values}, {"width": self.unfitted_width})
        fitted = self.predict(unfitted, examples)
        width = self.unfitted_width * calibrated(unfitted, examples.measured, fitted).widening
        # Errors on known steels flatter, so they may not narrow it much. The gate then calibrates it on unseen ones.
        return Model(unfitted.arrays, least_squares.notes(self.parameters, found) | {"width": max(width, 1.0)})
