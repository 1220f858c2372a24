"""Poll a plant's SQL sources for new rows, while the plant is served.

A source's watermark column grows with each new row, as a timestamp or a serial number does. The watermark is the
value up to which the rows have been stored, so a poll asks only for the rows from there on. A second job reads the
whole query now and then, to catch rows that changed without moving the watermark.
"""

import logging
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from threading import Event
from typing import Final

import numpy as np
from sqlalchemy import Connection

from fedtwin.importing.file_and_sql_import import (
    NoEventsError,
    data_folder,
    import_sources,
    mapping_fingerprint,
    store_readings,
)
from fedtwin.live.live_plant import LivePlant
from fedtwin.store import import_transactions
from fedtwin.store.import_claims import claims_of, concat_sorted, identities_of, is_in_sorted
from fedtwin.store.source_watermarks import read_watermark, save_watermark
from fedtwin_connectors.event_parsing import ParsedEvents
from fedtwin_connectors.event_rows import concat_rows
from fedtwin_connectors.source_mapping import read_source
from fedtwin_connectors.source_settings import OPTIONAL_COLUMNS, Source, TableLocation
from fedtwin_connectors.sql_queries import read_only_connection, result_pieces
from fedtwin_connectors.sql_watermark import Mark, WatermarkQuery
from fedtwin_connectors.table_reader import LISTED_AS_MISSING, NOT_MAPPED, ReadContext, TextTable
from fedtwin_twins.events import HOUR_MS, MINUTE_MS

_POLL_S: Final = 5.0
_MOST_ROWS: Final = 200_000  # A poll holds this many rows in memory. With more, it is stored like an import.
_log: Final = logging.getLogger(__name__)


def jobs(live: LivePlant) -> dict[str, Callable[[Event], None]]:
    """Return the polling and rereading jobs by name. Each runs until the event that it is given is set."""
    found: dict[str, Callable[[Event], None]] = {}
    for name, source in live.plant.config.sources.items():
        if source.polled:
            found[_job_name(name)] = SqlPoller(live, name).run
        if source.watermark:
            found[_job_name(name, "rereading")] = partial(_reread_periodically, live, name)
    return found


