"""A simulated electric arc furnace.

The physics is deliberately not the twin's. Scrap and bath each have a temperature, and heat that enters the scrap
partly warms and partly melts it. The slag foams on the CO that forms, carbon burns by a saturating law, and dissolved
oxygen also follows the slag's FeO. Each basket has its own yield, carbon and need of energy, which nobody weighs.
"""

import math
from typing import Final

from fedtwin.simulator.heat import Heat, Tapped
from fedtwin.simulator.shops import AIMS_C, Shop
from fedtwin_twins.events import MINUTE_MS

_STEP_MS: Final = 10_000
_REPORT_MS: Final = 2 * MINUTE_MS  # between readings of the energy counter
_MELTING_C: Final = 1515.0
_MELT_KWH_PER_T: Final = 356.0  # from cold scrap to liquid at the melting point
_SCRAP_KWH_PER_T_K: Final = 0.19
_STEEL_KWH_PER_T_K: Final = 0.225
_SLAG_KWH_PER_T_K: Final = 0.34
_LEAST_CARBON_PCT: Final = 0.025


class Furnace(Heat):
    """One heat. `bath_c`, `carbon_pct` and `scrap_t` are the truth, and `events` is what the plant gets to know."""

    def __init__(self, shop: Shop, heat: str, start_ms: int, seed: int) -> None:
        super().__init__(shop, shop.eaf.unit, heat, start_ms, f"{seed} {shop.name} {heat} eaf")
        chance = self.chance
        self.grade = chance.choice(list(AIMS_C))
        self.liquid_t, self.bath_c = shop.eaf.heel_mass_t * chance.gauss(1, 0.1), chance.gauss(1570, 12)
        self.scrap_t = self.charged_t = self.energy_kwh = 0.0
        self.tapped: Tapped | None = None
        self.powered = False
        self.baskets, self.charged_ms = 0, start_ms
        self.dips: list[tuple[float, float]] = []  # the energy counter, and the reading
        self._scrap_c, self._scrap_need, self._foam = 25.0, 1.0, 0.0
        self._carbon_kg, self._scrap_carbon_kg = 0.7 * self.liquid_t, 0.0
        self._slag_t, self._feo_t = 0.1 * self.liquid_t, 0.02 * self.liquid_t
        self._copper_pct = chance.lognormvariate(math.log(0.2), 0.25)
        self._power_kw = 1000 * shop.eaf.power_mw * chance.gauss(1, 0.03)
        self._per_h = {"gas_nm3": 0.0, "oxygen_nm3": 0.0, "carbon_kg": 0.0}
        self._left_t = shop.eaf.heel_mass_t * chance.gauss(1, 0.1)
        self._note("marker", "start")
        self._note("setting", "grade", text=self.grade)
        self._report_energy()

    @property
    def carbon_pct(self) -> float:
        return self._carbon_kg / self.liquid_t / 10

    @property
    def oxygen_ppm(self) -> float:
        return 27 / self.carbon_pct + 800 * self._feo_t / self._slag_t

    @property
    def kwh_per_min(self) -> float:
        return self._power_kw / 60

    def charge(self, scrap_t: float, lime_kg: float, carbon_kg: float) -> None:
        """Open the roof and drop a basket. The power stays off."""
        chance, names = self.chance, self.shop.materials
        self.power(False)
        self.blow(gas_nm3=0, oxygen_nm3=0, carbon_kg=0)
        self._note("marker", "roof_open")
        self._run(chance.uniform(0.6, 1.0), roof_open=True)
        weights_kg = {self.shop.eaf.scrap: 1000 * scrap_t, names["lime"]: lime_kg, names["carbon"]: carbon_kg}
        for name, mass_kg in weights_kg.items():
            if mass_kg:
                self._note("addition", name, round(mass_kg, -1))
        metal_t = scrap_t * chance.gauss(0.95, 0.006)
        new = metal_t / (self.scrap_t + metal_t)
        self._scrap_c += new * (25 - self._scrap_c)
        self._scrap_need += new * (chance.gauss(1, self.shop.eaf.scrap_sd) - self._scrap_need)
        self.scrap_t += metal_t
        self.charged_t += scrap_t
        self._scrap_carbon_kg += metal_t * chance.lognormvariate(math.log(2.2), 0.2) + 0.42 * carbon_kg
        # Lime and dirt lie in the scrap, which is where their heat is taken from.
        formers_t = lime_kg / 1000 + 0.025 * scrap_t
        self._slag_t += formers_t
        self._scrap_need += formers_t * _SLAG_KWH_PER_T_K * self.bath_c / (self.scrap_t * _MELT_KWH_PER_T)
        self._run(chance.uniform(0.8, 1.4), roof_open=True)
        self._note("marker", "roof_closed")
        self.baskets, self.charged_ms = self.baskets + 1, self.now_ms

    def power(self, on: bool) -> None:
        if on != self.powered:
            self.powered = on
            self._note("marker", "power_on" if on else "power_off")
            self._report_energy()

    def blow(self, **per_h: float) -> None:
        """Set the flows of `gas_nm3`, `oxygen_nm3` or `carbon_kg`."""
        for name, flow in per_h.items():
            if round(flow) != self._per_h[name]:
                self._per_h[name] = round(flow)
                self._note("rate", name, round(flow))

    def wait(self, minutes: float) -> None:
        self._run(minutes, roof_open=False)

    def dip(self) -> float:
        """Temperature and oxygen from one probe. Beside scrap that still stands, the bath is uneven."""
        self._report_energy()
        self._note("measurement", "oxygen_ppm", round(self.oxygen_ppm * self.chance.lognormvariate(0, 0.07)))
        reading_c = self._dip(self.bath_c + self.chance.gauss(0, 3 + min(100 * self.scrap_t / self.liquid_t, 10)))
        self.dips.append((self.energy_kwh, reading_c))
        return reading_c

    def sample(self) -> None:
        """The laboratory answers minutes later."""
        chance = self.chance
        late_ms, phosphorus_pct = 1000 * chance.randint(150, 360), chance.lognormvariate(math.log(0.012), 0.3)
        for element, pct in {"C": self.carbon_pct, "P": phosphorus_pct, "Cu": self._copper_pct}.items():
            self._note("measurement", element, round(pct * chance.gauss(1, 0.04), 3), late_ms=late_ms)

    def tap(self) -> None:
        self.power(False)
        self.blow(gas_nm3=0, oxygen_nm3=0, carbon_kg=0)
        self._note("marker", "tap")
        mass_t = self.liquid_t - self._left_t
        self.tapped = Tapped(self.grade, mass_t, self.bath_c)
        self.now_ms += 1000 * self.chance.randint(120, 180)
        self._note("measurement", "steel_mass_t", round(mass_t + self.chance.gauss(0, 0.4), 1))
        self._note("marker", "end")

    def _report_energy(self) -> None:
        self._reported_ms = self.now_ms
        self._note("counter", "electricity_kwh", round(self.energy_kwh))

    def _run(self, minutes: float, roof_open: bool) -> None:
        until_ms = self.now_ms + 1000 * round(60 * minutes)
        while (step_ms := min(_STEP_MS, until_ms - self.now_ms)) > 0:
            self._step(step_ms / MINUTE_MS, roof_open)
            self.now_ms += step_ms
            if self.powered and self.now_ms - self._reported_ms >= _REPORT_MS:
                self._report_energy()

    def _step(self, step_min: float, roof_open: bool) -> None:
        nominal_t, hours = self.shop.steel_mass_t, step_min / 60
        cover = self.scrap_t / (self.scrap_t + 0.06 * nominal_t)  # the share of the arc that scrap hides
        chemical_kwh, burnt_kg = self._react(hours)
        self._foam += (math.tanh(burnt_kg / step_min / (0.3 * nominal_t)) - self._foam) * min(step_min / 1.5, 1)

        drawn_kwh = self._power_kw * hours * self.powered
        self.energy_kwh += drawn_kwh
        arc_kwh = drawn_kwh * 0.91 * (cover + (1 - cover) * (0.58 + 0.38 * self._foam))
        flame_kwh = 10.0 * self._per_h["gas_nm3"] * hours * (0.15 + 0.65 * cover * (1 - self._scrap_c / _MELTING_C))
        glow = (1 - 0.75 * cover) * ((self.bath_c + 273) / 1873) ** 4
        lost_kw = (nominal_t / 100) ** 0.7 * (self.shop.eaf.wall_loss * (1300 + 4800 * glow) + 7000 * roof_open)

        bath_kwh_per_k = _STEEL_KWH_PER_T_K * self.liquid_t + _SLAG_KWH_PER_T_K * self._slag_t
        washing = -math.expm1(-step_min * 9 * math.sqrt(self.scrap_t / nominal_t))
        washed_kwh = washing * bath_kwh_per_k * max(self.bath_c - _MELTING_C, 0)
        scrap_kwh = cover * (0.6 * arc_kwh + flame_kwh - lost_kw * hours) + washed_kwh
        bath_kwh = arc_kwh + flame_kwh + chemical_kwh - lost_kw * hours - self._melt(scrap_kwh)
        self.bath_c += bath_kwh / bath_kwh_per_k

    def _melt(self, offered_kwh: float) -> float:
        """Warm and melt the scrap. Returns the kWh that this takes, with those that bring the melt to the bath's."""
        if not self.scrap_t:
            return 0.0
        melting_kwh = max(offered_kwh, 0) * min(0.35 + self._scrap_c / _MELTING_C, 1)
        need_kwh_per_t = _MELT_KWH_PER_T * self._scrap_need - _SCRAP_KWH_PER_T_K * (self._scrap_c - 25)
        melted_t = min(melting_kwh / need_kwh_per_t, self.scrap_t)
        dissolved_kg = self._scrap_carbon_kg * melted_t / self.scrap_t
        self._scrap_carbon_kg -= dissolved_kg
        self._carbon_kg += dissolved_kg
        self.scrap_t -= melted_t
        self.liquid_t += melted_t
        warming_kwh = offered_kwh - melting_kwh if self.scrap_t > 1 else 0.0
        self._scrap_c += warming_kwh / (_SCRAP_KWH_PER_T_K * max(self.scrap_t, 1))
        return warming_kwh + melted_t * (need_kwh_per_t + _STEEL_KWH_PER_T_K * (self.bath_c - _MELTING_C))

    def _react(self, hours: float) -> tuple[float, float]:
        """Spend the lance's oxygen and the injected carbon. Returns the kWh set free and the kg of carbon burnt."""
        oxygen_nm3 = 0.88 * self._per_h["oxygen_nm3"] * hours
        spare_pct = max(self.carbon_pct - _LEAST_CARBON_PCT, 0)
        burnt_kg = min(oxygen_nm3 * spare_pct / (spare_pct + 0.22) / 0.933, 10 * spare_pct * self.liquid_t)
        metal_nm3 = oxygen_nm3 - 0.933 * burnt_kg
        reducing_kg = min(0.6 * self._per_h["carbon_kg"] * hours, 100 * self._feo_t)
        iron_t = (0.75 * metal_nm3 / 0.201 - 4.65 * reducing_kg) / 1000  # Silicon and manganese take the rest.
        self._carbon_kg -= burnt_kg
        self.liquid_t -= iron_t + 0.0006 * metal_nm3
        self._feo_t += 1.29 * iron_t
        self._slag_t += 1.29 * iron_t + 0.001 * metal_nm3
        return 2.2 * burnt_kg + 6.4 * metal_nm3 - 3.2 * reducing_kg, burnt_kg + reducing_kg
