"""The savings back-test: the additions that a model advises on a heat's first sample, against those that followed it.

It is the model's estimate. Nobody made the advised additions, so only the model says that they hit the grade.
"""

from collections import Counter
from dataclasses import asdict, dataclass, field
from typing import Final, NamedTuple

import numpy as np

from fedtwin.context import with_context
from fedtwin.plant import Plant
from fedtwin.progress import Progress
from fedtwin.shop.adherence import in_scope
from fedtwin.shop.ledger import account, price_per_kg
from fedtwin_twins.contract import Examples, Floats, Model, Twin
from fedtwin_twins.events import NEVER_MS, REUSE_GAP_MS
from fedtwin_twins.footprint import has_factor, material_kg_co2e_per_kg
from fedtwin_twins.heats import heat_at
from fedtwin_twins.plant import SPECIES, Material
from fedtwin_twins.totals import totals_of

SAVING_TWIN: Final = "lf-chemistry"
_MOST_HEATS: Final = 200
_REASONS: Final = {
    "hold": "no sample has an element of the grade",
    "out_of_reach": "a fixed dose cannot be right",
    "sample": "no usable sample",
    "no_grade": "no limits for the grade",
    "vacuum": "under vacuum",
    "ended": "the first sample came after the end",
}


@dataclass(frozen=True)
class Saving:
    """Means for each tonne of steel."""

    added: float
    advised: float
    saved: float
    saved_se: float | None  # its standard error over the heats, which leaves out the model's own error


@dataclass(frozen=True)
class Savings:
    heats: int
    skipped: dict[str, int]  # by reason
    currency: str
    cost_per_t: Saving | None = None
    kg_co2e_per_t: Saving | None = None
    kg_per_t: dict[str, Saving] = field(default_factory=dict)  # by material
    without_factor: list[str] = field(default_factory=list)  # materials that the CO2e leaves out
    really_in_grade: int = 0  # of those heats, by their last sample
    basis: str = "The model's estimate: nobody made the advised additions."


class _Compared(NamedTuple):
    kg_per_t: dict[str, tuple[float, float]]  # added and advised
    prices: dict[str, float]
    in_grade: bool


def back_test(plant: Plant, twin: Twin, model: Model, unseen: Examples, progress: Progress) -> Savings:
    """On the newest of the heats that the model was not fitted to."""
    rows = np.unique(unseen.group, return_index=True)[1][-_MOST_HEATS:]
    progress(f"advising on {len(rows)} heats")
    found = [_compare(plant, twin, model, unseen.unit[row], unseen.heat[row], unseen.time_ms[row]) for row in rows]
    heats = [each for each in found if isinstance(each, _Compared)]
    skipped = dict(Counter(each for each in found if isinstance(each, str)).most_common())
    if not heats:
        return Savings(0, skipped, plant.config.currency)
    names = sorted({name for each in heats for name, amounts in each.kg_per_t.items() if any(amounts)})
    amounts = np.array([[each.kg_per_t.get(name, (0, 0)) for name in names] for each in heats])
    amounts = amounts.reshape(len(heats), len(names), 2)  # There may be no material at all.
    prices = np.array([[each.prices.get(name, 0) for name in names] for each in heats])
    factors = np.array([material_kg_co2e_per_kg(plant.config, name) for name in names])
    return Savings(
        heats=len(heats),
        skipped=skipped,
        currency=plant.config.currency,
        cost_per_t=_saving(np.einsum("hms,hm->hs", amounts, prices)),
        kg_co2e_per_t=_saving(np.einsum("hms,m->hs", amounts, factors)),
        kg_per_t={name: _saving(amounts[:, index]) for index, name in enumerate(names)},
        without_factor=[name for name in names if not has_factor(plant.config, name)],
        really_in_grade=sum(each.in_grade for each in heats),
    )


def _compare(plant: Plant, twin: Twin, model: Model, unit: str, name: str, time_ms: int) -> _Compared | str:
    """Or why this heat cannot be compared."""
    events = plant.store.heat_events(unit, name)
    events = events[events["time_ms"].between(time_ms - REUSE_GAP_MS, time_ms + REUSE_GAP_MS) | (events["heat"] == "")]
    if (whole := heat_at(events, unit, name, NEVER_MS - 1, twin.longest_gap_ms)) is None:
        return _REASONS["sample"]
    rows = whole.events
    samples = rows[whole.is_a("measurement") & rows["name"].isin(SPECIES.values()) & (rows["where"] != "slag")]
    if samples.empty:
        return _REASONS["sample"]
    as_of_ms = int(samples["received_ms"][samples["time_ms"] == samples["time_ms"].min()].max())
    if (known := heat_at(events, unit, name, as_of_ms, twin.longest_gap_ms)) is None:
        return _REASONS["sample"]
    advice = asdict(twin.advise(model, with_context(plant, twin, known, as_of_ms), plant.config, as_of_ms))
    missed = [each["name"] for each in advice["elements"] if each["name"] in advice["missed"]]
    # Sulphur falls with stirring that the first sample knows nothing of, and no dose depends on it.
    if beyond := [element for element in missed if element != "S"]:
        return f"{beyond[0]} is out of reach"
    if not advice["elements"] or advice["action"] == "sample":
        return _REASONS.get(advice["action"], str(advice["action"]))

    (before,), (after,) = totals_of(known), totals_of(whole)
    booked = account(after, plant.config)
    advised_kg = {dose["material"]: dose["mass_kg"] for dose in advice["doses"]}
    later_kg = {m: max(mass_kg - before.added_kg.get(m, 0), 0) for m, mass_kg in after.added_kg.items()}
    listed = plant.config.materials
    steered = {m for m, kg in later_kg.items() if kg and m in listed and in_scope(listed[m].analysis_pct, advice)}
    alloys = (m for m in steered | advised_kg.keys() if not _forms_slag(listed.get(m, Material())))
    prices = {m: price_per_kg(before, plant.config, m) for m in alloys}
    if None in prices.values():
        return "a material has no price"
    mass_t = booked.footprint.steel_mass_t or 1
    kg_per_t = {m: (later_kg.get(m, 0) / mass_t, advised_kg.get(m, 0) / mass_t) for m in prices}
    return _Compared(kg_per_t, {m: price or 0 for m, price in prices.items()}, booked.missed == [])


def _forms_slag(material: Material) -> bool:
    """A plant also adds these to cover the arc and to desulphurise, so advising less of them is no saving."""
    return len(max(material.analysis_pct, key=material.analysis_pct.__getitem__, default="")) > 2  # not an element


def _saving(pairs: Floats) -> Saving:
    saved = pairs[:, 0] - pairs[:, 1]
    error = float(saved.std(ddof=1) / np.sqrt(len(saved))) if len(saved) > 1 else None
    return Saving(float(pairs[:, 0].mean()), float(pairs[:, 1].mean()), float(saved.mean()), error)
