"""The prices, stock and fixed doses that an operator enters. They become settings, with who changed what when."""

import math
from collections.abc import Mapping
from typing import Final, NamedTuple

from sqlalchemy import select

from fedtwin.access.acting import actor
from fedtwin.config import PlantConfig
from fedtwin.live.live_plant import LivePlant
from fedtwin.shop import journal
from fedtwin.shop.entries import BACK_TO_DEFAULT
from fedtwin.shop.ledger import find_heat
from fedtwin.store import Entry
from fedtwin.store.schema import STANDING, entries, events, superseded
from fedtwin.typed import Quantity
from fedtwin_twins.errors import InputError

PRICE: Final = "price"
_NEWEST: Final = 200
_MOST_KG_PER_T: Final = 100


class Term(NamedTuple):
    """Something that can be entered."""

    quantity: Quantity
    default: float | None  # of plant.toml


def ladle_materials(config: PlantConfig, unit: str) -> list[str]:
    """Those that the advice can choose from."""
    listed = config.materials.items()
    bulk = ("scrap", "dri", "hot_metal")
    return [n for n, m in listed if m.analysis_pct and unit in (m.units or [unit]) and m.material_class not in bulk]


def terms(config: PlantConfig, unit: str) -> dict[str, Term]:
    """By the name of the setting."""
    money, found = config.currency, {}
    for name in ladle_materials(config, unit):
        listed = config.materials[name]
        found[f"{name}.price_per_kg"] = Term(Quantity(f"price of {name}", f"{money}/kg", 0, 1e6), listed.price_per_kg)
        found[f"{name}.stock_kg"] = Term(Quantity(f"stock of {name}", "kg", 0, 1e7), listed.stock_kg)
    electricity = Quantity("price of electricity", f"{money}/kWh", 0, 1e4)
    return found | {
        "electricity_price_per_kwh": Term(electricity, config.electricity_price_per_kwh),
        "co2_price_per_t": Term(Quantity("price of CO2e", f"{money}/t", 0, 1e7), config.co2_price_per_t),
    }


def standing_terms(live: LivePlant, unit: str) -> dict[str, float | None]:
    """The last value of each that was entered or sent for the unit, and else plant.toml's."""
    known = terms(live.plant.config, unit)
    current = ~select(superseded).where(superseded.c.version == events.c.version).exists()
    query = select(events.c.value).where(STANDING, events.c.unit == unit, events.c.time_ms <= live.clock(), current)
    query = query.order_by(events.c.time_ms.desc()).limit(1)
    with live.plant.store.engine.connect() as connection:
        last = {name: connection.scalar(query.where(events.c.name == name)) for name in known}
    return {name: known[name].default if value is None or value < 0 else value for name, value in last.items()}


def set_terms(live: LivePlant, unit: str, author: str, texts: Mapping[str, str]) -> str:
    """From now on: a price on all the actor's units, and a stock on this one. An empty text changes nothing."""
    config, before = live.plant.config, standing_terms(live, unit)
    rows, words, units = [], [], [each for each in config.units if actor().reaches([each])]
    for name, (quantity, default) in terms(config, unit).items():
        if not (text := texts.get(name, "").strip()):
            continue
        value = math.nan if text == BACK_TO_DEFAULT else quantity.read(text)
        after = amount(default, quantity) + ", as in plant.toml" if math.isnan(value) else amount(value, quantity)
        words.append(f"{quantity.label} from {amount(before[name], quantity)} to {after}")
        rows += [(each, name, value) for each in ([unit] if name.endswith(".stock_kg") else units)]
    if not rows:
        raise InputError("enter at least one new value")
    columns = dict(zip(("unit", "name", "value"), map(list, zip(*rows, strict=True)), strict=True))
    said = f"Changed the {'; '.join(words)}" + f", on {', '.join(units)} only" * (len(units) < len(config.units))
    now_ms = [live.clock()] * len(rows)
    return journal.enter(live, unit, "", author, PRICE, said, time_ms=now_ms, kind="setting", **columns)


def changes(live: LivePlant) -> list[Entry]:
    """On any of the actor's units, the last one first."""
    query = select(*entries.c[Entry._fields]).where(entries.c.action == PRICE).order_by(entries.c.number.desc())
    if (units := actor().units) is not None:
        query = query.where(entries.c.unit.in_(units))
    with live.plant.store.engine.connect() as connection:
        return [Entry(*row) for row in connection.execute(query.limit(_NEWEST))]


def amount(value: float | None, quantity: Quantity) -> str:
    return "none" if value is None else f"{value:.10g} {quantity.unit}"


def read_doses(config: PlantConfig, unit: str, texts: Mapping[str, str]) -> dict[str, float]:
    """Typed kg by material, as settings. One that is freed again is negative."""
    most_kg = _MOST_KG_PER_T * (config.units[unit].steel_mass_t or 1000)
    typed = {name: text for name in ladle_materials(config, unit) if (text := texts.get(name, "").strip())}
    return {
        f"{name}.fixed_kg": -1 if text == BACK_TO_DEFAULT else Quantity(f"dose of {name}", "kg", 0, most_kg).read(text)
        for name, text in typed.items()
    }


def fix_doses(live: LivePlant, unit: str, author: str, heat: str | None, texts: Mapping[str, str]) -> str:
    """The operator will add exactly this much to the running heat, and the advice makes up the rest."""
    if not heat or find_heat(live, unit, heat).status != "running":
        raise InputError("no heat is running")
    if not (doses := read_doses(live.plant.config, unit, texts)):
        raise InputError("enter at least one dose")
    words = (
        f"{name.removesuffix('.fixed_kg')} {'as advised' if mass_kg < 0 else f'at {mass_kg:g} kg'}"
        for name, mass_kg in doses.items()
    )
    columns = {"time_ms": [live.clock()] * len(doses), "name": list(doses), "value": list(doses.values())}
    return journal.enter(live, unit, heat, author, "dose", f"Fixed {', '.join(words)}", kind="setting", **columns)
