"""Compute the temperature model's inputs from a heat's events: the last dips, and what happened between them.

A window is a stretch of time, such as that from one dip to the next. It is stored as a vector of amounts: the arc's
energy in kWh/t, the minutes of holding and of lining loss, the argon in Nm3, and the kg/t of each material class.
Holding, lining and argon are scaled by (130 t / steel mass)^(1/3), since a smaller ladle has more surface per tonne.

The chemistry twin uses this module's limits of plausibility and its small array helpers too.
"""

from typing import Any, Final

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from fedtwin_twins.contract import Floats, Mask
from fedtwin_twins.flow_amounts import amount_within, flow_spans, share_within
from fedtwin_twins.heats import Indices
from fedtwin_twins.lf.event_log import (
    ADDITION,
    BACKGROUND,
    DIP,
    EMPTY_MIN,
    LINING_AGE,
    MASS,
    POWER_OFF,
    POWER_ON,
    TAP,
    LadleLog,
    vacuum_until_min,
)
from fedtwin_twins.lf.temperature.parameters import (
    ARGON,
    BALANCE_PARAMETERS,
    DISSOLVING_MIN,
    ENERGY,
    FIRST_CLASS,
    HOLDING,
    LINING,
    LINING_SOAK_MIN,
    LONGEST_ARC_MIN,
    REFERENCE_MASS_T,
)
from fedtwin_twins.numba_compilation import compiled

KEPT_DIPS: Final = 4  # Older dips do not move the estimate.
# Window i < KEPT_DIPS runs from dip i to the next, with the newest last. So SINCE_DIP runs from the newest dip to the
# time of the prediction. Two more end at the newest dip: one from the heat's start, and one of two minutes.
SINCE_DIP, SINCE_START, JUST_BEFORE = KEPT_DIPS - 1, KEPT_DIPS, KEPT_DIPS + 1
_JUST_BEFORE_MIN: Final = 2.0
# After the balance's amounts, a window holds its length, its minutes of arcing whose energy is not reported yet, and
# whether an amount was left out of it as implausible.
MINUTES, UNREPORTED, IMPLAUSIBLE = range(len(BALANCE_PARAMETERS), len(BALANCE_PARAMETERS) + 3)

# The largest plausible amounts per tonne. Each pair is an amount at once and a further amount per minute. They are
# several times what any ladle takes, so a larger number is a placeholder value or is mistyped.
MAX_KWH, MAX_NM3, MAX_KG = (80.0, 6.0), (1.0, 0.05), 80.0
# An arc furnace's dip or sample says nothing of a tap that comes this much later.
STALE_AT_TAP_MIN: Final = 15.0

# Shop values for the ladle's state, which are not fitted.
_USUAL_EMPTY_MIN: Final = 20  # A ladle in normal rotation stands empty for up to this long.
_COOLING_MIN: Final = 120  # After this much longer, the lining takes twice the heat.
_NEW_LINING_FACTOR, _FACTOR_FALL_PER_HEAT = 2.25, 0.625


def temperature_inputs(
    log: LadleLog, heat: Indices, at_ms: Indices, known_ms: Indices, first_only: Mask
) -> dict[str, Any]:
    """Return the inputs that predict the bath of each `heat` at `at_ms`, from what was known at `known_ms`.

    Where `first_only` is true, all dips but the first are hidden. Each input has a row for each prediction:

    - `dips_c` holds the last dips, with the newest last and NaN for none. Without any, the row cannot be predicted.
    - `from_tap` is true where the ladle has no dip yet, and the arc furnace's last one stands in.
    - `windows` holds the amounts by row, window and column, and `mass_t` the steel's mass.
    - `materials_kg_per_t` is a sparse matrix of what was added of each material since the newest dip.
    - `seen_kwh_per_t_min` is the arc's power in this heat so far, and `rated_kwh_per_t_min` that in plant.toml.
    """
    log_rows = log.rows
    dips_c, from_tap, windows, mass_t, arc_kwh_per_t_min, rows, columns, amounts = _fill_windows(
        log.offsets, *log.spans_min, log_rows.value, log_rows.received_ms, log_rows.until_ms, log_rows.role,
        log_rows.electricity, log_rows.argon, log_rows.material, log_rows.in_ladle, log_rows.upstream,
        log.material_class, log.nominal_mass_t,
        heat, log.minutes(at_ms, heat), known_ms, log.minutes(known_ms, heat), first_only,
    )  # fmt: skip
    return {
        "dips_c": dips_c,
        "from_tap": from_tap,
        "windows": windows,
        "mass_t": mass_t,
        "materials_kg_per_t": sparse_from_sorted_rows(rows, columns, amounts, (len(heat), len(log.materials))),
        "seen_kwh_per_t_min": arc_kwh_per_t_min,
        "rated_kwh_per_t_min": log.arc_power_mw[heat] * 1000 / 60 / mass_t,
    }


def nan_to_zero(values: Floats) -> Floats:
    """Replace NaN by 0, without the overhead of `np.nan_to_num`."""
    return np.where(np.isnan(values), 0, values)


