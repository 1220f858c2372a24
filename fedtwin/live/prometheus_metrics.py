"""The Prometheus counters and timers that a serving process keeps, and gives out at `/metrics`."""

from typing import Final

from prometheus_client import Counter, Gauge, Histogram

MESSAGES: Final = Counter("fedtwin_messages", "Messages stored or set aside", ["plant", "feed"])
UNREADABLE_MESSAGES: Final = Counter(
    "fedtwin_unreadable_messages", "Messages set aside, wholly or in part", ["plant", "feed"]
)
EVENTS: Final = Counter("fedtwin_events", "Events in messages, new or repeats", ["plant", "outcome"])
KAFKA_LAG: Final = Gauge("fedtwin_kafka_lag_messages", "Messages that wait in this process's partitions", ["plant"])
BATCH_SECONDS: Final = Histogram(
    "fedtwin_batch_seconds", "Time to read and store a batch of messages", ["plant", "feed"]
)
UPDATE_SECONDS: Final = Histogram("fedtwin_update_seconds", "Time to renew a unit's state", ["plant", "unit", "twin"])
TWIN_FAILURES: Final = Counter("fedtwin_twin_failures", "Updates in which a twin failed", ["plant", "unit", "twin"])
PUBLISHED_MESSAGES: Final = Counter(
    "fedtwin_published", "Messages of advice, delivered or failed", ["plant", "outcome"]
)
