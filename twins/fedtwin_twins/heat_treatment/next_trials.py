"""The trials to run next, where the model is a surrogate."""

from typing import Final

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import ndtr

from fedtwin_twins.contract import Floats
from fedtwin_twins.heat_treatment.problem import Goal
from fedtwin_twins.heat_treatment.search import Search
from fedtwin_twins.learning.intervals import NORMAL_HALF_WIDTH_SD

_TRIALS: Final = 4
_TRIAL_CANDIDATES: Final = 1024


def next_trials(search: Search, goal: Goal, best: Floats, done: Floats) -> Floats:
    """By expected improvement, times the chance to meet the specification, and kept apart from each other."""
    cube = np.clip(search.rng.uniform(-0.15, 1.15, (_TRIAL_CANDIDATES, len(search.free))), 0, 1)
    results = search.results(search.settings(cube))
    value, _, high = results[:, search.names.index(goal.name)].T
    sd = np.maximum((high - value) / NORMAL_HALF_WIDTH_SD, 1e-9)
    gain = (search.loss(best, goal) - search.loss(results, goal)) / sd
    promise = sd * (gain * ndtr(gain) + np.exp(-(gain**2) / 2) / np.sqrt(2 * np.pi))
    if search.slack(best)[0] < 0:
        promise[:] = 1  # first find anything that meets the specification
    promise = promise * ndtr(NORMAL_HALF_WIDTH_SD * search.slack(results)) + 1e-12
    # Where the surrogate has learnt nothing between the trials, the next ones should fill the gaps.
    reach, chosen = (0.5 if search.only_tried else 0.15) * np.sqrt(len(search.free)), list[int]()
    for _ in range(_TRIALS):
        apart = cdist(cube, np.vstack([done, cube[chosen]])).min(axis=1, initial=np.inf)
        chosen.append(int(np.argmax(promise * -np.expm1(-((apart / reach) ** 2)))))
    return results[list(dict.fromkeys(chosen))]
