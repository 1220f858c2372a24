"""Ladle heats for tests: written out event by event, or simulated."""

from dataclasses import replace

import numpy as np

import fedtwin
from fedtwin.simulator import SHOPS, ladle_history, plant_toml
from fedtwin_twins.events import MINUTE_MS, concat_events, event_table
from fedtwin_twins.heats import gather_heats
from fedtwin_twins.lf.temperature.twin import TWIN
from fedtwin_twins.plant_description import PlantDescription

START_MS = 1_780_000_020_000
PLANT = PlantDescription.model_validate(
    {
        "units": {"LF1": {"process": "lf", "steel_mass_t": 100, "arc_power_mw": 15}},
        "materials": {"Lime": {"class": "lime"}, "SiMn": {"class": "alloy"}},
    }
)


def ms(minute):
    return START_MS + round(minute * MINUTE_MS)


def event(minute, kind, name, value=np.nan, end=None, received=None, until=None, **more):
    times = {"end_ms": end, "received_ms": received, "until_ms": until}
    given = {key: ms(at) for key, at in times.items() if at is not None}
    return event_table(
        time_ms=[ms(minute)], kind=kind, name=name, value=value, **given, **({"unit": "LF1", "heat": "H"} | more)
    )


def dip(minute, celsius, **more):
    return event(minute, "measurement", "temperature_c", celsius, **more)


def arc(minute, end, kwh, **more):
    return event(minute, "input", "electricity_kwh", kwh, end, **more)


def table(*events):
    return concat_events(list(events))


def prepared(events):
    return TWIN.prepare(gather_heats(events, ["LF1"], TWIN.longest_gap_ms), PLANT)


def simulated(heats, seed=0, until_ms=START_MS, **changes):
    return ladle_history(replace(SHOPS[1], history_heats=heats, **changes), until_ms, seed)


def make_plant(folder, events=None, extra=""):
    folder.mkdir()
    (folder / "plant.toml").write_text(extra + plant_toml(replace(SHOPS[1], name=folder.name)))
    if events is not None:
        add_heats(folder, events)
    return folder


def add_heats(folder, events):
    with fedtwin.open_plant(folder) as plant:
        plant.store.append(events)
