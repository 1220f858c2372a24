"""Requests for runs, as files in a folder. Whoever leaves one needs neither the control API nor the keys."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Event, Thread
from typing import Final

from pydantic import TypeAdapter

from fedtwin_federation.runs import Run
from fedtwin_twins.contract import Strategy
from fedtwin_twins.errors import InputError


@dataclass(frozen=True)
class Request:
    twin: str
    strategy: Strategy
    seed: int


_REQUEST: Final = TypeAdapter(Request)
_ANSWER: Final = TypeAdapter[Run | str](Run | str)  # or why there is none
_LOOK_S: Final = 0.5


def ask(folder: Path, request: Request) -> Run:
    asked = folder / f"{time.time_ns()}.request"
    answered = asked.with_suffix(".answer")
    try:
        _put(asked, _REQUEST.dump_json(request))
        while not answered.exists():
            time.sleep(_LOOK_S)
        answer = _ANSWER.validate_json(answered.read_bytes())
    finally:
        for path in (asked, answered):
            path.unlink(missing_ok=True)
    if isinstance(answer, str):
        raise InputError(answer)
    return answer


@contextmanager
def answering(folder: Path, hold: Callable[[Request], Run]) -> Iterator[None]:
    """One at a time, the oldest first. A request stays until it is answered, so it outlasts a restart."""

    def work() -> None:
        while not stop.wait(_LOOK_S):
            if asked := min(folder.glob("*.request"), default=None):
                answer: Run | str
                try:
                    answer = hold(_REQUEST.validate_json(asked.read_bytes()))
                except Exception as error:  # The later ones must still be answered.
                    answer = str(error) or type(error).__name__
                if not stop.is_set():
                    with suppress(OSError):  # On a full disk, not even that can be said.
                        _put(asked.with_suffix(".answer"), _ANSWER.dump_json(answer))
                    asked.unlink(missing_ok=True)

    stop = Event()
    Thread(target=work, name="requests", daemon=True).start()
    try:
        yield
    finally:
        stop.set()


def _put(path: Path, content: bytes) -> None:
    (draft := path.with_suffix(".draft")).write_bytes(content)
    draft.replace(path)
