"""The processes of a plant tell each other, through the database, that they are alive and what is wrong."""

import os
import socket
import time
import uuid
from collections.abc import Mapping
from contextlib import suppress
from threading import Event
from typing import Any, Final

from sqlalchemy import delete, insert, select
from sqlalchemy.exc import SQLAlchemyError

from fedtwin.clock import wall_ms
from fedtwin.live.live_plant import ELSEWHERE, LivePlant
from fedtwin.store.schema import processes
from fedtwin_twins.events import HOUR_MS

ROLE: Final = "database"
_BEAT_S: Final = 1.0
_DEAD_MS: Final = 5000


class Pulse:
    def __init__(self, live: LivePlant, own: list[str], needed: list[str], silence_s: Mapping[str, float]) -> None:
        """`own` names the jobs of this process, `needed` those that some process must have."""
        self.live, self._own, self._needed, self._silence_s = live, own, needed, silence_s
        self._name = f"{socket.gethostname()}:{os.getpid()}:{uuid.uuid4().hex[:6]}"
        self._heard: dict[str, dict[str, str]] = {}
        self._heard_ms = dict.fromkeys(silence_s, live.opened_ms)

    def run(self, stop: Event) -> None:
        while True:
            self.beat()
            if stop.wait(_BEAT_S):
                break
        with suppress(SQLAlchemyError), self.live.plant.store.engine.begin() as connection:
            connection.execute(delete(processes).filter_by(name=self._name))

    def beat(self) -> None:
        live = self.live
        own = {role: text for role, text in live.own_problems().items() if role != ROLE}
        body = {"jobs": self._own, "problems": own, "heard": live.heard.copy(), "heard_ms": live.heard_ms.copy()}
        # The row is this process's alone, so it does not take its turn among the writers of the log.
        with live.plant.store.engine.begin() as connection:
            if self._own:
                gone = (processes.c.name == self._name) | (processes.c.written_ms < wall_ms() - HOUR_MS)
                connection.execute(delete(processes).where(gone))
                connection.execute(insert(processes), {"name": self._name, "written_ms": wall_ms(), "body": body})
            alive = processes.c.name != self._name, processes.c.written_ms > wall_ms() - _DEAD_MS
            others = {row.name: row.body for row in connection.execute(select(processes).where(*alive))}
        for name, other in others.items():
            live.heard.update(other["heard"].items() - self._heard.get(name, {}).items())
        self._heard = {name: other["heard"] for name, other in others.items()}
        self._pass_on(self._trouble(body, list(others.values())))
        live.report(ROLE, None)
        live.turned_s[ROLE] = time.monotonic()

    def _trouble(self, own: dict[str, Any], others: list[dict[str, Any]]) -> dict[str, str]:
        found = {role: text for other in others for role, text in other["problems"].items()}
        found = {role: text for role, text in found.items() if role not in own["problems"]}
        for job in self._needed:
            if not any(job in each["jobs"] for each in (own, *others)):
                found[job] = f"No {job} is running, or it cannot write to the database."
        for job, limit_s in self._silence_s.items():
            self._heard_ms[job] = max(self._heard_ms[job], *(each["heard_ms"].get(job, 0) for each in (own, *others)))
            if wall_ms() - self._heard_ms[job] > 1000 * limit_s and job not in own["problems"]:
                found.setdefault(job, f"The feed is silent: the {job} has had no message for over {limit_s:g} s.")
        return found

    def _pass_on(self, trouble: dict[str, str]) -> None:
        known = {key.removeprefix(ELSEWHERE) for key in self.live.problems.copy() if key.startswith(ELSEWHERE)}
        for role in known | trouble.keys():
            self.live.report(ELSEWHERE + role, trouble.get(role))
