"""A plant on PostgreSQL, and the way there."""

import sqlite3
from contextlib import closing

import pandas as pd
import pytest
from alembic import command, config
from sqlalchemy import create_engine

import fedtwin
from fedtwin.installed_twins import load_twin
from fedtwin.live.live_plant import LivePlant
from fedtwin.model_versions import Provenance, store_version, version_in_use
from fedtwin.shop import heat_summaries, operator_entries
from fedtwin.shop.aims_and_set_points import change_set_points
from fedtwin.shop.heat_corrections import heat_corrector
from fedtwin.shop.heat_search import count_heats, find_heats
from fedtwin.simulator import SHOPS, Furnace, Ladle, melt, plant_toml, treat
from fedtwin.store import schema
from fedtwin.store.bulk_insert_and_read import insert_new
from fedtwin.store.event_digests import with_digests
from fedtwin_twins.errors import InputError
from fedtwin_twins.events import HOUR_MS, concat_events, event_table
from tests.live import empty_plant

NOON = 1_772_359_200_000
TWIN = load_twin("lf-temperature")


def work(plant):
    """What people do with a plant, and all that they then see."""
    live = LivePlant(plant, clock=lambda: NOON + 5 * HOUR_MS)
    furnaces = [melt(Furnace(SHOPS[1], name, NOON + hour * HOUR_MS, 0)) for hour, name in enumerate(["a%", "B", "c"])]
    ladles = [treat(Ladle(SHOPS[1], furnace.heat, furnace.now_ms, 0)) for furnace in furnaces]
    assay = event_table(time_ms=[NOON - HOUR_MS], unit="LF1", kind="setting", name="SiMn.Mn", value=66)
    plant.store.append(concat_events([assay, *(heat.events for heat in furnaces + ladles)]))
    (mended := heat_corrector(live, "LF1", "B", "Ada")).strike(mended.readings[0].key)
    heat_corrector(live, "EAF1", "c", "Ada").renumber("C", "")
    heat_corrector(live, "EAF1", "B", "Ada").set_start_conditions({"heel_mass_t": "12"})
    operator_entries.undo(live, "EAF1", "Ada", operator_entries.list_entries(live, "EAF1")[0].entry.record)
    change_set_points(live, "EAF1", "Ada", None, {"aim_temperature_c": "1640"})
    for _ in range(2):
        store_version(plant, TWIN, "local", version_in_use(plant, TWIN).model, Provenance(mae=float("inf")), adopt=True)
    fedtwin.models(plant.directory, rollback=TWIN.name)
    while heat_summaries.summarise(plant, "EAF1"):
        pass
    return seen(plant)


def seen(plant):
    events = plant.store.events().drop(columns="id").astype(object)
    return [
        events.sort_values(list(events.columns)).to_csv(index=False),
        [(count_heats(plant, "EAF1", text)[:2], find_heats(plant, "EAF1", text).to_csv()) for text in ("", "b", "%")],
        [line.entry.words for line in operator_entries.list_entries(LivePlant(plant), "EAF1")],
        [(each.version, each.in_use, each.gate_mae) for each in fedtwin.models(plant.directory)],
        fedtwin.predict(plant.directory, TWIN.name, plant.directory / "predictions.csv").to_csv(),
        fedtwin.advise(plant.directory, "LF1", "B", at=pd.Timestamp(NOON + 2 * HOUR_MS, unit="ms", tz="UTC")),
    ]


