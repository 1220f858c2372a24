import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules

import numpy as np
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from hypothesis import given, settings
from hypothesis import strategies as st
from sqlalchemy import insert, select

import fedtwin.store
from fedtwin.store import event_log, open_store, schema
from fedtwin.store.database import process_lock
from fedtwin_connectors.native_files import native_rows
from fedtwin_twins.errors import InputError
from fedtwin_twins.events import COLUMNS, MINUTE_MS, NEVER_MS, event_table
from tests.messages import read_messages
from tests.support.servers import until


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def new_place(request, tmp_path_factory):
    if request.param == "postgresql":
        return request.getfixturevalue("postgres").database
    return lambda: tmp_path_factory.mktemp("store") / "plant.sqlite"


@pytest.fixture
def store(new_place):
    store = open_store(new_place())
    yield store
    store.engine.dispose()


def at(minute):
    return f"{np.datetime64(minute, 'm')}:00Z"


def dip(minute, value=1571, heat="A", **more):
    row = {"time": at(minute), "unit": "LF1", "heat": heat, "kind": "measurement", "name": "temperature_c"}
    return row | {"value": value} | more


def send(store, *messages):
    reading = read_messages(*messages)
    assert not reading.faults
    return store.append(reading.rows)


def versions(store):
    events = store.events()
    until = [None if ms == NEVER_MS else ms // MINUTE_MS for ms in events["until_ms"]]
    return sorted(zip(events["value"], until, strict=True))


@pytest.mark.slow
def test_a_large_batch_is_stored_as_small_ones_are(store):
    texts = ["", 'a "b", c', "two\nlines\r", "\\.", "\\N", "NULL", " ü ", "{x}"]
    values = [np.nan, 0.1 + 0.2, -1e-300, 1e22, np.inf]
    time_ms = np.arange(2400)
    rows = event_table(
        time_ms=time_ms, unit="LF1", heat="A", kind="setting", name="grade", untimed=time_ms % 2 == 0,
        text=np.resize(texts, 2400), value=np.resize(values, 2400),
    )  # fmt: skip
    assert [store.append(part) for part in (rows[:1200], rows[::-1], rows)] == [(1200, 0), (1200, 1200), (0, 2400)]
    found = store.events().sort_values("time_ms", ignore_index=True)
    assert found.astype(object).equals(rows.astype(object))


def test_the_migrations_make_the_schema(store):
    for module in iter_modules(fedtwin.store.__path__):
        import_module(f"fedtwin.store.{module.name}")
    with store.engine.connect() as connection:
        context = MigrationContext.configure(connection)
        assert compare_metadata(context, schema.metadata) == []
        assert context.get_current_revision() == schema.REVISION


@pytest.mark.slow
def test_a_current_store_opens_without_alembic(tmp_path):
    open_store(tmp_path / "plant.sqlite").engine.dispose()
    code = "import sys, pathlib, fedtwin.store as s; s.open_store(pathlib.Path(sys.argv[1]))"
    code += "; print('alembic' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code, tmp_path / "plant.sqlite"], text=True) == "False\n"


def test_a_newer_store_and_another_file_are_refused(store, tmp_path):
    with store.engine.execution_options(fenced=False).begin() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(InputError, match="newer fedtwin"):
        open_store(store.engine.url if store.engine.name == "postgresql" else Path(store.engine.url.database))
    (tmp_path / "text").write_text("not a database " * 100)
    with pytest.raises(InputError, match="cannot be opened"):
        open_store(tmp_path / "text")


@pytest.mark.slow
def test_a_plain_table_comes_back_as_it_went_in(store):
    assert store.events().dtypes.astype(str).to_dict() == COLUMNS
    count = 40_000  # more than one chunk
    table = event_table(
        time_ms=np.arange(count), unit="LF1", heat=(np.arange(count) // 30).astype(str), kind="addition", name="SiMn",
        value=np.arange(count) / 7,
    )  # fmt: skip
    assert store.append(table) == (count, 0)
    assert store.append(table) == (0, count)
    events = store.events(["LF1"]).sort_values("time_ms")
    assert events.dtypes.astype(str).to_dict() == COLUMNS
    assert events.to_dict("list") == table.to_dict("list")
    assert store.events(["LF2"]).empty


def test_stored_digests_never_change(store):
    send(store, dip(1), dip(2, id="7"))
    with store.engine.connect() as connection:
        stored = connection.exec_driver_sql("SELECT digest, version FROM events ORDER BY position").all()
    assert stored == [(4963123363415434041, 0), (2947200015511051885, 8155522800914969197)]


def test_another_spelling_is_a_repeat(store):
    send(store, dip(60, heat="12"))
    other = {"Time": "1970-01-01 03:00+02:00", "UNIT": " lf1", "heat": 12.0, "kind": "Measurement", "where": "Bath"}
    assert send(store, other | {"name": "TEMPERATURE_C", "value": "1571.0"}) == (0, 1)


def test_a_failed_append_leaves_nothing(store, monkeypatch):
    monkeypatch.setattr(event_log, "update_heat_index", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        send(store, dip(1))
    assert store.position() == 0


def test_an_old_version_never_comes_back(store):
    first = [dip(1, 1500, id="r"), dip(2, 1501, id="r")]
    send(store, first, dip(1, 1500, id="r"))
    assert send(store, first[::-1]) == (0, 2)
    assert versions(store) == [(1500, None)]


def test_the_later_row_of_a_version_wins(store):
    send(store, [dip(1, 1500, id="r"), dip(1, 1510, id="r")])
    assert versions(store) == [(1510, None)]


def test_versions_go_by_arrival_unless_all_state_received(store):
    send(store, dip(1, 1, id="r"), dip(1, 2, id="r", received=at(10)), dip(1, 3, id="r", received=at(5)))
    assert versions(store) == [(1, 5), (2, 5), (3, None)]


@pytest.mark.slow
@settings(max_examples=12)
@given(st.permutations(range(4)), st.lists(st.integers(0, 3), max_size=3), st.booleans())
def test_stated_versions_do_not_depend_on_arrival(new_place, order, repeats, together):
    messages = [dip(1, turn, id="r", received=at(1 + turn)) for turn in range(3)] + [{"id": "r", "received": at(9)}]
    arriving = [messages[index] for index in [*order, *repeats]]
    with tempfile.TemporaryDirectory() as folder:
        store, copy = open_store(new_place()), open_store(Path(folder) / "b")
        for message in [arriving] if together else arriving:
            send(store, message)
        send(copy, native_rows(store.events()))
        assert versions(store) == versions(copy) == [(0, 2), (1, 3), (2, 9)]
        store.engine.dispose()


def test_a_correction_moves_an_event_and_changes_both_heats(store):
    send(store, dip(1, heat="A"), dip(2, heat="C"), dip(5, heat="typo", id="r"))
    position = store.position()
    assert store.latest_heat("LF1") == "typo"
    send(store, dip(5, heat="A", id="r"))
    assert store.changes(position).heats == [("LF1", "A"), ("LF1", "typo")]
    assert store.latest_heat("LF1") == "C"
    assert (len(store.heat_events("LF1", "A")), len(store.heat_events("LF1", "typo"))) == (2, 0)
    send(store, {"id": "r"})
    assert len(store.heat_events("LF1", "A")) == 1


def test_repeats_change_no_heat(store):
    send(store, dip(1))
    position = store.position()
    send(store, dip(1), dip(50, heat="B"))
    assert store.changes(position).heats == [("LF1", "B")]
    assert store.changes(store.position()).heats == []


def test_the_latest_heat_is_the_one_that_began_last(store):
    assert store.latest_heat("LF1") is None
    send(store, {"id": "r", "unit": "LF1", "heat": "withdrawn", "time": at(1)})
    send(store, dip(100, heat="A"), dip(140, heat="B"), dip(150, heat="A"))
    assert [store.latest_heat("LF1", minute * MINUTE_MS) for minute in (99, 100, 160)] == [None, "A", "B"]
    send(store, dip(100_000, heat="A"))
    assert (store.latest_heat("LF1"), store.latest_heat("LF1", 160 * MINUTE_MS)) == ("A", "B")


def test_events_without_a_heat_go_with_the_running_one(store):
    send(store, dip(100, 0, "A"), dip(140, 0, "B"), *(dip(minute, minute, "") for minute in (50, 99, 120, 140)))
    assert sorted(store.heat_events("LF1", "A")["value"]) == [0, 99, 120]
    position = store.position()
    send(store, dip(130, heat=""))
    assert store.changes(position).heats == [("LF1", "A")]


@pytest.mark.slow
def test_several_writers_open_a_new_store_and_lose_nothing(new_place):
    place = new_place()

    def write(writer):
        store = open_store(place)
        return sum(send(store, dip(minute), dip(minute, heat=str(writer))).new for minute in range(4))

    with ThreadPoolExecutor(4) as threads:
        assert sum(threads.map(write, range(4))) == 20
    assert len(open_store(place).events()) == 20


def test_odd_texts_and_numbers_come_back_as_they_went_in(store):
    texts = ["NULL", "nan", 'a "b", {c}', "back\\slash\\", " %s %(x)s ? :y ", "Ковш 炉 🔥", "line\nbreak", ""]
    values = [np.nan, 1e308, 5e-324, -1.1, 0.1 + 0.2, np.inf, 1e16, 0]
    table = event_table(time_ms=np.arange(8), unit="LF1", heat=texts, kind="setting", name=texts, value=values)
    store.append(table)
    stored = store.events().sort_values("time_ms")
    assert stored["heat"].tolist() == stored["name"].tolist() == texts
    np.testing.assert_array_equal(stored["value"], values)

    body = {"numbers": [np.nan, np.inf, -np.inf], "NaN": 'a "NaN" \\', "like": '{"$float":"NaN"}'}
    with store.engine.begin() as connection:
        connection.execute(insert(schema.states), {"unit": "", "twin": "", "written_ms": 0, "body": body})
        assert repr(connection.scalar(select(schema.states.c.body))) == repr(body)


def test_only_one_holds_a_claim(store):
    with process_lock(store.engine, "worker") as second, process_lock(store.engine, "other") as other:
        with process_lock(store.engine, "worker") as first:
            assert (first(), second(), first(), other()) == (True, False, True, True)
        until(second)


@pytest.mark.slow
@settings(max_examples=10)
@given(
    st.lists(st.tuples(st.integers(0, 5), st.sampled_from(["A", "B", "", None]), st.sampled_from("  rs")), max_size=7)
)
def test_reading_on_gives_what_a_fresh_reading_does(tmp_path_factory, steps):
    store = open_store(tmp_path_factory.mktemp("store") / "plant.sqlite")
    for value, (minute, heat, record) in enumerate([(2, "A", " "), *steps]):
        send(store, {"id": "r"} if heat is None else dip(minute, value, heat, id=record))
        kept, fresh = (sorted(each.heat_events("LF1", "A")["value"]) for each in (store, event_log.Store(store.engine)))
        assert kept == fresh
