"""Whether a unit's events have stopped, judged by how they came so far.

Five seconds without a message is a fault where a signal comes each second, and normal where only dips and additions do.
"""

from collections import deque
from dataclasses import dataclass, field
from heapq import nlargest
from typing import Final

from fedtwin_twins.events import HOUR_MS, MINUTE_MS

Newest = tuple[str, int, int]  # the running heat, the time of its newest event, and how many it has

_SHORTEST_MS: Final = 5500
_TIMES_USUAL: Final = 3
_FEWEST_PAUSES: Final = 8
_REMEMBERED_MS: Final = 3 * HOUR_MS  # of running heats
_BACKLOG_MS: Final = 2 * MINUTE_MS  # Events this old tell how fast a backlog is read, and not how the plant sends.


@dataclass
class Cadence:
    _pauses_ms: deque[int] = field(default_factory=deque)
    _sum_ms: int = 0
    _newest: Newest | None = None
    _arrived_ms: int = 0
    _excused: bool = True  # The present pause has a known cause, or began before we looked.

    def silent_since_ms(self, newest: Newest | None, now_ms: int, troubled: bool) -> int | None:
        """Take note of the running heat's newest event, if a heat runs, and of whether anything else is wrong."""
        before, self._newest = self._newest, newest
        self._excused |= troubled
        if newest is None:
            return None
        if newest != before:
            same_heat, current = before is not None and before[0] == newest[0], now_ms - newest[1] < _BACKLOG_MS
            if same_heat and current and not self._excused:
                self._remember(now_ms - self._arrived_ms)
            self._arrived_ms, self._excused = now_ms, not (same_heat and current)
        pause_ms = now_ms - self._arrived_ms
        if min(pause_ms, self._sum_ms) <= _SHORTEST_MS or len(self._pauses_ms) < _FEWEST_PAUSES:
            return None
        usual_ms = nlargest(2, self._pauses_ms)[1]  # One long pause was an outage. Two are this feed's habit.
        return self._arrived_ms if pause_ms > _TIMES_USUAL * usual_ms else None

    def _remember(self, pause_ms: int) -> None:
        self._pauses_ms.append(pause_ms)
        self._sum_ms += pause_ms
        while self._sum_ms > _REMEMBERED_MS:
            self._sum_ms -= self._pauses_ms.popleft()
