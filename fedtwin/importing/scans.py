"""The last scans of held values, kept in the store.

Only a change is an event. An ingester that has just started, or taken a partition over, would miss the first one.
"""

from base64 import b64decode, b64encode
from io import BytesIO

import pandas as pd

from fedtwin.importing.ingest import fingerprint
from fedtwin.plant import Plant
from fedtwin.store.watermarks import read_mark, save_mark
from fedtwin_connectors.held import Held
from fedtwin_connectors.messages import MessageReader


class Scans:
    def __init__(self, plant: Plant, reader: MessageReader) -> None:
        self._store, self._held = plant.store, reader.held
        self._mappings = {
            name: fingerprint(source, plant.config)
            for name, source in plant.config.sources.items()
            if source.topic and any(event.held for event in source.each_event())
        }
        self._known: dict[str, tuple[str, str]] = {}

    def recall(self) -> None:
        for name, mapping in self._mappings.items():
            if (mark := read_mark(self._store, f"scans of {name}", mapping)) and mark != self._known.get(name):
                self._held[name].add(pd.read_parquet(BytesIO(b64decode(mark[1]))))
                self._known[name] = mark

    def forget(self) -> None:
        """After a batch that was not stored: its scans may have pushed out the last one before it."""
        self._held.update({name: Held() for name in self._mappings})
        self._known.clear()

    def save(self) -> None:
        for name, mapping in self._mappings.items():
            if (rows := self._held[name].rows) is not None:
                mark = "parquet", b64encode(rows.to_parquet(index=False)).decode()
                if mark != self._known.get(name):
                    save_mark(self._store, f"scans of {name}", mapping, mark)
                    self._known[name] = mark
