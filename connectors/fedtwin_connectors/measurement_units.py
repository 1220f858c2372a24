"""Convert values from the unit of measure that a source uses to the one in an event's name, such as MWh to kWh."""

from typing import Final

from fedtwin_connectors.event_names import comparable_name
from fedtwin_twins.plant_description import SPECIES

_LB_KG: Final = 0.45359237
_SCF_NM3: Final = 0.3048**3 * 273.15 / 288.706  # a cubic foot at 60 °F
# Each group has the units of one quantity, with their sizes in its first unit. A normal volume (Nm3) is at 0 °C, and
# a plain m3 or l is taken as normal. Sm3 is at 15 °C.
_GROUPS: Final = (
    {"kwh": 1, "wh": 1e-3, "mwh": 1e3, "mj": 1 / 3.6, "gj": 1e3 / 3.6},
    {"kg": 1, "g": 1e-3, "t": 1e3, "lb": _LB_KG, "klb": 1e3 * _LB_KG, "shortton": 2e3 * _LB_KG},
    {"nm3": 1, "m3": 1, "nl": 1e-3, "l": 1e-3, "sm3": 273.15 / 288.15, "scf": _SCF_NM3, "kscf": 1e3 * _SCF_NM3},
    {"%": 1, "pct": 1, "ppm": 1e-4, "fraction": 100},
    {"min": 1, "s": 1 / 60, "h": 60},
    {"c": 1, "k": 1, "f": 5 / 9},
)
_OFFSETS: Final = {"k": -273.15, "f": -32 * 5 / 9}  # added after the factor, to give °C
_SPELLINGS: Final = {
    "w": "wh/h", "kw": "kwh/h", "mw": "mwh/h", "scfh": "scf/h", "scfm": "scf/min", "lbs": "lb", "klbs": "klb",
    "tonne": "t", "tonnes": "t", "shorttons": "shortton", "кг": "kg", "т": "t",
}  # fmt: skip
_PER_HOUR: Final = {"h": 1, "hr": 1, "min": 60, "s": 3600}


def unit_conversion(given_in: str, kind: str, name: str) -> tuple[float, float] | None:
    """Return the factor and the offset that convert a value, or None if the unit does not fit this event.

    A rate is converted to an amount per hour.
    """
    given, time_unit = _parts(given_in)
    if (time_unit not in _PER_HOUR) if kind == "rate" else time_unit:
        return None
    target = stored_unit(kind, name)
    for group in _GROUPS:
        if given in group and target in group:
            return group[given] / group[target] * _PER_HOUR.get(time_unit, 1), _OFFSETS.get(given, 0) - _OFFSETS.get(
                target, 0
            )
    return None


def is_unit(text: str) -> bool:
    """Return whether the text is a known unit of measure, such as `kg` or `Nm3/h`."""
    given, time_unit = _parts(text)
    return any(given in group for group in _GROUPS) and time_unit in ("", *_PER_HOUR)


def _parts(given_in: str) -> tuple[str, str]:
    """Return the unit of the amount, and the unit of time of a rate, which is "" for any other unit."""
    given = comparable_name(given_in).replace(" ", "").removeprefix("°").removeprefix("deg")
    amount, _, time_unit = _SPELLINGS.get(given, given).partition("/")
    return _SPELLINGS.get(amount, amount), time_unit


def stored_unit(kind: str, name: str) -> str:
    """Return the unit in which an event is stored: kg for an addition, % for an element, or else its name's ending."""
    if kind == "addition":
        return "kg"
    return "%" if comparable_name(name).rpartition(".")[2] in SPECIES else comparable_name(name).rpartition("_")[2]
