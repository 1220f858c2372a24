"""The mass balance of each element from its last sample on, and its fit to one plant's heats.

With contents in mass % and the steel's mass M in kg, an element's content is

    content = (sample * kept + sum of recovery * analysis * kg / M) / (1 + kg that join the steel / M)
              + pick-up * hours + arc pick-up * kWh/t / 100 - oxygen loss * ppm / 100 + offset * settled
    kept    = 0.15 + 0.85 * exp(-(a * hours + b * argon Nm3/t + c * lime kg/t))
    settled = 1 - exp(-minutes / 6)

where a, b and c are the three rates of fading. The offset is the usual bias of a sample from the arc furnace, or of the
first one in the ladle. A material without an analysis is called unassayed, and the fit learns what it brings. The
amounts come from `input_windows`, and each element is fitted on its own.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Final

import numpy as np

from fedtwin_twins.contract import Examples, Floats, Parameter
from fedtwin_twins.heats import Indices
from fedtwin_twins.learning import least_squares
from fedtwin_twins.learning.least_squares import LeastSquaresProblem, parameter_array, robust_sd
from fedtwin_twins.learning.prediction_intervals import COVERAGE, NORMAL_HALF_WIDTH_SD
from fedtwin_twins.lf.chemistry.input_windows import (
    ARGON_NM3_PER_T,
    FILLING_COLUMN,
    KWH_PER_T,
    LIME_KG_PER_T,
    MASS_GAIN,
    MINUTES,
    OXYGEN_PPM,
)
from fedtwin_twins.lf.chemistry.parameters import (
    ADDITION_KINDS,
    ADDITIVE_TERMS,
    ARC_PICKUP,
    ELEMENTS,
    EQUILIBRIUM_SHARE,
    FADING,
    FADING_BY_ARGON,
    FADING_BY_LIME,
    FROM_FIRST,
    FROM_TAP,
    MATERIAL_SD,
    MAX_RECOVERY,
    MIN_RECOVERY,
    OWN_BY_ELEMENT,
    OXYGEN_LOSS,
    PICKUP,
    RECOVERY,
    RESIDUAL_PCT,
    SHARED_BY_ELEMENT,
    TAP_LOSS,
    TERMS,
    TOLERANCE_PCT,
    UNASSAYED,
    UNASSAYED_SD,
)

Inputs = Mapping[str, Any]

ALL_SHARED: Final = tuple(parameter for terms in SHARED_BY_ELEMENT for parameter in terms.values())
SHARED_INDICES_BY_ELEMENT: Final = np.split(
    np.arange(len(ALL_SHARED)), np.cumsum([len(terms) for terms in SHARED_BY_ELEMENT])[:-1]
)
_IS_ADDITIVE: Final = np.isin(np.arange(len(TERMS)), ADDITIVE_TERMS)
_SETTLING_MIN: Final = 6.0
_MAX_ASSAYED, MAX_UNASSAYED = 16, 60  # So many materials of each kind are fitted for each element.
# The recovery's bounds are rounded off over this width, since a sharp bound would stall the fit.
_SOFT_EDGE: Final = 0.01
_MIN_READINGS_FOR_A_LEVEL: Final = 5
_MAX_TAP_LOSS: Final = 0.9
# The uncertainty of an element that no sample has, in tolerances, at the tap and in the ladle. An arc furnace's
# laboratory often leaves out the elements that the furnace has burnt, so those are known to be near 0.
_UNKNOWN_START_SD: Final = np.array(
    [[0.3 if name in ("Si", "Al", "Ti", "B") else 20.0 for name in ELEMENTS], [20.0] * len(ELEMENTS)]
)


@dataclass(frozen=True)
class LadleChemistryParameters:
    """The fitted element balances of one plant's ladle furnaces. None of this leaves the plant.

    The field names are stored with every model.
    """

    values: Floats  # By element and term: the shared values combined with the plant's deviations.
    # By element and kind of starting sample: the bias from an unmixed bath, and from what happens between the arc
    # furnace's sample and the tap.
    offsets_pct: Floats = field(default_factory=lambda: np.zeros((len(ELEMENTS), 3)))
    # The usual state at the arc furnace's sample and at the ladle's first. It is NaN where it is not known.
    usual: Floats = field(default_factory=lambda: np.full((2, FILLING_COLUMN + 1), np.nan))
    # What stands in for an element that no sample has, and how far off it may be.
    unsampled_pct: Floats = field(default_factory=lambda: np.tile(RESIDUAL_PCT, (2, 1)))
    unsampled_sd_pct: Floats = field(default_factory=lambda: _UNKNOWN_START_SD * TOLERANCE_PCT)
    materials: tuple[str, ...] = ()
    # For each element, two rows over the materials: the recovery above the element's, and the mass fraction that an
    # unassayed material was seen to bring.
    by_material: Floats = field(default_factory=lambda: np.zeros((len(ELEMENTS), 2, 0)))

    def yields(self, labels: Sequence[str]) -> Floats:
        """Return, by element, the share of each column of the input `doses_pct` that reaches the steel.

        `labels` names the materials of that input.
        """
        place = {name: index for index, name in enumerate(self.materials)}
        # A material that the fit did not see gets the zeros that are appended here.
        padded = np.dstack([self.by_material, np.zeros((len(ELEMENTS), 2))])
        own = padded[:, :, [place.get(name, -1) for name in labels]]
        return _yields(np.arange(len(ELEMENTS)), self.values, own)


@dataclass(frozen=True)
class ElementBalanceTerms:
    """The terms of the balance, with a row for each prediction, in mass % of the steel after the additions."""

    start_pct: Floats
    faded_pct: Floats
    dose_pct: Floats  # The doses at full recovery, less what is lost at tapping.
    recovered_pct: Floats
    unassayed_pct: Floats
    pickup_pct: Floats
    offset_pct: Floats
    settled: Floats  # The share of the starting sample's bias that shows by this time, from 0 to 1.

    @property
    def total_pct(self) -> Floats:
        """The content that the balance predicts."""
        gained_pct = self.recovered_pct + self.unassayed_pct + self.pickup_pct + self.offset_pct
        return self.start_pct - self.faded_pct + gained_pct


def evaluate_balance(ladle: LadleChemistryParameters, inputs: Inputs, labels: Sequence[str]) -> ElementBalanceTerms:
    """Compute the terms of the balance for each row. An element that no sample has starts at its usual level."""
    element, doses, start = inputs["element"], inputs["doses_pct"], inputs["start"]
    row = np.repeat(np.arange(len(element)), np.diff(doses.indptr))
    addition_kind, values = doses.indices // max(len(labels), 1), ladle.values[element]
    brought_pct = doses.data * ladle.yields(labels)[element[row], doses.indices]
    # The kind is 0 for an addition to the bath and 1 for one at tapping. Unassayed ones do not use this.
    kept_at_tap = 1 - values[row, TAP_LOSS] * addition_kind
    # For each row: the assayed doses, what is recovered of them, and what the unassayed materials bring.
    sums = [
        np.bincount(row, np.where((addition_kind == UNASSAYED) == unassayed, part, 0), len(element))
        for unassayed, part in ((False, doses.data * kept_at_tap), (False, brought_pct), (True, brought_pct))
    ]
    unsampled_pct = ladle.unsampled_pct[np.minimum(start, FROM_FIRST), element]
    start_pct = np.where(np.isnan(inputs["start_pct"]), unsampled_pct, inputs["start_pct"])
    offset_pct, mixed = ladle.offsets_pct[element, start], inputs.get("mixed", False)
    return _balance_terms(values, inputs["window"], start_pct, offset_pct, *sums, mixed=mixed)


def _yields(element: Indices, values: Floats, by_material: Floats) -> Floats:
    """Return the share of a dose that reaches the steel, by element, and then by kind of addition and material.

    The recovery is held softly within its bounds.
    """
    low, high = MIN_RECOVERY[element, None], MAX_RECOVERY[element, None]
    above = (values[:, RECOVERY, None] + by_material[:, 0] - low) / _SOFT_EDGE
    recovery = low + _SOFT_EDGE * (np.logaddexp(0, above) - np.logaddexp(0, above - (high - low) / _SOFT_EDGE))
    return np.hstack([recovery, recovery * (1 - values[:, TAP_LOSS, None]), by_material[:, 1]])


def _balance_terms(
    values: Floats, window: Floats, start_pct: Floats, offset_pct: Floats, *added_pct: Any, mixed: Any = False
) -> ElementBalanceTerms:
    """Evaluate the equation in this module's docstring.

    `added_pct` are the doses, the recovered part of them and the unassayed gain, all before dilution. With `mixed`, the
    offset counts in full however little time has passed.
    """
    hours, dilution = window[:, MINUTES] / 60, 1 / np.maximum(1 + window[:, MASS_GAIN], 0.5)
    fading = values[:, FADING] * hours + values[:, FADING_BY_ARGON] * window[:, ARGON_NM3_PER_T]
    fading = fading + values[:, FADING_BY_LIME] * np.maximum(window[:, LIME_KG_PER_T], 0)
    pickup_pct = values[:, PICKUP] * hours + values[:, ARC_PICKUP] * window[:, KWH_PER_T] / 100
    settled = np.maximum(-np.expm1(-window[:, MINUTES] / _SETTLING_MIN), mixed)
    dose_pct, recovered_pct, unassayed_pct = (part * dilution for part in added_pct)
    return ElementBalanceTerms(
        start_pct=start_pct * dilution,
        faded_pct=start_pct * dilution * (1 - EQUILIBRIUM_SHARE) * -np.expm1(-np.maximum(fading, 0)),
        dose_pct=dose_pct,
        recovered_pct=recovered_pct,
        unassayed_pct=unassayed_pct,
        pickup_pct=pickup_pct - values[:, OXYGEN_LOSS] * window[:, OXYGEN_PPM] / 100,
        offset_pct=offset_pct * settled,
        settled=settled,
    )


@dataclass(frozen=True)
class ElementProblem:
    """The least-squares problem of one element.

    Its parameters are, in order, the shared terms, the plant's deviations, two offsets, and the materials.
    """

    element: int
    problem: LeastSquaresProblem
    columns: Indices  # The fitted materials' indices in the element's flattened `by_material`.

    def unpack(self, solution: Floats, materials: int) -> tuple[Floats, Floats, Floats]:
        """Split a solution into the element's `values`, `offsets_pct` and `by_material`."""
        return _unpack(self.element, solution, self.columns, materials)


