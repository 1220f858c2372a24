"""What an operator enters. It becomes events, like everything else."""

import re
from datetime import datetime
from typing import Final
from zoneinfo import ZoneInfo

from sqlalchemy.exc import SQLAlchemyError

from fedtwin.live import LivePlant, first_line
from twins.errors import InputError
from twins.events import HOUR_MS, MINUTE_MS, event_table
from twins.lf.parameters import DIP_RANGE_C

_HOURS_AHEAD: Final = 3


def set_aim(live: LivePlant, unit: str, heat: str | None, temperature: str = "", time: str = "") -> None:
    """Change a running heat's aim. The texts are as typed, and an empty one leaves that part as it is."""
    if not heat:
        raise InputError("no heat is running")
    now_ms, settings = live.clock(), {}
    if temperature.strip():
        settings["aim_temperature_c"] = _temperature_c(temperature.strip())
    if time.strip():
        settings["aim_time"] = _next_time_ms(time.strip(), now_ms, live.plant.config.timezone)
    if not settings:
        raise InputError("enter a temperature, a time or both")
    entered = event_table(
        time_ms=[now_ms] * len(settings),
        unit=unit,
        heat=heat,
        kind="setting",
        name=list(settings),
        value=list(settings.values()),
    )
    try:
        live.plant.store.append(entered)
    except SQLAlchemyError as error:
        raise InputError(f"the database fails: {first_line(error)}") from error


def _temperature_c(text: str) -> float:
    low_c, high_c = DIP_RANGE_C
    number = re.fullmatch(r"(\d+(?:[.,]\d+)?)\s*°?C?", text, re.IGNORECASE)
    if not number or not low_c <= (value_c := float(number[1].replace(",", "."))) <= high_c:
        raise InputError(f"the aim must be a number from {low_c:.0f} to {high_c:.0f} °C")
    return value_c


def _next_time_ms(text: str, now_ms: int, timezone: str) -> int:
    """When the plant's clocks next show this time. Trying each minute gets midnight and summer time right."""
    typed = re.fullmatch(r"([01]?\d|2[0-3])[:.,h ]?([0-5]\d)", text)
    if not typed:
        raise InputError("write the time as hh:mm, such as 14:35")
    first_ms = (now_ms // MINUTE_MS + 1) * MINUTE_MS
    for time_ms in range(first_ms, first_ms + _HOURS_AHEAD * HOUR_MS, MINUTE_MS):
        local = datetime.fromtimestamp(time_ms / 1000, ZoneInfo(timezone))
        if (local.hour, local.minute) == (int(typed[1]), int(typed[2])):
            return time_ms
    raise InputError(f"{text} is past, or more than {_HOURS_AHEAD} hours ahead")
