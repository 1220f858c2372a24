"""The accounts of people, displays and tokens, and their roles."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Final

from sqlalchemy import Connection, Row, delete, insert, select, update

from fedtwin import typed
from fedtwin.access.acting import actor
from fedtwin.access.roles import ADMINISTRATOR, VIEWER, read_grant
from fedtwin.access.secrets import DAY_MS, LINKS, NEVER_MS, Purpose, issue, withdraw_all
from fedtwin.access.trail import note
from fedtwin.clock import utc_text, wall_ms
from fedtwin.config import PlantConfig
from fedtwin.plant import Plant
from fedtwin.store.access import accounts, secrets
from fedtwin.store.database import transaction
from fedtwin_connectors.names import fold
from fedtwin_twins.errors import InputError

FIRST: Final = "admin"
_MOST_DAYS: Final = 3650


class Kind(StrEnum):
    PERSON = "person"
    SSO = "single sign-on"
    DISPLAY = "display"
    TOKEN = "token"


@dataclass(frozen=True)
class AccountEntry:
    name: str
    kind: str
    roles: list[str]
    group_roles: list[str]  # from the provider's groups, as of the last sign-in
    created: str
    signed_in: str | None
    expires: str | None  # of a token


def listed(plant: Plant) -> list[AccountEntry]:
    ends = select(secrets.c.account, secrets.c.expires_ms).filter_by(purpose=Purpose.TOKEN.value)
    with transaction(plant.store.engine, write=False) as connection:
        rows = connection.execute(select(accounts).order_by(accounts.c.kind, accounts.c.folded)).all()
        expires = {account: utc_text(ms) for account, ms in connection.execute(ends) if ms != NEVER_MS}
    return [
        AccountEntry(
            row.name, row.kind, row.grants, group_grants(plant.config, row.groups), utc_text(row.created_ms),
            row.signed_in_ms and utc_text(row.signed_in_ms), expires.get(row.folded),
        )
        for row in rows
    ]  # fmt: skip


def group_grants(config: PlantConfig, groups: Collection[str]) -> list[str]:
    roles = config.access.oidc.roles if config.access.oidc else {}
    try:
        return sorted({read_grant(text, config.units) for group in groups for text in roles.get(group, ())})
    except InputError as error:
        raise InputError(f"access.oidc.roles: {error}") from None


def grants_of(plant: Plant, account: Row[Any]) -> tuple[str, ...]:
    return tuple(sorted({*account.grants, *group_grants(plant.config, account.groups)}))


def add(plant: Plant, name: str, kind: Kind, roles: Sequence[str], days: int | None = None) -> str:
    """Returns the token, or else the secret of the one-time link."""
    name, grants = typed.name(name, "a name"), _grants(plant, kind, roles)
    if ":" in fold(name):
        raise InputError("a name cannot hold a colon")  # That marks the operating system's users in the audit log.
    if days is not None and not 1 <= days <= _MOST_DAYS:
        raise InputError(f"a token lasts from 1 to {_MOST_DAYS} days")
    with transaction(plant.store.engine, write=True) as connection:
        if taken := find(connection, name):
            raise InputError(f"the name {taken.name} is taken, by a {taken.kind} account")
        create(connection, name, kind, grants)
        purpose = Purpose.TOKEN if kind == Kind.TOKEN else Purpose.INVITATION
        return issue(connection, fold(name), purpose, days and days * DAY_MS)


def create(connection: Connection, name: str, kind: Kind, grants: list[str], subject: str | None = None) -> None:
    row = {"folded": fold(name), "name": name, "kind": kind.value, "grants": grants, "groups": [], "subject": subject}
    connection.execute(insert(accounts), row | {"created_ms": wall_ms()})
    note(connection, "account", f"Added the {kind} account {name}" + f", for {subject}" * bool(subject))
    if grants:
        note(connection, "role", f"Granted {', '.join(grants)} to {name}")


def find(connection: Connection, name: str) -> Row[Any] | None:
    return connection.execute(select(accounts).filter_by(folded=fold(name))).first() if name.isprintable() else None


def change(connection: Connection, account: Row[Any], **values: Any) -> None:
    connection.execute(update(accounts).filter_by(folded=account.folded).values(values))


def grant(plant: Plant, name: str, roles: Sequence[str]) -> None:
    with transaction(plant.store.engine, write=True) as connection:
        account = _named(connection, name)
        if new := [each for each in _grants(plant, account.kind, roles) if each not in account.grants]:
            change(connection, account, grants=sorted([*account.grants, *new]))
            note(connection, "role", f"Granted {', '.join(new)} to {account.name}")


def revoke(plant: Plant, name: str, roles: Sequence[str]) -> None:
    with transaction(plant.store.engine, write=True) as connection:
        account = _named(connection, name)
        units = {*plant.config.units, *(each.partition(":")[2] for each in account.grants)} - {""}  # Some may be gone.
        gone = sorted({read_grant(text, units) for text in roles})
        if not gone or not {*gone} <= {*account.grants}:
            theirs = " A group's roles are taken away at the provider" * bool(account.groups)
            raise InputError(f"{account.name} has been granted: {', '.join(account.grants) or 'nothing'}.{theirs}")
        if ADMINISTRATOR in gone:
            _not_oneself(account)
        change(connection, account, grants=[each for each in account.grants if each not in gone])
        note(connection, "role", f"Revoked {', '.join(gone)} from {account.name}")


def remove(plant: Plant, name: str, kinds: Collection[Kind] = tuple(Kind)) -> None:
    with transaction(plant.store.engine, write=True) as connection:
        _not_oneself(account := _named(connection, name, kinds))
        withdraw_all(connection, account.folded)
        connection.execute(delete(accounts).filter_by(folded=account.folded))
        note(connection, "account", f"Removed the {account.kind} account {account.name}")


def sign_out_everywhere(plant: Plant, name: str) -> None:
    with transaction(plant.store.engine, write=True) as connection:
        account = _named(connection, name, {*Kind} - {Kind.TOKEN})
        withdraw_all(connection, account.folded, [Purpose.SESSION, Purpose.DISPLAY, *LINKS])
        note(connection, "sign-out", f"Signed {account.name} out everywhere")


def new_link(plant: Plant, name: str) -> str:
    """Its secret. Earlier links end now, and the password and the sessions when this one is used."""
    with transaction(plant.store.engine, write=True) as connection:
        account = _named(connection, name, [Kind.PERSON, Kind.DISPLAY])
        withdraw_all(connection, account.folded, LINKS)
        return _link(connection, account.name, Purpose.INVITATION)


def first_link(plant: Plant, purpose: Purpose = Purpose.INVITATION) -> str | None:
    """The secret of a link for `admin`, as long as the plant has no administrator who could get in without it."""
    with plant.store.engine.connect() as connection:
        if not _unclaimed(plant, connection):  # An ordinary start must not wait for an import to finish writing.
            return None
    with transaction(plant.store.engine, write=True) as connection:
        if not _unclaimed(plant, connection):
            return None
        if not find(connection, FIRST):
            create(connection, FIRST, Kind.PERSON, [ADMINISTRATOR])
        return _link(connection, FIRST, purpose)


def end_first_links(plant: Plant, connection: Connection, account: Row[Any]) -> None:
    """They lie in the server's output, and nobody needs them once another administrator has signed in."""
    first = find(connection, FIRST)
    if first and first.password is None and account.folded != FIRST and ADMINISTRATOR in grants_of(plant, account):
        withdraw_all(connection, FIRST, LINKS)


