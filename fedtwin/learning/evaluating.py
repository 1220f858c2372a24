"""`evaluate`: how a fit does on heats that it did not see, beside the baselines. Nothing is stored."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Final, get_args

import numpy as np
import pandas as pd

from fedtwin.catalogue import load_twin
from fedtwin.config import PlantConfig
from fedtwin.learning.contest import unseen_by
from fedtwin.learning.history import examples_of, require_heats
from fedtwin.learning.predicting import prediction_table
from fedtwin.learning.savings import SAVING_TWIN, Savings, back_test
from fedtwin.model_versions import PRIORS, in_use
from fedtwin.plant import open_plant
from fedtwin.progress import Progress, quiet
from fedtwin_connectors.cells import as_keys
from fedtwin_connectors.names import fold
from fedtwin_connectors.reading import Sieve
from fedtwin_connectors.tables import read_table
from fedtwin_twins.contract import Examples, Floats, Prediction, Quantity, Twin
from fedtwin_twins.errors import InputError
from fedtwin_twins.learning import gate
from fedtwin_twins.learning.evaluation import Score, Split, held_out, scores

FITTED: Final = "fitted here"
_FEWEST_HEATS: Final = 10


@dataclass(frozen=True)
class Evaluation:
    plant: str
    twin: str
    split: Split
    fitted_heats: int
    scored_heats: int
    tolerance: float
    error_unit: str
    quantities: dict[str, Quantity]  # where several are measured, each has its own tolerance and unit
    simulated: bool
    scores: list[Score]
    faults: list[str]  # physically wrong responses of the fit
    remarks: list[str]
    savings: Savings | None  # of a twin that advises on additions
    predictions: pd.DataFrame = field(repr=False)  # of the fit, in the columns of `predict`


def evaluate(
    directory: str | Path,
    twin: str | Twin,
    *,
    split: Split = "time",
    baseline: str | Path | None = None,
    seed: int = 0,
    progress: Progress = quiet,
) -> Evaluation:
    """Fit on four fifths of the heats and score the rest. `baseline` is a table of another model's predictions."""
    chosen = load_twin(twin)
    if split not in get_args(Split):
        raise InputError(f"there is no split {split!r}; choose {' or '.join(get_args(Split))}")
    with open_plant(directory) as plant:
        examples, version = examples_of(plant, chosen, progress), in_use(plant, chosen)
    require_heats(plant, chosen, examples, _FEWEST_HEATS)
    held = held_out(examples, split, seed)
    known, unseen = examples.without(held), examples.of(held)
    others: dict[str, Prediction | Floats] = {PRIORS: chosen.predict(chosen.fit(known.of(held), seed), unseen)}
    remarks = []
    if version.label != PRIORS and np.isin(held, unseen_by(version, examples)).all():
        others[f"in use ({version.label})"] = chosen.predict(version.model, unseen)
    elif version.label != PRIORS:
        remarks.append(f"The model in use, {version.label}, is not scored: it was fitted to some of these heats.")
    theirs = None if baseline is None else _read_baseline(Path(baseline), plant.config, unseen, remarks)

    progress(f"fitting {len(known.groups):,} heats")
    model = gate.try_out(chosen, lambda some: chosen.fit(some, seed), known, gate.folds(known)).finish(known)
    fitted, main = chosen.predict(model, unseen), unseen.take(unseen.main)
    if theirs is not None:
        others["baseline file"] = theirs
        if np.isnan(theirs[unseen.main]).any():
            others[f"{FITTED}, on the file's readings"] = np.where(np.isnan(theirs), np.nan, fitted.value)
    savings = None
    if chosen.name == SAVING_TWIN:
        with open_plant(directory) as plant:
            savings = back_test(plant, chosen, replace(model, consulted=version.model.consulted), main, progress)
    return Evaluation(
        plant=plant.config.name,
        twin=chosen.name,
        split=split,
        fitted_heats=len(known.groups),
        scored_heats=len(held),
        tolerance=chosen.tolerance,
        error_unit=chosen.error_unit,
        quantities=dict(examples.quantities),
        simulated=plant.config.simulated,
        scores=scores(unseen, {FITTED: fitted, **others, **unseen.baselines}, chosen.tolerance),
        faults=chosen.faults(model, main),
        remarks=remarks,
        savings=savings,
        predictions=prediction_table(main, chosen.predict(model, main)),
    )


def _read_baseline(path: Path, config: PlantConfig, examples: Examples, remarks: list[str]) -> Floats:
    """The file's prediction for each main example, or NaN."""
    table = read_table(path, ("heat", "time", "predicted"), config.files, ("unit", "name"))
    sieve = Sieve(table)
    time_ms, predicted = sieve.times(table["time"], config.timezone).ms, sieve.numbers(table["predicted"])
    sieve.reject(~np.isfinite(predicted), "not a number", table["predicted"])
    remarks += [f"Set aside from the baseline: {entry}" for entry in sieve.set_aside]
    given = {"heat": as_keys(table["heat"]).to_pylist(), "time": time_ms}
    wanted = {"heat": examples.heat, "time": examples.time_ms}
    for name in {"unit", "name"} & set(table.columns):
        given[name] = [fold(text or "") for text in table[name].to_pylist()]
        wanted[name] = np.array([fold(text) for text in getattr(examples, name)])
    rows = pd.DataFrame(given).assign(predicted=predicted)[sieve.kept].drop_duplicates(list(given), keep="last")
    found = pd.DataFrame(wanted).merge(rows, how="left", on=list(given))["predicted"].to_numpy(float)
    if np.isnan(found).all():
        aside = "".join(f". Set aside, {entry}" for entry in sieve.set_aside)
        raise InputError(f"no row of {path.name} has the heat and the time of a reading among the scored heats{aside}")
    # The file was made with every earlier reading known, so it cannot stand for the rows that hide some.
    return np.where(examples.main, found, np.nan)
