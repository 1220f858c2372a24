"""Store the aims and set-points that an operator types, as events in the plant's log.

An aim is the temperature and time at which one ladle heat should leave. A set-point belongs to an arc furnace, and
holds for all of its heats until it is changed.
"""

import math
from collections.abc import Mapping
from typing import Final

from fedtwin import operator_input
from fedtwin.clock import local_text
from fedtwin.live.live_plant import LivePlant
from fedtwin.operator_input import NumberInput
from fedtwin.shop import operator_entries
from fedtwin.store.operator_corrections import SET_POINT, read_corrections
from fedtwin_twins.errors import InputError
from fedtwin_twins.events import HOUR_MS, MINUTE_MS, event_table
from fedtwin_twins.lf.temperature.parameters import DIP_RANGE_C

_HOURS_AHEAD: Final = 3
_AIM: Final = NumberInput("aim", "°C", *DIP_RANGE_C)

# An arc furnace's set-points, by the name of the setting. The factor turns what is typed into what is stored.
SET_POINTS: Final = {
    "basket_meltdown": (NumberInput("meltdown for the next basket", "%", 30, 100), 0.01),
    "burner_meltdown": (NumberInput("meltdown for burners off", "%", 0, 100), 0.01),
    "aim_temperature_c": (NumberInput("tap temperature", "°C", 1550, 1750), 1.0),
    "aim_carbon_pct": (NumberInput("tap carbon", "%", 0.02, 2), 1.0),
    "aim_oxygen_ppm": (NumberInput("tap oxygen", "ppm", 20, 2000), 1.0),
}
BACK_TO_DEFAULT: Final = "-"  # An operator types this to go back to the value in plant.toml.


def set_aim(live: LivePlant, unit: str, heat: str | None, temperature: str = "", time: str = "") -> None:
    """Change a running heat's aim temperature or time. The texts are as typed, and an empty one changes nothing."""
    if not heat:
        raise InputError("no heat is running")
    now_ms, settings, words = live.clock(), {}, []
    if temperature.strip():
        settings["aim_temperature_c"] = _AIM.read(temperature)
        words.append(f"{settings['aim_temperature_c']:g} °C")
    if time.strip():
        settings["aim_time"] = aim_ms = _next_time_ms(time.strip(), now_ms, live.plant.config.timezone)
        words.append(local_text(aim_ms, live.plant.config.timezone))
    if not settings:
        raise InputError("enter a temperature, a time or both")
    columns = {"time_ms": [now_ms] * len(settings), "name": list(settings), "value": list(settings.values())}
    aim = event_table(unit=unit, heat=heat, kind="setting", **columns)
    operator_entries.store_audited_events(live, aim, "aim", f"Heat {heat}: Set the aim to {' at '.join(words)}", unit)


def change_set_points(
    live: LivePlant, unit: str, author: str, running_heat: str | None, texts: Mapping[str, str]
) -> str:
    """Change set-points for the running heat and all later ones, and return a sentence that says what was set.

    `texts` holds what was typed for each of `SET_POINTS`. An empty text changes nothing.
    """
    values, words = {}, []
    for name, (quantity, factor) in SET_POINTS.items():
        if (text := texts.get(name, "").strip()) == BACK_TO_DEFAULT:
            values[name] = math.nan
            words.append(f"{quantity.label} as in plant.toml")
        elif text:
            values[name] = round(quantity.read(text) * factor, 6)
            words.append(f"{quantity.label} {values[name] / factor:g} {quantity.unit}")
    if not values:
        raise InputError("enter at least one new value")
    rows = [(SET_POINT, "", name, value) for name, value in values.items()]
    if running_heat:  # A set-point counts from the next heat on, so the running heat gets a setting of its own.
        for name, value in values.items():
            heat_value = getattr(live.plant.config.units[unit], name) if math.isnan(value) else value
            if heat_value is not None:
                rows.append(("setting", running_heat, name, heat_value))
    columns = dict(zip(("kind", "heat", "name", "value"), map(list, zip(*rows, strict=True)), strict=True))
    message = f"Set {', '.join(words)}"
    return operator_entries.store_new_entry(
        live, unit, "", author, SET_POINT, message, time_ms=[live.clock()] * len(rows), **columns
    )


def current_set_points(live: LivePlant, unit: str) -> dict[str, float | None]:
    """Return the set-points for a heat that brings none of its own: the last ones entered, or else plant.toml's."""
    with live.plant.store.engine.connect() as connection:
        entered = {each.name: each.value for each in read_corrections(connection, SET_POINT) if each.unit == unit}
    defaults = live.plant.config.units[unit]
    return {name: getattr(defaults, name) if entered.get(name) is None else entered[name] for name in SET_POINTS}


def _next_time_ms(text: str, now_ms: int, timezone: str) -> int:
    """Return the next time at which the plant's clocks show this `hh:mm`, which must be within a few hours."""
    first_ms = (now_ms // MINUTE_MS + 1) * MINUTE_MS
    time_ms = operator_input.parse_clock_time_ms(
        text, range(first_ms, first_ms + _HOURS_AHEAD * HOUR_MS, MINUTE_MS), timezone
    )
    if time_ms is None:
        raise InputError(f"{text} is past, or more than {_HOURS_AHEAD} hours ahead")
    return time_ms
