"""The ingester: Kafka's messages into the store."""

import logging
from threading import Event
from typing import Final

import pandas as pd
from confluent_kafka import Message

from connectors.kafka import CONNECTING, consume
from connectors.kafka_settings import KafkaSettings
from connectors.native import events_from_messages
from fedtwin.live import LivePlant

ROLE: Final = "ingester"
_log: Final = logging.getLogger(__name__)


class Ingester:
    def __init__(self, live: LivePlant, settings: KafkaSettings) -> None:
        self.live, self.settings = live, settings
        self.messages = 0  # stored or set aside
        self._strange_units: set[str] = set()
        live.report(ROLE, CONNECTING)

    def run(self, stop: Event) -> None:
        group = self.settings.group or f"fedtwin-{self.live.plant.config.name}"
        consume(self.settings, group, self._store, self._report, stop)

    def _report(self, problem: str | None) -> None:
        was_well = self.live.problems.get(ROLE, CONNECTING) == CONNECTING
        if self.live.report(ROLE, problem) and problem and was_well:
            _log.warning("%s", problem)

    def _store(self, batch: list[Message]) -> None:
        now_ms = self.live.clock()
        for rows in self._read(batch):
            self.live.plant.store.append(rows)
            for unit in self.live.plant.config.units:
                named = rows["heat"][(rows["unit"] == unit) & (rows["heat"] != "") & (rows["time_ms"] <= now_ms)]
                if len(named):
                    self.live.heard[unit] = named.iloc[-1]
            for unit in set(rows["unit"]) - {"", *self.live.plant.config.units} - self._strange_units:
                _log.warning("Events of unit %r are stored and not shown, since plant.toml does not list it", unit)
                self._strange_units.add(unit)
        self.messages += len(batch)

    def _read(self, batch: list[Message]) -> list[pd.DataFrame]:
        config = self.live.plant.config
        payloads = [message.value() for message in batch]
        try:
            reading = events_from_messages(payloads, config.timezone, config.units, config.materials)
        except Exception as error:
            # Whatever a message does to the reader, it must cost only that message.
            if len(batch) > 1:
                return self._read(batch[: len(batch) // 2]) + self._read(batch[len(batch) // 2 :])
            _log.warning("Set aside %s: %s", _place(batch[0]), error)
            return []
        for entry in reading.set_aside:
            first = _place(batch[entry.line - 1])
            _log.warning("Set aside %d: %s, first at %s: %.200r", entry.count, entry.reason, first, entry.value)
        return [reading.rows]


def _place(message: Message) -> str:
    return f"{message.topic()}, partition {message.partition()}, offset {message.offset()}"
