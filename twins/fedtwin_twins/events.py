"""The event table as it is held in memory, from the connectors through the store to the twins."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Final

import numpy as np
import pandas as pd

KINDS: Final = ("marker", "setting", "input", "counter", "rate", "addition", "measurement")
PLACES: Final = ("bath", "slag", "ladle", "furnace", "part")

MINUTE_MS: Final = 60_000
HOUR_MS: Final = 60 * MINUTE_MS
NEVER_MS: Final = 2**62
REUSE_GAP_MS: Final = 12 * HOUR_MS  # A heat number that comes back after this much silence is a new heat.
SENTINELS: Final = (32_767, 65_535, 99_999, 999_999)  # A basket could weigh as much, but not to the kilogram.

COLUMNS: Final = {
    "time_ms": "int64",  # since 1970, UTC
    "end_ms": "int64",  # equals time_ms for an instant
    "received_ms": "int64",  # when it became known
    "until_ms": "int64",  # when a later version of its record became known; else NEVER_MS
    "unit": "category",
    "heat": "category",  # "" where the source does not say
    "kind": "category",
    "name": "category",
    "where": "category",
    "value": "float64",  # NaN for a marker or a text; `aim_time` is in ms since 1970
    "text": "category",  # a setting as it was written, else ""
    "id": "category",  # "" where the source has no key
    "untimed": "bool",  # the mapping made the times up, from a table of totals
}
_FEW_LABELS: Final = 100
_DEFAULTS: Final = {
    "until_ms": NEVER_MS,
    "heat": "",
    "where": "bath",
    "value": np.nan,
    "text": "",
    "id": "",
    "untimed": False,
}


def event_table(**columns: Any) -> pd.DataFrame:
    """An event table from arrays and scalars, with the defaults for the columns that are left out."""
    given: dict[str, Any] = _DEFAULTS | columns
    given.setdefault("end_ms", given["time_ms"])
    given.setdefault("received_ms", given["end_ms"])
    rows = np.size(given["time_ms"])
    return pd.DataFrame({name: _column(given[name], dtype, rows) for name, dtype in COLUMNS.items()}, copy=False)


def _column(values: Any, dtype: str, rows: int) -> Any:
    if dtype != "category":
        return np.full(rows, values, dtype) if np.ndim(values) == 0 else np.asarray(values, dtype)
    if isinstance(values, str):
        return labelled(np.zeros(rows, np.int8), [values])
    if isinstance(values, pd.Categorical) and len(values):
        return values.copy()
    return pd.Categorical(values if len(values) else pd.array([], dtype="str"))


def labelled(codes: Any, labels: Sequence[str]) -> pd.Categorical:
    """Building a column's type takes longer than all else about a few events, and a feed repeats its labels."""
    dtype = _few_labels(tuple(labels)) if len(labels) <= _FEW_LABELS else _labels(labels)
    return pd.Categorical.from_codes(codes, dtype=dtype, validate=False)


def _labels(labels: Sequence[str]) -> pd.CategoricalDtype:
    return pd.CategoricalDtype(pd.Index(list(labels), dtype="str"))


_few_labels: Final = lru_cache(256)(_labels)


def _united(columns: list[Any]) -> pd.Categorical:
    parts = [column.array for column in columns]
    if any(len(part.categories) > _FEW_LABELS for part in parts):
        return pd.api.types.union_categoricals(parts)
    known: dict[str, int] = {}
    codes = [[*(known.setdefault(label, len(known)) for label in part.categories.tolist()), -1] for part in parts]
    narrow = np.min_scalar_type(-len(known) - 1)
    return labelled(
        np.concatenate([np.array(new, narrow)[part.codes] for new, part in zip(codes, parts, strict=True)]), [*known]
    )


def concat_events(tables: list[pd.DataFrame]) -> pd.DataFrame:
    """Several event tables as one. Unlike `pandas.concat` it keeps the text columns categorical."""
    filled = [table for table in tables if len(table)]
    if not filled:
        return event_table(time_ms=[], unit=[], kind=[], name=[])
    join = {"category": _united}
    return event_table(
        **{name: join.get(dtype, np.concatenate)([table[name] for table in filled]) for name, dtype in COLUMNS.items()}
    )
