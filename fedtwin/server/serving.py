"""One process with a plant's three roles, or with some: the ingester, the worker and the web."""

import gc
import logging
import signal
import socket
import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import entry_points
from pathlib import Path
from typing import Final

import uvicorn

from fedtwin.access.accounts import first_link, link_url
from fedtwin.access.settings import is_loopback
from fedtwin.config import load_config
from fedtwin.plant import Plant, open_plant
from fedtwin.server.jobs import ROLES, jobs_of, start
from fedtwin.server.live import LivePlant
from fedtwin.server.probes import with_probes
from fedtwin.server.replay import Replay, replay_of_file
from fedtwin.server.worker import HeldBack
from fedtwin.store.database import require_current
from fedtwin_twins.errors import InputError

_STOPPING_S: Final = 3.0  # Every write is a transaction, so a thread that takes longer can be left behind.
_log: Final = logging.getLogger(__name__)


@dataclass(frozen=True)
class Server:
    url: str
    plants: tuple[LivePlant, ...]


def serve(
    directory: str | Path = ".",
    *,
    port: int = 8050,
    host: str = "127.0.0.1",
    roles: Collection[str] = ROLES,
    replay: str | Path | None = None,
    speed: float = 1.0,
    on_ready: Callable[[str], None] = lambda url: print(f"Serving on {url} (Ctrl-C stops it)", flush=True),
    on_link: Callable[[str], None] = lambda url: print(f"The administrator's one-time link: {url}", flush=True),
) -> None:
    """Consume the plant's topics, run its twins and show its pages, until Ctrl-C or SIGTERM. Port 0 takes any free one.

    Other processes may have some of the `roles`. With `replay`, a native file's events take the place of the topics,
    `speed` times faster than real time. Until an administrator can sign in, each start gives `on_link` a way in.
    """
    roles = {roles} if isinstance(roles, str) else set(roles)
    if not roles or not roles <= {*ROLES}:
        raise InputError(f"the roles are {', '.join(ROLES)}, and one at least is needed")
    if replay is None and speed != 1:
        raise InputError("a speed needs a file to replay")
    if replay is not None and roles != {*ROLES}:
        raise InputError("a replay needs all roles in one process")
    if "web" in roles and not is_loopback(host):
        _check_public(load_config(directory).access.url, host)
    with until_stopped(), listening(host, port) as listener, open_plant(directory) as plant:
        if "web" not in roles and "worker" not in roles and not (plant.config.kafka or plant.config.mqtt):
            raise InputError("there is nothing to ingest: plant.toml has neither [kafka] nor [mqtt]")
        if replay is not None and plant.config.database:
            raise InputError("a replay would stay in PostgreSQL: replay into a copy of the folder, without [database]")
        played = None if replay is None else replay_of_file(Path(replay), plant.config, speed, _log.warning)
        secret = first_link(plant) if "web" in roles else None
        with serving(listener, [(plant, played)], roles=roles) as server:
            on_ready(server.url)
            if secret:
                on_link(link_url(plant.config.access.url or server.url, secret))
            sleep_forever(lambda: require_current(plant.store.engine))


def _check_public(url: str | None, host: str) -> None:
    if url is None:
        raise InputError(
            f"to serve the pages on {host!r}, give the address that people will open as `url` under [access] in "
            'plant.toml, such as url = "https://twins.north.example"'
        )
    if url.startswith("http:"):
        _log.warning("access.url is not https, so passwords and sessions cross the network unencrypted")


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
    held_back: HeldBack = lambda _: False,
    roles: Collection[str] = ROLES,
) -> Iterator[Server]:
    """Run these roles of the plants in threads."""
    with ExitStack() as stack:
        work = [jobs_of(plant, roles, replay, held_back, stack) for plant, replay in plants]
        lives = tuple(live for live, _ in work)
        # The pages lie a layer above this package, which therefore cannot import them.
        pages = entry_points(group="fedtwin.web")["application"].load()(lives) if "web" in roles else None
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


@contextmanager
def until_stopped() -> Iterator[None]:
    """Ctrl-C and SIGTERM both leave the block, quietly."""
    with ExitStack() as stack, suppress(KeyboardInterrupt):
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                stack.callback(signal.signal, number, signal.signal(number, signal.default_int_handler))
        yield


def sleep_forever(check: Callable[[], object] = lambda: None) -> None:
    # What has loaded by then stays. A search through it for garbage would hold all screens up for 0.2 s.
    (settled := threading.Timer(30, gc.freeze)).daemon = True
    settled.start()
    while True:
        time.sleep(0.5)  # Python handles a signal that hit another thread only when this one wakes.
        check()
