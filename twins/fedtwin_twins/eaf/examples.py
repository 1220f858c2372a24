"""From heats to the readings that the twin predicts, each with the schedule that leads up to it."""

from dataclasses import dataclass, replace
from typing import Any, Final

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fedtwin_twins.contract import Examples, Floats, Mask, Quantity
from fedtwin_twins.eaf import layout as at
from fedtwin_twins.eaf import log as events
from fedtwin_twins.eaf.account import MELTING_KWH_PER_T, TIMED
from fedtwin_twins.eaf.habits import fill_in, habits, recent_steps_k
from fedtwin_twins.eaf.kernel import Rows, Schedule
from fedtwin_twins.eaf.log import READINGS, read_log
from fedtwin_twins.eaf.practice import nominal_practice
from fedtwin_twins.eaf.schedule import backtest, per_kwh
from fedtwin_twins.events import NEVER_MS
from fedtwin_twins.heats import Heats, Indices
from fedtwin_twins.learning.drift import places
from fedtwin_twins.plant import PlantDescription

FIRST_VIEW, LATER_VIEW, ENERGY_VIEW = "first dip", "later readings", "energy of the heat"
NAMES: Final = (*READINGS, "electricity_kwh")
TEMPERATURE, OXYGEN, CARBON, ENERGY = range(len(NAMES))
QUANTITIES: Final = dict(
    zip(
        NAMES, [Quantity(10.0, "K"), Quantity(100.0, "ppm"), Quantity(0.015, "%"), Quantity(1000.0, "kWh")], strict=True
    )
)


@dataclass(frozen=True)
class Runs:
    """For each example, a run of the kernel and one of that run's reports. Examples of one heat share their run."""

    tables: list[Rows]
    run: Indices
    report: Indices

    def __getitem__(self, rows: Mask) -> "Runs":
        return replace(self, run=self.run[rows], report=self.report[rows])

    def schedule(self) -> tuple[Schedule, Indices]:
        """The runs that these examples need, and each example's place among the reports."""
        needed, place = np.unique(self.run, return_inverse=True)
        tables = [self.tables[run] for run in needed]
        schedule = Schedule(np.concatenate([np.zeros((0, at.CELLS), np.float32), *tables]))
        first_rows = np.cumsum([0, *map(len, tables)])[:-1]
        return schedule, schedule.reports[first_rows][place] + self.report


def prepare(heats: Heats, plant: PlantDescription) -> Examples:
    """A row for each plausible reading, and one for the electricity of each heat that reported it."""
    log, of_event = read_log(heats, plant), heats.of_event
    nominals = {name: nominal_practice(plant, name) for name in set(heats.unit)}
    time_ms = heats.events["time_ms"].to_numpy()
    # A reading that was corrected later is still an input until then, but it is none to predict.
    read = np.flatnonzero((log.role >= events.DIP) & (log.role <= events.CARBON) & (log.until_ms == NEVER_MS))
    heat, quantity = of_event[read], (log.role[read] - events.DIP).astype(np.int64)
    new_moment = (np.diff(heat, prepend=-1) != 0) | (np.diff(time_ms[read], prepend=0) != 0)
    moments, moment = read[new_moment], np.cumsum(new_moment) - 1
    begins = np.searchsorted(of_event[moments], np.arange(len(heats) + 1))
    moments_min, moments_ms = log.start_min[moments], time_ms[moments]
    dips = read[quantity == TEMPERATURE]
    last_dips = dips[np.diff(of_event[dips], append=-1) != 0]

    tables: list[Rows] = []
    run, electricity = np.zeros(len(heats), np.int64), np.zeros(len(heats), np.int64)
    dipped = np.unique(heat)
    for index in dipped.tolist():
        own, run[index] = slice(*begins[index : index + 2]), len(tables)
        asked = log, heats.offsets[index], heats.offsets[index + 1], nominals[heats.unit[index]]
        rows, electricity[index] = backtest(*asked, moments_min[own], moments_ms[own])
        tables.append(rows)
    steered, steps_k = dipped[electricity[dipped] != TIMED], np.full((len(heats), 2), np.nan)
    if len(steered):
        looking_back = heats, log, places(heats)[steered], moments_ms[begins[steered]]
        steps_k[steered] = recent_steps_k(*looking_back)
        for own_run, cells in zip(run[steered], habits(*looking_back), strict=True):
            fill_in(tables[own_run], cells)

    metered = np.isin(of_event[last_dips], of_event[log.role == 0])
    needs = []
    for event, index in zip(last_dips[metered].tolist(), of_event[last_dips[metered]].tolist(), strict=True):
        nominal = nominals[heats.unit[index]]
        rows, kwh, known = per_kwh(log, heats.offsets[index], heats.offsets[index + 1], nominal, log.start_min[event])
        if kwh:
            needs.append((event, len(tables), known, kwh, MELTING_KWH_PER_T * (nominal.charge_t - nominal.hot_metal_t)))
            tables.append(rows)
    need = np.array(needs, float).reshape(-1, 5).T
    (tapped, need_run, need_known), kwh, guess_kwh = need[:3].astype(np.int64), need[3], need[4]

    def both(of_readings: ArrayLike, of_needs: ArrayLike) -> NDArray[Any]:
        return np.concatenate([of_readings, np.broadcast_to(of_needs, len(tapped))])

    taken = time_ms[read], log.received_ms[read], log.value[read]
    event, before = both(read, tapped), both(_before(heat * len(NAMES) + quantity, *taken), np.nan)
    group, kind, main = of_event[event], both(quantity, ENERGY), np.arange(len(event)) < len(read)
    steel_t = np.array([nominals[name].steel_t for name in heats.unit])
    return Examples(
        group=group,
        unit=heats.unit[group],
        heat=heats.heat[group],
        time_ms=time_ms[event],
        name=np.array(NAMES, object)[kind],
        measured=both(log.value[read], kwh),
        main=main,
        inputs={
            "runs": Runs(tables, both(run[heat], need_run), both(moment - begins[heat], 0)),
            "quantity": kind,
            "informed": both(np.isfinite(_before(heat, *taken)), 0) > 0,  # by an earlier reading of any name
            "timed": both(electricity[heat], need_known) == TIMED,
            "recent_steps_k": steps_k[group],
            "last_dip_c": both(np.zeros(len(read)), log.value[tapped]),
            "guess_kwh": both(np.zeros(len(read)), guess_kwh),
            "steel_t": steel_t[group],
        },
        views={FIRST_VIEW: main & np.isnan(before), LATER_VIEW: ~np.isnan(before), ENERGY_VIEW: ~main},
        baselines={"last reading": before},
        quantities=QUANTITIES,
    )


def _before(series: Indices, time_ms: Indices, received_ms: Indices, value: Floats) -> Floats:
    """For each reading, the last one of its series that was taken earlier and had arrived by then, or NaN."""
    order, found = np.lexsort((time_ms, series)), np.full(len(series), np.nan)
    open_, back = np.arange(len(order)), 0
    while len(open_):
        back += 1
        open_ = open_[(open_ >= back) & (series[order[open_ - back]] == series[order[open_]])]
        own, other = order[open_], order[open_ - back]
        known = (time_ms[other] < time_ms[own]) & (received_ms[other] <= time_ms[own])
        found[own[known]], open_ = value[other[known]], open_[~known]
    return found
