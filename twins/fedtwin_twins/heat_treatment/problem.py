"""What a twin offers to the optimiser: what can be set, what comes out, and what to plot."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol, runtime_checkable

from fedtwin_twins.contract import Floats, Model, Prediction
from fedtwin_twins.plant import Section

Span = tuple[float, float]
Range = tuple[float | None, float | None]  # None leaves that side open
Outcome = Mapping[str, Prediction | Floats]  # plain numbers for what is not uncertain, such as the time taken


@dataclass(frozen=True)
class Variable:
    """Something that the operator sets."""

    name: str
    unit: str
    low: float  # no schedule leaves `low` to `high`, whatever the user asks
    high: float
    step: float  # the furnace is set in multiples of this
    usual: tuple[float, float] | None = None  # searched unless the user gives limits; by default `low` to `high`
    known: tuple[float, float] | None = None  # what the model rests on; a value outside is flagged
    log: bool = False  # searched on a logarithmic scale, as times should be; `low` must not be negative
    why: str = ""  # the reason for the bounds, told to a user who asks for more
    held_back: str = ""  # why `usual` stops short of `high`, told unless the user gives an upper limit


@dataclass(frozen=True)
class Goal:
    """An output, or a variable, to make least or most."""

    name: str
    most: bool = False


@dataclass(frozen=True)
class Curve:
    """A line to plot. Curves with the same `x_label` and `y_label` share a panel."""

    name: str
    x_label: str
    y_label: str
    x: list[float]
    y: list[float]
    low: list[float] | None = None  # the 90 % interval
    high: list[float] | None = None


@dataclass(frozen=True)
class Problem:
    """One part in one process."""

    variables: tuple[Variable, ...]
    outputs: Mapping[str, str]  # the unit of each
    evaluate: Callable[[Mapping[str, Floats]], Outcome]  # many schedules at once: an array for each variable
    goal: Goal
    trade_off: Goal | None = None  # the second axis of the Pareto front
    specification: Mapping[str, Range] = field(default_factory=dict)  # used unless the user gives one
    required: Mapping[str, Range] = field(default_factory=dict)  # holds whatever the user gives
    besides: tuple[str, ...] = ("time_h", "energy_kwh")  # a limit on these does not count as giving a specification
    curves: Callable[[Mapping[str, float]], list[Curve]] = lambda _: []
    cautions: Callable[[Mapping[str, float]], list[str]] = lambda _: []  # such as a steel outside the model's range
    extras: Callable[[Mapping[str, float]], dict[str, Any]] = lambda _: {}  # further plain data on one schedule
    tried: Mapping[str, Floats] | None = None  # the trials that a surrogate rests on; the next ones are then proposed
    placed: Callable[[Mapping[str, Range]], tuple[Variable, ...]] | None = None  # where bounds depend on what is given
    doubted: tuple[str, ...] = ()  # outputs that it cannot predict between the trials, so only those are candidates


@runtime_checkable
class Optimisable(Protocol):
    """A twin that `optimise` serves. A method `usual_part(model, told)` may give the plant's defaults of `part`."""

    @property
    def part(self) -> type[Section]:
        """What the user tells of the part and the furnace. Forms and help are made from its fields."""

    def problem(self, model: Model, part: Any, /) -> Problem: ...
