"""Sign people and displays in and out, and find the account behind a request.

There are three ways to sign in: with a password, with a one-time link, or through a single sign-on *provider*. Each
takes the secrets that the browser `held` before, which it replaces, and returns the new ones for its cookies.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import count
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, select

from fedtwin.access import passwords
from fedtwin.access.accounts import Kind, change, create, end_first_links, find, grants_of, group_grants
from fedtwin.access.acting import Actor, acting, actor
from fedtwin.access.secrets import LINKS, Purpose, holder, issue, withdraw, withdraw_all
from fedtwin.access.trail import Action, note
from fedtwin.clock import wall_ms
from fedtwin.plant import Plant
from fedtwin.store.access import accounts
from fedtwin.store.database import transaction
from fedtwin_twins.errors import InputError

Secrets = dict[Purpose, str]  # the secrets that a browser has in its cookies, or a program in its header


class Invitation(NamedTuple):
    """The account of a one-time link that has been opened, but whose form has not been sent yet."""

    name: str
    kind: str


def identify(plant: Plant, presented: Sequence[tuple[Purpose, str]]) -> Actor | None:
    """Return the actor for the first valid one of the secrets that a request presents, or None."""
    with plant.store.engine.connect() as connection:
        for purpose, secret in presented:
            if row := holder(connection, secret, purpose):
                ends_ms = row.expires_ms if purpose == Purpose.SESSION else None
                return Actor(row.name, row.kind, grants_of(plant, row), ends_ms=ends_ms)
    return None


def by_password(plant: Plant, name: str, password: str, held: Secrets) -> Secrets:
    """Sign a person in with their name and password, and return the browser's new secrets."""
    with plant.store.engine.connect() as connection:
        voucher = holder(connection, held.get(Purpose.BROWSER, ""), Purpose.BROWSER)
    with passwords.proven(plant, name, password, voucher.folded if voucher else "") as (connection, account):
        return _open_session(plant, connection, account, "with a password", held)


def by_link(plant: Plant, secret: str, password: str | None, held: Secrets) -> Secrets | Invitation:
    """Sign in with a one-time link, and return the browser's new secrets.

    An invitation is used up only once it is answered: by a person with their new password, and by a display with "".
    While `password` is None, the `Invitation` is returned instead, so that its form can be shown.
    """
    with plant.store.engine.connect() as connection:
        account = _account_of_link(connection, secret)
    password_hash = None
    if account.purpose == Purpose.INVITATION:
        if password is None:
            return Invitation(account.name, account.kind)
        password_hash = passwords.hashed(account.name, password) if account.kind == Kind.PERSON else None
    with transaction(plant.store.engine, write=True) as connection:
        account = _account_of_link(connection, secret)
        if account.purpose == Purpose.INVITATION:
            withdraw_all(connection, account.folded, [Purpose.SESSION, Purpose.DISPLAY, *LINKS])
        withdraw(connection, secret)
        if password_hash:
            change(connection, account, password=password_hash)
            _log_action_as(connection, account, "password", "Chose a password")
        return _open_session(plant, connection, account, "with a one-time link", held)


def by_provider(plant: Plant, subject: str, name: str, groups: Collection[str], held: Secrets) -> Secrets:
    """Sign in a person whom the provider has identified, and return the browser's new secrets.

    The account is created at the first sign-in, and its groups are updated at each. It is found by `subject` alone,
    which is the provider's id of the person, because at many providers people can choose their own name.
    """
    oidc, account_query = plant.config.access.oidc, select(accounts).filter_by(subject=subject)
    all_groups = ", ".join(groups) or "none"
    groups = sorted({group for group in groups if oidc and group in oidc.roles})
    how = "through the provider"
    if not groups:
        how += f", with no group that has a role. It named: {all_groups:.1000}"
    with transaction(plant.store.engine, write=True) as connection:
        if not connection.execute(account_query).first():
            names = (name if number == 1 else f"{name} ({number})" for number in count(1))
            name = next(each for each in names if not find(connection, each))
            with acting(replace(actor(), name=name)):
                create(connection, name, Kind.SSO, [], subject)
        if (account := connection.execute(account_query).one()).groups != groups:
            change(connection, account, groups=groups)
            roles = ", ".join(group_grants(plant.config, groups)) or "no role"
            _log_action_as(connection, account, "role", f"The provider's groups now give {account.name} {roles}")
        return _open_session(plant, connection, connection.execute(account_query).one(), how, held)


def change_password(plant: Plant, old: str, new: str) -> Secrets:
    """Change the actor's own password, end all their sessions and links, and return the secret of a new session."""
    name = actor().name
    passwords.check(name, new)
    with passwords.proven(plant, name, old, f"own:{name}", new) as (connection, account):
        withdraw_all(connection, account.folded, [Purpose.SESSION, *LINKS])
        note(connection, "password", "Changed their password")
        return {Purpose.SESSION: issue(connection, account.folded, Purpose.SESSION)}


def sign_out(plant: Plant, secret: str) -> None:
    """End the person's session that has this secret, if there is one."""
    with plant.store.engine.connect() as connection:
        account = holder(connection, secret, Purpose.SESSION)
    if account:
        with transaction(plant.store.engine, write=True) as connection:
            withdraw(connection, secret)
            _log_action_as(connection, account, "sign-out", "Signed out")


def _account_of_link(connection: Connection, secret: str) -> Row[Any]:
    """Return the account of a one-time link, or raise `InputError` if the link is not valid."""
    if not (account := holder(connection, secret, *LINKS)):
        raise InputError(
            "this link has been used or withdrawn, or is over a day old: ask an administrator for a new one"
        )
    return account


def _open_session(plant: Plant, connection: Connection, account: Row[Any], how: str, held: Secrets) -> Secrets:
    """Start a session for the account, record the sign-in, and return the browser's new secrets.

    When a person signs in on a display, the display's own session stays, so that the screen goes on after they leave.
    """
    purposes = Purpose.DISPLAY if account.kind == Kind.DISPLAY else Purpose.SESSION, Purpose.BROWSER
    for purpose in held.keys() & {Purpose.SESSION, *purposes}:
        withdraw(connection, held[purpose])
    change(connection, account, signed_in_ms=wall_ms())
    end_first_links(plant, connection, account)
    _log_action_as(connection, account, "sign-in", f"Signed in {how}")
    return {purpose: issue(connection, account.folded, purpose) for purpose in purposes}


def _log_action_as(connection: Connection, account: Row[Any], action: Action, words: str) -> None:
    """Write to the audit log in the name of this account, which is not the actor while it signs in or out."""
    with acting(replace(actor(), name=account.name)):
        note(connection, action, words)
