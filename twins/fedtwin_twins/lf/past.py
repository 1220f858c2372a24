"""The readings of a unit's earlier heats, which each example carries along for the drift."""

from dataclasses import dataclass, replace
from typing import Final

import numpy as np

from fedtwin_twins.contract import Examples, Floats, Mask
from fedtwin_twins.heats import Heats, Indices
from fedtwin_twins.learning.drift import Memory
from fedtwin_twins.lf.log import LadleLog, read_log
from fedtwin_twins.plant import PlantDescription

HEATS_BEFORE: Final = 16
# The heat before is often cast in the same sequence and dosed from the same bin; a lining or a crew lasts longer.
FAST, SLOW = MEMORIES = (Memory(HEATS_BEFORE, 0.7), Memory(HEATS_BEFORE, 6.0))
_SERIES_APART: Final = 2**28


def log_of(heats: Heats, plant: PlantDescription) -> LadleLog:
    """That of the heats before a live one is read once for both twins. A whole history's is too large to keep."""
    return heats.remembered(read_log, plant) if len(heats) <= HEATS_BEFORE else read_log(heats, plant)


def slots(place: Indices | int, series: Indices | Mask) -> Indices:
    """Places such that only readings of the same series, such as one element, recall each other."""
    return np.asarray(place + _SERIES_APART * series, np.int64)


@dataclass(frozen=True)
class Past:
    """An input that keeps all of a plant's readings in reach, whichever examples are taken."""

    readings: Examples
    slot: Indices
    received_ms: Indices
    rows: Indices  # of the examples that were taken

    def __getitem__(self, taken: Mask | slice) -> "Past":
        return replace(self, rows=self.rows[taken])

    def asked(self) -> tuple[Indices, Indices]:
        return self.slot[self.rows], self.readings.time_ms[self.rows]

    def before(self) -> "Past":
        """Only the readings that these examples can recall."""
        asked = np.unique(self.slot[self.rows])
        following = np.append(asked, np.iinfo(np.int64).max)[np.searchsorted(asked, self.slot, "right")]
        return self.only(following <= self.slot + HEATS_BEFORE)

    def only(self, wanted: Mask) -> "Past":
        wanted = wanted & self.readings.main
        return Past(self.readings.take(wanted), self.slot[wanted], self.received_ms[wanted], np.arange(wanted.sum()))

    def recall(self, memory: Memory, values: Floats, at_slot: Indices, at_ms: Indices) -> tuple[Floats, Floats]:
        """The mean of `values`, one for each reading, as it was known then; and the share of a full memory in it."""
        mean, weight = memory.recall(values, self.slot, self.received_ms, at_slot, at_ms)
        return mean, weight / np.sum(0.5 ** (np.arange(memory.heats) / memory.half_life_heats))


def with_past(examples: Examples, slot: Indices, received_ms: Indices) -> Examples:
    past = Past(examples, slot, received_ms, np.arange(len(examples)))
    return replace(examples, inputs={**examples.inputs, "past": past})


def past_of(earlier: Examples) -> Past:
    """All readings of the heats before a live one."""
    past: Past = earlier.inputs["past"]
    return past.only(np.ones(len(earlier), bool))


def newest(examples: Examples, heats: int) -> Examples:
    groups = examples.groups
    return examples.take(examples.group >= groups[-heats]) if len(groups) > heats else examples
