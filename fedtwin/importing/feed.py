"""The ingester: a broker's messages into the store."""

import logging
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from threading import Event
from typing import Final

import pandas as pd
from sqlalchemy import Connection

from fedtwin.clock import wall_ms
from fedtwin.importing.scans import Scans
from fedtwin.live import metrics
from fedtwin.live.live_plant import LivePlant
from fedtwin.store.letters import append_messages, described, keep
from fedtwin.store.recovery import StoredOffsets
from fedtwin_connectors import kafka, mqtt
from fedtwin_connectors.brokers import Batch
from fedtwin_connectors.kafka_settings import KafkaSettings
from fedtwin_connectors.messages import MessageReader
from fedtwin_connectors.mqtt_settings import MqttSettings

KAFKA: Final = "Kafka ingester"
MQTT: Final = "MQTT ingester"
_LOG_EVERY_MS: Final = 60_000  # for one reason: a signal at 1 Hz may be unreadable for weeks
_log: Final = logging.getLogger(__name__)


class Ingester:
    def __init__(self, live: LivePlant, role: str) -> None:
        self.live, self.role, config = live, role, live.plant.config
        self.messages = 0  # stored or set aside
        self._reader = MessageReader(config.sources, config.vocabulary)
        self._scans = Scans(live.plant, self._reader)
        self._strange_units: set[str] = set()
        self._logged: set[str] = set()
        self._logged_ms = 0

    def from_kafka(self, settings: KafkaSettings) -> Callable[[Event], None]:
        plant, report = self.live.plant, partial(self.live.report, self.role)
        client, group = kafka.client_settings(settings, plant.directory), settings.group or self._own_name
        report(kafka.CONNECTING)
        on_lag = metrics.LAG.labels(plant.config.name).set
        offsets = StoredOffsets(plant.store.engine, group)
        return partial(kafka.consume, settings, client, group, self.store, report, on_lag=on_lag, offsets=offsets)

    def from_mqtt(self, settings: MqttSettings) -> Callable[[Event], None]:
        report = partial(self.live.report, self.role)
        make = partial(mqtt.new_client, settings, self.live.plant.directory, settings.client_id or self._own_name)
        make()  # A mistake in the settings should stop the start.
        report(mqtt.CONNECTING)
        return partial(mqtt.consume, settings, make, self.store, report)

    def store(self, batch: Batch) -> None:
        """When this returns, each message is in the database, as events or as a dead letter."""
        store, name, now_ms = self.live.plant.store, self.live.plant.config.name, self.live.clock()
        self.live.heard_ms[self.role] = wall_ms()
        with metrics.BATCH.labels(name, self.role).time(), ExitStack() as on_failure:
            on_failure.callback(self._scans.forget)
            self._scans.recall()
            read, before = self._reader.read(batch.messages, max(now_ms, wall_ms())), store.position()

            def settle(connection: Connection, span: range, rows: pd.DataFrame) -> None:
                keep(
                    connection, batch, {index: why for index, why in read.faults.items() if index in span}, rows, before
                )

            new = repeats = 0
            if len(read.rows) or read.faults:
                new, repeats = append_messages(store, read.rows, range(len(batch.messages)), read.faults, settle)
            self._scans.save()
            on_failure.pop_all()
        self.messages += len(batch.messages)
        metrics.MESSAGES.labels(name, self.role).inc(len(batch.messages))
        metrics.UNREADABLE.labels(name, self.role).inc(len(read.faults))
        metrics.EVENTS.labels(name, "new").inc(new)
        metrics.EVENTS.labels(name, "repeat").inc(repeats)
        self._note_units(read.rows, now_ms)
        self._log_faults(batch, read.faults)

    @property
    def _own_name(self) -> str:
        return f"fedtwin-{self.live.plant.config.name}"

    def _note_units(self, rows: pd.DataFrame, now_ms: int) -> None:
        named = (rows["heat"].array != "") & (rows["time_ms"].to_numpy() <= now_ms)
        for unit in rows["unit"].unique().tolist():
            if unit in self.live.plant.config.units:
                if len(heats := rows["heat"].array[named & (rows["unit"].array == unit)]):
                    self.live.heard[unit] = heats[-1]
            elif unit and unit not in self._strange_units:
                _log.warning("Events of unit %r are stored and not shown, since plant.toml does not list it", unit)
                self._strange_units.add(unit)

    def _log_faults(self, batch: Batch, faults: dict[int, str]) -> None:
        if wall_ms() - self._logged_ms > _LOG_EVERY_MS:
            self._logged, self._logged_ms = set(), wall_ms()
        reasons = {index: described(fault)["reason"] for index, fault in faults.items()}
        counts = Counter(reasons.values())
        for index, reason in reasons.items():
            if reason not in self._logged:
                self._logged.add(reason)
                where = f"{batch.messages[index][0]}, {batch.place(index)}"
                fields = {"plant": self.live.plant.config.name, "role": self.role, "reason": reason}
                _log.warning("Dead letters: %d, first at %s: %s", counts[reason], where, faults[index], extra=fields)