def test_a_plant_is_the_same_on_both_databases_and_after_a_move(tmp_path, postgres):
    with empty_plant(tmp_path, eaf=True) as plant:
        expected = work(plant)
    with empty_plant(tmp_path, toml=postgres.toml(), eaf=True) as plant:
        assert work(plant) == expected
        with pytest.raises(InputError, match="not empty"):
            fedtwin.move_store(tmp_path)
    with empty_plant(tmp_path, toml=postgres.toml(), eaf=True):
        assert fedtwin.move_store(tmp_path)["models"] == 2
    with fedtwin.open_plant(tmp_path) as plant:
        assert seen(plant) == expected
        position = plant.store.position()
        assert (
            plant.store.append(
                treat(Ladle(SHOPS[1], "a%", melt(Furnace(SHOPS[1], "a%", NOON, 0)).now_ms, 0)).events
            ).new
            == 0
        )
        assert plant.store.append(event_table(time_ms=[NOON], unit="LF1", heat="D", kind="marker", name="start")).new
        assert plant.store.changes(position).heats == [("LF1", "D")]
        assert store_version(plant, TWIN, "local", version_in_use(plant, TWIN).model, Provenance(), adopt=False) == "v3"


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ('url = "postgresql://fedtwin:sesame@ADDRESS/north"', "must not hold the password"),
        ('url = "postgresql://fedtwin@ADDRESS/north?password=sesame"', "must not hold the password"),
        ('url = "mysql://fedtwin:sesame@ADDRESS/north"', "must look like"),
        ('url = "host=ADDRESS password=sesame"', "must look like"),
        ('url = "postgresql://fedtwin@ADDRESS/north"\npassword = "sesame"', "is not a key"),
        ('url = "postgresql://fedtwin@ADDRESS/north"\npassword_env = "sesame"', "is not set"),
        ('url = "postgresql://fedtwin@ADDRESS/north"\npassword_file = "sesame"', "No such file"),
        ('url = "postgres://fedtwin@ADDRESS/north"\npassword_env = "WRONG"', "password authentication failed"),
    ],
)
def test_a_mistake_is_named_and_the_password_is_not(tmp_path, postgres, monkeypatch, keys, cause):
    monkeypatch.setenv("WRONG", "sesame")
    with pytest.raises(InputError, match=cause) as caught:
        empty_plant(tmp_path, toml="\n[database]\n" + keys.replace("ADDRESS", f"127.0.0.1:{postgres.port}"))
    assert "sesame" not in str(caught.value)


def test_a_database_of_the_released_revision_opens_whole(tmp_path):
    path, options = tmp_path / "plant.sqlite", config.Config()
    options.set_main_option("script_location", "fedtwin.store:migrations")
    engine, events = create_engine(f"sqlite:///{path}"), treat(Ladle(SHOPS[1], "A", NOON, 0)).events
    with engine.begin() as connection:
        options.attributes["connection"] = connection
        command.upgrade(options, "0002")
        insert_new(connection, schema.events, with_digests(events.assign(stated=False, delivery=0)))
        for sql in (
            "superseded VALUES (7, 1)",
            f"heats VALUES ('LF1', 'A', {NOON}, {events['time_ms'].max()}, 1)",
            "models VALUES (1, 'other', 1, 'local', 1, 1, '{}', x'00')",
            "advice VALUES (1, 'LF1', 'A', 'other', 1, 1, 'v1', '{}')",
            "states VALUES ('LF1', 'other', 1, '{}')",
            "entries VALUES (1, 'entry:1', 'LF1', 'A', 1, 'Ada', 'heel', 'Set the heel')",
        ):
            connection.exec_driver_sql(f"INSERT INTO {sql}")
    engine.dispose()

    with closing(sqlite3.connect(path)) as database:
        names = ("events", "superseded", "heats", "models", "states", "entries")  # `summaries` is a cache.
        columns = {name: [f'"{row[1]}"' for row in database.execute(f"PRAGMA table_info({name})")] for name in names}
        queries = [f"SELECT {', '.join(columns[name])} FROM {name}" for name in names]
        before = [database.execute(query).fetchall() for query in queries]
        (tmp_path / "plant.toml").write_text(plant_toml(SHOPS[1]))
        with fedtwin.open_plant(tmp_path) as plant:
            assert [database.execute(query).fetchall() for query in queries] == before
            assert fedtwin.shown_advice(tmp_path, unit="LF1") == [("LF1", "A", "other", "v1", 1, 1, {})]
            assert plant.store.append(events).new == 0
            assert fedtwin.dead_letters(tmp_path).waiting == 0