def sparse_from_sorted_rows(rows: Indices, columns: Indices, values: Floats, shape: tuple[int, int]) -> csr_array:
    """Build a sparse matrix from entries that are sorted by row, and add up those in the same cell.

    This is faster than SciPy's constructor for entries in any order, which matters when a user tries a what-if.
    """
    matrix = csr_array((values, columns, np.searchsorted(rows, np.arange(shape[0] + 1))), shape=shape)
    matrix.sum_duplicates()
    return matrix


@compiled
def unreported_arcs(role: NDArray[np.int8], known: Mask, start_min: Floats, reported: Floats, now_min: float) -> Floats:
    """Return a row of (start, end, minutes) for each time that power came on and no energy was reported for it.

    `reported` has a row of (start, end, kWh) for each report. All times are in minutes.
    """
    arcs = np.empty((np.sum(role == POWER_ON), 3))
    count, busy_until = 0, -np.inf
    for event in range(len(role)):
        on_min = start_min[event]
        if role[event] != POWER_ON or not known[event] or on_min < busy_until:
            continue
        off_min = min(on_min + LONGEST_ARC_MIN, now_min)
        for later in range(len(role)):
            if role[later] == POWER_OFF and known[later] and start_min[later] > on_min:
                off_min = min(off_min, start_min[later])
                break
        has_report = False
        for row in range(len(reported)):
            if reported[row, 2] > 0 and reported[row, 1] > on_min and reported[row, 0] <= off_min:
                # A report that merely begins as this arc ends belongs to the next one.
                has_report |= reported[row, 0] < off_min or reported[row, 1] <= off_min
        if not has_report and off_min > on_min:
            arcs[count] = on_min, off_min, off_min - on_min
            count, busy_until = count + 1, off_min
    return arcs[:count]


@compiled
def split_implausible_flows(flows: Floats, mass_t: float, limit: tuple[float, float]) -> tuple[Floats, Floats]:
    """Split rows of (start, end, amount) into the plausible ones and the implausible ones.

    `limit` is the largest amount per tonne at once, and the further amount per tonne and minute.
    """
    possible = flows[:, 2] <= (limit[0] + limit[1] * (flows[:, 1] - flows[:, 0])) * mass_t
    return flows[possible], flows[~possible]


@compiled
def _lining_factor(empty_min: float, lining_heats: float) -> float:
    """Return how many times more heat the lining takes than that of a ladle in normal rotation.

    The factor is 1.5 after 80 min empty and 2 from 140 min on. It is 2.25 on a lining's first heat and 1.625 on its
    second. The larger of the two factors counts.
    """
    for_cooling = 1 + min(max(empty_min - _USUAL_EMPTY_MIN, 0), _COOLING_MIN) / _COOLING_MIN
    for_newness = _NEW_LINING_FACTOR - _FACTOR_FALL_PER_HEAT * max(lining_heats - 1, 0)
    return max(for_cooling, for_newness)


