"""Messages of any transport to rows, with a reason for each that cannot be read."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Final, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fedtwin_connectors.cells import as_cells, filled
from fedtwin_connectors.held import Held
from fedtwin_connectors.mapping import map_table, needed_columns
from fedtwin_connectors.names import Vocabulary
from fedtwin_connectors.rows import as_rows, concat_rows
from fedtwin_connectors.sources import Source
from fedtwin_connectors.spelling import Spelling
from fedtwin_connectors.tables import Context, Table, json_table
from fedtwin_connectors.times import iso_cells
from fedtwin_twins.events import concat_events

MOST_MESSAGE_BYTES: Final = 1_000_000
Message: TypeAlias = tuple[str, bytes | None, int]  # the topic, the payload, and when it was sent, in ms since 1970

_NATIVE: Final = Source(topic="#", native=True)
# A message must mean the same in any batch, so nothing is inferred from its neighbours.
_SPELLING: Final = Spelling(decimal=".", thousands=False, dates="year-first")


@dataclass(frozen=True)
class Messages:
    rows: pd.DataFrame  # see connectors.rows; `delivery` counts the messages from 1
    faults: dict[int, str]  # by index in the batch. The readable rows of such a message are in `rows` all the same.


class MessageReader:
    """A topic that a source names is mapped. Any other holds native rows or FIWARE entities."""

    def __init__(self, sources: Mapping[str, Source], vocabulary: Vocabulary) -> None:
        self._sources = {name: source for name, source in sources.items() if source.topic} | {"": _NATIVE}
        self._vocabulary = vocabulary
        self.held = {name: Held() for name in self._sources}
        self._readers = lru_cache(10_000)(self._readers_of)

    def read(self, messages: Sequence[Message], now_ms: int) -> Messages:
        """Reading a batch again gives the same rows."""
        faults: dict[int, str] = {}
        shares: dict[str, list[int]] = {}
        for index, (topic, payload, _) in enumerate(messages):
            if len(payload or b"") > MOST_MESSAGE_BYTES:
                faults[index] = f"larger than {MOST_MESSAGE_BYTES:,} bytes"
            elif payload:
                for name in self._readers(topic):
                    shares.setdefault(name, []).append(index)
        parts = [part for name, own in shares.items() for part in self._guarded(name, messages, own, now_ms, faults)]
        return Messages(concat_rows(parts) if parts else as_rows(concat_events([])), dict(sorted(faults.items())))

    def _readers_of(self, topic: str) -> list[str]:
        return [name for name, source in self._sources.items() if name and _covers(source.topic or "", topic)] or [""]

    def _guarded(
        self, name: str, messages: Sequence[Message], own: list[int], now_ms: int, faults: dict[int, str]
    ) -> list[pd.DataFrame]:
        try:
            return self._rows(name, messages, own, now_ms, faults)
        except Exception as error:  # Whatever a message does to the reader, it must cost only that message.
            if len(own) == 1:
                faults[own[0]] = f"cannot be read: {error}"[:200]
                return []
        halves = own[: len(own) // 2], own[len(own) // 2 :]
        return [part for half in halves for part in self._guarded(name, messages, half, now_ms, faults)]

    def _rows(
        self, name: str, messages: Sequence[Message], own: list[int], now_ms: int, faults: dict[int, str]
    ) -> list[pd.DataFrame]:
        source, found = self._sources[name], dict[int, tuple[str, str]]()
        context = Context(now_ms, sent_ms=np.array([message[2] for message in messages], np.int64), faults=found)
        documents = [(index + 1, messages[index][1] or b"") for index in own]
        keys = [*needed_columns(source), "$untimed"]
        table = json_table("message", documents, keys, source.over(_SPELLING), context, source, True)
        table = _with_envelope(table, messages)
        parts = [map_table(name, source, table, table, self._vocabulary, None, held := self.held[name]).rows]
        if (changes := held.changes()) is not None:
            parts.append(changes[changes["time_ms"] >= held.since_ms])
            held.forget_old()
        for line, (reason, shown) in found.items():
            faults.setdefault(line - 1, f"{reason}: {shown!r}" if shown else reason)
        return parts


def _covers(pattern: str, topic: str) -> bool:
    """With MQTT's wildcards, which no Kafka topic holds."""
    regex = re.escape(pattern).replace(r"\+", "[^/]*").replace(r"/\#", "(/.*)?").replace(r"\#", ".*")
    return re.fullmatch(regex, topic, re.DOTALL) is not None


def _with_envelope(table: Table, messages: Sequence[Message]) -> Table:
    """Fill the columns `$time`, `$topic`, and `$topic.1` for the topic's first level."""
    columns, lines = dict(table.columns), table.lines.tolist()
    untimed = filled(table["$untimed"])  # a FIWARE entity need not say when
    if "$time" in columns or untimed.any():
        columns["$time"] = iso_cells(np.array([messages[line - 1][2] for line in lines], np.int64))
        if untimed.any():
            columns["time"] = pc.if_else(untimed, columns["$time"], table["time"])
    for key in columns:
        if match := re.fullmatch(r"\$topic(?:\.(\d+))?", key):
            topics = [messages[line - 1][0] for line in lines]
            if level := int(match[1] or 0):
                topics = ["".join(topic.split("/")[level - 1 : level]) for topic in topics]
            columns[key] = as_cells(pa.array(topics, pa.string()))
    return replace(table, columns=columns)
