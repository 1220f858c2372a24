"""Each element's balance from its last sample on, and its fit to one plant."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Final

import numpy as np

from fedtwin_twins.contract import Examples, Floats, Parameter
from fedtwin_twins.heats import Indices
from fedtwin_twins.learning import least_squares
from fedtwin_twins.learning.least_squares import Problem, column, robust_sd
from fedtwin_twins.lf.chemistry.parameters import (
    ADDITIVE,
    ARC_PICKUP,
    ELEMENTS,
    FADING,
    FADING_BY_ARGON,
    FADING_BY_LIME,
    FROM_FIRST,
    FROM_TAP,
    LEAST_RECOVERY,
    MATERIAL_SD,
    MOST_RECOVERY,
    NEVER_FADES,
    OWN,
    OXYGEN_LOSS,
    PICKUP,
    RECOVERY,
    RESIDUAL_PCT,
    SHARED,
    TAP_LOSS,
    TERMS,
    TOLERANCE_PCT,
    UNASSAYED,
    UNASSAYED_SD,
    WAYS,
)
from fedtwin_twins.lf.chemistry.windows import (
    ARGON_NM3_PER_T,
    FILLING_AT,
    GAIN,
    KWH_PER_T,
    LIME_KG_PER_T,
    MINUTES,
    OXYGEN_PPM,
)

Inputs = Mapping[str, Any]

ALL_SHARED: Final = tuple(parameter for terms in SHARED for parameter in terms.values())
BLOCKS: Final = np.split(np.arange(len(ALL_SHARED)), np.cumsum([len(terms) for terms in SHARED])[:-1])
_IS_ADDITIVE: Final = np.isin(np.arange(len(TERMS)), ADDITIVE)
_SETTLING_MIN: Final = 6.0
_MOST_ASSAYED, MOST_UNASSAYED = 16, 60  # materials that are fitted for each element
_SOFT_EDGE: Final = 0.01  # of the recovery's bounds: a sharp one would stall the fit
_READINGS_FOR_A_LEVEL: Final = 5
# In tolerances, at the tap and in the ladle. An arc furnace's lab often leaves out what the furnace has burnt.
_UNKNOWN_START_SD: Final = np.array(
    [[0.3 if name in ("Si", "Al", "Ti", "B") else 20.0 for name in ELEMENTS], [20.0] * len(ELEMENTS)]
)


@dataclass(frozen=True)
class Ladle:
    """One plant's balance, by element. None of it leaves the plant."""

    values: Floats  # by term: the shared ones with the plant's own part
    # An unmixed bath, and what happens between the furnace's sample and the tap, by the sample started from.
    offsets_pct: Floats = field(default_factory=lambda: np.zeros((len(ELEMENTS), 3)))
    # The usual state when sampled, in the furnace and first in the ladle; NaN where it is not known.
    usual: Floats = field(default_factory=lambda: np.full((2, FILLING_AT + 1), np.nan))
    # What stands in for an element that no sample has, and how far off it may be.
    unsampled_pct: Floats = field(default_factory=lambda: np.tile(RESIDUAL_PCT, (2, 1)))
    unsampled_sd_pct: Floats = field(default_factory=lambda: _UNKNOWN_START_SD * TOLERANCE_PCT)
    materials: tuple[str, ...] = ()
    # By material: its recovery above the element's; and, where it has no analysis, what it was seen to bring.
    by_material: Floats = field(default_factory=lambda: np.zeros((len(ELEMENTS), 2, 0)))

    def yields(self, labels: Sequence[str]) -> Floats:
        """By element, the share of each column of `doses_pct` that reaches the steel."""
        place = {name: index for index, name in enumerate(self.materials)}
        own = np.dstack([self.by_material, np.zeros((len(ELEMENTS), 2))])[
            :, :, [place.get(name, -1) for name in labels]
        ]
        return _yields(np.arange(len(ELEMENTS)), self.values, own)


@dataclass(frozen=True)
class Parts:
    """The balance worked out for each row, in mass % of the steel after the additions."""

    start_pct: Floats
    faded_pct: Floats
    dose_pct: Floats  # at full recovery, less what is lost at tapping
    recovered_pct: Floats
    unassayed_pct: Floats
    pickup_pct: Floats
    offset_pct: Floats
    settled: Floats  # how far the sample's own error has come to light

    @property
    def total_pct(self) -> Floats:
        gained_pct = self.recovered_pct + self.unassayed_pct + self.pickup_pct + self.offset_pct
        return self.start_pct - self.faded_pct + gained_pct


