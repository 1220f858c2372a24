"""A plant that is being served, and the state of its units as the worker writes it and the pages read it."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from threading import Event
from typing import Any, Final, Literal

from sqlalchemy import delete, insert, select
from sqlalchemy.exc import OperationalError, SQLAlchemyError

from fedtwin.clock import wall_ms
from fedtwin.plant import Plant
from fedtwin.store import schema
from fedtwin.store.database import first_line
from fedtwin_connectors import kafka, mqtt

HeldBack = Callable[[str], bool]  # whether the twin of this name must not be run yet

WORKER_ROLE: Final = "worker"
ELSEWHERE: Final = "elsewhere: "  # before the role, in `problems`, where the problem is not this process's
_ROUTINE: Final = (kafka.CONNECTING, mqtt.CONNECTING)
_STALE_MS: Final = 7000
_log: Final = logging.getLogger(__name__)


@dataclass(frozen=True)
class LivePlant:
    plant: Plant
    source: str = "No live feed"
    clock: Callable[[], int] = wall_ms
    opened_ms: int = field(default_factory=wall_ms)
    # By role. Kept in memory, since the problem may be the database.
    problems: dict[str, str] = field(default_factory=dict)
    # By unit, the heat of the newest message. A heat that is sent again changes nothing in the store, yet has arrived.
    heard: dict[str, str] = field(default_factory=dict)
    working: Event = field(default_factory=Event)  # set once the worker has been round all units
    heard_ms: dict[str, int] = field(default_factory=dict)  # by ingester, when it last had a message
    turned_s: dict[str, float] = field(default_factory=dict)  # by job, the monotonic time of its last round
    standing_by: set[str] = field(default_factory=set)  # the jobs that another process has

    def report(self, role: str, problem: str | None, cause: Exception | None = None) -> bool:
        """Note and log what is wrong with a role, or that nothing is. Returns whether that is news."""
        problem, before = problem and first_line(problem), self.problems.get(role)
        if problem == before:
            return False
        fields = {"plant": self.plant.config.name, "role": role.removeprefix(ELSEWHERE)}
        if problem is None:
            self.problems.pop(role, None)
            if before not in _ROUTINE:
                _log.info("Over: %s", before, extra=fields)
        else:
            self.problems[role] = problem
            if problem not in _ROUTINE:
                trace = None if isinstance(cause, OperationalError) else cause  # An outage is no fault of the code.
                _log.warning("%s", problem, exc_info=trace, extra=fields)
        return True

    def own_problems(self) -> dict[str, str]:
        return {role: problem for role, problem in self.problems.copy().items() if not role.startswith(ELSEWHERE)}


@dataclass(frozen=True)
class UnitState:
    """The heat on a unit's screen. Unless it is running, all is as of its last event, and not to be acted on."""

    status: Literal["empty", "running", "ended", "silent"] = "empty"
    heat: str = ""
    grade: str = ""
    start_ms: int = 0
    as_of_ms: int = 0
    model: str = ""
    origin: str = ""
    advice: dict[str, Any] | None = None  # None if the twin failed
    course: dict[str, Any] | None = None
    warning: str = ""
    silence: str = ""  # if the heat's events have stopped coming
    fault: str = ""  # if the twin cannot be run at all, as with a damaged model


def publish(plant: Plant, unit: str, twin: str, state: UnitState) -> None:
    """Replace the unit's state, and add to the record of advice if the operator now sees something else."""
    states, advice, now_ms = schema.states, schema.advice, wall_ms()
    # Only the worker writes these tables, so on PostgreSQL it need not wait for an import.
    with plant.store.engine.begin() as connection:
        connection.execute(delete(states).filter_by(unit=unit, twin=twin))
        connection.execute(insert(states), {"unit": unit, "twin": twin, "written_ms": now_ms, "body": vars(state)})
        if state.status != "running" or state.advice is None:
            return
        key = {"unit": unit, "heat": state.heat, "twin": twin}
        newest = select(advice.c.model, advice.c.body).filter_by(**key).order_by(advice.c.id.desc()).limit(1)
        if connection.execute(newest).first() != (state.model, state.advice):
            shown = {"as_of_ms": state.as_of_ms, "shown_ms": now_ms, "model": state.model, "body": state.advice}
            connection.execute(insert(advice), key | shown)


def troubled_units(live: LivePlant) -> set[str]:
    """The jobs that are to blame for banners which only one unit's screen shows."""
    states, found = schema.states, set()
    query = select(states.c.written_ms, *(states.c.body[key].as_string() for key in ("silence", "fault")))
    with live.plant.store.engine.connect() as connection:
        for written_ms, silence, fault in connection.execute(query.where(states.c.written_ms >= live.opened_ms)):
            if wall_ms() - written_ms > _STALE_MS or fault:
                found.add("worker")
            elif silence:
                found.add("feed")
    return found


def look(live: LivePlant, unit: str, twin: str) -> tuple[UnitState | None, list[str]]:
    """The unit's state, if this server has computed one yet, and the reasons not to rely on it."""
    problems, states = list(dict.fromkeys(live.problems.copy().values())), schema.states
    query = select(states).filter_by(unit=unit, twin=twin).where(states.c.written_ms >= live.opened_ms)
    try:
        with live.plant.store.engine.connect() as connection:
            row = connection.execute(query).first()
    except SQLAlchemyError as error:
        return None, [f"The database cannot be read: {first_line(error)}"]  # Every other problem follows from it.
    if row is None:
        return None, problems
    if (age_ms := wall_ms() - row.written_ms) > _STALE_MS:
        problems.append(f"The twin has not been updated for {age_ms // 1000} s.")
    state = UnitState(**row.body)
    return state, problems or [each for each in (state.silence, state.fault) if each]
