"""The dataclass in which `lf-temperature` returns its advice. Its fields are what the API returns."""

from dataclasses import dataclass
from typing import Literal

from fedtwin_twins.messages import Message

ArcingAction = Literal["arc", "hold", "too_hot", "too_late", "dip", "no_aim", "vacuum", "ended"]


@dataclass(frozen=True)
class TemperatureAdvice:
    """What the operator should do about the temperature, and where that leads.

    The numbers are rounded, so that the advice changes only when the operator should see a change.
    """

    action: ArcingAction
    headline: Message
    detail: Message
    energy_kwh: float | None = None
    arc_min: float | None = None
    aim_temperature_c: float | None = None
    aim_time_ms: int | None = None
    # The latest start, if there is time to spare. Arcing later loses less heat, and allows a dip first.
    start_by_ms: int | None = None
    # When the plan ends: at the aim time, or else as soon as the bath is at the aim.
    ready_ms: int | None = None
    arrival_c: float | None = None  # The temperature at `ready_ms`, with its 90 % interval.
    arrival_low_c: float | None = None
    arrival_high_c: float | None = None
