"""Passwords, and the limit on guessing them.

Wrong ones are counted by who last signed in on the browser that sent them. All browsers on which nobody has share one
allowance. So a stranger can use up only the strangers' allowance, and never that of the control room.
"""

import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from secrets import token_urlsafe
from typing import Any, Final

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError
from sqlalchemy import Connection, Row, delete, insert, select

from fedtwin.access.accounts import change, find
from fedtwin.access.acting import actor
from fedtwin.access.secrets import digest
from fedtwin.access.trail import note
from fedtwin.clock import wall_ms
from fedtwin.plant import Plant
from fedtwin.store.access import attempts
from fedtwin.store.database import transaction
from fedtwin_connectors.names import fold
from fedtwin_twins.errors import InputError
from fedtwin_twins.events import MINUTE_MS

SHORTEST, _LONGEST = 12, 200
MOST_FOR_A_NAME, MOST_FOR_ALL_NAMES, WINDOW_MIN = 10, 100, 15
_HASHER: Final = PasswordHasher()


class TooManyError(InputError):
    """Of wrong passwords."""


def check(name: str, password: str) -> None:
    if not SHORTEST <= len(password) <= _LONGEST:
        raise InputError(f"a password has from {SHORTEST} to {_LONGEST} characters: a few words will do")
    rest = _normal(password).casefold().replace(fold(name), "")  # `fold` would keep the password in its cache.
    for usual in ("password", "fedtwin", "qwertyuiop", "1234567890", "123456789", "12345678", "123456"):
        rest = rest.replace(usual, "")
    if len(set(rest)) < 5:
        raise InputError("that password is too easy to guess: a few unrelated words will do")


def hashed(name: str, password: str) -> str:
    check(name, password)
    return _HASHER.hash(_normal(password))


@contextmanager
def proven(
    plant: Plant, name: str, password: str, voucher: str, new: str | None = None
) -> Iterator[tuple[Connection, Row[Any]]]:
    """A transaction, and the account whose password this is, or was before the `new` one.

    All hashing is done before it begins, since other writers wait for it.
    """
    attempt = {"voucher": voucher, "target": digest(fold(name))}
    with _counted(plant, attempt) as (connection, left):  # first, so that guessing in parallel gains nothing
        account = find(connection, name)
    stored, right = account.password if account else None, False
    with suppress(VerificationError):
        right = _HASHER.verify(stored or _decoy(), _normal(password))  # An unknown name takes as long.
    successor = hashed(name, new) if right and new else None
    with transaction(plant.store.engine, write=True) as connection:
        if right and (account := find(connection, name)) and account.password == stored:
            connection.execute(delete(attempts).filter_by(**attempt))
            if successor:
                change(connection, account, password=successor)
            yield connection, account
            return
        # An unknown name is left out, since it may be a password in the wrong field.
        words = f"Wrong password for {account.name}" if account else "Unknown name"
        note(connection, "sign-in-failed", words + "; further tries are refused for a while" * (not left))
    raise InputError("the name or the password is wrong")


def note_failed_sign_on(plant: Plant, cause: str) -> None:
    """Anybody can bring one about, so they are counted like wrong passwords, and cannot fill the audit log."""
    attempt = {"voucher": "provider:", "target": digest(f"{actor().source} {cause}")}
    with suppress(TooManyError), _counted(plant, attempt) as (connection, left):
        last = "; further ones are only in the server's log for a while" * (not left)
        note(connection, "sign-in-failed", f"Single sign-on failed: {cause}{last}")


@contextmanager
def _counted(plant: Plant, attempt: dict[str, str]) -> Iterator[tuple[Connection, int]]:
    """The transaction that counts it, and how many more are allowed."""
    with plant.store.engine.connect() as connection:
        _left(connection, **attempt)  # A flood must not take the writers' turns.
    with transaction(plant.store.engine, write=True) as connection:
        left = _left(connection, **attempt) - 1
        connection.execute(delete(attempts).where(attempts.c.time_ms <= wall_ms() - WINDOW_MIN * MINUTE_MS))
        connection.execute(insert(attempts), attempt | {"time_ms": wall_ms()})
        yield connection, left


def _left(connection: Connection, voucher: str, target: str) -> int:
    recent = select(attempts.c.target).where(attempts.c.time_ms > wall_ms() - WINDOW_MIN * MINUTE_MS)
    targets = connection.scalars(recent.filter_by(voucher=voucher)).all()
    if (left := min(MOST_FOR_A_NAME - targets.count(target), MOST_FOR_ALL_NAMES - len(targets))) <= 0:
        raise TooManyError(f"too many wrong passwords: wait {WINDOW_MIN} minutes, or ask an administrator for a link")
    return left


def _normal(password: str) -> str:
    return unicodedata.normalize("NFKC", password)  # Keyboards compose accents in different ways.


@cache
def _decoy() -> str:
    return _HASHER.hash(token_urlsafe())
