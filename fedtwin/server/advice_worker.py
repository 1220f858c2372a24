"""The worker: the job that runs the twins on the live heats, and so keeps each unit's state and advice up to date.

`Worker` polls the store for new events. It has one `UnitUpdater` for each twin on each unit, which chooses the heat
to show, runs the twin on it, and writes the result to the database for the pages to read. `UnitScheduler` gives the
units their turns.
"""

import logging
import math
import time
from dataclasses import fields, is_dataclass, replace
from functools import cache, cached_property, partial
from threading import Event
from typing import Any, Final

from sqlalchemy import select

from fedtwin.clock import local_text, wall_ms
from fedtwin.heat_context import with_context
from fedtwin.installed_twins import twins_of
from fedtwin.live import prometheus_metrics
from fedtwin.live.current_heat import CLOCK_SKEW_MS, HeatSelection, HeatSnapshot, select_heat
from fedtwin.live.live_plant import WORKER_ROLE, HoldBackCheck, LivePlant, UnitState, write_unit_state
from fedtwin.model_versions import PRIORS, ModelVersion, version_in_use
from fedtwin.server.feed_silence import SilenceDetector
from fedtwin.server.heat_cache import HeatSnapshotCache
from fedtwin.server.unit_scheduler import UnitScheduler
from fedtwin.store.database import error_summary
from fedtwin.store.heat_index import changed_since
from fedtwin.store.schema import heats, models
from fedtwin_twins.contract import Twin
from fedtwin_twins.heat_state import is_process_event

_POLL_S: Final = 0.025  # how often the store is asked for new events
_IDLE_UPDATE_S: Final = 10.0  # how often the state of an idle unit is recomputed
_TICK_S: Final = 1.0  # The bath changes between messages too, so a running heat is recomputed this often.
_MAX_CANDIDATES: Final = 4  # heats to read: an import changes thousands, but a screen shows only one
_MAX_CANDIDATES_AT_START: Final = 40  # more at first, since many of the newest heats may be only planned
_BEFORE_ANY_TIME_MS: Final = -(2**62)
_FUTURE_WARNING: Final = (
    "Events arrive with times in the future, and are not shown. Check the sender's clock and time zone."
)
_FUTURE_WARNING_MS: Final = 60_000
_SCALAR_TYPES: Final = {float, int, bool, str, type(None)}
_log: Final = logging.getLogger(__name__)


