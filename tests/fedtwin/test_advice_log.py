"""What operators were shown is kept whole, in little space."""

import json
import math
from itertools import groupby

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sqlalchemy import MetaData, Table, create_engine, func, insert, select

import fedtwin
from fedtwin.plant import database_location
from fedtwin.plant_config import load_config
from fedtwin.simulator import SHOPS, plant_toml
from fedtwin.store import advice_log
from fedtwin.store.advice_log import ShownAdvice, last_advice, log_advice, read_advice
from fedtwin.store.database import open_unmigrated, run_migrations
from fedtwin.store.schema import advice

BODIES = st.sampled_from([{}, {"kwh": 1.5}, {"kwh": 1.5, "text": "Zeile\nzwei\u2028ü"}, {"doses": [1, {"kwh": 1.5}]}])
STEPS = st.tuples(
    st.sampled_from("AB"), st.sampled_from("xy"), st.sampled_from(["v1", "v2"]), st.integers(0, 9), BODIES
)


@settings(max_examples=40, derandomize=True)
@given(st.lists(STEPS, max_size=30), st.integers(0, 10))
def test_every_change_comes_back_whatever_the_blocks(steps, before_ms):
    shown = [ShownAdvice("LF", *step[:4], 100 + index, step[4]) for index, step in enumerate(steps)]
    with pytest.MonkeyPatch.context() as patch, create_engine("sqlite://").begin() as connection:
        patch.setattr(advice_log, "_BLOCK_BYTES", 40)
        advice.create(connection)
        for each in shown:
            log_advice(connection, each)
        stored, last = list(read_advice(connection)), last_advice(connection, "LF", "A", range(2, before_ms))
    connection.engine.dispose()
    for twin in "xy":
        offered = [each for each in shown if (each.heat, each.twin) == ("A", twin)]
        changes = [next(same) for _, same in groupby(offered, lambda each: (each.model, each.body))]
        assert [each for each in stored if (each.heat, each.twin) == ("A", twin)] == changes
        in_time = [each for each in changes if 2 <= each.as_of_ms < before_ms]
        assert [each for each in last if each.twin == twin] == in_time[-1:]


@pytest.mark.slow
def test_the_rows_of_an_earlier_release_are_packed_with_nothing_lost(tmp_path, database_toml):
    (tmp_path / "plant.toml").write_text(plant_toml(SHOPS[1]) + database_toml)
    words = {"detail": "That reaches the aim temperature at the aim time. " * 6, "low": -math.inf}
    shown = [
        ShownAdvice("LF", "A", "xy"[step % 2], f"v{step // 1100 % 2}", step, step + 7, words | {"kwh": step / 4})
        for step in range(2400)
    ]
    with open_unmigrated(database_location(tmp_path, load_config(tmp_path).database)) as engine:
        with engine.begin() as connection:
            run_migrations(connection, "0009")
            old_table = Table("advice", MetaData(), autoload_with=connection)
            connection.execute(insert(old_table), [each._asdict() for each in shown])
        assert fedtwin.shown_advice(tmp_path, unit="LF", heat="A") == shown
        with engine.begin() as connection:
            stored_bytes = connection.scalar(select(func.sum(func.length(advice.c.lines))))
            log_advice(connection, shown[-1])
            log_advice(connection, later := shown[-1]._replace(model="v9", shown_ms=9999))
    assert stored_bytes < sum(len(json.dumps(each.body)) for each in shown) / 10
    assert fedtwin.shown_advice(tmp_path, unit="LF") == [*shown, later]
