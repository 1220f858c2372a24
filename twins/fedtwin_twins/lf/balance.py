"""The ladle's energy balance from the last dip on, and its fit to one plant."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Final

import numpy as np

from fedtwin_twins.contract import Examples, Floats, Parameter
from fedtwin_twins.learning import least_squares
from fedtwin_twins.learning.least_squares import Problem, column
from fedtwin_twins.lf.dips import weigh_dips
from fedtwin_twins.lf.parameters import (
    ARC_KWH_PER_T_MIN,
    BALANCE,
    EFFICIENCY_FROM_TOTALS,
    EFFICIENCY_RANGE,
    ENERGY,
    FADING_FROM_TOTALS,
    FIRST_CLASS,
    MATERIAL_SD_K_PER_KG_T,
    OWN,
    PROBE_FLOOR_K,
    SHARED,
    STEEL_KWH_PER_T_K,
    TAPPING_LOSS_K,
    TAPPING_SD_K,
)
from fedtwin_twins.lf.traits import PROBE, SPREAD, USUAL_BAD_SHARE, USUAL_PROBE_K
from fedtwin_twins.lf.windows import MINUTES, SINCE_DIP, UNREPORTED

Inputs = Mapping[str, Any]

_K_PER_AMOUNT: Final = np.where(np.arange(len(BALANCE)) == ENERGY, 1 / STEEL_KWH_PER_T_K, -1.0)
_LOWS, _HIGHS = column(SHARED, "low"), column(SHARED, "high")
_PLAUSIBLE_KWH_PER_T_MIN: Final = (0.8, 5.0)  # a total spread over a whole heat looks weaker than any arc
_MOST_MATERIALS: Final = 60  # the most used get a chill of their own; the rest keep their class's
_USUAL_LEVEL_C: Final = 1590.0
_LONG_NOISE: Final = 1.4  # a heat's end from its first dip scatters this much more than the next dip
_TOTALS_APART: Final = 3.0
_FARTHEST_K: Final = 80.0
_READINGS_FOR_A_LEVEL: Final = 10


@dataclass(frozen=True)
class Furnace:
    """One plant's balance. Its own part never leaves the plant."""

    shared: tuple[float, ...] = tuple(parameter.prior for parameter in SHARED)
    own: tuple[float, ...] = tuple(0.0 for _ in OWN)
    materials: tuple[str, ...] = ()
    material_chills_k_per_kg_t: tuple[float, ...] = ()  # above the class's
    level_c: float | None = None  # the usual dip; an aim is local, not physics
    probe_k: float = USUAL_PROBE_K
    bad_share: float = USUAL_BAD_SHARE  # of the dips: a probe in the slag, or a failed one
    arc_kwh_per_t_min: float | None = None
    from_totals: bool = False
    tapping_loss_k: float = TAPPING_LOSS_K
    tapping_width: float = 1.0  # of the interval before the first dip
    drift_gains: tuple[float, ...] = (0.0, 0.0, 0.0)
    spread: float = 1.0  # on the priors of `own` and of the materials

    @property
    def values(self) -> Floats:
        return np.clip(np.add(self.shared, self.own), _LOWS, _HIGHS)

    @property
    def least_efficiency(self) -> float:
        return EFFICIENCY_FROM_TOTALS.low if self.from_totals else EFFICIENCY_RANGE[0]


@dataclass(frozen=True)
class Bath:
    """The balance worked out for each row."""

    at_dip_c: Floats
    at_dip_var: Floats
    trust: Floats  # the chance that the newest dip was good
    agreed: Floats  # the chance that it was good and that an earlier dip bears it out, if there is one
    above_level_k: Floats
    windows: Floats  # with an estimate of the unreported energy
    steps_k: Floats  # the change expected over each window between dips
    step_var: Floats
    slopes: Floats  # of the change since the dip, by each of `SHARED`


def arc_kwh_per_t_min(furnace: Furnace, inputs: Inputs) -> Floats:
    """The arc's power: as plant.toml rates it, or else as the fit saw it, or else as this heat has shown it."""
    seen = inputs["seen_kwh_per_t_min"]
    known = furnace.arc_kwh_per_t_min or np.where(_plausible(seen), seen, ARC_KWH_PER_T_MIN)
    return np.where(np.isnan(inputs["rated_kwh_per_t_min"]), known, inputs["rated_kwh_per_t_min"])


