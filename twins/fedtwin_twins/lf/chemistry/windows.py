"""From a ladle heat's events to model inputs: each element's last sample, and what went in since."""

from typing import Any, Final

import numpy as np
from numpy.typing import NDArray

from fedtwin_twins.compilation import compiled
from fedtwin_twins.contract import Floats, Mask
from fedtwin_twins.flows import amount_within, share_within, spans
from fedtwin_twins.heats import Indices
from fedtwin_twins.lf.chemistry.materials import JOINS, analyses
from fedtwin_twins.lf.chemistry.parameters import (
    AT_TAP,
    ELEMENTS,
    FROM_FIRST,
    FROM_LATER,
    FROM_TAP,
    IN_BATH,
    OXIDES,
    SPECIES_OF,
    UNASSAYED,
    WAYS,
)
from fedtwin_twins.lf.log import (
    ADDITION,
    ASSAY,
    DIP,
    MASS,
    OXYGEN,
    SAMPLE,
    SLAG,
    SPECIES_NAMES,
    TAP,
    LadleLog,
    vacuum_until_min,
)
from fedtwin_twins.lf.parameters import DISSOLVING_MIN
from fedtwin_twins.lf.windows import MOST_KG, MOST_KWH, MOST_NM3, STALE_AT_TAP_MIN, by_row, sifted
from fedtwin_twins.plant import PlantDescription

# What went in since an element's sample. GAIN is the share by which the steel's mass has grown. A window is SPOILT by
# an absurd amount or a vacuum.
MINUTES, KWH_PER_T, ARGON_NM3_PER_T, LIME_KG_PER_T, GAIN, OXYGEN_PPM, SPOILT = range(7)
# The state in which the steel was sampled: its elements, then these.
SLAG_AT, FIRST_DIP_AT = len(ELEMENTS), len(ELEMENTS) + len(OXIDES)
FILLING_AT: Final = FIRST_DIP_AT + 1  # the steel's mass over the nominal one

_CO_PRODUCT: Final = 0.0035  # [%C][%O] of steel that is not killed
_MOST_OXYGEN_PPM: Final = 1000.0
_KILLED_SI_PCT, _KILLED_AL_PCT = 0.03, 0.008
_C, _SI, _AL = (ELEMENTS.index(name) for name in ("C", "Si", "Al"))
_LIME: Final = SPECIES_NAMES.index("CaO")
ELEMENT_OF: Final = np.array([ELEMENTS.index(name) if name in ELEMENTS else -1 for name in SPECIES_NAMES])
_OXIDE_OF: Final = np.array([OXIDES.index(name) if name in OXIDES else -1 for name in SPECIES_NAMES])


def cut_windows(
    log: LadleLog, plant: PlantDescription, heat: Indices, element: Indices, at_ms: Indices, known_ms: Indices,
    first_only: Mask,
) -> dict[str, Any]:  # fmt: skip
    """The inputs that predict each `element` of each `heat` at `at_ms`, from what was known at `known_ms`.

    With `first_only`, all of the ladle's samples but the first are hidden. A row's `start` is -1 if the heat has no
    sample yet, and its `start_pct` is NaN if no sample has that element.
    """
    rows = log.rows
    start, start_pct, window, state, mass_t, entries, doses_pct = _cut(
        log.offsets, *log.spans_min, rows.value, rows.received_ms, rows.until_ms, rows.role, rows.electricity,
        rows.argon, rows.material, rows.species, rows.in_ladle, rows.upstream, analyses(plant, log.materials),
        log.nominal_mass_t, heat, element, log.minutes(at_ms, heat), known_ms, log.minutes(known_ms, heat), first_only,
    )  # fmt: skip
    doses = by_row(entries[0], entries[1], doses_pct, (len(heat), len(WAYS) * len(log.materials)))
    doses.data = np.maximum(doses.data, 0)
    doses.eliminate_zeros()
    return {
        "element": element,
        "start": start,
        "start_pct": start_pct,
        "window": window,
        "state": state,
        "mass_t": mass_t,
        # What the additions would raise the element by at full recovery, by way and then by material. One without an
        # analysis counts as if it were the pure element.
        "doses_pct": doses,
    }