@compiled
def _fill_windows(
    offsets: Indices, all_start_min: Floats, all_end_min: Floats, all_values: Floats, received_ms: Indices,
    until_ms: Indices, all_roles: NDArray[np.int8], electricity: NDArray[np.int8], argon: NDArray[np.int8],
    material: Indices, in_ladle: Mask, upstream: Mask, material_class: Indices, nominal_mass_t: Floats,
    heats: Indices, at_min: Floats, known_ms: Indices, known_min: Floats, first_only: Mask,
) -> tuple[Floats, Mask, NDArray[np.float32], Floats, Floats, Indices, Indices, Floats]:  # fmt: skip
    """Run the loops of `temperature_inputs`, on the log's columns as separate arrays, which Numba needs.

    The last three results are the rows, columns and values of the sparse matrix of materials.
    """
    count = len(heats)
    dips_c, from_tap = np.full((count, KEPT_DIPS), np.nan), np.zeros(count, np.bool_)
    windows = np.zeros((count, JUST_BEFORE + 1, IMPLAUSIBLE + 1), np.float32)
    masses_t, powers = np.empty(count), np.full(count, np.nan)
    # These are empty lists, written so that Numba can infer their types.
    rows, columns, amounts = [0][:0], [0][:0], [0.0][:0]
    # The start and the end of each window, in minutes.
    edges = np.empty((JUST_BEFORE + 1, 2))
    for row in range(count):
        first, stop = offsets[heats[row]], offsets[heats[row] + 1]
        start_min, end_min = all_start_min[first:stop], all_end_min[first:stop]
        value, role, at = all_values[first:stop], all_roles[first:stop], at_min[row]
        known = (received_ms[first:stop] <= known_ms[row]) & (known_ms[row] < until_ms[first:stop])
        mass_t, began_min, dip_count = nominal_mass_t[heats[row]], np.inf, 0
        tap_c = np.nan
        tap_dip_min = -np.inf
        tap_min = -np.inf
        empty_min = 0.0
        lining_heats = np.inf
        vacuum_min = vacuum_until_min(role, known, start_min, at)
        edges[:] = at

        # First find the steel's mass, the ladle's state, and the dips that bound the windows.
        for event in range(stop - first):
            if not known[event] or start_min[event] >= at:
                continue
            in_arc_furnace = upstream[first + event] and not (role[event] == DIP and in_ladle[first + event])
            if role[event] < BACKGROUND and not in_arc_furnace:
                began_min = min(began_min, start_min[event])
            if role[event] == MASS:
                mass_t = value[event]
            elif role[event] == EMPTY_MIN and value[event] >= 0:
                empty_min = value[event]
            elif role[event] == LINING_AGE and value[event] >= 0:
                lining_heats = value[event]
            elif role[event] == TAP and in_arc_furnace:
                tap_min = start_min[event]
            elif start_min[event] < vacuum_min:
                continue
            elif role[event] == DIP and in_arc_furnace:
                tap_c, tap_dip_min = value[event], start_min[event]
            elif role[event] == DIP and not (first_only[row] and dip_count):
                for slot in range(SINCE_DIP):
                    dips_c[row, slot] = dips_c[row, slot + 1]
                    edges[slot, 0], edges[slot, 1] = edges[slot + 1, 0], min(edges[slot + 1, 1], start_min[event])
                dips_c[row, SINCE_DIP], edges[SINCE_DIP, 0] = value[event], start_min[event]
                dip_count += 1
        masses_t[row] = mass_t
        tap_min = max(tap_min, tap_dip_min)
        # Until the ladle's first dip, the arc furnace's last one stands in if it is fresh.
        if not dip_count and tap_min - tap_dip_min <= STALE_AT_TAP_MIN:
            dips_c[row, SINCE_DIP], edges[SINCE_DIP, 0], from_tap[row] = tap_c, tap_min, True
            began_min, dip_count = tap_min, 1
        if not dip_count:
            continue
        dip_min = edges[SINCE_DIP, 0]
        edges[SINCE_START] = began_min, dip_min
        edges[JUST_BEFORE] = max(dip_min - _JUST_BEFORE_MIN, began_min), dip_min

        # Collect the arcs and the stirring, and find the mean power of the arcs that have ended.
        arcs, implausible_arcs = split_implausible_flows(
            flow_spans(electricity[first:stop], known, start_min, end_min, value), mass_t, MAX_KWH
        )
        stirring, _ = split_implausible_flows(
            flow_spans(argon[first:stop], known, start_min, end_min, value), mass_t, MAX_NM3
        )
        unreported = unreported_arcs(role, known, start_min, arcs, known_min[row])
        arc_min, arc_kwh = 0.0, 0.0
        for arc in range(len(arcs)):
            if arcs[arc, 2] > 0 and arcs[arc, 0] < arcs[arc, 1] <= min(at, known_min[row]):
                arc_min = arc_min + arcs[arc, 1] - arcs[arc, 0]
                arc_kwh = arc_kwh + arcs[arc, 2]
        if arc_min:
            powers[row] = arc_kwh / arc_min / mass_t

        # Then sum up what went in during each window.
        # The surface per tonne, relative to the reference ladle.
        surface = (REFERENCE_MASS_T / mass_t) ** (1 / 3)
        for window in range(max(KEPT_DIPS - dip_count, 0), len(edges)):
            since, until = edges[window, 0], edges[window, 1]
            window_amounts = windows[row, window]
            window_amounts[ENERGY] = amount_within(arcs, since, min(until, known_min[row])) / mass_t
            window_amounts[UNREPORTED] = amount_within(unreported, since, until)
            window_amounts[IMPLAUSIBLE] = amount_within(implausible_arcs, since, until) > 0
            window_amounts[MINUTES] = until - since
            window_amounts[HOLDING] = (until - since) * surface
            soaked = np.exp((began_min - since) / LINING_SOAK_MIN) - np.exp((began_min - until) / LINING_SOAK_MIN)
            window_amounts[LINING] = LINING_SOAK_MIN * soaked * surface * _lining_factor(empty_min, lining_heats)
            window_amounts[ARGON] = amount_within(stirring, since, until) * surface
            for event in range(stop - first):
                if role[event] == ADDITION and known[event]:
                    # A total that was fed over the whole heat has dissolved when it ends.
                    dissolved_min = max(end_min[event], start_min[event] + DISSOLVING_MIN)
                    kg_per_t = value[event] / mass_t * share_within(start_min[event], dissolved_min, since, until)
                    # An addition at tapping came between the tap and the first dip, whenever it was booked.
                    if upstream[first + event]:
                        kg_per_t = value[event] / mass_t * (from_tap[row] and window == SINCE_DIP)
                    if kg_per_t and abs(value[event]) > MAX_KG * mass_t:
                        window_amounts[IMPLAUSIBLE], kg_per_t = 1, 0.0
                    window_amounts[FIRST_CLASS + material_class[material[first + event]]] += kg_per_t
                    if kg_per_t and window == SINCE_DIP:
                        rows.append(row)
                        columns.append(material[first + event])
                        amounts.append(kg_per_t)
    return dips_c, from_tap, windows, masses_t, powers, np.array(rows), np.array(columns), np.array(amounts)
