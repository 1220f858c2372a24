"""From a ladle heat's events to model inputs: the last dips, and what went in between them."""

from dataclasses import dataclass
from typing import Any, Final

import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy.sparse import csr_array

from twins.contract import Floats, Mask
from twins.events import MINUTE_MS
from twins.flows import amount_within, flow_forms, share_within, spans
from twins.heats import Heats, Indices
from twins.lf.parameters import (
    ARGON,
    BALANCE,
    CLASSES,
    DIP_RANGE_C,
    DISSOLVING_MIN,
    ENERGY,
    FIRST_CLASS,
    HOLDING,
    LINING,
    LINING_SOAK_MIN,
    LONGEST_ARC_MIN,
    REFERENCE_MASS_T,
)
from twins.plant import PlantDescription

DIPS: Final = 4  # older dips no longer move the estimate
# Window i < DIPS runs from dip i to the next, newest last; then come two that end at the newest dip.
SINCE_DIP, SINCE_START, JUST_BEFORE = DIPS - 1, DIPS, DIPS + 1
_JUST_BEFORE_MIN: Final = 2.0
# Beside the balance's amounts, a window holds its length, its minutes of arcing that have no report yet, and whether
# an amount was left out of it as absurd.
MINUTES, UNREPORTED, ABSURD = range(len(BALANCE), len(BALANCE) + 3)

# Per tonne, at once and per minute. Several times what any ladle takes: beyond it a number is a sentinel or mistyped.
_MOST_KWH, _MOST_NM3, _MOST_KG = (80.0, 6.0), (1.0, 0.05), 80.0

OTHER, STANDING, DIP, MASS, ADDITION, POWER_ON, POWER_OFF = range(7)
_MASS_RANGE: Final = (0.4, 2.5)  # of the nominal mass; outside it a weighing is a sentinel or in kg


@dataclass(frozen=True)
class LadleLog:
    """The events of some heats as the twin reads them, with times in minutes from each heat's first event."""

    heats: Heats
    origin_ms: Indices
    start_min: Floats
    end_min: Floats
    role: NDArray[np.int8]
    electricity: NDArray[np.int8]
    argon: NDArray[np.int8]
    material: Indices
    materials: tuple[str, ...]
    material_class: Indices
    nominal_mass_t: Floats
    arc_power_mw: Floats  # NaN where plant.toml gives none


def read_log(heats: Heats, plant: PlantDescription) -> LadleLog:
    events, of_event = heats.events, heats.of_event
    value, time_ms = events["value"].to_numpy(), events["time_ms"].to_numpy()
    units = [plant.units[name] for name in heats.unit]
    mass_t = np.array([unit.steel_mass_t for unit in units], float)
    in_steel = events["where"].isin(["bath", "ladle"]).to_numpy()
    weighed = value / mass_t[of_event]
    roles = {
        STANDING: heats.is_a("setting") | heats.is_a("counter") | heats.is_a("rate"),  # may precede the ladle
        DIP: heats.is_a("measurement", "temperature_c") & in_steel & _between(value, DIP_RANGE_C),
        MASS: heats.is_a("measurement", "steel_mass_t") & _between(weighed, _MASS_RANGE),
        ADDITION: heats.is_a("addition") & np.isfinite(value),
        POWER_ON: heats.is_a("marker", "power_on"),
        POWER_OFF: heats.is_a("marker", "power_off") | heats.is_a("marker", "end"),
    }
    names, codes = events["name"].cat.categories, events["name"].cat.codes.to_numpy()
    materials = sorted(names[np.unique(codes[roles[ADDITION]])])
    place = {name: index for index, name in enumerate(materials)}
    classes = [plant.materials[name].material_class if name in plant.materials else None for name in materials]
    origin_ms = time_ms[heats.offsets[:-1]]
    return LadleLog(
        heats=heats,
        origin_ms=origin_ms,
        start_min=(time_ms - origin_ms[of_event]) / MINUTE_MS,
        end_min=(events["end_ms"].to_numpy() - origin_ms[of_event]) / MINUTE_MS,
        role=np.select(list(roles.values()), list(roles), OTHER).astype(np.int8),
        electricity=flow_forms(heats, "electricity_kwh"),
        argon=flow_forms(heats, "argon_nm3"),
        material=np.array([place.get(name, -1) for name in names], np.int64)[codes],
        materials=tuple(materials),
        material_class=np.array([CLASSES.index(name or "unlisted") for name in classes], np.int64),
        nominal_mass_t=mass_t,
        arc_power_mw=np.array([unit.arc_power_mw for unit in units], float),
    )


