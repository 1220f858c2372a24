"""Reduce held values to their changes.

A historian records all its signals at fixed intervals, and each such record is a *scan*. A *held* value, such as the
last dip's temperature, is repeated with every scan until there is a new one. Only its changes are events.
"""

from typing import Final

import numpy as np
import pandas as pd

from fedtwin_connectors.event_rows import concat_rows
from fedtwin_connectors.text_cells import Integers, Mask
from fedtwin_twins.events import NEVER_MS

_ROWS_KEPT: Final = 50  # rows of each signal; enough for a batch that is read again


class HeldValues:
    """The scans of one source's held values, less those in the middle of a run of equal values."""

    def __init__(self) -> None:
        self.rows: pd.DataFrame | None = None
        self.since_ms = NEVER_MS  # the time of the oldest scan added since the caller last reset this to NEVER_MS

    def add(self, scans: pd.DataFrame) -> None:
        """Merge these scans with the earlier ones, and keep only the first and the last of each run of equal values."""
        if scans.empty:
            return
        self.since_ms = min(self.since_ms, int(scans["time_ms"].min()))
        rows = scans if self.rows is None else concat_rows([self.rows, scans])
        rows = rows.iloc[np.lexsort((rows["time_ms"], _signal_numbers(rows)))]
        begins, changes = _starts_and_changes(rows)
        self.rows = rows[begins | changes | np.roll(begins | changes, -1)]

    def changes(self) -> pd.DataFrame | None:
        """Return the scans that are events, or None if there were no scans.

        The first scan of a setting is an event. A measurement's first scan is not an event, since the value was
        measured earlier, maybe in another heat.
        """
        if (rows := self.rows) is None:
            return None
        begins, changes = _starts_and_changes(rows)
        return rows[changes | (begins & (rows["kind"] == "setting").to_numpy())].reset_index(drop=True)

    def first_scans(self) -> pd.DataFrame | None:
        """Return the first scan of each measurement, or None if there were no scans.

        Such a scan is an event if an earlier import, which had the scan before it, found that the value changed there.
        """
        if (rows := self.rows) is None:
            return None
        return rows[_starts_and_changes(rows)[0] & (rows["kind"] == "measurement").to_numpy()]

    def forget_old(self) -> None:
        """Drop all but the newest scans of each signal, so that a stream does not fill the memory."""
        if self.rows is not None:
            self.rows = self.rows.groupby(_signal_numbers(self.rows, by_heat=False)).tail(_ROWS_KEPT)


def _signal_numbers(rows: pd.DataFrame, by_heat: bool = True) -> Integers:
    """Return a number for each row's signal. With `by_heat`, a setting is a new signal in each heat."""
    # A setting, such as the grade, counts anew in each heat even if it is unchanged.
    heat = np.where(by_heat & (rows["kind"] == "setting"), rows["heat"].cat.codes, -1)
    keys = rows[["unit", "kind", "name", "where"]].assign(heat=heat)
    return np.asarray(keys.groupby(list(keys.columns), observed=True).ngroup(), np.int64)


def _starts_and_changes(rows: pd.DataFrame) -> tuple[Mask, Mask]:
    """Return the rows where a signal begins, and those where its value changes. Rows are sorted by signal and time."""
    value, text = rows["value"].to_numpy(), rows["text"].cat.codes.to_numpy()
    begins = np.diff(_signal_numbers(rows), prepend=-1) != 0
    differs = np.where(np.isnan(value), text != np.roll(text, 1), value != np.roll(value, 1))
    return begins, differs & ~begins
