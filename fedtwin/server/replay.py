"""Recorded or simulated events, sent as they once became known."""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from threading import Event
from typing import Final

import numpy as np
import pandas as pd

from fedtwin.clock import ReplayClock
from fedtwin.config import PlantConfig
from fedtwin_connectors.native import native_rows, read_native
from fedtwin_connectors.rows import as_rows
from fedtwin_twins.errors import InputError
from fedtwin_twins.events import MINUTE_MS

Timed = tuple[int, bytes]  # when it is due, and the message

_IDLE_MS: Final = 15 * MINUTE_MS
_PAUSE_S: Final = 3.0  # in place of an idle gap
_FASTEST: Final = 100_000
_MESSAGES_AT_ONCE: Final = 1000


@dataclass(frozen=True)
class Replay:
    name: str
    messages: Iterator[Timed]
    clock: ReplayClock


def check_speed(speed: float) -> None:
    if not 0 < speed <= _FASTEST:
        raise InputError(f"the speed must be above 0 and at most {_FASTEST}, and is {speed:g}")


def replay_of_file(path: Path, config: PlantConfig, speed: float, warn: Callable[[str], None]) -> Replay:
    check_speed(speed)
    reading = read_native(path, config.vocabulary, config.files)
    for entry in reading.set_aside:
        warn(f"Set aside: {entry}")
    rows = reading.rows
    if not rows["unit"].isin(config.units).any():
        raise InputError(f"{path} has no events of the units in plant.toml ({', '.join(config.units)})")
    return Replay(path.name, timed_messages([rows]), ReplayClock(int(_due_ms(rows).min()), speed))


def timed_messages(tables: Iterable[pd.DataFrame]) -> Iterator[Timed]:
    """One message for all of a table's events that became known at the same time."""
    for table in tables:
        rows = as_rows(table)
        due_ms = _due_ms(rows)
        order = np.argsort(due_ms, kind="stable")
        begins = np.flatnonzero(np.diff(due_ms[order])) + 1
        for part in np.split(order, begins[_MESSAGES_AT_ONCE::_MESSAGES_AT_ONCE]):
            timed = zip(due_ms[part].tolist(), native_rows(rows.iloc[part]), strict=True)
            for time_ms, together in groupby(timed, lambda pair: pair[0]):
                yield time_ms, json.dumps([row for _, row in together]).encode()


def play(replay: Replay, send: Callable[[bytes], None], stop: Event) -> None:
    clock = replay.clock
    clock.run_from(last_ms := clock())
    for due_ms, message in replay.messages:
        if due_ms - last_ms > _IDLE_MS:
            stop.wait(min(_PAUSE_S, _IDLE_MS / 1000 / clock.speed))
            clock.run_from(due_ms)
        if stop.wait(max(due_ms - clock(), 0) / 1000 / clock.speed):
            return
        send(message)
        last_ms = max(last_ms, due_ms)
        # At a speed that the store cannot match, the clock would leave the events behind.
        if clock() - last_ms > 1000 * clock.speed + MINUTE_MS:
            clock.run_from(last_ms)
    clock.finish(last_ms)


def _due_ms(rows: pd.DataFrame) -> "np.ndarray[tuple[int], np.dtype[np.int64]]":
    """A version of a record is due whole, with its last event: sent in parts, each would replace the one before."""
    whole = rows.groupby("id", observed=True)["received_ms"].transform("max")
    due_ms = rows["received_ms"].where((rows["id"] == "") | rows["stated"], whole)
    return due_ms.to_numpy(np.int64)
