"""The dead-letter table, and the one way in which messages get into the store: as events or as letters."""

import re
from collections.abc import Callable, Mapping
from hashlib import blake2b
from typing import Any, Final

import numpy as np
import pandas as pd
from sqlalchemy import Connection, func, select
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import SQLAlchemyError

from fedtwin.store.database import first_line
from fedtwin.store.digests import with_digests
from fedtwin.store.imports import share
from fedtwin.store.log import Appended, Store
from fedtwin.store.schema import events, letters
from fedtwin.store.versions import NO_ID
from fedtwin_connectors.brokers import Batch
from fedtwin_connectors.messages import MOST_MESSAGE_BYTES

Settle = Callable[[Connection, range, pd.DataFrame], object]
"""Runs in the transaction that stores the messages of these indices, given their rows."""

_REFUSALS: Final = ("22", "54")  # PostgreSQL's classes of errors: bad data, and data beyond a limit
_IDS_PER_QUERY: Final = 500


def append_messages(store: Store, rows: pd.DataFrame, span: range, faults: dict[int, str], settle: Settle) -> Appended:
    """A message that the database refuses joins the `faults`, or it would block the feed for ever.

    What is no message's fault, such as a full disk, raises.
    """
    try:
        appended = store.append_all([rows], also=lambda connection: settle(connection, span, rows))[0]
        if appended.repeats:
            share(store, rows)
        return appended
    except Exception as error:
        refused = (getattr(getattr(error, "orig", None), "sqlstate", None) or "").startswith(_REFUSALS)
        refused |= type(getattr(error, "orig", None)).__name__ == "DataError"  # The driver's own has no state.
        if rows.empty or (isinstance(error, SQLAlchemyError | OSError | MemoryError) and not refused):
            raise
        if len(span) == 1:
            faults[span[0]] = f"the database refuses it: {first_line(error)!r}"
            return append_messages(store, rows[:0], span, faults, settle)
    halves = span[: len(span) // 2], span[len(span) // 2 :]
    parts = [(rows[rows["delivery"].between(half.start + 1, half.stop)], half) for half in halves]
    return Appended(*np.sum([append_messages(store, *part, faults, settle) for part in parts], axis=0).tolist())


def keep(connection: Connection, batch: Batch, faults: Mapping[int, str], rows: pd.DataFrame, before: int) -> None:
    """Keep the faulty messages. The batch's `rows` have just been appended to a log that stood at `before`."""
    if not faults:
        return
    positions, kept = _positions(connection, rows, before, len(batch.messages)), []
    for index, fault in sorted(faults.items()):
        topic, payload, sent_ms = batch.messages[index]
        payload = payload or b""
        # With its time, since the same words at another time may be another event: {"lime_kg": 100}
        digest = blake2b(f"{topic}\0{sent_ms}\0".encode() + payload, digest_size=16).hexdigest()
        where = {"sent_ms": sent_ms, "position": int(positions[index]), "topic": topic, "place": batch.place(index)}
        kept.append(where | described(fault) | {"digest": digest, "payload": payload[: MOST_MESSAGE_BYTES + 1]})
    insert = sqlite.insert if connection.dialect.name == "sqlite" else postgresql.insert
    connection.execute(insert(letters).on_conflict_do_nothing(), kept)


def described(fault: str) -> dict[str, Any]:
    """A fault ends with the value that it is about, in quotes. Without that, faults of one kind have one reason."""
    detail = fault.encode(errors="backslashreplace").decode().replace("\0", "\\0")[:500]
    return {"reason": re.split(": ['\"]", detail)[0], "detail": detail}


def overtaken(connection: Connection, rows: pd.DataFrame, positions: list[int], until: int) -> "pd.Series[bool]":
    """Which rows of letters would, if stored now, replace a version of their record that came after them."""
    keyed = with_digests(rows[(rows["id"] != "") & ~rows["stated"]])
    ids, stored, newest = keyed["id"].unique().tolist(), set(), dict[str, int]()
    for start in range(0, len(ids), _IDS_PER_QUERY):
        these = events.c.id != NO_ID, events.c.id.in_(ids[start : start + _IDS_PER_QUERY]), events.c.position <= until
        query = select(events.c.id, events.c.version, func.max(events.c.position)).where(*these)
        for record, version, position in connection.execute(query.group_by(events.c.id, events.c.version)):
            stored.add(version)
            newest[record] = max(position, newest.get(record, 0))
    late = [
        (record, delivery)
        for record, delivery, version in zip(keyed["id"], keyed["delivery"], keyed["version"], strict=True)
        if version not in stored and newest.get(record, 0) > positions[delivery - 1]
    ]
    return pd.Series(pd.MultiIndex.from_frame(rows[["id", "delivery"]]).isin(late), rows.index)


def _positions(connection: Connection, rows: pd.DataFrame, before: int, messages: int) -> Any:
    """How far the log's records reached when each message had been stored."""
    keyed = with_digests(rows[rows["id"] != ""])
    fresh = select(events.c.version, func.max(events.c.position)).where(events.c.position > before)
    stored = dict(connection.execute(fresh.group_by(events.c.version)).all())
    positions = np.full(messages, before)
    np.maximum.at(positions, keyed["delivery"] - 1, [stored.get(version, 0) for version in keyed["version"].tolist()])
    return np.maximum.accumulate(positions)
