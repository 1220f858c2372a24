"""What a restore does to the audit log, to access that has been taken away, and to those who were signed in."""

from dataclasses import dataclass
from typing import Any, Final

from sqlalchemy import Connection, Row, Table, delete, exists, insert, inspect, select

from fedtwin.access.accounts import change
from fedtwin.access.secrets import LINKS, Purpose, withdraw_all
from fedtwin.access.trail import note
from fedtwin.clock import utc_text
from fedtwin.store.access import accounts, audit, secrets
from fedtwin.store.recovery import restores
from fedtwin_twins.events import HOUR_MS

_OF_ACCESS: Final = ("account", "role", "password", "link", "sign-in")  # One by a link sets a password.


@dataclass(frozen=True)
class People:
    """What a database knows of them."""

    records: list[tuple[Any, ...]]  # of the audit log since the backup, without their numbers
    changes: set[tuple[Any, ...]]  # of access, but for those that a restore has undone
    accounts: dict[tuple[str, int], Row[Any]]  # by name and time of making, since a name can be given again
    digests: set[str]  # of the secrets


def people_in(connection: Connection, backup_ms: int) -> People:
    if not all(_has(connection, table) for table in (audit, accounts, secrets, restores)):
        return People([], set(), {}, set())
    # From a while before, since a record is committed later than it is dated.
    records = select(*audit.c[1:]).where(audit.c.time_ms > backup_ms - HOUR_MS).order_by(audit.c.number)
    undone = exists().where(audit.c.time_ms.between(restores.c.backup_ms, restores.c.restored_ms))
    changes = select(audit.c.time_ms, audit.c.words).where(audit.c.action.in_(_OF_ACCESS), ~undone)
    return People(
        [*map(tuple, connection.execute(records))],
        {*map(tuple, connection.execute(changes))},
        {(row.folded, row.created_ms): row for row in connection.execute(select(accounts))},
        {*connection.scalars(select(secrets.c.digest))},
    )


def settle(connection: Connection, backup_ms: int, replaced: People) -> list[str]:
    """A restore must not erase the audit log, nor give back any access that is known to have ended. Returns notes."""
    restored = people_in(connection, backup_ms)
    known, columns = {*restored.records}, audit.c.keys()[1:]
    if later := [dict(zip(columns, row, strict=True)) for row in replaced.records if row not in known]:
        connection.execute(insert(audit), later)
    connection.execute(delete(secrets).where(secrets.c.purpose.in_([each.value for each in (Purpose.SESSION, *LINKS)])))
    note(connection, "restore", f"Restored the backup of {utc_text(backup_ms)}, which undoes the changes since then")
    if not restored.accounts:
        return []
    # A database that was made anew, or is older than the backup, cannot tell what has been taken away.
    if not (restored.changes and restored.changes <= replaced.changes):
        return [
            "People sign in again. Passwords, roles, tokens and displays are those of the backup: "
            "revoke again what was revoked after it."
        ]
    notes = ["People sign in again, with their newest passwords. Accounts and roles given after the backup are gone."]
    if ended := _withhold(connection, restored, replaced):
        note(connection, "restore", words := f"Not given back, since taken away after the backup: {'; '.join(ended)}")
        notes.append(f"{words}.")
    return notes


def _withhold(connection: Connection, restored: People, replaced: People) -> list[str]:
    """Only the access that both databases give stays."""
    ended = []
    for key, then in sorted(restored.accounts.items()):
        if (now := replaced.accounts.get(key)) is None:
            withdraw_all(connection, then.folded)
            connection.execute(delete(accounts).filter_by(folded=then.folded))
            ended.append(f"the account {then.name}")
            continue
        grants = [each for each in then.grants if each in now.grants]
        change(connection, then, grants=grants, groups=now.groups, password=now.password)
        ended += [f"{each} of {then.name}" for each in then.grants if each not in grants]
    for digest in restored.digests - replaced.digests:
        connection.execute(delete(secrets).filter_by(digest=digest))
    return ended


def _has(connection: Connection, table: Table) -> bool:
    """The database may be of any revision."""
    found = inspect(connection)
    return found.has_table(table.name) and {*table.c.keys()} <= {each["name"] for each in found.get_columns(table.name)}