def work_out(ladle: Ladle, inputs: Inputs, labels: Sequence[str]) -> Parts:
    element, doses, start = inputs["element"], inputs["doses_pct"], inputs["start"]
    row = np.repeat(np.arange(len(element)), np.diff(doses.indptr))
    way, values = doses.indices // max(len(labels), 1), ladle.values[element]
    brought_pct = doses.data * ladle.yields(labels)[element[row], doses.indices]
    kept_at_tap = 1 - values[row, TAP_LOSS] * way
    sums = [
        np.bincount(row, np.where((way == UNASSAYED) == unassayed, part, 0), len(element))
        for unassayed, part in ((False, doses.data * kept_at_tap), (False, brought_pct), (True, brought_pct))
    ]
    unsampled_pct = ladle.unsampled_pct[np.minimum(start, FROM_FIRST), element]
    start_pct = np.where(np.isnan(inputs["start_pct"]), unsampled_pct, inputs["start_pct"])
    offset_pct, mixed = ladle.offsets_pct[element, start], inputs.get("mixed", False)
    return _parts(values, inputs["window"], start_pct, offset_pct, *sums, mixed=mixed)


def _yields(element: Indices, values: Floats, by_material: Floats) -> Floats:
    low, high = LEAST_RECOVERY[element, None], MOST_RECOVERY[element, None]
    above = (values[:, RECOVERY, None] + by_material[:, 0] - low) / _SOFT_EDGE
    recovery = low + _SOFT_EDGE * (np.logaddexp(0, above) - np.logaddexp(0, above - (high - low) / _SOFT_EDGE))
    return np.hstack([recovery, recovery * (1 - values[:, TAP_LOSS, None]), by_material[:, 1]])


def _parts(
    values: Floats, window: Floats, start_pct: Floats, offset_pct: Floats, *added_pct: Any, mixed: Any = False
) -> Parts:
    hours, diluted = window[:, MINUTES] / 60, 1 / np.maximum(1 + window[:, GAIN], 0.5)
    fading = values[:, FADING] * hours + values[:, FADING_BY_ARGON] * window[:, ARGON_NM3_PER_T]
    fading = fading + values[:, FADING_BY_LIME] * np.maximum(window[:, LIME_KG_PER_T], 0)
    pickup_pct = values[:, PICKUP] * hours + values[:, ARC_PICKUP] * window[:, KWH_PER_T] / 100
    settled = np.maximum(-np.expm1(-window[:, MINUTES] / _SETTLING_MIN), mixed)
    dose_pct, recovered_pct, unassayed_pct = (part * diluted for part in added_pct)
    return Parts(
        start_pct=start_pct * diluted,
        faded_pct=start_pct * diluted * (1 - NEVER_FADES) * -np.expm1(-np.maximum(fading, 0)),
        dose_pct=dose_pct,
        recovered_pct=recovered_pct,
        unassayed_pct=unassayed_pct,
        pickup_pct=pickup_pct - values[:, OXYGEN_LOSS] * window[:, OXYGEN_PPM] / 100,
        offset_pct=offset_pct * settled,
        settled=settled,
    )


@dataclass(frozen=True)
class ElementFit:
    """One element's least squares: its shared terms, its own, two offsets, and then its materials."""

    element: int
    problem: Problem
    columns: Indices  # of `by_material`, flattened

    def unpack(self, found: Floats, materials: int) -> tuple[Floats, Floats, Floats]:
        return _unpack(self.element, found, self.columns, materials)


def _unpack(element: int, found: Floats, columns: Indices, materials: int) -> tuple[Floats, Floats, Floats]:
    terms, by_material = list(SHARED[element]), np.zeros(2 * materials)
    shared, own, count = np.zeros(len(TERMS)), np.zeros(len(TERMS)), len(terms)
    shared[terms], own[terms] = found[:count], found[count : 2 * count]
    by_material[columns] = found[2 * count + 2 :]
    values = np.where(_IS_ADDITIVE, shared + own, shared * np.exp(own))
    values[TAP_LOSS] = min(values[TAP_LOSS], 0.9)
    return values, np.append(found[2 * count : 2 * count + 2], 0.0), by_material.reshape(2, materials)


