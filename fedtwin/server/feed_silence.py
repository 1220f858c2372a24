"""Detect that a running heat's events have stopped coming, judged by the pauses that the feed has made so far.

No fixed limit would do. Five seconds without a message is a fault where a signal comes each second, but normal where
only dips and additions are sent.
"""

from collections import deque
from dataclasses import dataclass, field
from heapq import nlargest
from typing import Final

from fedtwin_twins.events import HOUR_MS, MINUTE_MS

NewestEvent = tuple[str, int, int]  # the running heat, the time of its newest event, and how many it has

_MIN_SILENCE_MS: Final = 5500
_SILENCE_FACTOR: Final = 3  # A silence is a pause of more than this many times the longest usual one.
_MIN_PAUSES: Final = 8  # Until this many have been seen, the feed's pace is unknown.
_REMEMBERED_MS: Final = 3 * HOUR_MS  # how much time of running heats the remembered pauses cover
_BACKLOG_MS: Final = 2 * MINUTE_MS  # Events this old tell how fast a backlog is read, and not how the plant sends.


@dataclass
class SilenceDetector:
    """Learns the usual pauses between one unit's events, and tells when the present pause is far longer."""

    _pauses_ms: deque[int] = field(default_factory=deque)
    _sum_ms: int = 0
    _newest: NewestEvent | None = None
    _arrived_ms: int = 0
    _pause_is_atypical: bool = True  # The present pause has a known cause, or began before we looked.

    def silent_since_ms(self, newest: NewestEvent | None, now_ms: int, has_other_problem: bool) -> int | None:
        """Take note of the newest event, and return when the feed fell silent, or None if it has not.

        `newest` is None while no heat is running. A pause during which the plant has another problem is not
        remembered as a usual one.
        """
        before, self._newest = self._newest, newest
        self._pause_is_atypical |= has_other_problem
        if newest is None:
            return None
        if newest != before:
            heat, event_ms, _ = newest
            same_heat = before is not None and before[0] == heat
            is_recent = now_ms - event_ms < _BACKLOG_MS
            if same_heat and is_recent and not self._pause_is_atypical:
                self._remember(now_ms - self._arrived_ms)
            self._arrived_ms, self._pause_is_atypical = now_ms, not (same_heat and is_recent)
        pause_ms = now_ms - self._arrived_ms
        if min(pause_ms, self._sum_ms) <= _MIN_SILENCE_MS or len(self._pauses_ms) < _MIN_PAUSES:
            return None
        # The second longest pause counts as usual: one long pause may have been an outage, but two are a pattern.
        usual_ms = nlargest(2, self._pauses_ms)[1]
        return self._arrived_ms if pause_ms > _SILENCE_FACTOR * usual_ms else None

    def _remember(self, pause_ms: int) -> None:
        self._pauses_ms.append(pause_ms)
        self._sum_ms += pause_ms
        while self._sum_ms > _REMEMBERED_MS:
            self._sum_ms -= self._pauses_ms.popleft()
