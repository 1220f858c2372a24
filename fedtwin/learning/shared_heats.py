"""Keep the record of which heats have been in an update of a federation.

A federated model has learnt from those heats, so they can never again be a test of one.
"""

import numpy as np
import pandas as pd
from sqlalchemy import insert, select

from fedtwin.plant import Plant
from fedtwin.store.database import transaction
from fedtwin.store.learning_tables import shared_heats
from fedtwin_twins.contract import Examples, Twin
from fedtwin_twins.heats import Indices


def unshared_heats(plant: Plant, twin: Twin, examples: Examples) -> Indices:
    """Return those heats of the examples that have been in no update, in time order."""
    with plant.store.engine.connect() as connection:
        shared = pd.read_sql(select(shared_heats).filter_by(twin=twin.name), connection)
    same_number = _heat_table(examples).merge(shared, on=["unit", "heat"], suffixes=("", "_shared"))
    # A correction may move a heat's first reading a little. A number that returns much later is another heat.
    is_same_heat = (same_number["time_ms"] - same_number["time_ms_shared"]).abs() <= twin.longest_gap_ms
    return np.setdiff1d(examples.groups, same_number.loc[is_same_heat, "group"].to_numpy(np.int64))


def record_shared_heats(plant: Plant, twin: Twin, examples: Examples) -> None:
    """Record that updates are computed from these examples. Call this before the first of them leaves the plant."""
    new_heats = _heat_table(examples.of(unshared_heats(plant, twin, examples))).drop(columns="group").drop_duplicates()
    rows = [
        {"twin": twin.name, "unit": unit, "heat": heat, "time_ms": time_ms}
        for unit, heat, time_ms in new_heats.itertuples(index=False)
    ]
    if rows:
        with transaction(plant.store.engine, write=True) as connection:
            connection.execute(insert(shared_heats), rows)


def _heat_table(examples: Examples) -> pd.DataFrame:
    """Return a row for each heat of the examples: its group, unit and number, and the time of its first reading."""
    readings = pd.DataFrame({name: getattr(examples, name) for name in ("group", "unit", "heat", "time_ms")})
    return readings.groupby(["group", "unit", "heat"], as_index=False).min()