def _unpack(element: int, solution: Floats, columns: Indices, materials: int) -> tuple[Floats, Floats, Floats]:
    """Split a solution into the element's terms, its offsets, and its values for each of `materials` materials."""
    terms, by_material = list(SHARED_BY_ELEMENT[element]), np.zeros(2 * materials)
    shared, own, count = np.zeros(len(TERMS)), np.zeros(len(TERMS)), len(terms)
    shared[terms], own[terms] = solution[:count], solution[count : 2 * count]
    by_material[columns] = solution[2 * count + 2 :]
    values = np.where(_IS_ADDITIVE, shared + own, shared * np.exp(own))
    values[TAP_LOSS] = min(values[TAP_LOSS], _MAX_TAP_LOSS)
    return values, np.append(solution[2 * count : 2 * count + 2], 0.0), by_material.reshape(2, materials)


def element_problem(examples: Examples, element: int) -> ElementProblem:
    """Return the least-squares problem of one element, on the examples whose starting sample has that element."""
    inputs = examples.inputs
    material_count = len(examples.labels)
    tolerance_pct = TOLERANCE_PCT[element]
    rows = np.flatnonzero((inputs["element"] == element) & np.isfinite(inputs["start_pct"]))
    window, start, start_pct = (np.asfortranarray(inputs[name][rows]) for name in ("window", "start", "start_pct"))
    doses = inputs["doses_pct"][rows]
    uses = np.bincount(doses.indices, minlength=len(ADDITION_KINDS) * material_count).reshape(
        len(ADDITION_KINDS), material_count
    )
    # Only the most used materials get a parameter of their own.
    assayed, unassayed = (
        np.sort(np.argsort(-each, kind="stable")[: min(most, np.count_nonzero(each))])
        for each, most in ((uses[:UNASSAYED].sum(axis=0), _MAX_ASSAYED), (uses[UNASSAYED], MAX_UNASSAYED))
    )
    columns = np.concatenate([assayed, material_count + unassayed])
    materials = [
        Parameter(name, 0.0, MATERIAL_SD, -0.2, 0.2)
        if index < material_count
        else Parameter(name, 0.0, min(10 * UNASSAYED_SD * tolerance_pct, 0.5), 0.0, 1.0)
        for index, name in ((index, examples.labels[index % material_count]) for index in columns)
    ]
    offsets = [
        Parameter(f"offset_{name}_pct", 0.0, sd * tolerance_pct) for name, sd in (("at_tap", 2.0), ("at_first", 0.5))
    ]

    def equation(solution: Floats) -> Floats:
        values, offsets_pct, by_material = _unpack(element, solution, columns, material_count)
        brought_pct = doses @ _yields(np.array([element]), values[None], by_material[None])[0]
        return np.maximum(
            _balance_terms(values[None], window, start_pct, offsets_pct[start], 0, brought_pct, 0).total_pct, 0
        )

    parameters = (*SHARED_BY_ELEMENT[element].values(), *OWN_BY_ELEMENT[element], *offsets, *materials)
    problem = LeastSquaresProblem(parameters, examples.measured[rows], equation, tolerance_pct / 4, kinds=start)
    return ElementProblem(element, problem, columns)