def link_url(site: str, secret: str) -> str:
    """A browser sends no fragment, so no proxy's log has the secret, and no preview uses it up."""
    return f"{site.rstrip('/')}/link#{secret}"


def _unclaimed(plant: Plant, connection: Connection) -> bool:
    people = connection.execute(select(accounts).where(accounts.c.kind != Kind.TOKEN.value))
    administrators = [row for row in people if ADMINISTRATOR in grants_of(plant, row)]
    if not administrators:
        return not find(connection, FIRST)
    return all((row.folded, row.kind, row.password) == (FIRST, Kind.PERSON, None) for row in administrators)


def _link(connection: Connection, name: str, purpose: Purpose) -> str:
    note(connection, "link", f"Made a one-time link for {name}")
    return issue(connection, fold(name), purpose)


def _grants(plant: Plant, kind: str, roles: Sequence[str]) -> list[str]:
    if not (grants := sorted({read_grant(text, plant.config.units) for text in roles})):
        raise InputError("name a role, such as viewer or operator:LF1")
    if kind == Kind.DISPLAY and any(each.partition(":")[0] != VIEWER for each in grants):
        raise InputError("a display stays signed in, so it can only be a viewer")
    return grants


def _named(connection: Connection, name: str, kinds: Collection[Kind] = tuple(Kind)) -> Row[Any]:
    if not (account := find(connection, name)):
        raise InputError(f"there is no account {name!r}")
    if account.kind not in kinds:
        raise InputError(f"that cannot be done to {account.name}, which is a {account.kind} account")
    return account


def _not_oneself(account: Row[Any]) -> None:
    if account.name == actor().name:
        raise InputError("that would lock you out: ask another administrator")
