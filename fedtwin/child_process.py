"""Run a long computation, such as a refit, in a child process and receive its messages.

A busy thread would hold up the live twins and every request for a page. `multiprocessing` is not used, because it
runs the main module again, and a user's script that calls `fedtwin.serve` may have no `__main__` guard. The child
runs this module instead, and the function, its arguments and its messages are pickled through pipes.
"""

import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from threading import Event
from typing import IO, Any, Final, cast

SendToParent = Callable[[Any], None]
_STOP_CHECK_S: Final = 0.2  # how often the parent checks `stop` while it waits for a message


@contextmanager
def run_in_child_process(
    work: Callable[..., None], *arguments: object, stop: Event | None = None
) -> Iterator[Iterator[Any]]:
    """Start `work(send, *arguments)` in a child process, and yield an iterator over all that it passes to `send`.

    The child is killed when the `with` block ends. The iterator raises `InterruptedError` if `stop` is set while it
    waits, and `RuntimeError` if the child fails.
    """

    def messages() -> Iterator[Any]:
        while True:
            next_message = reader.submit(pickle.load, cast(IO[bytes], child.stdout))
            while wait([next_message], _STOP_CHECK_S).not_done:
                if stop and stop.is_set():
                    raise InterruptedError
            if isinstance(next_message.exception(), EOFError):
                break
            yield next_message.result()
        if child.wait():
            raise RuntimeError(f"the process for {work.__name__} ended with status {child.returncode}")

    pipe, command = subprocess.PIPE, [sys.executable, "-Pm", __name__]
    # The child gets a process group of its own, so that Ctrl-C reaches only the parent, which then ends the child.
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, process_group=0) as child, ThreadPoolExecutor(1) as reader:
        try:
            with cast(IO[bytes], child.stdin) as child_input:
                pickle.dump((work, arguments), child_input)
            yield messages()
        finally:
            child.kill()


def _child_main() -> None:
    """Read the function and its arguments from standard input, and call it. This runs in the child process."""
    # Standard output carries the messages, so whatever the work prints must go to standard error.
    pipe, sys.stdout = sys.stdout.buffer, sys.stderr

    def send(message: object) -> None:
        pickle.dump(message, pipe)
        pipe.flush()

    work, arguments = pickle.load(sys.stdin.buffer)
    work(send, *arguments)


if __name__ == "__main__":
    _child_main()
