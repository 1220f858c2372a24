"""A simulated ladle with an analysis and a slag, and an operator who alloys it by rule of thumb."""

import math
from collections.abc import Mapping
from typing import Final, NamedTuple

from fedtwin.simulator.furnace import Furnace
from fedtwin.simulator.ladle import Ladle
from fedtwin.simulator.shops import AIMS_C, Shop
from fedtwin_twins.events import MINUTE_MS


class _Stuff(NamedTuple):
    material_class: str
    analysis_pct: dict[str, float]
    price_per_kg: float
    step_kg: int
    chill_k_per_kg_t: float


# Those in lower case go by the plant's own name.
_STOCK: Final = {
    "SiMn": _Stuff("alloy", {"Mn": 65, "Si": 17, "C": 1.8}, 1.05, 5, 1.6),
    "FeMn HC": _Stuff("alloy", {"Mn": 76, "C": 7, "Si": 0.5}, 1.10, 5, 2.1),
    "FeMn MC": _Stuff("alloy", {"Mn": 80, "C": 1.5, "Si": 1}, 1.70, 5, 1.9),
    "FeSi75": _Stuff("alloy", {"Si": 75, "C": 0.1}, 1.40, 5, -0.3),
    "FeCr HC": _Stuff("alloy", {"Cr": 62, "C": 7.5}, 1.50, 5, 2.1),
    "carbon": _Stuff("carbon", {"C": 98}, 0.70, 1, 5.0),
    "aluminium": _Stuff("aluminium", {"Al": 98}, 2.80, 1, 0.1),
    "lime": _Stuff("lime", {"CaO": 93, "MgO": 2, "SiO2": 1.5}, 0.14, 25, 2.4),
    "Magnesia": _Stuff("flux", {"MgO": 90, "CaO": 3, "SiO2": 4}, 0.45, 25, 2.4),
}
_WINDOWS_PCT: Final = {
    "B500B": {"C": (0.17, 0.22), "Mn": (0.70, 0.90), "Si": (0.15, 0.30)},
    "S355J2": {"C": (0.14, 0.19), "Mn": (1.30, 1.50), "Si": (0.20, 0.40)},
    "42CrMo4": {"C": (0.38, 0.45), "Mn": (0.65, 0.85), "Si": (0.15, 0.35), "Cr": (0.95, 1.15)},
    "DC04": {"C": (0.03, 0.10), "Mn": (0.20, 0.35)},
}
_MOST_PCT: Final = {"S": 0.03, "P": 0.025, "Cu": 0.33}
_SOURCES: Final = {"Cr": "FeCr HC", "Mn": "FeMn MC", "Si": "FeSi75", "C": "carbon"}  # the operator's habit, in order
_YIELDS: Final = {"C": 0.88, "Mn": 0.94, "Si": 0.83, "Cr": 0.96}
_ARRIVING_SLAG_PCT: Final = {"CaO": 42, "SiO2": 26, "MgO": 7}
_ARRIVING_SLAG_KG_PER_T: Final = 8


