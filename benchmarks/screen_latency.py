"""From an event to the operators' screens: python -m benchmarks.screen_latency [--postgres] [--keep DIR]

A SIMULATED plant with 80,000 heats stored runs a heat on its arc furnace, with six signals at 1 Hz that come in
messages of their own. Twice a second or so, the heat's grade is sent anew with a serial number. The time is from
handing that to Kafka until a screen has the advice and plot that were computed with it. One screen is Chromium, timed
to the next frame, and the others ask as it does.
"""

import argparse
import json
import re
import shutil
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from http.client import HTTPConnection
from pathlib import Path
from threading import Event
from typing import Any
from urllib.parse import urlencode

import numpy as np
import pandas as pd
from playwright.sync_api import Page, sync_playwright
from sqlalchemy import delete, insert, select

from fedtwin.clock import wall_ms
from fedtwin.plant import Plant, open_plant
from fedtwin.simulator import SHOPS, Furnace, melt, plant_history, plant_toml
from fedtwin.store.schema import events as log
from fedtwin.store.schema import heats, summaries
from fedtwin_connectors.native_files import native_rows
from fedtwin_twins.events import HOUR_MS, MINUTE_MS, concat_events, event_table
from fedtwin_ui.cli.printing import table
from tests.support import servers
from tests.support.served_process import Process, kafka_table, process, sender

SHOP = replace(SHOPS[1], history_heats=250)
UNIT, SCREEN = SHOP.eaf.unit, f"{SHOP.name} · {SHOP.eaf.unit}"
EVENTS_PER_HEAT = 125
UNDER_WAY_MS = 40 * MINUTE_MS
COUNTERS = ("electricity_kwh", "oxygen_nm3", "gas_nm3", "carbon_kg")
GAUGES = ("offgas_temperature_c", "panel_temperature_c")
SERIAL = r"probe-(\d+)"
OBSERVER = f"""window.seen = []; new MutationObserver(() => {{
  const found = document.querySelector("#heat").textContent.match(/{SERIAL}/);
  if (found) requestAnimationFrame(() => window.seen.push([+found[1], Date.now() / 1000]));
}}).observe(document.querySelector("#heat"), {{childList: true, characterData: true, subtree: true}})"""
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]

Seen = list[tuple[int, float]]  # a serial number, and when


