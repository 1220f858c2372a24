"""The audit log: writing to it, and `fedtwin audit`."""

import re
import textwrap
from dataclasses import dataclass, fields
from datetime import datetime
from pathlib import Path
from typing import Final, Literal, get_args

import pandas as pd
from sqlalchemy import Connection, insert, select

from fedtwin.access.acting import actor
from fedtwin.clock import utc_text, wall_ms
from fedtwin.plant import Plant, open_plant
from fedtwin.spreadsheet import as_text
from fedtwin.store.access import audit as table
from fedtwin.typed import time_ms
from fedtwin_connectors.names import fold, respell
from fedtwin_twins.errors import InputError

Action = Literal[
    "sign-in", "sign-in-failed", "sign-out", "password", "account", "role", "link", "aim", "set-point", "price", "dose",
    "correction", "hardness", "events", "dead-letters", "promotion", "rollback", "federation", "restore",
]  # fmt: skip
ACTIONS: Final = get_args(Action)
_LONGEST, _LONGEST_SOURCE = 10_000, 200


@dataclass(frozen=True)
class AuditRecord:
    number: int
    time: str  # in UTC
    user: str
    source: str
    action: str
    unit: str
    words: str


def note(connection: Connection, action: Action, words: str, unit: str = "") -> None:
    """In the transaction of the change itself, so that there is never the one without the other.

    Many words go on in further records: were they cut, a change could hide behind harmless ones.
    """
    given = {"actor": actor().name, "source": actor().source[:_LONGEST_SOURCE], "action": action, "unit": unit}
    for part in textwrap.wrap(_one_line(words), _LONGEST, subsequent_indent="... ", break_on_hyphens=False) or [""]:
        texts = {name: _one_line(text) for name, text in given.items()} | {"words": part}
        connection.execute(insert(table), texts | {"time_ms": wall_ms(), "folded": _folded(" ".join(texts.values()))})


def audit(
    directory: str | Path = ".",
    text: str = "",
    *,
    action: str = "",
    user: str = "",
    unit: str = "",
    since: str | datetime = "",
    until: str | datetime = "",
    newest: int | None = 100,
    output: str | Path | None = None,
) -> list[AuditRecord]:
    """The newest records that hold every word of `text`, oldest first. `output` gets all that match, as CSV."""
    with open_plant(directory) as plant:
        found = search(plant, text, action, user, unit, since, until, newest=None if output else newest)[::-1]
    if output:
        try:
            with Path(output).open("x", encoding="utf-8", newline="") as file:
                file.write(as_csv(found))
        except OSError as error:
            raise InputError(f"{output} cannot be written: {error.strerror}") from None
    return found


def search(
    plant: Plant,
    text: str = "",
    action: str = "",
    user: str = "",
    unit: str = "",
    since: str | datetime = "",
    until: str | datetime = "",
    *,
    newest: int | None,
    skipped: int = 0,
) -> list[AuditRecord]:
    """The last one first, and only of the actor's units."""
    if action and action not in ACTIONS:
        raise InputError(f"{action!r} is not an action; they are: {', '.join(ACTIONS)}")
    if len(text) > 500:
        raise InputError("search for at most 500 characters")
    zone, units = plant.config.timezone, actor().units
    chosen = [table.c.folded.contains(word, autoescape=True) for word in _folded(text).split()]
    chosen += [table.c.action == action] if action else []
    chosen += [table.c.unit == respell([_one_line(unit)], plant.config.units)[0]] if unit else []
    chosen += [table.c.time_ms >= _time_ms(since, zone)] if since else []
    chosen += [table.c.time_ms < _time_ms(until, zone)] if until else []
    chosen += [] if units is None else [table.c.unit.in_(units)]
    with plant.store.engine.connect() as connection:
        if user:
            names = connection.scalars(select(table.c.actor).distinct())
            chosen.append(table.c.actor.in_([name for name in names if fold(name) == fold(user)]))
        query = select(*table.c["number", "time_ms", "actor", "source", "action", "unit", "words"]).where(*chosen)
        rows = connection.execute(query.order_by(table.c.number.desc()).limit(newest).offset(skipped))
        return [AuditRecord(number, utc_text(at_ms), *texts) for number, at_ms, *texts in rows]


def as_csv(records: list[AuditRecord]) -> str:
    cells = pd.DataFrame(map(vars, records), columns=[each.name for each in fields(AuditRecord)], dtype=str)
    return "\N{ZERO WIDTH NO-BREAK SPACE}" + cells.apply(as_text).to_csv(index=False)  # Excel needs the mark.


def _time_ms(time: str | datetime, zone: str) -> int:
    """A day stands for its beginning."""
    return time_ms(f"{time} 00:00" if re.fullmatch(r"\d{4}-\d\d-\d\d", str(time)) else time, zone)


def _one_line(text: str) -> str:
    """Nobody can forge a line, or steer the terminal that shows it."""
    return "".join(each if each.isprintable() else " " for each in text)


def _folded(text: str) -> str:
    return _one_line(text).casefold()
