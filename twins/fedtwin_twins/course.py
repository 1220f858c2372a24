"""What a plug-in's `follow` returns to have it plotted."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Curve:
    """A calculated quantity with its 90 % interval."""

    time_ms: list[int] = field(default_factory=list)
    value: list[float] = field(default_factory=list)
    low: list[float] = field(default_factory=list)
    high: list[float] = field(default_factory=list)


@dataclass(frozen=True)
class Course:
    label: str  # of the axis, with the unit
    past: Curve = Curve()
    ahead: Curve = Curve()  # if the advice is followed
    readings_ms: list[int] = field(default_factory=list)
    readings: list[float] = field(default_factory=list)
    limits: list[float] = field(default_factory=list)
