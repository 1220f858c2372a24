"""Event rows: events as they are delivered, before the store puts the versions of their records in order.

A *record* is the events that share an id, and a correction is a new *version* of it. Event rows are an event table with
two more columns. `delivery` numbers the file or message that a row came in, and `stated` tells whether its source
gave `received`. A row with an id and an empty kind withdraws its record.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from fedtwin_twins.events import COLUMNS, NEVER_MS, concat_events, event_table


def concat_rows(parts: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Join tables of rows, with the columns that all have. Unlike `pandas.concat`, keep the text categorical."""
    parts = [part for part in parts if len(part)] or parts[:1]
    if len(parts) == 1:
        return parts[0]
    extra_columns = [name for name in parts[0].columns if name not in COLUMNS and all(name in part for part in parts)]
    return concat_events(list(parts)).assign(
        **{name: np.concatenate([p[name] for p in parts]) for name in extra_columns}
    )


def as_rows(table: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of one delivery that would give this event table. Event rows are returned as they are.

    A version that ends without a successor gets a row that withdraws its record.
    """
    if "stated" in table:
        return table
    stated = (table["received_ms"] != table["end_ms"]).to_numpy()
    if not (table["id"] != "").any():
        return table.assign(stated=stated, delivery=0)

    table = table.sort_values("until_ms", kind="stable")  # Older versions arrive first.
    replaced = table[(table["until_ms"] != NEVER_MS) & (table["id"] != "")]
    successors = pd.MultiIndex.from_frame(replaced[["id", "until_ms"]])
    withdrawn = replaced[~successors.isin(pd.MultiIndex.from_frame(table[["id", "received_ms"]]))]
    withdrawals = event_table(
        time_ms=np.zeros(len(withdrawn)),
        received_ms=withdrawn["until_ms"],
        unit="",
        kind="",
        name="",
        id=withdrawn["id"],
    )
    table = concat_events([table, withdrawals])
    # A stated `received` that happens to equal `end` shows in the version's other rows, or in the version before.
    late = table.loc[table["received_ms"] != table["end_ms"], ["id", "received_ms"]]
    known = successors.append(pd.MultiIndex.from_frame(late))
    return table.assign(stated=pd.MultiIndex.from_frame(table[["id", "received_ms"]]).isin(known), delivery=0)
