"""Import files and SQL queries into a plant's store, as `fedtwin import` does.

An import has three steps. It reads all sources into temporary files, so that nothing is stored if one of them fails.
It stores the events in short transactions, so that a server can run beside it. Then it removes orphaned events:
those that an earlier import stored and that their source has ceased to give, for example after a mapping was
corrected. A mapping is the part of plant.toml that says how a source's rows become events.

To find orphaned events, each event is stored with a claim, which notes the source and the row that it came from. See
`fedtwin.store.import_claims`.
"""

import heapq
import json
import os
import re
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from hashlib import blake2b
from operator import itemgetter
from pathlib import Path
from typing import Final

import numpy as np
from sqlalchemy.exc import DBAPIError

from fedtwin.clock import wall_ms
from fedtwin.importing import staged_source
from fedtwin.importing.import_report import ImportReport as ImportReport
from fedtwin.importing.import_report import ImportTally, SourceReport
from fedtwin.importing.reimport_checks import doubled, refuse_emptying, refuse_overwriting, rereads
from fedtwin.importing.staged_source import StagedSource
from fedtwin.plant import Plant, open_plant
from fedtwin.plant_config import PlantConfig
from fedtwin.progress import Progress, no_progress
from fedtwin.store import import_transactions
from fedtwin.store.database import error_summary
from fedtwin.store.import_claims import claims_of, concat_sorted, identities_of, is_in_sorted
from fedtwin.store.import_transactions import FILES
from fedtwin.store.orphaned_events import ClaimLedger
from fedtwin_connectors.disk_queue import DiskQueue
from fedtwin_connectors.event_parsing import ParsedEvents
from fedtwin_connectors.source_mapping import read_sources
from fedtwin_connectors.source_settings import Source
from fedtwin_connectors.table_reader import ReadContext
from fedtwin_connectors.text_cells import Integers
from fedtwin_twins.errors import InputError

_REMOVED_AT_ONCE: Final = 10_000
_PAUSE_S: Final = 0.11  # A writer that waits for SQLite tries every 0.1 s, so this pause lets it in.
# These keys of a source say where and when it is read. They have no bearing on what a row becomes.
_NON_MAPPING_KEYS: Final = {
    "file",
    "sheet",
    "url",
    "password_env",
    "password_file",
    "watermark",
    "poll_s",
    "overlap_min",
    "reread_h",
}


class NoEventsError(InputError):
    """A source was read, and gave no usable event."""


def import_(
    directory: str | Path,
    files: Sequence[str | Path] = (),
    progress: Progress = no_progress,
    *,
    dry_run: bool = False,
    replace: Collection[str] = (),
) -> ImportReport:
    """Import events into a plant's store, from native files or from the sources in its `plant.toml`.

    Events that are stored already count as repeats, so it is safe to import the same data again. If one file or source
    cannot be read, nothing is stored. If a source's mapping has changed, the events that the old mapping made of the
    same rows are removed.

    Parameters
    ----------
    directory : str or Path
        The plant's folder.
    files : sequence of str or Path, optional
        Native files, which have the columns of the event table. Without any, the files and queries under `[sources]` in
        `plant.toml` are imported.
    progress : callable, optional
        A function that is called with a line of text as the work goes on, such as `print`.
    dry_run : bool, default False
        Whether to report what would be stored, and store nothing.
    replace : collection of str, optional
        Names of sources. Their stored events are removed unless they still give them. It cannot be used with `files`.

    Returns
    -------
    ImportReport
        Its `sources` count the rows read, the `new` events, the `repeats`, and what was `set_aside` and why. It also
        has the number of `heats`, the range of each of the `signals`, and the names that `plant.toml` does not list.

    Raises
    ------
    InputError
        If there is nothing to import, a source cannot be read, or it gives no usable event.

    Examples
    --------
    The plant `north` has these events already, so all are repeats:

    >>> report = fedtwin.import_("north", ["events.csv"])
    >>> source = report.sources[0]
    >>> source.name, source.new, source.repeats > 0
    ('events.csv', 0, True)
    """
    with open_plant(directory) as plant:
        if files and replace:
            raise InputError("--replace takes a source of plant.toml, and goes without files")
        if files:
            sources = {str(file): Source(file=str(file), native=True) for file in files}
        else:
            sources = {name: source for name, source in plant.config.sources.items() if not source.topic}
        if not sources and not replace:
            raise InputError("There is nothing to import: name a file, or describe [sources] in plant.toml")
        return import_sources(plant, sources, progress, files=bool(files), dry_run=dry_run, replace=replace)


