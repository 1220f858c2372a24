"""Estimate what the alloying advice would have saved on past heats, in money, CO2e and material.

For each heat, the additions that the model advises on the first sample are compared with those that the crew really
made after it. `evaluate` reports the result. It is the model's own estimate: nobody made the advised additions, so only
the model says that they would have met the grade.
"""

from collections import Counter
from dataclasses import asdict, dataclass, field
from typing import Final, NamedTuple

import numpy as np

from fedtwin.heat_context import with_context
from fedtwin.plant import Plant
from fedtwin.progress import Progress
from fedtwin.shop.heat_accounts import account_from_totals, price_per_kg
from fedtwin.shop.stored_records import with_stored_upstream
from fedtwin_twins.carbon_footprint import has_factor, material_kg_co2e_per_kg
from fedtwin_twins.checked_events import ACCEPTED, check_events
from fedtwin_twins.contract import Examples, Floats, Model, Twin
from fedtwin_twins.events import NEVER_MS, REUSE_GAP_MS
from fedtwin_twins.heat_record import heat_records
from fedtwin_twins.heats import heat_at
from fedtwin_twins.plant_description import SPECIES, Material
from fedtwin_twins.steered_materials import is_steered_by_advice

_MAX_HEATS: Final = 200
_SKIP_REASONS: Final = {
    "hold": "no sample has an element of the grade",
    "out_of_reach": "a fixed dose cannot be right",
    "sample": "no usable sample",
    "no_grade": "no limits for the grade",
    "vacuum": "under vacuum",
    "ended": "the first sample came after the end",
}


@dataclass(frozen=True)
class MeanSaving:
    """What was added, what was advised, and the difference, as means over the heats for each tonne of steel."""

    added: float
    advised: float
    saved: float
    saved_se: float | None  # its standard error over the heats, which leaves out the model's own error


@dataclass(frozen=True)
class SavingsReport:
    """The savings in cost, CO2e and each material, over the heats that could be compared."""

    heats: int
    skipped: dict[str, int]  # the count of heats that could not be compared, by reason
    currency: str
    cost_per_t: MeanSaving | None = None
    kg_co2e_per_t: MeanSaving | None = None
    kg_per_t: dict[str, MeanSaving] = field(default_factory=dict)  # by material
    without_factor: list[str] = field(default_factory=list)  # materials that the CO2e leaves out
    really_in_grade: int = 0  # how many of the compared heats were in grade at their last sample
    basis: str = "The model's estimate: nobody made the advised additions."


class _HeatComparison(NamedTuple):
    """The additions to one heat after its first sample, beside the advised ones, with the price of each per kg."""

    kg_per_t: dict[str, tuple[float, float]]  # by material: what was added, and what was advised
    prices: dict[str, float]
    in_grade: bool


def back_test_savings(plant: Plant, twin: Twin, model: Model, unseen: Examples, progress: Progress) -> SavingsReport:
    """Return the savings on the newest heats of `unseen`, which the model must not have been fitted to."""
    first_rows = np.unique(unseen.group, return_index=True)[1][-_MAX_HEATS:]
    progress(f"advising on {len(first_rows)} heats")
    results = [
        _compare_heat(plant, twin, model, unseen.unit[row], unseen.heat[row], unseen.time_ms[row]) for row in first_rows
    ]
    heats = [each for each in results if isinstance(each, _HeatComparison)]
    skipped = dict(Counter(each for each in results if isinstance(each, str)).most_common())
    if not heats:
        return SavingsReport(0, skipped, plant.config.currency)
    names = sorted({name for each in heats for name, amounts in each.kg_per_t.items() if any(amounts)})
    # The axes are the heat (h), the material (m), and the side (s): added or advised.
    amounts = np.array([[each.kg_per_t.get(name, (0, 0)) for name in names] for each in heats])
    amounts = amounts.reshape(len(heats), len(names), 2)  # There may be no material at all.
    prices = np.array([[each.prices.get(name, 0) for name in names] for each in heats])
    factors = np.array([material_kg_co2e_per_kg(plant.config, name) for name in names])
    return SavingsReport(
        heats=len(heats),
        skipped=skipped,
        currency=plant.config.currency,
        cost_per_t=_mean_saving(np.einsum("hms,hm->hs", amounts, prices)),
        kg_co2e_per_t=_mean_saving(np.einsum("hms,m->hs", amounts, factors)),
        kg_per_t={name: _mean_saving(amounts[:, index]) for index, name in enumerate(names)},
        without_factor=[name for name in names if not has_factor(plant.config, name)],
        really_in_grade=sum(each.in_grade for each in heats),
    )


