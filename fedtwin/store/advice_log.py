"""Keep every advice that operators were shown, in the table `advice`.

Advice changes about once a second, but each differs little from the one before. So a row of the table holds a block of
consecutive advice on one heat, compressed together. The block is JSON Lines in gzip, and each line is a list of three
things: the time of the plant that the advice was for, the milliseconds from then until it was shown, and the advice.
A line that has been written is never changed.
"""

import gzip
import json
from collections.abc import Iterator
from typing import Any, Final, NamedTuple

from sqlalchemy import ColumnElement, Connection, insert, select, update

from fedtwin.store.schema import advice

# Adding a line compresses its block again, so a block of this much text is closed and a new one begun.
_BLOCK_BYTES: Final = 100_000


class ShownAdvice(NamedTuple):
    """One advice, as it was on a unit's screen."""

    unit: str
    heat: str
    twin: str
    model: str  # the label of the model's version
    as_of_ms: int  # the plant's time that it was computed for
    shown_ms: int  # the wall clock's time when it went on screen
    body: dict[str, Any]


def log_advice(connection: Connection, shown: ShownAdvice) -> None:
    """Add the advice to the log, unless the last one on this heat was the same and from the same model."""
    key = {"unit": shown.unit, "heat": shown.heat, "twin": shown.twin}
    block = connection.execute(select(advice).filter_by(**key).order_by(advice.c.id.desc()).limit(1)).first()
    lines = gzip.decompress(block.lines) if block and block.model == shown.model else b""
    body = json.dumps(shown.body, separators=(",", ":"))
    if lines.endswith(f",{body}]\n".encode()):
        return
    line = f"[{shown.as_of_ms},{shown.shown_ms - shown.as_of_ms},{body}]\n".encode()
    if block and 0 < len(lines) < _BLOCK_BYTES:
        extended = {"lines": _compress(lines + line), "first_ms": min(block.first_ms, shown.as_of_ms)}
        connection.execute(update(advice).filter_by(id=block.id), extended)
    else:
        new_block = {"model": shown.model, "first_ms": shown.as_of_ms, "lines": _compress(line)}
        connection.execute(insert(advice), key | new_block)


def read_advice(connection: Connection, *conditions: ColumnElement[bool]) -> Iterator[ShownAdvice]:
    """Yield the advice in the blocks that meet the conditions. One twin's advice on a heat comes in its order."""
    query = select(advice).where(*conditions).order_by(advice.c.id).execution_options(yield_per=100)
    with connection.execute(query) as blocks:
        for block in blocks:
            for as_of_ms, delay_ms, body in map(json.loads, gzip.decompress(block.lines).splitlines()):
                yield ShownAdvice(block.unit, block.heat, block.twin, block.model, as_of_ms, as_of_ms + delay_ms, body)


def last_advice(connection: Connection, unit: str, heat: str, during_ms: range) -> list[ShownAdvice]:
    """Return each twin's last advice on a heat, of those that were computed for a time within `during_ms`."""
    of_heat = advice.c.unit == unit, advice.c.heat == heat, advice.c.first_ms < during_ms.stop
    newest_first = select(advice.c.twin, advice.c.id).where(*of_heat).order_by(advice.c.id.desc())
    found: dict[str, ShownAdvice] = {}
    for twin, block_id in connection.execute(newest_first).all():
        if twin in found:
            continue
        for shown in read_advice(connection, advice.c.id == block_id):
            if shown.as_of_ms in during_ms:
                found[twin] = shown
    return list(found.values())


def _compress(lines: bytes) -> bytes:
    return gzip.compress(lines, compresslevel=6, mtime=0)
