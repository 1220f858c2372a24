"""The one integrator: it runs schedules for live use, advice and fitting alike.

Each lane works through its own stretch of heats at its own pace, and one step advances all lanes at once. So the loop
over lanes vectorises although every heat has its own events, and no event falls between two steps.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import Final

import numpy as np
from numba import config
from numpy.typing import NDArray

from fedtwin_twins.compilation import compiled
from fedtwin_twins.contract import Floats
from fedtwin_twins.eaf import layout as at
from fedtwin_twins.eaf import model, readings
from fedtwin_twins.eaf.layout import ROW, inlined
from fedtwin_twins.eaf.parameters import Furnace
from fedtwin_twins.heats import Indices

Rows = NDArray[np.float32]

STEP_S: Final = 10.0
_LANES: Final = 24  # the fastest of those tried: all columns then stay in the first-level cache
_STEPS_PER_THREAD: Final = 100_000  # fewer are done before a thread has started
_EMPTY: Final = np.zeros(at.STATE_END)


@dataclass(frozen=True)
class Schedule:
    """Heats one after the other, each from a `BEGIN` row."""

    rows: Rows
    step_s: float = STEP_S

    @cached_property
    def reports(self) -> Indices:
        """For each row, how many rows before it give a report."""
        return np.concatenate([[0], np.cumsum(self.rows[:, at.ACTION] == at.REPORT)])

    @cached_property
    def _stretches(self) -> list[Indices]:
        """For each thread, the rows at which its lanes begin and the last one ends, so that all have as much to do."""
        begins = np.append(np.flatnonzero(self.rows[:, at.ACTION] == at.BEGIN), len(self.rows))
        if len(begins) <= _LANES:
            return [begins]
        work = np.cumsum(self.rows[:, at.MINUTES] * (60 / self.step_s) + 1, dtype=float)
        total = work[-1]
        threads = int(np.clip(total // _STEPS_PER_THREAD, 1, config.NUMBA_NUM_THREADS))  # type: ignore[attr-defined]
        shares = np.searchsorted(work[begins[:-1]], np.arange(threads * _LANES) * (total / (threads * _LANES)))
        edges = np.append(begins[shares], len(work))
        return [np.unique(edges[thread * _LANES : (thread + 1) * _LANES + 1]) for thread in range(threads)]

    def run(
        self, furnace: Furnace, height: int = at.STATE_END, start: Floats = _EMPTY, power_factors: Floats = _EMPTY[:0]
    ) -> Floats:
        """The first `height` cells of the column at each `REPORT`.

        Every heat begins from the column `start`. `power_factors` scale the power on the way to each report.
        """
        found = np.empty((self.reports[-1], height))
        step_min = min(self.step_s / 60, model.LONGEST_STEP_MIN)

        def work(edges: Indices) -> None:
            _run(self.rows, edges, self.reports, furnace, step_min, start, power_factors, found)

        if len(self._stretches) == 1:
            work(self._stretches[0])
        else:
            # Threads of our own, since Numba's default pool aborts when two of the server's threads enter it.
            with ThreadPoolExecutor(len(self._stretches)) as pool:
                list(pool.map(work, self._stretches))
        return found


@compiled(nogil=True, fastmath=True, error_model="numpy")
def _run(
    rows: Rows,
    edges: Indices,
    reports: Indices,
    furnace: Furnace,
    longest_min: float,
    start: Floats,
    power_factors: Floats,
    found: Floats,
) -> None:
    x, saved = np.zeros((at.HEIGHT, _LANES)), np.zeros((_LANES, at.STATE_END))
    lanes = len(edges) - 1
    next_row, due = edges[:-1].copy(), np.zeros(_LANES, np.int64)
    now, never = 0, 2**62
    while True:
        soonest = never
        for lane in range(lanes):
            while due[lane] == now:
                row = next_row[lane]
                next_row[lane] += 1
                if row == edges[lane + 1]:
                    due[lane], x[at.STEP_MIN, lane] = never, 0.0
                elif rows[row, at.ACTION] == at.RUN:
                    steps = max(int(rows[row, at.MINUTES] / longest_min + 0.999), 1)
                    due[lane], x[at.STEP_MIN, lane] = now + steps, np.float64(rows[row, at.MINUTES]) / steps
                    for cell in range(at.POWER_KWH, at.CELLS):
                        x[ROW + cell, lane] = rows[row, cell]
                    if len(power_factors):
                        x[ROW + at.POWER_KWH, lane] *= power_factors[reports[row]]
                elif rows[row, at.ACTION] == at.REPORT:
                    readings.look(x, lane, furnace)
                    for part in range(found.shape[1]):
                        found[reports[row], part] = x[part, lane]
                else:
                    _act(x, lane, furnace, rows, row, start, saved)
            soonest = min(soonest, due[lane])
        if soonest == never:
            return
        for _ in range(soonest - now):
            for lane in range(lanes):
                model.rates(x, lane, furnace, x[at.STEP_MIN, lane])
                model.advance(x, lane, x[at.STEP_MIN, lane])
        now = soonest


@inlined
def _act(x: Floats, lane: int, furnace: Furnace, rows: Rows, row: int, start: Floats, saved: Floats) -> None:
    action = int(rows[row, at.ACTION])
    if action == at.BEGIN:
        for part in range(at.STATE_END):
            x[part, lane] = start[part]
        x[at.CARBON_VAR, lane] = start[at.CARBON_VAR] or readings.START_CARBON_VAR
        x[ROW + at.SIZE, lane], x[ROW + at.SURFACE, lane] = rows[row, at.SIZE], rows[row, at.SURFACE]
    elif action == at.CHARGE:
        for part in range(at.FED, at.UNFED):
            x[part, lane] += rows[row, at.FEED + part]
        if rows[row, at.FEED + at.SOLID_T] > 0:
            x[at.PEAK_T, lane] = x[at.SOLID_T, lane]
    elif action == at.SAVE:
        for part in range(at.STATE_END):
            saved[lane, part] = x[part, lane]
    elif action == at.RESTORE:
        for part in range(at.STATE_END):
            x[part, lane] = saved[lane, part]
    elif action == at.FIRST_DIP:
        readings.expect_first_dip(x, lane, furnace, rows, row)
    else:
        readings.take_in(x, lane, furnace, action, rows[row, at.READING], rows[row, at.DIP_BESIDE_C])
