"""The ladle's energy balance from the last dip on, and its fit to one plant's heats.

With the steel's mass M in t, and the time t in minutes since the heat began, the temperature changes by

    dT = efficiency * kWh / (0.229 * M)
         - (130 / M)^(1/3) * (holding * minutes + lining * integral of exp(-t / 20 min) dt + argon * Nm3)
         - sum of chill * kg / M
         - fading * (bath at the last dip - the plant's usual dip)

in K, where 0.229 kWh/t/K is the heat capacity of liquid iron (NIST). The amounts come from `input_windows`, and the
bath at the last dip from `dip_filter`. Each parameter is a shared value plus the plant's own deviation.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Final

import numpy as np

from fedtwin_twins.contract import Examples, Floats, Parameter
from fedtwin_twins.learning import least_squares
from fedtwin_twins.learning.least_squares import LeastSquaresProblem, parameter_array
from fedtwin_twins.lf.temperature.dip_filter import filter_dips
from fedtwin_twins.lf.temperature.hyperparameters import PROBE, SPREAD, USUAL_BAD_SHARE, USUAL_PROBE_K
from fedtwin_twins.lf.temperature.input_windows import MINUTES, SINCE_DIP, UNREPORTED
from fedtwin_twins.lf.temperature.parameters import (
    ARC_KWH_PER_T_MIN,
    BALANCE_PARAMETERS,
    EFFICIENCY_FROM_TOTALS,
    EFFICIENCY_RANGE,
    ENERGY,
    FADING_FROM_TOTALS,
    FIRST_CLASS,
    MATERIAL_SD_K_PER_KG_T,
    OWN_PARAMETERS,
    PROBE_NOISE_FLOOR_K,
    SHARED_PARAMETERS,
    STEEL_KWH_PER_T_K,
    TAPPING_LOSS_K,
    TAPPING_SD_K,
)

Inputs = Mapping[str, Any]

# An amount times its parameter times this is a change in K. Energy heats, and all else cools.
_K_PER_AMOUNT: Final = np.where(np.arange(len(BALANCE_PARAMETERS)) == ENERGY, 1 / STEEL_KWH_PER_T_K, -1.0)
_LOWS, _HIGHS = parameter_array(SHARED_PARAMETERS, "low"), parameter_array(SHARED_PARAMETERS, "high")
# The range of an arc's power. A total that is spread over a whole heat looks weaker than any arc.
_PLAUSIBLE_KWH_PER_T_MIN: Final = (0.8, 5.0)
# The most used materials get a chill of their own, and the rest keep that of their class.
_MAX_MATERIALS: Final = 60
_USUAL_LEVEL_C: Final = 1590.0
# A heat's end, predicted from its first dip, scatters this many times more than the next dip.
_END_FROM_FIRST_NOISE_FACTOR: Final = 1.4
_TOTALS_SPREAD_FACTOR: Final = 3.0
_MAX_FROM_LEVEL_K: Final = 80.0
_MIN_READINGS_FOR_A_LEVEL: Final = 10
# The uncertainty of the change over a window: a variance in K^2 at once and per minute, and the relative standard
# deviations of the heating, of the heating that is not reported yet, and of the chill.
_STEP_VAR, _STEP_VAR_PER_MIN = 9, 1.0
_HEATING_SD_SHARE, _UNREPORTED_SD_SHARE, _CHILL_SD_SHARE = 0.12, 0.2, 0.3


@dataclass(frozen=True)
class LadleThermalParameters:
    """The fitted energy balance of one plant's ladle furnaces.

    `shared` and `own` have an entry for each shared parameter: its value, and the plant's deviation from that. The
    plant's own part never leaves the plant. The field names are stored with every model.
    """

    shared: tuple[float, ...] = tuple(parameter.prior for parameter in SHARED_PARAMETERS)
    own: tuple[float, ...] = tuple(0.0 for _ in OWN_PARAMETERS)
    materials: tuple[str, ...] = ()
    # For each of `materials`, the chill above that of its class.
    material_chills_k_per_kg_t: tuple[float, ...] = ()
    # The plant's usual dip. It follows from the plant's aims, and so is not shared.
    level_c: float | None = None
    # The standard deviation of a good dip.
    probe_k: float = USUAL_PROBE_K
    # The share of dips that are bad, because the probe failed or was in the slag.
    bad_share: float = USUAL_BAD_SHARE
    arc_kwh_per_t_min: float | None = None
    # Most of the plant's heats are totals, without the times of their events.
    from_totals: bool = False
    tapping_loss_k: float = TAPPING_LOSS_K
    tapping_width: float = 1.0  # The factor on the interval's width before the first dip.
    drift_gains: tuple[float, ...] = (0.0, 0.0, 0.0)
    # The factor on the prior standard deviations of `own` and of the materials' chills.
    spread: float = 1.0

    @property
    def values(self) -> Floats:
        """The parameters in effect: the shared values plus the plant's deviations, within their bounds."""
        return np.clip(np.add(self.shared, self.own), _LOWS, _HIGHS)

    @property
    def least_efficiency(self) -> float:
        """The lower bound of the arc's efficiency, which is higher for a plant that reports totals."""
        return EFFICIENCY_FROM_TOTALS.low if self.from_totals else EFFICIENCY_RANGE[0]


