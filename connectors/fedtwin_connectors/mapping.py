"""A plant's own tables to events, as its `[sources]` describe."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Final

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fedtwin_connectors.cells import (
    Cells,
    Integers,
    Mask,
    as_cells,
    as_keys,
    constant,
    dated,
    distinct,
    filled,
    matches,
)
from fedtwin_connectors.held import Held
from fedtwin_connectors.names import Vocabulary, fold
from fedtwin_connectors.reading import Reading, Sieve, Unsettled, read_events
from fedtwin_connectors.row_hashes import row_hashes
from fedtwin_connectors.sources import NEEDED, OPTIONAL, Column, Constant, Fields, Origin, Source
from fedtwin_connectors.spelling import Ambiguous, Spelling
from fedtwin_connectors.spool import Spool
from fedtwin_connectors.sql import query_pieces
from fedtwin_connectors.tables import NOT_MAPPED, Context, Table, joined, read_pieces
from fedtwin_connectors.times import parse_times
from fedtwin_connectors.totals import heat_spans, joined_spans, place
from fedtwin_twins.errors import InputError
from fedtwin_twins.events import HOUR_MS

_TIMES: Final = ("time", "end", "received")
_MOMENTS: Final = ("time_ms", "end_ms", "received_ms")
_FROM_COLUMNS: Final = ("heat", "id", "value", "per", "running", *_TIMES)
_WRITTEN_OUT: Final = ("unit", "kind", "name", "where", "material", "given_in")
_UNTIMED: Final = tuple(key for key in (*_FROM_COLUMNS, *_WRITTEN_OUT) if key not in _TIMES)
_STOPPED: Final = r"(?i)^(0+([.,]0*)?|false|off|no|closed)$"
_MOST_JOINED: Final = 6  # pieces


def read_sources(
    sources: Mapping[str, Source], folder: Path, vocabulary: Vocabulary, spelling: Spelling, context: Context
) -> Iterator[tuple[str, Reading]]:
    """The files and queries, piece by piece. Those that take their times from the others come last."""
    order = sorted(sources, key=lambda name: sources[name].borrows_times)
    lent: list[Any] = []
    for name in order:
        source, spans = sources[name], None
        if source.borrows_times:
            if not lent:
                raise InputError(f"sources.{name}: no source has times for its heats: give `time` or `duration_min`")
            spans = joined_spans(lent)

        def read(origin: Origin, needed: Sequence[str], name: str = name) -> Iterator[Table]:
            needed, own = list(dict.fromkeys(needed)), origin.over(spelling)
            optional = OPTIONAL if sources[name].native else ()
            if origin.file is None:
                return query_pieces(f"sources.{name}", origin, folder, needed, own, optional)
            return read_pieces(folder / origin.file, needed, own, optional, sources[name])

        for reading in read_source(name, source, read, vocabulary, replace(context, spellings=set()), spans):
            if spans is None and sources[order[-1]].borrows_times:
                lent.append(heat_spans(reading.rows))
            yield name, reading


def read_source(
    name: str,
    source: Source,
    read: Callable[[Origin, Sequence[str]], Iterable[Table]],
    vocabulary: Vocabulary,
    context: Context,
    spans: pd.DataFrame | None = None,
) -> Iterator[Reading]:
    """`read` gives the pieces of a table that must have these columns."""
    held = Held()

    def mapped(table: Table, times: Table | None = None) -> Reading:
        origins = _origins(name, source, table)
        table = replace(table, context=context, tags={"origin": origins})
        if spans is not None and isinstance(source.heat, str):  # Where the heat's times are gone, its totals stand.
            origins = origins[_heats(table[source.heat], source).to_pandas().isin(spans.index.unique(1)).to_numpy()]
        return replace(map_table(name, source, table, times or table, vocabulary, spans, held), origins=origins)

    if source.times:
        keys, events = source.times.on or [str(source.heat)], source.each_event()
        table = joined(list(read(source, [*_needed(source, _UNTIMED), *keys])))
        yield mapped(table, _paired(table, joined(list(read(source.times, [*keys, *_columns(events, _TIMES)]))), keys))
    else:
        needed = [key for key in needed_columns(source) if not source.native or key not in OPTIONAL]
        yield from _settled(read(source, needed), mapped, context)
    if (changes := held.changes()) is not None:
        yield Reading(changes, 0, ())


def _settled(pieces: Iterable[Table], mapped: Callable[[Table], Reading], context: Context) -> Iterator[Reading]:
    """Each piece as it would be read within the whole: what one leaves open, another may tell."""
    doubtful: Spool[Table] = Spool(context.scratch)
    waiting: list[Table] = []
    reading = None
    for piece in pieces:
        waiting.append(piece)
        context.ends_in_repeated_hour = False
        try:
            reading = mapped(joined(waiting))
        except Unsettled:
            doubtful.add(joined(waiting))
        else:
            if context.ends_in_repeated_hour and len(waiting) < _MOST_JOINED:
                continue
            yield reading
        waiting, reading = [], None
    if reading:
        yield reading
    yield from map(mapped, doubtful)


def needed_columns(source: Source) -> list[str]:
    if source.native:
        own = [key for key in (*NEEDED, *OPTIONAL) if key != "unit" or source.unit is None]
        return [*own, *_columns([source], ["unit"])]
    return _needed(source, (*_UNTIMED, *_TIMES))


def _needed(source: Source, keys: Sequence[str]) -> list[str]:
    events = source.each_event()
    duration = [source.duration_min] if isinstance(source.duration_min, str) else []
    return [*_columns(events, keys), *(key for each in events for key in each.only), *duration]


def map_table(
    name: str,
    source: Source,
    table: Table,
    times: Table,
    vocabulary: Vocabulary,
    spans: pd.DataFrame | None,
    held: Held,
) -> Reading:
    """The events of these rows, whose times are in the same rows of `times`. Held values go to `held`."""
    vocabulary = replace(vocabulary, aliases={**vocabulary.aliases, **source.aliases})
    if source.native:
        unused = tuple(
            key
            for key in table.columns
            if key.partition("#")[0] not in ("", "$untimed", *map(fold, needed_columns(source)))
        )
        if unit := source.unit:
            cells = table[unit.column] if isinstance(unit, Column) else constant(unit, len(table))
            table = replace(table, columns=table.columns | {"unit": cells})
        if source.heat_digits:
            table = replace(table, columns=table.columns | {"heat": _heats(table["heat"], source)})
        reading = read_events(table, vocabulary)
        return replace(reading, rows=_on_time(reading.rows, source), unused_columns=unused)

    # An assay that names no unit holds for all.
    events = [
        event.model_copy(update={"unit": unit})
        for event in source.each_event()
        for unit in ([event.unit] if event.unit else vocabulary.units)
    ]
    chosen = [_chosen(table, event) for event in events]
    set_aside = [*table.set_aside, *(times.set_aside if source.times else ())]
    if filters := [key for event in events for key in event.only]:
        set_aside += table.aside(~np.any(chosen, axis=0), NOT_MAPPED, table[filters[0]])
    drafts = []
    for number, (event, rows) in enumerate(zip(events, chosen, strict=True)):
        if event.columns is not None:  # In a wide table, an empty cell means that nothing happened.
            timed = filled(_cells(times, _column(event, "time"))) if source.times and event.time else False
            rows = rows & (filled(table[str(event.value)]) | timed)
        if event.per:
            rows = rows & filled(table[event.per])
        draft = _draft(name, source, event, table, times, rows)
        draft.tags.update(row=np.flatnonzero(rows), event=np.full(len(draft), number))
        if event.when:
            lent = spans if event.time is None and not source.duration_min else None
            draft = place(draft, event.when, vocabulary, lent, source.newest_first)
        drafts.append(draft)

    whole = joined(drafts)
    del drafts
    scale = np.array([event.scale for event in events], float)[whole.tags["event"]]
    if (divided := filled(whole["per"])).any():
        per = Sieve(whole).numbers(whole["per"])
        scale[divided] /= np.where(per == 0, np.nan, per)[divided]
    missing = pd.DataFrame([pd.Series(event.missing, dtype=float) for event in events]).to_numpy()[whole.tags["event"]]
    reading = read_events(replace(whole, set_aside=(*set_aside, *whole.set_aside)), vocabulary, scale, missing)
    found = _on_time(_apart(reading.rows) if len(events) > 1 else reading.rows, source)
    if any(event.held for event in events):
        scans = np.array([event.held for event in events])[found["event"].to_numpy()]
        held.add(found[scans])
        found = found[~scans]
    return replace(reading, rows=found.drop(columns=["row", "event"]).reset_index(drop=True), rows_read=table.rows_read)


def _heats(cells: Cells, source: Source) -> Cells:
    keys = as_keys(cells)
    return pc.if_else(pc.ascii_is_decimal(keys), pc.utf8_lpad(keys, source.heat_digits or 0, "0"), keys)


def _on_time(rows: pd.DataFrame, source: Source) -> pd.DataFrame:
    if not (ahead_ms := round(source.clock_ahead_s * 1000)):
        return rows
    # A withdrawal may have no time.
    return rows.assign(**{key: rows[key].mask(rows[key] > 0, rows[key] - ahead_ms) for key in _MOMENTS})


def _apart(rows: pd.DataFrame) -> pd.DataFrame:
    """Amounts in two columns of a row add up. Where the store would take them for one, the second is 1 ms later."""
    own, names = np.flatnonzero(rows["kind"].isin(["input", "addition"])), rows["name"].cat
    pairs = pd.Index((rows["row"].to_numpy() * len(names.categories) + names.codes.to_numpy())[own])
    if pairs.is_unique:
        return rows
    amounts = rows.iloc[own[pairs.duplicated(keep=False)]]
    same = amounts.assign(value=amounts["value"].where(amounts["id"] == "", 1))
    turn = same.groupby(["row", "unit", "kind", "name", "where", "time_ms", "value"], observed=True).cumcount()
    if not (turn := turn.where(amounts["value"] != 0, 0)).any():
        return rows
    time_ms = rows["time_ms"] + turn.reindex(rows.index, fill_value=0)
    end_ms = np.maximum(rows["end_ms"], time_ms)
    return rows.assign(time_ms=time_ms, end_ms=end_ms, received_ms=rows["received_ms"].where(rows["stated"], end_ms))


def _origins(name: str, source: Source, table: Table) -> Integers:
    """A hash by which a row is known again, whatever the mapping makes of it. It is stored."""
    if not source.keyed_by_id:
        return row_hashes(table.columns, len(table))
    key = table[source.id or ""]
    origins, unkeyed = row_hashes({name: key}, len(table)), ~filled(key)
    origins[unkeyed] = row_hashes(table.only(unkeyed).columns, int(unkeyed.sum()))
    return origins


def _column(event: Fields, key: str) -> tuple[str, ...]:
    field = getattr(event, key)
    if isinstance(field, Column):
        return (field.column,)
    return field if isinstance(field, tuple) else (field,) if isinstance(field, str) and key in _FROM_COLUMNS else ()


def _columns(events: Sequence[Fields], keys: Sequence[str]) -> Iterator[str]:
    return (column for event in events for key in keys for column in _column(event, key))


def _cells(table: Table, columns: tuple[str, ...]) -> Cells:
    return table[columns[0]] if len(columns) == 1 else dated(table[columns[0]], table[columns[1]])


def _moments(table: Table, event: Fields, key: str) -> Cells:
    """Where a row has one date for several times of day, those that follow `time` may lie past midnight."""
    own = _column(event, key)
    cells = _cells(table, own)
    if key == "time" or len(own) == 1 or own[:1] != (start := _column(event, "time"))[:1]:
        return cells
    with suppress(Ambiguous):  # That is told when the times are read.
        begins, ends = (
            parse_times(each, table.spelling, "UTC", seen=table.context.spellings).ms
            for each in (_cells(table, start), cells)
        )
        next_day = (ends > 0) & (begins - ends > 12 * HOUR_MS) & ~matches(cells, r"(?i):.*([Z+-]|UTC|GMT)")
        return pc.if_else(next_day, as_cells(pa.array(ends + 24 * HOUR_MS, pa.timestamp("ms"))), cells)
    return cells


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
        return constant(_as_text(value, table.spelling.decimal), count)

    columns = {}
    for key in (*_FROM_COLUMNS, *_WRITTEN_OUT):
        if column := _column(event, key):
            columns[key] = (_moments(times, event, key) if key in _TIMES else table[column[0]]).filter(chosen)
        elif (field := getattr(event, key)) is not None:
            columns[key] = written(field.constant if isinstance(field, Constant) else field)
    if source.heat_digits and "heat" in columns:
        columns["heat"] = _heats(columns["heat"], source)
    if "id" in columns:  # Each table counts its own ids.
        columns["id"] = pc.binary_join_element_wise(name, as_keys(columns["id"]), ":")
    if event.when and (duration := source.duration_min):
        columns["duration_min"] = table[duration].filter(chosen) if isinstance(duration, str) else written(duration)
        columns.setdefault("heat", pa.array([f"{name}-{line}" for line in table.lines[rows]], pa.string()))
    if event.material:
        columns["name"] = pc.binary_join_element_wise(as_keys(columns.pop("material")), columns["name"], ".")
        if "time" in columns:  # A delivery is often known only by its day.
            columns["time"] = pc.replace_substring_regex(
                columns["time"], r"^([^:]+[-./ ][^:]+[-./ ][^:]+)$", r"\1 00:00"
            )
    if event.running:
        columns["value"] = pc.if_else(matches(columns.pop("running"), _STOPPED), "0", columns["value"])
    tags = {key: numbers[rows] for key, numbers in table.tags.items()}
    return replace(table, columns=columns, lines=table.lines[rows], set_aside=(), tags=tags)


@lru_cache(1000)
def _as_text(value: str | float, decimal: str | None) -> str | None:
    text: str | None = as_cells(pa.array([value]), decimal)[0].as_py()
    return text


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
