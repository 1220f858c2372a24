"""Hold the rows of one source of an import, after they are read and until they are stored.

An import reads all its sources before it stores anything. The rows may not fit into memory, so they wait in a
temporary file, and only counts and hashes are kept in memory.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Final

import numpy as np
import pandas as pd

from fedtwin.store.event_digests import hash_columns, with_digests
from fedtwin_connectors.disk_queue import DiskQueue
from fedtwin_connectors.event_parsing import ParsedEvents, merge_by_reason
from fedtwin_connectors.event_rows import concat_rows
from fedtwin_connectors.table_reader import SetAside
from fedtwin_connectors.text_cells import Integers

ROWS_AT_ONCE: Final = 100_000
NATIVE_FILE: Final = "file:"  # It begins the name under which the events of a native file are stored.


def no_hashes() -> Integers:
    """Return an empty array of hashes."""
    return np.zeros(0, np.int64)


@dataclass
class StagedSource:
    """The rows that have been read from one source, with the counts for the import's report."""

    source: str  # the name under which its events are stored
    mapping: str  # the fingerprint of its mapping
    scratch: Path  # the folder for its temporary file
    # Whether it is stored as it was read, after the sources before it. The versions of a record need that order.
    in_order: bool
    rows_read: int = 0
    events: int = 0
    set_aside: tuple[SetAside, ...] = ()
    unused_columns: tuple[str, ...] = ()
    halved: int = 0  # analyses such as <0.005, which count as half their limit
    ids: list[Integers] = field(default_factory=list)  # for each piece, the hashes of its records' ids
    row_keys: list[Integers] = field(default_factory=list)  # of the rows that were read
    first_scans: pd.DataFrame | None = None  # see `HeldValues.first_scans`

    def __post_init__(self) -> None:
        self.waiting: DiskQueue[pd.DataFrame] = DiskQueue(self.scratch)  # its rows, in pieces

    @property
    def is_native_file(self) -> bool:
        """Return whether it is a file that the user has named, and no source of plant.toml."""
        return self.source.startswith(NATIVE_FILE)

    def add(self, reading: ParsedEvents) -> None:
        """Count one piece of the source, and write its rows to the temporary file."""
        self.rows_read += reading.rows_read
        self.halved += reading.halved
        self.set_aside = merge_by_reason([*self.set_aside, *reading.set_aside])
        self.unused_columns = tuple(dict.fromkeys([*self.unused_columns, *reading.unused_columns]))
        self.row_keys.append(reading.row_keys)
        self.first_scans = reading.first_scans  # They come with the last piece.
        self.add_rows(reading.rows)

    def add_rows(self, rows: pd.DataFrame) -> None:
        """Write rows to the temporary file."""
        self.events += len(rows)
        if (rows["id"] != "").any():
            self.in_order = True
        elif not self.in_order:
            # Keep the rows of each heat together, and put the heats in the order in which they began.
            first_ms = rows["time_ms"].groupby(heat := rows["heat"].cat.codes).transform("min")
            rows = rows.take(np.lexsort((heat, first_ms)))
        for start in range(0, len(rows), ROWS_AT_ONCE):
            piece = rows.iloc[start : start + ROWS_AT_ONCE]
            if keyed := (piece["id"] != "").any():
                piece = piece.assign(id=piece["id"].cat.remove_unused_categories())
            self.ids.append(np.unique(hash_columns(piece, "id")[piece["id"] != ""]) if keyed else no_hashes())
            self.waiting.add(piece)

    def batches(self) -> Iterator[pd.DataFrame]:
        """Yield the rows in batches, so that all rows with the same id are in one batch.

        The rows of a record are held back until its last one has come, since a part of it would count as a version.
        """
        ids = np.sort(np.concatenate([no_hashes(), *self.ids]))
        # Find the ids that occur in several pieces, and count for each how many of its pieces are still to come.
        split_ids = pd.Index(np.unique(ids[1:][ids[1:] == ids[:-1]]))
        del ids
        pieces_to_come = np.zeros(len(split_ids), np.int32)
        for piece_ids in self.ids:
            pieces_to_come[(found := split_ids.get_indexer(pd.Index(piece_ids)))[found >= 0]] += 1
        held_back: list[pd.DataFrame] = []
        for number, rows in enumerate(self.waiting):
            if len(split_ids):
                pieces_to_come[(found := split_ids.get_indexer(pd.Index(self.ids[number])))[found >= 0]] -= 1
                rows = concat_rows([*held_back, rows])
                is_incomplete = pd.Index(hash_columns(rows, "id")).isin(split_ids[pieces_to_come > 0])
                held = rows[is_incomplete]
                held_back, rows = [held.assign(id=held["id"].cat.remove_unused_categories())], rows[~is_incomplete]
            if len(rows):
                yield rows
        self.ids = []

    def pieces_with_shares(self, count: int) -> Iterator[tuple[float, pd.DataFrame]]:
        """Yield the rows with their digests, cut between heats into about `count` pieces, each with its start.

        The start is the share of the source before the piece. A source that must stay in order is not cut, and its
        share is always 0, so that it is stored first.
        """
        done = 0
        for rows in map(with_digests, self.batches()):
            if self.in_order:
                yield 0, rows
                continue
            heat_starts = np.flatnonzero(np.diff(rows["heat"].cat.codes, prepend=-1))
            # Cut at the first heat that begins in each further 1/count of the source.
            steps = np.diff((done + heat_starts) * count // self.events, prepend=-1)
            for start, stop in pairwise([*heat_starts[steps > 0], len(rows)]):
                piece = rows.iloc[start:stop]
                yield (done + start) / self.events, piece.assign(heat=piece["heat"].cat.remove_unused_categories())
            done += len(rows)

    def read_through(self, prepare: Callable[[pd.DataFrame], pd.DataFrame]) -> Iterator[pd.DataFrame]:
        """Yield each batch as `prepare` returns it, and keep it in that form for the next reading."""
        prepared: DiskQueue[pd.DataFrame] = DiskQueue(self.scratch)
        ids = []
        for rows in map(prepare, self.batches()):
            prepared.add(rows)
            ids.append(no_hashes())  # No record is split between these batches.
            yield rows
        self.waiting, self.ids = prepared, ids
