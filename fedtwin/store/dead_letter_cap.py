"""Keep dead letters from filling the disk, and account for each one that has to be dropped.

A signal that cannot be read makes a dead letter each second. When they exceed the cap, the oldest ones of the reasons
that take the most space are dropped, so that such a flood cannot push out a rare dead letter. The table
`dropped_letters` keeps, for each reason, how many were dropped and from which period.
"""

from itertools import groupby
from typing import Any, Final, NamedTuple

from sqlalchemy import BigInteger, Column, ColumnElement, Connection, Row, Table, Text, delete, func, insert, select

from fedtwin.store.schema import letters, metadata

CAP_BYTES: Final = 500_000_000
BYTES_BESIDE_PAYLOAD: Final = 500  # what a dead letter's other columns and its indexes count for
_SHARE_KEPT: Final = 0.9  # Making room takes a second or two, so it is done in large steps.
_NUMBERS_PER_QUERY: Final = 5000
_LETTER_BYTES: Final = func.length(letters.c.payload) + BYTES_BESIDE_PAYLOAD

dropped_letters: Final = Table(
    "dropped_letters",
    metadata,
    Column("reason", Text, primary_key=True),
    Column("messages", BigInteger, nullable=False),
    Column("first_ms", BigInteger, nullable=False),
    Column("last_ms", BigInteger, nullable=False),
)


class DroppedLetters(NamedTuple):
    """How many dead letters with one reason were dropped, and when the first and the last of them had been sent."""

    reason: str
    messages: int
    first_ms: int
    last_ms: int


def _excess_bytes(connection: Connection) -> int:
    """Return how many bytes of dead letters must be dropped, which is 0 as long as they are within the cap."""
    total_bytes = int(connection.scalar(select(func.sum(_LETTER_BYTES))) or 0)
    return total_bytes - round(_SHARE_KEPT * CAP_BYTES) if total_bytes > CAP_BYTES else 0


def drop_excess(connection: Connection) -> list[DroppedLetters]:
    """Drop dead letters if they exceed the cap, add them to the table `dropped_letters`, and return their counts."""
    chosen = _choose_letters(connection, _excess_bytes(connection))
    for start in range(0, len(chosen), _NUMBERS_PER_QUERY):
        numbers = [letter.number for letter in chosen[start : start + _NUMBERS_PER_QUERY]]
        connection.execute(delete(letters).where(letters.c.number.in_(numbers)))
    dropped = []
    for reason, of_reason in groupby(sorted(chosen, key=lambda letter: letter.reason), lambda letter: letter.reason):
        sent_ms = [letter.sent_ms for letter in of_reason]
        dropped.append(DroppedLetters(reason, len(sent_ms), min(sent_ms), max(sent_ms)))
        _add_to_account(connection, dropped[-1])
    return dropped


def read_dropped(connection: Connection, *conditions: ColumnElement[bool]) -> list[DroppedLetters]:
    """Return what has ever been dropped, by reason, the most frequent first."""
    query = select(dropped_letters).where(*conditions).order_by(dropped_letters.c.messages.desc())
    return [DroppedLetters(*row) for row in connection.execute(query)]


def _choose_letters(connection: Connection, bytes_to_free: int) -> list[Row[Any]]:
    """Return the dead letters to drop: first those that have the most bytes of newer ones with the same reason."""
    if not bytes_to_free:
        return []
    with_newer_bytes = func.sum(_LETTER_BYTES).over(partition_by=letters.c.reason, order_by=letters.c.number.desc())
    query = select(*letters.c["number", "reason", "sent_ms"], _LETTER_BYTES.label("size_bytes"))
    chosen: list[Any] = []
    with connection.execute(query.order_by(with_newer_bytes.desc(), letters.c.number)) as candidates:
        for letter in candidates:
            chosen.append(letter)
            if (bytes_to_free := bytes_to_free - letter.size_bytes) <= 0:
                break
    return chosen


def _add_to_account(connection: Connection, new: DroppedLetters) -> None:
    same_reason = dropped_letters.c.reason == new.reason
    parts = [new, *read_dropped(connection, same_reason)]
    total = new._replace(
        messages=sum(part.messages for part in parts),
        first_ms=min(part.first_ms for part in parts),
        last_ms=max(part.last_ms for part in parts),
    )
    connection.execute(delete(dropped_letters).where(same_reason))
    connection.execute(insert(dropped_letters), total._asdict())