def element_fit(examples: Examples, element: int) -> ElementFit:
    inputs, count, tolerance_pct = examples.inputs, len(examples.labels), TOLERANCE_PCT[element]
    rows = np.flatnonzero((inputs["element"] == element) & np.isfinite(inputs["start_pct"]))
    window, start, start_pct = (np.asfortranarray(inputs[name][rows]) for name in ("window", "start", "start_pct"))
    doses = inputs["doses_pct"][rows]
    uses = np.bincount(doses.indices, minlength=len(WAYS) * count).reshape(len(WAYS), count)
    assayed, unassayed = (
        np.sort(np.argsort(-each, kind="stable")[: min(most, np.count_nonzero(each))])
        for each, most in ((uses[:UNASSAYED].sum(axis=0), _MOST_ASSAYED), (uses[UNASSAYED], MOST_UNASSAYED))
    )
    columns = np.concatenate([assayed, count + unassayed])
    materials = [
        Parameter(name, 0.0, MATERIAL_SD, -0.2, 0.2)
        if index < count
        else Parameter(name, 0.0, min(10 * UNASSAYED_SD * tolerance_pct, 0.5), 0.0, 1.0)
        for index, name in ((index, examples.labels[index % count]) for index in columns)
    ]
    offsets = [
        Parameter(f"offset_{name}_pct", 0.0, sd * tolerance_pct) for name, sd in (("at_tap", 2.0), ("at_first", 0.5))
    ]

    def equation(found: Floats) -> Floats:
        values, offsets_pct, by_material = _unpack(element, found, columns, count)
        brought_pct = doses @ _yields(np.array([element]), values[None], by_material[None])[0]
        return np.maximum(_parts(values[None], window, start_pct, offsets_pct[start], 0, brought_pct, 0).total_pct, 0)

    parameters = (*SHARED[element].values(), *OWN[element], *offsets, *materials)
    problem = Problem(parameters, examples.measured[rows], equation, tolerance_pct / 4, kinds=start)
    return ElementFit(element, problem, columns)


def fit_ladle(examples: Examples, shared: Floats | None = None) -> Ladle:
    """Fit each element's balance: all of it or, given the shared values, only the plant's own part."""
    examples, found = examples.take(examples.main), []
    sampled = examples.inputs["element"][np.isfinite(examples.inputs["start_pct"])]
    for element, block in enumerate(BLOCKS):
        given = None if shared is None else shared[block]
        if element in sampled:
            fit = element_fit(examples, element)
            found.append(fit.unpack(least_squares.fit(fit.problem, given).values, len(examples.labels)))
        else:
            given = column([*SHARED[element].values()], "prior") if given is None else given
            none = np.zeros(0, np.int64)
            found.append(_unpack(element, np.pad(given, (0, len(given) + 2)), none, len(examples.labels)))
    values, offsets_pct, by_material = (np.array(part) for part in zip(*found, strict=True))
    ladle = Ladle(values, offsets_pct, materials=examples.labels, by_material=by_material)
    return _with_levels(ladle, examples) if len(examples) else ladle


def _with_levels(ladle: Ladle, examples: Examples) -> Ladle:
    inputs, parts = examples.inputs, work_out(ladle, examples.inputs, examples.labels)
    # Where no sample had the element, the balance run backwards tells what it would have shown.
    implied_pct = np.maximum(examples.measured - parts.total_pct + parts.start_pct, 0)
    implied_pct = np.where(np.isnan(inputs["start_pct"]), implied_pct, inputs["start_pct"])
    usual, level_pct, sd_pct = ladle.usual.copy(), ladle.unsampled_pct.copy(), ladle.unsampled_sd_pct.copy()
    for start in (FROM_TAP, FROM_FIRST):
        rows = np.flatnonzero(inputs["start"] == start)
        states = inputs["state"][rows[np.unique(examples.group[rows], return_index=True)[1]]]
        known = np.isfinite(states).sum(axis=0) >= _READINGS_FOR_A_LEVEL
        usual[start, known] = np.nanmedian(states[:, known], axis=0) if known.any() else []
        for element in range(len(ELEMENTS)):
            if len(seen_pct := implied_pct[rows[inputs["element"][rows] == element]]) >= _READINGS_FOR_A_LEVEL:
                level_pct[start, element] = np.median(seen_pct)
                off_pct = seen_pct - level_pct[start, element]
                # A plant that makes several grades has levels far apart, which a robust spread would hide.
                sd_pct[start, element] = max(robust_sd(off_pct), np.quantile(np.abs(off_pct), 0.9) / 1.645)
    return replace(ladle, usual=usual, unsampled_pct=level_pct, unsampled_sd_pct=sd_pct)
