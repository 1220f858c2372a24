"""The space that the record of advice takes: python -m benchmarks.advice_space [--minutes 20]

The worker follows the middle of a SIMULATED heat on each furnace, second by second. The same advice is then stored a
second time with a row for each, as a baseline. The sizes are those of SQLite's pages, with the indexes.
"""

import argparse
import json
import tempfile
from dataclasses import replace
from pathlib import Path

from fedtwin.live.live_plant import LivePlant
from fedtwin.plant import open_plant
from fedtwin.server.advice_worker import Worker
from fedtwin.simulator import SHOPS, future_heats, plant_toml
from fedtwin.store.advice_log import read_advice
from fedtwin_ui.cli.printing import table

SHOP = replace(SHOPS[1], alloying=True)
_PLAIN_TABLE = "CREATE TABLE plain (id INTEGER PRIMARY KEY, unit, heat, twin, model, as_of_ms, shown_ms, body)"
_SIZE_BYTES = "SELECT sum(pgsize) FROM dbstat WHERE name LIKE ?"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=20)
    seconds, now_ms = 60 * parser.parse_args().minutes, 0
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "plant.toml").write_text(plant_toml(SHOP, eaf=True))
        with open_plant(folder) as plant:
            heats = [heat.events for heat in next(future_heats(SHOP, 1_772_355_600_000))]
            plant.store.append_all(heats)
            middles_ms = {events["unit"].iloc[0]: int(events["time_ms"].median()) for events in heats}
            live = LivePlant(plant, clock=lambda: now_ms)
            for updater in Worker(live).updaters:
                for second in range(-seconds // 2, seconds // 2):
                    now_ms = middles_ms[updater.unit] + 1000 * second
                    updater.update()
            with plant.store.engine.begin() as connection:
                shown = [(*each[:-1], json.dumps(each.body)) for each in read_advice(connection)]
                connection.exec_driver_sql(_PLAIN_TABLE)
                connection.exec_driver_sql("CREATE INDEX plain_by_heat ON plain (unit, heat)")
                connection.exec_driver_sql("INSERT INTO plain VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", shown)
                rows_bytes, blocks_bytes = (
                    connection.exec_driver_sql(_SIZE_BYTES, (name,)).scalar_one() for name in ("plain%", "advice%")
                )
    sizes = [f"{rows_bytes / 1000:.0f}", f"{blocks_bytes / 1000:.0f}", f"{blocks_bytes / rows_bytes:.3f}"]
    table(["changes of advice", "a row for each, kB", "in blocks, kB", "share"], [[f"{len(shown):,}", *sizes]])


if __name__ == "__main__":
    main()
