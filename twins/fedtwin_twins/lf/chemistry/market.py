"""Prices, stock and fixed additions for one heat: plant.toml, as the heat's settings change it."""

from dataclasses import dataclass
from math import inf
from typing import Final

from fedtwin_twins.footprint import electricity_kg_co2e_per_kwh, material_kg_co2e_per_kg
from fedtwin_twins.lf.chemistry.outlook import Outlook
from fedtwin_twins.lf.chemistry.results import Offer
from fedtwin_twins.lf.log import ADDITION, setting_key, settings_of
from fedtwin_twins.plant import Material

_UNLISTED: Final = Material()
_WEIGHING_ERROR: Final = 0.03  # a fixed dose that is this little short, or by under a step, is done
_LONG_AGO_MS: Final = -(2**62)


@dataclass(frozen=True)
class Market:
    offers: dict[str, Offer]  # of every material, whether the twin may choose it or not
    choices: list[str]
    strangers: list[str]  # that have a fixed dose, and are no material of this plant
    electricity_price_per_kwh: float
    co2_price_per_t: float

    def cost(self, material: str, mass_kg: float) -> float | None:
        price = self.offers[material].price_per_kg
        return None if price is None else round(price * mass_kg, 2)


def read_market(outlook: Outlook) -> Market:
    log, plant, heat = outlook.log, outlook.plant, outlook.log.heats
    last = heat.remembered(settings_of)
    settings = {key: (each.value, each.time_ms) for key, each in last.items() if 0 <= each.value < inf}
    added = (log.rows.role == ADDITION) & ~log.rows.upstream

    def setting(material: str, key: str, default: float | None) -> tuple[float | None, int]:
        return settings.get(setting_key(f"{material}.{key}"), (default, _LONG_AGO_MS))

    def left_kg(index: int, mass_kg: float | None, since_ms: int, near_kg: float = 0.0) -> float | None:
        if mass_kg is None:
            return None
        used_kg = float(log.rows.value[added & (log.rows.material == index) & (log.rows.time_ms > since_ms)].sum())
        return 0.0 if mass_kg - used_kg < min(near_kg, used_kg) else round(mass_kg - max(used_kg, 0.0), 3)

    offers, choices = {}, []
    for index, name in enumerate(log.materials):
        material = plant.materials.get(name, _UNLISTED)
        fixed_kg, fixed_ms = setting(name, "fixed_kg", None)
        offers[name] = Offer(
            material=name,
            price_per_kg=setting(name, "price_per_kg", material.price_per_kg)[0],
            stock_kg=left_kg(index, *setting(name, "stock_kg", material.stock_kg)),
            step_kg=material.step_kg,
            fixed_kg=left_kg(index, fixed_kg, fixed_ms, max(material.step_kg, _WEIGHING_ERROR * (fixed_kg or 0))),
        )
        analysed = outlook.analyses[index].sum() > 0
        charge = material.material_class in ("scrap", "dri", "hot_metal")
        if analysed and not charge and (material.units is None or heat.unit[0] in material.units):
            choices.append(name)
    prices = (
        setting("", key, getattr(plant, key))[0] or 0.0 for key in ("electricity_price_per_kwh", "co2_price_per_t")
    )
    listed = {setting_key(f"{name}.")[0] for name in offers}
    strangers = [name for (name, key), (kg, _) in settings.items() if key == "fixed_kg" and kg and name not in listed]
    return Market(offers, choices, strangers, *prices)


def weights(market: Market, outlook: Outlook, names: list[str]) -> tuple[list[float], float]:
    """What the advice minimises, for a kg of each of these and for a kWh. A material without a price comes last."""
    prices = [market.offers[name].price_per_kg for name in names]
    dearest = max([price for price in prices if price is not None] + [0.1])
    per_kg = [10 * dearest if price is None else price for price in prices]
    if not (co2_price := market.co2_price_per_t / 1000):
        return per_kg, market.electricity_price_per_kwh
    co2e = (material_kg_co2e_per_kg(outlook.plant, name) for name in names)
    per_kwh = market.electricity_price_per_kwh + co2_price * electricity_kg_co2e_per_kwh(outlook.plant)
    return [price + co2_price * kg for price, kg in zip(per_kg, co2e, strict=True)], per_kwh
