"""The HTTP endpoints for monitoring: `/healthz` (alive), `/readyz` (working) and `/metrics` (for Prometheus).

They give only names and counts, never the text of a problem, and need no login. The exception is `/metrics` in a
process that also serves the pages: people can reach that port, so the API serves it there, behind the login.
"""

import math
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Final

from prometheus_client import CONTENT_TYPE_LATEST, REGISTRY, Metric, generate_latest
from prometheus_client.core import GaugeMetricFamily
from sqlalchemy import func, select
from sqlalchemy.exc import SQLAlchemyError
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route, Router
from starlette.types import ASGIApp, Receive, Scope, Send

from fedtwin.live.live_plant import OTHER_PROCESS_PREFIX, LivePlant, jobs_behind_unit_banners
from fedtwin.server import heartbeat
from fedtwin.store.dead_letter_cap import read_dropped
from fedtwin.store.schema import letters

_STUCK_S: Final = 15.0  # A job that hangs reports no problem, so this long without a loop counts as one.


def with_health_endpoints(pages: ASGIApp | None, lives: Sequence[LivePlant], roles: Collection[str]) -> ASGIApp:
    """Return a web application that answers the monitoring endpoints, and passes other requests on to `pages`."""

    async def alive(_: Request) -> Response:
        return JSONResponse({"alive": True})

    async def ready(_: Request) -> Response:
        waiting = sorted({role for live in lives for role in _jobs_not_ready(live, roles)})
        return JSONResponse({"ready": not waiting, "waiting_for": waiting}, 503 if waiting else 200)

    routes: dict[str, Callable[[Request], object]] = {"/healthz": alive, "/readyz": ready}
    if pages is None:
        routes["/metrics"] = lambda _: metrics_response(lives)
    probes = Router([Route(path, answer) for path, answer in routes.items()])

    async def application(scope: Scope, receive: Receive, send: Send) -> None:
        await (probes if pages is None or scope.get("path") in routes else pages)(scope, receive, send)

    return application


def metrics_response(lives: Sequence[LivePlant]) -> Response:
    """Return the response to `/metrics`: the process's counters, and the present status of each plant."""
    return Response(
        generate_latest(REGISTRY) + generate_latest(_StatusCollector(lives)), media_type=CONTENT_TYPE_LATEST
    )


def _jobs_not_ready(live: LivePlant, roles: Collection[str]) -> set[str]:
    """Return the jobs that fail or hang, and so keep this process from being ready.

    A process with the web role needs only its database, since the pages must stay up to tell of other failures.
    """
    looping_jobs = {heartbeat.ROLE, *({"worker"} & {*roles} - live.standing_by)}
    stuck = {job for job in looping_jobs if time.monotonic() - live.last_loop_s.get(job, -math.inf) > _STUCK_S}
    failing = stuck | live.own_problems().keys()
    return failing & {heartbeat.ROLE} if "web" in roles else failing


@dataclass(frozen=True)
class _StatusCollector:
    """A Prometheus collector of the gauges that are worked out anew for each request."""

    lives: Sequence[LivePlant]

    def collect(self) -> Iterator[Metric]:
        """Yield the gauges of problems, failing jobs, the last messages' times and dead letters."""
        problems = GaugeMetricFamily("fedtwin_problems", "Banners that the screens show", labels=["plant"])
        failing = GaugeMetricFamily("fedtwin_failing", "1 while this job has a problem", labels=["plant", "job_name"])
        last_message = GaugeMetricFamily(
            "fedtwin_last_message_timestamp_seconds", "Its arrival", labels=["plant", "feed"]
        )
        dead_letters = GaugeMetricFamily("fedtwin_dead_letters", "Messages in the dead-letter table", labels=["plant"])
        dropped = GaugeMetricFamily("fedtwin_dropped_dead_letters", "Dropped for lack of room", labels=["plant"])
        for live in self.lives:
            name, roles = live.plant.config.name, list(live.problems.copy())
            with suppress(SQLAlchemyError):
                roles += jobs_behind_unit_banners(live)
            problems.add_metric([name], len(roles))
            for role in {role.removeprefix(OTHER_PROCESS_PREFIX) for role in roles}:
                failing.add_metric([name, role], 1)
            for feed, time_ms in live.last_message_ms.copy().items():
                last_message.add_metric([name, feed], time_ms / 1000)
            with suppress(SQLAlchemyError), live.plant.store.engine.connect() as connection:
                dead_letters.add_metric([name], connection.scalar(select(func.count()).select_from(letters)) or 0)
                dropped.add_metric([name], sum(each.messages for each in read_dropped(connection)))
        yield from (problems, failing, last_message, dead_letters, dropped)
