"""Compute the hashes by which a repeated event, or a repeated version of a record, is recognised.

An event's `digest` is a hash of its content. Rows that share an `id` are a record, which its source may send again
with changes. The `version` is a hash of all rows of the record that were delivered together.

These hashes are stored, so they rest only on BLAKE2 and integer arithmetic. Any change here would turn every repeat
of a stored row into a new event.
"""

from collections.abc import Callable
from hashlib import blake2b
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fedtwin_connectors.event_names import comparable_name

_Hashes = NDArray[np.uint64]


def with_digests(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the rows with `version` and `digest`, without those that a later row of the same version overrides.

    A row's digest leaves out unit, heat and time, which are beside it in the unique index. The case and spacing of
    names is ignored, so that listing a material in another case does not make its stored additions look new.
    Rows that have their digests already are returned as they are.
    """
    if "digest" in rows:
        return rows
    signal = _mix(_hash_texts(rows["kind"]), _hash_texts(rows["name"], comparable_name), _hash_texts(rows["where"]))
    digest = _mix(signal, _hash_values(rows), _as_unsigned(rows["end_ms"]), _as_unsigned(rows["received_ms"]))
    version = np.zeros(len(rows), np.uint64)
    kept = np.ones(len(rows), bool)

    has_id = (rows["id"] != "").to_numpy()
    if has_id.any():
        # A `slot` is what a row of a record tells about, and `member` is the version that the row belongs to.
        # Of several rows with the same slot in one version, the last counts.
        records = rows[has_id]
        record = _hash_texts(records["id"])
        slot = _mix(
            record,
            signal[has_id],
            _hash_texts(records["unit"], comparable_name),
            _hash_texts(records["heat"]),
            _as_unsigned(records["time_ms"]),
        )
        member = _mix(
            record, _as_unsigned(records["delivery"]), _as_unsigned(records["received_ms"].where(records["stated"], -1))
        )
        kept[has_id] = last = ~pd.Index(_mix(member, slot)).duplicated(keep="last")
        group, groups = pd.factorize(member)
        sums = np.zeros(len(groups), np.uint64)  # A sum does not depend on the order of the rows.
        np.add.at(sums, group[last], _mix(slot, digest[has_id])[last])
        version[has_id] = sums[group] | np.uint64(1)  # never 0, which stands for a row without an id
        digest[has_id] = _mix(digest[has_id], version[has_id])
    rows = rows.assign(version=version.view(np.int64), digest=digest.view(np.int64))
    return rows if kept.all() else rows[kept]


def hash_columns(rows: pd.DataFrame, *names: str) -> NDArray[np.int64]:
    """Return for each row a hash of these columns, which hold integers, categorical texts or events' values."""

    def hashes(name: str) -> _Hashes:
        if isinstance(rows[name].dtype, pd.CategoricalDtype):
            return _hash_texts(rows[name], comparable_name if name == "name" else str)
        return _hash_values(rows) if rows[name].dtype == float else _as_unsigned(rows[name])

    return _mix(*map(hashes, names)).view(np.int64)


def _hash_values(rows: pd.DataFrame) -> _Hashes:
    """Return a hash of each event's number, or of its text if it has no number."""
    value = rows["value"].to_numpy()
    return np.where(np.isnan(value), _hash_texts(rows["text"]), (value + 0.0).view(np.uint64))  # -0.0 + 0.0 is 0.0


def _as_unsigned(column: "pd.Series[int]") -> _Hashes:
    """Return a column of integers as unsigned 64-bit numbers, on which arithmetic wraps around."""
    return column.to_numpy(np.int64).view(np.uint64)


def _hash_texts(column: "pd.Series[str]", prepare: Callable[[str], str] = str) -> _Hashes:
    """Return a 64-bit BLAKE2 hash of each text in a categorical column, after applying `prepare` to it."""
    labels: Any = column.array
    texts = labels.categories.tolist()
    hashes = b"".join([blake2b(prepare(text).encode(), digest_size=8).digest() for text in texts])
    return np.frombuffer(hashes, "<u8").astype(np.uint64)[labels.codes]  # type: ignore[no-any-return]


def _mix(*columns: _Hashes) -> _Hashes:
    """Combine columns of hashes into one, by passing each in turn through the output function of SplitMix64."""
    state = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        state += column + np.uint64(0x9E3779B97F4A7C15)
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
            state ^= state >> np.uint64(shift)
            state *= np.uint64(factor)
        state ^= state >> np.uint64(31)
    return state
