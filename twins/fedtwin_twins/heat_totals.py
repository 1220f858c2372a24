"""Add up what went into each heat, and note what was measured on it.

Reports and the carbon footprint are built from these totals. They come from the events alone, without any model.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Final

import numpy as np

from fedtwin_twins.contract import Floats
from fedtwin_twins.events import MINUTE_MS, SENTINELS
from fedtwin_twins.flow_amounts import COUNTER, NONE, amount_within, flow_forms, flow_spans
from fedtwin_twins.heats import Heats
from fedtwin_twins.lf.temperature.parameters import DIP_RANGE_C

_HEAVIEST_T: Final = 999  # A steel mass of this or more stands for a missing value, or is in kg.


@dataclass
class HeatTotals:
    """What went into one heat, and what was measured on it."""

    unit: str
    heat: str
    first_ms: int  # the time of its first event of any kind
    last_ms: int
    start_ms: int | None = None  # the time of its first event other than a setting, which may come long before
    ended: bool = False
    grade: str | None = None
    steel_mass_t: float | None = None  # as weighed
    temperature_c: float | None = None  # the last dip
    flows: dict[str, float] = field(default_factory=dict)  # the amounts spent, by names such as electricity_kwh
    added_kg: dict[str, float] = field(default_factory=dict)
    into_ladle_kg: dict[str, float] = field(default_factory=dict)  # the part of it that was added at tapping
    first_pct: dict[str, float] = field(default_factory=dict)  # the bath's first analysis of each element
    last_pct: dict[str, float] = field(default_factory=dict)
    settings: dict[str, float] = field(default_factory=dict)
    unweighed: list[str] = field(default_factory=list)  # materials that were booked with a placeholder for a weight


def totals_of(heats: Heats) -> list[HeatTotals]:
    """Return the totals of each heat."""
    if not len(heats):
        return []
    events, first_rows = heats.events, heats.offsets[:-1]
    last_ms = np.maximum.reduceat(events["end_ms"].to_numpy(), first_rows)
    columns = heats.unit, heats.heat, events["time_ms"].to_numpy()[first_rows].tolist(), last_ms.tolist()
    all_totals = [HeatTotals(*row) for row in zip(*columns, strict=True)]
    is_flow = events["kind"].isin(("input", "counter", "rate")).to_numpy()
    event_columns = ("kind", "name", "where", "value", "text")
    rows = (events[name].to_numpy()[~is_flow].tolist() for name in event_columns)
    for index, *event in zip(heats.of_event[~is_flow].tolist(), *rows, strict=True):
        _add_event(all_totals[index], *event)
    happened_ms = np.where(heats.is_a("setting"), np.inf, events["time_ms"].to_numpy())
    for totals, start_ms in zip(all_totals, np.minimum.reduceat(happened_ms, first_rows).tolist(), strict=True):
        totals.start_ms = int(start_ms) if math.isfinite(start_ms) else None
    for name in events["name"][is_flow].unique():
        for totals, flows in zip(all_totals, flows_of(heats, name), strict=True):
            if len(flows):
                totals.flows[name] = amount_within(flows, -np.inf, totals.last_ms / MINUTE_MS + 1e-6)
    return all_totals


def flows_of(heats: Heats, name: str) -> Iterator[Floats]:
    """Yield the spans of one flow for each heat: rows of start and end, in minutes since 1970, and amount."""
    start_min, end_min = (heats.events[column].to_numpy() / MINUTE_MS for column in ("time_ms", "end_ms"))
    form, value = flow_forms(heats, name), heats.events["value"].to_numpy()
    form[(form != COUNTER) & np.isin(value, SENTINELS)] = NONE
    for heat in range(len(heats)):
        rows = np.arange(*heats.offsets[heat : heat + 2])
        yield flow_spans(form[rows], rows >= 0, start_min[rows], end_min[rows], value[rows])


def _add_event(totals: HeatTotals, kind: str, name: str, where: str, value: float, text: str) -> None:
    """Enter one event that is not a flow into the totals. Implausible measurements are ignored."""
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
        totals.added_kg[name] = totals.added_kg.get(name, 0.0) + value
        if where == "ladle":
            totals.into_ladle_kg[name] = totals.into_ladle_kg.get(name, 0.0) + value
    elif name == "steel_mass_t" and 0 < value < _HEAVIEST_T:
        totals.steel_mass_t = value
    elif (name, where) == ("temperature_c", "bath") and DIP_RANGE_C[0] <= value <= DIP_RANGE_C[1]:
        totals.temperature_c = value
    elif where == "bath" and len(name) <= 2 and 0 <= value < 100:  # A name this short is an element's symbol.
        totals.first_pct.setdefault(name, value)
        totals.last_pct[name] = value
