"""What `lf-chemistry` says of a heat, as plain data."""

from dataclasses import dataclass, field
from typing import Literal

Action = Literal["add", "hold", "out_of_reach", "sample", "no_grade", "vacuum", "ended"]


@dataclass(frozen=True)
class Dose:
    material: str
    mass_kg: float
    cost: float | None  # None without a price
    fixed: bool  # by the operator


@dataclass(frozen=True)
class Offer:
    """A material with an analysis that this unit can add, as the settings leave it."""

    material: str
    price_per_kg: float | None
    stock_kg: float | None
    step_kg: float
    fixed_kg: float | None  # still to be added


@dataclass(frozen=True)
class Landing:
    """Where an element (mass %), `temperature_c`, `basicity` or the slag's `MgO` ends if the advice is followed."""

    name: str
    value: float
    low: float | None  # the 90 % interval; the slag has none
    high: float | None
    without: float  # with no further addition or arcing
    min: float | None
    max: float | None
    aim: float | None
    verdict: Literal["inside", "tight", "low", "high"]  # tight: the value is inside, but not all of its interval


@dataclass(frozen=True)
class ChemistryAdvice:
    action: Action
    headline: str
    detail: str
    grade: str = ""
    doses: list[Dose] = field(default_factory=list)
    energy_kwh: float | None = None  # with the reheating of the doses; None without a dip or an aim
    arc_min: float | None = None
    ready_ms: int | None = None  # the time that the landings are for
    cost: float | None = None  # of the doses and the electricity; None if a dose has no price
    currency: str = ""
    elements: list[Landing] = field(default_factory=list)
    temperature: Landing | None = None
    slag: list[Landing] = field(default_factory=list)
    missed: list[str] = field(default_factory=list)  # the landings that are low or high
    unknown: list[str] = field(default_factory=list)  # limited by the grade, but in no sample or not modelled
    offers: list[Offer] = field(default_factory=list)


@dataclass(frozen=True)
class Content:
    """An element in the steel, in mass %."""

    name: str
    first: float  # in the first sample
    last: float  # in the newest
    now: float  # with all that has been added since, once it has dissolved
    low: float
    high: float
    min: float | None
    max: float | None
    aim: float | None


@dataclass(frozen=True)
class Sample:
    time_ms: int
    where: Literal["tap", "bath", "slag"]
    analysis_pct: dict[str, float]


@dataclass(frozen=True)
class Added:
    time_ms: int
    material: str
    mass_kg: float
    cost: float | None
    at_tap: bool
    since_sample: bool  # no sample shows it yet


@dataclass(frozen=True)
class ChemistryCourse:
    grade: str
    steel_mass_t: float
    contents: list[Content]
    samples: list[Sample]
    additions: list[Added]
    slag_pct: dict[str, float]  # CaO, SiO2 and MgO now; empty if unknown
