"""Whether a server slows down as its history grows: python -m benchmarks.history_growth [--days 30] [--postgres]

A SIMULATED plant has an arc furnace and a ladle furnace with 18 heats a day. A historian adds six signals at 1 Hz, and
the stock of nine bins each minute, all without a heat number. One store has one day of that, and another has `--days`.
Both end in the same day, with a heat running on each furnace, and are measured in turns. Times are processor times,
with the PostgreSQL server's share. Filling 30 days takes some minutes and 4 GB of disk. It needs Linux, for /proc.
"""

import argparse
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from statistics import median
from typing import Final

import numpy as np
import pandas as pd
from sqlalchemy import insert, select

from fedtwin.live.live_plant import LivePlant
from fedtwin.live.screen_state import read_screen_state
from fedtwin.plant import Plant, open_plant
from fedtwin.server.advice_worker import Worker
from fedtwin.shop.heat_summaries import summarise
from fedtwin.simulator import SHOPS, future_heats, plant_history, plant_toml
from fedtwin.store.schema import heats, summaries
from fedtwin_twins.events import HOUR_MS, MINUTE_MS, concat_events, event_table
from fedtwin_ui.cli.printing import table
from tests.support import servers

SHOP: Final = replace(SHOPS[1], history_heats=18)
FURNACE, LADLE = SHOP.eaf.unit, SHOP.unit
SIGNALS: Final = {f"panel_{n}_c": FURNACE for n in range(4)} | {f"roof_{n}_c": LADLE for n in range(2)}
BINS: Final = 9
DAY_MS: Final = 24 * HOUR_MS
TAP_MS: Final = 1_772_355_600_000  # when the heat that is running in the ladle was tapped
NOW_MS: Final = TAP_MS + 20 * MINUTE_MS
STARTS: Final = 5
UPDATES_PER_START: Final = 10


def historian_events(from_ms: int, until_ms: int) -> pd.DataFrame:
    """The signals and the stock reports of a period that begins at a whole second, in the order of their times."""
    seconds_ms = np.arange(from_ms, until_ms, 1000)
    minutes_ms = seconds_ms[seconds_ms % MINUTE_MS == 0]
    parts = [
        event_table(time_ms=seconds_ms, unit=unit, heat="", kind="measurement", name=name, value=np.sin(seconds_ms))
        for name, unit in SIGNALS.items()
    ]
    stock = {"time_ms": minutes_ms, "unit": LADLE, "heat": "", "kind": "setting", "value": 9000 + np.sin(minutes_ms)}
    parts += [event_table(name=f"Bin {n}.stock_kg", **stock) for n in range(BINS) if len(minutes_ms)]
    return concat_events(parts).sort_values("time_ms", ignore_index=True)


def fill(plant: Plant, days: int) -> None:
    """Store the same heats each day under new numbers, the historian's events, and the running heats up to now."""
    one_day = plant_history(SHOP, TAP_MS)
    for age in reversed(range(days)):
        times = {name: one_day[name] - age * DAY_MS for name in ("time_ms", "end_ms", "received_ms")}
        numbers = one_day["heat"].cat.rename_categories([f"{age}-{name}" for name in one_day["heat"].cat.categories])
        plant.store.append(one_day.assign(**times, heat=numbers))
        plant.store.append(historian_events(NOW_MS - (age + 1) * DAY_MS, NOW_MS - age * DAY_MS))
    running = concat_events([heat.events for pair in islice(future_heats(SHOP, TAP_MS), 2) for heat in pair])
    plant.store.append(running[running["received_ms"] <= NOW_MS])
    with plant.store.engine.begin() as connection:  # A server that has run all the time has the heats' totals cached.
        key = "unit", "heat", "start_ms", "changed"
        connection.execute(insert(summaries).from_select(key, select(*heats.c[key])))


def session_times_s(server: servers.Postgres | None) -> dict[str, float]:
    """The processor time of each open session of the PostgreSQL server, by process id."""
    if server is None:
        return {}
    main_id = (server.folder / "data" / "postmaster.pid").read_text().split()[0]
    found = {}
    for child in Path(f"/proc/{main_id}/task/{main_id}/children").read_text().split():
        with suppress(OSError):  # It may just have ended.
            if "127.0.0.1" in Path(f"/proc/{child}/cmdline").read_text():
                found[child] = int(Path(f"/proc/{child}/schedstat").read_text().split()[0]) / 1e9
    return found


@contextmanager
def timed(times_s: list[float], server: servers.Postgres | None) -> Iterator[None]:
    sessions_before_s, before_s = session_times_s(server), time.process_time()
    yield
    own_s = time.process_time() - before_s
    sessions_s = sum(now_s - sessions_before_s.get(child, 0) for child, now_s in session_times_s(server).items())
    times_s.append(own_s + sessions_s)


def serve_briefly(folder: Path, from_ms: int, server: servers.Postgres | None, times_s: dict[str, list[float]]) -> None:
    """Start a worker, and take it through some seconds of new events. Python's imports are left out of its start."""
    now_ms = from_ms

    def update_all() -> None:
        for updater in worker.updaters:
            updater.update()
        summarise(plant, FURNACE, position)

    with ExitStack() as stack:
        with timed(times_s["start, until every twin has advised"], server):
            plant, position = stack.enter_context(open_plant(folder)), 0
            worker = Worker(LivePlant(plant, clock=lambda: now_ms))
            update_all()
        for _ in range(UPDATES_PER_START):
            new_events, position = historian_events(now_ms, now_ms + 1000), plant.store.position()
            now_ms += 1000
            with timed(times_s["storing a second's events"], server):
                plant.store.append(new_events)
            with timed(times_s["an update of both furnaces"], server):
                update_all()
        shown = [state for unit in (FURNACE, LADLE) for state in read_screen_state(worker.live, unit).twins.values()]
        assert shown and all(state.status == "running" and state.advice for state in shown), shown


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=30)
    parser.add_argument("--postgres", action="store_true")
    given = parser.parse_args()
    with ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        server = stack.enter_context(servers.postgres(durable=False)) if given.postgres else None
        folders = {days: root / str(days) for days in (1, given.days)}
        for days, folder in folders.items():
            folder.mkdir()
            (folder / "plant.toml").write_text(plant_toml(SHOP, eaf=True) + (server.toml() if server else ""))
            with open_plant(folder) as plant:
                fill(plant, days)
                print(f"{days} days: {plant.store.position():,} events", flush=True)
        compare(folders, server, NOW_MS)


def compare(folders: dict[int, Path], server: servers.Postgres | None, from_ms: int) -> None:
    """Measure the stores in turns, and print the medians. The first turn only loads and compiles the code."""
    times_s = {days: defaultdict[str, list[float]](list) for days in folders}
    for turn in range(STARTS + 1):
        for days, folder in folders.items():
            kept_s = times_s[days] if turn else defaultdict(list)
            serve_briefly(folder, from_ms + 1000 * UPDATES_PER_START * turn, server, kept_s)
    short, long = times_s.values()
    medians_s = {name: (median(short[name]), median(long[name])) for name in short}
    rows = [[name, f"{1000 * a:.0f}", f"{1000 * b:.0f}", f"{b / a:.2f}"] for name, (a, b) in medians_s.items()]
    table(["PostgreSQL" if server else "SQLite", *(f"ms after {days} d" for days in folders), "ratio"], rows)


if __name__ == "__main__":
    main()
