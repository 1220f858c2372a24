"""The events of arc furnace heats as plain arrays, each with the role that it has for the twin."""

from typing import Final, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fedtwin_twins.contract import Floats, Mask
from fedtwin_twins.eaf import materials
from fedtwin_twins.events import MINUTE_MS, SENTINELS
from fedtwin_twins.flows import INPUT, flow_forms
from fedtwin_twins.heats import Heats, Indices
from fedtwin_twins.plant import PlantDescription

FLOWS: Final = ("electricity_kwh", "gas_nm3", "oxygen_nm3", "post_combustion_oxygen_nm3", "carbon_kg")
READINGS: Final = ("temperature_c", "oxygen_ppm", "C")
DIP_RANGE_C: Final = (1480.0, 1750.0)

# A flow's role is its place in FLOWS.
DIP, OXYGEN, CARBON, ADDITION, HEEL, START, OVER, POWER_ON, POWER_OFF, ROOF_OPEN, ROOF_CLOSED, OTHER = range(5, 17)
_PLAUSIBLE: Final = (DIP_RANGE_C, (1.0, 2500.0), (0.005, 5.0))  # of READINGS; beyond lie sentinels and failed probes
_IMPOSSIBLE: Final = 1e12  # in place of a sentinel, so that it is left out and told of
_ROLES: Final = {
    **{("measurement", name): DIP + index for index, name in enumerate(READINGS)},
    **{(kind, name): index for index, name in enumerate(FLOWS) for kind in ("input", "counter", "rate")},
    ("setting", "heel_mass_t"): HEEL,
    ("marker", "start"): START,
    ("marker", "tap"): OVER,
    ("marker", "end"): OVER,
    ("marker", "power_on"): POWER_ON,
    ("marker", "power_off"): POWER_OFF,
    ("marker", "roof_open"): ROOF_OPEN,
    ("marker", "roof_closed"): ROOF_CLOSED,
}
_CLASSES: Final = {name: index for index, name in enumerate(materials.CLASSES[: materials.HEEL])} | {
    "flux": materials.LIME
}


class Log(NamedTuple):
    """Times are in minutes from each heat's first event. The first materials are the typical ones of each class."""

    start_min: Floats
    end_min: Floats
    value: Floats
    received_ms: Indices
    until_ms: Indices
    role: NDArray[np.int8]
    form: NDArray[np.int8]  # of a flow
    material: Indices
    untimed: Mask
    material_class: Indices
    feeds: Floats


def origins_ms(heats: Heats) -> Indices:
    return heats.events["time_ms"].to_numpy()[heats.offsets[:-1]]


def read_log(heats: Heats, plant: PlantDescription) -> Log:
    events, origin_ms = heats.events, origins_ms(heats)[heats.of_event]
    (kinds, kind), (names, name), (places, place) = (_labels(heats, column) for column in ("kind", "name", "where"))
    # Copies, since Numba compiles again for each mix of read-only and writable arrays.
    value, received_ms, until_ms, untimed = (
        events[column].to_numpy(copy=True) for column in ("value", "received_ms", "until_ms", "untimed")
    )
    roles = [[ADDITION if k == "addition" else _ROLES.get((k, n), OTHER) for n in names] for k in kinds]
    role = np.array(roles, np.int8).reshape(len(kinds), len(names))[kind, name]
    form = np.where(role < DIP, flow_forms(heats), 0).astype(np.int8)
    in_bath, in_furnace = (np.isin(places, among)[place] for among in (["bath"], ["bath", "slag", "furnace"]))
    unusable = ((role < DIP) & (form == 0)) | ((role == HEEL) & ~(value >= 0))
    unusable |= (role == ADDITION) & ~(in_furnace & np.isfinite(value))
    for index, (low, high) in enumerate(_PLAUSIBLE):
        unusable |= (role == DIP + index) & ~(in_bath & (value > low) & (value < high))
    role[unusable] = OTHER
    value[((role == ADDITION) | (form == INPUT)) & np.isin(value, SENTINELS)] = _IMPOSSIBLE

    used, material = np.unique(name[role == ADDITION]), np.zeros(len(names), np.int64)
    material[used] = len(materials.CLASSES) + np.arange(len(used))
    classes = [class_of(plant, names[code]) or materials.SCRAP for code in used]
    analyses = [listed.analysis_pct if (listed := plant.materials.get(names[code])) else {} for code in used]
    return Log(
        start_min=(events["time_ms"].to_numpy() - origin_ms) / MINUTE_MS,
        end_min=(events["end_ms"].to_numpy() - origin_ms) / MINUTE_MS,
        value=value,
        received_ms=received_ms,
        until_ms=until_ms,
        role=role,
        form=form,
        material=material[name],
        untimed=untimed,
        material_class=np.array([*range(len(materials.CLASSES)), *classes], np.int64),
        feeds=np.vstack([materials.TYPICAL_FEEDS, *map(materials.feed_per_t, classes, analyses)]),
    )


def class_of(plant: PlantDescription, material: str) -> int | None:
    """As plant.toml lists it, or as it is named. Any other material melts like scrap."""
    listed = plant.materials.get(material)
    return _CLASSES.get((listed and listed.material_class) or material.lower())


def _labels(heats: Heats, column: str) -> tuple[list[str], Indices]:
    labels = heats.events[column].array
    return labels.categories.tolist(), labels.codes
