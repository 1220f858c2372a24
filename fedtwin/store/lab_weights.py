"""The table of the Vickers networks' weights that a plant has trained with `fedtwin vickers-adapt`.

Rows are only ever added, and the newest row is the one in use.
"""

from typing import Final

from sqlalchemy import BigInteger, Column, Engine, Integer, LargeBinary, Table, insert, select

from fedtwin.store.database import transaction
from fedtwin.store.schema import metadata

lab_weights: Final = Table(
    "lab_weights",
    metadata,
    Column("number", Integer, primary_key=True),
    Column("stored_ms", BigInteger, nullable=False),
    Column("weights", LargeBinary, nullable=False),  # as safetensors
)


def read_weights(engine: Engine) -> bytes | None:
    """Return the newest weights as the bytes of a safetensors file, or None if the plant has stored none."""
    newest = select(lab_weights.c.weights).order_by(lab_weights.c.number.desc()).limit(1)
    with engine.connect() as connection:
        weights: bytes | None = connection.scalar(newest)
    return weights


def add_weights(engine: Engine, weights: bytes, now_ms: int) -> None:
    """Store the bytes of a safetensors file as the plant's newest weights."""
    with transaction(engine, write=True) as connection:
        connection.execute(insert(lab_weights), {"stored_ms": now_ms, "weights": weights})
