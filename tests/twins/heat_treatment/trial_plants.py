"""Batches from a table: the settings first, and the results an hour later."""

import numpy as np
import pandas as pd

from fedtwin_twins.events import HOUR_MS, concat_events, event_table
from fedtwin_twins.heats import gather_heats
from fedtwin_twins.plant_description import PlantDescription
from fedtwin_twins.unit_settings import Unit


def plant_of(twin):
    return PlantDescription(units={"F1": Unit(process=twin.process)})


def batch_events(settings, results, part=()):
    settings, results = pd.DataFrame(settings), pd.DataFrame(results)
    start_ms = 1_700_000_000_000 + 48 * HOUR_MS * np.arange(len(settings))
    batch = {"unit": "F1", "heat": [f"B{row}" for row in range(len(settings))]}
    tables = [
        event_table(
            time_ms=start_ms,
            kind="setting",
            name=name,
            where="part" if name in part else "bath",
            text=column.astype(str).tolist(),
            value=pd.to_numeric(column, errors="coerce"),
            **batch,
        )
        for name, column in settings.items()
    ]
    tables += [
        event_table(time_ms=start_ms + 24 * HOUR_MS, kind="measurement", name=name, value=column, **batch)
        for name, column in results.items()
    ]
    return concat_events(tables)


def examples_from(twin, events):
    return twin.prepare(gather_heats(events, ["F1"], twin.longest_gap_ms), plant_of(twin))
