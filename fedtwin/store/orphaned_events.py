"""Find orphaned events: those that an import stored, and that their source has ceased to give.

Removing them means that a corrected mapping leaves nothing wrong behind. Each imported event has one or more claims
(see `fedtwin.store.import_claims`). A claim becomes void when its row is read again and gives something else. An
event is orphaned only if all claims on it are void, and only if an import put it into the log.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Final

import numpy as np
import pandas as pd
from sqlalchemy import (
    delete,
    func,
    insert,
    select,
    update,
)

from fedtwin.store.bulk_insert_and_read import read_chunks
from fedtwin.store.database import transaction
from fedtwin.store.event_log import Store
from fedtwin.store.import_claims import (
    CLAIM,
    Claims,
    concat_sorted,
    identities_of,
    is_in_sorted,
    keys_of,
    moments_of,
    slots_of,
)
from fedtwin.store.import_transactions import FILES, imports
from fedtwin.store.schema import events
from fedtwin.store.source_watermarks import watermarks
from fedtwin_connectors.text_cells import Integers, Mask

_BEFORE_CLAIMS: Final = ""  # the source of the row that spans what was stored before there were claims
_FINISHED: Final = "(finished)"
_SCANNED: Final = {
    "position": "int64", "unit": "category", "heat": "category", "time_ms": "int64", "digest": "int64",
    "kind": "category", "name": "category", "where": "category", "id": "category", "version": "int64",
}  # fmt: skip
_POSITIONS_PER_SCAN: Final = 200_000


@dataclass(frozen=True)
class Reread:
    """The hashes of what a source holds at present. The arrays are sorted."""

    mapping: str
    origins: Integers
    origins_with_events: Integers  # the origins that gave an event
    keys: Integers
    slots: Integers  # one for each event
    revises: bool = False  # a row's events may change while the mapping stays: see `Source.revises`
    wide: bool = False  # see `Source.wide`
    replaces: bool = False  # whatever it does not hold now is void


@dataclass(frozen=True)
class ClaimLedger:
    """The stored claims as they stood before the sources were read. Those that are added meanwhile are never void."""

    store: Store
    last: int
    mappings: dict[str, set[str]]  # by source
    unclaimed_upto: int
    finished: frozenset[str]  # the sources of plant.toml whose first import has run to its end

    @classmethod
    def of(cls, store: Store) -> "ClaimLedger":
        """Read which sources and mappings have claims in the store."""
        with transaction(store.engine, write=False) as connection:
            last = connection.scalar(select(func.max(imports.c.number))) or 0
            filed = select(imports.c.source, imports.c.mapping).where(func.length(imports.c.claims) > 0).distinct()
            mappings: dict[str, set[str]] = {}
            for source, mapping in connection.execute(filed):
                mappings.setdefault(source, set()).add(mapping)
            upto = connection.scalar(select(imports.c.upto).where(imports.c.source == _BEFORE_CLAIMS))
            finished = connection.scalar(select(watermarks.c.body).filter_by(source=_FINISHED))
        return cls(store, last, mappings, upto or 0, frozenset(finished or ()))

    def finish(self, imported: Collection[str], listed: Collection[str]) -> None:
        """Note that these sources have been imported to the end, and forget those that plant.toml does not list."""
        if {*imported, *self.finished.intersection(listed)} == self.finished:
            return
        with transaction(self.store.engine, write=True) as connection:
            old = connection.scalar(delete(watermarks).filter_by(source=_FINISHED).returning(watermarks.c.body))
            names = {*imported, *set(old or ()).intersection(listed)}
            connection.execute(insert(watermarks).values(source=_FINISHED, body=sorted(names)))

    def overwritten(self, source: str, now: Reread) -> tuple[int, int]:
        """Return how many of the source's events other rows would displace, and how many it has brought in all."""
        lost = total = 0
        for _, _, mapping, claims in self._entries(imports.c.source == source):
            absent = ~is_in_sorted(claims["origin"], now.origins) & ~is_in_sorted(claims["key"], now.keys)
            lost += int((absent & _void(mapping, claims, now)).sum()) if mapping == now.mapping else 0
            total += len(claims)
        return lost, total

    def signals(self, positions: Integers) -> Counter[tuple[str, str]]:
        """Count the events at these positions by kind and name."""
        found = Counter[tuple[str, str]]()
        for part in self._scan(int(positions.max(initial=0))):
            own = part[is_in_sorted(part["position"].to_numpy(), positions)]
            found.update(zip(own["kind"], own["name"], strict=True))
        return found

    def filed(self, source: str, mapping: str) -> Integers:
        """Return the sorted identities of the claims that are stored for this source and mapping."""
        if mapping not in self.mappings.get(source, ()):
            return concat_sorted([])
        own = imports.c.source == source, imports.c.mapping == mapping
        return concat_sorted([identities_of(claims) for _, _, _, claims in self._entries(*own)])

    def leftovers(self, reread: Mapping[str, Reread], given: Integers) -> tuple[Integers, dict[str, int]]:
        """Return the positions of the orphaned events, and by source how many events of an earlier mapping must stay.

        `given` has the keys of all events that were just read.
        """
        void, stale = [], dict[str, int]()
        for _, source, mapping, claims in self._entries(imports.c.source.in_(reread), imports.c.number <= self.last):
            gone = _void(mapping, claims, reread[source])
            void.append(claims["key"][gone & ~is_in_sorted(claims["key"], given)])
            if source != FILES and mapping != reread[source].mapping:
                stale[source] = stale.get(source, 0) + int((~gone & ~is_in_sorted(claims["key"], given)).sum())
        keys, stale = concat_sorted(void), {source: count for source, count in stale.items() if count}
        if not len(keys):
            return keys, stale
        upheld = []
        for number, source, mapping, claims in self._entries():
            if source in reread and number <= self.last:
                claims = claims[~_void(mapping, claims, reread[source])]
            upheld.append(claims["key"][is_in_sorted(claims["key"], keys)])
        keys = keys[~is_in_sorted(keys, concat_sorted(upheld))]
        with self.store.engine.connect() as connection:
            spans = np.array(connection.execute(select(*imports.c["after", "upto"]).order_by("after")).all(), np.int64)
        after, upto = spans[:, 0], np.maximum.accumulate(spans[:, 1])

        def imported(part: pd.DataFrame) -> Mask:
            span = np.searchsorted(after, part["position"]) - 1
            return np.asarray(is_in_sorted(keys_of(part), keys) & (span >= 0) & (part["position"] <= upto[span]))

        return self._whole_versions(imported), stale

    def unclaimed(self, source: str, given: Integers, own_slots: Integers, with_ids: bool) -> Integers:
        """Return the positions of the events that were stored without a claim, and that the source gives another value.

        `with_ids` adds those whose id shows that the source brought them.
        """
        claimed = concat_sorted([claims["key"] for _, _, _, claims in self._entries()])

        def doubled(part: pd.DataFrame) -> Mask:
            found = is_in_sorted(slots_of(part, moments_of(part)), own_slots) & (part["id"] == "").to_numpy()
            if with_ids:
                found |= part["id"].str.startswith(f"{source}:").to_numpy(bool)
            return found & ~is_in_sorted(keys_of(part), given) & ~is_in_sorted(keys_of(part), claimed)

        return concat_sorted([part["position"].to_numpy()[doubled(part)] for part in self._scan(self.unclaimed_upto)])

    def stored(self, keys: Integers) -> Integers:
        """Return those of these sorted keys that the log has."""
        return concat_sorted(
            [(own := keys_of(part))[is_in_sorted(own, keys)] for part in self._scan(self.store.position())]
        )

    def strike_off(self, reread: Mapping[str, Reread]) -> None:
        """Delete the void claims. This comes last, so that an import that is cut short finds its orphans again."""
        for number, source, mapping, claims in self._entries(
            imports.c.source.in_(reread), imports.c.number <= self.last
        ):
            if (void := _void(mapping, claims, reread[source])).any():
                with transaction(self.store.engine, write=True) as connection:
                    connection.execute(update(imports).filter_by(number=number).values(claims=claims[~void].tobytes()))

    def _whole_versions(self, chosen: Callable[[pd.DataFrame], Mask]) -> Integers:
        """Return the positions of the chosen events, except where only a part of a record's version is chosen.

        A version goes whole or not at all, since some of its rows may be those of another export too.
        """
        found, staying = [], []
        for part in self._scan(self.store.position()):
            rows = chosen(part)
            found.append(part.loc[rows, ["position", "version"]].to_numpy())
            staying.append(np.unique(part["version"][~rows & (part["version"] != 0)]))
        position, version = np.concatenate([np.zeros((0, 2), np.int64), *found]).T
        return concat_sorted([position[~is_in_sorted(version, concat_sorted(staying))]])

    def _entries(self, *conditions: Any) -> Iterator[tuple[int, str, str, Claims]]:
        """Yield the number, source, mapping and claims of each row of `imports` that meets the conditions."""
        size = func.length(imports.c.claims)
        with self.store.engine.connect() as connection:
            listed = connection.execute(select(imports.c.number, size).where(size > 0, *conditions)).all()
        numbers, sizes = np.array(listed, np.int64).reshape(-1, 2).T
        # A few megabytes at a time, be they one import's piece or a thousand polls.
        for batch in np.split(numbers, np.flatnonzero(np.diff(np.cumsum(sizes + 4000) // 4_000_000)) + 1):
            query = select(*imports.c["number", "source", "mapping", "claims"])
            with self.store.engine.connect() as connection:
                entries = connection.execute(query.where(imports.c.number.in_(batch.tolist()))).all()
            for number, source, mapping, claims in entries:
                yield number, source, mapping, np.frombuffer(claims, CLAIM)

    def _scan(self, upto: int) -> Iterator[pd.DataFrame]:
        """Yield the events of the log up to this position, in chunks."""
        for after in range(0, upto, _POSITIONS_PER_SCAN):
            window = events.c.position.between(after + 1, min(after + _POSITIONS_PER_SCAN, upto))
            with self.store.engine.connect() as connection:
                chunks = list(read_chunks(connection, select(*events.c[tuple(_SCANNED)]).where(window), _SCANNED))
            yield from (pd.DataFrame(chunk) for chunk in chunks if len(chunk["position"]))


def _void(mapping: str, claims: Claims, now: Reread) -> Mask:
    """Return which claims, made under this mapping, are void in view of what the source holds at present."""
    if mapping != now.mapping:
        return is_in_sorted(claims["origin"], now.origins) | _edited(claims, now) | now.replaces
    revised = is_in_sorted(claims["origin"], now.origins_with_events) | _edited(claims, now) if now.revises else False
    return ~is_in_sorted(claims["key"], now.keys) & (revised | now.replaces)


def _edited(claims: Claims, now: Reread) -> Mask:
    """Return which claims come from a row that is gone, and whose slot another row has taken.

    That happens when a row is edited, or is exported with other columns. A row that already shared the slot does not
    count, since an export may begin or end between the two.
    """

    def count(slots: Integers) -> Integers:
        return np.searchsorted(slots, claims["slot"], "right") - np.searchsorted(slots, claims["slot"])

    there = is_in_sorted(claims["origin"], now.origins)
    taken = ~there & (count(now.slots) > count(concat_sorted([claims["slot"][there]])))
    return is_in_sorted(claims["origin"], concat_sorted([claims["origin"][taken]])) if now.wide else taken