def cut_windows(log: LadleLog, heat: Indices, at_ms: Indices, known_ms: Indices, first_only: Mask) -> dict[str, Any]:
    """The inputs that predict the bath of each `heat` at `at_ms`, from what was known at `known_ms`.

    With `first_only`, all dips but the first are hidden. A row whose newest dip is NaN cannot be predicted.
    """
    events, origin_ms = log.heats.events, log.origin_ms[heat]
    # Copies, since Numba compiles again for each mix of read-only and writable arrays.
    value, received_ms, until_ms = (events[name].to_numpy(copy=True) for name in ("value", "received_ms", "until_ms"))
    dips_c, windows, mass_t, arc_kwh_per_t_min, rows, columns, amounts = _cut(
        log.heats.offsets, log.start_min, log.end_min, value, received_ms, until_ms, log.role, log.electricity,
        log.argon, log.material, log.material_class, log.nominal_mass_t,
        heat, (at_ms - origin_ms) / MINUTE_MS, known_ms, (known_ms - origin_ms) / MINUTE_MS, first_only,
    )  # fmt: skip
    return {
        "dips_c": dips_c,
        "windows": windows,
        "mass_t": mass_t,
        "materials_kg_per_t": csr_array((amounts, (rows, columns)), shape=(len(heat), len(log.materials))),
        "seen_kwh_per_t_min": arc_kwh_per_t_min,
        "rated_kwh_per_t_min": log.arc_power_mw[heat] * 1000 / 60 / mass_t,
    }


def _between(values: Floats, limits: tuple[float, float]) -> Mask:
    return (values > limits[0]) & (values < limits[1])


@njit(cache=True)
def unreported_arcs(role: NDArray[np.int8], known: Mask, start_min: Floats, reported: Floats, now_min: float) -> Floats:
    """Rows of (start, end, minutes) for each time that power came on and no energy has been reported for it."""
    found = np.empty((np.sum(role == POWER_ON), 3))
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
        answered = False
        for row in range(len(reported)):
            if reported[row, 2] > 0 and reported[row, 1] > on_min and reported[row, 0] <= off_min:
                # A report that merely begins as this arc ends belongs to the next one.
                answered |= reported[row, 0] < off_min or reported[row, 1] <= off_min
        if not answered and off_min > on_min:
            found[count] = on_min, off_min, off_min - on_min
            count, busy_until = count + 1, off_min
    return found[:count]


@njit(cache=True)
def _sifted(flows: Floats, mass_t: float, most: tuple[float, float]) -> tuple[Floats, Floats]:
    """The possible flows and the absurd ones."""
    possible = flows[:, 2] <= (most[0] + most[1] * (flows[:, 1] - flows[:, 0])) * mass_t
    return flows[possible], flows[~possible]


