"""`fedtwin dead-letters`: the messages that could not be read, to be looked at, tried again or discarded."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, Final

from sqlalchemy import ColumnElement, Connection, Row, bindparam, delete, func, select, update

from fedtwin.access.trail import note
from fedtwin.clock import utc_text, wall_ms
from fedtwin.config import load_config
from fedtwin.plant import Plant, open_plant
from fedtwin.progress import Progress, quiet
from fedtwin.store.database import transaction
from fedtwin.store.letters import append_messages, described, overtaken
from fedtwin.store.schema import letters
from fedtwin_connectors.messages import MessageReader
from fedtwin_twins.errors import InputError

_OVERTAKEN: Final = "it can be read now, but a later version of its record has been stored"
_AT_ONCE: Final = 500
_SHOWN_BYTES: Final = 400
_MOST_REASONS: Final = 50


@dataclass(frozen=True)
class Letters:
    """All that have one reason, with the newest as an example."""

    reason: str
    messages: int
    first_ms: int
    last_ms: int
    topic: str
    place: str
    detail: str
    payload: str  # its beginning


@dataclass(frozen=True)
class LetterReport:
    mended: int
    discarded: int
    waiting: int
    reasons: list[Letters]  # the most frequent


def dead_letters(
    directory: str | Path = ".",
    *,
    retry: bool = False,
    discard: bool = False,
    reason: str | None = None,
    output: str | Path | None = None,
    progress: Progress = quiet,
) -> LetterReport:
    """What waits, after a `retry` or a `discard`. With `reason`, only the letters whose reason holds that text.

    `output` first gets them whole, as JSON Lines.
    """
    if retry and discard:
        raise InputError("either retry or discard, not both")
    if discard and not reason:
        raise InputError("discarding cannot be undone, so name the letters with --reason")
    chosen = [letters.c.reason.icontains(reason, autoescape=True)] if reason else []
    with open_plant(directory) as plant:
        if output:
            _export(plant, Path(output), chosen)
        mended = retry_letters(plant, *chosen, progress=progress) if retry else 0
        discarded = discard_letters(plant, *chosen) if discard else 0
        return LetterReport(mended, discarded, *waiting(plant, *chosen))


def waiting(plant: Plant, *chosen: ColumnElement[bool]) -> tuple[int, list[Letters]]:
    count, sent_ms = func.count().label("count"), letters.c.sent_ms
    groups = select(count, func.min(sent_ms), func.max(sent_ms), func.max(letters.c.number).label("number"))
    top = groups.where(*chosen).group_by(letters.c.reason).order_by(count.desc()).limit(_MOST_REASONS).subquery()
    example = *letters.c["topic", "place", "detail"], func.substr(letters.c.payload, 1, _SHOWN_BYTES)
    query = select(letters.c.reason, *top.c[:3], *example).join_from(top, letters, letters.c.number == top.c.number)
    with transaction(plant.store.engine, write=False) as connection:
        rows = connection.execute(query.order_by(top.c["count"].desc(), letters.c.reason)).all()
        total = connection.scalar(select(count).select_from(letters).where(*chosen)) or 0
    return total, [Letters(*row[:-1], _text(row[-1])) for row in rows]  # type: ignore[call-arg]


def retry_letters(plant: Plant, *chosen: ColumnElement[bool], progress: Progress = quiet) -> int:
    """Read them again, in their order, with `plant.toml` as it is now. Returns how many are wholly stored."""
    config, until, mended = load_config(plant.directory), plant.store.position(), 0
    reader = MessageReader(config.sources, config.vocabulary)
    for chunk in _chunks(plant, chosen):
        mended += _retry(plant, reader, chunk, until)
        progress(f"Stored {mended:,} messages")
    return mended


def discard_letters(plant: Plant, *chosen: ColumnElement[bool]) -> int:
    with transaction(plant.store.engine, write=True) as connection:
        if count := connection.execute(delete(letters).where(*chosen)).rowcount:
            note(connection, "dead-letters", f"Discarded {count:,}")
    return count


def _retry(plant: Plant, reader: MessageReader, chunk: Sequence[Row[Any]], until: int) -> int:
    read = reader.read([(letter.topic, letter.payload, letter.sent_ms) for letter in chunk], wall_ms())
    with plant.store.engine.connect() as connection:
        late = overtaken(connection, read.rows, [letter.position for letter in chunk], until)
    faults = {delivery - 1: _OVERTAKEN for delivery in read.rows["delivery"][late].tolist()} | read.faults

    def settle(connection: Connection, span: range, _: object) -> None:
        connection.execute(
            delete(letters).where(letters.c.number.in_(chunk[i].number for i in span if i not in faults))
        )
        if still := [described(faults[index]) | {"letter": chunk[index].number} for index in span if index in faults]:
            connection.execute(update(letters).where(letters.c.number == bindparam("letter")), still)
        if stored := sum(index not in faults for index in span):
            note(connection, "dead-letters", f"Stored {stored:,} on a retry")

    append_messages(plant.store, read.rows[~late], range(len(chunk)), faults, settle)
    return len(chunk) - len(faults)


def _chunks(plant: Plant, chosen: Sequence[ColumnElement[bool]]) -> Iterator[Sequence[Row[Any]]]:
    """Of the letters that are there now. A running feed may add more without end."""
    with plant.store.engine.connect() as connection:
        numbers = connection.scalars(select(letters.c.number).where(*chosen).order_by(letters.c.number)).all()
    for start in range(0, len(numbers), _AT_ONCE):
        query = select(letters).where(letters.c.number.in_(numbers[start : start + _AT_ONCE]))
        with plant.store.engine.connect() as connection:
            chunk = connection.execute(query.order_by(letters.c.number)).all()
        yield chunk


def _export(plant: Plant, path: Path, chosen: Sequence[ColumnElement[bool]]) -> None:
    try:
        with path.open("x", encoding="utf-8") as file:
            for letter in chain.from_iterable(_chunks(plant, chosen)):
                line = {"sent": utc_text(letter.sent_ms), "topic": letter.topic, "place": letter.place}
                print(json.dumps(line | {"reason": letter.detail, "payload": _text(letter.payload)}), file=file)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}") from None


def _text(payload: bytes) -> str:
    return payload.decode(errors="backslashreplace")