def import_sources(
    plant: Plant,
    sources: Mapping[str, Source],
    progress: Progress = no_progress,
    *,
    files: bool = False,
    dry_run: bool = False,
    replace: Collection[str] = (),
) -> ImportReport:
    """Read these sources and store their events. `files` says that they are native files which the user named."""
    config, context = plant.config, ReadContext(wall_ms(), plant.directory)
    folder = Path() if files else data_folder(plant)
    readings = read_sources(sources, folder, config.vocabulary, config.files, context)
    return store_readings(plant, sources, readings, progress, files=files, dry_run=dry_run, replace=replace)


def store_readings(
    plant: Plant,
    sources: Mapping[str, Source],
    readings: Iterable[tuple[str, ParsedEvents]],
    progress: Progress = no_progress,
    *,
    files: bool = False,
    dry_run: bool = False,
    replace: Collection[str] = (),
    whole: bool = True,
) -> ImportReport:
    """Store what has been read from the sources, remove the orphaned events, and return the report.

    `readings` yields the pieces of each source with its name. `whole` is false if they are only a part of it, as
    in a poll of its newest rows.
    """
    config, store, ledger = plant.config, plant.store, ClaimLedger.of(plant.store)
    if unknown := set(replace) - {*sources, *ledger.mappings}:
        raise InputError(f"There is no source {min(unknown)!r} to replace, in plant.toml or among those imported")
    staged = {
        name: StagedSource(
            FILES if files else name, mapping_fingerprint(source, config), DiskQueue(plant.directory), source.native
        )
        for name, source in sources.items()
    }
    # A source that was renamed has left its claims under the old name, which is "retired": plant.toml lacks it.
    # Only a source that has never been imported to the end can be the same source under its new name.
    new_sources = [] if files else [each for name, each in staged.items() if name not in ledger.finished]
    retired = set(ledger.mappings) - {*config.sources, FILES, import_transactions.MESSAGES}
    retired = retired if new_sources else retired.intersection(replace)
    # Stored events can become orphans if a source is replaced, renamed or mapped differently, or revises its rows.
    may_orphan = bool(replace or retired) or any(
        ledger.mappings[each.source] != {each.mapping} or sources[name].revises
        for name, each in staged.items()
        if each.source in ledger.mappings
    )
    # These sources may have brought events that were stored without a claim, so they are compared with such events.
    maybe_unclaimed = [name for name in sources if not files and (name in replace or name not in ledger.mappings)]
    maybe_unclaimed = maybe_unclaimed if ledger.unclaimed_upto else []
    tally, throttle = ImportTally(dry_run), _WriteThrottle()
    with _explain_storage_errors():
        for name, reading in readings:
            staged[name].add(reading, may_orphan)
            tally.add(name, reading.rows)
            progress(f"Reading {name}: {staged[name].rows_read:,} rows")
        _require_events(staged, files, bool(replace))
        if may_orphan or dry_run or maybe_unclaimed:
            progress("Comparing with the store")
            for each in staged.values():
                each.collect_hashes(DiskQueue(plant.directory))
        given_keys = concat_sorted([each.keys for each in staged.values()])
        orphans = concat_sorted(
            [doubled(ledger, staged[name], given_keys, name in replace) for name in maybe_unclaimed]
        )
        reread = rereads(ledger, sources, staged, retired, new_sources, replace, whole) if may_orphan else {}
        for name in set(sources).intersection(reread).difference(replace) if whole else ():
            refuse_overwriting(ledger, name, sources[name], reread[name])
            refuse_emptying(ledger, sources[name], staged[name], reread[name], given_keys, config)

        replaced = store.replaced_versions()
        new = (
            _count_new_events(ledger, staged, given_keys)
            if dry_run
            else _store_events(ledger, staged, throttle, progress)
        )
        replaced = store.replaced_versions() - replaced

        found, stale = ledger.leftovers(reread, given_keys)
        orphans = np.union1d(found, orphans)
        if not dry_run:
            for start in range(0, len(orphans), _REMOVED_AT_ONCE):
                progress(f"Removing leftovers: {start:,} of {len(orphans):,}")
                for positions in import_transactions.few_heats(store, orphans[start : start + _REMOVED_AT_ONCE]):
                    with throttle.turn():
                        import_transactions.remove(store, positions)
            ledger.strike_off(reread)
            ledger.finish(() if files else staged, config.sources)

    reports = tuple(
        SourceReport(
            name, each.rows_read, new[name], each.events - new[name], each.set_aside, each.unused_columns, each.halved
        )
        for name, each in staged.items()
    )
    return tally.report(config, reports, replaced, len(orphans), stale)