class UnitUpdater:
    """Keeps the state of one twin on one unit up to date.

    It remembers which heat and model are on screen. Each result is computed afresh from the heat's events.
    """

    def __init__(
        self, live: LivePlant, unit: str, twin: Twin, position: int, heat_cache: HeatSnapshotCache | None = None
    ) -> None:
        self._heat_cache = heat_cache or HeatSnapshotCache(live.plant.store, unit, twin.longest_gap_ms)
        self.live, self.unit, self.twin = live, unit, twin
        self.labels = live.plant.config.name, unit, twin.name
        self._position = position  # in the event log: heats that changed after it have newly arrived
        self._selection = HeatSelection()
        self._pinned: tuple[str, ModelVersion] | None = None  # the heat on screen, and the model that it began with
        self._promoted_ids: set[int] = set()
        self._last_failed_heat = self._last_message_heat = ""
        self._warn_of_future_until_ms = 0
        self._silence_detector = SilenceDetector()
        self._state = UnitState()
        self._new_events_s = self._updated_s = self._written_s = -math.inf

    def is_due(self, news: bool) -> bool:
        """Return whether the state must be written again, because of `news` or because a second has passed."""
        return self._has_news(news) or time.monotonic() - self._written_s >= _TICK_S

    def _has_news(self, news: bool) -> bool:
        return news or self.live.last_message_heat.get(self.unit, "") != self._last_message_heat

    def update_if_due(self, news: bool) -> None:
        """Update the state at once if there is `news` (new events of the unit), and otherwise once a second.

        An idle unit mostly has its last state written again, so that it takes no time from the units that work.
        """
        if not self.is_due(news):
            return
        now_s = time.monotonic()
        if self._has_news(news):
            self._new_events_s = now_s
        self._written_s = now_s
        # If a sender's clock runs ahead, its event comes due some time after it has arrived. So stay active that long.
        is_active = (
            self._state.status == "running" or self._state.fault or now_s - self._new_events_s < CLOCK_SKEW_MS / 1000
        )
        if is_active or now_s - self._updated_s > _IDLE_UPDATE_S:
            with prometheus_metrics.UPDATE_SECONDS.labels(*self.labels).time():
                self.update()
            self._updated_s = now_s
        else:
            write_unit_state(self.live.plant, self.unit, self.twin.name, self._state)

    def update(self) -> None:
        """Recompute and store the state. A failure is stored as the state's fault, and greys only this twin's screen.

        If the database is what fails, the fault cannot be stored either, and the error goes to the caller.
        """
        try:
            self._recompute_state()
        except Exception as error:
            state = UnitState(fault=f"The twin {self.twin.name} fails: {error_summary(error)}")
            write_unit_state(self.live.plant, self.unit, self.twin.name, state)
            prometheus_metrics.TWIN_FAILURES.labels(*self.labels).inc()
            if not self._state.fault:
                _log.exception("%s failed on %s", self.twin.name, self.unit)
            self._state = state

    def _recompute_state(self) -> None:
        shown = self._select_heat()
        version = self._model_version(shown.name if shown else "")
        state = UnitState(model=version.label, origin=version.origin)
        if shown:
            state = self._run_twin(shown, version, state)
        if state.status != "running" and wall_ms() < self._warn_of_future_until_ms:
            state = replace(state, warning=_FUTURE_WARNING)
        state = replace(state, silence=self._silence_message(shown))
        write_unit_state(self.live.plant, self.unit, self.twin.name, state)
        self._state = state

    def _silence_message(self, shown: HeatSnapshot | None) -> str:
        """Return the banner's text if the running heat's events have stopped coming, or else an empty text."""
        config = self.live.plant.config
        if self.live.clock is not wall_ms or any(feed and feed.silence_s for feed in (config.kafka, config.mqtt)):
            return ""  # A replay has no steady pace, and the heartbeat checks a limit that plant.toml states.
        newest = None
        if shown and shown.status == "running":
            ends_ms = shown.heat.events["end_ms"].to_numpy()[is_process_event(shown.heat.events)]
            newest = shown.name, int(ends_ms.max()), len(ends_ms)
        if (since_ms := self._silence_detector.silent_since_ms(newest, wall_ms(), bool(self.live.problems))) is None:
            return ""
        since = local_text(since_ms, config.timezone, "%H:%M:%S")
        return f"The feed is silent: nothing has come from {self.unit} since {since}."

    def _select_heat(self) -> HeatSnapshot | None:
        """Return the heat to show, chosen among those on screen, those with new events and those that began last."""
        store, now_ms = self.live.plant.store, self.live.clock()
        numbered = select(heats).where(heats.c.heat != "").limit(_MAX_CANDIDATES)
        newest_first = heats.c.changed.desc(), heats.c.start_ms.desc().nulls_last()
        with store.engine.connect() as connection:
            changed = connection.execute(
                numbered.where(changed_since(self.unit, self._position)).order_by(*newest_first)
            ).all()
            begun = numbered.where(heats.c.unit == self.unit, heats.c.start_ms <= now_ms).order_by(
                heats.c.start_ms.desc()
            )
            recent = connection.execute(
                begun if self._selection.latest else begun.limit(_MAX_CANDIDATES_AT_START)
            ).all()
        on_screen = [snapshot for snapshot in (self._selection.latest, self._selection.old_arrival) if snapshot]
        if on_screen:
            since_ms = on_screen[0].start_ms
        else:
            since_ms = self._heat_cache.first_begun_ms((row.heat for row in recent), now_ms) or _BEFORE_ANY_TIME_MS
        arrived = [row.heat for row in changed if row.start_ms is not None and row.start_ms <= now_ms + CLOCK_SKEW_MS]
        if (message_heat := self.live.last_message_heat.get(self.unit, "")) != self._last_message_heat:
            self._last_message_heat = message_heat
            arrived.append(message_heat)
        likely = {*arrived, *(each.name for each in on_screen)}
        snapshots = self._heat_cache.snapshots(likely, [row.heat for row in recent if row.last_ms >= since_ms], now_ms)
        self._selection = select_heat(self._selection, snapshots, arrived, now_ms)
        self._position = changed[0].changed if changed else self._position
        if any((row.last_ms or 0) > wall_ms() + CLOCK_SKEW_MS for row in changed) and self.live.clock is wall_ms:
            self._warn_of_future_until_ms = wall_ms() + _FUTURE_WARNING_MS
        return self._selection.shown

    def _model_version(self, heat: str) -> ModelVersion:
        """Return the model for this heat.

        A heat keeps the model that it began with, so that advice never jumps. Only the priors are replaced at once.
        """
        pinned = self._pinned
        if pinned is None or pinned[0] != heat or not heat or pinned[1].origin == PRIORS:
            with self.live.plant.store.engine.connect() as connection:
                promoted = set(connection.scalars(select(models.c.id).where(models.c.in_use)))
            if pinned is None or pinned[0] != heat or promoted != self._promoted_ids:
                pinned = self._pinned = heat, version_in_use(self.live.plant, self.twin, self.unit, heat)
                self._promoted_ids = promoted
        return pinned[1]

    def _run_twin(self, shown: HeatSnapshot, version: ModelVersion, state: UnitState) -> UnitState:
        """Return the state with the heat's details, advice and curves. If the twin fails, the last two are left out."""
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
        arguments = version.model, heat, self.live.plant.config, shown.as_of_ms
        try:
            return replace(
                state,
                advice=_to_json_types(self.twin.advise(*arguments)),
                course=_to_json_types(self.twin.follow(*arguments)),
            )
        except Exception:
            prometheus_metrics.TWIN_FAILURES.labels(*self.labels).inc()
            if self._last_failed_heat != shown.name:
                _log.exception("%s failed on heat %r of %s", self.twin.name, shown.name, self.unit)
            self._last_failed_heat = shown.name
            return state


