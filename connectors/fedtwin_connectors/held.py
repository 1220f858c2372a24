"""Values that a historian repeats with every scan, of which only a change is an event."""

from typing import Final

import numpy as np
import pandas as pd

from fedtwin_connectors.cells import Integers, Mask
from fedtwin_connectors.rows import concat_rows
from fedtwin_twins.events import NEVER_MS

_REMEMBERED: Final = 50  # rows of each signal; enough for a batch that is read again


class Held:
    """The scans of one source, less those that cannot be next to a change."""

    def __init__(self) -> None:
        self.rows: pd.DataFrame | None = None
        self.since_ms = NEVER_MS  # the oldest scan that was added last

    def add(self, scans: pd.DataFrame) -> None:
        self.since_ms = int(scans["time_ms"].min()) if len(scans) else NEVER_MS
        if scans.empty:
            return
        rows = scans if self.rows is None else concat_rows([self.rows, scans])
        rows = rows.iloc[np.lexsort((rows["time_ms"], _signal(rows)))]
        begins, changes = _edges(rows)
        self.rows = rows[begins | changes | np.roll(begins | changes, -1)]

    def changes(self) -> pd.DataFrame | None:
        """The first scan of a measurement is none: it was taken at some time before, maybe in another heat."""
        if (rows := self.rows) is None:
            return None
        begins, changes = _edges(rows)
        return rows[changes | (begins & (rows["kind"] == "setting").to_numpy())].reset_index(drop=True)

    def forget_old(self) -> None:
        if self.rows is not None:
            self.rows = self.rows.groupby(_signal(self.rows, by_heat=False)).tail(_REMEMBERED)


def _signal(rows: pd.DataFrame, by_heat: bool = True) -> Integers:
    heat = np.where(by_heat & (rows["kind"] == "setting"), rows["heat"].cat.codes, -1)  # Each heat needs its grade.
    keys = rows[["unit", "kind", "name", "where"]].assign(heat=heat)
    return np.asarray(keys.groupby(list(keys.columns), observed=True).ngroup(), np.int64)


def _edges(rows: pd.DataFrame) -> tuple[Mask, Mask]:
    """Where a signal begins, and where its value changes."""
    value, text = rows["value"].to_numpy(), rows["text"].cat.codes.to_numpy()
    begins = np.diff(_signal(rows), prepend=-1) != 0
    differs = np.where(np.isnan(value), text != np.roll(text, 1), value != np.roll(value, 1))
    return begins, differs & ~begins
