"""`/healthz`, `/readyz` and `/metrics`. They give names and counts, and no texts.

They need no login, but for `/metrics` beside the pages, whose port people reach.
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

from fedtwin.live.live_plant import ELSEWHERE, LivePlant, troubled_units
from fedtwin.server import pulse
from fedtwin.store.schema import letters

_STUCK_S: Final = 15.0  # A job that hangs reports nothing.


def with_probes(pages: ASGIApp | None, lives: Sequence[LivePlant], roles: Collection[str]) -> ASGIApp:
    async def alive(_: Request) -> Response:
        return JSONResponse({"alive": True})

    async def ready(_: Request) -> Response:
        waiting = sorted({role for live in lives for role in _waiting_for(live, roles)})
        return JSONResponse({"ready": not waiting, "waiting_for": waiting}, 503 if waiting else 200)

    routes: dict[str, Callable[[Request], object]] = {"/healthz": alive, "/readyz": ready}
    if pages is None:
        routes["/metrics"] = lambda _: metrics(lives)
    probes = Router([Route(path, answer) for path, answer in routes.items()])

    async def application(scope: Scope, receive: Receive, send: Send) -> None:
        await (probes if pages is None or scope.get("path") in routes else pages)(scope, receive, send)

    return application


def metrics(lives: Sequence[LivePlant]) -> Response:
    return Response(generate_latest(REGISTRY) + generate_latest(_Now(lives)), media_type=CONTENT_TYPE_LATEST)


def _waiting_for(live: LivePlant, roles: Collection[str]) -> set[str]:
    """The pages are needed most when something else fails, since they have to say so."""
    turning = {pulse.ROLE, *({"worker"} & {*roles} - live.standing_by)}
    stuck = {job for job in turning if time.monotonic() - live.turned_s.get(job, -math.inf) > _STUCK_S}
    failing = stuck | live.own_problems().keys()
    return failing & {pulse.ROLE} if "web" in roles else failing


@dataclass(frozen=True)
class _Now:
    lives: Sequence[LivePlant]

    def collect(self) -> Iterator[Metric]:
        problems = GaugeMetricFamily("fedtwin_problems", "Banners that the screens show", labels=["plant"])
        failing = GaugeMetricFamily("fedtwin_failing", "1 while this job has a problem", labels=["plant", "job_name"])
        heard = GaugeMetricFamily("fedtwin_last_message_timestamp_seconds", "Its arrival", labels=["plant", "feed"])
        dead = GaugeMetricFamily("fedtwin_dead_letters", "Messages in the dead-letter table", labels=["plant"])
        for live in self.lives:
            name, roles = live.plant.config.name, list(live.problems.copy())
            with suppress(SQLAlchemyError):
                roles += troubled_units(live)
            problems.add_metric([name], len(roles))
            for role in {role.removeprefix(ELSEWHERE) for role in roles}:
                failing.add_metric([name, role], 1)
            for feed, time_ms in live.heard_ms.copy().items():
                heard.add_metric([name, feed], time_ms / 1000)
            with suppress(SQLAlchemyError), live.plant.store.engine.connect() as connection:
                dead.add_metric([name], connection.scalar(select(func.count()).select_from(letters)) or 0)
        yield from (problems, failing, heard, dead)
