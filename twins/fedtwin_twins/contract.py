"""What a twin is. Storage, evaluation, the gate and federation see nothing else of it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from fedtwin_twins.heats import Heats
from fedtwin_twins.plant import PlantDescription

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
Arrays = dict[str, NDArray[Any]]
Strategy = Literal["fedavg", "information"]


@dataclass(frozen=True)
class Quantity:
    """How the errors of one measured name are told and weighed."""

    tolerance: float  # an error this small does not matter to the shop
    unit: str


@dataclass(frozen=True)
class Examples:
    """Readings to predict, one a row, each with inputs that were known before it was taken."""

    group: NDArray[np.int64]  # the heat, steel or specimen, numbered in time order; never split
    unit: NDArray[np.object_]
    heat: NDArray[np.object_]
    time_ms: NDArray[np.int64]
    name: NDArray[np.object_]
    measured: Floats
    main: Mask  # False where a row asks for a reading again from fewer inputs: for fitting and `views` only
    inputs: Mapping[str, Any]  # dense or sparse arrays, a row per example
    views: Mapping[str, Mask] = field(default_factory=dict)  # further sets of rows to score apart
    baselines: Mapping[str, Floats] = field(default_factory=dict)  # trivial predictions to score beside
    labels: tuple[str, ...] = ()  # names of columns that differ from plant to plant, such as materials
    quantities: Mapping[str, Quantity] = field(default_factory=dict)  # by name, where several are measured

    def __len__(self) -> int:
        return len(self.group)

    @property
    def groups(self) -> NDArray[np.int64]:
        return np.unique(self.group)

    def of(self, groups: NDArray[np.int64]) -> "Examples":
        return self.take(np.isin(self.group, groups))

    def without(self, groups: NDArray[np.int64]) -> "Examples":
        return self.take(~np.isin(self.group, groups))

    def take(self, rows: Mask) -> "Examples":
        def cut(column: Any) -> Any:
            return {key: part[rows] for key, part in column.items()} if isinstance(column, Mapping) else column[rows]

        by_row = (f.name for f in fields(self) if f.name not in ("labels", "quantities"))
        return replace(self, **{name: cut(getattr(self, name)) for name in by_row})


@dataclass(frozen=True)
class Model:
    """A fitted model as plain data: the arrays are stored as safetensors, the notes as JSON."""

    arrays: Arrays
    notes: dict[str, Any] = field(default_factory=dict)
    widening: float = 1.0  # of the twin's own interval, calibrated on heats that the fit did not see
    # Never stored: by name, the models in use of the twins in this one's `consults`, for its advice.
    consulted: Mapping[str, "Model"] = field(default_factory=dict)


@dataclass(frozen=True)
class Prediction:
    """The expected readings, with a 90 % interval for each."""

    value: Floats
    low: Floats
    high: Floats


@dataclass(frozen=True)
class Parameter:
    """A physical parameter with a Gaussian prior and hard bounds."""

    name: str
    prior: float
    sd: float
    low: float = -np.inf
    high: float = np.inf
    shared: bool = False


@dataclass(frozen=True)
class FittedParameter:
    """A twin that keeps a list of these, as dicts, in `Model.notes["parameters"]` has them reported by `fit`."""

    name: str
    value: float
    sd: float
    prior: float
    shared: bool
    identified: bool  # or else the data left it about as uncertain as its prior
    on_bound: bool


@dataclass(frozen=True)
class Stage:
    """Some rounds of a federation. With `parameters` it is least squares, and its array bears the stage's name."""

    name: str
    rounds: int
    parameters: tuple[Parameter, ...] = ()


@dataclass(frozen=True)
class Round:
    """What the coordinator asks of every plant."""

    stage: Stage
    number: int  # from 0, within the stage
    strategy: Strategy
    seed: int


@dataclass(frozen=True)
class Update:
    """All that leaves a plant in one round."""

    values: Arrays
    samples: float
    information: Floats  # a number, or for least squares the Gauss-Newton matrix of the shared parameters
    gradient: Floats = field(default_factory=lambda: np.zeros(0))  # least squares: of the loss, at `values`


class Learnable(Protocol):
    """A model that can be fitted, judged, stored and federated."""

    @property
    def name(self) -> str: ...

    @property
    def version(self) -> int:
        """Rises when stored models no longer fit the code. Plants federate only on the same version."""

    @property
    def tolerance(self) -> float:
        """An error this small does not matter to the shop. Scores give the share of readings within it."""

    @property
    def error_unit(self) -> str: ...

    @property
    def stages(self) -> tuple[Stage, ...]: ...

    def start(self, seed: int) -> Arrays:
        """The shared part before any data."""

    def fit(self, examples: Examples, seed: int) -> Model:
        """The model of one plant alone. Without examples, the published priors."""

    def update(self, shared: Arrays, examples: Examples, asked: Round) -> Update:
        """One plant's answer to one round."""

    def adapt(self, shared: Arrays, examples: Examples, seed: int) -> Model:
        """The shared part with this plant's local part fitted to it. There may be no examples."""

    def predict(self, model: Model, examples: Examples, /) -> Prediction: ...

    def faults(self, model: Model, examples: Examples, /) -> list[str]:
        """The ways in which the model's responses are physically wrong. The gate refuses a model with any."""


class Twin(Learnable, Protocol):
    """A learnable model of a process, fed by events.

    It may also have `heats_before`, a count of the unit's previous heats that a prediction depends on, and `fed_by`,
    the process that its steel comes from. `Heats.earlier` and `Heats.upstream` then hold these.
    """

    @property
    def process(self) -> str:
        """It serves the units with this `process` in plant.toml."""

    @property
    def longest_gap_ms(self) -> int:
        """After this much silence, the same number is a new heat."""

    def prepare(self, heats: Heats, plant: PlantDescription) -> Examples: ...

    def advise(self, model: Model, heat: Heats, plant: PlantDescription, as_of_ms: int, /) -> Any:
        """What to do next on one heat: a dataclass of plain values, with a `headline`."""

    def follow(self, model: Model, heat: Heats, plant: PlantDescription, as_of_ms: int, /) -> Any:
        """The state of one heat, for its page: a dataclass of plain values."""
