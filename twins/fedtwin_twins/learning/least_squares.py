"""Robust least squares with priors and bounds, for one plant or as one plant's share of a federation."""

from collections.abc import Callable, Container, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import lsq_linear
from threadpoolctl import ThreadpoolController

from fedtwin_twins.contract import FittedParameter, Floats, Mask, Parameter, Round, Update
from fedtwin_twins.errors import NotConvergedError
from fedtwin_twins.heats import Indices

HUBER_SD = 1.0  # residuals beyond this many standard deviations count linearly
_THREADS = ThreadpoolController()
_MAD_TO_SD = 1.4826
_MOST_ROUGH_STEPS, _MOST_STEPS = 6, 200
SETTLED = 3e-3  # a step this short, in standard deviations of the fit, ends it
_ROUGHLY_SETTLED = 3.0
_OUTLIER_CURVATURE = 0.02  # the loss has none there; a little keeps a step short where outliers are all there is
_IDENTIFIED = 0.7  # of the prior's sd: the data then tell at least as much as the prior


@dataclass(frozen=True)
class Problem:
    parameters: tuple[Parameter, ...]
    measured: Floats
    equation: Callable[[Floats], Floats]  # from parameter values to the expected readings
    noise_floor: float | Floats  # no reading is more exact than this, however often values repeat
    jacobian: Callable[[Floats], Floats] | None = None  # by forward differences if left out
    kinds: Indices | None = None  # readings of one kind have a noise factor in common; by default all do
    noise_known: bool = False  # the floor is the noise, and no factor is estimated
    start: Floats | None = None  # by default the priors
    settled: float = SETTLED  # more, for an equation with kinks, along which steps stay short for long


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


# The matrices are small, and on a busy machine threads only wait for each other.
@_THREADS.wrap(limits=1, user_api="blas")  # type: ignore[untyped-decorator]
def fit(problem: Problem, shared: Floats | None = None) -> Fit:
    """Fit every parameter or, given the values of the shared ones, only the local ones.

    A rough fit of all of them settles the noise first. So the loss is a fixed function, which every step lowers, and a
    plant weighs the same in every round of a federation.
    """
    values = column(problem.parameters, "prior") if problem.start is None else problem.start.copy()
    free = np.ones(len(values), bool)
    errors = _misfit(problem, values)
    if not np.isfinite(errors).all():
        raise NotConvergedError("the equation gives no finite value at the starting parameters")
    factor = _noise_factor(problem, errors)
    for _ in range(_MOST_ROUGH_STEPS):
        rough, values, errors, length = _step(problem, values, errors, factor, free)
        factor = _noise_factor(problem, errors)
        if length < _ROUGHLY_SETTLED and np.allclose(factor, rough.noise_factor, rtol=0.05):
            break
    if shared is not None:
        free = ~_shared(problem)
        values[~free] = shared
        errors = _misfit(problem, values)
    for _ in range(_MOST_STEPS):
        found, values, errors, length = _step(problem, values, errors, factor, free)
        if length < problem.settled:
            return found
    raise NotConvergedError(f"least squares did not settle in {_MOST_STEPS} steps")