def _compare_heat(plant: Plant, twin: Twin, model: Model, unit: str, name: str, time_ms: int) -> _HeatComparison | str:
    """Compare the advice on one heat's first sample with what was added, or return the reason why that cannot be done.

    `name` is the heat's name, and `time_ms` is a time within the heat, since a name can be used again later.
    """
    events = plant.store.heat_events(unit, name)
    events = events[events["time_ms"].between(time_ms - REUSE_GAP_MS, time_ms + REUSE_GAP_MS) | (events["heat"] == "")]
    if (whole_heat := heat_at(events, unit, name, NEVER_MS - 1, twin.longest_gap_ms)) is None:
        return _SKIP_REASONS["sample"]
    rows, checked = whole_heat.events, check_events(whole_heat, plant.config)
    is_believed = checked.is_reading & (checked.verdict == ACCEPTED)
    samples = rows[is_believed & rows["name"].isin(SPECIES.values()) & (rows["where"] != "slag")]
    if samples.empty:
        return _SKIP_REASONS["sample"]
    as_of_ms = int(samples["received_ms"][samples["time_ms"] == samples["time_ms"].min()].max())
    if (at_first_sample := heat_at(events, unit, name, as_of_ms, twin.longest_gap_ms)) is None:
        return _SKIP_REASONS["sample"]
    advice = asdict(twin.advise(model, with_context(plant, twin, at_first_sample, as_of_ms), plant.config, as_of_ms))
    missed = [each["name"] for each in advice["elements"] if each["name"] in advice["missed"]]
    # Sulphur falls with stirring that the first sample knows nothing of, and no dose depends on it.
    if unreachable := [element for element in missed if element != "S"]:
        return f"{unreachable[0]} is out of reach"
    if not advice["elements"] or advice["action"] == "sample":
        return _SKIP_REASONS.get(advice["action"], str(advice["action"]))

    (before,) = heat_records(at_first_sample, plant.config)
    (after,) = heat_records(with_stored_upstream(plant, whole_heat), plant.config)
    ledger_entry = account_from_totals(after, plant.config)
    advised_kg = {dose["material"]: dose["mass_kg"] for dose in advice["doses"]}
    added_later_kg = {
        material: max(mass_kg - before.added_kg.get(material, 0), 0) for material, mass_kg in after.added_kg.items()
    }
    listed = plant.config.materials
    steered = {
        material
        for material, kg in added_later_kg.items()
        if kg and material in listed and is_steered_by_advice(listed[material].contents_pct, advice)
    }
    alloys = (material for material in steered | advised_kg.keys() if not _forms_slag(listed.get(material, Material())))
    prices = {material: price_per_kg(before, plant.config, material) for material in alloys}
    if None in prices.values():
        return "a material has no price"
    mass_t = ledger_entry.footprint.steel_mass_t or 1
    kg_per_t = {
        material: (added_later_kg.get(material, 0) / mass_t, advised_kg.get(material, 0) / mass_t)
        for material in prices
    }
    return _HeatComparison(
        kg_per_t, {material: price or 0 for material, price in prices.items()}, ledger_entry.missed == []
    )


def _forms_slag(material: Material) -> bool:
    """Return whether the material is a slag former, such as lime.

    A plant also adds these to cover the arc and to desulphurise, so advising less of them is no saving.
    """
    main_component = max(material.contents_pct, key=material.contents_pct.__getitem__, default="")
    return len(main_component) > 2  # A compound such as CaO has a longer name than any element.


def _mean_saving(pairs: Floats) -> MeanSaving:
    """Return the means of an array with a row for each heat, and the two columns added and advised."""
    saved = pairs[:, 0] - pairs[:, 1]
    standard_error = float(saved.std(ddof=1) / np.sqrt(len(saved))) if len(saved) > 1 else None
    return MeanSaving(float(pairs[:, 0].mean()), float(pairs[:, 1].mean()), float(saved.mean()), standard_error)
