"""Apply the mappings in the `[sources]` of `plant.toml`, which turn a plant's own tables into events.

A large source is read in *pieces*, each a table of text. For each event that the mapping describes, the columns of
the event table are picked from a piece, and `event_parsing` then parses and checks them. A heat's *span* is the time
from its first event to its last; a source of totals without times borrows the spans of the other sources.
"""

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
# In the first group of fields a plain string names a column. In the second, it is the value itself.
_FROM_COLUMNS: Final = ("heat", "id", "value", "per", "running", *_TIMES)
_WRITTEN_OUT: Final = ("unit", "kind", "name", "where", "material", "given_in")
_UNTIMED: Final = tuple(key for key in (*_FROM_COLUMNS, *_WRITTEN_OUT) if key not in _TIMES)
_STOPPED: Final = r"(?i)^(0+([.,]0*)?|false|off|no|closed)$"
_MOST_JOINED: Final = 6  # the most pieces that are joined to see the end of a repeated hour


def read_sources(
    sources: Mapping[str, Source], folder: Path, vocabulary: Vocabulary, spelling: Spelling, context: Context
) -> Iterator[tuple[str, Reading]]:
    """Yield the name of each file or query with its events, piece by piece. Sources that borrow times come last."""
    order = sorted(sources, key=lambda name: sources[name].borrows_times)
    known_spans: list[Any] = []
    for name in order:
        source, spans = sources[name], None
        if source.borrows_times:
            if not known_spans:
                raise InputError(f"sources.{name}: no source has times for its heats: give `time` or `duration_min`")
            spans = joined_spans(known_spans)

        def read(origin: Origin, needed: Sequence[str], name: str = name) -> Iterator[Table]:
            needed, own_spelling = list(dict.fromkeys(needed)), origin.over(spelling)
            optional = OPTIONAL if sources[name].native else ()
            if origin.file is None:
                return query_pieces(f"sources.{name}", origin, folder, needed, own_spelling, optional)
            return read_pieces(folder / origin.file, needed, own_spelling, optional, sources[name])

        for reading in read_source(name, source, read, vocabulary, replace(context, known_formats=set()), spans):
            if spans is None and sources[order[-1]].borrows_times:
                known_spans.append(heat_spans(reading.rows))
            yield name, reading


def read_source(
    name: str,
    source: Source,
    read: Callable[[Origin, Sequence[str]], Iterable[Table]],
    vocabulary: Vocabulary,
    context: Context,
    spans: pd.DataFrame | None = None,
) -> Iterator[Reading]:
    """Yield the events of one source, piece by piece, and at the end the changes of its held values.

    `read` returns the pieces of a table that must have the given columns. `spans` are those that the source borrows.
    """
    held = Held()

    def map_piece(table: Table, times: Table | None = None) -> Reading:
        """Return the events of one piece, with a hash of each row that they came from."""
        origins = _origins(name, source, table)
        table = replace(table, context=context, tags={"origin": origins})
        if spans is not None and isinstance(source.heat, str):
            # A row whose heat has no times in this import does not count as read, so that its stored totals stay.
            heats = _heats(table[source.heat], source).to_pandas()
            origins = origins[heats.isin(spans.index.unique(1)).to_numpy()]
        return replace(map_table(name, source, table, times or table, vocabulary, spans, held), origins=origins)

    if source.times:
        keys, events = source.times.on or [str(source.heat)], source.each_event()
        table = joined(list(read(source, [*_needed(source, _UNTIMED), *keys])))
        times = joined(list(read(source.times, [*keys, *_columns(events, _TIMES)])))
        yield map_piece(table, _paired(table, times, keys))
    else:
        needed = [key for key in needed_columns(source) if not source.native or key not in OPTIONAL]
        yield from _settled(read(source, needed), map_piece, context)
    if (changes := held.changes()) is not None:
        yield Reading(changes, 0, ())


def _settled(pieces: Iterable[Table], map_piece: Callable[[Table], Reading], context: Context) -> Iterator[Reading]:
    """Yield the events of each piece as they would be read within the whole source.

    A piece with an ambiguous number or date is put off until the others are read, since they may settle it. A piece
    that ends in the repeated hour of daylight saving is joined to the next, which shows where the clock jumps back.
    """
    ambiguous_pieces: Spool[Table] = Spool(context.scratch)
    waiting: list[Table] = []
    reading = None
    for piece in pieces:
        waiting.append(piece)
        context.ends_in_repeated_hour = False
        try:
            reading = map_piece(joined(waiting))
        except Unsettled:
            ambiguous_pieces.add(joined(waiting))
        else:
            if context.ends_in_repeated_hour and len(waiting) < _MOST_JOINED:
                continue
            yield reading
        waiting, reading = [], None
    if reading:
        yield reading
    yield from map(map_piece, ambiguous_pieces)


