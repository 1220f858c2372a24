"""A `Learnable` from one equation and its parameters."""

from abc import ABC, abstractmethod

import numpy as np

from fedtwin_twins.contract import Arrays, Examples, Floats, Model, Parameter, Prediction, Round, Stage, Update
from fedtwin_twins.learning import least_squares
from fedtwin_twins.learning.intervals import NORMAL_HALF_WIDTH_SD, interval, needed_factor
from fedtwin_twins.learning.least_squares import Problem


class EquationLearner(ABC):
    """Fits by robust least squares, and federates the parameters that are marked as shared."""

    name: str
    version = 1
    tolerance: float
    error_unit: str
    parameters: tuple[Parameter, ...]
    noise_floor: float  # the standard deviation of a reading, at best

    @abstractmethod
    def equation(self, values: Floats, examples: Examples, /) -> Floats:
        """The expected readings, for these values of `parameters`."""

    @property
    def stages(self) -> tuple[Stage, ...]:
        return (Stage("shared", 6, tuple(parameter for parameter in self.parameters if parameter.shared)),)

    def start(self, seed: int) -> Arrays:
        return {"shared": least_squares.column(self.stages[0].parameters, "prior")}

    def fit(self, examples: Examples, seed: int) -> Model:
        return self._model(examples, None)

    def update(self, shared: Arrays, examples: Examples, asked: Round) -> Update:
        return least_squares.update(self._problem(examples), shared["shared"], asked)

    def adapt(self, shared: Arrays, examples: Examples, seed: int) -> Model:
        return self._model(examples, shared["shared"])

    def predict(self, model: Model, examples: Examples, /) -> Prediction:
        value = self.equation(model.arrays["values"], examples)
        return interval(value, np.full(len(examples), model.notes["half_width"]), model)

    def half_width(self, model: Model) -> float:
        """Of the 90 % interval."""
        return float(model.widening * model.notes["half_width"])

    def faults(self, model: Model, examples: Examples, /) -> list[str]:
        """None by default: the parameters' bounds keep the responses physical."""
        return []

    def _problem(self, examples: Examples) -> Problem:
        return Problem(self.parameters, examples.measured, lambda at: self.equation(at, examples), self.noise_floor)

    def _model(self, examples: Examples, shared: Floats | None) -> Model:
        found = least_squares.fit(self._problem(examples), shared)
        values = found.values
        # Until there are errors to go by, the priors' own error comes on top of the readings'.
        half_width = 3 * NORMAL_HALF_WIDTH_SD * self.noise_floor
        errors = examples.measured - self.equation(values, examples)
        half_width *= needed_factor(errors, np.full(len(errors), half_width))
        return Model({"values": values}, {"half_width": half_width} | least_squares.notes(self.parameters, found))
