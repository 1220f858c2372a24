"""Robust least squares with priors and bounds, for one plant or as one plant's share of a federation."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import lsq_linear

from twins.contract import FittedParameter, Floats, Mask, Parameter, Round, Update
from twins.heats import Indices

HUBER_SD = 1.0  # residuals beyond this many standard deviations count linearly
_MAD_TO_SD = 1.4826
_MOST_STEPS = 200
_SETTLED = 1e-2  # a step this short, in standard deviations of the fit, ends it
_OUTLIER_CURVATURE = 0.02  # the loss has none there; a little keeps a step short where outliers are all there is
_IDENTIFIED = 0.7  # of the prior's sd: the data then tell at least as much as the prior


class NotConvergedError(RuntimeError):
    """A fit found no minimum."""


@dataclass(frozen=True)
class Problem:
    parameters: tuple[Parameter, ...]
    measured: Floats
    equation: Callable[[Floats], Floats]  # from parameter values to the expected readings
    noise_floor: float | Floats  # no reading is more exact than this, however often values repeat
    jacobian: Callable[[Floats], Floats] | None = None  # by forward differences if left out
    kinds: Indices | None = None  # readings of one kind have a noise factor in common; by default all do


@dataclass(frozen=True)
class Fit:
    values: Floats
    noise_factor: Floats  # of each reading: its kind's robust standard deviation over the floor; at least 1
    information: Floats  # Gauss-Newton matrix of the data alone
    gradient: Floats  # of the data's loss


def column(parameters: Sequence[Parameter], attribute: str) -> Floats:
    return np.array([getattr(parameter, attribute) for parameter in parameters], float)


def robust_sd(residuals: Floats) -> float:
    return _MAD_TO_SD * float(np.median(np.abs(residuals))) if len(residuals) else 0.0


def newton_step(parameters: Sequence[Parameter], values: Floats, information: Floats, gradient: Floats) -> Floats:
    """The values within bounds that minimise the data's quadratic loss around `values` plus the priors."""
    sd = column(parameters, "sd")
    # In units of the prior's sd the system is well conditioned, whatever the parameters' units.
    root = cholesky(information * np.outer(sd, sd) + np.eye(len(sd)))
    slope = gradient * sd + (values - column(parameters, "prior")) / sd
    low, high = column(parameters, "low"), column(parameters, "high")
    bounds = ((low - values) / sd, (high - values) / sd)
    step: Floats = lsq_linear(root, -solve_triangular(root, slope, trans="T"), bounds, method="bvls").x
    return np.clip(values + step * sd, low, high)


def fit(problem: Problem, shared: Floats | None = None) -> Fit:
    """Fit every parameter or, given the values of the shared ones, only the local ones."""
    values, sd = column(problem.parameters, "prior"), column(problem.parameters, "sd")
    prior, free = values.copy(), np.ones(len(values), bool)
    if shared is not None:
        free = ~_shared(problem)
        values[~free] = shared
    moving = [parameter for parameter, is_free in zip(problem.parameters, free, strict=True) if is_free]

    def misfit(at: Floats) -> Floats:
        return (problem.equation(at) - problem.measured) / problem.noise_floor

    def loss(at: Floats, residuals: Floats) -> float:
        inner = np.minimum(np.abs(residuals), HUBER_SD)
        return float(np.sum(inner * (np.abs(residuals) - inner / 2)) + np.sum(((at - prior) / sd) ** 2) / 2)

    errors = misfit(values)
    if not np.isfinite(errors).all():
        raise NotConvergedError("the equation gives no finite value at the starting parameters")
    for _ in range(_MOST_STEPS):
        factor = _noise_factor(problem, errors)
        residuals = errors / factor
        # Newton's weights. Reweighting by 1 / |residual| would overstate the curvature, and converge only linearly.
        root = np.sqrt(np.where(np.abs(residuals) <= HUBER_SD, 1.0, _OUTLIER_CURVATURE))
        slopes = _jacobian(problem, values) * (root / (problem.noise_floor * factor))[:, None]
        information, gradient = slopes.T @ slopes, slopes.T @ (np.clip(residuals, -HUBER_SD, HUBER_SD) / root)
        step = np.zeros(len(values))
        if moving:
            step[free] = newton_step(moving, values[free], information[np.ix_(free, free)], gradient[free])
            step[free] -= values[free]
        before = loss(values, residuals)
        while step @ information @ step + np.sum((step / sd) ** 2) > _SETTLED**2:
            errors = misfit(values + step)
            if loss(values + step, errors / factor) <= before:
                values = values + step
                break
            step /= 2
        else:
            return Fit(values, factor, information, gradient)
    raise NotConvergedError(f"least squares did not settle in {_MOST_STEPS} steps")


