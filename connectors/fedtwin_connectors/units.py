"""From the unit that a source uses to the one in an event's name."""

from typing import Final

from fedtwin_connectors.names import fold
from fedtwin_twins.plant import SPECIES

_LB_KG: Final = 0.45359237
_SCF_NM3: Final = 0.3048**3 * 273.15 / 288.706  # a cubic foot at 60 °F
# Each unit in the first of its group. A normal volume is at 0 °C, and so is one that says nothing; Sm3 is at 15 °C.
_GROUPS: Final = (
    {"kwh": 1, "wh": 1e-3, "mwh": 1e3, "mj": 1 / 3.6, "gj": 1e3 / 3.6},
    {"kg": 1, "g": 1e-3, "t": 1e3, "lb": _LB_KG, "klb": 1e3 * _LB_KG, "shortton": 2e3 * _LB_KG},
    {"nm3": 1, "m3": 1, "nl": 1e-3, "l": 1e-3, "sm3": 273.15 / 288.15, "scf": _SCF_NM3, "kscf": 1e3 * _SCF_NM3},
    {"%": 1, "pct": 1, "ppm": 1e-4, "fraction": 100},
    {"min": 1, "s": 1 / 60, "h": 60},
    {"c": 1, "k": 1, "f": 5 / 9},
)
_OFFSETS: Final = {"k": -273.15, "f": -32 * 5 / 9}
_SPELLINGS: Final = {
    "w": "wh/h", "kw": "kwh/h", "mw": "mwh/h", "scfh": "scf/h", "scfm": "scf/min", "lbs": "lb", "klbs": "klb",
    "tonne": "t", "tonnes": "t", "shorttons": "shortton", "кг": "kg", "т": "t",
}  # fmt: skip
_PER_HOUR: Final = {"h": 1, "hr": 1, "min": 60, "s": 3600}


def conversion(given_in: str, kind: str, name: str) -> tuple[float, float] | None:
    """The factor and the offset, or None if a value in this unit cannot be such an event."""
    given, per = _parts(given_in)
    if (per not in _PER_HOUR) if kind == "rate" else per:
        return None
    own = own_unit(kind, name)
    for group in _GROUPS:
        if given in group and own in group:
            return group[given] / group[own] * _PER_HOUR.get(per, 1), _OFFSETS.get(given, 0) - _OFFSETS.get(own, 0)
    return None


def is_unit(text: str) -> bool:
    given, per = _parts(text)
    return any(given in group for group in _GROUPS) and per in ("", *_PER_HOUR)


def _parts(given_in: str) -> tuple[str, str]:
    """The unit of the amount, and that of the time if it is a rate."""
    given = fold(given_in).replace(" ", "").removeprefix("°").removeprefix("deg")
    amount, _, per = _SPELLINGS.get(given, given).partition("/")
    return _SPELLINGS.get(amount, amount), per


def own_unit(kind: str, name: str) -> str:
    if kind == "addition":
        return "kg"
    return "%" if fold(name).rpartition(".")[2] in SPECIES else fold(name).rpartition("_")[2]
