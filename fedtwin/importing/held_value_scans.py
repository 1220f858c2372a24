"""Keep the last scans of held values in the store, so that an ingester can carry on after a restart.

A held value is one that a control system repeats in every message (a scan) until it changes, such as the last dip
temperature. Only a change is an event. Without the scan before it, an ingester that has just started, or has taken
over a Kafka partition, would miss the first change.
"""

from base64 import b64decode, b64encode
from io import BytesIO

import pandas as pd

from fedtwin.importing.mapping_fingerprint import mapping_fingerprint
from fedtwin.plant import Plant
from fedtwin.store.source_watermarks import read_watermark, save_watermark
from fedtwin_connectors.held_values import HeldValues
from fedtwin_connectors.message_reader import MessageReader


class StoredScans:
    """Copies the last scans between a message reader and the store, for each source that has held values."""

    def __init__(self, plant: Plant, reader: MessageReader) -> None:
        self._store, self._held = plant.store, reader.held
        self._mappings = {
            name: mapping_fingerprint(source, plant.config)
            for name, source in plant.config.sources.items()
            if source.topic and any(event.held for event in source.event_mappings())
        }
        self._known: dict[str, tuple[str, str]] = {}

    def recall(self) -> None:
        """Give the reader the stored scans, unless it has them already."""
        for name, mapping in self._mappings.items():
            if (mark := read_watermark(self._store, f"scans of {name}", mapping)) and mark != self._known.get(name):
                scans = pd.read_parquet(BytesIO(b64decode(mark[1])))
                self._held[name].add(scans.assign(row_key=scans.get("row_key", 0)))  # Version 0.3 stored no row key.
                self._known[name] = mark

    def forget(self) -> None:
        """Clear the reader's scans after a failed batch, since they may have displaced the last stored scan."""
        self._held.update({name: HeldValues() for name in self._mappings})
        self._known.clear()

    def save(self) -> None:
        """Store the reader's scans if they have changed."""
        for name, mapping in self._mappings.items():
            if (rows := self._held[name].rows) is not None:
                mark = "parquet", b64encode(rows.to_parquet(index=False)).decode()
                if mark != self._known.get(name):
                    save_watermark(self._store, f"scans of {name}", mapping, mark)
                    self._known[name] = mark
