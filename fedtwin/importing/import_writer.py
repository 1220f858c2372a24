"""Carry out an import's changes to the store, in short transactions so that a server can run beside it.

Withdrawals come first, and share a transaction with the first new events. So a small import is all or nothing, and
no reader ever sees an old value beside its correction.
"""

import heapq
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from operator import itemgetter
from typing import Final

import pandas as pd
from sqlalchemy import Connection

from fedtwin.clock import wall_ms
from fedtwin.importing import staged_source
from fedtwin.importing.source_comparison import event_keys
from fedtwin.importing.source_update import SourceUpdate
from fedtwin.importing.staged_source import StagedSource
from fedtwin.plant import Plant
from fedtwin.progress import Progress
from fedtwin.store import Store
from fedtwin.store.database import transaction
from fedtwin.store.event_log import append_in, log_position_in
from fedtwin.store.event_origins import change_origins, find_stored, with_origin
from fedtwin.store.withdrawals import withdraw

WITHDRAWN_AT_ONCE: Final = 10_000
_PAUSE_S: Final = 0.11  # A writer that waits for SQLite tries every 0.1 s, so this pause lets it in.

Piece = tuple[str, pd.DataFrame]  # the name of a source, and some of its rows


class WriteThrottle:
    """Pauses a long job between its transactions, so that a running server gets its turn to write."""

    def __init__(self, store: Store) -> None:
        self._engine = store.engine
        self._free_until_s = self._kept_s = 0.0

    @contextmanager
    def turn(self) -> Iterator[Connection]:
        """Run one transaction. It waits first if those since the last pause took four times as long as a pause."""
        time.sleep(max(self._free_until_s - time.monotonic(), 0))
        began_s = time.monotonic()
        with transaction(self._engine, write=True) as connection:
            yield connection
        self._kept_s += time.monotonic() - began_s
        if self._kept_s > 4 * _PAUSE_S:
            self._free_until_s, self._kept_s = time.monotonic() + _PAUSE_S, 0.0


def new_pieces(staged: Mapping[str, StagedSource], updates: Mapping[str, SourceUpdate]) -> Iterator[Piece]:
    """Yield the rows that are to be appended, with their digests.

    The sources are interleaved, so that they advance through time together. If they were stored one after another,
    each would touch every heat and every page of the database's index again.
    """
    count = sum(source.events for source in staged.values()) // staged_source.ROWS_AT_ONCE + 1

    def of_source(name: str) -> Iterator[tuple[float, Piece]]:
        for share_done, rows in staged[name].pieces_with_shares(count):
            if len(new_rows := updates[name].new_rows(rows)):
                yield share_done, (name, with_origin(new_rows, staged[name].source))

    adding = [name for name in staged if updates[name].adds_events]
    return map(itemgetter(1), heapq.merge(*map(of_source, adding), key=itemgetter(0)))


def write_import(
    plant: Plant, number: int, updates: Mapping[str, SourceUpdate], pieces: Iterator[Piece], progress: Progress
) -> dict[str, int]:
    """Make the changes as the import with this number, and return how many events each source has added."""
    throttle, added = WriteThrottle(plant.store), dict.fromkeys(updates, 0)
    steps: list[Callable[[Connection], object]] = []
    waiting_share = 0.0  # how much of a full transaction the steps make

    def commit() -> None:
        nonlocal waiting_share
        with throttle.turn() as connection:
            for step in steps:
                step(connection)
            position_before = log_position_in(connection)
            counts = append_in(connection, [rows for _, rows in waiting]) if waiting else []
            for _, rows in waiting:
                _audit_standing_settings(connection, plant, rows, position_before)
        for (name, _), appended in zip(waiting, counts, strict=True):
            added[name] += appended.new
        steps.clear()
        waiting.clear()
        waiting_share = 0

    def make_room(share: float) -> None:
        nonlocal waiting_share
        if waiting_share and waiting_share + share > 1:
            commit()
        waiting_share += share

    waiting: list[Piece] = []
    for update in updates.values():
        for source, positions in update.withdrawals.items():
            for start in range(0, len(positions), WITHDRAWN_AT_ONCE):
                progress(f"Withdrawing: {start:,} of {len(positions):,} events")
                make_room(len(some := positions[start : start + WITHDRAWN_AT_ONCE]) / WITHDRAWN_AT_ONCE)
                steps.append(partial(withdraw, source=source, positions=some, withdrawn_by=number))
        for start in range(0, len(update.new_origins), WITHDRAWN_AT_ONCE):
            make_room(len(changes := update.new_origins[start : start + WITHDRAWN_AT_ONCE]) / WITHDRAWN_AT_ONCE)
            steps.append(partial(change_origins, changes=changes))
    for name, rows in pieces:
        progress(f"Storing: {sum(added.values()):,} new events")
        make_room(len(rows) / staged_source.ROWS_AT_ONCE)
        waiting.append((name, rows.assign(import_number=number)))
    if waiting_share:
        commit()
    return added


def _audit_standing_settings(connection: Connection, plant: Plant, rows: pd.DataFrame, position_before: int) -> None:
    """Record the prices, stock and set-points that hold for a whole unit. Those of single heats are only history."""
    if len(standing := rows[(rows["kind"].array == "setting") & (rows["heat"].array == "")]):
        from fedtwin.shop.sent_changes import log_changed_settings  # It is slow to load, and most imports need none.

        log_changed_settings(connection, plant.config, wall_ms(), standing, position_before)


def count_new_events(store: Store, updates: Mapping[str, SourceUpdate], pieces: Iterator[Piece]) -> dict[str, int]:
    """Return how many events each source would add, without storing any."""
    keys, names = [pd.Series([], dtype="int64")], [""]
    for name, rows in pieces:
        rows = rows.assign(key=event_keys(rows))
        with store.engine.connect() as connection:
            keys.append(rows["key"][~rows["key"].isin(find_stored(connection, rows)["key"])])
        names.append(name)
    counts = pd.concat(keys, keys=names).drop_duplicates().groupby(level=0).size()
    return {name: int(counts.get(name, 0)) for name in updates}
