"""`import_` beside a bare `sqlite3.executemany` of ready tuples into the same schema.

    python benchmarks/import_speed.py FOLDER_OF_LF_TEMPERATURE [--heats 2500 100000] [--rows 5000000]

The real heats are tiled to the number asked for. Each measurement has a process of its own, for its peak memory.
With `--rows`, a generated file is imported, and again after its mapping is mended, beside a writer that stands for a
serving plant.
"""

import argparse
import re
import sqlite3
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing
from multiprocessing import get_context
from pathlib import Path
from threading import Event
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fedtwin.importing.file_and_sql_import import import_
from fedtwin.plant import open_plant
from fedtwin.store.database import transaction
from fedtwin.store.sqlite import PRAGMAS
from fedtwin_connectors.native_files import write_native

EXAMPLE = Path(__file__).parents[1] / "examples" / "lf-temperature" / "plant.toml"
REAL_HEATS = 2500  # Later heats have no temperatures.
TILE = pd.Timedelta(days=125)
LARGE = """name = "large"
timezone = "Europe/Rome"
units.LF1 = { process = "lf", steel_mass_t = 100 }
[sources.scans]
file = "scans.csv"
unit = "LF1"
heat = "Heat"
time = "Time"
id = "Key"
kind = "rate"
name = { column = "Tag" }
value = "Value"
"""


def tile(real: Path, folder: Path, heats: int) -> None:
    for path in real.glob("*.csv"):
        table = pd.read_csv(path).query(f"key <= {REAL_HEATS}")
        timed = [
            name for name in table.columns if name != "key" and ("_time_" in path.name or table[name].dtype == "str")
        ]
        table[timed] = table[timed].astype("datetime64[s]")
        tiles = [
            table.assign(key=table["key"] + turn * REAL_HEATS, **{name: table[name] - age * TILE for name in timed})
            # Back in time, since an import sets aside what lies in the future.
            for turn, age in enumerate(reversed(range(-(-heats // REAL_HEATS))))
        ]
        pd.concat(tiles).query(f"key <= {heats}").to_csv(folder / path.name, index=False)


def empty_plant(data: Path) -> Path:
    folder = Path(tempfile.mkdtemp(dir=data))
    (folder / "plant.toml").write_text(re.sub(r"(?m)^data_dir.*", 'data_dir = ".."', EXAMPLE.read_text()))
    with open_plant(folder):
        return folder


def peak_gb() -> float:
    """From Linux's high-water mark, since `getrusage` inherits that of the parent."""
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1e6


def compare(data: Path, files: list[Path], runs: int) -> tuple[Path, int, float, float, float]:
    """The plant, its events, the best CPU seconds of the import and of the bare insert, and the peak memory."""
    ours, bare, peaks = [], [], []
    for _ in range(runs):
        plant, other = empty_plant(data), empty_plant(data)
        start = time.process_time()
        import_(plant, files)
        ours.append(time.process_time() - start)
        peaks.append(peak_gb())
        with closing(sqlite3.connect(plant / "plant.sqlite")) as source:
            rows = [row[1:] for row in source.execute("SELECT * FROM events ORDER BY position")]
        start = time.process_time()
        with closing(sqlite3.connect(other / "plant.sqlite")) as target, target:
            target.executescript("".join(f"PRAGMA {pragma};" for pragma in PRAGMAS))
            target.executemany(f"INSERT INTO events VALUES (NULL{', ?' * len(rows[0])})", rows)
        bare.append(time.process_time() - start)
    return plant, len(rows), min(ours), min(bare), peaks[0]


def read_back(folder: Path, native: Path) -> tuple[float, float]:
    with open_plant(folder) as plant:
        start = time.process_time()
        events = plant.store.events(["LF1"])
        measured = time.process_time() - start, peak_gb()
    write_native(events.sort_values("time_ms", kind="stable"), native)
    return measured


def generate(folder: Path, rows: int) -> None:
    """A historian's export, with a key and a day-first local time for each row."""
    with (folder / "scans.csv").open("w") as file:
        file.write("Key;Heat;Time;Tag;Value\n")
        for start in range(0, rows, 500_000):
            row = np.arange(start, min(start + 500_000, rows))
            local = pd.to_datetime(1_696_000_000 + row // 4 * 5, unit="s", utc=True).tz_convert("Europe/Rome")
            time = pc.strftime(pa.array(local.tz_localize(None).as_unit("s")), "%d/%m/%Y %H:%M:%S").to_pandas()
            tag = np.array(["electricity_kwh", "oxygen_nm3", "gas_nm3", "argon_nm3"])[row % 4]
            table = pd.DataFrame({"key": row, "heat": row // 2000, "time": time, "tag": tag, "value": row % 997 / 10})
            table.to_csv(file, sep=";", decimal=",", header=False, index=False)


def large(folder: Path, keys: str) -> str:
    (folder / "plant.toml").write_text(LARGE + keys)
    waits_s, done = [0.0], Event()

    def write() -> None:
        while not done.wait(0.2):
            start = time.perf_counter()
            with transaction(plant.store.engine, write=True):
                waits_s.append(time.perf_counter() - start)

    with open_plant(folder) as plant, ThreadPoolExecutor(1) as pool:
        pool.submit(write)
        try:
            start, start_cpu = time.perf_counter(), time.process_time()
            report = import_(folder)
        finally:
            done.set()
    return (
        f"{report.sources[0].new} new, {report.removed} removed, set aside {report.sources[0].set_aside}: "
        f"{time.perf_counter() - start:.0f} s ({time.process_time() - start_cpu:.0f} s of CPU), "
        f"peak {peak_gb():.2f} GB, another writer waited at most {max(waits_s):.1f} s"
    )


def apart(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--heats", type=int, nargs="*", default=[2500, 100_000])
    parser.add_argument("--rows", type=int)
    arguments = parser.parse_args()
    if arguments.rows:
        with tempfile.TemporaryDirectory() as scratch:
            apart(generate, Path(scratch), arguments.rows)
            for step, keys in (("import", ""), ("mended", "missing = [0]")):
                print(f"{arguments.rows} rows, {step}: {apart(large, Path(scratch), keys)}", flush=True)
    for heats in arguments.heats:
        with tempfile.TemporaryDirectory() as scratch:
            data = Path(scratch)
            tile(arguments.data, data, heats)
            for route, files in (("mapping", []), ("native", [data / "native.csv"])):
                plant, events, ours_s, bare_s, gb = apart(compare, data, files, 5 if heats <= 10_000 else 1)
                print(
                    f"{heats} heats, {events} events, {route}: {ours_s:.2f} s, bare {bare_s:.2f} s, "
                    f"{bare_s / ours_s:.2f} times as fast (target 0.5), peak {gb:.2f} GB",
                    flush=True,
                )
                if not files:
                    read_s, gb = apart(read_back, plant, data / "native.csv")
                    print(f"{heats} heats, reading all events: {read_s:.2f} s, peak {gb:.2f} GB", flush=True)


if __name__ == "__main__":
    main()
