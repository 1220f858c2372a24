"""The papers' searches, from pymoo, on the unit cube."""

from collections.abc import Callable
from typing import Any

import numpy as np
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.algorithms.soo.nonconvex.de import DE
from pymoo.algorithms.soo.nonconvex.ga import GA
from pymoo.algorithms.soo.nonconvex.pso import PSO
from pymoo.core.problem import Problem
from pymoo.optimize import minimize

from fedtwin_twins.contract import Floats

METHODS = {"differential evolution": DE, "particle swarm": PSO, "genetic": GA}


def least(
    method: str, loss: Callable[[Floats], Floats], size: int, generations: int, seed: int, goals: int = 1
) -> tuple[Floats, Floats]:
    """With a population of 50: where the loss is least, and the best loss so far after each generation."""
    history = []

    def evaluate(cube: Floats, out: dict[str, Floats], *_: Any, **__: Any) -> None:
        out["F"] = loss(cube)
        history.append(out["F"].min())

    problem = Problem(n_var=size, n_obj=goals, xl=0.0, xu=1.0)
    problem._evaluate = evaluate
    algorithm = (METHODS[method] if goals == 1 else NSGA2)(pop_size=50)
    found = minimize(problem, algorithm, ("n_gen", generations), seed=seed, copy_algorithm=False)
    return found.X, np.minimum.accumulate(history)
