"""A simulated ladle with a chemical analysis and a slag, and an operator who alloys it by rule of thumb.

The module also writes the parts of plant.toml that describe these materials, grades and slag.
"""

import math
from collections.abc import Mapping
from typing import Final, NamedTuple

from fedtwin.simulator.arc_furnace import Furnace
from fedtwin.simulator.ladle_furnace import Ladle
from fedtwin.simulator.plant_definitions import AIMS_C, Shop
from fedtwin_twins.events import MINUTE_MS


class _LadleMaterial(NamedTuple):
    material_class: str
    analysis_pct: dict[str, float]
    price_per_kg: float
    step_kg: int  # The feeder gives multiples of this.
    chill_k_per_kg_t: float  # how much a kilogram per tonne cools the bath


# A key in lower case is a class of material, for which each plant has a name of its own.
_MATERIALS: Final = {
    "SiMn": _LadleMaterial("alloy", {"Mn": 65, "Si": 17, "C": 1.8}, 1.05, 5, 1.6),
    "FeMn HC": _LadleMaterial("alloy", {"Mn": 76, "C": 7, "Si": 0.5}, 1.10, 5, 2.1),
    "FeMn MC": _LadleMaterial("alloy", {"Mn": 80, "C": 1.5, "Si": 1}, 1.70, 5, 1.9),
    "FeSi75": _LadleMaterial("alloy", {"Si": 75, "C": 0.1}, 1.40, 5, -0.3),
    "FeCr HC": _LadleMaterial("alloy", {"Cr": 62, "C": 7.5}, 1.50, 5, 2.1),
    "carbon": _LadleMaterial("carbon", {"C": 98}, 0.70, 1, 5.0),
    "aluminium": _LadleMaterial("aluminium", {"Al": 98}, 2.80, 1, 0.1),
    "lime": _LadleMaterial("lime", {"CaO": 93, "MgO": 2, "SiO2": 1.5}, 0.14, 25, 2.4),
    "Magnesia": _LadleMaterial("flux", {"MgO": 90, "CaO": 3, "SiO2": 4}, 0.45, 25, 2.4),
}
# For each grade, the lowest and highest content of each alloying element.
_WINDOWS_PCT: Final = {
    "B500B": {"C": (0.17, 0.22), "Mn": (0.70, 0.90), "Si": (0.15, 0.30)},
    "S355J2": {"C": (0.14, 0.19), "Mn": (1.30, 1.50), "Si": (0.20, 0.40)},
    "42CrMo4": {"C": (0.38, 0.45), "Mn": (0.65, 0.85), "Si": (0.15, 0.35), "Cr": (0.95, 1.15)},
    "DC04": {"C": (0.03, 0.10), "Mn": (0.20, 0.35)},
}
_MAX_RESIDUALS_PCT: Final = {"S": 0.03, "P": 0.025, "Cu": 0.33}
# The material with which the operator raises each element, in the order in which the doses are worked out.
_USUAL_ALLOYS: Final = {"Cr": "FeCr HC", "Mn": "FeMn MC", "Si": "FeSi75", "C": "carbon"}
_ASSUMED_RECOVERY: Final = 0.9  # The operator reckons that this share of each element reaches the steel.
_RECOVERIES: Final = {"C": 0.88, "Mn": 0.94, "Si": 0.83, "Cr": 0.96}
_ARRIVING_SLAG_PCT: Final = {"CaO": 42, "SiO2": 26, "MgO": 7}
_ARRIVING_SLAG_KG_PER_T: Final = 8


