"""The roles that an account can have, and the rights that each role gives.

A *grant* is a role for the whole plant, such as `viewer`, or for one unit, such as `operator:LF1`.
"""

from collections.abc import Collection
from enum import StrEnum
from typing import Final

from fedtwin_connectors.event_names import in_known_spelling
from fedtwin_twins.errors import InputError


class Right(StrEnum):
    """What a page, a control or an API route can require of an account."""

    READ = "read"
    OPERATE = "operate"
    DEVELOP = "develop"
    ADMINISTER = "administer"


VIEWER, ADMINISTRATOR = "viewer", "administrator"
ROLES: Final = {
    VIEWER: {Right.READ},
    "operator": {Right.READ, Right.OPERATE},
    "developer": {Right.READ, Right.DEVELOP},
    ADMINISTRATOR: set(Right),
}


def parse_grant(text: str, units: Collection[str]) -> str:
    """Check a grant as someone typed it, and return it in lower case with its unit spelt as in `plant.toml`."""
    role, colon, unit = (part.strip() for part in text.partition(":"))
    if role.lower() not in ROLES:
        raise InputError(f"{role!r} is not a role; they are: {', '.join(ROLES)}. One for a unit is like operator:LF1")
    if colon and (unit := in_known_spelling([unit], units)[0]) not in units:
        raise InputError(f"plant.toml has no unit {unit!r}; it has: {', '.join(units)}")
    return f"{role.lower()}{colon}{unit}"


def units_with_right(grants: Collection[str], right: Right) -> frozenset[str] | None:
    """Return the units on which these grants give the right.

    None stands for the whole plant, including any unit that is added later.
    """
    split_grants = (grant.partition(":") for grant in grants)
    units = frozenset(unit for role, _, unit in split_grants if right in ROLES[role])
    return None if "" in units else units