class SqlPoller:
    """Polls one SQL source.

    It reads from the watermark as it stood `overlap_min` ago, because a row may be committed long after it got its
    value in the watermark column.
    """

    def __init__(self, live: LivePlant, name: str) -> None:
        self._live, self._name = live, name
        self._source: Source = live.plant.config.sources[name]
        self._mapping = mapping_fingerprint(self._source, live.plant.config)
        # The recent watermarks, oldest first, each with the time at which it was seen. A poll reads from the oldest.
        self._marks: deque[tuple[int, Mark | None]] = deque()
        self._saved: Mark | None = None
        self._stored = concat_sorted([])  # the claims of the last poll
        self._reasons = {NOT_MAPPED, LISTED_AS_MISSING}  # Rows set aside for these reasons need no (further) warning.

    def run(self, stop: Event) -> None:
        """Poll at the source's interval until `stop` is set."""
        while True:
            self.poll()
            self._live.report(_job_name(self._name), None)
            if stop.wait(self._source.poll_s or _POLL_S):
                return

    def poll(self) -> None:
        """Read and store the new rows once, and then advance the watermark."""
        plant, source, now_ms = self._live.plant, self._source, self._live.clock()
        key = f"{self._mapping} {source.watermark}"
        if not self._marks:
            self._saved = read_watermark(plant.store, self._name, key)
            self._marks.append((now_ms, self._saved))
        with read_only_connection(f"sources.{self._name}", source, data_folder(plant)) as connection:
            query = WatermarkQuery(f"sources.{self._name}", source, connection)
            newest = query.safe_mark(now_ms, plant.config.timezone)
            readings = self._readings(connection, query, now_ms)
            in_memory: list[ParsedEvents] = []
            while sum(each.rows_read for each in in_memory) < _MOST_ROWS and (reading := next(readings, None)):
                in_memory.append(reading)
            if (more := next(readings, None)) is None:
                self._store(in_memory)
            else:
                self._store_as_import(chain(in_memory, [more], readings))

        # Only now that the rows are stored may the watermark move.
        if newest != self._marks[-1][1]:
            self._marks.append((now_ms, newest))
        if self._marks[0][1] is None and newest is not None:  # The history was read whole, and once is enough.
            self._marks.popleft()
        while len(self._marks) > 1 and self._marks[1][0] <= now_ms - source.overlap_min * MINUTE_MS:
            self._marks.popleft()
        if (oldest := self._marks[0][1]) is not None and oldest != self._saved:
            save_watermark(plant.store, self._name, key, oldest)
            self._saved = oldest

    def _readings(self, connection: Connection, query: WatermarkQuery, now_ms: int) -> Iterator[ParsedEvents]:
        """Run the query and yield its events in pieces. Warn once of each reason for which rows are set aside."""
        plant, source = self._live.plant, self._source

        def read(origin: TableLocation, needed: Sequence[str]) -> Iterator[TextTable]:
            result = connection.execute(query.since(self._marks[0][1]))
            optional = OPTIONAL_COLUMNS if source.native else ()
            return result_pieces(
                f"sources.{self._name}", result, needed, origin.with_defaults_from(plant.config.files), optional
            )

        for reading in read_source(
            self._name, source, read, plant.config.vocabulary, ReadContext(now_ms, plant.directory)
        ):
            for entry in reading.set_aside:
                if entry.reason not in self._reasons:
                    self._reasons.add(entry.reason)
                    _log.warning("Set aside, %s. `fedtwin import --dry-run` counts all such rows", entry)
            yield reading

    def _store(self, readings: list[ParsedEvents]) -> None:
        """Store the rows that the last poll did not have. Use a full import where stored events may have to go."""
        store, rows = self._live.plant.store, concat_rows([reading.rows for reading in readings])
        claims = claims_of(rows)
        identities = identities_of(claims)
        if (fresh := ~is_in_sorted(identities, self._stored)).any():
            if not len(self._stored):  # This is the first poll, and the mapping may have changed since the last run.
                self._store_as_import(readings)
            else:
                changed = rows[np.isin(rows["origin"], claims["origin"][fresh])]
                import_transactions.append(
                    store, [import_transactions.ImportPiece(self._name, self._mapping, changed, claims[fresh])]
                )
                # A row that was changed back looks like an old version that comes again.
                if self._source.revises and import_transactions.any_superseded(store, changed):
                    self._store_as_import(readings)
        self._stored = concat_sorted([identities])

    def _store_as_import(self, readings: Iterable[ParsedEvents]) -> None:
        """Store the rows as an import does, which also removes the events that they replace."""
        with suppress(NoEventsError):
            named = ((self._name, each) for each in readings)
            store_readings(self._live.plant, {self._name: self._source}, named, whole=self._marks[0][1] is None)


def _reread_periodically(live: LivePlant, name: str, stop: Event) -> None:
    """Import the whole query every `reread_h` hours, for rows that came or changed without moving the watermark."""
    source, store = live.plant.config.sources[name], live.plant.store
    while True:
        role, now_ms = _job_name(name, "rereading"), live.clock()
        last_reread = read_watermark(store, role, "")
        if last_reread is None or now_ms - int(last_reread[1]) >= source.reread_h * HOUR_MS:
            if last_reread is not None:  # The first poll reads all.
                with suppress(NoEventsError):
                    import_sources(live.plant, {name: source})
            save_watermark(store, role, "", ("int", str(now_ms)))
        live.report(role, None)
        if stop.wait(min(60, source.reread_h * 3600)):
            return


def _job_name(name: str, doing: str = "polling") -> str:
    """Return the name of a job in the server's health report."""
    return f"{doing} of {name}"
