"""A reference heat of a 130 t scrap furnace, as events."""

import numpy as np

from fedtwin_twins.eaf.twin import TWIN
from fedtwin_twins.events import MINUTE_MS, concat_events, event_table
from fedtwin_twins.heats import gather_heats, heat_at
from fedtwin_twins.plant_description import PlantDescription

START_MS = 1_772_359_200_000
UNIT = {
    "process": "eaf",
    "steel_mass_t": 130,
    "arc_power_mw": 74,
    "heel_mass_t": 20,
    "aim_temperature_c": 1630,
    "practice": {"baskets_t": [85, 57]},
}


def plant(**keys):
    grades = {"B500B": {"max_pct": {"P": 0.04, "Cu": 0.5}}}
    return PlantDescription.model_validate({"units": {"EAF1": UNIT | keys}, "grades": grades})


def ms(minute):
    return START_MS + round(minute * MINUTE_MS)


def event(minute, kind, name, value=np.nan, end=None, received=None, heat="1", **more):
    end = minute if end is None else end
    times = {"time_ms": [ms(minute)], "end_ms": [ms(end)], "received_ms": [ms(end if received is None else received)]}
    return event_table(**times, unit="EAF1", heat=heat, kind=kind, name=name, value=[value], **more)


def flow(name, per_min, *periods):
    steps = [(minute, per_min * 60 * on) for period in periods for minute, on in zip(period, (1, 0), strict=True)]
    return [event(minute, "rate", name, per_h) for minute, per_h in [(0, 0.0), *steps]]


def reference(*more, without=()):
    """Tapped after 45 minutes, though it has no marker for that. `without` names events to leave out."""
    events = concat_events(
        [
            event(0, "marker", "start"),
            *(event(minute, "addition", "scrap", kg) for minute, kg in ((0, 85_000), (19, 57_000))),
            *(event(minute, "addition", "lime", 2500) for minute in (0, 19)),
            event(0, "addition", "carbon", 1800),
            *(event(minute, "marker", "roof_open") for minute in (0, 19)),
            *(event(minute, "marker", "roof_closed") for minute in (2, 21)),
            *flow("electricity_kwh", 74_000 / 60, (2, 19), (21, 45)),
            *flow("gas_nm3", 24, (2, 14), (21, 33)),
            *flow("oxygen_nm3", 115, (9, 19), (26, 45)),
            *flow("carbon_kg", 80, (31, 45)),
        ]
    )
    return concat_events([events[~events["name"].isin(without)], *more])


def examples_of(events, described=None):
    return TWIN.prepare(gather_heats(events, ["EAF1"], TWIN.longest_gap_ms), described or plant())


PRIORS = TWIN.fit(examples_of(concat_events([])), 0)


def asked(events, minute, **keys):
    return PRIORS, heat_at(events, "EAF1", "1", ms(minute), TWIN.longest_gap_ms), plant(**keys), ms(minute)


def advice_at(events, minute, **keys):
    return TWIN.advise(*asked(events, minute, **keys))


def course_at(events, minute, **keys):
    return TWIN.follow(*asked(events, minute, **keys))
