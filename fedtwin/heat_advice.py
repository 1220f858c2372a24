"""Ask the twins of a unit for their advice on one heat at one moment, as `fedtwin advise` does.

The heat is read from the plant's store as it was known at that moment. The API and the what-if page use the same
functions on a plant that is already open.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any, Final
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from fedtwin import operator_input
from fedtwin.clock import wall_ms
from fedtwin.heat_context import with_context
from fedtwin.installed_twins import twins_of
from fedtwin.model_versions import ModelVersion, version_in_use
from fedtwin.plant import Plant, open_plant
from fedtwin.shop.heat_accounts import stored_events
from fedtwin_connectors.event_names import MATERIAL_SETTINGS, NUMERIC_SETTINGS, comparable_name
from fedtwin_twins.contract import Model, Twin
from fedtwin_twins.errors import InputError
from fedtwin_twins.events import HOUR_MS, NEVER_MS, concat_events, event_table
from fedtwin_twins.heats import Heats, heat_at
from fedtwin_twins.plant_description import SPECIES, PlantDescription

Moment = str | datetime | int  # A number is in milliseconds since 1970.

_STILL_RUNNING_MS: Final = HOUR_MS  # A heat counts as running for this long after its last event.
_FURNACE_TWINS: Final = {"eaf", "lf-temperature", "lf-chemistry"}  # The names of their settings can be checked.
_LARGEST_SETTING: Final = 1e13  # A setting may be a time in ms since 1970, and this is the year 2286.


@dataclass(frozen=True)
class AdviceRequest:
    """Everything that one twin needs to give advice on one heat at one moment."""

    twin: Twin
    version: ModelVersion
    heat: Heats
    plant: PlantDescription
    as_of_ms: int

    @property
    def arguments(self) -> tuple[Model, Heats, PlantDescription, int]:
        """Return the arguments for the twin's methods `advise` and `follow`."""
        return self.version.model, self.heat, self.plant, self.as_of_ms


@dataclass(frozen=True)
class TwinAdvice:
    """The advice of one twin, with the label of the model that gave it."""

    twin: str
    model: str
    advice: Any  # a dataclass that the twin defines


@dataclass(frozen=True)
class HeatAdvice:
    """The advice of all twins of a unit on one heat at one moment."""

    unit: str
    heat: str
    at: str  # ISO 8601, in the plant's time zone
    simulated: bool
    twins: list[TwinAdvice]


def advise(
    directory: str | Path,
    unit: str,
    heat: str,
    *,
    at: str | datetime | None = None,
    aim_temperature_c: float | None = None,
    aim_time: str | datetime | None = None,
    settings: Mapping[str, float] | None = None,
) -> HeatAdvice:
    """Return the advice of every twin of a unit on one heat.

    The twins use only what was known at the time `at`, so a past moment gives the advice that could have been given
    then. An aim or a setting that is given here replaces the heat's own for this answer, and is not stored.

    Parameters
    ----------
    directory : str or Path
        The plant's folder.
    unit : str
        The unit's name in `plant.toml`, such as `"LF1"`.
    heat : str
        The heat number.
    at : str or datetime, optional
        The moment, such as `"2026-03-01T10:15"`. Without a zone, it is in the plant's time zone. The default is the
        present, or the heat's last event if that is more than an hour old.
    aim_temperature_c : float, optional
        The temperature that the steel should reach, in °C.
    aim_time : str or datetime, optional
        The time at which it should have that temperature.
    settings : mapping of str to float, optional
        Further settings by name, such as `{"SiMn.Mn": 68}` for the assay of an alloy in mass %.

    Returns
    -------
    HeatAdvice
        It has the fields `unit`, `heat`, `at`, `simulated` and `twins`. Each item of `twins` names the `twin`, has
        the label of its `model`, and its `advice`, whose `headline` sums it up in one line.

    Raises
    ------
    InputError
        If the unit, the heat or a setting is unknown, or the heat had not begun at that time.

    Examples
    --------
    >>> answer = fedtwin.advise("north", "LF1", "A1042", at="2026-03-01T10:15", aim_temperature_c=1600)
    >>> answer.heat, answer.at
    ('A1042', '2026-03-01T10:15:00+00:00')
    >>> sorted(each.twin for each in answer.twins)
    ['lf-chemistry', 'lf-temperature']
    """
    with open_plant(directory) as plant:
        aim_ms = operator_input.parse_time_ms(aim_time, plant.config.timezone) if aim_time else None
        aims = {"aim_temperature_c": aim_temperature_c, "aim_time": aim_ms}
        given_aims = {name: value for name, value in aims.items() if value is not None}
        return advise_open_plant(plant, unit, heat, at=at, settings={**(settings or {}), **given_aims})


