"""On whose behalf the present code runs. The web's guard says so for each request.

Anything else is a program that can open the database itself, so it may do everything, under its user's name.
"""

import getpass
import os
import socket
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Final

from fedtwin.access.roles import ADMINISTRATOR, ROLES, Right, units_with
from fedtwin_twins.errors import InputError


class DeniedError(InputError):
    """The actor's roles do not reach that far."""


@dataclass(frozen=True)
class Actor:
    name: str = ""  # empty for nobody
    kind: str = ""  # of the account
    grants: tuple[str, ...] = ()
    source: str = ""  # the network address, or the machine and the command
    right: Right = Right.READ  # what the route or callback at work has stated
    ends_ms: int | None = None  # of a person's session
    remembered: bool = False  # The database fails, so the grants may be out of date.

    def using(self, right: Right) -> "Actor":
        return replace(self, right=right)

    @property
    def suspended(self) -> bool:
        return self.remembered and self.right != Right.READ

    @property
    def units(self) -> frozenset[str] | None:
        """None stands for the whole plant."""
        return units_with(() if self.suspended else self.grants, self.right)

    def reaches(self, units: Collection[str] = ()) -> bool:
        """Every one of these units. If there are none, the whole plant."""
        return (own := self.units) is None or (bool(units) and own.issuperset(units))

    def require(self, units: Collection[str] = ()) -> None:
        if not self.reaches(units):
            raise DeniedError(self.lacking(", ".join(sorted(units)) or "the whole plant"))

    def lacking(self, place: str = "") -> str:
        if self.suspended:
            return "the database fails, so you can only look until it is back"
        role = next(role for role, rights in ROLES.items() if self.right in rights)
        return f"that needs the role {role}{f' for {place}' * bool(place)}, which {self.name} does not have"


_ACTOR: Final[ContextVar[Actor]] = ContextVar("actor")


def actor() -> Actor:
    return _ACTOR.get(None) or _this_program()


def act_as(who: Actor) -> None:
    """Until the `acting` block around it ends."""
    _ACTOR.set(who)


@contextmanager
def acting(who: Actor) -> Iterator[None]:
    before = _ACTOR.set(who)
    try:
        yield
    finally:
        _ACTOR.reset(before)


@cache
def _this_program() -> Actor:
    try:
        user = getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        user = str(os.getuid())
    program, *arguments = sys.argv or [""]
    command = [Path(program).name, *(word for word in arguments[:1] if word.replace("-", "").isalpha())]
    return Actor(f"os:{user}", "program", (ADMINISTRATOR,), f"{socket.gethostname()}: {' '.join(command)}")
