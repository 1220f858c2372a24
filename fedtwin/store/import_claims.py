"""Compute claims, which record the row of a source that each imported event came from.

A claim is three hashes. The `origin` identifies the source's row. The `key` identifies the event with its value. The
`slot` identifies what the event is about (unit, heat, time, kind, name and place), whatever its value. A later import
compares them to find the events that a source has ceased to give.

Claims are stored. If the hashing changed, the events of earlier imports could not be corrected any more.
"""

from collections.abc import Callable, Sequence
from typing import Final, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fedtwin.store.event_digests import with_digests
from fedtwin_connectors.event_names import comparable_name
from fedtwin_connectors.text_cells import Integers, Mask

CLAIM: Final = np.dtype([("origin", "<i8"), ("key", "<i8"), ("slot", "<i8")])
Claims = NDArray[np.void]


def claims_of(rows: pd.DataFrame) -> Claims:
    """Return the claim of each event in these rows."""
    rows = with_digests(rows)
    claims = np.zeros(len(rows), CLAIM)
    moments = moments_of(rows)
    claims["origin"], claims["key"] = rows.get("origin", 0), keys_of(rows, moments)
    claims["slot"] = slots_of(rows, moments)
    return claims


def hashed(columns: pd.DataFrame) -> Integers:
    """Return one hash for each row of a table."""
    return pd.util.hash_pandas_object(columns, index=False).to_numpy().view(np.int64)


def is_in_sorted(values: Integers, ordered: Integers) -> Mask:
    """Return for each value whether the sorted array has it."""
    if not len(ordered):
        return np.zeros(len(values), bool)
    return np.asarray(ordered[np.minimum(np.searchsorted(ordered, values), len(ordered) - 1)] == values)


def concat_sorted(parts: Sequence[Integers]) -> Integers:
    """Join arrays of hashes into one sorted array."""
    whole = np.concatenate([np.zeros(0, np.int64), *parts])
    whole.sort()
    return whole


def identities_of(claims: Claims) -> Integers:
    """Return one hash for each claim, from its origin and its key."""
    return np.asarray(claims["origin"] ^ claims["key"])


def moments_of(rows: pd.DataFrame) -> Integers:
    """Return a hash of each event's time, unit and heat."""
    return _stirred(rows["time_ms"].to_numpy(np.int64), _words(rows["unit"]), _words(rows["heat"]))


def keys_of(rows: pd.DataFrame, moments: Integers | None = None) -> Integers:
    """Return a hash of each event with its value. The rows need their `digest`."""
    return _stirred(moments_of(rows) if moments is None else moments, rows["digest"].to_numpy(np.int64))


def slots_of(rows: pd.DataFrame, moments: Integers) -> Integers:
    """Return a hash that is the same for two events that tell of the same thing at the same time."""
    return _stirred(moments, _words(rows["kind"]), _words(rows["where"]), _words(rows["name"], comparable_name))


def _words(column: "pd.Series[str]", prepare: Callable[[str], str] = str) -> Integers:
    """Return a hash of each text in a categorical column."""
    labels = cast(pd.Categorical, column.array)
    texts = np.array(list(map(prepare, labels.categories.tolist())), object)
    return np.asarray(pd.util.hash_array(texts, categorize=False).view(np.int64)[labels.codes])


def _stirred(state: Integers, *parts: Integers) -> Integers:
    """Combine several arrays of hashes into one."""
    for part in parts:
        state = pd.util.hash_array(state).view(np.int64) + part
    return state
