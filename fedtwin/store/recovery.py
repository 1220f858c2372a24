"""What lets a database that has gone back in time catch up: its origin, its restores, and Kafka's offsets."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Final

from sqlalchemy import BigInteger, Column, Engine, Integer, Table, Text, delete, insert, select
from sqlalchemy.exc import SQLAlchemyError

from fedtwin.clock import wall_ms
from fedtwin.store.database import SupersededError, transaction
from fedtwin.store.schema import metadata

# One random row, which goes along in a backup. A database that was lost and made anew has another.
origin: Final = Table("origin", metadata, Column("id", Text, primary_key=True))

restores: Final = Table(
    "restores",
    metadata,
    Column("restored_ms", BigInteger, primary_key=True, autoincrement=False),
    Column("backup_ms", BigInteger, nullable=False),
)

offsets: Final = Table(
    "offsets",
    metadata,
    Column("group", Text, primary_key=True),
    Column("topic", Text, primary_key=True),
    Column("partition", Integer, primary_key=True),
    Column("offset", BigInteger, nullable=False),  # Every message before it is in this database.
    Column("kept_ms", BigInteger, nullable=False, server_default="0"),
)


@dataclass(frozen=True)
class StoredOffsets:
    """A `fedtwin_connectors.kafka_offsets.Offsets`."""

    engine: Engine
    group: str

    def reached(self, topic: str, partition: int) -> tuple[int, int] | None:
        query = select(offsets.c.offset, offsets.c.kept_ms).filter_by(
            group=self.group, topic=topic, partition=partition
        )
        with self.engine.connect() as connection:
            if row := connection.execute(query).first():
                return row.offset, row.kept_ms
            # A backup that does not know the partition vouches for none of its messages.
            return (0, 0) if connection.execute(select(restores).limit(1)).first() else None

    def keep(self, reached: Mapping[tuple[str, int], int]) -> None:
        # An offset that lags only has messages read twice.
        with suppress(SQLAlchemyError, SupersededError), transaction(self.engine, write=True) as connection:
            for (topic, partition), offset in reached.items():
                key = {"group": self.group, "topic": topic, "partition": partition}
                connection.execute(delete(offsets).filter_by(**key))
                connection.execute(insert(offsets), key | {"offset": offset, "kept_ms": wall_ms()})
