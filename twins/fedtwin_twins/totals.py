"""What went into each heat, and what was last measured on it. No model has a part in this."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Final

import numpy as np

from fedtwin_twins.contract import Floats
from fedtwin_twins.events import MINUTE_MS, SENTINELS
from fedtwin_twins.flows import COUNTER, NONE, amount_within, flow_forms, spans
from fedtwin_twins.heats import Heats
from fedtwin_twins.lf.parameters import DIP_RANGE_C

_HEAVIEST_T: Final = 999  # From here on a weighing is a sentinel, or in kg.


@dataclass
class Totals:
    unit: str
    heat: str
    first_ms: int  # of any event
    last_ms: int
    start_ms: int | None = None  # A grade or an aim may come long before.
    ended: bool = False
    grade: str | None = None
    steel_mass_t: float | None = None  # as weighed
    temperature_c: float | None = None  # the last dip
    flows: dict[str, float] = field(default_factory=dict)
    added_kg: dict[str, float] = field(default_factory=dict)
    into_ladle_kg: dict[str, float] = field(default_factory=dict)  # the part of it that was added at tapping
    first_pct: dict[str, float] = field(default_factory=dict)  # of the bath, by element
    last_pct: dict[str, float] = field(default_factory=dict)
    settings: dict[str, float] = field(default_factory=dict)
    unweighed: list[str] = field(default_factory=list)  # materials that were booked with a sentinel


def totals_of(heats: Heats) -> list[Totals]:
    if not len(heats):
        return []
    events, firsts = heats.events, heats.offsets[:-1]
    last_ms = np.maximum.reduceat(events["end_ms"].to_numpy(), firsts)
    columns = heats.unit, heats.heat, events["time_ms"].to_numpy()[firsts].tolist(), last_ms.tolist()
    found = [Totals(*row) for row in zip(*columns, strict=True)]
    flowing = events["kind"].isin(("input", "counter", "rate")).to_numpy()
    names = ("kind", "name", "where", "value", "text")
    rows = (events[name].to_numpy()[~flowing].tolist() for name in names)
    for index, *event in zip(heats.of_event[~flowing].tolist(), *rows, strict=True):
        _take_in(found[index], *event)
    happened = np.where(heats.is_a("setting"), np.inf, events["time_ms"].to_numpy())
    for each, start_ms in zip(found, np.minimum.reduceat(happened, firsts).tolist(), strict=True):
        each.start_ms = int(start_ms) if math.isfinite(start_ms) else None
    for name in events["name"][flowing].unique():
        for each, flows in zip(found, flows_of(heats, name), strict=True):
            if len(flows):
                each.flows[name] = amount_within(flows, -np.inf, each.last_ms / MINUTE_MS + 1e-6)
    return found


def flows_of(heats: Heats, name: str) -> Iterator[Floats]:
    """For each heat, rows of start and end in minutes since 1970, and the amount."""
    start_min, end_min = (heats.events[column].to_numpy() / MINUTE_MS for column in ("time_ms", "end_ms"))
    form, value = flow_forms(heats, name), heats.events["value"].to_numpy()
    form[(form != COUNTER) & np.isin(value, SENTINELS)] = NONE
    for heat in range(len(heats)):
        rows = np.arange(*heats.offsets[heat : heat + 2])
        yield spans(form[rows], rows >= 0, start_min[rows], end_min[rows], value[rows])


def _take_in(totals: Totals, kind: str, name: str, where: str, value: float, text: str) -> None:
    if kind == "marker":
        totals.ended |= name == "end"
    elif (kind, name) == ("setting", "grade"):
        totals.grade = text
    elif not math.isfinite(value):
        totals.settings.pop(name, None)
    elif kind == "setting":
        totals.settings[name] = value
    elif kind == "addition" and value in SENTINELS:
        totals.unweighed.append(name)
    elif kind == "addition":  # A negative weight is a reversed booking.
        for amounts in (totals.added_kg, totals.into_ladle_kg)[: 1 + (where == "ladle")]:
            amounts[name] = amounts.get(name, 0.0) + value
    elif name == "steel_mass_t" and 0 < value < _HEAVIEST_T:
        totals.steel_mass_t = value
    elif (name, where) == ("temperature_c", "bath") and DIP_RANGE_C[0] <= value <= DIP_RANGE_C[1]:
        totals.temperature_c = value
    elif where == "bath" and len(name) <= 2 and 0 <= value < 100:
        totals.first_pct.setdefault(name, value)
        totals.last_pct[name] = value
