"""Simulated ladle heats, for the demo and for tests.

The physics is deliberately not the twin's: the bath and the lining are two masses, the surface radiates, the arc
works better under more slag, and additions dissolve exponentially. The figures are plausible, and not a real plant's.
"""

import math
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count
from typing import Final, NamedTuple

import pandas as pd

from twins.events import MINUTE_MS, event_table

_STEP_MS: Final = 10_000
_STEP_S: Final = _STEP_MS / 1000
_STEEL_KJ_PER_T_K: Final = 824.0
_STEFAN_BOLTZMANN_KW: Final = 5.67e-11  # per m2 and K4
_DISSOLVING_S: Final = 50.0
_CHILL_K_PER_KG_T: Final = {"lime": 2.4, "alloy": 1.6, "carbon": 5.0, "aluminium": 0.1}
_AIMS_C: Final = {"B500B": 1580.0, "S355J2": 1590.0, "42CrMo4": 1575.0, "DC04": 1600.0}


@dataclass(frozen=True)
class Shop:
    """A simulated plant with one ladle furnace."""

    name: str
    timezone: str
    unit: str
    steel_mass_t: float
    arc_power_mw: float
    arc_efficiency: float  # under deep slag
    probe_sd_k: float
    bad_dip_share: float
    materials: dict[str, str]  # the plant's name for each class of material
    history_heats: int


SHOPS: Final = (
    Shop(
        "small", "Europe/Rome", "LF", steel_mass_t=60, arc_power_mw=9, arc_efficiency=0.62,
        probe_sd_k=2.5, bad_dip_share=0.01, history_heats=40,
        materials={"lime": "Calce", "alloy": "FeSiMn", "carbon": "Grafite", "aluminium": "Filo Al"},
    ),
    Shop(
        "good", "Europe/Helsinki", "LF1", steel_mass_t=110, arc_power_mw=15, arc_efficiency=0.63,
        probe_sd_k=2.0, bad_dip_share=0.005, history_heats=250,
        materials={"lime": "Lime", "alloy": "SiMn", "carbon": "Carburiser", "aluminium": "Al wire"},
    ),
    Shop(
        "large", "Europe/Berlin", "PO2", steel_mass_t=180, arc_power_mw=26, arc_efficiency=0.51,
        probe_sd_k=7.0, bad_dip_share=0.08, history_heats=600,
        materials={"lime": "Kalk", "alloy": "FeMn", "carbon": "Kohle", "aluminium": "Al-Draht"},
    ),
)  # fmt: skip


class _Event(NamedTuple):
    time_ms: int
    end_ms: int
    unit: str
    heat: str
    kind: str
    name: str
    value: float
    text: str