class AlloyedLadle(Ladle):
    """A ladle heat whose chemistry is simulated too. `analysis_pct` is the steel's true analysis.

    Creating one also adds the alloys at tapping to the events of the arc furnace that it comes from.
    """

    def __init__(self, furnace: Furnace, start_ms: int, seed: int) -> None:
        super().__init__(furnace.shop, furnace.heat, start_ms, seed, furnace.tapped)
        rng, self._windows = self.rng, _WINDOWS_PCT[furnace.grade]
        usual = {"Mn": 0.10, "Si": 0.005, "Cr": 0.08, "S": 0.032}
        self.analysis_pct = {name: pct * rng.lognormvariate(0, 0.15) for name, pct in usual.items()}
        furnace.extend_sample("C", self.analysis_pct)
        self.analysis_pct |= {"C": furnace.carbon_pct} | {name: furnace.reading(name) for name in ("P", "Cu")}
        self._slag_kg = {
            name: pct / 100 * _ARRIVING_SLAG_KG_PER_T * self.mass_t * rng.gauss(1, 0.08)
            for name, pct in (_ARRIVING_SLAG_PCT | {"rest": 25}).items()
        }
        self._believed_pct, self._reported_ms = dict(self.analysis_pct), start_ms
        self._recoveries = {name: share * rng.gauss(0.92, 0.03) for name, share in _RECOVERIES.items()}
        tapping_alloys = _USUAL_ALLOYS | {"Mn": "SiMn" if "Si" in self._windows else "FeMn MC"}
        for key, mass_kg in self._plan_doses(share=0.85, window_position=0.0, alloys=tapping_alloys):
            self._dissolve(key, mass_kg)
            furnace.record_tap_addition(material_name(self.shop, key), mass_kg)
        self._recoveries = {name: min(share * rng.gauss(1, 0.02), 1) for name, share in _RECOVERIES.items()}

    def sample(self) -> None:
        """Take a sample of the steel. Its slightly noisy analysis arrives 3 to 6 minutes later."""
        late_ms = round(self.rng.uniform(3, 6) * MINUTE_MS)
        self._believed_pct = {name: pct * self.rng.gauss(1, 0.012) for name, pct in self.analysis_pct.items()}
        self._reported_ms = self.now_ms + late_ms
        for name, pct in self._believed_pct.items():
            self._record("measurement", name, round(pct, 4 if pct < 0.05 else 3), late_ms=late_ms)

    def trim(self, stage: int) -> None:
        """Do a stage's work: sample and build the slag (0), alloy to mid-grade (1), or add aluminium (2)."""
        if stage == 0:
            self.sample()
            for name in _ARRIVING_SLAG_PCT:
                pct = round(100 * self._slag_kg[name] / sum(self._slag_kg.values()), 1)
                self._record("measurement", name, pct, late_ms=self._reported_ms - self.now_ms, where="slag")
            self._add_material("lime", self.rng.uniform(2, 5) * self.mass_t)
            self._add_material("Magnesia", self.rng.uniform(0.2, 0.6) * self.mass_t)
        elif stage == 1:
            self.wait(max(self._reported_ms - self.now_ms, 0) / MINUTE_MS)
            for key, mass_kg in self._plan_doses(self.rng.gauss(1, 0.05), window_position=0.5, alloys=_USUAL_ALLOYS):
                self._add_material(key, mass_kg)
        else:
            self._add_material("aluminium", self.rng.uniform(0.1, 0.4) * self.mass_t)

    def leave(self) -> None:
        """Take the final sample, and end the heat."""
        self.sample()
        super().leave()

    def _plan_doses(self, share: float, window_position: float, alloys: dict[str, str]) -> list[tuple[str, float]]:
        """Return the materials and masses that the operator works out, one element after the other.

        Each element's target is `share` times the content at `window_position`, which runs from 0 at the grade's
        lower limit to 1 at its upper limit. `alloys` names the material for each element.
        """
        expected, doses = dict(self._believed_pct), []
        for name, key in alloys.items():
            low, high = self._windows.get(name, (0, 0))
            material = _MATERIALS[key]
            lacking_pct = share * (low + window_position * (high - low)) - expected[name]
            needed_kg = 1000 * self.mass_t * lacking_pct / material.analysis_pct[name] / _ASSUMED_RECOVERY
            if mass_kg := _round_to_step(material, needed_kg):
                doses.append((key, mass_kg))
                for other, pct in material.analysis_pct.items():
                    expected[other] += _ASSUMED_RECOVERY * mass_kg * pct / (1000 * self.mass_t)
        return doses

    def _add_material(self, key: str, mass_kg: float) -> None:
        if mass_kg := _round_to_step(_MATERIALS[key], mass_kg):
            self._dissolve(key, mass_kg)
            self._undissolved_k += _MATERIALS[key].chill_k_per_kg_t * mass_kg / self.mass_t
            self._slag_kg_per_t += (key == "lime") * mass_kg / self.mass_t
            self._record("addition", material_name(self.shop, key), mass_kg)
            self.wait(0.2)

    def _dissolve(self, key: str, mass_kg: float) -> None:
        """Add a material's oxides to the slag, and the recovered part of its elements to the steel."""
        for name, pct in _MATERIALS[key].analysis_pct.items():
            if name in self._slag_kg:
                self._slag_kg[name] += mass_kg * pct / 100
            elif name in self._recoveries:
                self.analysis_pct[name] += self._recoveries[name] * mass_kg * pct / (1000 * self.mass_t)

    def _run(self, minutes: float, power_kw: float) -> None:
        """Advance the temperature and the chemistry: carbon rises, silicon fades, and the slag takes up sulphur."""
        super()._run(minutes, power_kw)
        minutes, basicity = max(minutes, 0), self._slag_kg["CaO"] / self._slag_kg["SiO2"]
        self.analysis_pct["C"] += 0.0005 * minutes * (power_kw > 0)  # from the electrodes
        self.analysis_pct["Si"] *= math.exp(-0.001 * minutes)
        self.analysis_pct["S"] *= math.exp(-0.0012 * basicity * math.sqrt(self._argon_nm3_per_h) * minutes)


def material_name(shop: Shop, key: str) -> str:
    """Return the plant's own name for a material."""
    return shop.materials.get(key, key)


def unit_toml() -> str:
    """Return the lines of plant.toml that describe the ladle furnace's slag."""
    return (
        f"slag_kg_per_t = {_ARRIVING_SLAG_KG_PER_T}\nslag_pct = {_toml_table(_ARRIVING_SLAG_PCT)}\n"
        "basicity = { min = 2.0, max = 3.8 }\nmgo_pct = { min = 6, max = 12 }\n"
    )


def materials_toml(shop: Shop) -> str:
    """Return the lines of plant.toml's `[materials]`, with analyses and prices."""
    return "".join(
        f'"{material_name(shop, key)}" = {{ class = "{material.material_class}", '
        f"analysis_pct = {_toml_table(material.analysis_pct)}, "
        f"price_per_kg = {material.price_per_kg}, step_kg = {material.step_kg} }}\n"
        for key, material in _MATERIALS.items()
    )


def grades_toml() -> str:
    """Return the lines of plant.toml's `[grades]`, with limits and aim temperatures."""
    lines = []
    for grade, windows in _WINDOWS_PCT.items():
        min_pct, max_pct = ({name: window[side] for name, window in windows.items()} for side in (0, 1))
        lines.append(
            f'"{grade}" = {{ min_pct = {_toml_table(min_pct)}, max_pct = {_toml_table(max_pct | _MAX_RESIDUALS_PCT)}, '
            f"aim_temperature_c = {AIMS_C[grade]} }}\n"
        )
    return "".join(lines)


def _round_to_step(material: _LadleMaterial, mass_kg: float) -> float:
    return material.step_kg * max(round(mass_kg / material.step_kg), 0)


def _toml_table(values: Mapping[str, float]) -> str:
    return f"{{ {', '.join(f'{name} = {value}' for name, value in values.items())} }}"
