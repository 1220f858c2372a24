"""Ask a serving coordinator for a federation run, by leaving a file in a folder.

`fedtwin coordinator request` writes `TIME.request` and waits. `fedtwin coordinator serve` holds the run and writes
`TIME.answer`. So whoever asks for a run needs neither Flower's control API nor the coordinator's keys.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Event, Thread
from typing import Final

from pydantic import TypeAdapter

from fedtwin_federation.run_checkpoints import FederationRun
from fedtwin_twins.contract import Strategy
from fedtwin_twins.errors import InputError


@dataclass(frozen=True)
class RunRequest:
    """The arguments of the federation run that is asked for."""

    twin: str
    strategy: Strategy
    seed: int


_REQUEST_JSON: Final = TypeAdapter(RunRequest)
_ANSWER_JSON: Final = TypeAdapter[FederationRun | str](
    FederationRun | str
)  # A text is the reason why there was no run.
_POLL_INTERVAL_S: Final = 0.5


def request_run(folder: Path, request: RunRequest) -> FederationRun:
    """Leave a request in the folder, wait for the answer, and return the run. Raise `InputError` if the run failed."""
    request_path = folder / f"{time.time_ns()}.request"
    answer_path = request_path.with_suffix(".answer")
    try:
        _write_atomically(request_path, _REQUEST_JSON.dump_json(request))
        while not answer_path.exists():
            time.sleep(_POLL_INTERVAL_S)
        answer = _ANSWER_JSON.validate_json(answer_path.read_bytes())
    finally:
        for path in (request_path, answer_path):
            path.unlink(missing_ok=True)
    if isinstance(answer, str):
        raise InputError(answer)
    return answer


@contextmanager
def answering_requests(folder: Path, hold_run: Callable[[RunRequest], FederationRun]) -> Iterator[None]:
    """Answer the folder's requests in a background thread, for the length of a `with` block.

    They are answered one at a time, the oldest first. A request's file stays until it is answered, so it outlasts a
    restart.
    """

    def work() -> None:
        while not stop.wait(_POLL_INTERVAL_S):
            if request_path := min(folder.glob("*.request"), default=None):
                answer: FederationRun | str
                try:
                    answer = hold_run(_REQUEST_JSON.validate_json(request_path.read_bytes()))
                except Exception as error:  # Later requests must still be answered.
                    answer = str(error) or type(error).__name__
                if not stop.is_set():
                    with suppress(OSError):  # On a full disk, not even an error can be written.
                        _write_atomically(request_path.with_suffix(".answer"), _ANSWER_JSON.dump_json(answer))
                    request_path.unlink(missing_ok=True)

    stop = Event()
    Thread(target=work, name="requests", daemon=True).start()
    try:
        yield
    finally:
        stop.set()


def _write_atomically(path: Path, content: bytes) -> None:
    """Write a file so that no reader ever sees a part of it."""
    (draft := path.with_suffix(".draft")).write_bytes(content)
    draft.replace(path)
