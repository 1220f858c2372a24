"""Hold the rows of one source of an import, after they are read and until they are stored.

An import reads all its sources before it stores anything. The rows may not fit into memory, so they wait in a
temporary file, and only counts and hashes are kept in memory.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Final

import numpy as np
import pandas as pd

from fedtwin.store.import_claims import claims_of, concat_sorted, hashed, is_in_sorted
from fedtwin_connectors.disk_queue import DiskQueue
from fedtwin_connectors.event_names import comparable_name
from fedtwin_connectors.event_parsing import ParsedEvents, merge_by_reason
from fedtwin_connectors.event_rows import concat_rows
from fedtwin_connectors.table_reader import SetAside
from fedtwin_connectors.text_cells import Integers

ROWS_AT_ONCE: Final = 100_000


def no_hashes() -> Integers:
    """Return an empty array of hashes."""
    return np.zeros(0, np.int64)


@dataclass
class StagedSource:
    """The rows that have been read from one source, with the counts for the import's report."""

    source: str  # the name under which its claims are stored
    mapping: str  # the fingerprint of its mapping
    waiting: DiskQueue[pd.DataFrame]  # its rows, in pieces, in a temporary file
    # Whether it is stored as it was read, after the sources before it. The versions of a record need that order.
    in_order: bool
    rows_read: int = 0
    events: int = 0
    set_aside: tuple[SetAside, ...] = ()
    unused_columns: tuple[str, ...] = ()
    halved: int = 0  # analyses such as <0.005, which count as half their limit
    ids: list[Integers] = field(default_factory=list)  # for each piece, the hashes of its records' ids
    origins: list[Integers] = field(default_factory=list)  # the hashes of the source's rows
    # `collect_hashes` fills in the rest. The arrays are sorted. `fedtwin.store.import_claims` explains the terms.
    keys: Integers = field(default_factory=no_hashes)
    origins_with_events: Integers = field(default_factory=no_hashes)  # the origins that gave an event
    slots: Integers = field(default_factory=no_hashes)
    signals: set[tuple[str, str]] = field(default_factory=set)  # kind and folded name

    def add(self, reading: ParsedEvents, with_origins: bool) -> None:
        """Count one piece of the source, and write its rows to the temporary file."""
        self.rows_read += reading.rows_read
        self.halved += reading.halved
        self.events += len(rows := reading.rows)
        self.set_aside = merge_by_reason([*self.set_aside, *reading.set_aside])
        self.unused_columns = tuple(dict.fromkeys([*self.unused_columns, *reading.unused_columns]))
        self.origins += [reading.origins] if with_origins else []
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
            self.ids.append(np.unique(hashed(piece.loc[piece["id"] != "", ["id"]])) if keyed else no_hashes())
            self.waiting.add(piece)

    def batches(self) -> Iterator[pd.DataFrame]:
        """Yield the rows in batches, so that all rows with the same id are in one batch.

        The rows of a record are held back until its last one has come, since a part of it would count as a version.
        """
        ids = concat_sorted(self.ids)
        # Find the ids that occur in several pieces, and count for each how many of its pieces are still to come.
        split_ids = np.unique(ids[1:][ids[1:] == ids[:-1]])
        del ids
        pieces_to_come = np.zeros(len(split_ids), np.int32)
        for piece_ids in self.ids:
            pieces_to_come[np.searchsorted(split_ids, piece_ids[is_in_sorted(piece_ids, split_ids)])] += 1
        held_back: list[pd.DataFrame] = []
        for number, rows in enumerate(self.waiting):
            if len(split_ids):
                piece_ids = self.ids[number]
                pieces_to_come[np.searchsorted(split_ids, piece_ids[is_in_sorted(piece_ids, split_ids)])] -= 1
                rows = concat_rows([*held_back, rows])
                is_incomplete = is_in_sorted(hashed(rows[["id"]]), split_ids[pieces_to_come > 0])
                held = rows[is_incomplete]
                held_back, rows = [held.assign(id=held["id"].cat.remove_unused_categories())], rows[~is_incomplete]
            if len(rows):
                yield rows
        self.ids = []

    def pieces_with_shares(self, count: int) -> Iterator[tuple[float, pd.DataFrame]]:
        """Yield the batches cut between heats into about `count` pieces, each with the share of the source before it.

        A source that must stay in order is not cut, and its share is always 0, so that it is stored first.
        """
        done = 0
        for rows in self.batches():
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

    def collect_hashes(self, new_spool: DiskQueue[pd.DataFrame]) -> None:
        """Compute the hashes by which the source is compared with the store.

        That reads the temporary file through, so the rows move to `new_spool`.
        """
        found: dict[str, list[Integers]] = {"key": [], "slot": [], "origin": []}
        for rows in self.batches():
            claims = claims_of(rows)
            for name, parts in found.items():
                parts.append(claims[name].copy() if name == "slot" else np.unique(claims[name]))
            signals = rows[["kind", "name"]].drop_duplicates()
            self.signals.update(zip(signals["kind"], map(comparable_name, signals["name"]), strict=True))
            new_spool.add(rows)
        self.keys, self.slots, self.origins_with_events = (concat_sorted(found.pop(name)) for name in list(found))
        self.waiting = new_spool
