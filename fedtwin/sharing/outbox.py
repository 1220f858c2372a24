"""`sent`: every reply that a plant has given a coordinator, down to the numbers."""

from dataclasses import dataclass
from json import loads
from pathlib import Path
from typing import Any

from safetensors.numpy import load
from sqlalchemy import func, insert, select

from fedtwin.access.trail import note
from fedtwin.clock import utc_text, wall_ms
from fedtwin.plant import Plant, open_plant
from fedtwin.store.database import transaction
from fedtwin.store.learning import outbox
from fedtwin_twins.errors import InputError
from fedtwin_twins.events import HOUR_MS


@dataclass(frozen=True)
class SentReply:
    """`header` and `arrays` left the plant. The rest is the plant's own note of it."""

    number: int
    time: str
    recipient: str
    twin: str
    step: str
    heats: int
    cause: str  # of a failure
    numbers: int  # in all its arrays
    header: dict[str, Any]
    arrays: dict[str, Any]  # their shapes in a list of replies, and their values for a single one


def sent(directory: str | Path = ".", number: int | None = None, *, newest: int = 100) -> list[SentReply]:
    """The newest replies, oldest first; or the one of this `number`, with every value."""
    with open_plant(directory) as plant:
        return replies(plant, number, newest)


def replies(plant: Plant, number: int | None = None, newest: int = 100) -> list[SentReply]:
    query = select(outbox).order_by(outbox.c.number.desc()).limit(newest)
    with plant.store.engine.connect() as connection:
        rows = connection.execute(query if number is None else query.filter_by(number=min(number, 2**31 - 1))).all()
    if number is not None and not rows:
        raise InputError(f"there is no reply {number}; `fedtwin sent` lists them")
    found = []
    for row in reversed(rows):
        arrays = dict(sorted(load(row.arrays).items()))
        shown = {name: list(array.shape) if number is None else array.tolist() for name, array in arrays.items()}
        told = row.recipient, row.twin, row.step, row.heats, row.cause, sum(array.size for array in arrays.values())
        found.append(SentReply(row.number, utc_text(row.sent_ms), *told, loads(row.header), shown))
    return found


def note_reply(plant: Plant, **row: str | int | bytes) -> None:
    with transaction(plant.store.engine, write=True) as connection:
        number = connection.scalar(insert(outbox).values(row | {"sent_ms": wall_ms()}).returning(outbox.c.number))
        words = "Reply {number} to {recipient}: {twin} {step}, on {heats} heats. {cause}".format_map(
            row | {"number": number}
        )
        note(connection, "federation", words.strip())


def replies_today(plant: Plant, twin: str, recipient: str) -> int:
    """In the last 24 hours."""
    query = select(func.count()).select_from(outbox).filter_by(twin=twin, recipient=recipient)
    with plant.store.engine.connect() as connection:
        return connection.scalar(query.where(outbox.c.sent_ms > wall_ms() - 24 * HOUR_MS)) or 0
