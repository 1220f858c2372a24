"""Numbers, names and times as an operator types them."""

import re
from collections.abc import Iterable
from datetime import datetime
from typing import Final, NamedTuple
from zoneinfo import ZoneInfo

from connectors.names import tidy
from twins.errors import InputError

_LONGEST_NAME: Final = 60


class Quantity(NamedTuple):
    label: str
    unit: str
    low: float
    high: float

    def read(self, text: str) -> float:
        unit = re.escape(self.unit).replace("°", "°?")
        number = re.fullmatch(rf"(\d+(?:[.,]\d+)?|[.,]\d+)\s*(?:{unit}|°)?", text.strip(), re.IGNORECASE)
        if not number or not self.low <= (value := float(number[1].replace(",", "."))) <= self.high:
            raise InputError(f"the {self.label} must be a number from {self.low:g} to {self.high:g} {self.unit}")
        return value


def name(text: str, what: str) -> str:
    if not (tidied := tidy(text)):
        raise InputError(f"enter {what}")
    if len(tidied) > _LONGEST_NAME or not tidied.isprintable():
        raise InputError(f"{what} must be at most {_LONGEST_NAME} printable characters")
    return tidied


def minute_ms(text: str, among_ms: Iterable[int], timezone: str) -> int | None:
    """The first of these minutes at which the plant's clocks show this time. That gets summer time right too."""
    typed = re.fullmatch(r"([01]?\d|2[0-3])[:.,h ]?([0-5]\d)", text.strip())
    if not typed:
        raise InputError("write the time as hh:mm, such as 14:35")
    for time_ms in among_ms:
        local = datetime.fromtimestamp(time_ms / 1000, ZoneInfo(timezone))
        if (local.hour, local.minute) == (int(typed[1]), int(typed[2])):
            return time_ms
    return None
