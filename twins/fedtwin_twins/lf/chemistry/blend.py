"""The cheapest doses that meet linear needs, in whole feeder steps.

HiGHS solves the linear programme in about a millisecond, and takes fifty times as long with integer steps. So the
steps are found around its answer.
"""

from dataclasses import dataclass, replace
from itertools import product
from typing import Final

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp

from fedtwin_twins.contract import Floats

_MOST_ROUNDED: Final = 10  # materials tried both ways at once
_MOST_DIVES: Final = 3
_FINE: Final = 0.3  # a step that moves no need by more is only rounded
_CLOSE_ENOUGH: Final = 0.03  # of the cost
_HANDLING: Final = 0.01  # of the cost: a smaller saving is not worth one more material


@dataclass(frozen=True)
class Blend:
    """Minimise `price @ kg + penalty @ max(need - effect @ kg, 0)`: no need makes it unsolvable.

    The needs are in tolerances, but for the last, which is the reheating in kWh.
    """

    price: Floats
    effect: Floats
    need: Floats
    penalty: Floats
    least_kg: Floats
    most_kg: Floats
    step_kg: Floats
    leeway: Floats | float = 0.0  # of each need: a material is left out if that costs no more of it

    def cost(self, masses_kg: Floats) -> Floats:
        return masses_kg @ self.price + np.maximum(self.need - masses_kg @ self.effect.T, 0) @ self.penalty


def exact(blend: Blend) -> Floats:
    """Without regard to the steps."""
    slacks = np.zeros(len(blend.need))
    found = milp(
        np.concatenate([blend.price, blend.penalty]),
        constraints=LinearConstraint(np.hstack([blend.effect, np.eye(len(slacks))]), blend.need),
        bounds=Bounds(np.append(blend.least_kg, slacks), np.append(blend.most_kg, slacks + np.inf)),
        options={"presolve": False},  # takes longer than it saves
    )
    if found.x is None:
        raise ArithmeticError(f"HiGHS found no blend: {found.message}")
    return np.clip(found.x[: len(blend.price)], blend.least_kg, blend.most_kg)


def cheapest(blend: Blend) -> Floats:
    return _best_of(replace(blend, need=blend.need - blend.leeway), blend.least_kg, _in_steps(blend))


def _in_steps(blend: Blend) -> Floats:
    free = blend.least_kg < blend.most_kg
    blend = replace(blend, most_kg=np.where(free, _steps(blend, blend.most_kg, np.floor), blend.most_kg))
    ideal = exact(blend)
    best = _rounded(blend, ideal)
    # Where rounding costs much, a step is coarse. Settle that material, and let the others make up for it.
    for _ in range(_MOST_DIVES):
        down, up = _steps(blend, ideal, np.floor), _steps(blend, ideal, np.ceil)
        coarseness = (
            (down < up)
            * (blend.least_kg < blend.most_kg)
            * blend.step_kg
            * np.abs(blend.effect[:-1]).max(axis=0, initial=0)
        )
        if coarseness.max() < _FINE or blend.cost(best) - blend.cost(ideal) <= _CLOSE_ENOUGH * (ideal @ blend.price):
            break
        chosen = np.arange(len(ideal)) == coarseness.argmax()
        branches = [
            replace(
                blend, most_kg=np.where(chosen, down, blend.most_kg), least_kg=np.where(chosen, down, blend.least_kg)
            ),
            replace(blend, most_kg=np.where(chosen, up, blend.most_kg), least_kg=np.where(chosen, up, blend.least_kg)),
        ]
        tried = [(branch, exact(branch)) for branch in branches]
        best = min([best, *(_rounded(*each) for each in tried)], key=lambda masses_kg: float(_bother(blend, masses_kg)))
        blend, ideal = min(tried, key=lambda each: float(blend.cost(each[1])))
    return best


def _bother(blend: Blend, masses_kg: Floats) -> Floats:
    return np.asarray(blend.cost(masses_kg) + _HANDLING * (masses_kg @ blend.price) * (masses_kg > 0).sum(axis=-1))


def _steps(blend: Blend, masses_kg: Floats, way: np.ufunc) -> Floats:
    return np.asarray(way(np.round(masses_kg / blend.step_kg, 6)) * blend.step_kg)


def _rounded(blend: Blend, ideal: Floats) -> Floats:
    down, up = (np.clip(_steps(blend, ideal, way), blend.least_kg, blend.most_kg) for way in (np.floor, np.ceil))
    return _best_of(blend, down, up)


def _best_of(blend: Blend, down: Floats, up: Floats) -> Floats:
    """Of all ways to take each dose from the one or the other."""
    between = np.flatnonzero(down < up)[:_MOST_ROUNDED]
    tried = np.tile(up, (2 ** len(between), 1))
    tried[:, between] = list(product(*zip(down[between], up[between], strict=True)))
    return np.asarray(tried[np.argmin(_bother(blend, tried))])
