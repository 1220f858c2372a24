"""`backup` and `restore` beside SQLite's `.backup`, `pg_dump` and `pg_restore`, on made-up events.

    python -m benchmarks.backup_speed [--events 2000000]

Each step is a process of its own. Its CPU time includes its start, and what it makes the PostgreSQL server do.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Final

from tests.support import servers

PLANT: Final = 'name = "large"\ntimezone = "UTC"\nunits.LF1 = { process = "lf", steel_mass_t = 100 }\n'
FEDTWIN: Final = (sys.executable, "-c", "from fedtwin_ui.cli import main; main()")
PAGES: Final = "import sqlite3, sys; sqlite3.connect(sys.argv[1]).backup(sqlite3.connect(sys.argv[2]))"


def fill(folder: Path, count: int) -> None:
    import numpy as np

    import fedtwin
    from fedtwin_twins.events import event_table

    rng, names = np.random.default_rng(0), np.array(["electricity_kwh", "argon_nm3", "oxygen_nm3", "gas_nm3"])
    with fedtwin.open_plant(folder) as plant:
        for index in np.array_split(np.arange(count), count // 200_000 + 1):
            columns = {"heat": (index // 500).astype(str), "name": names[index % 4], "unit": "LF1", "kind": "rate"}
            values = rng.uniform(0, 20_000, len(index)).round(1)
            plant.store.append(event_table(time_ms=1_700_000_000_000 + 5000 * index, value=values, **columns))


def server_cpu_s(server: servers.Postgres) -> float:
    """Of the sessions that have ended."""
    time.sleep(1)
    process = (server.folder / "data" / "postmaster.pid").read_text().split()[0]
    return sum(map(int, Path(f"/proc/{process}/stat").read_text().split()[15:17])) / os.sysconf("SC_CLK_TCK")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=2_000_000)
    count = parser.parse_args().events
    with tempfile.TemporaryDirectory() as scratch, servers.postgres() as server:
        root, database = Path(scratch), server.toml()
        for name, toml in (("first", ""), ("sqlite", ""), ("postgresql", database)):
            (root / name).mkdir()
            (root / name / "plant.toml").write_text(PLANT + toml)
        filling = f"from benchmarks.backup_speed import *; fill(Path({str(root / 'first')!r}), {count})"
        subprocess.run([sys.executable, "-c", filling], check=True)  # A child would inherit this one's peak memory.
        filled, empty = (toml.split('"')[1] for toml in (database, server.toml()))
        dump, load = (servers.program(name) or name for name in ("pg_dump", "pg_restore"))
        steps = {
            "SQLite .backup": ([sys.executable, "-c", PAGES, "first/plant.sqlite", "copy"], "copy"),
            "backup of SQLite": ([*FEDTWIN, "backup", "-p", "first", "-o", "a.zip"], "a.zip"),
            "restore into SQLite": ([*FEDTWIN, "restore", "a.zip", "-p", "sqlite"], ""),
            "restore into PostgreSQL": ([*FEDTWIN, "restore", "a.zip", "-p", "postgresql"], ""),
            "backup of PostgreSQL": ([*FEDTWIN, "backup", "-p", "postgresql", "-o", "b.zip"], "b.zip"),
            "pg_dump -Fc": ([dump, "-Fc", "-f", "dump", filled], "dump"),
            "pg_restore -1": ([load, "-1", "-d", empty, "dump"], ""),
        }
        print(f"{count:,} events\n| step | CPU s | wall s | peak MB | file MB |\n|---|---|---|---|---|")
        for name, (command, file) in steps.items():
            served_s, began_s, login = server_cpu_s(server), time.monotonic(), {"PGPASSWORD": server.password}
            with subprocess.Popen(command, cwd=root, env=os.environ | login, stdout=subprocess.DEVNULL) as process:
                _, status, used = os.wait4(process.pid, 0)
            assert status == 0, name
            wall_s, cpu_s = time.monotonic() - began_s, used.ru_utime + used.ru_stime + server_cpu_s(server) - served_s
            size = f"{(root / file).stat().st_size / 1e6:.0f}" if file else ""
            print(f"| {name} | {cpu_s:.1f} | {wall_s:.1f} | {used.ru_maxrss / 1024:.0f} | {size} |", flush=True)


if __name__ == "__main__":
    main()
