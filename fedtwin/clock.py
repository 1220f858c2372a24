"""A plant's time: the wall clock's, unless a replay drives it."""

import time
from datetime import datetime
from zoneinfo import ZoneInfo


def wall_ms() -> int:
    return time.time_ns() // 1_000_000


def utc_text(time_ms: int) -> str:
    return local(time_ms, "UTC", "%Y-%m-%dT%H:%M:%SZ")


def local(time_ms: int, timezone: str, form: str = "%H:%M") -> str:
    return datetime.fromtimestamp(time_ms / 1000, ZoneInfo(timezone)).strftime(form)


class ReplayClock:
    """Stands at `start_ms` until the replay runs it, `speed` times faster than real time."""

    def __init__(self, start_ms: int, speed: float) -> None:
        self.speed, self.finished = speed, False
        self._anchor = (start_ms, 0.0, 0.0)  # replaced whole, since other threads read it

    def __call__(self) -> int:
        time_ms, since_s, speed = self._anchor
        return time_ms + int(1000 * (time.monotonic() - since_s) * speed)

    def run_from(self, time_ms: int) -> None:
        self._anchor = (time_ms, time.monotonic(), self.speed)

    def finish(self, time_ms: int) -> None:
        """Go on in real time, so that the last heat can still be looked at."""
        self.speed, self.finished = 1.0, True
        self.run_from(time_ms)
