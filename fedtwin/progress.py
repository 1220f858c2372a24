"""The callback through which a long task reports its progress, one line of text at a time."""

from collections.abc import Callable

Progress = Callable[[str], None]


def no_progress(_: str) -> None:
    """Ignore a line of progress. This is the default callback."""
