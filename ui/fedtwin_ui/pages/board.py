"""What open pages ask for, again and again. Each answer is drawn once, however many browsers show it.

A request waits until there is something new. That is as prompt as a websocket, passes any proxy, and is checked anew
each time.
"""

import asyncio
import zlib
from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache, partial
from time import monotonic
from typing import Annotated, Any, Final, Generic, TypeVar

from fastapi import APIRouter, Header, Query, Response
from plotly.io.json import to_json_plotly
from sqlalchemy import func, select
from sqlalchemy.exc import SQLAlchemyError

from fedtwin.access.acting import DeniedError, actor
from fedtwin.access.roles import Right
from fedtwin.clock import wall_ms
from fedtwin.live.live_plant import LivePlant
from fedtwin.store.schema import states
from fedtwin_twins.events import MINUTE_MS
from fedtwin_ui.access.needs import reads
from fedtwin_ui.pages import forms, frame, screen
from fedtwin_ui.pages.page import Page, Plants, standing_mark

_T = TypeVar("_T")

_MOST_ANSWERS: Final = 256
_LOOK_S: Final = 0.04
_REDRAW_S: Final = 1.2  # The worker writes each second. This is for the clock and the alarms when it does not.


class Shared(Generic[_T]):
    """Work on a thread whose result serves all who ask, until it is too old or its `mark` changes."""

    def __init__(self, work: Callable[[], _T], lasts_s: float) -> None:
        self._work, self._lasts_s = work, lasts_s
        self._task: asyncio.Task[_T] | None = None
        self._mark: Hashable = None
        self._until_s = 0.0

    async def get(self, mark: Hashable = None) -> _T:
        if self._task is None or (self._task.done() and (mark != self._mark or monotonic() > self._until_s)):
            self._task = asyncio.create_task(asyncio.to_thread(self._work))
            self._mark, self._until_s = mark, monotonic() + self._lasts_s
        return await asyncio.shield(self._task)


def router(plants: Plants, pages: Sequence[Page]) -> APIRouter:
    routes, screens = APIRouter(include_in_schema=False), forms.screens_of(plants)
    written = {name: Shared(partial(_written_ms, live), _LOOK_S / 2) for name, live in plants.items()}
    by_url = {page.url: page for page in pages}

    @lru_cache(maxsize=_MOST_ANSWERS)
    def of_page(url: str, plant: str, units: frozenset[str] | None) -> Shared[tuple[str, bytes]]:
        """It is drawn on behalf of whoever asks first, so only those with the same `units` may share it."""
        chosen = {plant: plants[plant]} if plant in plants else plants
        draw = by_url[url].draw if url in by_url else lambda _: {}
        return _answer(lambda: frame.surroundings([*chosen.values()]) | draw(chosen))

    @lru_cache(maxsize=_MOST_ANSWERS)
    def of_unit(label: str, view: str, heat: str) -> Shared[tuple[str, bytes]]:
        return _answer(partial(screen.draw, label, *screens.all[label], view, heat))

    async def current(url: str, plant: str, label: str, view: str, heat: str) -> tuple[str, bytes]:
        if not label:
            return await of_page(url, plant, actor().units).get()
        live, unit = screens.all[label]
        views = screen.views_of(live, unit)
        mark = (await written[live.plant.config.name].get()).get(unit), *live.problems.copy().values()
        return await of_unit(label, view if view in views else views[0], heat.strip()).get(mark)

    @routes.get("/live")
    @reads
    async def live(
        page: str = "",
        plant: str = "",
        screen: str = "",
        view: str = "",
        heat: Annotated[str, Query(alias="other-heat")] = "",
        if_none_match: Annotated[str, Header()] = "",
    ) -> Response:
        if page in by_url and (lack := by_url[page].need.lack(actor())):
            raise DeniedError(lack)
        if screen and screen not in screens.all:  # A page left open may still name a unit of the server's last run.
            screen = next(iter(screens), "")
        if units := [screens.all[screen][1]] if screen else []:
            actor().require(units)
        rights = " ".join(right for right in Right if actor().using(right).reaches(units))
        headers = {"X-Standing": standing_mark(), "X-Rights": rights, "Cache-Control": "no-store"}
        if ends_ms := actor().ends_ms:
            headers["X-Minutes-Left"] = str((ends_ms - wall_ms()) // MINUTE_MS + 1)
        until_s = monotonic() + 2 * _REDRAW_S
        while (answer := await current(page, plant, screen, view, heat))[0] == if_none_match:
            if monotonic() > until_s:
                return Response(status_code=304, headers=headers)
            await asyncio.sleep(_LOOK_S - monotonic() % _LOOK_S)  # All wake together, and share one fresh look.
        tag, body = answer
        return Response(body, headers=headers | {"ETag": tag}, media_type="application/json")

    return routes


def _answer(draw: Callable[[], dict[str, Any]]) -> Shared[tuple[str, bytes]]:
    def tagged() -> tuple[str, bytes]:
        body = to_json_plotly(draw()).encode()
        return f'"{zlib.crc32(body)}"', body

    return Shared(tagged, _REDRAW_S)


def _written_ms(live: LivePlant) -> dict[str, int]:
    query = select(states.c.unit, func.max(states.c.written_ms)).group_by(states.c.unit)
    try:
        with live.plant.store.engine.connect() as connection:
            return dict(connection.execute(query).all())
    except SQLAlchemyError:
        return {}  # Drawing meets the same error, and shows it.