@compiled
def assayed(
    table: Floats, known: Mask, role: NDArray[np.int8], material: Indices, species: Indices, value: Floats
) -> Floats:
    """The materials' analyses with one heat's own assays. One that is no percentage takes the earlier ones back."""
    found = table
    for event in range(len(role)):
        if known[event] and role[event] == ASSAY:
            found = table.copy() if found is table else found
            row, column = material[event], species[event]
            if 0 <= value[event] <= 100:
                found[row] = np.where(np.isnan(found[row]), 0.0, found[row])
                found[row, column] = value[event] / 100
            elif not np.isnan(table[row, column]):
                found[row, column] = table[row, column]
            else:
                found[row] = np.nan
    return found


@compiled
def _booking(event: int, added: list[int], material: Indices, value: Floats) -> int:
    """The addition that a negative one takes back: the last as large, else the last. It is -1 if there is none."""
    found = -1
    for other in added:
        if other < event and material[other] == material[event] and value[other] > 0:
            found = other if found < 0 or value[other] >= -value[event] or value[found] < -value[event] else found
    return found


@compiled
def _cut(
    offsets: Indices, all_start_min: Floats, all_end_min: Floats, all_values: Floats, received_ms: Indices,
    until_ms: Indices, all_roles: NDArray[np.int8], electricity: NDArray[np.int8], argon: NDArray[np.int8],
    all_materials: Indices, all_species: Indices, in_ladle: Mask, upstream: Mask, listed: Floats,
    nominal_mass_t: Floats, heats: Indices, elements: Indices, at_min: Floats, known_ms: Indices, known_min: Floats,
    first_only: Mask,
) -> tuple[Indices, Floats, Floats, NDArray[np.float32], Floats, Indices, Floats]:  # fmt: skip
    count, size = len(heats), len(SPECIES_OF)
    starts, starts_pct, masses_t = np.empty(count, np.int64), np.empty(count), np.empty(count)
    windows, states = np.zeros((count, SPOILT + 1)), np.empty((count, FILLING_AT + 1), np.float32)
    rows, columns, doses_pct = [0][:0], [0][:0], [0.0][:0]
    row = 0
    while row < count:
        first, stop = offsets[heats[row]], offsets[heats[row] + 1]
        start_min, end_min, at = all_start_min[first:stop], all_end_min[first:stop], at_min[row]
        value, role = all_values[first:stop], all_roles[first:stop]
        material, species = all_materials[first:stop], all_species[first:stop]
        known = (received_ms[first:stop] <= known_ms[row]) & (known_ms[row] < until_ms[first:stop])

        state, start, since_min = np.full(FILLING_AT + 1, np.nan), np.full(size, -1), np.zeros(size)
        mass_t, first_min, oxygen_ppm = nominal_mass_t[heats[row]], np.inf, np.nan
        tap_min, sampled_upstream = -np.inf, np.zeros(size, np.bool_)
        for event in range(stop - first):
            of_the_tap = role[event] == TAP or (role[event] == DIP and not in_ladle[first + event])
            if of_the_tap and upstream[first + event] and known[event] and start_min[event] < at:
                tap_min = start_min[event]
        for event in range(stop - first):
            if not known[event] or start_min[event] >= at:
                continue
            in_furnace = upstream[first + event] and not in_ladle[first + event]
            if role[event] == MASS:
                mass_t = value[event]
            elif first_only[row] and start_min[event] > first_min:
                continue
            elif role[event] == SAMPLE and ELEMENT_OF[species[event]] >= 0:
                element = ELEMENT_OF[species[event]]
                if in_furnace and (start[element] > FROM_TAP or start_min[event] < tap_min - STALE_AT_TAP_MIN):
                    continue
                first_min = first_min if in_furnace else min(first_min, start_min[event])
                kind = FROM_TAP if in_furnace else FROM_LATER if start_min[event] > first_min else FROM_FIRST
                for other in range(size):  # An element that no sample has starts with the heat's first.
                    if other == element or start[other] < 0:
                        start[other], since_min[other] = kind, start_min[event]
                        sampled_upstream[other] = upstream[first + event]
                state[element] = value[event]
            elif role[event] == SLAG and not upstream[first + event] and _OXIDE_OF[species[event]] >= 0:
                state[SLAG_AT + _OXIDE_OF[species[event]]] = value[event]
            elif role[event] == DIP and not in_furnace and np.isnan(state[FIRST_DIP_AT]):
                state[FIRST_DIP_AT] = value[event]
            elif role[event] == OXYGEN and start_min[event] <= first_min and (in_furnace or np.isnan(oxygen_ppm)):
                oxygen_ppm = value[event]
        if np.isnan(oxygen_ppm):
            oxygen_ppm = _MOST_OXYGEN_PPM / 2 if np.isnan(state[_C]) else 1e4 * _CO_PRODUCT / state[_C]
        state[FILLING_AT] = mass_t / nominal_mass_t[heats[row]]
        killed = start[_SI] == FROM_TAP or not state[_SI] < _KILLED_SI_PCT or state[_AL] > _KILLED_AL_PCT

        table = assayed(listed, known, role, material, species, value)
        arcs, absurd = sifted(spans(electricity[first:stop], known, start_min, end_min, value), mass_t, MOST_KWH)
        stirring, _ = sifted(spans(argon[first:stop], known, start_min, end_min, value), mass_t, MOST_NM3)
        vacuum_min = vacuum_until_min(role, known, start_min, at)
        added = [event for event in range(stop - first) if known[event] and role[event] == ADDITION]

        asked = row
        while row < count and (heats[row], at_min[row], known_ms[row], first_only[row]) == (
            heats[asked], at, known_ms[asked], first_only[asked],
        ):  # fmt: skip
            element, into = elements[row], windows[row]
            since, tapped = since_min[element], start[element] == FROM_TAP
            starts[row], starts_pct[row], masses_t[row], states[row] = start[element], state[element], mass_t, state
            into[MINUTES] = at - since
            into[KWH_PER_T] = amount_within(arcs, since, min(at, known_min[row])) / mass_t
            into[ARGON_NM3_PER_T] = amount_within(stirring, since, at) / mass_t
            if tapped or (start[element] == FROM_FIRST and not killed):
                into[OXYGEN_PPM] = min(oxygen_ppm, _MOST_OXYGEN_PPM)
            into[SPOILT] = since < vacuum_min or amount_within(absurd, since, at) > 0
            for event in added:
                # Nothing comes out of the steel, so a reversal counts only as far as its booking does.
                booked = event if value[event] >= 0 else _booking(event, added, material, value)
                if booked < 0:
                    continue
                dissolved_min = max(end_min[booked], start_min[booked] + DISSOLVING_MIN)
                share = share_within(start_min[booked], dissolved_min, since, at)
                if upstream[first + booked] and (tapped or not sampled_upstream[element]):
                    share = 1.0 if tapped else 0.0  # Whenever it was booked, it came before this unit's samples.
                kg_per_t, analysis = share * value[event] / mass_t, table[material[event]]
                if kg_per_t and abs(value[event]) > MOST_KG * mass_t:
                    into[SPOILT], kg_per_t = 1, 0.0
                way, content = AT_TAP if in_ladle[first + booked] else IN_BATH, analysis[SPECIES_OF[element]]
                if np.isnan(content):
                    way, content = UNASSAYED, 1.0
                else:
                    into[LIME_KG_PER_T] += kg_per_t * analysis[_LIME]
                    for each in range(len(JOINS)):
                        into[GAIN] += kg_per_t / 1000 * analysis[each] * JOINS[each]
                if kg_per_t and content:
                    rows.append(row)
                    columns.append(way * len(listed) + material[event])
                    doses_pct.append(kg_per_t / 10 * content)
            row += 1
    entries = np.stack((np.array(rows), np.array(columns)))
    return starts, starts_pct, windows, states, masses_t, entries, np.array(doses_pct)
