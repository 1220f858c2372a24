"""Made-up batches of a hardening shop, whose steels differ from the priors in a known way."""

import numpy as np
import pandas as pd

from fedtwin_twins.contract import Model
from fedtwin_twins.events import HOUR_MS, MINUTE_MS, concat_events, event_table
from fedtwin_twins.heat_treatment import quench, temper
from fedtwin_twins.heats import gather_heats
from fedtwin_twins.plant_description import PlantDescription

PLANT = PlantDescription(units={"quench": {"process": "quench"}, "temper": {"process": "temper"}})
TRUTH = {"quench": {"bainite.constant": 0.8, "martensite_hv.constant": 0.08}, "temper": {"level_hrc.constant": -3.0}}


def events_of(unit, heat, time_ms, kind, values):
    texts = [each if isinstance(each, str) else "" for each in values.values()]
    numbers = [np.nan if text else each for text, each in zip(texts, values.values(), strict=True)]
    return event_table(
        time_ms=[time_ms] * len(values), unit=unit, heat=heat, kind=kind, name=[*values], value=numbers, text=texts
    )


def batch(unit, heat, settings, results, time_ms=0):
    before = events_of(unit, heat, time_ms, "setting", settings)
    return concat_events([before, events_of(unit, heat, time_ms + 90 * MINUTE_MS, "measurement", results)])


def prepared(twin, *batches):
    return twin.prepare(gather_heats(concat_events(list(batches)), [twin.process], twin.longest_gap_ms), PLANT)


def history(twin, steels, each=5, seed=0):
    rng, count = np.random.default_rng(seed), steels * each
    ranges = {"C": (0.25, 0.5), "Mn": (0.6, 1.0), "Si": (0.2, 0.3), "Cr": (0.4, 1.2), "Mo": (0, 0.25)}
    table = pd.DataFrame({name: np.repeat(rng.uniform(*span, steels).round(2), each) for name, span in ranges.items()})
    if twin is quench.TWIN:
        table, noise = (
            table.assign(t500_s=10 ** rng.uniform(0.5, 3, count)),
            {"hardness_hv": 8, "martensite_fraction": 0},
        )
    else:
        assert twin is temper.TWIN
        table, noise = table.assign(temper_c=rng.uniform(200, 650, count), temper_min=120.0), {"hardness_hrc": 0.4}
    values = np.array([it.prior + TRUTH[twin.name].get(it.name, 0) for it in twin.parameters])
    truth, given = Model({"values": values}, {"width": 1}), {name: table[name].to_numpy() for name in table}
    results = pd.DataFrame(
        {name: rng.normal(twin.predict(truth, twin.examples_for(given, name)).value, sd) for name, sd in noise.items()}
    )
    rows = zip(table.to_dict("records"), results.to_dict("records"), strict=True)
    return concat_events([batch(twin.process, f"B{i}", *row, i * 4 * HOUR_MS) for i, row in enumerate(rows)])
