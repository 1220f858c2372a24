"""The results of a unit's twins on one heat, from which its process makes one `Advice` and one `Trajectory`."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any, ClassVar, Protocol
from zoneinfo import ZoneInfo

from fedtwin_twins.messages import Message

if TYPE_CHECKING:
    from fedtwin_twins.contract import Model
    from fedtwin_twins.heats import Heats
    from fedtwin_twins.plant_description import PlantDescription

_MINUTE_MS = 60_000


class PlainData(Protocol):
    """What a twin's `follow` returns: a `Trajectory`, a `Course`, or any other dataclass of plain values."""

    __dataclass_fields__: ClassVar[dict[str, Any]]


class HasHeadline(PlainData, Protocol):
    """What a twin's `advise` returns: an `Advice`, or any dataclass of plain values that has a headline."""

    @property
    def headline(self) -> str:
        """The advice in one line."""


@dataclass(frozen=True)
class TwinResult:
    """What one twin was asked, and what it answered."""

    model: "Model"
    heat: "Heats"
    advice: HasHeadline
    state: PlainData | None = None  # what its `follow` returned; None if only the advice is wanted


@dataclass(frozen=True)
class UnitResults:
    """The results of a unit's twins on one heat at one moment. A `Process` makes its advice and trajectory from them.

    Attributes
    ----------
    twins : mapping of str to TwinResult
        By each twin's name, its `advice` and `state` with the `model` and `heat` that it was given. The process's first
        twin is always there. Another is missing while it loads, or if it has failed.
    plant : PlantDescription
        The plant's units, materials and grades.
    as_of_ms : int
        The moment, in milliseconds since 1970, UTC.
    running : bool
        Whether the heat is running. Otherwise the moment is that of its last event.
    timezone : str
        The zone of the plant's clocks.

    Examples
    --------
    >>> results = fedtwin.UnitResults({}, None, as_of_ms=0, running=True, timezone="Europe/Rome")
    >>> results.clock_time(20 * 60_000)
    '01:20'
    """

    twins: Mapping[str, TwinResult]
    plant: "PlantDescription"
    as_of_ms: int
    running: bool
    timezone: str

    @property
    def first(self) -> TwinResult:
        """The result of the process's first twin."""
        return next(iter(self.twins.values()))

    def clock_time(self, time_ms: int) -> str:
        """Return a time as the plant's clocks show it, in hours and minutes."""
        return f"{datetime.fromtimestamp(time_ms / 1000, ZoneInfo(self.timezone)):%H:%M}"

    def when(self, time_ms: int) -> Message:
        """Return a time of day and, while the heat runs, how far that is from now."""
        at = Message("at {time}", time=self.clock_time(time_ms))
        return Message.joined(", ", (at, time_from_now(time_ms - self.as_of_ms))) if self.running else at


def time_from_now(ahead_ms: int) -> Message:
    """Return in whole minutes how far a time lies ahead or, if `ahead_ms` is not positive, how long ago it was."""
    minutes = abs(ahead_ms) // _MINUTE_MS
    if ahead_ms > 0:
        return Message("in {minutes} min", minutes=minutes) if minutes else Message("in under 1 min")
    return Message("{minutes} min ago", minutes=minutes) if minutes else Message("under 1 min ago")