def update(problem: Problem, shared: Floats, asked: Round) -> Update:
    """A plant's answer: under `fedavg` its own fit, under `information` what its data say of the shared values."""
    is_shared, samples = _shared(problem), len(problem.measured)
    if asked.strategy == "fedavg":
        return Update({asked.stage.name: fit(problem).values[is_shared]}, samples, np.zeros(()))
    found = fit(problem, shared)
    local = ~is_shared & _inside(problem.parameters, found.values)
    # The Schur complement leaves out whatever the local parameters could explain just as well.
    own = found.information[np.ix_(local, local)] + np.diag(column(problem.parameters, "sd")[local] ** -2)
    cross = found.information[np.ix_(is_shared, local)]
    information = found.information[np.ix_(is_shared, is_shared)] - cross @ np.linalg.solve(own, cross.T)
    return Update({asked.stage.name: shared}, samples, information, found.gradient[is_shared])


def notes(parameters: Sequence[Parameter], found: Fit) -> dict[str, Any]:
    """For a model's notes: each parameter with the uncertainty that this plant's data and the prior leave."""
    prior_sd = column(parameters, "sd")
    left = np.sqrt(np.diag(np.linalg.inv(found.information * np.outer(prior_sd, prior_sd) + np.eye(len(prior_sd)))))
    fitted = [
        FittedParameter(p.name, value, share * p.sd, p.prior, p.shared, share < _IDENTIFIED, not inside)
        for p, value, share, inside in zip(
            parameters, found.values.tolist(), left.tolist(), _inside(parameters, found.values).tolist(), strict=True
        )
    ]
    return {"parameters": [asdict(each) for each in fitted]}


def differences(parameters: Sequence[Parameter], equation: Callable[[Floats], Floats], values: Floats) -> Floats:
    """The Jacobian by forward differences. `parameters` may be only the first few: the rest then have no effect."""
    here = equation(values)
    slopes = np.zeros((len(values), len(here)))
    for index, parameter in enumerate(parameters):
        step = 1e-6 * parameter.sd * (-1 if values[index] + 1e-6 * parameter.sd > parameter.high else 1)
        slopes[index] = (equation(values + step * (np.arange(len(values)) == index)) - here) / step
    return slopes.T


def _inside(parameters: Sequence[Parameter], values: Floats) -> Mask:
    margin = 1e-6 * column(parameters, "sd")
    return (values > column(parameters, "low") + margin) & (values < column(parameters, "high") - margin)


def _noise_factor(problem: Problem, errors: Floats) -> Floats:
    kinds, factor = np.zeros(len(errors)) if problem.kinds is None else problem.kinds, np.ones(len(errors))
    for kind in np.unique(kinds):
        factor[kinds == kind] = max(robust_sd(errors[kinds == kind]), 1.0)
    return factor


def _shared(problem: Problem) -> Mask:
    return np.array([parameter.shared for parameter in problem.parameters], bool)


def _jacobian(problem: Problem, values: Floats) -> Floats:
    return problem.jacobian(values) if problem.jacobian else differences(problem.parameters, problem.equation, values)
