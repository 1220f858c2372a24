"""What is read for a running heat does not depend on the length of the history."""

import numpy as np
import pytest
from sqlalchemy import event

from fedtwin.store.standing_settings import standing_positions
from fedtwin_twins.events import MINUTE_MS, concat_events, event_table
from tests.live import empty_plant

NOON = 1_772_359_200_000


def without_heat(minutes):
    """Return a gauge's readings, a controller's settings and two bins' stock, at these minutes before noon."""
    common = {"time_ms": NOON - MINUTE_MS * np.array(minutes), "unit": "LF1", "heat": "", "value": minutes}
    names = {"roof_c": "measurement", "tap_position": "setting", "Al.stock_kg": "setting", "SiMn.stock_kg": "setting"}
    return concat_events([event_table(kind=kind, name=name, **common) for name, kind in names.items()])


def old_price_and_running_heat():
    price = {"heat": "", "kind": "setting", "name": "FeCr.price_per_kg", "value": 2.5}
    dip = {"heat": "A", "kind": "measurement", "name": "temperature_c", "value": 1570}
    parts = [event_table(time_ms=[ms], unit="LF1", **each) for ms, each in ((NOON // 2, price), (NOON, dip))]
    return concat_events(parts)


@pytest.mark.slow
def test_a_heat_gets_the_last_values_of_each_standing_setting(tmp_path, database_toml):
    with empty_plant(tmp_path, toml=database_toml) as plant:
        plant.store.append_all([without_heat(range(11, 60)), old_price_and_running_heat()])
        events = plant.store.heat_events("LF1", "A")
        with plant.store.engine.connect() as connection:
            assert standing_positions(connection, "EAF1", NOON) == []
    found = {name: sorted(values) for name, values in events.groupby("name", observed=True)["value"]}
    stock = list(range(11, 19))
    assert found == {"temperature_c": [1570], "FeCr.price_per_kg": [2.5], "Al.stock_kg": stock, "SiMn.stock_kg": stock}


def test_sqlite_takes_as_many_steps_after_a_long_history_as_after_a_short_one(tmp_path):
    def steps_to_read(folder, minutes):
        folder.mkdir()
        steps = []
        with empty_plant(folder) as plant:
            plant.store.append_all([without_heat(range(minutes)), old_price_and_running_heat()])
            event.listen(
                plant.store.engine, "checkout", lambda it, *_: it.set_progress_handler(lambda: steps.append(1), 1)
            )
            plant.store.heat_events("LF1", "A")
        return len(steps)

    assert 0 < steps_to_read(tmp_path / "long", 3000) < 1.05 * steps_to_read(tmp_path / "short", 100)


def test_earlier_heats_with_the_same_number_are_left_out_but_not_an_early_plan(tmp_path):
    hours_ago = [400, 200, 20, 0]  # Two old heats, then the grade of the present one, and then its dip.
    times_ms, kinds = (
        NOON - 60 * MINUTE_MS * np.array(hours_ago),
        ["measurement", "measurement", "setting", "measurement"],
    )
    with empty_plant(tmp_path) as plant:
        plant.store.append(event_table(time_ms=times_ms, unit="LF1", heat="7", kind=kinds, name="x", value=hours_ago))
        plant.store.append(
            event_table(time_ms=times_ms + 1, unit="LF1", heat="", kind="rate", name="y", value=hours_ago)
        )

        def read(*arguments):
            return sorted(set(plant.store.heat_events("LF1", "7", *arguments)["value"]))

        assert read() == read(0) == read(NOON, 12_000 * MINUTE_MS) == [0, 20, 200, 400]
        assert read(NOON) == [0, 20]
        assert read(times_ms[1].item()) == [0, 20, 200]
