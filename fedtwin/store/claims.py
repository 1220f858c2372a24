"""A claim on an event: hashes of the row that it came from, of the event, and of its slot.

They are stored, so a change here leaves earlier imports beyond mending.
"""

from collections.abc import Callable, Sequence
from typing import Final, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fedtwin.store.digests import with_digests
from fedtwin_connectors.cells import Integers, Mask
from fedtwin_connectors.names import fold

CLAIM: Final = np.dtype([("origin", "<i8"), ("key", "<i8"), ("slot", "<i8")])
Claims = NDArray[np.void]


def claims_of(rows: pd.DataFrame) -> Claims:
    rows = with_digests(rows)
    claims = np.zeros(len(rows), CLAIM)
    moments = moments_of(rows)
    claims["origin"], claims["key"] = rows.get("origin", 0), keys_of(rows, moments)
    claims["slot"] = slots_of(rows, moments)
    return claims


def hashed(columns: pd.DataFrame) -> Integers:
    return pd.util.hash_pandas_object(columns, index=False).to_numpy().view(np.int64)


def among(values: Integers, ordered: Integers) -> Mask:
    if not len(ordered):
        return np.zeros(len(values), bool)
    return np.asarray(ordered[np.minimum(np.searchsorted(ordered, values), len(ordered) - 1)] == values)


def ordered(parts: Sequence[Integers]) -> Integers:
    whole = np.concatenate([np.zeros(0, np.int64), *parts])
    whole.sort()
    return whole


def identities_of(claims: Claims) -> Integers:
    return np.asarray(claims["origin"] ^ claims["key"])


def moments_of(rows: pd.DataFrame) -> Integers:
    return _stirred(rows["time_ms"].to_numpy(np.int64), _words(rows["unit"]), _words(rows["heat"]))


def keys_of(rows: pd.DataFrame, moments: Integers | None = None) -> Integers:
    return _stirred(moments_of(rows) if moments is None else moments, rows["digest"].to_numpy(np.int64))


def slots_of(rows: pd.DataFrame, moments: Integers) -> Integers:
    """The same for two events that tell of the same thing at the same time."""
    return _stirred(moments, _words(rows["kind"]), _words(rows["where"]), _words(rows["name"], fold))


def _words(column: "pd.Series[str]", prepare: Callable[[str], str] = str) -> Integers:
    labels = cast(pd.Categorical, column.array)
    texts = np.array(list(map(prepare, labels.categories.tolist())), object)
    return np.asarray(pd.util.hash_array(texts, categorize=False).view(np.int64)[labels.codes])


def _stirred(state: Integers, *parts: Integers) -> Integers:
    for part in parts:
        state = pd.util.hash_array(state).view(np.int64) + part
    return state
