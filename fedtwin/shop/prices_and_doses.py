"""Store and read the prices, stock and fixed doses that an operator enters for the ladle's alloying advice.

Each becomes a `setting` event, such as `SiMn.price_per_kg`, with a record of who changed what and when. Here, "price
settings" covers both prices and stock. A fixed dose is a mass that the operator has decided to add to one heat.
"""

import math
from collections.abc import Mapping
from typing import Final, NamedTuple

from sqlalchemy import select

from fedtwin.access.current_actor import current_actor
from fedtwin.live.live_plant import LivePlant
from fedtwin.operator_input import NumberInput
from fedtwin.plant_config import PlantConfig
from fedtwin.shop import operator_entries
from fedtwin.shop.aims_and_set_points import BACK_TO_DEFAULT
from fedtwin.shop.heat_accounts import find_heat
from fedtwin.store import OperatorEntry
from fedtwin.store.schema import IS_STANDING_SETTING, entries, events, superseded
from fedtwin_twins.errors import InputError

PRICE: Final = "price"  # the action of an entry that changes a price or a stock
_MAX_LISTED: Final = 200
_MAX_DOSE_KG_PER_T: Final = 100


class PriceSetting(NamedTuple):
    """A price or stock that can be entered: its label, unit and allowed range, and its default."""

    quantity: NumberInput
    default: float | None  # the value in plant.toml


def ladle_materials(config: PlantConfig, unit: str) -> list[str]:
    """Return the names of the materials that the advice can choose from on this unit."""
    furnace_charge = ("scrap", "dri", "hot_metal")
    return [
        name
        for name, material in config.materials.items()
        if material.analysis_pct
        and unit in (material.units or [unit])
        and material.material_class not in furnace_charge
    ]


def price_settings(config: PlantConfig, unit: str) -> dict[str, PriceSetting]:
    """Return the prices and stocks that can be entered for this unit, by the name of the setting."""
    currency, found = config.currency, {}
    for name in ladle_materials(config, unit):
        listed = config.materials[name]
        found[f"{name}.price_per_kg"] = PriceSetting(
            NumberInput(f"price of {name}", f"{currency}/kg", 0, 1e6), listed.price_per_kg
        )
        found[f"{name}.stock_kg"] = PriceSetting(NumberInput(f"stock of {name}", "kg", 0, 1e7), listed.stock_kg)
    electricity = NumberInput("price of electricity", f"{currency}/kWh", 0, 1e4)
    return found | {
        "electricity_price_per_kwh": PriceSetting(electricity, config.electricity_price_per_kwh),
        "co2_price_per_t": PriceSetting(NumberInput("price of CO2e", f"{currency}/t", 0, 1e7), config.co2_price_per_t),
    }


def current_prices_and_stock(live: LivePlant, unit: str) -> dict[str, float | None]:
    """Return each price and stock in force: the last that was entered or sent for the unit, or else plant.toml's."""
    settings = price_settings(live.plant.config, unit)
    not_superseded = ~select(superseded).where(superseded.c.version == events.c.version).exists()
    query = select(events.c.value).where(
        IS_STANDING_SETTING, events.c.unit == unit, events.c.time_ms <= live.clock(), not_superseded
    )
    query = query.order_by(events.c.time_ms.desc()).limit(1)
    with live.plant.store.engine.connect() as connection:
        last = {name: connection.scalar(query.where(events.c.name == name)) for name in settings}
    return {name: settings[name].default if value is None or value < 0 else value for name, value in last.items()}


def set_prices_and_stock(live: LivePlant, unit: str, author: str, texts: Mapping[str, str]) -> str:
    """Store typed prices and stocks, and return a sentence that says what changed. An empty text changes nothing.

    A price holds on all units that the user has access to, and a stock on this unit only.
    """
    config, before = live.plant.config, current_prices_and_stock(live, unit)
    rows, words, units = [], [], [each for each in config.units if current_actor().has_access([each])]
    for name, (quantity, default) in price_settings(config, unit).items():
        if not (text := texts.get(name, "").strip()):
            continue
        value = math.nan if text == BACK_TO_DEFAULT else quantity.read(text)
        after = (
            format_amount(default, quantity) + ", as in plant.toml"
            if math.isnan(value)
            else format_amount(value, quantity)
        )
        words.append(f"{quantity.label} from {format_amount(before[name], quantity)} to {after}")
        rows += [(each, name, value) for each in ([unit] if name.endswith(".stock_kg") else units)]
    if not rows:
        raise InputError("enter at least one new value")
    columns = dict(zip(("unit", "name", "value"), map(list, zip(*rows, strict=True)), strict=True))
    message = f"Changed the {'; '.join(words)}"
    if len(units) < len(config.units):
        message += f", on {', '.join(units)} only"
    now_ms = [live.clock()] * len(rows)
    return operator_entries.store_new_entry(
        live, unit, "", author, PRICE, message, time_ms=now_ms, kind="setting", **columns
    )


def price_changes(live: LivePlant) -> list[OperatorEntry]:
    """Return the latest changes of prices and stock on the units that the user has access to, the newest first."""
    query = select(*entries.c[OperatorEntry._fields]).where(entries.c.action == PRICE).order_by(entries.c.number.desc())
    if (units := current_actor().units) is not None:
        query = query.where(entries.c.unit.in_(units))
    with live.plant.store.engine.connect() as connection:
        return [OperatorEntry(*row) for row in connection.execute(query.limit(_MAX_LISTED))]


def format_amount(value: float | None, quantity: NumberInput) -> str:
    """Return a value with its unit as text, or "none"."""
    return "none" if value is None else f"{value:.10g} {quantity.unit}"


def read_doses(config: PlantConfig, unit: str, texts: Mapping[str, str]) -> dict[str, float]:
    """Turn the kg typed for each material into `MATERIAL.fixed_kg` settings. A dose that is freed again is -1."""
    max_kg = _MAX_DOSE_KG_PER_T * (config.units[unit].steel_mass_t or 1000)
    typed = {name: text for name in ladle_materials(config, unit) if (text := texts.get(name, "").strip())}
    return {
        f"{name}.fixed_kg": -1
        if text == BACK_TO_DEFAULT
        else NumberInput(f"dose of {name}", "kg", 0, max_kg).read(text)
        for name, text in typed.items()
    }


def fix_doses(live: LivePlant, unit: str, author: str, heat: str | None, texts: Mapping[str, str]) -> str:
    """Store that the operator will add exactly these masses to the running heat. The advice makes up the rest."""
    if not heat or find_heat(live, unit, heat).status != "running":
        raise InputError("no heat is running")
    if not (doses := read_doses(live.plant.config, unit, texts)):
        raise InputError("enter at least one dose")
    words = (
        f"{name.removesuffix('.fixed_kg')} {'as advised' if mass_kg < 0 else f'at {mass_kg:g} kg'}"
        for name, mass_kg in doses.items()
    )
    columns = {"time_ms": [live.clock()] * len(doses), "name": list(doses), "value": list(doses.values())}
    return operator_entries.store_new_entry(
        live, unit, heat, author, "dose", f"Fixed {', '.join(words)}", kind="setting", **columns
    )