class Ladle:
    """One heat on the furnace. `bath_c` is the truth, and `events` is what the plant gets to know."""

    def __init__(self, shop: Shop, heat: str, start_ms: int, seed: int) -> None:
        self.shop, self.heat, self.now_ms = shop, heat, start_ms
        self.chance = chance = random.Random(f"{seed} {shop.name} {heat}")
        grade = chance.choice(list(_AIMS_C))
        self.aim_c, self.aim_ms = _AIMS_C[grade], (start_ms // MINUTE_MS + chance.randint(34, 44)) * MINUTE_MS
        self.mass_t = shop.steel_mass_t * chance.gauss(1, 0.03)
        self.bath_c = self.aim_c + chance.gauss(-14, 9)
        self._lining_c = self.bath_c - chance.uniform(120, 260)  # a ladle that stood empty for long is colder
        self._slag_kg_per_t = chance.uniform(3, 7)
        self._argon_nm3_per_h = 0.0
        self._undissolved_k = 0.0
        self._log: list[_Event] = []
        self._note("marker", "start")
        self._note("setting", "grade", text=grade)
        self._note("setting", "aim_temperature_c", self.aim_c)
        self._note("setting", "aim_time", self.aim_ms)
        self._note("measurement", "steel_mass_t", round(self.mass_t + chance.gauss(0, 0.4), 1))

    @property
    def events(self) -> pd.DataFrame:
        return _table(self._log)

    def wait(self, minutes: float) -> None:
        self._run(minutes, power_kw=0.0)

    def arc(self, energy_kwh: float) -> None:
        """As in most plants, the energy is reported only once the power is off."""
        start_ms, power_kw = self.now_ms, 1000 * self.shop.arc_power_mw * self.chance.gauss(1, 0.03)
        self._note("marker", "power_on")
        self._run(60 * energy_kwh / power_kw, power_kw)
        self._note("marker", "power_off")
        self._note("input", "electricity_kwh", round(energy_kwh), since_ms=start_ms)

    def stir(self, argon_nm3_per_h: float) -> None:
        self._argon_nm3_per_h = round(argon_nm3_per_h, 1)
        self._note("rate", "argon_nm3", self._argon_nm3_per_h)

    def add(self, material_class: str, kg_per_t: float) -> None:
        mass_kg = 5 * max(round(kg_per_t * self.mass_t / 5), 1)
        self._undissolved_k += _CHILL_K_PER_KG_T[material_class] * mass_kg / self.mass_t
        if material_class == "lime":
            self._slag_kg_per_t += mass_kg / self.mass_t
        self._note("addition", self.shop.materials[material_class], mass_kg)

    def dip(self) -> float:
        reading_c = self.bath_c + self.chance.gauss(0, self.shop.probe_sd_k)
        if self.chance.random() < self.shop.bad_dip_share:
            reading_c -= self.chance.uniform(30, 60)  # the probe stayed in the slag
        self._note("measurement", "temperature_c", round(reading_c))
        return round(reading_c)

    def leave(self) -> None:
        self.stir(0)
        self._note("marker", "end")

    def _run(self, minutes: float, power_kw: float) -> None:
        steel_kj_per_k = _STEEL_KJ_PER_T_K * self.mass_t
        size = (self.mass_t / 100) ** (2 / 3)  # surfaces, against a 100 t ladle
        wall_kw_per_k, lining_kj_per_k, shell_kw = 7.0 * size, 9000.0 * size, 380.0 * size
        # Argon opens an eye of bare steel in the slag.
        radiating_m2 = 0.55 * size + 0.022 * self._argon_nm3_per_h
        arc_kw = power_kw * self.shop.arc_efficiency * (1 - 0.4 * math.exp(-self._slag_kg_per_t / 7))
        total_ms = 1000 * max(round(60 * minutes), 0)
        for done_ms in range(0, total_ms, _STEP_MS):
            step_s = min(_STEP_S, (total_ms - done_ms) / 1000)
            wall_kw = wall_kw_per_k * (self.bath_c - self._lining_c)
            radiated_kw = _STEFAN_BOLTZMANN_KW * radiating_m2 * (self.bath_c + 273.15) ** 4
            dissolved_k = -self._undissolved_k * math.expm1(-step_s / _DISSOLVING_S)
            self.bath_c += (arc_kw - wall_kw - radiated_kw) * step_s / steel_kj_per_k - dissolved_k
            self._lining_c += (wall_kw - shell_kw) * step_s / lining_kj_per_k
            self._undissolved_k -= dissolved_k
        self.now_ms += total_ms

    def _note(self, kind: str, name: str, value: float = math.nan, text: str = "", since_ms: int | None = None) -> None:
        time_ms = self.now_ms if since_ms is None else since_ms
        self._log.append(_Event(time_ms, self.now_ms, self.shop.unit, self.heat, kind, name, value, text))


Dosing = Callable[[Ladle, float], float]
"""The kWh still needed to meet the aim, given the ladle and the dip that the operator believes."""


def rule_of_thumb(ladle: Ladle, dip_c: float) -> float:
    """What an operator knows without a twin: about 2.4 K for a kWh/t, and about 1 K lost in a minute."""
    shop = ladle.shop
    lacking_k = ladle.aim_c - dip_c + (ladle.aim_ms - ladle.now_ms) / MINUTE_MS * (100 / shop.steel_mass_t) ** (1 / 3)
    return float(lacking_k / (3.9 * shop.arc_efficiency) * shop.steel_mass_t * ladle.chance.gauss(1, 0.08))


def treat(ladle: Ladle, dosing: Dosing = rule_of_thumb) -> Ladle:
    """Make slag, alloy and trim, with a dip and an arc for each, and send the ladle off at its aim time."""
    chance = ladle.chance
    ladle.stir(chance.uniform(0.12, 0.3) * ladle.mass_t)
    ladle.wait(chance.uniform(1, 2))
    expected_c = None
    for share, additions in ((0.5, {"lime": 5.0}), (0.7, {"alloy": 3.0, "carbon": 0.4}), (1.0, {"aluminium": 0.3})):
        dip_c = ladle.dip()
        if dip_c < (expected_c or ladle.aim_c - 20) - 25:  # An operator repeats a dip that looks wrong.
            ladle.wait(0.7)
            dip_c = ladle.dip()
        ladle.wait(chance.uniform(0.3, 1))
        for material_class, kg_per_t in additions.items():
            if chance.random() < 0.85:
                ladle.add(material_class, kg_per_t * chance.uniform(0.3, 1.6))
                ladle.wait(0.2)
        spare_min = (ladle.aim_ms - ladle.now_ms) / MINUTE_MS - 1
        energy_kwh = min(share * dosing(ladle, dip_c), spare_min * ladle.shop.arc_power_mw * 1000 / 60)
        if energy_kwh > 0.5 * ladle.mass_t:
            ladle.arc(energy_kwh)
        expected_c = dip_c
        if share < 1:
            ladle.wait(chance.uniform(0.15, 0.3) * (ladle.aim_ms - ladle.now_ms) / MINUTE_MS)
            ladle.stir(chance.uniform(0.05, 0.35) * ladle.mass_t)
            ladle.wait(1)
    ladle.wait((ladle.aim_ms - ladle.now_ms) / MINUTE_MS - 0.5)
    ladle.dip()
    ladle.wait(0.5)
    ladle.leave()
    return ladle


def history(shop: Shop, until_ms: int, seed: int = 0) -> pd.DataFrame:
    """The shop's past heats, one an hour, all over before `until_ms`."""
    heats = range(-shop.history_heats, 0)
    ladles = (Ladle(shop, _number(shop, index), until_ms + index * 60 * MINUTE_MS, seed) for index in heats)
    return _table([event for ladle in ladles for event in treat(ladle)._log])


def fresh_heats(shop: Shop, start_ms: int, seed: int = 0) -> Iterator[pd.DataFrame]:
    """The heats that follow the history, one after another, without end."""
    for index in count():
        ladle = treat(Ladle(shop, _number(shop, index), start_ms, seed))
        yield ladle.events
        start_ms = ladle.now_ms + 2 * MINUTE_MS


def plant_toml(shop: Shop) -> str:
    materials = "".join(f'"{name}" = {{ class = "{kind}" }}\n' for kind, name in shop.materials.items())
    return (
        f'name = "{shop.name}"\ntimezone = "{shop.timezone}"\nsimulated = true\n\n'
        f'[units.{shop.unit}]\nprocess = "lf"\nsteel_mass_t = {shop.steel_mass_t}\n'
        f"arc_power_mw = {shop.arc_power_mw}\n\n[materials]\n{materials}"
    )


def _number(shop: Shop, index: int) -> str:
    return f"{shop.name[0].upper()}{4000 + shop.history_heats + index}"


def _table(log: list[_Event]) -> pd.DataFrame:
    return event_table(**dict(zip(_Event._fields, map(list, zip(*log, strict=True)), strict=True)))