def advise_open_plant(
    plant: Plant, unit: str, heat: str, *, at: Moment | None = None, settings: Mapping[str, float] | None = None
) -> HeatAdvice:
    """Return the same as `advise`, for a plant that is already open."""
    requests = advice_requests(plant, unit, heat, at=at, settings=settings)
    answers = [
        TwinAdvice(request.twin.name, request.version.label, request.twin.advise(*request.arguments))
        for request in requests
    ]
    known_heat, zone = requests[0].heat, ZoneInfo(plant.config.timezone)
    moment = datetime.fromtimestamp(requests[0].as_of_ms / 1000, zone).isoformat(timespec="seconds")
    return HeatAdvice(known_heat.unit[0], known_heat.heat[0], moment, plant.config.simulated, answers)


def advice_requests(
    plant: Plant, unit: str, heat: str, *, at: Moment | None = None, settings: Mapping[str, float] | None = None
) -> list[AdviceRequest]:
    """Return a request for each twin of the unit, with its model in use and the heat as it was known at `at`."""
    unit, heat, zone = _known_unit(plant, unit), str(heat).strip(), plant.config.timezone
    events = stored_events(plant.store, unit, heat)
    if not heat or not (events["heat"] == heat).any():
        raise InputError(f"{unit} has no heat {heat!r}")
    twins = _twins_of_unit(plant, unit)
    if settings:
        added_materials = events["name"][events["kind"] == "addition"]
        _check_settings(settings, twins, {*plant.config.materials, *added_materials})
    if at:
        as_of_ms = at if isinstance(at, int) else operator_input.parse_time_ms(at, zone)
    else:
        whole_heat = heat_at(events, unit, heat, NEVER_MS - 1, twins[0].longest_gap_ms)
        as_of_ms = _default_moment_ms((whole_heat.events if whole_heat else events)["received_ms"])
    # Twins differ in how long a silence ends a heat, so the heat is put together once for each such gap.
    heat_by_gap = {
        gap_ms: heat_at(events, unit, heat, as_of_ms, gap_ms) for gap_ms in {twin.longest_gap_ms for twin in twins}
    }
    requests = []
    for twin in twins:
        if (known_heat := heat_by_gap[twin.longest_gap_ms]) is None:
            raise InputError(f"heat {heat!r} had not begun on {unit} at that time")
        known_heat = with_settings(with_context(plant, twin, known_heat, as_of_ms), settings or {})
        requests.append(
            AdviceRequest(twin, version_in_use(plant, twin, unit, heat), known_heat, plant.config, as_of_ms)
        )
    return requests


def with_settings(heat: Heats, settings: Mapping[str, float]) -> Heats:
    """Return a copy of one heat in which these settings replace its own of the same names."""
    if not settings:
        return heat
    last_ms = [heat.events["time_ms"].max()] * len(settings)
    columns = {"unit": heat.unit[0], "heat": heat.heat[0], "name": [*settings], "value": [*settings.values()]}
    kept = heat.events[~(heat.is_a("setting") & heat.events["name"].isin([*settings]))]
    events = concat_events([kept, event_table(time_ms=last_ms, kind="setting", **columns)])
    return replace(heat, events=events, offsets=np.array([0, len(events)]))


def _check_settings(settings: Mapping[str, float], twins: list[Twin], materials: set[str]) -> None:
    """Raise `InputError` for an unusable value or an unknown name. A mistyped name would silently change nothing."""
    for name, value in settings.items():
        if not abs(value) < _LARGEST_SETTING:
            raise InputError(f"{name} must be a finite number, below {_LARGEST_SETTING:g}")
        if any(twin.name not in _FURNACE_TWINS for twin in twins):
            continue
        material, _, key = name.rpartition(".")
        if material and comparable_name(material) not in map(comparable_name, materials):
            raise InputError(f"plant.toml has no material {material!r}")
        valid_keys = MATERIAL_SETTINGS if material else (*NUMERIC_SETTINGS, "aim_time")
        if key not in valid_keys and not (material and key in SPECIES.values()):
            or_element = ", or an element" if material else ""
            raise InputError(f"{key!r} is not a setting; use {', '.join(valid_keys)}{or_element}")


def _known_unit(plant: Plant, unit: str) -> str:
    """Return the unit's name as plant.toml spells it, whatever the case and spacing of `unit`."""
    for name in plant.config.units:
        if comparable_name(name) == comparable_name(unit):
            return name
    raise InputError(f"plant.toml has no unit {unit!r}; it has: {', '.join(plant.config.units)}")


def _twins_of_unit(plant: Plant, unit: str) -> list[Twin]:
    """Return the installed twins for the unit's process, or raise `InputError` if there are none."""
    process = plant.config.units[unit].process
    if not (twins := twins_of(process)):
        raise InputError(f"no installed twin serves the process {process!r} of {unit}")
    return twins


def _default_moment_ms(received_ms: "pd.Series[int]") -> int:
    """Return the present for a heat that is running, and otherwise the time at which its last event was received."""
    now_ms = wall_ms()
    past_ms = received_ms[received_ms <= now_ms]
    last_ms = int(past_ms.max() if len(past_ms) else received_ms.max())
    return now_ms if 0 <= now_ms - last_ms <= _STILL_RUNNING_MS else last_ms
