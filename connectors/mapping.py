"""A plant's own tables to events, as its `[sources]` describe."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Final

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from connectors.cells import Cells, Mask, as_cells, as_keys, constant, distinct, filled
from connectors.names import fold
from connectors.reading import Reading, Vocabulary, read_events
from connectors.sources import Column, Constant, Fields, Origin, Source
from connectors.spelling import Spelling
from connectors.sql import read_query
from connectors.tables import Table, read_table
from connectors.totals import heat_spans, place
from twins.errors import InputError

_TIMES: Final = ("time", "end", "received")
_FROM_COLUMNS: Final = ("heat", "id", "value", *_TIMES)
_WRITTEN_OUT: Final = ("unit", "kind", "name", "where")


def read_sources(
    sources: Mapping[str, Source],
    folder: Path,
    vocabulary: Vocabulary,
    spelling: Spelling,
    progress: Callable[[str], None],
) -> dict[str, Reading]:
    readings: dict[str, Reading] = {}
    spans = None
    for name in sorted(sources, key=lambda name: _borrows_times(sources[name])):
        progress(f"Reading {name}")
        if spans is None and _borrows_times(sources[name]):
            if not readings:
                raise InputError(f"sources.{name}: no source has times for its heats: give `time` or `duration_min`")
            spans = heat_spans([reading.rows for reading in readings.values()])
        readings[name] = _read_source(name, sources[name], folder, vocabulary, spelling, spans)
    return {name: readings[name] for name in sources}


def _borrows_times(source: Source) -> bool:
    return source.duration_min is None and any(event.time is None for event in source.each_event())


def _read_source(
    name: str, source: Source, folder: Path, vocabulary: Vocabulary, spelling: Spelling, spans: pd.DataFrame | None
) -> Reading:
    def read(origin: Origin, needed: Sequence[str]) -> Table:
        needed = list(dict.fromkeys(needed))
        if origin.file is None:
            return read_query(f"sources.{name}", origin, folder, needed, origin.over(spelling))
        return read_table(folder / origin.file, needed, origin.over(spelling))

    events = source.each_event()
    needed = [*_columns(events, ("heat", "id", "value", *_WRITTEN_OUT)), *(key for each in events for key in each.only)]
    needed += [source.duration_min] if isinstance(source.duration_min, str) else []
    if source.times is None:
        table = times = read(source, [*needed, *_columns(events, _TIMES)])
    else:
        keys = source.times.on or [str(source.heat)]
        table = read(source, [*needed, *keys])
        times = _paired(table, read(source.times, [*keys, *_columns(events, _TIMES)]), keys)

    chosen = [_chosen(table, event) for event in events]
    set_aside = [*table.set_aside, *(times.set_aside if source.times else ())]
    if filters := [key for event in events for key in event.only]:
        set_aside += table.aside(~np.any(chosen, axis=0), "no event is mapped for the row", table[filters[0]])
    drafts = []
    for event, rows in zip(events, chosen, strict=True):
        if event.columns is not None:  # In a wide table, an empty cell means that nothing happened.
            rows = rows & (filled(table[str(event.value)]) | (filled(times[event.time or ""]) & bool(source.times)))
        draft = _draft(name, source, event, table, times, rows)
        if event.when:
            draft = place(
                draft, event.when, vocabulary, spans if event.time is None and not source.duration_min else None
            )
        drafts.append(draft)

    joined = Table(
        table.file,
        {key: pa.concat_arrays([draft[key] for draft in drafts]) for key in {key for d in drafts for key in d.columns}},
        np.concatenate([draft.lines for draft in drafts]),
        table.spelling,
        (*set_aside, *(entry for draft in drafts for entry in draft.set_aside)),
    )
    counts = [len(draft) for draft in drafts]
    del drafts
    scale = np.repeat([float(event.scale) for event in events], counts)
    missing = np.repeat(pd.DataFrame([pd.Series(event.missing, dtype=float) for event in events]).to_numpy(), counts, 0)
    return replace(read_events(joined, vocabulary, scale, missing), rows_read=table.rows_read)


def _column(event: Fields, key: str) -> str | None:
    field = getattr(event, key)
    if isinstance(field, Column):
        return field.column
    return field if isinstance(field, str) and key in _FROM_COLUMNS else None


def _columns(events: Sequence[Fields], keys: Sequence[str]) -> Iterator[str]:
    return (column for event in events for key in keys if (column := _column(event, key)) is not None)


def _chosen(table: Table, event: Fields) -> Mask:
    rows = np.ones(len(table), bool)
    for column, wanted in event.only.items():
        codes, texts = distinct(as_keys(table[column]))
        rows &= np.array([fold(text) == fold(wanted) for text in texts])[codes]
    return rows


def _draft(name: str, source: Source, event: Fields, table: Table, times: Table, rows: Mask) -> Table:
    """One event of these rows, with the native columns."""
    chosen, count = pa.array(rows), int(rows.sum())

    def written(value: str | float) -> Cells:
        return constant(as_cells(pa.array([value]), table.spelling.decimal)[0].as_py(), count)

    columns = {}
    for key in (*_FROM_COLUMNS, *_WRITTEN_OUT):
        if (column := _column(event, key)) is not None:
            columns[key] = (times if key in _TIMES else table)[column].filter(chosen)
        elif (field := getattr(event, key)) is not None:
            columns[key] = written(field.constant if isinstance(field, Constant) else field)
    if "id" in columns:  # Each table counts its own ids.
        columns["id"] = pc.binary_join_element_wise(name, as_keys(columns["id"]), ":")
    if event.when and (duration := source.duration_min):
        columns["duration_min"] = table[duration].filter(chosen) if isinstance(duration, str) else written(duration)
    return Table(table.file, columns, table.lines[rows], table.spelling)


def _paired(table: Table, times: Table, keys: Sequence[str]) -> Table:
    """The row of `times` for each row of `table`. A key that both have equally often is paired in order."""
    both = [pa.concat_arrays([table[key], times[key]]) for key in keys]
    codes, texts = distinct(pc.binary_join_element_wise(*map(as_keys, both), "\0"))
    left, right = codes[: len(table)], codes[len(table) :]
    in_left, in_right = (np.bincount(side, minlength=len(texts)) for side in (left, right))
    turn = np.where(in_right[left] == 1, 0, pd.Series(left).groupby(left).cumcount())
    found = (left > 0) & ((in_right == 1) | (in_right == in_left))[left]
    by_key = np.append(np.argsort(right, kind="stable"), 0)
    rows = pa.array(by_key[np.where(found, (np.cumsum(in_right) - in_right)[left] + turn, -1)], mask=~found)
    unused = times.aside(in_left[right] == 0, "times without amounts", times[keys[0]])
    columns = {name: cells.take(rows) for name, cells in times.columns.items()}
    return Table(times.file, columns, table.lines, times.spelling, (*times.set_aside, *unused))
