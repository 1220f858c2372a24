"""The worker: it keeps each unit's state and advice up to date."""

import logging
import math
import time
from dataclasses import fields, is_dataclass, replace
from functools import cache, cached_property, partial
from threading import Event
from typing import Any, Final

from sqlalchemy import select

from fedtwin.catalogue import twins_of
from fedtwin.clock import local, wall_ms
from fedtwin.context import with_context
from fedtwin.live import metrics
from fedtwin.live.current_heat import SKEW_MS, Focus, Sighting, refocus
from fedtwin.live.live_plant import WORKER_ROLE, HeldBack, LivePlant, UnitState, publish
from fedtwin.model_versions import PRIORS, Version, in_use
from fedtwin.server.heat_cache import Sightings
from fedtwin.server.silence import Cadence
from fedtwin.store.database import first_line
from fedtwin.store.heats import changed_since
from fedtwin.store.schema import heats, models
from fedtwin_twins.contract import Twin

_POLL_S: Final = 0.025
_IDLE_S: Final = 10.0
_TICK_S: Final = 1.0  # The bath does not wait for messages.
_CANDIDATES: Final = 4  # An import changes thousands of heats, and a screen shows one.
_CANDIDATES_AT_START: Final = 40  # Many of the newest may be only planned.
_AHEAD: Final = "Events arrive with times in the future, and are not shown. Check the sender's clock and time zone."
_AHEAD_SHOWN_MS: Final = 60_000
_ATOMS: Final = {float, int, bool, str, type(None)}
_log: Final = logging.getLogger(__name__)