def data_folder(plant: Plant) -> Path:
    """Return the folder of the sources' files, with ${NAME} and ${NAME:-default} filled in from the environment."""

    def value(match: re.Match[str]) -> str:
        found = os.environ.get(match[1]) or match[2]
        if found is None:
            raise InputError(f"data_dir needs the environment variable {match[1]}")
        return found

    return plant.directory / Path(re.sub(r"\$\{(\w+)(?::-([^}]*))?\}", value, plant.config.data_dir)).expanduser()


def mapping_fingerprint(source: Source, config: PlantConfig) -> str:
    """Return a hash of everything in plant.toml that bears on which events a row of this source becomes.

    The file's name is left out: another file under the same mapping only brings more rows.
    """
    keys = source.model_dump(exclude_unset=True, exclude=_NON_MAPPING_KEYS)
    keys["times"] = source.times and source.times.model_dump(exclude_unset=True, exclude=_NON_MAPPING_KEYS)
    plant_keys = config.timezone, sorted(config.units), config.aliases, config.files.model_dump(exclude_unset=True)
    return blake2b(json.dumps([keys, plant_keys], sort_keys=True).encode(), digest_size=8).hexdigest()


class _WriteThrottle:
    """Pauses an import between transactions, so that a running server gets its turn to write."""

    def __init__(self) -> None:
        self._free_until_s = self._kept_s = 0.0

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Run one transaction. It waits first if those since the last pause took four times as long as a pause."""
        time.sleep(max(self._free_until_s - time.monotonic(), 0))
        began_s = time.monotonic()
        yield
        self._kept_s += time.monotonic() - began_s
        if self._kept_s > 4 * _PAUSE_S:
            self._free_until_s, self._kept_s = time.monotonic() + _PAUSE_S, 0.0


@contextmanager
def _explain_storage_errors() -> Iterator[None]:
    """Turn a failure of the disk or the database into an `InputError` that says how to go on."""
    try:
        yield
    except (OSError, DBAPIError) as error:
        raise InputError(
            f"The import stopped: {error_summary(error)}. Nothing is lost: once that is put right, import again"
        ) from None


def _require_events(staged: Mapping[str, StagedSource], files: bool, may_be_empty: bool) -> None:
    """Raise `NoEventsError` if a source had rows and none was usable, a named file is empty, or all are empty."""
    for name, source in staged.items():
        if not source.events and (source.set_aside or files):
            causes = "; ".join(map(str, source.set_aside)) or "it has no rows"
            raise NoEventsError(f"Nothing in {name} is usable: {causes}")
    if not may_be_empty and not any(source.events for source in staged.values()):
        raise NoEventsError(f"The sources hold no events: {', '.join(staged)}")


def _store_events(
    ledger: ClaimLedger, staged: Mapping[str, StagedSource], throttle: _WriteThrottle, progress: Progress
) -> dict[str, int]:
    """Store the events with their claims, and return the number of new events for each source."""
    new, done, total = dict.fromkeys(staged, 0), 0, sum(source.events for source in staged.values())
    waiting: list[tuple[str, import_transactions.ImportPiece]] = []

    def commit() -> None:
        with throttle.turn():
            appended = import_transactions.append(ledger.store, [piece for _, piece in waiting])
        for (name, _), counts in zip(waiting, appended, strict=True):
            new[name] += counts.new
        waiting.clear()

    def pieces(name: str) -> Iterator[tuple[float, str, import_transactions.ImportPiece]]:
        source = staged[name]
        stored_claims = ledger.filed(source.source, source.mapping)
        for fraction_done, rows in source.pieces_with_shares(total // staged_source.ROWS_AT_ONCE + 1):
            claims = claims_of(rows)
            new_claims = claims[~is_in_sorted(identities_of(claims), stored_claims)]
            yield fraction_done, name, import_transactions.ImportPiece(source.source, source.mapping, rows, new_claims)

    # The sources are interleaved, so that they advance through time together. If they were stored one after another,
    # each would touch every heat and every page of the database's index again.
    for _, name, piece in heapq.merge(*map(pieces, staged), key=itemgetter(0)):
        progress(f"Storing: {done:,} of {total:,} events")
        done += len(piece.rows)
        if waiting and len(piece.rows) + sum(len(each.rows) for _, each in waiting) > staged_source.ROWS_AT_ONCE:
            commit()
        waiting.append((name, piece))
    if waiting:
        commit()
    return new


def _count_new_events(ledger: ClaimLedger, staged: Mapping[str, StagedSource], given_keys: Integers) -> dict[str, int]:
    """Return for each source how many events would be new, without storing any."""
    known, new = ledger.stored(given_keys), {}
    for name, source in staged.items():
        new[name] = len(np.unique(source.keys[~is_in_sorted(source.keys, known)]))
        known = concat_sorted([known, source.keys])
    return new