def _to_json_types(value: Any) -> Any:
    """Turn dataclasses into dictionaries, as `asdict` does. That would take longer over a curve than the twin does."""
    if isinstance(value, list) and _SCALAR_TYPES.issuperset(map(type, value)):
        return value
    if is_dataclass(value):
        return {field.name: _to_json_types(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, dict):
        return {key: _to_json_types(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_to_json_types(each) for each in value]
    return value


class Worker:
    """The job that keeps all units of a plant up to date."""

    def __init__(self, live: LivePlant, held_back: HoldBackCheck = lambda _: False) -> None:
        self.live, self._held_back = live, held_back
        self._position = live.plant.store.position()  # What comes after this has arrived while it was serving.
        self._scheduler = UnitScheduler(live.plant.config.units)

    @cached_property
    def updaters(self) -> list[UnitUpdater]:
        """Return an updater for each twin on each unit.

        They are made on first use, in the worker's thread, since twins take seconds to load. They outlast its failures.
        """
        cache_for = cache(partial(HeatSnapshotCache, self.live.plant.store))
        return [
            UnitUpdater(self.live, name, twin, self._position, cache_for(name, twin.longest_gap_ms))
            for name, unit in self.live.plant.config.units.items()
            for twin in twins_of(unit.process)
        ]

    def run(self, stop: Event) -> None:
        """Poll the store and update the units, until `stop` is set."""
        position = -1
        while not stop.is_set():
            position, units = self.live.plant.store.units_since(position)
            allowed = [updater for updater in self.updaters if not self._held_back(updater.twin.name)]
            self._scheduler.go_round(allowed, self.live.plant.config.units if "" in units else units)
            self.live.report(WORKER_ROLE, None)
            if self._scheduler.has_been_round():
                self.live.worker_ready.set()
            self.live.last_loop_s[WORKER_ROLE] = self._scheduler.up_to_date_s()
            stop.wait(_POLL_S)
        self._scheduler.wait()
