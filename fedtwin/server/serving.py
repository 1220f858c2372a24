"""One process with a plant's three roles, or with some: the ingester, the worker and the web."""

import gc
import socket
import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Final

import uvicorn
from starlette.types import ASGIApp

from fedtwin.live.live_plant import HeldBack, LivePlant
from fedtwin.plant import Plant
from fedtwin.server.jobs import ROLES, jobs_of, start
from fedtwin.server.probes import with_probes
from fedtwin.server.replay import Replay
from fedtwin_twins.errors import InputError

_STOPPING_S: Final = 3.0  # Every write is a transaction, so a thread that takes longer can be left behind.


@dataclass(frozen=True)
class Server:
    url: str
    plants: tuple[LivePlant, ...]


def listening(host: str, port: int) -> socket.socket:
    if not 0 <= port <= 65535:
        raise InputError(f"the port must be from 0 to 65535, and is {port}")
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        reason = (error.strerror or str(error)).partition(" (")[0].lower()
        raise InputError(f"port {port} on {host} cannot be used: {reason}. Choose another with --port") from None


@contextmanager
def serving(
    listener: socket.socket,
    plants: Sequence[tuple[Plant, Replay | None]],
    web_application: Callable[[Sequence[LivePlant]], ASGIApp],
    held_back: HeldBack = lambda _: False,
    roles: Collection[str] = ROLES,
) -> Iterator[Server]:
    """Run these roles of the plants in threads. `web_application` builds what the web role shows."""
    with ExitStack() as stack:
        work = [jobs_of(plant, roles, replay, held_back, stack) for plant, replay in plants]
        lives = tuple(live for live, _ in work)
        pages = web_application(lives) if "web" in roles else None
        application = with_probes(pages, lives, roles)
        web = uvicorn.Server(uvicorn.Config(application, log_config=None, access_log=False, ws="none"))
        stop = threading.Event()
        threads = [threading.Thread(target=web.run, args=([listener],), name="web", daemon=True)]
        host, port = listener.getsockname()[:2]
        try:
            threads[0].start()
            for live, jobs in work:
                threads += start(live, jobs, stop)
            yield Server(f"http://{f'[{host}]' if ':' in host else host}:{port}/", lives)
        finally:
            web.should_exit = True
            stop.set()
            deadline_s = time.monotonic() + _STOPPING_S
            for thread in filter(threading.Thread.is_alive, threads):
                thread.join(max(deadline_s - time.monotonic(), 0))


def sleep_forever(check: Callable[[], object] = lambda: None) -> None:
    # What has loaded by then stays. A search through it for garbage would hold all screens up for 0.2 s.
    (settled := threading.Timer(30, gc.freeze)).daemon = True
    settled.start()
    while True:
        time.sleep(0.5)  # Python handles a signal that hit another thread only when this one wakes.
        check()
