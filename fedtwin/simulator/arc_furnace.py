"""A simulated electric arc furnace.

The physics is deliberately not the twin's. Scrap and bath each have a temperature, and heat that enters the scrap
partly warms and partly melts it. The slag foams on the CO that forms, carbon burns by a saturating law, and dissolved
oxygen also follows the slag's FeO. Each basket has its own yield, carbon and need of energy, which are not reported.
"""

import math
from typing import Final

from fedtwin.simulator.plant_definitions import AIMS_C, Shop
from fedtwin.simulator.simulated_heat import SimulatedHeat, TappedSteel
from fedtwin_twins.events import MINUTE_MS

_STEP_MS: Final = 10_000
_REPORT_MS: Final = 2 * MINUTE_MS  # between readings of the energy counter
_MELTING_C: Final = 1515.0
_MELT_KWH_PER_T: Final = 356.0  # from cold scrap to liquid at the melting point
_SCRAP_KWH_PER_T_K: Final = 0.19
_STEEL_KWH_PER_T_K: Final = 0.225
_SLAG_KWH_PER_T_K: Final = 0.34
_MIN_CARBON_PCT: Final = 0.025  # Oxygen cannot burn the bath's carbon below this.

# Stoichiometry, and the heating value of natural gas.
_OXYGEN_NM3_PER_KG_CARBON: Final = 0.933  # to burn it to CO
_OXYGEN_NM3_PER_KG_IRON: Final = 0.201  # to burn it to FeO
_IRON_PER_CARBON: Final = 4.65  # the mass of iron that a mass of carbon reduces from FeO
_FEO_PER_IRON: Final = 1.29
_GAS_KWH_PER_NM3: Final = 10.0

# These are chosen to be plausible, and are not a real plant's.
_ELECTRICAL_EFFICIENCY: Final = 0.91
_LANCE_EFFICIENCY: Final = 0.88  # the share of the lance's oxygen that reacts
_HALF_RATE_CARBON_PCT: Final = 0.22  # With this much burnable carbon, half of the oxygen goes to it.
_IRON_OXYGEN_SHARE: Final = 0.75  # of the oxygen that burns metal; silicon and manganese take the rest
_CARBON_BURNING_KWH_PER_KG: Final = 2.2
_METAL_BURNING_KWH_PER_NM3: Final = 6.4
_FEO_REDUCTION_KWH_PER_KG: Final = 3.2  # taken up for each kg of carbon
_OPEN_ROOF_LOSS_KW: Final = 7000  # of a 100 t furnace


