"""Let Ctrl-C and SIGTERM end a long-running command in the same quiet way."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress


@contextmanager
def until_stopped() -> Iterator[None]:
    """Ctrl-C and SIGTERM both leave the block, quietly."""
    with ExitStack() as stack, suppress(KeyboardInterrupt):
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                stack.callback(signal.signal, number, signal.signal(number, signal.default_int_handler))
        yield