def needed_columns(source: Source) -> list[str]:
    """Return the names of all columns that the source reads."""
    if source.native:
        native_columns = [key for key in (*NEEDED, *OPTIONAL) if key != "unit" or source.unit is None]
        return [*native_columns, *_columns([source], ["unit"])]
    return _needed(source, (*_UNTIMED, *_TIMES))


def _needed(source: Source, keys: Sequence[str]) -> list[str]:
    """Return the columns that these fields of the source's events name, and those of its filters and its duration."""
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
    """Return the events of one table, whose times are in the same rows of `times`.

    Scans of held values are not returned, but added to `held`.
    """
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
    event_texts = []
    for number, (event, rows) in enumerate(zip(events, chosen, strict=True)):
        if event.columns is not None:  # In a wide table, an empty cell means that nothing happened.
            has_time = filled(_cells(times, _column(event, "time"))) if source.times and event.time else False
            rows = rows & (filled(table[str(event.value)]) | has_time)
        if event.per:
            rows = rows & filled(table[event.per])
        event_text = _draft(name, source, event, table, times, rows)
        event_text.tags.update(row=np.flatnonzero(rows), event=np.full(len(event_text), number))
        if event.when:
            borrowed_spans = spans if event.time is None and not source.duration_min else None
            event_text = place(event_text, event.when, vocabulary, borrowed_spans, source.newest_first)
        event_texts.append(event_text)

    all_texts = joined(event_texts)
    del event_texts
    scale = np.array([event.scale for event in events], float)[all_texts.tags["event"]]
    if (divided := filled(all_texts["per"])).any():
        divisor = Sieve(all_texts).numbers(all_texts["per"])
        scale[divided] /= np.where(divisor == 0, np.nan, divisor)[divided]
    missing = pd.DataFrame([pd.Series(event.missing, dtype=float) for event in events]).to_numpy()[
        all_texts.tags["event"]
    ]
    reading = read_events(replace(all_texts, set_aside=(*set_aside, *all_texts.set_aside)), vocabulary, scale, missing)
    event_rows = _on_time(_apart(reading.rows) if len(events) > 1 else reading.rows, source)
    if any(event.held for event in events):
        scans = np.array([event.held for event in events])[event_rows["event"].to_numpy()]
        held.add(event_rows[scans])
        event_rows = event_rows[~scans]
    return replace(
        reading, rows=event_rows.drop(columns=["row", "event"]).reset_index(drop=True), rows_read=table.rows_read
    )


def _heats(cells: Cells, source: Source) -> Cells:
    """Return the heat numbers, filled with leading zeros to the source's `heat_digits`."""
    keys = as_keys(cells)
    return pc.if_else(pc.ascii_is_decimal(keys), pc.utf8_lpad(keys, source.heat_digits or 0, "0"), keys)


def _on_time(rows: pd.DataFrame, source: Source) -> pd.DataFrame:
    """Return the rows with the source's `clock_ahead_s` taken off their times."""
    if not (ahead_ms := round(source.clock_ahead_s * 1000)):
        return rows
    # A row that withdraws a record may have 0 for no time, which stays.
    return rows.assign(**{key: rows[key].mask(rows[key] > 0, rows[key] - ahead_ms) for key in _MOMENTS})