@dataclass(frozen=True)
class EnergyBalanceTerms:
    """The intermediate results of the energy balance, with a row for each prediction.

    The balance's prediction is `at_dip_c + slopes @ furnace.values`.
    """

    # The bath's estimated temperature at the newest dip, and its variance.
    at_dip_c: Floats
    at_dip_var: Floats
    trust: Floats  # The chance that the newest dip was good.
    agreed: Floats  # The chance that it was good and that an earlier dip, if there is one, confirms it.
    above_level_k: Floats
    windows: Floats  # The input windows, with an estimate of the unreported energy added.
    steps_k: Floats  # The change expected over each window that begins at a dip.
    step_var: Floats
    slopes: Floats  # The slope of the change since the newest dip by each shared parameter.


def arc_kwh_per_t_min(furnace: LadleThermalParameters, inputs: Inputs) -> Floats:
    """Return the arc's power for each row, in kWh per tonne and minute.

    It is the rating in plant.toml, or else what the fit saw, or else what this heat has shown, or else a usual value.
    """
    seen = inputs["seen_kwh_per_t_min"]
    known = furnace.arc_kwh_per_t_min or np.where(_is_plausible_power(seen), seen, ARC_KWH_PER_T_MIN)
    return np.where(np.isnan(inputs["rated_kwh_per_t_min"]), known, inputs["rated_kwh_per_t_min"])


def evaluate_balance(furnace: LadleThermalParameters, inputs: Inputs) -> EnergyBalanceTerms:
    """Estimate the bath at the newest dip, and compute the terms of the balance since then."""
    windows = inputs["windows"].astype(float)
    power = arc_kwh_per_t_min(furnace, inputs)[:, None]
    windows[:, :, ENERGY] += windows[:, :, UNREPORTED] * power
    dip_windows = windows[:, : SINCE_DIP + 1]
    k_per_amount = _K_PER_AMOUNT * furnace.values[: len(BALANCE_PARAMETERS)]
    heating_k = dip_windows[:, :, ENERGY] * k_per_amount[ENERGY]
    unreported_heating_k = dip_windows[:, :, UNREPORTED] * power * k_per_amount[ENERGY]
    chill_k = dip_windows[:, :, FIRST_CLASS:MINUTES] @ k_per_amount[FIRST_CLASS:]
    steps_k = dip_windows[:, :, :MINUTES] @ k_per_amount
    step_var = (
        _STEP_VAR
        + _STEP_VAR_PER_MIN * dip_windows[:, :, MINUTES]
        + (_HEATING_SD_SHARE * heating_k) ** 2
        + (_UNREPORTED_SD_SHARE * unreported_heating_k) ** 2
        + (_CHILL_SD_SHARE * chill_k) ** 2
    )
    at_dip_c, at_dip_var, trust, agreed = _filter_dips(furnace, inputs["dips_c"], steps_k, step_var)
    at_dip_c -= furnace.tapping_loss_k * inputs["from_tap"]
    at_dip_var[inputs["from_tap"]] = TAPPING_SD_K**2
    # Until a fit knows the usual dip, that of the last heats stands in. A shared network errs badly without one.
    level_c, level_weight = np.transpose(
        inputs.get("recent_level", (0, 0)) if furnace.level_c is None else (furnace.level_c, 1)
    )
    above_k = level_weight * np.clip(at_dip_c - level_c, -_MAX_FROM_LEVEL_K, _MAX_FROM_LEVEL_K) * ~inputs["from_tap"]
    is_first_dip = np.isnan(inputs["dips_c"][:, SINCE_DIP - 1])
    slopes = np.column_stack([dip_windows[:, SINCE_DIP, :MINUTES] * _K_PER_AMOUNT, -above_k, -above_k * is_first_dip])
    return EnergyBalanceTerms(at_dip_c, at_dip_var, trust, agreed, above_k, windows, steps_k, step_var, slopes)