def _step(
    problem: Problem, values: Floats, errors: Floats, factor: Floats, free: Mask
) -> tuple[Fit, Floats, Floats, float]:
    """The fit at `values`; then better values, their errors, and how far off they lie in standard deviations."""
    prior, sd, low, high = (column(problem.parameters, name) for name in ("prior", "sd", "low", "high"))
    residuals = errors / factor
    # Newton's weights. Reweighting by 1 / |residual| would overstate the curvature, and converge only linearly.
    # But where most readings are outliers the minimum is far, and a coordinator cannot take back too long a step.
    size = np.maximum(np.abs(residuals), HUBER_SD)
    far = np.sum(size > HUBER_SD) > len(size) / 2
    root = np.sqrt(HUBER_SD / size if far else np.where(size > HUBER_SD, _OUTLIER_CURVATURE, 1.0))
    slopes = jacobian(problem, values) * (root / (problem.noise_floor * factor))[:, None]
    here = Fit(values, factor, slopes.T @ slopes, slopes.T @ (np.clip(residuals, -HUBER_SD, HUBER_SD) / root))
    step = np.zeros(len(values))
    if free.any():
        moving = [parameter for parameter, is_free in zip(problem.parameters, free, strict=True) if is_free]
        step[free] = newton_step(moving, values[free], here.information[np.ix_(free, free)], here.gradient[free])
        step[free] -= values[free]
    length = float(np.sqrt(step @ here.information @ step + np.sum((step / sd) ** 2)))

    def loss(at: Floats, misfit: Floats) -> float:
        size = np.abs(misfit / factor)
        inner = np.minimum(size, HUBER_SD)
        return float(np.sum(inner * (size - inner / 2)) + np.sum(((at - prior) / sd) ** 2) / 2)

    best, lowest, share = (values, errors, 0.0), (before := loss(values, errors)), 1.0
    slope = float((here.gradient + (values - prior) / sd**2) @ step)
    # Where the equation curves, the step is too long or too short, and a parabola through the losses mends it.
    while share * length >= SETTLED:
        trial = np.clip(values + share * step, low, high)
        after, improved = loss(trial, misfit := _misfit(problem, trial)), lowest < before
        if after < lowest:
            best, lowest = (trial, misfit, share * length), after
        bend = 2 * (after - before - slope * share)
        stretch = min(max(-slope * share / bend, 0.1), 4.0) if bend > 0 else 4.0
        if improved or (after < before and 0.8 < stretch < 1.25):
            break
        share *= stretch if after < before else min(stretch, 0.5)
    return here, *best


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
    follows = np.linalg.solve(own, cross.T).T
    information = found.information[np.ix_(is_shared, is_shared)] - follows @ cross.T
    # And the gradient is that at the local parameters' very minimum, of which their fit stops just short.
    slope = (
        found.gradient + (found.values - column(problem.parameters, "prior")) / column(problem.parameters, "sd") ** 2
    )
    return Update({asked.stage.name: shared}, samples, information, found.gradient[is_shared] - follows @ slope[local])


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


def differences(
    parameters: Sequence[Parameter], equation: Callable[[Floats], Floats], values: Floats, idle: Container[int] = ()
) -> Floats:
    """The Jacobian by forward differences. The parameters at the places `idle` are known to have no effect."""
    here = equation(values)
    slopes = np.zeros((len(values), len(here)))
    for index, parameter in enumerate(parameters):
        if index in idle:
            continue
        step = 1e-6 * parameter.sd * (-1 if values[index] + 1e-6 * parameter.sd > parameter.high else 1)
        slopes[index] = (equation(values + step * (np.arange(len(values)) == index)) - here) / step
    return slopes.T


def _inside(parameters: Sequence[Parameter], values: Floats) -> Mask:
    margin = 1e-6 * column(parameters, "sd")
    return (values > column(parameters, "low") + margin) & (values < column(parameters, "high") - margin)


def _misfit(problem: Problem, values: Floats) -> Floats:
    return (problem.equation(values) - problem.measured) / problem.noise_floor


def _noise_factor(problem: Problem, errors: Floats) -> Floats:
    kinds, factor = np.zeros(len(errors)) if problem.kinds is None else problem.kinds, np.ones(len(errors))
    for kind in () if problem.noise_known else np.unique(kinds):
        factor[kinds == kind] = max(robust_sd(errors[kinds == kind]), 1.0)
    return factor


def _shared(problem: Problem) -> Mask:
    return np.array([parameter.shared for parameter in problem.parameters], bool)


def jacobian(problem: Problem, values: Floats) -> Floats:
    return problem.jacobian(values) if problem.jacobian else differences(problem.parameters, problem.equation, values)