def work_out(furnace: Furnace, inputs: Inputs) -> Bath:
    windows, power = inputs["windows"].astype(float), arc_kwh_per_t_min(furnace, inputs)[:, None]
    windows[:, :, ENERGY] += windows[:, :, UNREPORTED] * power
    between = windows[:, : SINCE_DIP + 1]
    k_per_amount = _K_PER_AMOUNT * furnace.values[: len(BALANCE)]
    heating_k = between[:, :, ENERGY] * k_per_amount[ENERGY]
    guessed_k = between[:, :, UNREPORTED] * power * k_per_amount[ENERGY]
    chill_k = between[:, :, FIRST_CLASS:MINUTES] @ k_per_amount[FIRST_CLASS:]
    steps_k = between[:, :, :MINUTES] @ k_per_amount
    step_var = (
        9 + 1.0 * between[:, :, MINUTES] + (0.12 * heating_k) ** 2 + (0.2 * guessed_k) ** 2 + (0.3 * chill_k) ** 2
    )
    at_dip_c, at_dip_var, trust, agreed = _weigh(furnace, inputs["dips_c"], steps_k, step_var)
    at_dip_c -= furnace.tapping_loss_k * inputs["from_tap"]
    at_dip_var[inputs["from_tap"]] = TAPPING_SD_K**2
    # Until a fit knows the usual dip, that of the last heats stands in. A shared network errs badly without one.
    level_c, known = np.transpose(
        inputs.get("recent_level", (0, 0)) if furnace.level_c is None else (furnace.level_c, 1)
    )
    above_k = known * np.clip(at_dip_c - level_c, -_FARTHEST_K, _FARTHEST_K) * ~inputs["from_tap"]
    first = np.isnan(inputs["dips_c"][:, SINCE_DIP - 1])
    slopes = np.column_stack([between[:, SINCE_DIP, :MINUTES] * _K_PER_AMOUNT, -above_k, -above_k * first])
    return Bath(at_dip_c, at_dip_var, trust, agreed, above_k, windows, steps_k, step_var, slopes)


def material_chill_k(furnace: Furnace, inputs: Inputs, labels: Sequence[str]) -> Floats:
    """The chill since the dip that the plant's materials add to their classes'."""
    chills = dict(zip(furnace.materials, furnace.material_chills_k_per_kg_t, strict=True))
    return np.asarray(inputs["materials_kg_per_t"] @ np.array([chills.get(name, 0.0) for name in labels]))


def fit_furnace(examples: Examples, shared: Floats | None = None, probes: Floats | None = None) -> Furnace:
    """Fit the balance by material class: all of it or, given the shared values, only the plant's own part.

    `probes` are the partners' odds of `PROBE`.
    """
    furnace, examples = Furnace() if shared is None else Furnace(tuple(shared.tolist())), examples.take(examples.main)
    if not len(examples):
        return furnace
    seen = examples.inputs["seen_kwh_per_t_min"]
    furnace = replace(
        furnace,
        from_totals=bool(examples.inputs["untimed"].mean() > 0.5),
        level_c=float(np.median(examples.measured)) if len(examples) >= _READINGS_FOR_A_LEVEL else None,
        arc_kwh_per_t_min=float(np.median(seen[_plausible(seen)])) if _plausible(seen).any() else None,
    )
    # The dips are weighed with the balance, and the balance is fitted from the weighed dips: twice settles it.
    furnace = _refit(furnace, examples, shared)
    odds = probe_odds(furnace, examples, probes)
    probe_k, bad_share = PROBE.choices[odds.argmax()].tolist() if probes is None else PROBE.mean(odds)
    return _refit(replace(furnace, probe_k=probe_k, bad_share=bad_share), examples, shared)


def fit_spread(furnace: Furnace, examples: Examples, spreads: Floats) -> Furnace:
    """Hold the plant's own part as close to the shared values as its heats and the partners' odds of `SPREAD` allow."""
    if furnace.from_totals or not len(examples := examples.take(examples.main)):
        return furnace
    (spread,) = SPREAD.mean(spread_odds(furnace, examples, spreads))
    return _refit(replace(furnace, spread=spread), examples, np.array(furnace.shared))


def fit_materials(furnace: Furnace, examples: Examples, predicted_c: Floats) -> Furnace:
    """Give each material a chill of its own, from what the corrected balance, `predicted_c`, leaves unexplained.

    This comes last, so that nothing shared depends on materials that another plant may not have.
    """
    correction_k = errors_k(furnace, examples) + predicted_c - examples.measured
    examples = replace(examples, measured=examples.measured - correction_k)
    return _refit(_with_materials(furnace, examples), examples, np.array(furnace.shared))