def material_chill_k(furnace: LadleThermalParameters, inputs: Inputs, labels: Sequence[str]) -> Floats:
    """Return the chill since the last dip that the plant's materials cause beyond that of their classes.

    `labels` names the columns of the input `materials_kg_per_t`.
    """
    chills = dict(zip(furnace.materials, furnace.material_chills_k_per_kg_t, strict=True))
    return np.asarray(inputs["materials_kg_per_t"] @ np.array([chills.get(name, 0.0) for name in labels]))


def fit_furnace(
    examples: Examples, shared: Floats | None = None, probes: Floats | None = None
) -> LadleThermalParameters:
    """Fit the balance with a chill for each material class, and choose the probe's noise and share of bad dips.

    Given the `shared` values, only the plant's own part is fitted. `probes` are the partners' odds of `PROBE`.
    """
    furnace = LadleThermalParameters() if shared is None else LadleThermalParameters(tuple(shared.tolist()))
    examples = examples.take(examples.main)
    if not len(examples):
        return furnace
    seen = examples.inputs["seen_kwh_per_t_min"]
    furnace = replace(
        furnace,
        from_totals=bool(examples.inputs["untimed"].mean() > 0.5),
        level_c=float(np.median(examples.measured)) if len(examples) >= _MIN_READINGS_FOR_A_LEVEL else None,
        arc_kwh_per_t_min=float(np.median(seen[_is_plausible_power(seen)]))
        if _is_plausible_power(seen).any()
        else None,
    )
    # The dip filter needs the balance, and the balance is fitted from the filtered dips. Two passes are enough.
    furnace = _refit(furnace, examples, shared)
    odds = probe_odds(furnace, examples, probes)
    probe_k, bad_share = PROBE.choices[odds.argmax()].tolist() if probes is None else PROBE.mean(odds)
    return _refit(replace(furnace, probe_k=probe_k, bad_share=bad_share), examples, shared)


def fit_spread(furnace: LadleThermalParameters, examples: Examples, spreads: Floats) -> LadleThermalParameters:
    """Choose how far the plant may deviate from the shared values, and fit its deviations again with that spread.

    The choice rests on the plant's heats and on `spreads`, which are the partners' odds of `SPREAD`.
    """
    if furnace.from_totals or not len(examples := examples.take(examples.main)):
        return furnace
    (spread,) = SPREAD.mean(spread_odds(furnace, examples, spreads))
    return _refit(replace(furnace, spread=spread), examples, np.array(furnace.shared))


def fit_materials(furnace: LadleThermalParameters, examples: Examples, predicted_c: Floats) -> LadleThermalParameters:
    """Give each material a chill of its own, from the errors that remain in `predicted_c`.

    `predicted_c` is the balance as the network corrects it. This fit comes last, so that nothing shared depends on
    materials that another plant may not have.
    """
    correction_k = errors_k(furnace, examples) + predicted_c - examples.measured
    examples = replace(examples, measured=examples.measured - correction_k)
    return _refit(_with_materials(furnace, examples), examples, np.array(furnace.shared))


def _with_materials(furnace: LadleThermalParameters, examples: Examples) -> LadleThermalParameters:
    """Return the parameters with the most used materials listed, ready for their chills to be fitted."""
    uses = (examples.inputs["materials_kg_per_t"] != 0).sum(axis=0)
    used = sorted(index for index in np.argsort(-uses, kind="stable")[:_MAX_MATERIALS] if uses[index])
    return replace(furnace, materials=tuple(examples.labels[index] for index in used))


def _refit(furnace: LadleThermalParameters, examples: Examples, shared: Floats | None) -> LadleThermalParameters:
    """Run the least squares once, and return the parameters with the fitted values."""
    values = least_squares.fit(least_squares_problem(furnace, examples), shared).values
    # A fit to totals has an efficiency and fadings of its own. They are stored as deviations from the shared ones.
    unshared = np.array([ENERGY, *range(len(BALANCE_PARAMETERS), len(SHARED_PARAMETERS))])
    values[len(SHARED_PARAMETERS) + unshared] -= values[unshared] * furnace.from_totals
    common, own, chills = (
        tuple(part.tolist())
        for part in np.split(values, [len(SHARED_PARAMETERS), len(SHARED_PARAMETERS) + len(OWN_PARAMETERS)])
    )
    return replace(furnace, shared=common, own=own, material_chills_k_per_kg_t=chills)