class Furnace(SimulatedHeat):
    """One simulated heat in the arc furnace. Its methods are the operator's actions.

    `bath_c`, `carbon_pct` and `scrap_t` (still unmelted) are the true state. `events` is what the plant gets to know.
    """

    def __init__(self, shop: Shop, heat: str, start_ms: int, seed: int) -> None:
        super().__init__(shop, shop.eaf.unit, heat, start_ms, f"{seed} {shop.name} {heat} eaf")
        rng = self.rng
        self.grade = rng.choice(list(AIMS_C))
        self.liquid_t, self.bath_c = shop.eaf.heel_mass_t * rng.gauss(1, 0.1), rng.gauss(1570, 12)
        self.scrap_t = self.charged_t = self.energy_kwh = 0.0
        self.tapped: TappedSteel | None = None
        self.powered = False
        self.baskets, self.charged_ms = 0, start_ms
        self.dips: list[tuple[float, float]] = []  # the energy counter, and the reading
        self._scrap_c, self._scrap_energy_factor, self._foam = 25.0, 1.0, 0.0
        self._carbon_kg, self._scrap_carbon_kg = 0.7 * self.liquid_t, 0.0
        self._slag_t, self._feo_t = 0.1 * self.liquid_t, 0.02 * self.liquid_t
        self._copper_pct = rng.lognormvariate(math.log(0.2), 0.25)
        self._power_kw = 1000 * shop.eaf.power_mw * rng.gauss(1, 0.03)
        self._flows_per_h = {"gas_nm3": 0.0, "oxygen_nm3": 0.0, "carbon_kg": 0.0}
        self._next_heel_t = shop.eaf.heel_mass_t * rng.gauss(1, 0.1)
        self._record("marker", "start")
        self._record("setting", "grade", text=self.grade)
        self._report_energy()

    @property
    def carbon_pct(self) -> float:
        """Return the bath's true carbon content."""
        return self._carbon_kg / self.liquid_t / 10

    @property
    def oxygen_ppm(self) -> float:
        """Return the bath's true dissolved oxygen, which rises as carbon falls and as the slag gains FeO."""
        return 27 / self.carbon_pct + 800 * self._feo_t / self._slag_t

    @property
    def kwh_per_min(self) -> float:
        """Return the electrical energy that the furnace draws in a minute with the power on."""
        return self._power_kw / 60

    def charge(self, scrap_t: float, lime_kg: float, carbon_kg: float) -> None:
        """Open the roof and drop a basket. The power stays off."""
        rng, names = self.rng, self.shop.materials
        self.power(False)
        self.blow(gas_nm3=0, oxygen_nm3=0, carbon_kg=0)
        self._record("marker", "roof_open")
        self._run(rng.uniform(0.6, 1.0), roof_open=True)
        weights_kg = {self.shop.eaf.scrap: 1000 * scrap_t, names["lime"]: lime_kg, names["carbon"]: carbon_kg}
        for name, mass_kg in weights_kg.items():
            if mass_kg:
                self._record("addition", name, round(mass_kg, -1))
        metal_t = scrap_t * rng.gauss(0.95, 0.006)
        new_share = metal_t / (self.scrap_t + metal_t)
        self._scrap_c += new_share * (25 - self._scrap_c)
        self._scrap_energy_factor += new_share * (rng.gauss(1, self.shop.eaf.scrap_sd) - self._scrap_energy_factor)
        self.scrap_t += metal_t
        self.charged_t += scrap_t
        self._scrap_carbon_kg += metal_t * rng.lognormvariate(math.log(2.2), 0.2) + 0.42 * carbon_kg
        # Lime and dirt lie in the scrap, which is where their heat is taken from.
        slag_formers_t = lime_kg / 1000 + 0.025 * scrap_t
        self._slag_t += slag_formers_t
        self._scrap_energy_factor += slag_formers_t * _SLAG_KWH_PER_T_K * self.bath_c / (self.scrap_t * _MELT_KWH_PER_T)
        self._run(rng.uniform(0.8, 1.4), roof_open=True)
        self._record("marker", "roof_closed")
        self.baskets, self.charged_ms = self.baskets + 1, self.now_ms

    def power(self, on: bool) -> None:
        """Switch the arc on or off."""
        if on != self.powered:
            self.powered = on
            self._record("marker", "power_on" if on else "power_off")
            self._report_energy()

    def blow(self, **per_h: float) -> None:
        """Set the flows of `gas_nm3`, `oxygen_nm3` or `carbon_kg`."""
        for name, flow in per_h.items():
            if round(flow) != self._flows_per_h[name]:
                self._flows_per_h[name] = round(flow)
                self._record("rate", name, round(flow))

    def wait(self, minutes: float) -> None:
        """Let time pass with the roof closed, and with the power and flows as they are."""
        self._run(minutes, roof_open=False)

    def dip(self) -> float:
        """Measure temperature and oxygen with one probe, and return the temperature. Unmelted scrap adds scatter."""
        self._report_energy()
        self._record("measurement", "oxygen_ppm", round(self.oxygen_ppm * self.rng.lognormvariate(0, 0.07)))
        reading_c = self._dip(self.bath_c + self.rng.gauss(0, 3 + min(100 * self.scrap_t / self.liquid_t, 10)))
        self.dips.append((self.energy_kwh, reading_c))
        return reading_c

    def sample(self) -> None:
        """Take a sample for carbon, phosphorus and copper. Its analysis arrives some minutes later."""
        rng = self.rng
        late_ms, phosphorus_pct = 1000 * rng.randint(150, 360), rng.lognormvariate(math.log(0.012), 0.3)
        for element, pct in {"C": self.carbon_pct, "P": phosphorus_pct, "Cu": self._copper_pct}.items():
            self._record("measurement", element, round(pct * rng.gauss(1, 0.04), 3), late_ms=late_ms)

    def tap(self) -> None:
        """Tap all the steel but the next heel into the ladle, weigh it, and end the heat."""
        self.power(False)
        self.blow(gas_nm3=0, oxygen_nm3=0, carbon_kg=0)
        self._record("marker", "tap")
        mass_t = self.liquid_t - self._next_heel_t
        self.tapped = TappedSteel(self.grade, mass_t, self.bath_c)
        self.now_ms += 1000 * self.rng.randint(120, 180)
        self._record("measurement", "steel_mass_t", round(mass_t + self.rng.gauss(0, 0.4), 1))
        self._record("marker", "end")

    def _report_energy(self) -> None:
        self._reported_ms = self.now_ms
        self._record("counter", "electricity_kwh", round(self.energy_kwh))

    def _run(self, minutes: float, roof_open: bool) -> None:
        until_ms = self.now_ms + 1000 * round(60 * minutes)
        while (step_ms := min(_STEP_MS, until_ms - self.now_ms)) > 0:
            self._step(step_ms / MINUTE_MS, roof_open)
            self.now_ms += step_ms
            if self.powered and self.now_ms - self._reported_ms >= _REPORT_MS:
                self._report_energy()

    def _step(self, step_min: float, roof_open: bool) -> None:
        """Advance the heat balance of scrap and bath by one short step."""
        nominal_t, hours = self.shop.steel_mass_t, step_min / 60
        scrap_cover = self.scrap_t / (self.scrap_t + 0.06 * nominal_t)  # the share of the arc that scrap hides
        chemical_kwh, burnt_kg = self._react(hours)
        steady_foam = math.tanh(burnt_kg / step_min / (0.3 * nominal_t))  # from 0 to 1, by the rate at which CO forms
        self._foam += (steady_foam - self._foam) * min(step_min / 1.5, 1)

        drawn_kwh = self._power_kw * hours * self.powered
        self.energy_kwh += drawn_kwh
        flat_bath_efficiency = 0.58 + 0.38 * self._foam  # Foam shields the walls from an arc that no scrap hides.
        arc_kwh = drawn_kwh * _ELECTRICAL_EFFICIENCY * (scrap_cover + (1 - scrap_cover) * flat_bath_efficiency)
        burner_efficiency = 0.15 + 0.65 * scrap_cover * (1 - self._scrap_c / _MELTING_C)  # best on cold scrap
        flame_kwh = _GAS_KWH_PER_NM3 * self._flows_per_h["gas_nm3"] * hours * burner_efficiency
        radiation = (1 - 0.75 * scrap_cover) * ((self.bath_c + 273) / 1873) ** 4  # 1 for a flat bath at 1600 °C
        wall_kw = self.shop.eaf.wall_loss * (1300 + 4800 * radiation)  # of a 100 t furnace
        lost_kw = (nominal_t / 100) ** 0.7 * (wall_kw + _OPEN_ROOF_LOSS_KW * roof_open)

        bath_kwh_per_k = _STEEL_KWH_PER_T_K * self.liquid_t + _SLAG_KWH_PER_T_K * self._slag_t
        # The bath gives this share of its heat above the melting point to the scrap that stands in it.
        contact_share = -math.expm1(-step_min * 9 * math.sqrt(self.scrap_t / nominal_t))
        bath_to_scrap_kwh = contact_share * bath_kwh_per_k * max(self.bath_c - _MELTING_C, 0)
        scrap_kwh = scrap_cover * (0.6 * arc_kwh + flame_kwh - lost_kw * hours) + bath_to_scrap_kwh
        bath_kwh = arc_kwh + flame_kwh + chemical_kwh - lost_kw * hours - self._melt(scrap_kwh)
        self.bath_c += bath_kwh / bath_kwh_per_k

    def _melt(self, offered_kwh: float) -> float:
        """Warm and melt scrap with the energy offered. Return the kWh taken, including the melt's superheat."""
        if not self.scrap_t:
            return 0.0
        melting_kwh = max(offered_kwh, 0) * min(0.35 + self._scrap_c / _MELTING_C, 1)
        need_kwh_per_t = _MELT_KWH_PER_T * self._scrap_energy_factor - _SCRAP_KWH_PER_T_K * (self._scrap_c - 25)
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
        """React the blown oxygen and carbon. Return the kWh released, and the kg of carbon that became CO."""
        oxygen_nm3 = _LANCE_EFFICIENCY * self._flows_per_h["oxygen_nm3"] * hours
        burnable_pct = max(self.carbon_pct - _MIN_CARBON_PCT, 0)
        carbon_oxygen_nm3 = oxygen_nm3 * burnable_pct / (burnable_pct + _HALF_RATE_CARBON_PCT)
        burnt_kg = min(carbon_oxygen_nm3 / _OXYGEN_NM3_PER_KG_CARBON, 10 * burnable_pct * self.liquid_t)
        metal_oxygen_nm3 = oxygen_nm3 - _OXYGEN_NM3_PER_KG_CARBON * burnt_kg
        reducing_carbon_kg = min(0.6 * self._flows_per_h["carbon_kg"] * hours, 100 * self._feo_t)
        oxidised_iron_kg = _IRON_OXYGEN_SHARE * metal_oxygen_nm3 / _OXYGEN_NM3_PER_KG_IRON
        slagged_iron_t = (oxidised_iron_kg - _IRON_PER_CARBON * reducing_carbon_kg) / 1000
        self._carbon_kg -= burnt_kg
        self.liquid_t -= slagged_iron_t + 0.0006 * metal_oxygen_nm3  # The second term is silicon and manganese,
        self._slag_t += _FEO_PER_IRON * slagged_iron_t + 0.001 * metal_oxygen_nm3  # and here it is their oxides.
        self._feo_t += _FEO_PER_IRON * slagged_iron_t
        released_kwh = (
            _CARBON_BURNING_KWH_PER_KG * burnt_kg
            + _METAL_BURNING_KWH_PER_NM3 * metal_oxygen_nm3
            - _FEO_REDUCTION_KWH_PER_KG * reducing_carbon_kg
        )
        return released_kwh, burnt_kg + reducing_carbon_kg
