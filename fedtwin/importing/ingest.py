"""`fedtwin import`: files and queries into the store, with a report on their quality."""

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
from fedtwin.config import PlantConfig
from fedtwin.importing import intake
from fedtwin.importing.intake import Intake
from fedtwin.importing.reimport import doubled, refuse_emptying, refuse_overwriting, rereads
from fedtwin.importing.report import ImportReport as ImportReport
from fedtwin.importing.report import SourceReport, Tally
from fedtwin.plant import Plant, open_plant
from fedtwin.progress import Progress, quiet
from fedtwin.store import imports
from fedtwin.store.claims import among, claims_of, identities_of, ordered
from fedtwin.store.database import first_line
from fedtwin.store.imports import FILES
from fedtwin.store.leftovers import Ledger
from fedtwin_connectors.cells import Integers
from fedtwin_connectors.mapping import read_sources
from fedtwin_connectors.reading import Reading
from fedtwin_connectors.sources import Source
from fedtwin_connectors.spool import Spool
from fedtwin_connectors.tables import Context
from fedtwin_twins.errors import InputError

_REMOVED_AT_ONCE: Final = 10_000
_PAUSE_S: Final = 0.11  # between two transactions; a writer that waits for SQLite tries every 0.1 s
_NOT_MAPPING: Final = {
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


class NoEvents(InputError):
    """A source that was read, and gave nothing."""


def import_(
    directory: str | Path,
    files: Sequence[str | Path] = (),
    progress: Progress = quiet,
    *,
    dry_run: bool = False,
    replace: Collection[str] = (),
) -> ImportReport:
    """Import native files, or else the sources in `plant.toml`. If one of them cannot be read, nothing is stored.

    Of the sources named in `replace`, only what they hold now remains.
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
    progress: Progress = quiet,
    *,
    files: bool = False,
    dry_run: bool = False,
    replace: Collection[str] = (),
) -> ImportReport:
    config, context = plant.config, Context(wall_ms(), plant.directory)
    folder = Path() if files else data_folder(plant)
    readings = read_sources(sources, folder, config.vocabulary, config.files, context)
    return take_in(plant, sources, readings, progress, files=files, dry_run=dry_run, replace=replace)


def take_in(
    plant: Plant,
    sources: Mapping[str, Source],
    readings: Iterable[tuple[str, Reading]],
    progress: Progress = quiet,
    *,
    files: bool = False,
    dry_run: bool = False,
    replace: Collection[str] = (),
    whole: bool = True,
) -> ImportReport:
    """Read all, then store it in short transactions, then remove what is left over. A poll is not `whole`."""
    config, store, ledger = plant.config, plant.store, Ledger.of(plant.store)
    if unknown := set(replace) - {*sources, *ledger.mappings}:
        raise InputError(f"There is no source {min(unknown)!r} to replace, in plant.toml or among those imported")
    intakes = {
        name: Intake(FILES if files else name, fingerprint(source, config), Spool(plant.directory), source.native)
        for name, source in sources.items()
    }
    # A source that was renamed has left its claims under the old name. Only a new source can be its heir.
    heirs = [] if files else [own for name, own in intakes.items() if name not in ledger.finished]
    retired = set(ledger.mappings) - {*config.sources, FILES, imports.MESSAGES}
    retired = retired if heirs else retired.intersection(replace)
    mends = bool(replace or retired) or any(
        ledger.mappings[own.source] != {own.mapping} or sources[name].revises
        for name, own in intakes.items()
        if own.source in ledger.mappings
    )
    unproven = [name for name in sources if not files and (name in replace or name not in ledger.mappings)]
    unproven = unproven if ledger.unclaimed_upto else []
    tally, pace = Tally(dry_run), _Pace()
    with _disk_faults():
        for name, reading in readings:
            intakes[name].add(reading, mends)
            tally.add(name, reading.rows)
            progress(f"Reading {name}: {intakes[name].rows_read:,} rows")
        _require_events(intakes, files, bool(replace))
        if mends or dry_run or unproven:
            progress("Comparing with the store")
            for own in intakes.values():
                own.survey(Spool(plant.directory))
        given = ordered([own.keys for own in intakes.values()])
        leftovers = ordered([doubled(ledger, intakes[name], given, name in replace) for name in unproven])
        reread = rereads(ledger, sources, intakes, retired, heirs, replace, whole) if mends else {}
        for name in set(sources).intersection(reread).difference(replace) if whole else ():
            refuse_overwriting(ledger, name, sources[name], reread[name])
            refuse_emptying(ledger, sources[name], intakes[name], reread[name], given, config)

        replaced = store.replaced_versions()
        new = _would_be_new(ledger, intakes, given) if dry_run else _store(ledger, intakes, pace, progress)
        replaced = store.replaced_versions() - replaced

        found, stale = ledger.leftovers(reread, given)
        leftovers = np.union1d(found, leftovers)
        if not dry_run:
            for start in range(0, len(leftovers), _REMOVED_AT_ONCE):
                progress(f"Removing leftovers: {start:,} of {len(leftovers):,}")
                for positions in imports.few_heats(store, leftovers[start : start + _REMOVED_AT_ONCE]):
                    with pace.turn():
                        imports.remove(store, positions)
            ledger.strike_off(reread)
            ledger.finish(() if files else intakes, config.sources)

    reports = tuple(
        SourceReport(
            name, own.rows_read, new[name], own.events - new[name], own.set_aside, own.unused_columns, own.halved
        )
        for name, own in intakes.items()
    )
    return tally.report(config, reports, replaced, len(leftovers), stale)


def data_folder(plant: Plant) -> Path:
    """With ${NAME} and ${NAME:-default} filled in from the environment."""

    def value(match: re.Match[str]) -> str:
        found = os.environ.get(match[1]) or match[2]
        if found is None:
            raise InputError(f"data_dir needs the environment variable {match[1]}")
        return found

    return plant.directory / Path(re.sub(r"\$\{(\w+)(?::-([^}]*))?\}", value, plant.config.data_dir)).expanduser()


def fingerprint(source: Source, config: PlantConfig) -> str:
    """Changes with all that bears on what a row becomes. Another file under the same mapping is only more rows."""
    keys = source.model_dump(exclude_unset=True, exclude=_NOT_MAPPING)
    keys["times"] = source.times and source.times.model_dump(exclude_unset=True, exclude=_NOT_MAPPING)
    plant = config.timezone, sorted(config.units), config.aliases, config.files.model_dump(exclude_unset=True)
    return blake2b(json.dumps([keys, plant], sort_keys=True).encode(), digest_size=8).hexdigest()


class _Pace:
    """Leaves the database to a serving plant whenever it has been kept for a while."""

    def __init__(self) -> None:
        self._free_until_s = self._kept_s = 0.0

    @contextmanager
    def turn(self) -> Iterator[None]:
        time.sleep(max(self._free_until_s - time.monotonic(), 0))
        began_s = time.monotonic()
        yield
        self._kept_s += time.monotonic() - began_s
        if self._kept_s > 4 * _PAUSE_S:
            self._free_until_s, self._kept_s = time.monotonic() + _PAUSE_S, 0.0


@contextmanager
def _disk_faults() -> Iterator[None]:
    try:
        yield
    except (OSError, DBAPIError) as error:
        raise InputError(
            f"The import stopped: {first_line(error)}. Nothing is lost: once that is put right, import again"
        ) from None


def _require_events(intakes: Mapping[str, Intake], files: bool, may_be_empty: bool) -> None:
    for name, own in intakes.items():
        if not own.events and (own.set_aside or files):
            causes = "; ".join(map(str, own.set_aside)) or "it has no rows"
            raise NoEvents(f"Nothing in {name} is usable: {causes}")
    if not may_be_empty and not any(own.events for own in intakes.values()):
        raise NoEvents(f"The sources hold no events: {', '.join(intakes)}")


def _store(ledger: Ledger, intakes: Mapping[str, Intake], pace: _Pace, progress: Progress) -> dict[str, int]:
    new, done, total = dict.fromkeys(intakes, 0), 0, sum(own.events for own in intakes.values())
    waiting: list[tuple[str, imports.Piece]] = []

    def commit() -> None:
        with pace.turn():
            appended = imports.append(ledger.store, [piece for _, piece in waiting])
        for (name, _), counts in zip(waiting, appended, strict=True):
            new[name] += counts.new
        waiting.clear()

    def pieces(name: str) -> Iterator[tuple[float, str, imports.Piece]]:
        own = intakes[name]
        filed = ledger.filed(own.source, own.mapping)
        for share, rows in own.shares(total // intake.ROWS_AT_ONCE + 1):
            claims = claims_of(rows)
            yield (
                share,
                name,
                imports.Piece(own.source, own.mapping, rows, claims[~among(identities_of(claims), filed)]),
            )

    # The sources go through the years in step, or each would come to every heat and every page of the index again.
    for _, name, piece in heapq.merge(*map(pieces, intakes), key=itemgetter(0)):
        progress(f"Storing: {done:,} of {total:,} events")
        done += len(piece.rows)
        if waiting and len(piece.rows) + sum(len(each.rows) for _, each in waiting) > intake.ROWS_AT_ONCE:
            commit()
        waiting.append((name, piece))
    if waiting:
        commit()
    return new


def _would_be_new(ledger: Ledger, intakes: Mapping[str, Intake], given: Integers) -> dict[str, int]:
    known, new = ledger.stored(given), {}
    for name, own in intakes.items():
        new[name] = len(np.unique(own.keys[~among(own.keys, known)]))
        known = ordered([known, own.keys])
    return new
