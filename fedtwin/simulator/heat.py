"""What the heats of both furnaces share: a clock, their luck, and the events that the plant gets to know."""

import math
import random
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import pandas as pd

from fedtwin.simulator.shops import Shop
from fedtwin_twins.events import event_table


class Tapped(NamedTuple):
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


class Heat:
    def __init__(self, shop: Shop, unit: str, heat: str, start_ms: int, seed: str) -> None:
        self.shop, self.unit, self.heat, self.now_ms = shop, unit, heat, start_ms
        self.chance = random.Random(seed)
        self._log: list[_Event] = []

    @property
    def events(self) -> pd.DataFrame:
        """With those that are still on their way: they have a later `received_ms`."""
        return events_of([self])

    def reading(self, name: str) -> float:
        return self._last(name).value

    def note_beside(self, name: str, analysis_pct: Mapping[str, float]) -> None:
        """More elements of the last sample that had this one."""
        sample = self._last(name)
        self._log += [sample._replace(name=other, value=round(pct, 3)) for other, pct in analysis_pct.items()]

    def note_at_tap(self, material: str, mass_kg: float) -> None:
        self._log.append(self._last("tap")._replace(kind="addition", name=material, value=mass_kg, where="ladle"))

    def _last(self, name: str) -> _Event:
        return next(event for event in reversed(self._log) if event.name == name)

    def _dip(self, bath_c: float) -> float:
        reading_c = bath_c + self.chance.gauss(0, self.shop.probe_sd_k)
        if self.chance.random() < self.shop.bad_dip_share:
            reading_c -= self.chance.uniform(30, 60)  # the probe stayed in the slag
        self._note("measurement", "temperature_c", round(reading_c))
        return round(reading_c)

    def _note(
        self,
        kind: str,
        name: str,
        value: float = math.nan,
        text: str = "",
        since_ms: int | None = None,
        late_ms: int = 0,
        where: str = "bath",
    ) -> None:
        times_ms = self.now_ms if since_ms is None else since_ms, self.now_ms, self.now_ms + late_ms
        self._log.append(_Event(*times_ms, self.unit, self.heat, kind, name, value, text, where))


def events_of(heats: Iterable[Heat]) -> pd.DataFrame:
    log = [event for heat in heats for event in heat._log]
    return event_table(**dict(zip(_Event._fields, map(list, zip(*log, strict=True)), strict=True)))
