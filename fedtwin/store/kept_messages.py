"""Keep the recent messages of mapped topics as they came, so that they can be read again with a mended mapping."""

from collections.abc import Iterator, Sequence
from typing import Final

from sqlalchemy import (
    BigInteger,
    Column,
    Connection,
    Engine,
    Index,
    Integer,
    LargeBinary,
    Table,
    Text,
    delete,
    func,
    insert,
    select,
    update,
)

from fedtwin.store.schema import metadata
from fedtwin_connectors.message_brokers import Message

kept_messages: Final = Table(
    "kept_messages",
    metadata,
    Column("number", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),  # the order of arrival
    Column("source", Text, nullable=False),
    Column("mapping", Text, nullable=False),  # the fingerprint of the mapping that its stored events were made with
    Column("kept_ms", BigInteger, nullable=False),
    Column("topic", Text, nullable=False),
    Column("payload", LargeBinary, nullable=False),
    Column("sent_ms", BigInteger, nullable=False),
    Index("kept_messages_by_age", "source", "kept_ms"),
    sqlite_autoincrement=True,
)

_MESSAGES_PER_BATCH: Final = 2000


def keep_messages(
    connection: Connection, source: str, mapping: str, messages: Sequence[Message], now_ms: int, keep_ms: int
) -> None:
    """Keep these messages of a source, and delete those that have been kept for `keep_ms`."""
    rows = [{"topic": topic, "payload": payload, "sent_ms": sent_ms} for topic, payload, sent_ms in messages]
    if rows and keep_ms:
        connection.execute(insert(kept_messages).values(source=source, mapping=mapping, kept_ms=now_ms), rows)
    expired = kept_messages.c.source == source, kept_messages.c.kept_ms <= now_ms - keep_ms
    connection.execute(delete(kept_messages).where(*expired))


def last_with_other_mapping(connection: Connection, source: str, mapping: str) -> int | None:
    """Return the number of the source's last message that was read with another mapping, or None if there is none."""
    other = kept_messages.c.source == source, kept_messages.c.mapping != mapping
    number: int | None = connection.scalar(select(func.max(kept_messages.c.number)).where(*other))
    return number


def read_kept_messages(engine: Engine, source: str) -> Iterator[list[Message]]:
    """Yield the source's messages in batches, in the order of their arrival."""
    query = select(*kept_messages.c["number", "topic", "payload", "sent_ms"]).order_by(kept_messages.c.number)
    # Appending "" keeps the database from using the index by age, after which it would sort for each batch.
    query, last = query.where(kept_messages.c.source.concat("") == source).limit(_MESSAGES_PER_BATCH), 0
    while True:
        with engine.connect() as connection:
            batch = connection.execute(query.where(kept_messages.c.number > last)).all()
        yield [(each.topic, each.payload, each.sent_ms) for each in batch]
        if len(batch) < _MESSAGES_PER_BATCH:
            return
        last = batch[-1].number


def note_mapping(connection: Connection, source: str, mapping: str, last: int | None = None) -> None:
    """Note that the source's messages, up to the number `last` if given, now stand as this mapping reads them."""
    chosen = update(kept_messages).filter_by(source=source).values(mapping=mapping)
    connection.execute(chosen if last is None else chosen.where(kept_messages.c.number <= last))