def _with_materials(furnace: Furnace, examples: Examples) -> Furnace:
    uses = (examples.inputs["materials_kg_per_t"] != 0).sum(axis=0)
    used = sorted(index for index in np.argsort(-uses, kind="stable")[:_MOST_MATERIALS] if uses[index])
    return replace(furnace, materials=tuple(examples.labels[index] for index in used))


def _refit(furnace: Furnace, examples: Examples, shared: Floats | None) -> Furnace:
    values = least_squares.fit(problem(furnace, examples), shared).values
    unshared = np.array([ENERGY, *range(len(BALANCE), len(SHARED))])
    values[len(SHARED) + unshared] -= values[unshared] * furnace.from_totals
    common, own, chills = (tuple(part.tolist()) for part in np.split(values, [len(SHARED), len(SHARED) + len(OWN)]))
    return replace(furnace, shared=common, own=own, material_chills_k_per_kg_t=chills)


def problem(furnace: Furnace, examples: Examples) -> Problem:
    """With the dips weighed as `furnace` does, the balance is linear in its parameters."""
    bath = work_out(furnace, examples.inputs)
    columns = np.array([examples.labels.index(name) for name in furnace.materials], int)
    slopes = np.hstack([bath.slopes, bath.slopes, -examples.inputs["materials_kg_per_t"][:, columns].toarray()])
    material_sd = MATERIAL_SD_K_PER_KG_T * furnace.spread
    materials = tuple(Parameter(name, 0.0, material_sd, -3.0, 6.0) for name in furnace.materials)
    # Noisy dips and totals distort what a plant's data say of the physics, so less is put down to the shared values.
    apart = _TOTALS_APART if furnace.from_totals else max(furnace.probe_k / PROBE_FLOOR_K, 1)
    own = tuple(replace(each, sd=each.sd * apart * furnace.spread) for each in OWN)
    if furnace.from_totals:
        slopes[:, ENERGY] = slopes[:, len(BALANCE) : len(SHARED)] = 0.0
        own = (EFFICIENCY_FROM_TOTALS, *own[1 : len(BALANCE)], *FADING_FROM_TOTALS)
    return Problem(
        SHARED + own + materials,
        examples.measured,
        lambda values: bath.at_dip_c + slopes @ values,
        PROBE_FLOOR_K * np.where(examples.main, 1.0, _LONG_NOISE),
        lambda _: slopes,
    )


def errors_k(furnace: Furnace, examples: Examples) -> Floats:
    """The errors of the balance by material class."""
    bath = work_out(furnace, examples.inputs)
    return examples.measured - (bath.at_dip_c + bath.slopes @ furnace.values)


def probe_odds(furnace: Furnace, examples: Examples, partners: Floats | None = None) -> Floats:
    """Of `PROBE`, by a Laplace likelihood of the next dips."""
    bath, dips_c = work_out(furnace, examples.inputs), examples.inputs["dips_c"]
    ideal_c = examples.measured - bath.slopes @ furnace.values
    tried = (replace(furnace, probe_k=probe_k, bad_share=share) for probe_k, share in PROBE.choices)
    misses_k = [np.abs(ideal_c - _weigh(each, dips_c, bath.steps_k, bath.step_var)[0]).mean() for each in tried]
    return PROBE.odds(-len(examples) * np.log(np.maximum(misses_k, PROBE_FLOOR_K / 3)), partners)


def spread_odds(furnace: Furnace, examples: Examples, partners: Floats | None = None) -> Floats:
    """Of `SPREAD`, by the likelihood with the plant's own part integrated out, in Laplace's approximation."""
    posed, own = problem(_with_materials(furnace, examples), examples), slice(len(SHARED), None)
    found, sd = least_squares.fit(posed, np.array(furnace.shared)), column(posed.parameters[own], "sd")
    information = found.information[own, own]
    curvatures, axes = np.linalg.eigh(information * np.outer(sd, sd))
    pulls, variance = (information @ found.values[own] - found.gradient[own]) * sd @ axes, SPREAD.choices**2
    return SPREAD.odds(
        np.sum(pulls**2 / (curvatures + 1 / variance) - np.log1p(curvatures * variance), 1) / 2, partners
    )


def _weigh(furnace: Furnace, dips_c: Floats, steps_k: Floats, step_var: Floats) -> tuple[Floats, ...]:
    return weigh_dips(dips_c, steps_k, step_var, furnace.probe_k, furnace.bad_share, furnace.level_c or _USUAL_LEVEL_C)


def _plausible(kwh_per_t_min: Floats) -> Any:
    return (kwh_per_t_min > _PLAUSIBLE_KWH_PER_T_MIN[0]) & (kwh_per_t_min < _PLAUSIBLE_KWH_PER_T_MIN[1])
