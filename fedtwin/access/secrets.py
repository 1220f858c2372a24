"""The random secrets that stand for an account: sessions, tokens and links. Only their digests are stored."""

from collections.abc import Collection
from enum import StrEnum
from hashlib import sha256
from secrets import token_urlsafe
from typing import Any, Final

from sqlalchemy import Connection, Row, bindparam, delete, insert, select

from fedtwin.clock import wall_ms
from fedtwin.store.access import accounts, secrets
from fedtwin_twins.events import HOUR_MS

NEVER_MS: Final = 2**62
DAY_MS: Final = 24 * HOUR_MS


class Purpose(StrEnum):
    SESSION = "session"
    DISPLAY = "display"  # a display's session
    TOKEN = "token"
    INVITATION = "invitation"  # a link on which a person chooses a password, or a display is set up
    ENTRY = "entry"  # a link that signs in as soon as it is opened
    BROWSER = "browser"  # opens nothing, and marks a browser on which this account has signed in


LINKS: Final = (Purpose.INVITATION, Purpose.ENTRY)
_LASTS_MS: Final = {
    Purpose.SESSION: 14 * HOUR_MS,  # a long shift with its handovers
    Purpose.INVITATION: DAY_MS,
    Purpose.ENTRY: DAY_MS,
    Purpose.BROWSER: 400 * DAY_MS,  # the longest that Chromium keeps a cookie
}
_HOLDER: Final = (
    select(accounts, secrets.c.purpose, secrets.c.expires_ms)
    .join_from(secrets, accounts, secrets.c.account == accounts.c.folded)
    .where(secrets.c.digest == bindparam("digest"), secrets.c.expires_ms > bindparam("now_ms"))
)


def digest(secret: str) -> str:
    return sha256(secret.encode(errors="replace")).hexdigest()


def issue(connection: Connection, account: str, purpose: Purpose, lasts_ms: int | None = None) -> str:
    # The prefix lets a scanner find a leaked token, and keeps it from beginning like a command's option.
    secret, lasts_ms = f"fedtwin_{token_urlsafe(32)}", lasts_ms or _LASTS_MS.get(purpose)
    connection.execute(
        delete(secrets).where(secrets.c.expires_ms < wall_ms(), secrets.c.purpose != Purpose.TOKEN.value)
    )
    row = {"digest": digest(secret), "account": account, "purpose": purpose.value}
    connection.execute(insert(secrets), row | {"expires_ms": wall_ms() + lasts_ms if lasts_ms else NEVER_MS})
    return secret


def holder(connection: Connection, secret: str, *purposes: Purpose) -> Row[Any] | None:
    """The account, with the secret's `purpose` and `expires_ms`."""
    row = connection.execute(_HOLDER, {"digest": digest(secret), "now_ms": wall_ms()}).first()
    return row if row and row.purpose in purposes else None


def withdraw(connection: Connection, secret: str) -> None:
    connection.execute(delete(secrets).filter_by(digest=digest(secret)))


def withdraw_all(connection: Connection, account: str, purposes: Collection[Purpose] = tuple(Purpose)) -> None:
    connection.execute(delete(secrets).filter_by(account=account).where(secrets.c.purpose.in_(map(str, purposes))))
