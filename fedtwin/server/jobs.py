"""The jobs of a serving process: which each role has, and how they are kept running."""

import logging
import threading
from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack
from functools import partial
from threading import Event
from typing import Final

from fedtwin.importing import feed, polling
from fedtwin.learning import continual
from fedtwin.live.live_plant import WORKER_ROLE, HeldBack, LivePlant
from fedtwin.plant import Plant
from fedtwin.server import publishing, pulse, worker
from fedtwin.server.replay import Replay, play
from fedtwin.shop import summaries
from fedtwin.store.database import claim, first_line
from fedtwin_connectors.kafka import client_settings
from fedtwin_connectors.kafka_mock import Topic, mock_topic

Job = Callable[[Event], None]  # works until the event is set

ROLES: Final = ("ingest", "worker", "web")
_MOST_IN_FLIGHT: Final = 500  # messages; the mock broker drops what it has no room for
_AGAIN_S: Final = 1.0
_log: Final = logging.getLogger(__name__)


def jobs_of(
    plant: Plant, roles: Collection[str], replay: Replay | None, held_back: HeldBack, stack: ExitStack
) -> tuple[LivePlant, dict[str, Job]]:
    """A plant with a replay never touches its real brokers."""
    jobs: dict[str, Job] = {}
    kafka, mqtt = (None, None) if replay else (plant.config.kafka, plant.config.mqtt)
    feeds = {role: settings for role, settings in ((feed.KAFKA, kafka), (feed.MQTT, mqtt)) if settings}
    if replay:
        topic = stack.enter_context(mock_topic())
        live = LivePlant(plant, f"Replay of {replay.name}, over an embedded Kafka broker", replay.clock)
        ingester = feed.Ingester(live, feed.KAFKA)
        jobs = {feed.KAFKA: ingester.from_kafka(topic.settings), "replay": partial(_replay, replay, topic, ingester)}
    else:
        named = [f"{role.split()[0]}: {', '.join(settings.topics)}" for role, settings in feeds.items()]
        live = LivePlant(plant, " · ".join(named) or "No live feed")
    if kafka and "ingest" in roles:
        jobs[feed.KAFKA] = feed.Ingester(live, feed.KAFKA).from_kafka(kafka)
    if mqtt and "ingest" in roles:  # The broker keeps our messages in one session, which one client has at a time.
        jobs[feed.MQTT] = _alone(live, feed.MQTT, {feed.MQTT: feed.Ingester(live, feed.MQTT).from_mqtt(mqtt)})
    if "worker" in roles:
        jobs[WORKER_ROLE] = _alone(live, WORKER_ROLE, _workers_jobs(live, held_back, replay is None))

    watched = feeds if {"web", "worker"} & {*roles} else {}
    limits_s = {role: settings.silence_s for role, settings in watched.items() if settings.silence_s}
    needed = [*watched, WORKER_ROLE] if "web" in roles else [*watched]
    return live, jobs | {pulse.ROLE: pulse.Pulse(live, list(jobs), needed, limits_s).run}


def _workers_jobs(live: LivePlant, held_back: HeldBack, real: bool) -> dict[str, Job]:
    """All that one process of a plant does, and no two. Unless it is `real`, a replay feeds the plant."""
    plant = live.plant
    jobs: dict[str, Job] = {
        WORKER_ROLE: worker.Worker(live, held_back).run,
        summaries.ROLE: partial(summaries.keep_up, live),
        continual.ROLE: partial(continual.keep_learning, live, held_back),
    }
    if real and (kafka := plant.config.kafka) and kafka.publish_topic:
        client = client_settings(kafka, plant.directory)
        jobs[publishing.ROLE] = partial(publishing.publish_to, live, client, kafka.publish_topic)
    return (jobs | polling.jobs(live)) if real else jobs


def start(live: LivePlant, jobs: Mapping[str, Job], stop: Event) -> list[threading.Thread]:
    threads = [
        threading.Thread(target=_persist, args=(live, role, job, stop), name=role, daemon=True)
        for role, job in jobs.items()
    ]
    for thread in threads:
        thread.start()
    return threads


def _persist(live: LivePlant, role: str, job: Job, stop: Event) -> None:
    """Start a job again whenever it fails, and say so on the page. It withdraws the problem once it works."""
    while True:
        try:
            job(stop)
            return
        except Exception as error:
            live.report(role, f"The {role} fails: {first_line(error)}", error)
        if stop.wait(_AGAIN_S):
            return


def _alone(live: LivePlant, name: str, jobs: Mapping[str, Job]) -> Job:
    """Runs these jobs while no other process does. Until then it stands by."""

    def in_turn(job: Job, turn: threading.Lock, stop: Event) -> None:
        with turn:  # After an outage, a long job's last run may not be over. The others must not wait for it.
            job(stop)

    return partial(_lead, live, name, {role: partial(in_turn, job, threading.Lock()) for role, job in jobs.items()})


def _lead(live: LivePlant, name: str, jobs: Mapping[str, Job], stop: Event) -> None:
    with claim(live.plant.store.engine, name) as holds:
        while not holds():
            if name not in live.standing_by:
                _log.info("Another process is the %s, so this one stands by", name)
            live.standing_by.add(name)
            for role in jobs:
                live.report(role, None)
            if stop.wait(_AGAIN_S):
                return
        live.standing_by.discard(name)
        threads = start(live, jobs, over := Event())
        try:
            while not stop.wait(_AGAIN_S):
                holds()
        finally:
            over.set()
        for thread in threads:
            thread.join()


def _replay(replay: Replay, topic: Topic, ingester: feed.Ingester, stop: Event) -> None:
    sent = 0

    def send(message: bytes) -> None:
        nonlocal sent
        while sent - ingester.messages > _MOST_IN_FLIGHT and not stop.wait(0.01):
            pass
        topic.send(message)
        sent += 1

    # At speed, the first heat would be over before the consumer had joined and the twin had loaded.
    while feed.KAFKA in ingester.live.problems or not ingester.live.working.is_set():
        if stop.wait(0.05):
            return
    play(replay, send, stop)
