"""Detect that a running heat's events have stopped coming, judged by the pauses that the feed has made so far.

No fixed limit would do. Five seconds without a message is a fault where a signal comes each second, but normal where
only dips and additions are sent.
"""

from collections import deque
from dataclasses import dataclass, field
from heapq import nlargest
from typing import Any, Final, Self

from fedtwin_twins.events import HOUR_MS, MINUTE_MS

NewestEvent = tuple[str, int, int]  # the running heat, the time of its newest process event, and how many it has

_MIN_SILENCE_MS: Final = 5500
_SILENCE_FACTOR: Final = 3  # A silence is a pause of more than this many times the longest usual one.
_MIN_PAUSES: Final = 8  # Until this many have been seen, the feed's pace is unknown.
_REMEMBERED_MS: Final = 3 * HOUR_MS  # how much time of running heats the remembered pauses cover
_BACKLOG_MS: Final = 2 * MINUTE_MS  # Events this old tell how fast a backlog is read, and not how the plant sends.
_HEATS_FOR_A_HABIT: Final = 3  # A long pause is the feed's habit once this many of the last few heats have had one.


@dataclass
class SilenceDetector:
    """Learns the usual pauses between one unit's events, and tells when the present pause is far longer.

    A pause that was reported as a silence is an outage, and teaches nothing, unless heat after heat has one.
    """

    _pauses_ms: deque[int] = field(default_factory=deque)
    _sum_ms: int = 0
    _longest_two_ms: list[int] = field(default_factory=list)  # of those pauses
    _usual_before_restart_ms: int | None = None  # It counts until enough pauses have been seen again.
    _longest_by_heat_ms: dict[str, int] = field(default_factory=dict)  # for the last few heats, the oldest first
    _newest: NewestEvent | None = None
    _arrived_ms: int = 0
    _pause_is_atypical: bool = True  # The present pause has a known cause, or began before we looked.

    @classmethod
    def restored(cls, memory: dict[str, Any] | None) -> Self:
        """Return a detector that goes on from the `memory` of the one that ran before a restart."""
        if not memory:
            return cls()
        return cls(
            _usual_before_restart_ms=memory["usual_ms"],
            _longest_by_heat_ms=dict(memory["longest_by_heat_ms"]),
            _newest=memory["newest"] and tuple(memory["newest"]),
            _arrived_ms=memory["arrived_ms"],
        )

    @property
    def memory(self) -> dict[str, Any]:
        """What must outlast a restart, in the types of JSON: the feed's pace, and when its last event came."""
        return {
            "usual_ms": self._usual_ms,
            "longest_by_heat_ms": [list(pair) for pair in self._longest_by_heat_ms.items()],
            "newest": self._newest and list(self._newest),
            "arrived_ms": self._arrived_ms,
        }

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
                self._remember(heat, now_ms - self._arrived_ms)
            self._arrived_ms, self._pause_is_atypical = now_ms, not (same_heat and is_recent)
        return self._arrived_ms if self._is_silence(now_ms - self._arrived_ms) else None

    @property
    def _usual_ms(self) -> int | None:
        """The longest usual pause, or None while it is unknown. The very longest may have been a short outage."""
        is_learnt = len(self._pauses_ms) >= _MIN_PAUSES and self._sum_ms > _MIN_SILENCE_MS
        return self._longest_two_ms[1] if is_learnt else self._usual_before_restart_ms

    def _is_silence(self, pause_ms: int) -> bool:
        if self._usual_ms is None or pause_ms <= _MIN_SILENCE_MS:
            return False
        # The newest heat may not have come to its long pause yet, so one more heat is kept than is needed.
        longest_ms = nlargest(_HEATS_FOR_A_HABIT, self._longest_by_heat_ms.values())
        habit_ms = longest_ms[-1] if len(longest_ms) == _HEATS_FOR_A_HABIT else 0
        return pause_ms > _SILENCE_FACTOR * max(self._usual_ms, habit_ms)

    def _remember(self, heat: str, pause_ms: int) -> None:
        was_silence, longest_ms = self._is_silence(pause_ms), self._longest_by_heat_ms
        longest_ms[heat] = max(longest_ms.get(heat, 0), pause_ms)
        if len(longest_ms) > _HEATS_FOR_A_HABIT + 1:
            del longest_ms[next(iter(longest_ms))]
        if was_silence:
            return
        self._pauses_ms.append(pause_ms)
        self._sum_ms += pause_ms
        self._longest_two_ms = nlargest(2, [*self._longest_two_ms, pause_ms])
        while self._sum_ms > _REMEMBERED_MS:
            self._sum_ms -= (forgotten_ms := self._pauses_ms.popleft())
            if forgotten_ms >= self._longest_two_ms[-1]:
                self._longest_two_ms = nlargest(2, self._pauses_ms)