def fill(plant: Plant, count: int) -> None:
    """The same few heats again and again, under new numbers, each padded with readings of a gauge."""
    few, period_ms = plant_history(SHOP, wall_ms() - 3 * HOUR_MS), SHOP.history_heats * 80 * MINUTE_MS
    padding = few.sample(2 * SHOP.history_heats * EVENTS_PER_HEAT - len(few), replace=True, random_state=0)
    place = {name: padding[name] for name in ("time_ms", "unit", "heat")}
    few = concat_events([few, event_table(**place, kind="measurement", name=GAUGES[1], value=range(len(padding)))])
    for copy in reversed(range(count // (2 * SHOP.history_heats))):
        times = {name: few[name] - copy * period_ms for name in ("time_ms", "end_ms", "received_ms")}
        numbers = few["heat"].cat.rename_categories([f"{copy}-{name}" for name in few["heat"].cat.categories])
        plant.store.append(few.assign(**times, heat=numbers))
    with plant.store.engine.begin() as connection:  # A server that has run for a while has the totals cached.
        key = "unit", "heat", "start_ms", "changed"
        connection.execute(insert(summaries).from_select(key, select(*heats.c[key])))


def forget_runs(plant: Plant) -> None:
    """A kept store has the heats of earlier runs, which would overlap this one."""
    with plant.store.engine.begin() as connection:
        for each in (log, heats, summaries):
            connection.execute(delete(each).where(each.c.unit == UNIT, each.c.heat.between("live-0", "live-9")))


def running_heat(seconds: int) -> pd.DataFrame:
    start_ms = wall_ms() - UNDER_WAY_MS
    name = f"live-{start_ms}"
    events = melt(Furnace(SHOP, name, start_ms, 0)).events
    parts = [events[(events["kind"] != "input") & ~events["name"].isin(["tap", "end"])]]
    for index, signal in enumerate(COUNTERS + GAUGES):
        time_ms = start_ms + 1000 * np.arange(UNDER_WAY_MS // 1000 + seconds) + index * 1000 // 6
        spent = events[(events["kind"] == "input") & (events["name"] == signal)]
        shares = (time_ms[:, None] - spent["time_ms"].to_numpy()) / (spent["end_ms"] - spent["time_ms"]).to_numpy()
        value = shares.clip(0, 1) @ spent["value"].to_numpy() if signal in COUNTERS else 50 + np.sin(time_ms)
        kind = "counter" if signal in COUNTERS else "measurement"
        parts.append(event_table(time_ms=time_ms, unit=UNIT, heat=name, kind=kind, name=signal, value=value))
    return concat_events(parts).sort_values("received_ms")


def screen(web: Process, stop: Event) -> Seen:
    connection, tag, seen = HTTPConnection("127.0.0.1", web.port), "", []
    while not stop.is_set():
        query = urlencode({"screen": SCREEN, "view": "temperature"})
        connection.request("GET", f"/live?{query}", headers=web.headers | {"If-None-Match": tag})
        answer = connection.getresponse()
        tag = answer.getheader("ETag", tag)
        if found := re.search(SERIAL.encode(), answer.read()):
            seen.append((int(found[1]), time.time()))
    return seen


@contextmanager
def browser(web: Process) -> Iterator[Page]:
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE).new_page()
        page.set_default_timeout(1000 * servers.PATIENCE_S)
        page.set_extra_http_headers(web.headers)
        page.goto(f"http://127.0.0.1:{web.port}/")
        page.get_by_text(UNIT).first.click()
        page.locator("#heat").get_by_text("live-").wait_for()
        page.evaluate(OBSERVER)
        yield page


def delays_s(sent_s: list[float], seen: Seen) -> Any:
    """A screen may skip a number. Each counts as shown with the first that is no older."""
    serials, times_s = np.array([*seen, (len(sent_s), np.inf)]).T
    return times_s[np.searchsorted(np.maximum.accumulate(serials), np.arange(len(sent_s)))] - sent_s


def measure(plant: Plant, broker: servers.Kafka, seconds: int, split: bool, chromium: bool) -> dict[str, Any]:
    heat, producer, random, stop = running_heat(seconds + 600), sender(broker), np.random.default_rng(0), Event()
    with ExitStack() as stack:
        others = [stack.enter_context(process(plant.directory, role)) for role in ("ingest", "worker") if split]
        web = stack.enter_context(process(plant.directory, *["web"] * split))
        plant.store.append(heat[heat["received_ms"] <= (stored_ms := wall_ms())])
        servers.until(lambda: all(each.ready() for each in others) and web.metric("fedtwin_problems") == 0, 300)
        servers.until(lambda: "live-" in web.get(f"/live?{urlencode({'screen': SCREEN})}")[1], 300)
        page = stack.enter_context(browser(web)) if chromium else None
        threads = stack.enter_context(ThreadPoolExecutor(20))
        stack.callback(stop.set)
        screens = [threads.submit(screen, web, stop) for _ in range(20 - chromium)]

        begin_ms, sent_s = wall_ms() + 5000, list[float]()
        due = heat[heat["received_ms"].between(stored_ms + 1, begin_ms + 1000 * (seconds + 3))]
        probes_ms = random.integers(begin_ms, begin_ms + 1000 * seconds, 2 * seconds).tolist()
        timed = [*zip(due["received_ms"], native_rows(due), strict=True), *((ms, {}) for ms in set(probes_ms))]
        for due_ms, row in sorted(timed, key=lambda pair: pair[0]):
            time.sleep(max(due_ms - wall_ms(), 0) / 1000)
            if not row:
                row = {"time": pd.Timestamp(due_ms, unit="ms", tz="UTC").isoformat(), "unit": UNIT, "kind": "setting"}
                row |= {"heat": heat["heat"].iloc[0], "name": "grade", "value": f"probe-{len(sent_s)}"}
                sent_s.append(time.time())
            producer.produce("events", json.dumps(row))
        last_s = time.time()
        servers.until(lambda: "The feed is silent" in web.get(f"/live?{urlencode({'screen': SCREEN})}")[1])
        print(f"The banner came {time.time() - last_s:.1f} s after the last message.")
        stop.set()
        worker, ingester = (others[1], others[0]) if split else (web, web)
        for name, where in (("batch", ingester), ("update", worker)):
            mean_s = where.metric(f"fedtwin_{name}_seconds_sum") / where.metric(f"fedtwin_{name}_seconds_count")
            print(f"The mean {name} took {mean_s:.3f} s.")
        found = {"over HTTP": np.concatenate([delays_s(sent_s, each.result()) for each in screens])}
        return found | ({"in Chromium": delays_s(sent_s, page.evaluate("window.seen"))} if page else {})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--heats", type=int, default=80_000)
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument("--postgres", action="store_true", help="instead of SQLite")
    parser.add_argument("--split", action="store_true", help="each role in a process of its own")
    parser.add_argument("--no-browser", action="store_true", help="all 20 screens over HTTP")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the SQLite store there, for the next run")
    given = parser.parse_args()
    with ExitStack() as stack:
        folder = given.keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder.mkdir(exist_ok=True)
        toml = plant_toml(SHOP, eaf=True) + kafka_table(broker := stack.enter_context(servers.kafka(events=1)))
        if (path := folder / "plant.toml").exists() and not path.read_text().startswith(toml[:100]):
            parser.error(f"{folder} holds another plant")
        path.write_text(toml + (stack.enter_context(servers.postgres()).toml() if given.postgres else ""))
        plant = stack.enter_context(open_plant(folder))
        if not plant.store.position():
            fill(plant, given.heats)
        forget_runs(plant)
        found = measure(plant, broker, given.seconds, given.split, not given.no_browser)
        print(f"Simulated: {plant.store.position():,} events on {plant.store.engine.name}")
    quantiles = {name: np.quantile(each, [0.5, 0.99, 1], method="higher") for name, each in found.items()}
    rows = [[name, len(found[name]), *(f"{each:.3f}" for each in values)] for name, values in quantiles.items()]
    table(["screens", "delays", "median, s", "99 %, s", "longest, s"], rows)


if __name__ == "__main__":
    main()
