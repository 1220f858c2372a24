"""Long work in a process of its own, since a busy thread would hold up the twins and every request for a page.

`multiprocessing` would run the main module again, and a script that calls `fedtwin.serve` has no guard.
"""

import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from threading import Event
from typing import IO, Any, Final, cast

Tell = Callable[[Any], None]
_LOOK_S: Final = 0.2


@contextmanager
def apart(work: Callable[..., None], *given: object, stop: Event | None = None) -> Iterator[Iterator[Any]]:
    """Starts `work(tell, *given)`, and gives what it tells. It ends with the block, or on `stop`: InterruptedError."""

    def news() -> Iterator[Any]:
        while True:
            told = reader.submit(pickle.load, cast(IO[bytes], child.stdout))
            while wait([told], _LOOK_S).not_done:
                if stop and stop.is_set():
                    raise InterruptedError
            if isinstance(told.exception(), EOFError):
                break
            yield told.result()
        if child.wait():
            raise RuntimeError(f"the process for {work.__name__} ended with status {child.returncode}")

    pipe, command = subprocess.PIPE, [sys.executable, "-Pm", __name__]
    # In its own group, Ctrl-C is left to us.
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, process_group=0) as child, ThreadPoolExecutor(1) as reader:
        try:
            with cast(IO[bytes], child.stdin) as order:
                pickle.dump((work, given), order)
            yield news()
        finally:
            child.kill()


def _obey() -> None:
    pipe, sys.stdout = sys.stdout.buffer, sys.stderr

    def tell(news: object) -> None:
        pickle.dump(news, pipe)
        pipe.flush()

    work, given = pickle.load(sys.stdin.buffer)
    work(tell, *given)


if __name__ == "__main__":
    _obey()
