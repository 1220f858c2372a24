"""One process with a plant's three roles: the ingester, the worker and the web."""

import ipaddress
import logging
import signal
import socket
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from importlib.metadata import entry_points
from pathlib import Path
from typing import Final

import uvicorn

from connectors.kafka_mock import Topic, mock_topic
from fedtwin import feed, summaries, worker
from fedtwin.live import LivePlant, first_line
from fedtwin.plant import Plant, open_plant
from fedtwin.replay import Replay, play, replay_of_file
from twins.errors import InputError

Job = Callable[[threading.Event], None]  # works until the event is set

_STOPPING_S: Final = 3.0  # Every write is a transaction, so a thread that takes longer can be left behind.
_MOST_IN_FLIGHT: Final = 500  # messages; the mock broker drops what it has no room for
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
    replay: str | Path | None = None,
    speed: float = 1.0,
    on_ready: Callable[[str], None] = lambda url: print(f"Serving on {url} (Ctrl-C stops it)", flush=True),
) -> None:
    """Consume the plant's Kafka topics and show its page, until Ctrl-C or SIGTERM. Port 0 takes any free port.

    With `replay`, a native file's events take the place of the topics, `speed` times faster than real time.
    """
    if replay is None and speed != 1:
        raise InputError("a speed needs a file to replay")
    with until_stopped(), listening(host, port) as listener, open_plant(directory) as plant:
        played = None if replay is None else replay_of_file(Path(replay), plant.config, speed, _log.warning)
        with serving(listener, [(plant, played)]) as server:
            on_ready(server.url)
            sleep_forever()


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def listening(host: str, port: int) -> socket.socket:
    if not is_loopback(host):
        raise InputError(
            f"{host!r} is refused: the page has no login, so it is served only on this machine (127.0.0.1 or ::1). "
            "From another machine, use an SSH tunnel"
        )
    if not 0 <= port <= 65535:
        raise InputError(f"the port must be from 0 to 65535, and is {port}")
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        reason = (error.strerror or str(error)).partition(" (")[0].lower()
        raise InputError(f"port {port} on {host} cannot be used: {reason}. Choose another with --port") from None


@contextmanager
def serving(
    listener: socket.socket, plants: Sequence[tuple[Plant, Replay | None]], held_back: worker.HeldBack = lambda _: False
) -> Iterator[Server]:
    """Run every role of these plants in threads. A plant with a replay never touches its real topics."""
    with ExitStack() as stack:
        roles = [_roles(plant, replay, held_back, stack) for plant, replay in plants]
        lives = tuple(live for live, _ in roles)
        # The pages lie a layer above this package, which therefore cannot import them.
        application = entry_points(group="fedtwin.web")["application"].load()(lives)
        web = uvicorn.Server(uvicorn.Config(application, log_config=None, access_log=False, ws="none"))
        stop = threading.Event()
        threads = [threading.Thread(target=web.run, args=([listener],), name="web", daemon=True)]
        for live, jobs in roles:
            for role, job in jobs.items():
                threads.append(threading.Thread(target=_persist, args=(live, role, job, stop), name=role, daemon=True))
        host, port = listener.getsockname()[:2]
        try:
            for thread in threads:
                thread.start()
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


def sleep_forever() -> None:
    while True:
        time.sleep(0.5)  # Python handles a signal that hit another thread only when this one wakes.


def _roles(
    plant: Plant, replay: Replay | None, held_back: worker.HeldBack, stack: ExitStack
) -> tuple[LivePlant, Mapping[str, Job]]:
    jobs: dict[str, Job] = {}
    if replay is not None:
        topic = stack.enter_context(mock_topic())
        live = LivePlant(plant, f"Replay of {replay.name}, over an embedded Kafka broker", replay.clock)
        ingester = feed.Ingester(live, topic.settings)
        jobs = {feed.ROLE: ingester.run, "replay": partial(_replay, replay, topic, ingester)}
    elif kafka := plant.config.kafka:
        live = LivePlant(plant, f"Kafka: {', '.join(kafka.topics)}")
        jobs = {feed.ROLE: feed.Ingester(live, kafka).run}
    else:
        live = LivePlant(plant)
    return live, jobs | {
        worker.ROLE: worker.Worker(live, held_back).run,
        summaries.ROLE: partial(summaries.keep_up, live),
    }


def _replay(replay: Replay, topic: Topic, ingester: feed.Ingester, stop: threading.Event) -> None:
    sent = 0

    def send(message: bytes) -> None:
        nonlocal sent
        while sent - ingester.messages > _MOST_IN_FLIGHT and not stop.wait(0.01):
            pass
        topic.send(message)
        sent += 1

    # At speed, the first heat would be over before the consumer had joined and the twin had loaded.
    while feed.ROLE in ingester.live.problems or not ingester.live.working.is_set():
        if stop.wait(0.05):
            return
    play(replay, send, stop)


def _persist(live: LivePlant, role: str, job: Job, stop: threading.Event) -> None:
    """Start a job again whenever it fails, and say so on the page. It withdraws the problem once it works."""
    while True:
        try:
            job(stop)
            return
        except Exception as error:
            if live.report(role, f"The {role} fails: {first_line(error)}"):
                _log.exception("The %s of %s failed, and starts again", role, live.plant.config.name)
        if stop.wait(1):
            return
