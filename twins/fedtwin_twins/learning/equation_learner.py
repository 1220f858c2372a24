"""The base class that turns one equation and its parameters into a model that can be fitted and federated."""

from abc import ABC, abstractmethod

import numpy as np

from fedtwin_twins.contract import Arrays, Examples, Floats, Model, Parameter, Prediction, Round, Stage, Update
from fedtwin_twins.learning import least_squares
from fedtwin_twins.learning.least_squares import LeastSquaresProblem
from fedtwin_twins.learning.prediction_intervals import NORMAL_HALF_WIDTH_SD, calibration_factor, interval

_FEDERATION_ROUNDS = 6
_UNFITTED_NOISE_FACTOR = 3  # Until there are errors to go by, the priors' own error comes on top of the readings'.


class EquationLearner(ABC):
    """A base class for a model that consists of one equation with a few physical parameters.

    A subclass sets the attributes below and writes `equation`. It then has a fit by robust least squares, 90 %
    intervals, and federation of the parameters that are marked as shared. To be a twin, it also needs `process`,
    `longest_gap_ms`, `prepare`, `advise` and `follow`.

    Attributes
    ----------
    name : str
        The name under which the model is stored and federated.
    version : int
        Raise it when stored models do not fit the code any more. The default is 1.
    tolerance : float
        An error this small does not matter to the shop. It is in `error_unit`.
    error_unit : str
        The unit in which errors are reported, such as `"K"`.
    parameters : tuple of Parameter
        The equation's parameters, each with its prior and bounds.
    noise_floor : float
        The standard deviation of a reading at best, in `error_unit`.

    Examples
    --------
    Fit the cooling rate to twenty baths that each lost 1.5 K a minute.

    >>> import numpy as np
    >>> class Cooling(fedtwin.EquationLearner):
    ...     name, tolerance, error_unit, noise_floor = "cooling", 5.0, "K", 2.0
    ...     parameters = (fedtwin.Parameter("loss_k_per_min", prior=1.0, sd=0.5, low=0.0, shared=True),)
    ...
    ...     def equation(self, values, examples):
    ...         return 1600.0 - values[0] * examples.inputs["minutes"]
    >>> heats = np.arange(20)
    >>> minutes = 10.0 + heats
    >>> examples = fedtwin.Examples(
    ...     group=heats,
    ...     unit=np.full(20, "LF1", object),
    ...     heat=heats.astype(str).astype(object),
    ...     time_ms=heats * 3_600_000,
    ...     name=np.full(20, "temperature_c", object),
    ...     measured=1600.0 - 1.5 * minutes,
    ...     main=np.ones(20, bool),
    ...     inputs={"minutes": minutes},
    ... )
    >>> model = Cooling().fit(examples, seed=0)
    >>> model.arrays["values"].round(2)
    array([1.5])
    >>> Cooling().predict(model, examples).value[:3].round(1)
    array([1585. , 1583.5, 1582. ])
    """

    name: str
    version = 1
    tolerance: float
    error_unit: str
    parameters: tuple[Parameter, ...]
    noise_floor: float  # the standard deviation of a reading, at best

    @abstractmethod
    def equation(self, values: Floats, examples: Examples, /) -> Floats:
        """Return the expected reading of each example, for these values of `parameters` in their order."""

    @property
    def stages(self) -> tuple[Stage, ...]:
        """The stages of a federation. There is one, which fits the shared parameters by least squares."""
        return (
            Stage("shared", _FEDERATION_ROUNDS, tuple(parameter for parameter in self.parameters if parameter.shared)),
        )

    def start(self, seed: int) -> Arrays:
        """Return the priors of the shared parameters, from which a federation starts."""
        return {"shared": least_squares.parameter_array(self.stages[0].parameters, "prior")}

    def fit(self, examples: Examples, seed: int) -> Model:
        """Fit all parameters to one plant's examples. Without examples, return the priors."""
        return self._model(examples, None)

    def update(self, shared: Arrays, examples: Examples, asked: Round) -> Update:
        """Return this plant's answer to one round of a federation, given the present shared values."""
        return least_squares.update(self._problem(examples), shared["shared"], asked)

    def adapt(self, shared: Arrays, examples: Examples, seed: int) -> Model:
        """Keep the federation's shared values, and fit the other parameters to this plant's examples."""
        return self._model(examples, shared["shared"])

    def predict(self, model: Model, examples: Examples, /) -> Prediction:
        """Return the expected readings with their 90 % intervals, which all have the same width."""
        value = self.equation(model.arrays["values"], examples)
        return interval(value, np.full(len(examples), model.notes["half_width"]), model)

    def half_width(self, model: Model) -> float:
        """Return the half-width of the model's 90 % interval, in `error_unit`."""
        return float(model.widening * model.notes["half_width"])

    def faults(self, model: Model, examples: Examples, /) -> list[str]:
        """Return a sentence for each way in which the model responds unphysically.

        By default there is none, since the parameters' bounds keep the responses physical.
        """
        return []

    def _problem(self, examples: Examples) -> LeastSquaresProblem:
        return LeastSquaresProblem(
            self.parameters, examples.measured, lambda at: self.equation(at, examples), self.noise_floor
        )

    def _model(self, examples: Examples, shared: Floats | None) -> Model:
        """Fit the parameters, apart from any `shared` values that are given, and size the interval."""
        fitted = least_squares.fit(self._problem(examples), shared)
        values = fitted.values
        half_width = _UNFITTED_NOISE_FACTOR * NORMAL_HALF_WIDTH_SD * self.noise_floor
        errors = examples.measured - self.equation(values, examples)
        half_width *= calibration_factor(errors, np.full(len(errors), half_width))
        return Model(
            {"values": values}, {"half_width": half_width} | least_squares.parameter_notes(self.parameters, fitted)
        )
