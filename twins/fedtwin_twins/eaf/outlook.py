"""One heat as it is known at one moment: its account, its set-points, its state and what had to be assumed."""

from dataclasses import dataclass
from functools import cached_property
from typing import Final

import numpy as np
from numpy.typing import NDArray

from fedtwin_twins.contract import Floats, Mask, Model, Prediction
from fedtwin_twins.eaf import layout as at
from fedtwin_twins.eaf import log as events
from fedtwin_twins.eaf import pieces
from fedtwin_twins.eaf.account import BLIND, TOTALS
from fedtwin_twins.eaf.equation import probe_var
from fedtwin_twins.eaf.fitting import furnace_of, with_interval
from fedtwin_twins.eaf.habits import fill_in, habits, recent_steps_k
from fedtwin_twins.eaf.kernel import Rows, Schedule
from fedtwin_twins.eaf.log import Log, class_of, read_log
from fedtwin_twins.eaf.materials import CARBON, DRI, HEEL, HOT_METAL, LIME, SCRAP
from fedtwin_twins.eaf.parameters import Furnace
from fedtwin_twins.eaf.practice import Nominal, nominal_practice
from fedtwin_twins.eaf.results import SetPoints
from fedtwin_twins.eaf.schedule import trace
from fedtwin_twins.events import MINUTE_MS
from fedtwin_twins.flows import RATE
from fedtwin_twins.heats import Heats
from fedtwin_twins.plant import PlantDescription

_HIGHEST_AIMS: Final = {"aim_temperature_c": np.inf, "aim_carbon_pct": 2.0, "aim_oxygen_ppm": 2500.0}
_LONGEST_SILENCE_MS: Final = 180 * MINUTE_MS
_OVERDUE_MIN: Final = 5.0
_ASSUMED: Final = {
    pieces.MATERIAL + SCRAP: ("A basket has no weight", "t", 1),
    pieces.MATERIAL + DRI: ("No DRI is reported", "t", 1),
    pieces.MATERIAL + HOT_METAL: ("No hot metal is reported", "t", 1),
    pieces.MATERIAL + LIME: ("No lime is reported", "kg", 1000),
    pieces.MATERIAL + CARBON: ("No charge carbon is reported", "kg", 1000),
    pieces.POWER: ("Some arcing has no energy report", "kWh", 1),
    pieces.GAS: ("No gas is reported", "Nm3", 1),
    pieces.LANCE: ("No lance oxygen is reported", "Nm3", 1),
    pieces.INJECTION: ("No injected carbon is reported", "kg", 1),
}
_DOUBTS: Final = {
    pieces.BOOKED_LATE: "Part of the charge was booked late, as a total: it is taken to have gone in as usual.",
    pieces.LEFT_OUT: "An amount that the furnace cannot take is left out.",
    pieces.UNEXPLAINED: "The electricity reports have a gap: it is taken for a time with the power off.",
}