def _apart(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the rows with amounts that the store would take for repeats moved apart by 1 ms each.

    Two columns of one row may give the same amount of the same material. Both must count.
    """
    amount_rows, names = np.flatnonzero(rows["kind"].isin(["input", "addition"])), rows["name"].cat
    row_and_name = pd.Index((rows["row"].to_numpy() * len(names.categories) + names.codes.to_numpy())[amount_rows])
    if row_and_name.is_unique:
        return rows
    amounts = rows.iloc[amount_rows[row_and_name.duplicated(keep=False)]]
    # Amounts that have an id collide whatever their values are.
    compared = amounts.assign(value=amounts["value"].where(amounts["id"] == "", 1))
    delay_ms = compared.groupby(["row", "unit", "kind", "name", "where", "time_ms", "value"], observed=True).cumcount()
    if not (delay_ms := delay_ms.where(amounts["value"] != 0, 0)).any():
        return rows
    time_ms = rows["time_ms"] + delay_ms.reindex(rows.index, fill_value=0)
    end_ms = np.maximum(rows["end_ms"], time_ms)
    return rows.assign(time_ms=time_ms, end_ms=end_ms, received_ms=rows["received_ms"].where(rows["stated"], end_ms))


def _origins(name: str, source: Source, table: Table) -> Integers:
    """Return for each row a hash by which a later import knows it again, whatever the mapping makes of it.

    The hashes are stored. They cover the id alone where that identifies a row, and otherwise all cells.
    """
    if not source.keyed_by_id:
        return row_hashes(table.columns, len(table))
    key = table[source.id or ""]
    origins, unkeyed = row_hashes({name: key}, len(table)), ~filled(key)
    origins[unkeyed] = row_hashes(table.select_rows(unkeyed).columns, int(unkeyed.sum()))
    return origins


def _column(event: Fields, key: str) -> tuple[str, ...]:
    """Return the columns that one field of an event names: none, one, or a date and a time of day."""
    field = getattr(event, key)
    if isinstance(field, Column):
        return (field.column,)
    if isinstance(field, tuple):
        return field
    return (field,) if isinstance(field, str) and key in _FROM_COLUMNS else ()


def _columns(events: Sequence[Fields], keys: Sequence[str]) -> Iterator[str]:
    """Return the columns that these fields of these events name."""
    return (column for event in events for key in keys for column in _column(event, key))


def _cells(table: Table, columns: tuple[str, ...]) -> Cells:
    """Return the cells of one column, or of a date and a time of day joined."""
    return table[columns[0]] if len(columns) == 1 else dated(table[columns[0]], table[columns[1]])


def _moments(table: Table, event: Fields, key: str) -> Cells:
    """Return the cells of the field `time`, `end` or `received`.

    Where a row has one date for several times of day, one that lies over 12 hours before `time` is on the next day.
    """
    columns = _column(event, key)
    cells = _cells(table, columns)
    if key == "time" or len(columns) == 1 or columns[:1] != (start := _column(event, "time"))[:1]:
        return cells
    with suppress(Ambiguous):  # It is raised again, with its line, when the events are parsed.
        begins, ends = (
            parse_times(each, table.spelling, "UTC", known_formats=table.context.known_formats).ms
            for each in (_cells(table, start), cells)
        )
        next_day = (ends > 0) & (begins - ends > 12 * HOUR_MS) & ~matches(cells, r"(?i):.*([Z+-]|UTC|GMT)")
        return pc.if_else(next_day, as_cells(pa.array(ends + 24 * HOUR_MS, pa.timestamp("ms"))), cells)
    return cells


def _chosen(table: Table, event: Fields) -> Mask:
    """Return which rows pass the event's `only` filter."""
    rows = np.ones(len(table), bool)
    for column, wanted in event.only.items():
        codes, texts = distinct(as_keys(table[column]))
        rows &= np.array([fold(text) == fold(wanted) for text in texts])[codes]
    return rows


def _draft(name: str, source: Source, event: Fields, table: Table, times: Table, rows: Mask) -> Table:
    """Return the text of one mapped event for these rows, under the column names of the event table."""
    chosen, count = pa.array(rows), int(rows.sum())

    def repeated(value: str | float) -> Cells:
        return constant(_as_text(value, table.spelling.decimal), count)

    columns = {}
    for key in (*_FROM_COLUMNS, *_WRITTEN_OUT):
        if column := _column(event, key):
            columns[key] = (_moments(times, event, key) if key in _TIMES else table[column[0]]).filter(chosen)
        elif (field := getattr(event, key)) is not None:
            columns[key] = repeated(field.constant if isinstance(field, Constant) else field)
    if source.heat_digits and "heat" in columns:
        columns["heat"] = _heats(columns["heat"], source)
    if "id" in columns:  # The source's name keeps its ids apart from those of other sources.
        columns["id"] = pc.binary_join_element_wise(name, as_keys(columns["id"]), ":")
    if event.when and (duration := source.duration_min):
        columns["duration_min"] = table[duration].filter(chosen) if isinstance(duration, str) else repeated(duration)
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
    """Return a constant of the mapping as the source would write it."""
    text: str | None = as_cells(pa.array([value]), decimal)[0].as_py()
    return text


def _paired(table: Table, times: Table, keys: Sequence[str]) -> Table:
    """Return the row of `times` that has the same `keys` as each row of `table`, or an empty row if none does.

    A key that `times` has once serves all rows with that key. One that both have equally often is paired in order.
    """
    both = [pa.concat_arrays([table[key], times[key]]) for key in keys]
    codes, texts = distinct(pc.binary_join_element_wise(*map(as_keys, both), "\0"))
    table_keys, times_keys = codes[: len(table)], codes[len(table) :]
    count_in_table, count_in_times = (np.bincount(side, minlength=len(texts)) for side in (table_keys, times_keys))
    occurrence = np.where(count_in_times[table_keys] == 1, 0, pd.Series(table_keys).groupby(table_keys).cumcount())
    found = (table_keys > 0) & ((count_in_times == 1) | (count_in_times == count_in_table))[table_keys]
    by_key = np.append(np.argsort(times_keys, kind="stable"), 0)
    key_starts = np.cumsum(count_in_times) - count_in_times  # where each key begins in the sorted order
    rows = pa.array(by_key[np.where(found, key_starts[table_keys] + occurrence, -1)], mask=~found)
    unused = times.aside(count_in_table[times_keys] == 0, "times without amounts", times[keys[0]])
    columns = {name: cells.take(rows) for name, cells in times.columns.items()}
    return Table(times.file, columns, table.lines, times.spelling, (*times.set_aside, *unused))