class AlloyedLadle(Ladle):
    """`analysis_pct` is the truth. Making one also books the furnace's additions at tapping."""

    def __init__(self, furnace: Furnace, start_ms: int, seed: int) -> None:
        super().__init__(furnace.shop, furnace.heat, start_ms, seed, furnace.tapped)
        chance, self._windows = self.chance, _WINDOWS_PCT[furnace.grade]
        usual = {"Mn": 0.10, "Si": 0.005, "Cr": 0.08, "S": 0.032}
        self.analysis_pct = {name: pct * chance.lognormvariate(0, 0.15) for name, pct in usual.items()}
        furnace.note_beside("C", self.analysis_pct)
        self.analysis_pct |= {"C": furnace.carbon_pct} | {name: furnace.reading(name) for name in ("P", "Cu")}
        self._slag_kg = {
            name: pct / 100 * _ARRIVING_SLAG_KG_PER_T * self.mass_t * chance.gauss(1, 0.08)
            for name, pct in (_ARRIVING_SLAG_PCT | {"rest": 25}).items()
        }
        self._believed_pct, self._reported_ms = dict(self.analysis_pct), start_ms
        self._yields = {name: share * chance.gauss(0.92, 0.03) for name, share in _YIELDS.items()}
        for key, mass_kg in self._doses(0.85, 0.0, _SOURCES | {"Mn": "SiMn" if "Si" in self._windows else "FeMn MC"}):
            self._dissolve(key, mass_kg)
            furnace.note_at_tap(name_of(self.shop, key), mass_kg)
        self._yields = {name: min(share * chance.gauss(1, 0.02), 1) for name, share in _YIELDS.items()}

    def sample(self) -> None:
        late_ms = round(self.chance.uniform(3, 6) * MINUTE_MS)
        self._believed_pct = {name: pct * self.chance.gauss(1, 0.012) for name, pct in self.analysis_pct.items()}
        self._reported_ms = self.now_ms + late_ms
        for name, pct in self._believed_pct.items():
            self._note("measurement", name, round(pct, 4 if pct < 0.05 else 3), late_ms=late_ms)

    def trim(self, stage: int) -> None:
        if stage == 0:
            self.sample()
            for name in _ARRIVING_SLAG_PCT:
                pct = round(100 * self._slag_kg[name] / sum(self._slag_kg.values()), 1)
                self._note("measurement", name, pct, late_ms=self._reported_ms - self.now_ms, where="slag")
            self._feed("lime", self.chance.uniform(2, 5) * self.mass_t)
            self._feed("Magnesia", self.chance.uniform(0.2, 0.6) * self.mass_t)
        elif stage == 1:
            self.wait(max(self._reported_ms - self.now_ms, 0) / MINUTE_MS)
            for key, mass_kg in self._doses(self.chance.gauss(1, 0.05), 0.5, _SOURCES):
                self._feed(key, mass_kg)
        else:
            self._feed("aluminium", self.chance.uniform(0.1, 0.4) * self.mass_t)

    def leave(self) -> None:
        self.sample()
        super().leave()

    def _doses(self, share: float, height: float, sources: dict[str, str]) -> list[tuple[str, float]]:
        """For this share of the content that lies so far up each window, one element after the other."""
        expected, doses = dict(self._believed_pct), []
        for name, key in sources.items():
            low, high = self._windows.get(name, (0, 0))
            stuff, lacking_pct = _STOCK[key], share * (low + height * (high - low)) - expected[name]
            if mass_kg := _stepped(stuff, 1000 * self.mass_t * lacking_pct / stuff.analysis_pct[name] / 0.9):
                doses.append((key, mass_kg))
                for other, pct in stuff.analysis_pct.items():
                    expected[other] += 0.9 * mass_kg * pct / (1000 * self.mass_t)
        return doses

    def _feed(self, key: str, mass_kg: float) -> None:
        if mass_kg := _stepped(_STOCK[key], mass_kg):
            self._dissolve(key, mass_kg)
            self._undissolved_k += _STOCK[key].chill_k_per_kg_t * mass_kg / self.mass_t
            self._slag_kg_per_t += (key == "lime") * mass_kg / self.mass_t
            self._note("addition", name_of(self.shop, key), mass_kg)
            self.wait(0.2)

    def _dissolve(self, key: str, mass_kg: float) -> None:
        for name, pct in _STOCK[key].analysis_pct.items():
            if name in self._slag_kg:
                self._slag_kg[name] += mass_kg * pct / 100
            elif name in self._yields:
                self.analysis_pct[name] += self._yields[name] * mass_kg * pct / (1000 * self.mass_t)

    def _run(self, minutes: float, power_kw: float) -> None:
        super()._run(minutes, power_kw)
        minutes, basicity = max(minutes, 0), self._slag_kg["CaO"] / self._slag_kg["SiO2"]
        self.analysis_pct["C"] += 0.0005 * minutes * (power_kw > 0)  # from the electrodes
        self.analysis_pct["Si"] *= math.exp(-0.001 * minutes)
        self.analysis_pct["S"] *= math.exp(-0.0012 * basicity * math.sqrt(self._argon_nm3_per_h) * minutes)


def name_of(shop: Shop, key: str) -> str:
    return shop.materials.get(key, key)


def unit_toml() -> str:
    return (
        f"slag_kg_per_t = {_ARRIVING_SLAG_KG_PER_T}\nslag_pct = {_table(_ARRIVING_SLAG_PCT)}\n"
        "basicity = { min = 2.0, max = 3.8 }\nmgo_pct = { min = 6, max = 12 }\n"
    )


def materials_toml(shop: Shop) -> str:
    return "".join(
        f'"{name_of(shop, key)}" = {{ class = "{stuff.material_class}", analysis_pct = {_table(stuff.analysis_pct)}, '
        f"price_per_kg = {stuff.price_per_kg}, step_kg = {stuff.step_kg} }}\n"
        for key, stuff in _STOCK.items()
    )


def grades_toml() -> str:
    lines = []
    for grade, windows in _WINDOWS_PCT.items():
        least, most = ({name: window[side] for name, window in windows.items()} for side in (0, 1))
        lines.append(
            f'"{grade}" = {{ min_pct = {_table(least)}, max_pct = {_table(most | _MOST_PCT)}, '
            f"aim_temperature_c = {AIMS_C[grade]} }}\n"
        )
    return "".join(lines)


def _stepped(stuff: _Stuff, mass_kg: float) -> float:
    return stuff.step_kg * max(round(mass_kg / stuff.step_kg), 0)


def _table(values: Mapping[str, float]) -> str:
    return f"{{ {', '.join(f'{name} = {value}' for name, value in values.items())} }}"
