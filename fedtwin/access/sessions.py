"""Signing in, by password, link or the provider's word, and finding out whose secret a request bears."""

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

Secrets = dict[Purpose, str]  # what a browser or a program holds


class Invitation(NamedTuple):
    name: str
    kind: str


def identify(plant: Plant, borne: Sequence[tuple[Purpose, str]]) -> Actor | None:
    """By the first of these secrets that holds."""
    with plant.store.engine.connect() as connection:
        for purpose, secret in borne:
            if row := holder(connection, secret, purpose):
                ends_ms = row.expires_ms if purpose == Purpose.SESSION else None
                return Actor(row.name, row.kind, grants_of(plant, row), ends_ms=ends_ms)
    return None


def by_password(plant: Plant, name: str, password: str, held: Secrets) -> Secrets:
    with plant.store.engine.connect() as connection:
        voucher = holder(connection, held.get(Purpose.BROWSER, ""), Purpose.BROWSER)
    with passwords.proven(plant, name, password, voucher.folded if voucher else "") as (connection, account):
        return _open(plant, connection, account, "with a password", held)


def by_link(plant: Plant, secret: str, password: str | None, held: Secrets) -> Secrets | Invitation:
    """An invitation is used up only once it is answered: by a person with a password, and by a display with ""."""
    with plant.store.engine.connect() as connection:
        account = _invited(connection, secret)
    hashed = None
    if account.purpose == Purpose.INVITATION:
        if password is None:
            return Invitation(account.name, account.kind)
        hashed = passwords.hashed(account.name, password) if account.kind == Kind.PERSON else None
    with transaction(plant.store.engine, write=True) as connection:
        account = _invited(connection, secret)
        if account.purpose == Purpose.INVITATION:
            withdraw_all(connection, account.folded, [Purpose.SESSION, Purpose.DISPLAY, *LINKS])
        withdraw(connection, secret)
        if hashed:
            change(connection, account, password=hashed)
            _note_as(connection, account, "password", "Chose a password")
        return _open(plant, connection, account, "with a one-time link", held)


def by_provider(plant: Plant, subject: str, name: str, groups: Collection[str], held: Secrets) -> Secrets:
    """The account is found by `subject` alone: at many providers, people can choose their own name."""
    oidc, theirs = plant.config.access.oidc, select(accounts).filter_by(subject=subject)
    named, groups = ", ".join(groups) or "none", sorted({group for group in groups if oidc and group in oidc.roles})
    how = "through the provider" + f", with no group that has a role. It named: {named:.1000}" * (not groups)
    with transaction(plant.store.engine, write=True) as connection:
        if not connection.execute(theirs).first():
            names = (name if number == 1 else f"{name} ({number})" for number in count(1))
            name = next(each for each in names if not find(connection, each))
            with acting(replace(actor(), name=name)):
                create(connection, name, Kind.SSO, [], subject)
        if (account := connection.execute(theirs).one()).groups != groups:
            change(connection, account, groups=groups)
            roles = ", ".join(group_grants(plant.config, groups)) or "no role"
            _note_as(connection, account, "role", f"The provider's groups now give {account.name} {roles}")
        return _open(plant, connection, connection.execute(theirs).one(), how, held)


def change_password(plant: Plant, old: str, new: str) -> Secrets:
    """The actor's own. All their other sessions end."""
    name = actor().name
    passwords.check(name, new)
    with passwords.proven(plant, name, old, f"own:{name}", new) as (connection, account):
        withdraw_all(connection, account.folded, [Purpose.SESSION, *LINKS])
        note(connection, "password", "Changed their password")
        return {Purpose.SESSION: issue(connection, account.folded, Purpose.SESSION)}


def sign_out(plant: Plant, secret: str) -> None:
    with plant.store.engine.connect() as connection:
        account = holder(connection, secret, Purpose.SESSION)
    if account:
        with transaction(plant.store.engine, write=True) as connection:
            withdraw(connection, secret)
            _note_as(connection, account, "sign-out", "Signed out")


def _invited(connection: Connection, secret: str) -> Row[Any]:
    if not (account := holder(connection, secret, *LINKS)):
        raise InputError(
            "this link has been used or withdrawn, or is over a day old: ask an administrator for a new one"
        )
    return account


def _open(plant: Plant, connection: Connection, account: Row[Any], how: str, held: Secrets) -> Secrets:
    """A display's session stays beneath a person's, so that the screen goes on when they sign out."""
    purposes = Purpose.DISPLAY if account.kind == Kind.DISPLAY else Purpose.SESSION, Purpose.BROWSER
    for purpose in held.keys() & {Purpose.SESSION, *purposes}:
        withdraw(connection, held[purpose])
    change(connection, account, signed_in_ms=wall_ms())
    end_first_links(plant, connection, account)
    _note_as(connection, account, "sign-in", f"Signed in {how}")
    return {purpose: issue(connection, account.folded, purpose) for purpose in purposes}


def _note_as(connection: Connection, account: Row[Any], action: Action, words: str) -> None:
    with acting(replace(actor(), name=account.name)):
        note(connection, action, words)
