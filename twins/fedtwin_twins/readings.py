"""For a twin's `prepare` and `advise`: the readings to predict, and what was known before each."""

from typing import Final, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fedtwin_twins.contract import Examples, Floats
from fedtwin_twins.events import NEVER_MS
from fedtwin_twins.heats import Heats

_COLUMNS: Final = ("time_ms", "received_ms", "until_ms", "value")
_SPAN_MS: Final = 2**43  # beyond any time


class Known(NamedTuple):
    """NaN where nothing was known."""

    value: Floats
    time_ms: Floats


def readings(heats: Heats, name: str, where: str = "bath") -> Examples:
    """An example for each measurement of this name that stands, as yet without inputs."""
    events = heats.events
    rows = heats.is_a("measurement", name) & (events["where"] == where) & (events["until_ms"] == NEVER_MS)
    group, found = heats.of_event[rows], events[rows]
    return Examples(
        group=group,
        unit=heats.unit[group],
        heat=heats.heat[group],
        time_ms=found["time_ms"].to_numpy(),
        name=found["name"].to_numpy(object),
        measured=found["value"].to_numpy(),
        main=np.ones(len(group), bool),
        inputs={},
    )


def last_known(heats: Heats, kind: str, name: str, group: ArrayLike, time_ms: ArrayLike, where: str = "bath") -> Known:
    """For each heat in `group` and time, the newest such event that lay before that time and had been received."""
    group, time_ms = np.broadcast_arrays(np.atleast_1d(np.asarray(group, np.int64)), np.asarray(time_ms, np.int64))
    rows = np.flatnonzero(heats.is_a(kind, name) & (heats.events["where"].array == where))
    own, of_heat = heats.events, heats.of_event[rows]
    taken_ms, received_ms, until_ms, value = (own[key].to_numpy()[rows] for key in _COLUMNS)
    since_ms = np.maximum(received_ms, taken_ms + 1)

    # The events are in order of heat and time, so the newest of those that have arrived is the one with the last row.
    standing = np.flatnonzero(until_ms == NEVER_MS)
    keys = of_heat[standing] * _SPAN_MS + since_ms[standing]
    order = np.argsort(keys, kind="stable")
    arrived = np.searchsorted(keys[order], group * _SPAN_MS + time_ms, side="right")
    found = np.append(-1, np.maximum.accumulate(standing[order]))[arrived]
    found[np.append(of_heat, -1)[found] != group] = -1
    for row in np.flatnonzero(until_ms != NEVER_MS):  # A version that was replaced counts until its successor came.
        found[(group == of_heat[row]) & (since_ms[row] <= time_ms) & (time_ms < until_ms[row]) & (found < row)] = row
    return Known(np.append(value, np.nan)[found], np.append(taken_ms, np.nan)[found])
