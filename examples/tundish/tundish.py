"""A plug-in for a caster: its process, and a twin of the superheat and the rate that keeps the tundish from freezing.

The ladle cools steadily from its last dip on the ladle furnace, the faster the smaller it is. The tundish loses a
steady heat flow, which costs each tonne the less the faster it passes. The first minutes of a ladle, in which its steel
mixes with that of the one before, are not modelled, nor is the lag after a change of rate. The priors are guesses, and
it has met only simulated heats.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field

import fedtwin

Floats = NDArray[np.float64]

MINUTE_MS, HOUR_MS = 60_000, 3_600_000
MIXING_MIN = 8
STEEL_KWH_PER_T_K = 0.229

DIP = fedtwin.Reading("temperature_c", "last dip", "°C", 1450, 1750, inclusive="neither")
STEEL_MASS = fedtwin.Reading("steel_mass_t", "steel", "t", 0.4, 2.5, per_nominal_t=True)
LEAST_SUPERHEAT = fedtwin.SetPoint("least_superheat_k", "least superheat", "K", 5, 50)
LIQUIDUS = fedtwin.SetPoint("liquidus_c", "liquidus", "°C", 1400, 1540)


class Caster(fedtwin.Unit):
    """The keys of a caster in plant.toml."""

    most_t_per_h: float = Field(200.0, gt=0, le=1000)
    least_superheat_k: float = Field(15.0, ge=LEAST_SUPERHEAT.low, le=LEAST_SUPERHEAT.high)


def hot_enough_c(settings: Mapping[str, float], grade: object, unit: Caster) -> tuple[float, float] | None:
    """Return the temperatures that have at least the least superheat, or None for a heat without a liquidus."""
    if LIQUIDUS.name not in settings:
        return None
    return settings[LIQUIDUS.name] + settings.get(LEAST_SUPERHEAT.name, unit.least_superheat_k), math.inf


PROCESS = fedtwin.Process(
    "caster",
    "Caster",
    settings=Caster,
    twins=("tundish",),
    readings=(DIP, STEEL_MASS),
    set_points=(LEAST_SUPERHEAT,),
    start_conditions=(LIQUIDUS,),
    targets=(fedtwin.Target("Hot enough", DIP.name, hot_enough_c, "The last dip has the least superheat or more."),),
)


@dataclass(frozen=True)
class Casting:
    headline: str
    detail: str = ""
    tone: str = ""
    superheat_k: int | None = None
    final_superheat_k: int | None = None  # at the advised rate
    casting_t_per_h: float | None = None
    ladle_empty_ms: int | None = None


class TundishTwin(fedtwin.EquationLearner):
    name, process, fed_by = "tundish", "caster", "lf"
    longest_gap_ms = 12 * HOUR_MS
    noise_floor, tolerance, error_unit = 1.5, 3.0, "K"
    parameters = (
        fedtwin.Parameter("ladle_loss_k_per_min", prior=0.5, sd=0.3, low=0.1, high=2, shared=True),  # of 130 t
        fedtwin.Parameter("lasting_error", prior=0.7, sd=0.3, low=0, high=1, shared=True),  # from one dip to the next
        fedtwin.Parameter("tundish_loss_kw", prior=400, sd=200, low=50, high=2000),
        fedtwin.Parameter("transfer_loss_k", prior=8, sd=8, low=-10, high=50),
    )

    def equation(self, values: Floats, examples: fedtwin.Examples) -> Floats:
        return tundish_c(values, dict(examples.inputs))

    def prepare(self, heats: fedtwin.Heats, plant: fedtwin.PlantDescription) -> fedtwin.Examples:
        dips = fedtwin.readings(heats, "temperature_c")
        known = inputs(heats, plant, dips.group, dips.time_ms)
        simple_c = np.where(np.isnan(known["dip_c"]), known["ladle_c"] - 35, known["dip_c"])
        dips = replace(dips, inputs=known, baselines={"last dip, or ladle less 35 K": simple_c})
        return dips.take(DIP.accepts(dips.measured) & is_complete(known) & (known["open_min"] >= MIXING_MIN))

    def advise(
        self, model: fedtwin.Model, heat: fedtwin.Heats, plant: fedtwin.PlantDescription, as_of_ms: int
    ) -> Casting:
        now, liquidus_c = inputs(heat, plant, 0, as_of_ms + 1), LIQUIDUS.value_for(heat, plant)
        if heat.is_a("marker", "end").any():
            return Casting("Ladle empty")
        if liquidus_c is None or not is_complete(now):
            return Casting("No advice", "It needs a dip on the ladle furnace, the mass, the liquidus and a rate.")
        caster = plant.settings_of(heat.unit[0], Caster)
        least_k, rate = least_superheat_k(heat, plant), float(now["t_per_h"][0])

        rates = np.arange(rate, max(rate, caster.most_t_per_h) + 1e-6, 1.0)
        left_min = 60 * max(now["mass_t"][0] - cast_t(heat, as_of_ms), 0) / rates
        final = now | {"t_per_h": rates, "ladle_min": now["ladle_min"] + left_min}
        final_k = tundish_c(model.arrays["values"], final) - liquidus_c
        chosen = int(np.argmax(final_k >= least_k)) if final_k[-1] >= least_k else len(rates) - 1
        if final_k[chosen] < least_k:
            words = "Too cold at any rate", f"The ladle ends under {least_k:g} K of superheat.", "warn"
        elif chosen:
            detail = f"At {rate:.0f} t/h the ladle would end at {final_k[0]:.0f} K of superheat."
            words = f"Cast at {rates[chosen]:.0f} t/h", detail, "act"
        else:
            words = "Keep the rate", "", ""
        now_k = tundish_c(model.arrays["values"], now)[0] - liquidus_c
        empty_ms = as_of_ms + left_min[chosen] * MINUTE_MS
        empty_ms = round(empty_ms / MINUTE_MS) * MINUTE_MS  # Each change of the advice is stored.
        return Casting(*words, round(now_k), round(final_k[chosen]), float(rates[chosen]), empty_ms)

    def follow(
        self, model: fedtwin.Model, heat: fedtwin.Heats, plant: fedtwin.PlantDescription, as_of_ms: int
    ) -> fedtwin.Course:
        def curve(first_ms: int, last_ms: int, **planned: float) -> fedtwin.Curve:
            time_ms = np.linspace(first_ms, last_ms, 60).astype(np.int64)
            known = inputs(heat, plant, 0, time_ms + 1)
            known |= {name: np.full(len(time_ms), value) for name, value in planned.items()}
            value, half_k = tundish_c(model.arrays["values"], known), self.half_width(model)
            rows = is_complete(known)
            return fedtwin.Curve(*(each[rows].tolist() for each in (time_ms, value, value - half_k, value + half_k)))

        advice, dips = self.advise(model, heat, plant, as_of_ms), fedtwin.readings(heat, "temperature_c")
        dips, ahead = dips.take(DIP.accepts(dips.measured)), fedtwin.Curve()
        if advice.ladle_empty_ms and advice.casting_t_per_h:
            ahead = curve(as_of_ms, max(advice.ladle_empty_ms, as_of_ms), t_per_h=advice.casting_t_per_h)
        liquidus_c = LIQUIDUS.value_for(heat, plant)
        limits = [liquidus_c + least_superheat_k(heat, plant)] if liquidus_c else []
        past = curve(int(heat.start_ms[0]), as_of_ms)
        return fedtwin.Course("Tundish, °C", past, ahead, dips.time_ms.tolist(), dips.measured.tolist(), limits)


def least_superheat_k(heat: fedtwin.Heats, plant: fedtwin.PlantDescription) -> float:
    """Return the set-point that holds for this heat."""
    return LEAST_SUPERHEAT.value_for(heat, plant) or plant.settings_of(heat.unit[0], Caster).least_superheat_k


def inputs(
    heats: fedtwin.Heats, plant: fedtwin.PlantDescription, group: ArrayLike, time_ms: ArrayLike
) -> dict[str, Floats]:
    """What was known at these times. Fit, advice and plot all take it from here."""
    own = partial(fedtwin.last_known, heats, group=group)
    furnace = heats.upstream or heats.take(np.full(len(heats), -1))  # without events, where no unit feeds the caster
    ladle = fedtwin.last_known(furnace, "measurement", "temperature_c", group, time_ms)
    opened_ms = own("marker", "start", time_ms=time_ms).time_ms
    dip = own("measurement", "temperature_c", time_ms=time_ms)
    counts = DIP.accepts(dip.value) & (dip.time_ms >= opened_ms + MIXING_MIN * MINUTE_MS)
    nominal_t = np.array([plant.units[unit].steel_mass_t for unit in heats.unit], float)[np.asarray(group)]
    weighed_t = own("measurement", "steel_mass_t", time_ms=time_ms).value
    rate, rate_at_dip = (own("rate", "steel_t", time_ms=ms).value for ms in (time_ms, np.nan_to_num(dip.time_ms)))
    return {
        "ladle_c": np.where(DIP.accepts(ladle.value), ladle.value, np.nan),
        "ladle_min": (np.asarray(time_ms) - ladle.time_ms) / MINUTE_MS,
        "open_min": (np.asarray(time_ms) - opened_ms) / MINUTE_MS,
        "mass_t": np.where(STEEL_MASS.accepts(weighed_t, nominal_t), weighed_t, nominal_t),
        "t_per_h": np.where(rate > 0, rate, np.nan),
        "dip_c": np.where(counts, dip.value, np.nan),
        "dip_ladle_min": (dip.time_ms - ladle.time_ms) / MINUTE_MS,
        "dip_t_per_h": np.where(rate_at_dip > 0, rate_at_dip, np.nan),
    }


def tundish_c(values: Floats, known: dict[str, Floats]) -> Floats:
    ladle_k_per_min, lasting, loss_kw, transfer_k = values

    def balance_c(minutes: Floats, t_per_h: Floats) -> Floats:
        ladle_k = ladle_k_per_min * (130 / known["mass_t"]) ** (1 / 3) * minutes  # its surface over its mass
        return np.asarray(known["ladle_c"] - transfer_k - ladle_k - loss_kw / (STEEL_KWH_PER_T_K * t_per_h))

    missed_k = known["dip_c"] - balance_c(known["dip_ladle_min"], known["dip_t_per_h"])
    return np.asarray(balance_c(known["ladle_min"], known["t_per_h"]) + lasting * np.nan_to_num(missed_k))


def cast_t(heat: fedtwin.Heats, as_of_ms: int) -> float:
    rates = heat.events[heat.is_a("rate", "steel_t")]
    return float(rates["value"].to_numpy() @ np.diff(rates["time_ms"], append=as_of_ms).clip(0) / HOUR_MS)


def is_complete(known: dict[str, Floats]) -> NDArray[np.bool_]:
    return np.isfinite(known["ladle_c"] + known["mass_t"] + known["t_per_h"])


TWIN = TundishTwin()
