"""Find the standing settings that held at some time, at a cost that does not depend on the length of the history.

A standing setting has no heat number and holds for all later heats, as a price or a bin's stock does. A stock may be
reported each minute for years. So the query steps from one name to the next along the index `events_standing`, and
looks up only the newest values of each.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any, Final

from sqlalchemy import ColumnElement, Connection, ScalarSelect, Select, bindparam, or_, select, tuple_

from fedtwin.store.schema import IS_STANDING_SETTING, events
from fedtwin_twins.heats import STANDING_MARKS

# One value of each name would not do, since the newest may have been replaced, or received late.
_VALUES_PER_NAME: Final = 8


def standing_positions(connection: Connection, unit: str, before_ms: int) -> Sequence[int]:
    """Return the positions in the log of the last few values of each standing setting before this time."""
    rows = connection.execute(_positions_query(), {"unit": unit, "before_ms": before_ms})
    return [position for row in rows for position in row if position is not None]


@cache  # Building a statement takes longer than running it.
def _positions_query() -> Select[Any]:
    """Return a query with a row for each name, and a column for the position of each of its last values."""
    of_unit = IS_STANDING_SETTING, events.c.unit == bindparam("unit")

    def first_name(*conditions: ColumnElement[bool]) -> ScalarSelect[Any]:
        return select(events.c.name).where(*of_unit, *conditions).order_by(events.c.name).limit(1).scalar_subquery()

    names = select(first_name().label("name")).cte("names", recursive=True)
    following = first_name(events.c.name > names.c.name).correlate(names)
    names = names.union_all(select(following).select_from(names).where(names.c.name.is_not(None)))

    # Comparing name and time as a pair leaves `events_standing` as the only index that gives this order.
    # The database might otherwise go back through all events without a heat number, in search of a rare name.
    name_and_time = tuple_(events.c.name, events.c.time_ms)
    earlier = events.c.name >= names.c.name, name_and_time < tuple_(names.c.name, bindparam("before_ms"))
    newest_first = select(events.c.position).where(*of_unit, *earlier)
    newest_first = newest_first.order_by(events.c.name.desc(), events.c.time_ms.desc()).correlate(names)
    positions = [newest_first.offset(age).limit(1).scalar_subquery() for age in range(_VALUES_PER_NAME)]
    return select(*positions).select_from(names).where(or_(*map(names.c.name.contains, STANDING_MARKS)))
