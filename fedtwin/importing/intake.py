"""A source of an import between reading and storing."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Final

import numpy as np
import pandas as pd

from fedtwin.store.claims import among, claims_of, hashed, ordered
from fedtwin_connectors.cells import Integers
from fedtwin_connectors.names import fold
from fedtwin_connectors.reading import Reading, by_reason
from fedtwin_connectors.rows import concat_rows
from fedtwin_connectors.spool import Spool
from fedtwin_connectors.tables import SetAside

ROWS_AT_ONCE: Final = 100_000


def nothing() -> Integers:
    return np.zeros(0, np.int64)


@dataclass
class Intake:
    """Its rows wait on disk."""

    source: str  # under which its claims are filed
    mapping: str
    waiting: Spool[pd.DataFrame]
    in_order: bool  # It is stored as it was read, after the sources before it, as the versions of a record must be.
    rows_read: int = 0
    events: int = 0
    set_aside: tuple[SetAside, ...] = ()
    unused_columns: tuple[str, ...] = ()
    halved: int = 0
    ids: list[Integers] = field(default_factory=list)  # of each piece
    origins: list[Integers] = field(default_factory=list)
    # Sorted, once it is surveyed.
    keys: Integers = field(default_factory=nothing)
    fruitful: Integers = field(default_factory=nothing)  # the origins that gave an event
    slots: Integers = field(default_factory=nothing)
    signals: set[tuple[str, str]] = field(default_factory=set)  # kind and folded name

    def add(self, reading: Reading, with_origins: bool) -> None:
        self.rows_read += reading.rows_read
        self.halved += reading.halved
        self.events += len(rows := reading.rows)
        self.set_aside = by_reason([*self.set_aside, *reading.set_aside])
        self.unused_columns = tuple(dict.fromkeys([*self.unused_columns, *reading.unused_columns]))
        self.origins += [reading.origins] if with_origins else []
        if (rows["id"] != "").any():
            self.in_order = True
        elif not self.in_order:
            first_ms = rows["time_ms"].groupby(heat := rows["heat"].cat.codes).transform("min")
            rows = rows.take(np.lexsort((heat, first_ms)))
        for start in range(0, len(rows), ROWS_AT_ONCE):
            piece = rows.iloc[start : start + ROWS_AT_ONCE]
            if keyed := (piece["id"] != "").any():
                piece = piece.assign(id=piece["id"].cat.remove_unused_categories())
            self.ids.append(np.unique(hashed(piece.loc[piece["id"] != "", ["id"]])) if keyed else nothing())
            self.waiting.add(piece)

    def batches(self) -> Iterator[pd.DataFrame]:
        """A record goes with its last row, since a part of it would count as a version."""
        ids = ordered(self.ids)
        spread = np.unique(ids[1:][ids[1:] == ids[:-1]])
        del ids
        to_come = np.zeros(len(spread), np.int32)
        for own in self.ids:
            to_come[np.searchsorted(spread, own[among(own, spread)])] += 1
        late: list[pd.DataFrame] = []
        for number, rows in enumerate(self.waiting):
            if len(spread):
                own = self.ids[number]
                to_come[np.searchsorted(spread, own[among(own, spread)])] -= 1
                rows = concat_rows([*late, rows])
                waits = among(hashed(rows[["id"]]), spread[to_come > 0])
                held = rows[waits]
                late, rows = [held.assign(id=held["id"].cat.remove_unused_categories())], rows[~waits]
            if len(rows):
                yield rows
        self.ids = []

    def shares(self, count: int) -> Iterator[tuple[float, pd.DataFrame]]:
        """The batches, cut between heats into about so many pieces, each with the share of the source before it."""
        done = 0
        for rows in self.batches():
            if self.in_order:
                yield 0, rows
                continue
            begins = np.flatnonzero(np.diff(rows["heat"].cat.codes, prepend=-1))
            turns = np.diff((done + begins) * count // self.events, prepend=-1)
            for start, stop in pairwise([*begins[turns > 0], len(rows)]):
                piece = rows.iloc[start:stop]
                yield (done + start) / self.events, piece.assign(heat=piece["heat"].cat.remove_unused_categories())
            done += len(rows)

    def survey(self, again: Spool[pd.DataFrame]) -> None:
        found: dict[str, list[Integers]] = {"key": [], "slot": [], "origin": []}
        for rows in self.batches():
            claims = claims_of(rows)
            for name, parts in found.items():
                parts.append(claims[name].copy() if name == "slot" else np.unique(claims[name]))
            signals = rows[["kind", "name"]].drop_duplicates()
            self.signals.update(zip(signals["kind"], map(fold, signals["name"]), strict=True))
            again.add(rows)
        self.keys, self.slots, self.fruitful = (ordered(found.pop(name)) for name in list(found))
        self.waiting = again
