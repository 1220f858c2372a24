"""The database transactions of an import: append events with their claims, and remove orphaned events.

A claim records the row of a source that an event came from (see `fedtwin.store.import_claims`). The table `imports`
has a row of claims for each piece of a source that was stored.
"""

from collections.abc import Collection, Sequence
from typing import Final, NamedTuple

import numpy as np
import pandas as pd
from sqlalchemy import (
    BigInteger,
    Column,
    Connection,
    Integer,
    LargeBinary,
    Table,
    Text,
    delete,
    func,
    insert,
    select,
)

from fedtwin.store.bulk_insert_and_read import insert_new
from fedtwin.store.database import transaction
from fedtwin.store.event_digests import with_digests
from fedtwin.store.event_log import AppendCounts, Store, log_position_in
from fedtwin.store.heat_index import update_heat_index
from fedtwin.store.import_claims import Claims, claims_of
from fedtwin.store.record_versions import order_versions
from fedtwin.store.schema import events, metadata, superseded
from fedtwin_connectors.event_rows import as_rows
from fedtwin_connectors.text_cells import Integers
from fedtwin_twins.events import event_table

imports: Final = Table(
    "imports",
    metadata,
    Column("number", Integer, primary_key=True),
    Column("source", Text, nullable=False),
    Column("mapping", Text, nullable=False),  # its fingerprint
    Column("after", BigInteger, nullable=False),  # the log's position before the import's transaction, and after it
    Column("upto", BigInteger, nullable=False),
    Column("claims", LargeBinary, nullable=False),  # an array of CLAIM
)

FILES, MESSAGES = "(files)", "(messages)"  # in place of a source's name
_HEATS_PER_REMOVAL: Final = 50
_VERSIONS_PER_QUERY: Final = 10_000


class ImportPiece(NamedTuple):
    """Some events of one source, with the fingerprint of its mapping and their claims."""

    source: str
    mapping: str
    rows: pd.DataFrame
    claims: Claims  # those that are not on file yet


def append(store: Store, pieces: Sequence[ImportPiece]) -> list[AppendCounts]:
    """Store the events and their claims in one transaction, and return the counts for each piece."""
    after = store.position()

    def file(connection: Connection) -> None:
        span = {"after": after, "upto": log_position_in(connection)}
        for source, mapping, _, claims in pieces:
            if len(claims) or span["upto"] > after:
                connection.execute(
                    insert(imports), span | {"source": source, "mapping": mapping, "claims": claims.tobytes()}
                )

    return store.append_all([piece.rows for piece in pieces], before_commit=file)


def claim_for_messages(store: Store, rows: pd.DataFrame) -> None:
    """Claim these events for broker messages, which repeated some of them.

    They then stay, whatever becomes of an import that brought them too.
    """
    with transaction(store.engine, write=True) as connection:
        if connection.scalar(select(imports.c.number).where(imports.c.upto > 0).limit(1)):
            claims = claims_of(as_rows(rows)).tobytes()
            connection.execute(insert(imports).values(source=MESSAGES, mapping="", after=0, upto=0, claims=claims))


def few_heats(store: Store, positions: Integers) -> list[Integers]:
    """Split positions in the log into groups of a few heats, as `remove` reads again each heat that loses an event."""
    query = select(events.c.position, events.c.heat).where(events.c.position.in_(positions.tolist()))
    with store.engine.connect() as connection:
        found = pd.DataFrame(connection.execute(query).all(), columns=["position", "heat"])
    groups = found["position"].groupby(pd.factorize(found["heat"])[0] // _HEATS_PER_REMOVAL)
    return [own.to_numpy(np.int64) for _, own in groups]


def remove(store: Store, positions: Integers) -> None:
    """Delete the events at these positions, and update the versions of their records and the table of heats."""
    with transaction(store.engine, write=True) as connection:
        # The log's position must grow, or no reader would look again. A withdrawal of nothing does that.
        note = event_table(time_ms=[0], unit="", kind="", name="", id=f"removal:{log_position_in(connection)}")
        insert_new(connection, events, with_digests(as_rows(note)))
        columns = ["unit", "heat", "time_ms", "id", "version"]
        query = delete(events).where(events.c.position.in_(positions.tolist())).returning(*events.c[tuple(columns)])
        gone = pd.DataFrame(connection.execute(query).all(), columns=columns)
        revised = set(zip(gone["unit"], gone["heat"], strict=True))
        if len(keyed := gone[gone["id"] != ""]):
            connection.execute(delete(superseded).where(superseded.c.version.in_(keyed["version"].tolist())))
            revised |= order_versions(connection, set(keyed["id"]))
        loose = gone.loc[(gone["heat"] == "") & (gone["unit"] != ""), ["unit", "heat", "time_ms"]]
        update_heat_index(connection, loose, revised, log_position_in(connection))


def any_superseded(store: Store, rows: pd.DataFrame) -> bool:
    """Return whether any of these rows belongs to a version of a record that the log counts as replaced."""
    versions: Collection[int] = with_digests(rows)["version"].unique()
    with store.engine.connect() as connection:
        return any(
            connection.scalar(select(func.count()).where(superseded.c.version.in_(part.tolist())))
            for part in np.array_split(np.asarray(versions), len(versions) // _VERSIONS_PER_QUERY + 1)
        )
