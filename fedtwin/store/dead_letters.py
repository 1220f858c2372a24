"""Store broker messages, either as events or as dead letters.

A dead letter is a message of which something could not be read or stored. It is written to the table `letters` in
the same transaction as the events of its batch, so that no message is lost.

Messages are referred to by their index in the batch. `faults` says by index what is wrong with a message. In the rows
of events, the column `delivery` is that index plus one.
"""

import re
from collections.abc import Callable, Mapping
from hashlib import blake2b
from typing import Any, Final

import numpy as np
import pandas as pd
from sqlalchemy import Connection, func, select
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import SQLAlchemyError

from fedtwin.store.database import error_summary, transaction
from fedtwin.store.event_digests import with_digests
from fedtwin.store.event_log import AppendCounts, Store, append_in
from fedtwin.store.record_versions import NO_ID
from fedtwin.store.schema import events, letters
from fedtwin_connectors.message_brokers import MessageBatch
from fedtwin_connectors.message_reader import MAX_MESSAGE_BYTES

InTransaction = Callable[[Connection, range, pd.DataFrame], object]
"""A function that runs in the transaction that stores some messages. It is given their indices and their rows."""

_BAD_DATA_SQLSTATES: Final = ("22", "54")  # PostgreSQL's classes of errors: bad data, and data beyond a limit
_IDS_PER_QUERY: Final = 500
_MAX_DETAIL_CHARACTERS: Final = 500


def append_messages(
    store: Store,
    rows: pd.DataFrame,
    span: range,
    faults: dict[int, str],
    before_commit: InTransaction,
    before_append: InTransaction = lambda *_: None,
) -> AppendCounts:
    """Append the events of the messages whose indices are in `span`, and return the new and repeated counts.

    A message that the database refuses is added to `faults`, or it would block all later ones for ever. An error that
    is no message's fault, such as a full disk, is raised.
    """
    try:
        with transaction(store.engine, write=True) as connection:
            before_append(connection, span, rows)
            appended = append_in(connection, [rows])[0]
            before_commit(connection, span, rows)
        return appended
    except Exception as error:
        driver_error = getattr(error, "orig", None)
        refused = (getattr(driver_error, "sqlstate", None) or "").startswith(_BAD_DATA_SQLSTATES)
        refused |= type(driver_error).__name__ == "DataError"  # If the driver itself refuses, there is no SQLSTATE.
        if rows.empty or (isinstance(error, SQLAlchemyError | OSError | MemoryError) and not refused):
            raise
        if len(span) == 1:
            faults[span[0]] = f"the database refuses it: {error_summary(error)!r}"
            return append_messages(store, rows[:0], span, faults, before_commit, before_append)
    # Try each half on its own, until the message that is refused has been singled out.
    halves = span[: len(span) // 2], span[len(span) // 2 :]
    parts = [(rows[rows["delivery"].between(half.start + 1, half.stop)], half) for half in halves]
    counts = [append_messages(store, *part, faults, before_commit, before_append) for part in parts]
    return AppendCounts(*np.sum(counts, axis=0).tolist())


def store_dead_letters(
    connection: Connection, batch: MessageBatch, faults: Mapping[int, str], rows: pd.DataFrame, position_before: int
) -> None:
    """Store the faulty messages of a batch as dead letters.

    The batch's `rows` have just been appended to a log that stood at `position_before`.
    """
    if not faults:
        return
    positions, new_letters = _message_positions(connection, rows, position_before, len(batch.messages)), []
    for index, fault in sorted(faults.items()):
        topic, payload, sent_ms = batch.messages[index]
        payload = payload or b""
        # The digest includes the time, since a message such as {"lime_kg": 100} is another event when it is sent again.
        digest = blake2b(f"{topic}\0{sent_ms}\0".encode() + payload, digest_size=16).hexdigest()
        where = {"sent_ms": sent_ms, "position": int(positions[index]), "topic": topic, "place": batch.place(index)}
        new_letters.append(
            where | describe_fault(fault) | {"digest": digest, "payload": payload[: MAX_MESSAGE_BYTES + 1]}
        )
    insert = sqlite.insert if connection.dialect.name == "sqlite" else postgresql.insert
    connection.execute(insert(letters).values(batch_position=position_before).on_conflict_do_nothing(), new_letters)


def describe_fault(fault: str) -> dict[str, Any]:
    """Return the columns `reason` and `detail` of a dead letter for a fault.

    A fault ends with the value that it is about, in quotes. The reason leaves that out, so that it is the same for all
    faults of one kind.
    """
    detail = fault.encode(errors="backslashreplace").decode().replace("\0", "\\0")[:_MAX_DETAIL_CHARACTERS]
    return {"reason": re.split(": ['\"]", detail)[0], "detail": detail}


def outdated_rows(connection: Connection, rows: pd.DataFrame, positions: list[int], until: int) -> "pd.Series[bool]":
    """Return which rows of retried dead letters would replace a version of their record that arrived after them.

    `positions` has the log's position when each dead letter arrived. Events beyond the position `until` are ignored.
    """
    records = with_digests(rows[(rows["id"] != "") & ~rows["stated"]])
    ids, stored, newest = records["id"].unique().tolist(), set(), dict[str, int]()
    for start in range(0, len(ids), _IDS_PER_QUERY):
        conditions = (
            events.c.id != NO_ID,
            events.c.id.in_(ids[start : start + _IDS_PER_QUERY]),
            events.c.position <= until,
        )
        query = select(events.c.id, events.c.version, func.max(events.c.position)).where(*conditions)
        for record, version, position in connection.execute(query.group_by(events.c.id, events.c.version)):
            stored.add(version)
            newest[record] = max(position, newest.get(record, 0))
    outdated = [
        (record, delivery)
        for record, delivery, version in zip(records["id"], records["delivery"], records["version"], strict=True)
        if version not in stored and newest.get(record, 0) > positions[delivery - 1]
    ]
    return pd.Series(pd.MultiIndex.from_frame(rows[["id", "delivery"]]).isin(outdated), rows.index)


def _message_positions(connection: Connection, rows: pd.DataFrame, position_before: int, messages: int) -> Any:
    """Return for each message of the batch the last position of a record in the log, once it had been stored."""
    records = with_digests(rows[rows["id"] != ""])
    fresh = select(events.c.version, func.max(events.c.position)).where(events.c.position > position_before)
    stored = dict(connection.execute(fresh.group_by(events.c.version)).all())
    positions = np.full(messages, position_before)
    np.maximum.at(
        positions, records["delivery"] - 1, [stored.get(version, 0) for version in records["version"].tolist()]
    )
    return np.maximum.accumulate(positions)
