"""The data that a plug-in twin's `follow` returns in order to have a plot on its live page."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Curve:
    """A calculated quantity over time, with its 90 % interval. It is a part of a `Course`.

    All four lists have the same length.

    Attributes
    ----------
    time_ms : list of int
        The time of each point, in milliseconds since 1970, UTC.
    value : list of float
        The expected value at each time.
    low : list of float
        The lower end of the interval at each time.
    high : list of float
        The upper end of the interval at each time.

    Examples
    --------
    >>> curve = fedtwin.Curve([0, 600_000], value=[1560.0, 1552.0], low=[1557.0, 1546.0], high=[1563.0, 1558.0])
    >>> [high - low for low, high in zip(curve.low, curve.high)]
    [6.0, 12.0]
    """

    time_ms: list[int] = field(default_factory=list)
    value: list[float] = field(default_factory=list)
    low: list[float] = field(default_factory=list)
    high: list[float] = field(default_factory=list)


@dataclass(frozen=True)
class Course:
    """The course of one quantity during a heat: its past, its forecast, its readings and its limits.

    If a twin's `follow` returns this, the live page plots it.

    Attributes
    ----------
    label : str
        The label of the vertical axis, with the unit.
    past : Curve
        The calculated values until now.
    ahead : Curve
        The forecast from now on, if the advice is followed.
    readings_ms : list of int
        The time of each reading, in milliseconds since 1970, UTC.
    readings : list of float
        The value of each reading.
    limits : list of float
        Values to mark across the plot, such as the lowest temperature for casting.

    Examples
    --------
    >>> past = fedtwin.Curve([0, 600_000], value=[1560.0, 1552.0], low=[1557.0, 1546.0], high=[1563.0, 1558.0])
    >>> course = fedtwin.Course("Temperature, °C", past, readings_ms=[0], readings=[1561.0], limits=[1535.0])
    >>> course.past.value[-1] - course.limits[0]
    17.0
    """

    label: str
    past: Curve = Curve()
    ahead: Curve = Curve()
    readings_ms: list[int] = field(default_factory=list)
    readings: list[float] = field(default_factory=list)
    limits: list[float] = field(default_factory=list)
