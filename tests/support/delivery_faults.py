"""Send simulated heats through Kafka while servers fail, and compare the store with that of a clean import."""

import json
import resource
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sqlalchemy import func, select

import fedtwin
from fedtwin.clock import utc_text, wall_ms
from fedtwin.simulator import SHOPS, ladle_history, plant_toml
from fedtwin.store.schema import heats, letters
from fedtwin_connectors.native_files import native_rows
from tests.support import servers
from tests.support.served_process import Process, kafka_table, process, sender
from tests.support.servers import until

Fault = Callable[[Process], AbstractContextManager[object]]
UNTIL_MS = 1_780_000_000_000
UNREADABLE = 25


class Outcome(NamedTuple):
    events: int
    messages: int
    killed_with_backlog: int
    dead_letters: int
    predictions: int
    same_events: bool
    same_heats: bool
    same_predictions: bool


def rows_of(events: int) -> list[dict[str, Any]]:
    """One dip in ten is a record that is first sent wrong, and corrected five minutes later."""
    rows = native_rows(ladle_history(replace(SHOPS[1], history_heats=events // 12), UNTIL_MS)[:events])
    for number, dip in enumerate([row for row in rows if row["name"] == "temperature_c"][::10]):
        rows.append(dip | {"id": f"dip {number}", "value": dip["value"] + 40, "received": dip["time"]})
        dip |= {"id": f"dip {number}", "received": utc_text(pd.Timestamp(dip["time"]).value // 10**6 + 300_000)}
    return rows


def disordered(rows: list[dict[str, Any]], random: np.random.Generator) -> list[bytes]:
    messages = [json.dumps(row).encode() for row in rows] + [b"{unreadable %d" % n for n in range(UNREADABLE)]
    sent = np.append(np.arange(len(messages)), random.integers(len(messages), size=len(messages) // 5))
    delay = random.exponential(np.where(random.random(len(sent)) < 0.05, len(sent) / 4, 50))
    return [messages[index] for index in sent[np.argsort(sent + delay)]]


@contextmanager
def away(server: servers.Daemon | servers.Kafka, _: Process) -> Iterator[None]:
    server.stop()
    yield
    server.start()


@contextmanager
def files_cannot_grow(consumer: Process) -> Iterator[None]:
    """What a full disk is to SQLite, without the rights that a small file system takes."""
    before = resource.prlimit(consumer.child.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(consumer.child.pid, resource.RLIMIT_FSIZE, (0, before[1]))
    yield
    resource.prlimit(consumer.child.pid, resource.RLIMIT_FSIZE, before)


@contextmanager
def disk_full(folder: Path, database: servers.Daemon | None, _: Process) -> Iterator[None]:
    with tempfile.TemporaryFile(dir=folder, buffering=0) as ballast:
        with suppress(OSError):
            while True:
                ballast.write(bytes(2**20))
        yield
    if database:  # PostgreSQL stops itself if it cannot write its log.
        database.stop()
        database.start()


def run(folder: Path, events: int, kills: int, database_toml: str, faults: list[Fault]) -> Outcome:
    """The broker's outage comes on top of these faults."""
    random, rows = np.random.default_rng(0), rows_of(events)
    messages, clean, live = disordered(rows, random), folder / "clean", folder / "live"
    with servers.kafka(events=12) as broker:
        for plant, toml in ((clean, ""), (live, database_toml + kafka_table(broker, session_timeout_s=2))):
            plant.mkdir()
            (plant / "plant.toml").write_text(plant_toml(SHOPS[1]) + toml)
        (folder / "clean.jsonl").write_text("\n".join(map(json.dumps, rows)))
        fedtwin.import_(clean, [folder / "clean.jsonl"])

        faults, producer, backlogs = [partial(away, broker), *faults], sender(broker), 0
        shares = iter(np.array_split(np.array(messages, object), 2 * (kills + len(faults)) + 1))

        # A message that is sent again keeps its timestamp. With a later one, it would be a dead letter of its own.
        sent_ms = wall_ms()

        def send() -> int:
            for message in (share := next(shares)):
                producer.produce("events", message, timestamp=sent_ms)
            return len(share)

        for kill in range(kills):
            with process(live, "ingest") as consumer:
                send()
                until(partial(consumer.metric, "fedtwin_messages_total"))
                for fault in faults[kill::kills]:
                    until(consumer.ready)
                    with fault(consumer):
                        send()
                        until(lambda: not consumer.ready())
                        send()
                        time.sleep(1)
                    until(consumer.ready)
                producer.flush()
                until(lambda: consumer.metric("fedtwin_kafka_lag_messages") == 0)
                due = consumer.metric("fedtwin_messages_total") + send()
                time.sleep(random.uniform(0, 0.2))  # Somewhere between fetching, storing and committing.
                backlogs += consumer.metric("fedtwin_messages_total") < due
        send()
        producer.flush()
        with process(live, "ingest"):
            until(lambda: broker.committed(f"fedtwin-{SHOPS[1].name}", "events") == len(messages), 300)

    (stored, _, _), (_, _, predictions) = found = _contents(live), _contents(clean)
    with fedtwin.open_plant(live) as opened, opened.store.engine.connect() as connection:
        dead = connection.scalar(select(func.count()).select_from(letters)) or 0
    same = [ours.equals(theirs) for ours, theirs in zip(*found, strict=True)]
    return Outcome(len(stored), len(messages), backlogs, dead, len(predictions), *same)


def _contents(folder: Path) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    with fedtwin.open_plant(folder) as plant, plant.store.engine.connect() as connection:
        events, uses = plant.store.events().astype(object), pd.read_sql(select(*heats.c[:4]), connection)
    events, uses = (each.sort_values(list(each.columns), ignore_index=True) for each in (events, uses))
    return events, uses, fedtwin.predict(folder, "lf-temperature", folder / "predictions.csv")
