"""Let Ctrl-C and SIGTERM end a long-running command in the same quiet way."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress


@contextmanager
def until_stopped() -> Iterator[None]:
    """Run the `with` block until Ctrl-C or SIGTERM arrives, and then leave it without an error."""
    with ExitStack() as stack, suppress(KeyboardInterrupt):
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                previous_handler = signal.signal(number, signal.default_int_handler)
                stack.callback(signal.signal, number, previous_handler)
        yield