@dataclass(frozen=True)
class Outlook:
    fitted: Model
    furnace: Furnace
    heat: Heats
    plant: PlantDescription
    log: Log
    nominal: Nominal
    now_ms: int
    origin_ms: int
    rows: Rows  # of the schedule's reports: at the marks, after each reading, and at the end
    states: Floats  # likewise
    pieces: Floats
    baskets: Floats
    electricity: int
    kwh_per_min: float
    recent_steps_k: Floats

    @property
    def state(self) -> Floats:
        return self.states[-1]  # type: ignore[no-any-return]

    @cached_property
    def names(self) -> NDArray[np.object_]:
        """Of the events."""
        return self.heat.events["name"].to_numpy(object)

    @cached_property
    def in_bath(self) -> Mask:
        """Which events are measurements of the bath."""
        return np.asarray(self.heat.is_a("measurement") & (self.heat.events["where"].array == "bath"))

    @cached_property
    def tapped(self) -> bool:
        return bool(((self.log.role == events.OVER) & (self.log.start_min <= self.minutes(self.now_ms))).any())

    @cached_property
    def trust(self) -> dict[int, float]:
        """By event, in time order: the chance that a reading was good, as it seemed when it was taken."""
        read = self.rows[:, at.EVENT] >= 0
        return dict(zip(self.rows[read, at.EVENT].astype(int).tolist(), self.states[read, at.TRUST], strict=True))

    @cached_property
    def set_points(self) -> SetPoints:
        unit = self.plant.units[self.heat.unit[0]]
        given = self.heat.is_a("setting") & (self.log.value >= 0)
        own = dict(zip(self.names[given], self.log.value[given].tolist(), strict=True))

        def degree(name: str) -> float:
            return float(own[name] if own.get(name, 2) <= 1 else getattr(unit, name))

        aims = (
            own[name] if 0 < own.get(name, 0) <= top else getattr(unit, name) for name, top in _HIGHEST_AIMS.items()
        )
        heel_t = self.mass_t(HEEL)
        return SetPoints(degree("basket_meltdown"), degree("burner_meltdown"), heel_t, *aims)

    @cached_property
    def meter_silent(self) -> bool:
        """Burners or lance have run for minutes since the last word of the electricity, and no marker stands in."""
        log, run = self.log, self.pieces
        metered = log.role == pieces.POWER
        if not metered.any() or (log.role == events.POWER_ON).any() or (log.form[metered] == RATE).all():
            return False
        blown = np.isin(run[:, pieces.WHAT], (pieces.GAS, pieces.LANCE)) & (run[:, pieces.AMOUNT] > 0)
        since_min = run[blown, pieces.END] - np.maximum(run[blown, pieces.START], log.end_min[metered].max())
        return bool(since_min.clip(0).sum() > _OVERDUE_MIN)

    @cached_property
    def degraded(self) -> list[str]:
        assumed = self.pieces[self.pieces[:, pieces.SOURCE] == pieces.ASSUMED]
        found = []
        if self.electricity == BLIND and len(assumed[assumed[:, pieces.WHAT] == pieces.POWER]) + len(self.trust):
            found.append("The electricity has no times: the twin follows the nominal practice and the dips.")
            assumed = assumed[assumed[:, pieces.WHAT] >= pieces.MATERIAL]
        elif self.electricity == TOTALS:
            found.append("Only totals are reported: they are spread evenly over the heat.")
        for what, (cause, unit, factor) in _ASSUMED.items():
            if amount := factor * assumed[assumed[:, pieces.WHAT] == what, pieces.AMOUNT].sum():
                # Flows grow with the clock, and a text that does so would make the advice change every second.
                how_much = f"{amount:,.0f} {unit}" if what >= pieces.MATERIAL else "the nominal rate"
                found.append(f"{cause}: {how_much} assumed.")
        return found + self._doubts()

    def _doubts(self) -> list[str]:
        sources = self.pieces[:, pieces.SOURCE]
        found = [text for source, text in _DOUBTS.items() if (sources == source).any()]
        added = self.names[self.log.role == events.ADDITION]
        unknown = sorted(name for name in set(added) if class_of(self.plant, name) is None)
        return found + [f"{name} has no furnace class in plant.toml: it is taken for scrap." for name in unknown]

    def minutes(self, time_ms: int) -> float:
        return (time_ms - self.origin_ms) / MINUTE_MS

    def mass_t(self, *classes: int) -> float:
        added = self.pieces[self.pieces[:, pieces.WHAT] >= pieces.MATERIAL]
        of_class = self.log.material_class[added[:, pieces.WHAT].astype(int) - pieces.MATERIAL]
        return float(sum(added[of_class == each, pieces.AMOUNT].sum() for each in classes))

    def readings(self, states: Floats, informed: bool | Mask) -> list[Prediction]:
        """What a probe or a sample would give in these states: temperature, oxygen and carbon."""
        quantity = np.repeat(np.arange(3), len(states))
        value = states[:, at.TEMPERATURE_C : at.MIXED_C : 2].T.ravel()
        var = states[:, at.TEMPERATURE_VAR : at.MIXED_C : 2].T.ravel() + probe_var(self.furnace)[quantity]
        found = with_interval(
            self.fitted, quantity, np.resize(informed, len(value)), value, np.sqrt(var), self.recent_steps_k
        )
        return [
            Prediction(*part)
            for part in np.array([found.value, found.low, found.high]).reshape(3, 3, -1).swapaxes(0, 1)
        ]


def look_at(fitted: Model, heat: Heats, plant: PlantDescription, as_of_ms: int, marks: int = 0) -> Outlook:
    """With about so many `marks`, the past is reported at these too."""
    log, nominal = heat.remembered(read_log, plant), nominal_practice(plant, heat.unit[0])
    origin_ms, furnace = int(events.origins_ms(heat)[0]), furnace_of(fitted)
    # A heat that has been silent for so long is over, and a mistyped year must not be simulated.
    as_of_ms = min(as_of_ms, int(heat.events["time_ms"].max()) + _LONGEST_SILENCE_MS)
    # A millisecond on, so that an event counts from its own moment.
    traced = trace(log, nominal, (as_of_ms + 1 - origin_ms) / MINUTE_MS, as_of_ms, marks)
    rows, steps_k = traced[0], np.full(2, np.nan)
    if (rows[:, at.ACTION] == at.FIRST_DIP).any() and (earlier := heat.earlier):
        first_ms = heat.events["time_ms"].to_numpy()[(log.role >= events.DIP) & (log.role <= events.CARBON)][:1]
        looking_back = earlier, earlier.remembered(read_log, plant), np.array([len(earlier)]), first_ms
        fill_in(rows, habits(*looking_back)[0])
        steps_k = recent_steps_k(*looking_back)[0]
    states, reports = Schedule(rows).run(furnace), rows[rows[:, at.ACTION] == at.REPORT]
    return Outlook(
        fitted, furnace, heat, plant, log, nominal, as_of_ms, origin_ms, reports, states, *traced[1:], steps_k
    )
