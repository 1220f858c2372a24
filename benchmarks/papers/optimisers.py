"""Simulated: the product's search beside the papers', on T6 schedules of least energy and on their Pareto front.

Scaled down: Bayesian search gets 60 evaluations, since it takes longer for those than the others for thousands.
"""

import time
from functools import partial

import numpy as np
import optuna
import pandas as pd
from pymoo.indicators.hv import HV

from benchmarks.papers.searches import METHODS, least
from fedtwin.treatment.optimise_schedule import build_request
from fedtwin_twins.contract import Floats
from fedtwin_twins.heat_treatment.optimisation_problem import Goal
from fedtwin_twins.heat_treatment.optimiser import solve
from fedtwin_twins.heat_treatment.schedule_search import ScheduleSearch

ENERGY, STRENGTH = Goal("energy_kwh"), Goal("yield_mpa", most=True)
QUESTIONS = (
    {"mass_kg": 0.5, "yield_mpa": "240.."},
    {"mass_kg": 10, "Mg": 0.27, "yield_mpa": "231..280", "hardness_hv": "102..114"},
    {"mass_kg": 80, "quench": "hot_water", "yield_mpa": "235..", "elongation_pct": "4.5.."},
)
SEEDS, GENERATIONS, BAYESIAN_TRIALS = 3, 46, 60


def rank(search: ScheduleSearch, cube: Floats) -> Floats:
    return search.rank(search.run(cube), ENERGY, 0.0)


def run(method: str, search: ScheduleSearch, seed: int) -> None:
    if method == "fedtwin":
        search.run(search.rng.random((256, 4)))
        search.evolve(lambda results: search.rank(results, ENERGY, 0.0))
    elif method == "random":
        search.run(search.rng.random((50 * GENERATIONS, 4)))
    elif method == "Bayesian":
        study = optuna.create_study(sampler=optuna.samplers.GPSampler(seed=seed))
        for _ in range(BAYESIAN_TRIALS):
            trial = study.ask()
            results = search.run(np.array([[trial.suggest_float(each.name, 0, 1) for each in search.free]]))
            # As in the paper, a penalty: a Gaussian process cannot follow the jump in `rank`.
            study.tell(trial, float(np.log(search.loss(results, ENERGY))[0] + max(-search.slack(results)[0], 0)))
    else:
        least(method, partial(rank, search), 4, GENERATIONS, seed)


def both(search: ScheduleSearch, cube: Floats) -> Floats:
    results = search.run(cube)
    short = np.maximum(-search.slack(results), 0)[:, None]
    return np.column_stack([search.loss(results, goal) for goal in (ENERGY, STRENGTH)]) + (short > 0) * (1e3 + short)


def main() -> None:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    rows, fronts = [], []
    for index, asked in enumerate(build_request("ageing", each) for each in QUESTIONS):
        solve(asked.problem, asked.wanted)
        for seed in range(SEEDS):
            for method in ("fedtwin", *METHODS, "Bayesian", "random"):
                search, start = ScheduleSearch(asked.problem, asked.wanted, seed), time.process_time()
                run(method, search, seed)
                kwh = search.loss(search.evaluated, ENERGY)[search.slack(search.evaluated) >= 0].min(initial=np.inf)
                rows.append((index, method, kwh, len(search.evaluated), time.process_time() - start))
            start = time.process_time()
            found = solve(asked.problem, asked.wanted, goal=ENERGY, trade_off=STRENGTH, margin=0, seed=seed)
            ours = np.array([[it.outputs[ENERGY.name].value, -it.outputs[STRENGTH.name].value] for it in found.front])
            middle, search = time.process_time(), ScheduleSearch(asked.problem, asked.wanted, seed)
            theirs = both(search, least("", partial(both, search), 4, found.evaluations // 50, seed, goals=2)[0])
            volume = HV(ref_point=ours.max(axis=0) + 0.1 * np.ptp(ours, axis=0))
            fronts.append((volume(ours) / volume(theirs), middle - start, time.process_time() - middle))
    table = pd.DataFrame(rows, columns=["question", "method", "kwh", "evaluations", "seconds"])
    table["excess_pct"] = 100 * (table["kwh"] / table.groupby("question")["kwh"].transform("min") - 1)
    shown = {"excess_pct": ["median", "max"], "evaluations": "mean", "seconds": "median"}
    print(table.groupby("method", sort=False).agg(shown).round(2).to_string())
    share, ours_s, theirs_s = np.median(fronts, axis=0)
    print(f"front: {share:.1%} of NSGA-II's hypervolume, in {ours_s:.2f} s against {theirs_s:.2f} s")


if __name__ == "__main__":
    main()
