"""Writes a release's fixture from simulated data. README.md says how to run it."""

import json
import sqlite3
import sys
import tarfile
import tempfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import fedtwin
from fedtwin.importing.broker_ingester import Ingester
from fedtwin.installed_twins import load_twin
from fedtwin.lab.vickers_weights import load_weights, store_weights
from fedtwin.live.live_plant import LivePlant
from fedtwin.server.advice_worker import UnitUpdater
from fedtwin.shop.aims_and_set_points import change_set_points
from fedtwin.shop.heat_corrections import heat_corrector
from fedtwin.shop.heat_summaries import summarise
from fedtwin.shop.prices_and_doses import set_prices_and_stock
from fedtwin.simulator import SHOPS, plant_history, plant_toml
from fedtwin.store.restores_and_kafka_offsets import StoredOffsets
from fedtwin_connectors.message_brokers import MessageBatch
from tests.twins.heat_treatment import steel_shop, test_ageing, test_recipe, test_recrystallisation

NOON = 1_772_359_200_000
FURNACES = ["lf-temperature", "eaf", "lf-chemistry"]


def batches(seed):
    """By twin, made up as in the release's own tests."""
    return {name: steel_shop.history(load_twin(name), 8, 4, seed) for name in ("quench", "temper")} | {
        "ageing": test_ageing.foundry(24, seed),
        "recipe": test_recipe.events_of(test_recipe.trials(24, seed)),
        "recrystallisation": test_recrystallisation.specimens(24, seed),
    }


def make(folder, shop, seed):
    shop, treated = replace(shop, history_heats=30, alloying=True), batches(seed)
    folder.mkdir()
    units = "".join(f'\n[units.{name}]\nprocess = "{name}"\n' for name in treated)
    (folder / "plant.toml").write_text(plant_toml(shop, eaf=True) + units)
    for number, events in enumerate(
        [plant_history(shop, NOON), *(it.assign(unit=name) for name, it in treated.items())]
    ):
        fedtwin.write_native(events, path := folder.parent / f"{shop.name}{number}.csv")
        fedtwin.import_(folder, [path])
    return [*FURNACES, *treated]


def work(plant, shop):
    """A shift's entries, advice and unreadable messages."""
    for name, unit in (("lf-temperature", shop.unit), ("eaf", shop.eaf.unit)):
        heat = plant.store.latest_heat(unit)
        events = plant.store.heat_events(unit, heat)
        live = LivePlant(plant, clock=lambda events=events: int(events["time_ms"].quantile(0.6)))
        live.last_message_heat[unit] = heat
        UnitUpdater(live, unit, [load_twin(name)], 0).update()
    live = LivePlant(plant, clock=lambda: NOON)
    (mended := heat_corrector(live, shop.unit, heat, "Ada")).strike(mended.readings[0].key)
    heat_corrector(live, shop.eaf.unit, heat, "Ada").set_start_conditions({"heel_mass_t": "12"})
    change_set_points(live, shop.eaf.unit, "Ada", None, {"aim_temperature_c": "1640"})
    summarise(plant, shop.eaf.unit)
    Ingester(live, "Kafka ingester").store(MessageBatch([("events", b"\xff{", NOON)], lambda _: "offset 0"))
    set_prices_and_stock(live, shop.unit, "Ada", {"electricity_price_per_kwh": "0.2"})
    StoredOffsets(plant.store.engine, "plant").keep({("events", 0): 42})
    store_weights(plant, {name: array * 0 for name, array in load_weights(None).items()})  # Zeros take no space.
    fedtwin.users(plant.directory).add("ada", "administrator")
    fedtwin.tokens(plant.directory).add("level2", f"operator:{shop.unit}")


def main(output):
    assert Path(fedtwin.__file__).parents[1] == Path.cwd(), "this is not the release's code"
    with tempfile.TemporaryDirectory() as scratch:
        folder, peer = Path(scratch, "plant"), Path(scratch, "peer")
        make(peer, SHOPS[1], 1)
        for name in make(folder, SHOPS[0], 0):
            print(name, fedtwin.fit(folder, name).version, flush=True)
            if name in (*FURNACES, "quench", "temper"):
                fedtwin.federate(name, [folder, peer], gate=False)
        with fedtwin.open_plant(folder) as plant:
            work(plant, SHOPS[0])
        for entry in fedtwin.models(folder):
            fedtwin.models(folder, promote=entry.version)
            fedtwin.predict(folder, entry.twin, folder / f"{entry.version}.csv")
        (folder / "models.json").write_text(json.dumps([vars(entry) for entry in fedtwin.models(folder)]))
        pack(folder, output)


def pack(folder, output):
    with closing(sqlite3.connect(folder / "plant.sqlite")) as database:  # The updates would take 2.6 MB.
        database.executescript("DELETE FROM outbox WHERE twin <> 'eaf'; VACUUM")
    fedtwin.backup(folder, output.replace(".tar.xz", ".backup.zip"))
    with tarfile.open(output, "w:xz") as archive:
        for path in sorted(folder.iterdir()):
            archive.add(path, path.name)


if __name__ == "__main__":
    main(sys.argv[1])
