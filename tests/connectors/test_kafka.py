import os
import socket
import threading
from contextlib import contextmanager

from connectors.kafka import consume
from connectors.kafka_settings import KafkaSettings
from tests.live import kafka_topic, until

# The mock waits this long before a successor may join, and Kafka allows no less than 6 s.
SESSION_MS = 6000 if os.environ.get("FEDTWIN_TEST_KAFKA") else 2500


@contextmanager
def consuming(settings, handle):
    reports, stop = [], threading.Event()
    thread = threading.Thread(target=consume, args=(settings, "test", handle, reports.append, stop, SESSION_MS))
    thread.start()
    try:
        yield reports
    finally:
        stop.set()
        thread.join()


def test_only_what_was_stored_is_committed():
    stored, refused = [], []

    def store(batch):
        values = [message.value() for message in batch]
        if b"late" in values and len(refused) < 2:
            refused.append(values)
            raise OSError("the disk is full")
        stored.extend(values)

    with kafka_topic() as topic:
        topic.send(b"backlog")
        topic.send(None)
        with consuming(topic.settings, store) as reports:
            until(lambda: len(stored) == 2)
            topic.send(b"late")
            until(lambda: refused)
        assert stored == [b"backlog", None]
        assert "Events cannot be stored: the disk is full" in reports

        # The successor gets only the refused message, and tries it until the store takes it.
        with consuming(topic.settings, store) as reports:
            until(lambda: len(stored) > 2 and reports[-1] is None)
    assert stored == [b"backlog", None, b"late"]
    assert refused == [[b"late"], [b"late"]]


def test_a_dead_broker_is_reported():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        with consuming(KafkaSettings(bootstrap_servers=address, topics=["events"]), print) as reports:
            until(lambda: reports and "fails" in reports[-1])
    assert address in reports[-1]