class Watch:
    """One twin on one unit. It remembers which heat and model are on screen, and builds on no computed state."""

    def __init__(self, live: LivePlant, unit: str, twin: Twin, position: int, shared: Sightings | None = None) -> None:
        self._sightings = shared or Sightings(live.plant.store, unit, twin.longest_gap_ms)
        self.live, self.unit, self.twin = live, unit, twin
        self.labels = live.plant.config.name, unit, twin.name
        self._position = position
        self._focus = Focus()
        self._pinned: tuple[str, Version] | None = None
        self._promoted: set[int] = set()
        self._failed = self._heard = ""
        self._ahead_until_ms = 0
        self._cadence = Cadence()
        self._state = UnitState()
        self._news_s = self._updated_s = self._written_s = -math.inf

    def attend(self, news: bool) -> None:
        """Update after news, and each second. A unit that stands idle must not take the time of one that works."""
        now_s = time.monotonic()
        if news or self.live.heard.get(self.unit, "") != self._heard:
            self._news_s = now_s
        elif now_s - self._written_s < _TICK_S:
            return
        self._written_s = now_s
        # An event of a sender whose clock runs ahead comes due without news.
        lively = self._state.status == "running" or self._state.fault or now_s - self._news_s < SKEW_MS / 1000
        if lively or now_s - self._updated_s > _IDLE_S:
            with metrics.UPDATE.labels(*self.labels).time():
                self.update()
            self._updated_s = now_s
        else:
            publish(self.live.plant, self.unit, self.twin.name, self._state)

    def update(self) -> None:
        """Whatever fails here greys this twin's screen alone. A database that fails cannot take the note either."""
        try:
            self._renew()
        except Exception as error:
            state = UnitState(fault=f"The twin {self.twin.name} fails: {first_line(error)}")
            publish(self.live.plant, self.unit, self.twin.name, state)
            metrics.TWIN_FAILURES.labels(*self.labels).inc()
            if not self._state.fault:
                _log.exception("%s failed on %s", self.twin.name, self.unit)
            self._state = state

    def _renew(self) -> None:
        shown = self._look_around()
        version = self._version(shown.name if shown else "")
        state = UnitState(model=version.label, origin=version.origin)
        if shown:
            state = self._follow(shown, version, state)
        if state.status != "running" and wall_ms() < self._ahead_until_ms:
            state = replace(state, warning=_AHEAD)
        state = replace(state, silence=self._silence(shown))
        publish(self.live.plant, self.unit, self.twin.name, state)
        self._state = state

    def _silence(self, shown: Sighting | None) -> str:
        config = self.live.plant.config
        if self.live.clock is not wall_ms or any(feed and feed.silence_s for feed in (config.kafka, config.mqtt)):
            return ""  # A replay keeps no pace, and a plant that states its limit needs no guess.
        newest = None
        if shown and shown.status == "running":
            ends_ms = shown.heat.events["end_ms"].to_numpy()[~shown.heat.is_a("setting")]
            newest = shown.name, int(ends_ms.max()), len(ends_ms)
        if (since_ms := self._cadence.silent_since_ms(newest, wall_ms(), bool(self.live.problems))) is None:
            return ""
        since = local(since_ms, config.timezone, "%H:%M:%S")
        return f"The feed is silent: nothing has come from {self.unit} since {since}."

    def _look_around(self) -> Sighting | None:
        store, now_ms = self.live.plant.store, self.live.clock()
        numbered = select(heats).where(heats.c.heat != "").limit(_CANDIDATES)
        newest_first = heats.c.changed.desc(), heats.c.start_ms.desc().nulls_last()
        with store.engine.connect() as connection:
            changed = connection.execute(
                numbered.where(changed_since(self.unit, self._position)).order_by(*newest_first)
            ).all()
            begun = numbered.where(heats.c.unit == self.unit, heats.c.start_ms <= now_ms).order_by(
                heats.c.start_ms.desc()
            )
            recent = connection.execute(begun if self._focus.latest else begun.limit(_CANDIDATES_AT_START)).all()
        known = [sighting for sighting in (self._focus.latest, self._focus.visitor) if sighting]
        since_ms = known[0].start_ms if known else -(2**62)
        arrived = [row.heat for row in changed if row.start_ms is not None and row.start_ms <= now_ms + SKEW_MS]
        if (heard := self.live.heard.get(self.unit, "")) != self._heard:
            self._heard = heard
            arrived.append(heard)
        likely = {*arrived, *(each.name for each in known)}
        seen = self._sightings.of(likely, [row.heat for row in recent if row.last_ms >= since_ms], now_ms)
        self._focus = refocus(self._focus, seen, arrived, now_ms)
        self._position = changed[0].changed if changed else self._position
        if any((row.last_ms or 0) > wall_ms() + SKEW_MS for row in changed) and self.live.clock is wall_ms:
            self._ahead_until_ms = wall_ms() + _AHEAD_SHOWN_MS
        return self._focus.shown

    def _version(self, heat: str) -> Version:
        """A heat keeps the model that it began with, so that advice never jumps; but any fit beats the priors."""
        pinned = self._pinned
        if pinned is None or pinned[0] != heat or not heat or pinned[1].origin == PRIORS:
            with self.live.plant.store.engine.connect() as connection:
                promoted = set(connection.scalars(select(models.c.id).where(models.c.in_use)))
            if pinned is None or pinned[0] != heat or promoted != self._promoted:
                pinned = self._pinned = heat, in_use(self.live.plant, self.twin, self.unit, heat)
                self._promoted = promoted
        return pinned[1]

    def _follow(self, shown: Sighting, version: Version, state: UnitState) -> UnitState:
        grades = shown.heat.events["text"][shown.heat.is_a("setting", "grade")].tolist()
        state = replace(
            state,
            status=shown.status,
            heat=shown.name,
            grade=grades[-1] if grades else "",
            start_ms=shown.start_ms,
            as_of_ms=shown.as_of_ms,
        )
        heat = with_context(self.live.plant, self.twin, shown.heat, shown.as_of_ms)
        asked = version.model, heat, self.live.plant.config, shown.as_of_ms
        try:
            return replace(state, advice=_plain(self.twin.advise(*asked)), course=_plain(self.twin.follow(*asked)))
        except Exception:
            metrics.TWIN_FAILURES.labels(*self.labels).inc()
            if self._failed != shown.name:
                _log.exception("%s failed on heat %r of %s", self.twin.name, shown.name, self.unit)
            self._failed = shown.name
            return state


def _plain(value: Any) -> Any:
    """As `asdict`, which would take longer over a curve's points than the twin does."""
    if isinstance(value, list) and _ATOMS.issuperset(map(type, value)):
        return value
    if is_dataclass(value):
        return {field.name: _plain(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    return value


class Worker:
    def __init__(self, live: LivePlant, held_back: HeldBack = lambda _: False) -> None:
        self.live, self._held_back = live, held_back
        self._position = live.plant.store.position()  # What comes after this has arrived while it was serving.

    @cached_property
    def watches(self) -> list[Watch]:
        """Made on the worker's thread, since the twins take seconds to load, and kept through its failures."""
        shared = cache(partial(Sightings, self.live.plant.store))
        return [
            Watch(self.live, name, twin, self._position, shared(name, twin.longest_gap_ms))
            for name, unit in self.live.plant.config.units.items()
            for twin in twins_of(unit.process)
        ]

    def run(self, stop: Event) -> None:
        position = -1
        while not stop.is_set():
            position, units = self.live.plant.store.units_since(position)
            for watch in self.watches:
                if not self._held_back(watch.twin.name):
                    watch.attend(news=not units.isdisjoint(("", watch.unit)))
            self.live.report(WORKER_ROLE, None)
            self.live.working.set()
            self.live.turned_s[WORKER_ROLE] = time.monotonic()
            stop.wait(_POLL_S)
