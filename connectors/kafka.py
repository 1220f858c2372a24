"""Messages from Kafka, each handled at least once."""

import logging
from collections.abc import Callable
from contextlib import suppress
from threading import Event
from typing import Any, Final

from confluent_kafka import Consumer, KafkaError, KafkaException, Message

from connectors.kafka_settings import KafkaSettings

CONNECTING: Final = "Connecting to Kafka"
_log: Final = logging.getLogger(__name__)
# librdkafka repeats each failure on every attempt; `report` gets it once.
_client_log: Final = _log.getChild("librdkafka")
_client_log.setLevel(logging.CRITICAL)
CLIENT: Final[dict[str, Any]] = {"enable.metrics.push": False, "logger": _client_log}
_CONSUMER: Final = {
    "enable.auto.offset.store": False,  # or an offset would be committed before its message is stored
    "auto.commit.interval.ms": 1000,
    "auto.offset.reset": "earliest",  # or a new group would skip the backlog
    "heartbeat.interval.ms": 500,
    "topic.metadata.refresh.interval.ms": 5000,  # finds a topic that is created after the start
    "reconnect.backoff.max.ms": 2000,
    "socket.keepalive.enable": True,
    "fetch.wait.max.ms": 100,
}
_BATCH: Final = 2000
_RETRY_S: Final = 1.0


def consume(
    settings: KafkaSettings,
    group: str,
    handle: Callable[[list[Message]], None],
    report: Callable[[str | None], None],
    stop: Event,
    session_timeout_ms: int = 10_000,
) -> None:
    """Give `handle` batch after batch until `stop`. Offsets are committed only once it has returned.

    A batch on which it raises is tried again. `report` gets what is wrong, or None when all is well. After a crash,
    the successor waits `session_timeout_ms` for its partitions.
    """
    fault: str | None = None
    joined = False

    def on_error(error: KafkaError) -> None:
        nonlocal fault
        if error.fatal():
            raise KafkaException(error)
        # The first error names the cause, and the later ones only repeat it in other words.
        fault = fault or f"No events arrive, since Kafka fails: {error.str()}"

    def on_assign(*_: object) -> None:
        nonlocal joined
        joined = True

    own = {"bootstrap.servers": settings.bootstrap_servers, "group.id": group, "error_cb": on_error}
    consumer = Consumer(CLIENT | _CONSUMER | own | {"session.timeout.ms": session_timeout_ms})
    try:
        consumer.subscribe(settings.topics, on_assign=on_assign)
        while not stop.is_set():
            batch = []
            for message in consumer.consume(_BATCH, timeout=0.1):
                if error := message.error():
                    on_error(error)
                else:
                    batch.append(message)
            if batch and _handled(batch, handle, report, stop):
                for message in {(last.topic(), last.partition()): last for last in batch}.values():
                    # A partition that has gone to another consumer is read again there.
                    with suppress(KafkaException):
                        consumer.store_offsets(message)
            # The client tells of a failure and never of the recovery, so ask.
            if fault and (topics := _topics(consumer)) is not None:
                missing = [topic for topic in settings.topics if topic not in topics]
                fault = f"Kafka has no topic {missing[0]!r}" if missing else None
            report(fault or (None if joined else CONNECTING))
    finally:
        consumer.close()


def _handled(
    batch: list[Message], handle: Callable[[list[Message]], None], report: Callable[[str | None], None], stop: Event
) -> bool:
    while True:
        try:
            handle(batch)
            return True
        except Exception as error:
            report(f"Events cannot be stored: {error}")
            if stop.wait(_RETRY_S):
                return False


def _topics(consumer: Consumer) -> set[str] | None:
    try:
        return set(consumer.list_topics(timeout=0.5).topics)
    except KafkaException:
        return None