def least_squares_problem(furnace: LadleThermalParameters, examples: Examples) -> LeastSquaresProblem:
    """Return the least-squares problem in the shared values, the plant's deviations and the materials' chills.

    The dips are filtered once, with the parameters of `furnace`. The balance is then linear in its parameters.
    """
    bath = evaluate_balance(furnace, examples.inputs)
    columns = np.array([examples.labels.index(name) for name in furnace.materials], int)
    slopes = np.hstack([bath.slopes, bath.slopes, -examples.inputs["materials_kg_per_t"][:, columns].toarray()])
    material_sd = MATERIAL_SD_K_PER_KG_T * furnace.spread
    materials = tuple(Parameter(name, 0.0, material_sd, -3.0, 6.0) for name in furnace.materials)
    # Noisy dips and totals distort what a plant's data say of the physics, so less is put down to the shared values.
    spread_factor = _TOTALS_SPREAD_FACTOR if furnace.from_totals else max(furnace.probe_k / PROBE_NOISE_FLOOR_K, 1)
    own = tuple(replace(each, sd=each.sd * spread_factor * furnace.spread) for each in OWN_PARAMETERS)
    if furnace.from_totals:
        slopes[:, ENERGY] = slopes[:, len(BALANCE_PARAMETERS) : len(SHARED_PARAMETERS)] = 0.0
        own = (EFFICIENCY_FROM_TOTALS, *own[1 : len(BALANCE_PARAMETERS)], *FADING_FROM_TOTALS)
    return LeastSquaresProblem(
        SHARED_PARAMETERS + own + materials,
        examples.measured,
        lambda values: bath.at_dip_c + slopes @ values,
        PROBE_NOISE_FLOOR_K * np.where(examples.main, 1.0, _END_FROM_FIRST_NOISE_FACTOR),
        lambda _: slopes,
    )


def errors_k(furnace: LadleThermalParameters, examples: Examples) -> Floats:
    """Return the measured dips less the balance's predictions, without the network or the materials' own chills."""
    bath = evaluate_balance(furnace, examples.inputs)
    return examples.measured - (bath.at_dip_c + bath.slopes @ furnace.values)


def probe_odds(furnace: LadleThermalParameters, examples: Examples, partners: Floats | None = None) -> Floats:
    """Return the odds of each choice of `PROBE`, from how well the dip filter predicts the next dips with it.

    The errors are taken to follow a Laplace distribution.
    """
    bath, dips_c = evaluate_balance(furnace, examples.inputs), examples.inputs["dips_c"]
    implied_at_dip_c = examples.measured - bath.slopes @ furnace.values
    candidates = (replace(furnace, probe_k=probe_k, bad_share=share) for probe_k, share in PROBE.choices)
    mean_errors_k = [
        np.abs(implied_at_dip_c - _filter_dips(each, dips_c, bath.steps_k, bath.step_var)[0]).mean()
        for each in candidates
    ]
    return PROBE.odds(-len(examples) * np.log(np.maximum(mean_errors_k, PROBE_NOISE_FLOOR_K / 3)), partners)


def spread_odds(furnace: LadleThermalParameters, examples: Examples, partners: Floats | None = None) -> Floats:
    """Return the odds of each choice of `SPREAD`, from how likely the plant's dips are with it.

    The plant's own deviations are integrated out of the likelihood, in Laplace's approximation.
    """
    full_problem = least_squares_problem(_with_materials(furnace, examples), examples)
    own = slice(len(SHARED_PARAMETERS), None)
    fitted = least_squares.fit(full_problem, np.array(furnace.shared))
    sd = parameter_array(full_problem.parameters[own], "sd")
    information = fitted.information[own, own]
    curvatures, axes = np.linalg.eigh(information * np.outer(sd, sd))
    # How strongly the data pull the deviations away from 0, along each principal axis of the information.
    pulls = (information @ fitted.values[own] - fitted.gradient[own]) * sd @ axes
    variance = SPREAD.choices**2
    log_likelihoods = np.sum(pulls**2 / (curvatures + 1 / variance) - np.log1p(curvatures * variance), 1) / 2
    return SPREAD.odds(log_likelihoods, partners)


def _filter_dips(
    furnace: LadleThermalParameters, dips_c: Floats, steps_k: Floats, step_var: Floats
) -> tuple[Floats, ...]:
    return filter_dips(dips_c, steps_k, step_var, furnace.probe_k, furnace.bad_share, furnace.level_c or _USUAL_LEVEL_C)


def _is_plausible_power(kwh_per_t_min: Floats) -> Any:
    return (kwh_per_t_min > _PLAUSIBLE_KWH_PER_T_MIN[0]) & (kwh_per_t_min < _PLAUSIBLE_KWH_PER_T_MIN[1])
