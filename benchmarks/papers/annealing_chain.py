"""The grain-size link of Bazri and others (La Metallurgia Italiana 1/2026), on its ten specimens, beside our law.

The paper gives neither times nor images, so its other links cannot be rebuilt. Its SVR is tuned by Bayesian search,
here with 30 trials.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import optuna
import pandas as pd
from sklearn.metrics import r2_score, root_mean_squared_error
from sklearn.model_selection import cross_val_score
from sklearn.svm import SVR

from fedtwin_twins.contract import Floats
from fedtwin_twins.heat_treatment.annealing.jmak import mean_grain_um
from fedtwin_twins.heat_treatment.recrystallisation import TWIN
from fedtwin_twins.learning import least_squares

START_UM = 58.24


def svr(inputs: Floats, grain_um: Floats, asked: Floats) -> Floats:
    def error(trial: Any) -> float:
        model = SVR(
            C=trial.suggest_float("C", 1, 1e3, log=True), gamma=trial.suggest_float("gamma", 0.1, 100, log=True)
        )
        folds = [(np.arange(len(inputs)) % 4 != k, np.arange(len(inputs)) % 4 == k) for k in range(4)]
        return -float(cross_val_score(model, inputs, grain_um, cv=folds, scoring="neg_mean_squared_error").mean())

    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0))
    study.optimize(error, n_trials=30)
    return np.asarray(SVR(**study.best_params).fit(inputs, grain_um).predict(asked))


def law(inputs: Floats, grain_um: Floats, asked: Floats) -> Floats:
    """Two parameters, from the twin's priors, and the measured fraction. Without times there is no growth to fit."""

    def equation(values: Floats, at: Floats = inputs) -> Floats:
        return mean_grain_um(at[:, 0], np.array(START_UM), np.exp(values[0]), values[1])

    parameters = tuple(each for each in TWIN.parameters if each.name in ("log_new_grain_um", "nucleation"))
    return equation(
        least_squares.fit(least_squares.LeastSquaresProblem(parameters, grain_um, equation, 2.0)).values, asked
    )


def mean(inputs: Floats, grain_um: Floats, asked: Floats) -> Floats:
    return np.full(len(asked), grain_um.mean())


def main(data: Path) -> None:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    table = pd.read_csv(data / "recrystallisation-ebsd" / "specimens.csv")
    heat = (table["homologous_temp_inferred"].fillna(0.62) - 0.62) / 0.3
    inputs, grain_um = np.column_stack([table["recrystallised_pct"] / 100, heat]), table["grain_size_um"].to_numpy()
    for model in (svr, law, mean):
        unseen = np.concatenate(
            [model(inputs[~held], grain_um[~held], inputs[held]) for held in np.eye(10, dtype=bool)]
        )
        fit, error = r2_score(grain_um, model(inputs, grain_um, inputs)), root_mean_squared_error(grain_um, unseen)
        print(f"{model.__name__}: R² {fit:.2f} fitted; unseen R² {r2_score(grain_um, unseen):.2f}, RMSE {error:.1f} µm")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
