"""Ladle heats with samples and alloys, for tests."""

import numpy as np

from fedtwin_twins.events import HOUR_MS, MINUTE_MS, event_table
from fedtwin_twins.heat_context import heat_for, heats_for
from fedtwin_twins.lf.chemistry.twin import TWIN
from fedtwin_twins.plant_description import PlantDescription
from tests.ladles import START_MS, event, ms, table

MATERIALS = {
    "FeMn": {"class": "alloy", "analysis_pct": {"Mn": 76, "C": 7, "Si": 0.5}, "price_per_kg": 1.10},
    "FeMnMC": {"class": "alloy", "analysis_pct": {"Mn": 80, "C": 1.5, "Si": 1}, "price_per_kg": 1.70},
    "SiMn": {"class": "alloy", "analysis_pct": {"Mn": 65, "Si": 17, "C": 1.8}, "price_per_kg": 1.05},
    "FeSi": {"class": "alloy", "analysis_pct": {"Si": 75, "C": 0.1, "Al": 1.5}, "price_per_kg": 1.40},
    "Carbon": {"class": "carbon", "analysis_pct": {"C": 98}, "price_per_kg": 0.70},
    "Lime": {"class": "lime", "analysis_pct": {"CaO": 93}, "price_per_kg": 0.14},
    "Magnesia": {"class": "flux", "analysis_pct": {"MgO": 90}, "price_per_kg": 0.4},
    "Scrap": {"class": "scrap", "analysis_pct": {"Mn": 0.6}, "price_per_kg": 0.01},
}
GRADE = {
    "min_pct": {"C": 0.17, "Mn": 0.72, "Si": 0.16},
    "max_pct": {"C": 0.23, "Mn": 0.88, "Si": 0.28, "Cu": 0.4},
    "temperature_c": {"min": 1585, "max": 1595},
}
ARRIVAL = {"C": 0.12, "Mn": 0.55, "Si": 0.10, "Cu": 0.2}


def plant(grade=None, materials=None, unit=None, **more):
    own = materials or {}
    listed = {name: MATERIALS.get(name, {}) | own.get(name, {}) for name in MATERIALS | own}
    ladle = {"process": "lf", "steel_mass_t": 130, "arc_power_mw": 18} | (unit or {})
    units = {"LF1": ladle, "EAF1": {"process": "eaf", "steel_mass_t": 130}}
    return PlantDescription.model_validate(
        {"units": units, "materials": listed, "grades": {"S 235": GRADE | (grade or {})}} | more
    )


PLANT = plant()


def sample(minute, received=None, where="bath", unit="LF1", **analysis):
    rows = (event(minute, "measurement", n, v, received=received, where=where, unit=unit) for n, v in analysis.items())
    return table(*rows)


def add(minute, material, kg, **more):
    return event(minute, "addition", material, kg, **more)


def setting(name, value, minute=0):
    return event(minute, "setting", name, value)


def ask(question, model, minute, *events, plant=PLANT, grade="s235"):
    events = table(event(0, "setting", "grade", text=grade), *events)
    return question(model, heat_for(TWIN, events, plant, "LF1", "H", ms(minute)), plant, ms(minute))


def prepared(*events, plant=PLANT):
    return TWIN.prepare(heats_for(TWIN, table(*events), plant), plant)


def simulated(heats, seed=0, carbon_recovery=0.82, manganese_pct=65.0, name="SiMn"):
    """Tapped, then trimmed twice by an operator, with a lab that answers after four minutes."""
    rng, rows = np.random.default_rng(seed), []
    for heat in range(heats):
        steel = rng.normal([0.07, 0.1, 0.003], [0.01, 0.02, 0.0005])
        log = [(-14, "measurement", n, v, "EAF1", "bath") for n, v in zip(("C", "Mn", "Si"), steel, strict=True)]
        log += [(-12, "measurement", "temperature_c", rng.normal(1635, 10), "EAF1", "bath")]
        tap_kg = rng.normal(900, 60)
        log += [(-10, "marker", "tap", np.nan, "EAF1", "bath"), (-10, "addition", "SiMn", tap_kg, "EAF1", "ladle")]
        log += [(0, "measurement", "temperature_c", log[3][3] - 75 + rng.normal(0, 4), "LF1", "bath")]
        kwh = rng.uniform(1000, 4000)
        log += [(8, "input", "electricity_kwh", kwh, "LF1", "bath")]
        log += [(29, "measurement", "temperature_c", log[-2][3] - 35 + kwh / 55 + rng.normal(0, 3), "LF1", "bath")]
        steel += tap_kg / 1300 * np.array([0.015, 0.58, 0.12])
        for minute in (1, 15, 30):
            read = steel + rng.normal(0, 0.002, 3)
            log += [(minute, "measurement", n, v, "LF1", "bath") for n, v in zip(("C", "Mn", "Si"), read, strict=True)]
            if minute < 30:
                carbon_kg, alloy_kg = rng.uniform(0, [120, 400])
                log += [
                    (minute + 5, "addition", *each, "LF1", "bath") for each in (("Carbon", carbon_kg), (name, alloy_kg))
                ]
                brought = [
                    0.98 * carbon_recovery * carbon_kg + 0.016 * alloy_kg,
                    manganese_pct / 100 * alloy_kg,
                    0.15 * alloy_kg,
                ]
                steel = (steel * 1300 + brought) / (1300 + (carbon_kg + alloy_kg) / 100)
        rows += [(f"{seed}-{heat}", START_MS + (heat - heats) * HOUR_MS + m * MINUTE_MS, *rest) for m, *rest in log]
    heat, time_ms, kind, names, value, unit, where = map(list, zip(*rows, strict=True))
    received_ms = time_ms + np.isin(names, ["C", "Mn", "Si"]) * 4 * MINUTE_MS
    columns = {"heat": heat, "kind": kind, "name": names, "value": value, "unit": unit, "where": where}
    return event_table(time_ms=time_ms, received_ms=received_ms, **columns)
