"""Decide when each unit is updated, so that a slow unit does not hold up the others.

Units ordinarily take turns, since Python threads that compute at the same time only slow each other down. But each
update runs in a thread of its own, and the scheduler waits for it only briefly. A slow update then goes on beside the
other units, and its unit is left out until it has finished.
"""

import math
import threading
import time
from collections.abc import Collection, Sequence
from typing import Final, Protocol

_PATIENCE_S: Final = 0.1  # how long the other units wait for an update; a usual one takes a fraction of this
_LONGEST_REST_S: Final = 1.0


class Updater(Protocol):
    """Something that keeps a part of one unit's state up to date."""

    unit: str

    def is_due(self, news: bool) -> bool:
        """Return whether there is something to do. `news` says that the unit has new events."""

    def update_if_due(self, news: bool) -> None:
        """Do what there is to do."""


class _UnitTurn:
    """The updates of one unit, of which only one runs at a time."""

    def __init__(self) -> None:
        self.thread: threading.Thread | None = None
        self.has_news = False
        self.started_s = self.rest_until_s = -math.inf
        self.error: Exception | None = None  # of the last update that has finished
        self.has_finished_once = False

    @property
    def is_running(self) -> bool:
        """Return whether an update is under way."""
        return self.thread is not None and self.thread.is_alive()

    def start_if_due(self, updaters: Sequence[Updater]) -> None:
        """Start an update if one is due and none is under way, and wait briefly for it."""
        if self.is_running or time.monotonic() < self.rest_until_s:
            return
        if not any(updater.is_due(self.has_news) for updater in updaters):
            self.has_finished_once = True
            return
        news, self.has_news, self.started_s = self.has_news, False, time.monotonic()
        # It is a daemon, so that a twin that never returns cannot keep the process from ending.
        self.thread = threading.Thread(target=self._update, args=(updaters, news), name="unit update", daemon=True)
        self.thread.start()
        self.thread.join(_PATIENCE_S)

    def _update(self, updaters: Sequence[Updater], news: bool) -> None:
        processor_time_before_s = time.thread_time()
        try:
            for updater in updaters:
                updater.update_if_due(news)
        except Exception as error:
            self.error = error
        else:
            self.error, self.has_finished_once = None, True
        # A slow unit rests for about as long as it has computed, which leaves the processor to the others.
        excess_s = time.thread_time() - processor_time_before_s - _PATIENCE_S
        self.rest_until_s = time.monotonic() + min(excess_s, _LONGEST_REST_S)


class UnitScheduler:
    """Gives each unit its turn, and remembers the new events of a unit that is still busy with earlier ones."""

    def __init__(self, units: Collection[str]) -> None:
        self._turns = {unit: _UnitTurn() for unit in units}

    def go_round(self, updaters: Sequence[Updater], units_with_news: Collection[str]) -> None:
        """Update the units that are due. Afterwards, raise the error of any unit whose last update has failed."""
        for unit, turn in self._turns.items():
            turn.has_news |= unit in units_with_news
            turn.start_if_due([updater for updater in updaters if updater.unit == unit])
        for turn in self._turns.values():
            if error := turn.error:
                raise error

    def has_been_round(self) -> bool:
        """Return whether every unit has been updated at least once."""
        return all(turn.has_finished_once for turn in self._turns.values())

    def up_to_date_s(self) -> float:
        """Return the monotonic time at which the oldest unfinished update began, or the present if there is none."""
        return min((turn.started_s for turn in self._turns.values() if turn.is_running), default=time.monotonic())

    def wait(self) -> None:
        """Wait until no update is under way."""
        for turn in self._turns.values():
            if turn.thread:
                turn.thread.join()