@njit(cache=True)
def _cut(
    offsets: Indices, all_start_min: Floats, all_end_min: Floats, all_values: Floats, received_ms: Indices,
    until_ms: Indices, all_roles: NDArray[np.int8], electricity: NDArray[np.int8], argon: NDArray[np.int8],
    material: Indices, material_class: Indices, nominal_mass_t: Floats,
    heats: Indices, at_min: Floats, known_ms: Indices, known_min: Floats, first_only: Mask,
) -> tuple[Floats, NDArray[np.float32], Floats, Floats, Indices, Indices, Floats]:  # fmt: skip
    count = len(heats)
    dips_c = np.full((count, DIPS), np.nan)
    windows = np.zeros((count, JUST_BEFORE + 1, ABSURD + 1), np.float32)
    masses_t, powers = np.empty(count), np.full(count, np.nan)
    rows, columns, amounts = [0][:0], [0][:0], [0.0][:0]
    edges = np.empty((JUST_BEFORE + 1, 2))
    for row in range(count):
        first, stop = offsets[heats[row]], offsets[heats[row] + 1]
        start_min, end_min = all_start_min[first:stop], all_end_min[first:stop]
        value, role, at = all_values[first:stop], all_roles[first:stop], at_min[row]
        known = np.empty(stop - first, np.bool_)
        mass_t, began_min, dips = nominal_mass_t[heats[row]], np.inf, 0
        edges[:] = at
        for event in range(stop - first):
            known[event] = received_ms[first + event] <= known_ms[row] < until_ms[first + event]
            if not known[event] or start_min[event] >= at or role[event] == STANDING:
                continue
            began_min = min(began_min, start_min[event])
            if role[event] == MASS:
                mass_t = value[event]
            elif role[event] == DIP and not (first_only[row] and dips):
                for slot in range(SINCE_DIP):
                    dips_c[row, slot] = dips_c[row, slot + 1]
                    edges[slot, 0], edges[slot, 1] = edges[slot + 1, 0], min(edges[slot + 1, 1], start_min[event])
                dips_c[row, SINCE_DIP], edges[SINCE_DIP, 0] = value[event], start_min[event]
                dips += 1
        masses_t[row] = mass_t
        if not dips:
            continue
        dip_min = edges[SINCE_DIP, 0]
        edges[SINCE_START] = began_min, dip_min
        edges[JUST_BEFORE] = max(dip_min - _JUST_BEFORE_MIN, began_min), dip_min

        arcs, absurd = _sifted(spans(electricity[first:stop], known, start_min, end_min, value), mass_t, _MOST_KWH)
        stirring, _ = _sifted(spans(argon[first:stop], known, start_min, end_min, value), mass_t, _MOST_NM3)
        unreported = unreported_arcs(role, known, start_min, arcs, known_min[row])
        arc_min, arc_kwh = 0.0, 0.0
        for arc in range(len(arcs)):
            if arcs[arc, 2] > 0 and arcs[arc, 0] < arcs[arc, 1] <= min(at, known_min[row]):
                arc_min, arc_kwh = arc_min + arcs[arc, 1] - arcs[arc, 0], arc_kwh + arcs[arc, 2]
        if arc_min:
            powers[row] = arc_kwh / arc_min / mass_t

        surface = (REFERENCE_MASS_T / mass_t) ** (1 / 3)  # per tonne, against the reference ladle
        for window in range(max(DIPS - dips, 0), len(edges)):
            since, until = edges[window, 0], edges[window, 1]
            into = windows[row, window]
            into[ENERGY] = amount_within(arcs, since, min(until, known_min[row])) / mass_t
            into[UNREPORTED] = amount_within(unreported, since, until)
            into[ABSURD] = amount_within(absurd, since, until) > 0
            into[MINUTES] = until - since
            into[HOLDING] = (until - since) * surface
            soaked = np.exp((began_min - since) / LINING_SOAK_MIN) - np.exp((began_min - until) / LINING_SOAK_MIN)
            into[LINING] = LINING_SOAK_MIN * soaked * surface
            into[ARGON] = amount_within(stirring, since, until) * surface
            for event in range(stop - first):
                if role[event] == ADDITION and known[event]:
                    # A total that was fed over the whole heat has dissolved when it ends.
                    dissolved_min = max(end_min[event], start_min[event] + DISSOLVING_MIN)
                    kg_per_t = value[event] / mass_t * share_within(start_min[event], dissolved_min, since, until)
                    if kg_per_t and abs(value[event]) > _MOST_KG * mass_t:
                        into[ABSURD], kg_per_t = 1, 0.0
                    into[FIRST_CLASS + material_class[material[first + event]]] += kg_per_t
                    if kg_per_t and window == SINCE_DIP:
                        rows.append(row)
                        columns.append(material[first + event])
                        amounts.append(kg_per_t)
    return dips_c, windows, masses_t, powers, np.array(rows), np.array(columns), np.array(amounts)
