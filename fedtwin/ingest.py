"""`fedtwin import`: files and queries into the store, with a report on their quality."""

import os
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from connectors.mapping import read_sources
from connectors.names import STANDARD_NAMES
from connectors.native import read_native
from connectors.reading import Reading, Vocabulary
from connectors.tables import SetAside
from fedtwin.clock import utc_text
from fedtwin.history import Progress, quiet
from fedtwin.plant import Plant, open_plant
from twins.errors import InputError

_NAMED_KINDS = ("input", "counter", "rate", "measurement")


@dataclass(frozen=True)
class SourceReport:
    name: str
    rows_read: int
    new: int  # events, of which a row may hold several
    repeats: int
    set_aside: tuple[SetAside, ...]
    unused_columns: tuple[str, ...]  # of a native file


@dataclass(frozen=True)
class ImportReport:
    """What was read this time, repeats included."""

    sources: tuple[SourceReport, ...]
    replaced_records: int  # by a later version with the same id, or withdrawn
    heats: int
    first_time: str | None  # ISO 8601
    last_time: str | None
    unlisted_materials: tuple[str, ...]
    unknown_units: tuple[str, ...]
    unknown_names: tuple[str, ...]  # of inputs, counters, rates and measurements


def import_(directory: str | Path, files: Sequence[str | Path] = (), progress: Progress = quiet) -> ImportReport:
    """Import native files, or else the sources in `plant.toml`. If one of them fails, nothing is stored."""
    with open_plant(directory) as plant:
        readings = _read(plant, files, progress)
        for name, reading in readings.items():
            if reading.rows.empty and (reading.set_aside or files):
                causes = "; ".join(map(str, reading.set_aside)) or "it has no rows"
                raise InputError(f"Nothing in {name} is usable: {causes}")
        batches = [reading.rows for reading in readings.values()]
        if not any(map(len, batches)):
            raise InputError(f"The sources hold no events: {', '.join(readings)}")
        progress(f"Storing {sum(map(len, batches)):,} events")
        replaced = plant.store.replaced_versions()
        appended = plant.store.append_all(batches)
        replaced = plant.store.replaced_versions() - replaced

    sources = tuple(
        SourceReport(name, reading.rows_read, new, repeats, reading.set_aside, reading.unused_columns)
        for (name, reading), (new, repeats) in zip(readings.items(), appended, strict=True)
    )
    events = [rows.loc[rows["kind"] != "", ["unit", "heat", "kind", "name", "time_ms", "end_ms"]] for rows in batches]
    events = [rows for rows in events if len(rows)]
    return ImportReport(
        sources,
        replaced_records=replaced,
        heats=len(_others([rows["heat"] for rows in events], [""])),
        first_time=utc_text(min(rows["time_ms"].min() for rows in events)) if events else None,
        last_time=utc_text(max(rows["end_ms"].max() for rows in events)) if events else None,
        unlisted_materials=_others(
            [rows["name"][rows["kind"] == "addition"] for rows in events], plant.config.materials
        ),
        unknown_units=_others([rows["unit"] for rows in events], plant.config.units),
        unknown_names=_others([rows["name"][rows["kind"].isin(_NAMED_KINDS)] for rows in events], STANDARD_NAMES),
    )


def _read(plant: Plant, files: Sequence[str | Path], progress: Progress) -> dict[str, Reading]:
    config = plant.config
    vocabulary = Vocabulary(config.timezone, config.units, config.materials)
    if not files and not config.sources:
        raise InputError("There is nothing to import: name a file, or describe [sources] in plant.toml")
    if not files:
        folder = plant.directory / Path(_expand(config.data_dir)).expanduser()
        return read_sources(config.sources, folder, vocabulary, config.files, progress)
    readings = {}
    for file in files:
        progress(f"Reading {file}")
        readings[str(file)] = read_native(Path(file), vocabulary, config.files)
    return readings


def _expand(text: str) -> str:
    """Fill in ${NAME} and ${NAME:-default} from the environment."""

    def value(match: re.Match[str]) -> str:
        found = os.environ.get(match[1]) or match[2]
        if found is None:
            raise InputError(f"data_dir needs the environment variable {match[1]}")
        return found

    return re.sub(r"\$\{(\w+)(?::-([^}]*))?\}", value, text)


def _others(columns: Sequence["pd.Series[str]"], known: Collection[str]) -> tuple[str, ...]:
    return tuple(sorted({name for column in columns for name in column.drop_duplicates().tolist()} - set(known)))
