"""Give times to the events of a table that has only totals per heat.

A heat's *span* is the time from its start to its end. It comes from the table itself, or from the heat's events in
other sources. An event is marked `untimed` if its heat has no real sequence of events.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Final

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fedtwin_connectors.event_parsing import PlantVocabulary, RowChecker, known_labels
from fedtwin_connectors.table_reader import TextTable
from fedtwin_connectors.text_cells import Cells, Integers, blank_where, is_filled, normalise_keys
from fedtwin_connectors.time_parsing import iso_cells
from fedtwin_twins.events import HOUR_MS, MINUTE_MS, REUSE_GAP_MS

_MADE_UP_START_MS: Final = 946_684_800_000  # 2000-01-01
MADE_UP_END_MS: Final = 1_577_836_800_000  # 2020-01-01
MADE_UP_STEP_MS: Final = 4 * HOUR_MS  # from one row to the next


def made_up_start_ms(lines: Integers, newest_first: bool) -> Integers:
    """Return the times that stand for these lines of a table without times."""
    return MADE_UP_END_MS - lines * MADE_UP_STEP_MS if newest_first else _MADE_UP_START_MS + lines * MADE_UP_STEP_MS


def heat_spans(rows: pd.DataFrame) -> Any:
    """Return the first and the last moment of each heat in these rows, as an Arrow table."""
    columns = {key: pa.array(rows[key].array).cast(pa.string()) for key in ("unit", "heat")}
    last_ms = np.maximum(rows["end_ms"].to_numpy(), rows["received_ms"].to_numpy())
    return _merge_spans(
        pa.table(columns | {key: rows[key].to_numpy() for key in ("time_ms", "untimed")} | {"last_ms": last_ms})
    )


def joined_spans(parts: Sequence[Any]) -> pd.DataFrame:
    """Merge the results of `heat_spans` into one table, indexed by unit and heat."""
    return pd.DataFrame(_merge_spans(pa.concat_tables(parts)).to_pandas()).set_index(["unit", "heat"])


def _merge_spans(spans: Any) -> Any:
    """Return one row for each unit and heat, with its earliest start, its latest end, and whether any is untimed."""
    edges = {"time_ms": "min", "last_ms": "max", "untimed": "max"}
    found = spans.group_by(["unit", "heat"], use_threads=False).aggregate(list(edges.items()))
    return found.rename_columns({f"{key}_{edge}": key for key, edge in edges.items()})


def place_in_heat(
    table: TextTable, when: str, vocabulary: PlantVocabulary, spans: pd.DataFrame | None, newest_first: bool
) -> TextTable:
    """Return the table with its events put at the start of their heat, across it, or at its end, as `when` says.

    The heat lasts from `time` to `end`, or for `duration_min`. With `spans`, it lasts as long as its other events do.
    """
    checker = RowChecker(table)
    checker.reject(~is_filled(table["heat"]), "empty heat", table["heat"])
    untimed = np.ones(len(table), bool)
    if spans is None:
        start_ms, end_ms = _own_span(checker, when, vocabulary.timezone, newest_first)
    else:
        unit = pd.Series(known_labels(table["unit"], vocabulary.units, vocabulary)).astype("str")
        keys = pd.MultiIndex.from_arrays([unit, normalise_keys(table["heat"]).to_pandas()])
        found = spans.reindex(keys)
        checker.reject(found["time_ms"].isna().to_numpy(), "no other source gives the heat a time", table["heat"])
        start_ms, end_ms = (found[column].fillna(0).to_numpy(np.int64) for column in ("time_ms", "last_ms"))
        checker.reject(end_ms - start_ms > REUSE_GAP_MS, "heat number is used more than once", table["heat"])
        untimed = found["untimed"].eq(True).to_numpy()

    columns: dict[str, Cells] = {
        "time": iso_cells(end_ms if when == "after" else start_ms),
        "end": iso_cells(start_ms if when == "before" else end_ms),
        "untimed": pa.array(untimed).cast(pa.string()),
    }
    if when != "before" and not untimed.all():
        # In a timed heat, a total is known only after the last event, so that it informs none of the predictions.
        columns["received"] = pc.coalesce(table["received"], blank_where(iso_cells(end_ms + 1), untimed))
    return replace(table, columns=table.columns | columns, set_aside=tuple(checker.set_aside)).select_rows(checker.kept)


def _own_span(checker: RowChecker, when: str, timezone: str, newest_first: bool) -> tuple[Integers, Integers]:
    """Return the start and the end of each row's heat from the table's own columns, and set faulty rows aside."""
    table = checker.table
    if "time" in table.columns:
        checker.reject(~is_filled(table["time"]), "empty time", table["time"])
    if when == "before":  # Such an event needs no end, so a faulty end must not set it aside.
        checker.table = replace(table, columns={key: cells for key, cells in table.columns.items() if key != "end"})
    start, end = checker.period(timezone, whole_days=True)
    # Without times, only the order of the rows is known.
    start_ms = start.ms if "time" in table.columns else made_up_start_ms(table.lines, newest_first)
    if when == "before":
        return start_ms, start_ms
    duration_ms = np.where(end.given, end.ms - start_ms, checker.numbers(table["duration_min"]) * MINUTE_MS)
    usable = (duration_ms >= 1) & (duration_ms <= REUSE_GAP_MS)
    checker.reject(~usable, "no usable duration", pc.coalesce(table["end"], table["duration_min"]))
    return start_ms, start_ms + np.rint(np.where(usable, duration_ms, 0)).astype(np.int64)
