"""The base class of the simulated heats in both furnaces: a clock, random numbers, and a log of events."""

import math
import random
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import pandas as pd

from fedtwin.simulator.plant_definitions import Shop
from fedtwin_twins.events import event_table


class TappedSteel(NamedTuple):
    """The steel that an arc furnace hands to the ladle."""

    grade: str
    mass_t: float
    temperature_c: float


class _Event(NamedTuple):
    time_ms: int
    end_ms: int
    received_ms: int
    unit: str
    heat: str
    kind: str
    name: str
    value: float
    text: str
    where: str


class SimulatedHeat:
    """One simulated heat on one unit. `now_ms` is its clock, which the operator's actions move on."""

    def __init__(self, shop: Shop, unit: str, heat: str, start_ms: int, seed: str) -> None:
        self.shop, self.unit, self.heat, self.now_ms = shop, unit, heat, start_ms
        self.rng = random.Random(seed)  # the source of all that is random in this heat
        self._log: list[_Event] = []

    @property
    def events(self) -> pd.DataFrame:
        """Return the heat's events. Analyses that are still on their way are included, with a later `received_ms`."""
        return events_of([self])

    def reading(self, name: str) -> float:
        """Return the value of the last event with this name."""
        return self._last_event(name).value

    def extend_sample(self, name: str, analysis_pct: Mapping[str, float]) -> None:
        """Add more elements to the last sample that reported the element `name`."""
        sample = self._last_event(name)
        self._log += [sample._replace(name=other, value=round(pct, 3)) for other, pct in analysis_pct.items()]

    def record_tap_addition(self, material: str, mass_kg: float) -> None:
        """Record an addition to the ladle at the time of the tap."""
        self._log.append(self._last_event("tap")._replace(kind="addition", name=material, value=mass_kg, where="ladle"))

    def _last_event(self, name: str) -> _Event:
        return next(event for event in reversed(self._log) if event.name == name)

    def _dip(self, bath_c: float) -> float:
        """Record and return a temperature dip, with the probe's noise and now and then a gross error."""
        reading_c = bath_c + self.rng.gauss(0, self.shop.probe_sd_k)
        if self.rng.random() < self.shop.bad_dip_share:
            reading_c -= self.rng.uniform(30, 60)  # the probe stayed in the slag
        self._record("measurement", "temperature_c", round(reading_c))
        return round(reading_c)

    def _record(
        self,
        kind: str,
        name: str,
        value: float = math.nan,
        text: str = "",
        since_ms: int | None = None,
        late_ms: int = 0,
        where: str = "bath",
    ) -> None:
        """Log an event at the present time. It covers a period if `since_ms` is given, and arrives `late_ms` later."""
        times_ms = self.now_ms if since_ms is None else since_ms, self.now_ms, self.now_ms + late_ms
        self._log.append(_Event(*times_ms, self.unit, self.heat, kind, name, value, text, where))


def events_of(heats: Iterable[SimulatedHeat]) -> pd.DataFrame:
    """Return the events of all these heats as one event table."""
    log = [event for heat in heats for event in heat._log]
    return event_table(**dict(zip(_Event._fields, map(list, zip(*log, strict=True)), strict=True)))