def fit_ladle(examples: Examples, shared: Floats | None = None) -> LadleChemistryParameters:
    """Fit the balance of every element. Given the `shared` values, fit only the plant's own part.

    An element that was never sampled keeps the shared values, or else its priors.
    """
    examples, by_element = examples.take(examples.main), []
    sampled = examples.inputs["element"][np.isfinite(examples.inputs["start_pct"])]
    for element, block in enumerate(SHARED_INDICES_BY_ELEMENT):
        given = None if shared is None else shared[block]
        if element in sampled:
            fit = element_problem(examples, element)
            by_element.append(fit.unpack(least_squares.fit(fit.problem, given).values, len(examples.labels)))
        else:
            given = parameter_array([*SHARED_BY_ELEMENT[element].values()], "prior") if given is None else given
            no_columns = np.zeros(0, np.int64)
            by_element.append(_unpack(element, np.pad(given, (0, len(given) + 2)), no_columns, len(examples.labels)))
    values, offsets_pct, by_material = (np.array(part) for part in zip(*by_element, strict=True))
    ladle = LadleChemistryParameters(values, offsets_pct, materials=examples.labels, by_material=by_material)
    return _with_usual_levels(ladle, examples) if len(examples) else ladle


def _with_usual_levels(ladle: LadleChemistryParameters, examples: Examples) -> LadleChemistryParameters:
    """Add the plant's usual state at sampling, and the usual level and scatter of each element."""
    inputs, parts = examples.inputs, evaluate_balance(ladle, examples.inputs, examples.labels)
    # Where no sample had the element, the balance run backwards tells what it would have shown.
    implied_pct = np.maximum(examples.measured - parts.total_pct + parts.start_pct, 0)
    implied_pct = np.where(np.isnan(inputs["start_pct"]), implied_pct, inputs["start_pct"])
    usual = ladle.usual.copy()
    level_pct = ladle.unsampled_pct.copy()
    sd_pct = ladle.unsampled_sd_pct.copy()
    for start in (FROM_TAP, FROM_FIRST):
        rows = np.flatnonzero(inputs["start"] == start)
        states = inputs["state"][rows[np.unique(examples.group[rows], return_index=True)[1]]]
        known = np.isfinite(states).sum(axis=0) >= _MIN_READINGS_FOR_A_LEVEL
        usual[start, known] = np.nanmedian(states[:, known], axis=0) if known.any() else []
        for element in range(len(ELEMENTS)):
            if len(seen_pct := implied_pct[rows[inputs["element"][rows] == element]]) >= _MIN_READINGS_FOR_A_LEVEL:
                level_pct[start, element] = np.median(seen_pct)
                deviations_pct = seen_pct - level_pct[start, element]
                # A plant that makes several grades has levels far apart, which a robust spread would hide.
                sd_pct[start, element] = max(
                    robust_sd(deviations_pct), np.quantile(np.abs(deviations_pct), COVERAGE) / NORMAL_HALF_WIDTH_SD
                )
    return replace(ladle, usual=usual, unsampled_pct=level_pct, unsampled_sd_pct=sd_pct)
