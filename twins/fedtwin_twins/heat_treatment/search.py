"""Differential evolution over the schedules of a problem, within its bounds, and the Pareto front."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Final

import numpy as np
from scipy.optimize import Bounds, differential_evolution

from fedtwin_twins.contract import Floats, Prediction
from fedtwin_twins.errors import InputError
from fedtwin_twins.heat_treatment.problem import Goal, Problem, Range, Variable

_POPULATION: Final = 32
_GENERATIONS_PER_VARIABLE: Final = 16
_FRONT_LEVELS: Final = 8
_FRONT_POINTS: Final = 30
_OUT_OF_BOUNDS: Final = 1e6  # ranks behind any goal, as `asinh` squeezes it


class Search:
    """Schedules as rows of the unit cube, and every one that was tried."""

    def __init__(self, problem: Problem, wanted: Mapping[str, Range], seed: int = 0) -> None:
        self.problem, self.rng = problem, np.random.default_rng(seed)
        self.allowed = problem.placed(wanted) if problem.placed else problem.variables
        self.variables = tuple(_narrowed(each, wanted.get(each.name)) for each in self.allowed)
        self.free = [each for each in self.variables if each.low < each.high]
        asked = {name: limits for name, limits in wanted.items() if name in problem.outputs}
        self.limits = (dict(problem.specification) if asked.keys() <= set(problem.besides) else {}) | asked
        for name, limits in problem.required.items():
            lows, highs = (
                [side for side in pair if side is not None]
                for pair in zip(limits, self.limits.get(name, limits), strict=True)
            )
            self.limits[name] = (max(lows, default=None), min(highs, default=None))
        self.names = [*problem.outputs, *(each.name for each in self.variables)]
        self.only_tried = False
        self._cubes: list[Floats] = []
        self._results: list[Floats] = []

    def settings(self, cube: Floats) -> dict[str, Floats]:
        found = {each.name: np.full(len(cube), float(each.low)) for each in self.variables}
        for each, share in zip(self.free, cube.T, strict=True):
            low, high = each.low, each.high
            value = from_scale(each, to_scale(each, low) * (1 - share) + to_scale(each, high) * share)
            found[each.name] = np.clip(np.round(np.round(value / each.step) * each.step, 10), low, high)
        return found

    def cube(self, settings: Mapping[str, Floats]) -> Floats:
        low, high = (np.array([to_scale(it, getattr(it, side)) for it in self.free]) for side in ("low", "high"))
        return np.asarray(
            (np.array([to_scale(each, settings[each.name]) for each in self.free]).T - low) / (high - low)
        )

    def results(self, settings: Mapping[str, Floats]) -> Floats:
        """By schedule, by name, and by value, low and high."""
        found = {**self.problem.evaluate(settings), **settings}
        each = (found[name] for name in self.names)
        triples = [(one.value, one.low, one.high) if isinstance(one, Prediction) else (one, one, one) for one in each]
        return np.array(triples, float).transpose(2, 0, 1)

    def run(self, cube: Floats) -> Floats:
        self._cubes.append(cube.copy())
        self._results.append(self.results(self.settings(cube)))
        return self._results[-1]

    def recall(self) -> Floats:
        """Run the problem's own trials that lie within the bounds, and return them as rows of the cube."""
        if not (tried := self.problem.tried) or not self.free:
            return np.zeros((0, len(self.free)))
        inside = np.all([(tried[it.name] >= it.low) & (tried[it.name] <= it.high) for it in self.variables], axis=0)
        settings = {name: values[inside] for name, values in tried.items()}
        if inside.any():
            self._cubes.append(self.cube(settings))
            self._results.append(self.results(settings))
        return self.cube(settings)

    @property
    def tried(self) -> Floats:
        return np.concatenate(self._results)

    def loss(self, results: Floats, goal: Goal) -> Floats:
        return results[:, self.names.index(goal.name), 0] * (-1 if goal.most else 1)

    def slacks(self, results: Floats) -> dict[tuple[str, int], Floats]:
        """For each limit, how far inside the value lies, in half widths of its interval or of the specification."""
        found = {}
        for name, (least, most) in self.limits.items():
            value, *edges = results[:, self.names.index(name)].T
            window = np.inf if least is None or most is None else (most - least) / 2
            for side, limit in enumerate((least, most)):
                if limit is not None:
                    inside = (limit - value if side else value - limit) + 1e-9
                    scale = np.minimum(np.abs(edges[side] - value), window)
                    certain = np.where(inside >= 0, np.inf, 10 * inside / max(abs(limit), 1e-3))
                    found[name, side] = np.nan_to_num(
                        np.divide(inside, scale, out=certain, where=scale > 0), nan=-1e3, posinf=1e3
                    )
        return found

    def slack(self, results: Floats) -> Floats:
        return np.min([np.full(len(results), 1e3), *self.slacks(results).values()], axis=0)  # type: ignore[no-any-return]

    def rank(self, results: Floats, goal: Goal, margin: float, excess: Floats | float = 0.0) -> Floats:
        """Lower is better: any schedule within the limits comes before any outside them."""
        short = np.maximum(margin - self.slack(results), 0) + np.maximum(excess, 0)
        return np.where(short > 0, _OUT_OF_BOUNDS + short, np.arcsinh(self.loss(results, goal)))

    def evolve(self, rank: Callable[[Floats], Floats], effort: float = 1.0) -> Floats:
        """The results of the best schedule, starting from the best so far."""
        if self.free and not self.only_tried:
            _, distinct = np.unique(self.tried[:, :, 0], axis=0, return_index=True)
            fittest = np.concatenate(self._cubes)[distinct[np.argsort(rank(self.tried[distinct]))[: _POPULATION // 2]]]
            start = np.vstack([fittest, self.rng.random((_POPULATION - len(fittest), len(self.free)))])
            ranked: Any = lambda columns: rank(self.run(columns.T))  # noqa: E731
            differential_evolution(
                ranked,
                Bounds(np.zeros(len(self.free)), np.ones(len(self.free))),
                strategy="randtobest1bin",
                maxiter=round(effort * _GENERATIONS_PER_VARIABLE * len(self.free)),
                recombination=0.9,
                init=start,
                tol=0,
                rng=self.rng,
                polish=False,
                vectorized=True,
                updating="deferred",
            )
        return self.tried[[np.argmin(rank(self.tried))]]


def to_scale(variable: Variable, value: Floats | float) -> Floats:
    return np.asarray(np.log(value + variable.step) if variable.log else value)


def from_scale(variable: Variable, scaled: Floats) -> Floats:
    return np.exp(scaled) - variable.step if variable.log else scaled


def _narrowed(variable: Variable, asked: Range | None) -> Variable:
    """The variable with the bounds to search. A furnace that can do more than is safe is used only as far as is."""
    usual = variable.usual or (variable.low, variable.high)
    least, most = asked or usual
    low = max(variable.low, least if least is not None else usual[0] if most >= usual[0] else -np.inf)  # type: ignore[operator]
    high = min(variable.high, most if most is not None else usual[1] if low <= usual[1] else np.inf)
    if low > high:
        bounds = f"{variable.low:g} to {variable.high:g} {variable.unit}".rstrip()
        raise InputError(f"{variable.name} must be within {bounds}{': ' * bool(variable.why)}{variable.why}")
    return replace(variable, low=low, high=high)


def pareto_front(search: Search, goal: Goal, trade_off: Goal, margin: float) -> Floats:
    """The goal at its best for each of some levels of the trade-off; then all tried schedules that none beats."""
    far = search.loss(search.evolve(lambda results: search.rank(results, trade_off, margin), 0.4), trade_off)[0]
    near = search.loss(search.tried, trade_off)[np.argmin(search.rank(search.tried, goal, margin))]

    def rank(level: float, results: Floats) -> Floats:
        return search.rank(results, goal, margin, (search.loss(results, trade_off) - level) / (near - far))

    for level in np.linspace(far, near, _FRONT_LEVELS)[:-1] if far < near else ():
        search.evolve(partial(rank, level), 0.15)
    within = search.tried[search.slack(search.tried) >= margin]
    within = within[np.lexsort((search.loss(within, trade_off), search.loss(within, goal)))]
    second = search.loss(within, trade_off)
    front = within[second < np.minimum.accumulate(np.append(np.inf, second[:-1]))]
    second = -search.loss(front, trade_off)
    levels = second[0] + np.ptp(second) * np.linspace(0, 0.99, _FRONT_POINTS)  # the last per cent is bought too dear
    return np.asarray(front[np.unique(np.searchsorted(second, levels))])
