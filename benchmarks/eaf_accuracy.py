"""`eaf` on two public data sets, beside simple rules and fitted peers: python -m benchmarks.eaf_accuracy DATA"""

import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Final

import lightgbm
import numpy as np
import pandas as pd
from sklearn.linear_model import HuberRegressor, RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fedtwin
from fedtwin.installed_twins import load_twin
from fedtwin.learning.training_examples import load_examples
from fedtwin.model_versions import version_in_use
from fedtwin_twins.events import MINUTE_MS
from fedtwin_ui.cli.printing import table

FITTED_SHARE: Final = 0.8
# The benchmark chooses the readings, so that no predictor can gain by leaving the hard ones out.
PLAUSIBLE: Final = {
    "temperature_c": (1480, 1750),
    "oxygen_ppm": (1, np.inf),
    "electricity_kwh": (1000, 30_000),
    "steel_mass_t": (30, 80),
}
PROBES: Final = ["temperature_c", "oxygen_ppm"]
RECENT_HEATS: Final = 20


def new_plant(folder: Path, example: str, files: Sequence[Path] = ()) -> Path:
    folder.mkdir()
    shutil.copy(Path(__file__).parents[1] / "examples" / example / "plant.toml", folder)
    fedtwin.import_(folder, files)
    return folder


def events_of(folder: Path) -> pd.DataFrame:
    """The plant's events, with `later` for those of the newest fifth of the heats."""
    with fedtwin.open_plant(folder) as plant:
        events = plant.store.events()
    heats = events.sort_values("time_ms", kind="stable")["heat"].unique()
    return events.assign(later=events["heat"].isin(heats[int(FITTED_SHARE * len(heats)) :]))


def twin_predictions(folder: Path, events: pd.DataFrame) -> pd.DataFrame:
    """Of every heat, by a twin that was fitted in a plant with only the earlier ones."""
    twin, native = load_twin("eaf"), folder / "earlier.csv"
    fedtwin.write_native(events[~events["later"]], native)
    report = fedtwin.fit(earlier := new_plant(folder / "earlier", folder.name, [native]), twin)
    print(f"{folder.name}: {report.in_use} is in use, from {report.heats:,} heats ({report.reason}).")
    with fedtwin.open_plant(earlier) as fitted, fedtwin.open_plant(folder) as plant:
        examples = load_examples(plant, twin)
        found = twin.predict(version_in_use(fitted, twin).model, examples)
    rows = pd.DataFrame(
        {"heat": examples.heat, "time_ms": examples.time_ms, "name": examples.name}
        | {"fedtwin": found.value, "low": found.low, "high": found.high}
    )
    # Readings of one minute have the same earlier events, and so the same prediction.
    return rows[examples.main | examples.views["energy of the heat"]].drop_duplicates(["heat", "time_ms", "name"])


def plausible(events: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    kept = [events[(events["name"] == name) & events["value"].between(*PLAUSIBLE[name])] for name in names]
    return pd.concat(kept).astype({"heat": "str", "name": "str"})


def dip_history(dips: pd.DataFrame) -> pd.DataFrame:
    """For each minute in which a heat has a dip, what was known before that minute."""
    minutes = dips.pivot_table("value", ["heat", "time_ms"], "name")
    heat, at_min = minutes.index.get_level_values("heat"), minutes.index.to_frame()["time_ms"] / MINUTE_MS
    known = {
        "dips so far": at_min.groupby(heat).cumcount(),
        "min since the first": at_min - at_min.groupby(heat).transform("min"),
    }
    for name in PROBES:
        read = minutes[name].dropna()
        for back in range(3):
            past = pd.DataFrame({"value": read, "at_min": at_min[read.index]}).groupby("heat").shift(back)
            past = past.reindex(minutes.index).groupby(heat).shift().groupby(heat).ffill()
            known[f"{name} {back + 1} back"] = past["value"]
            known[f"min since {name} {back + 1} back"] = at_min - past["at_min"]
        known[f"{name} change"] = known[f"{name} 1 back"] - known[f"{name} 2 back"]
        firsts = read.reset_index("time_ms").groupby("heat").first().sort_values("time_ms", kind="stable")[name]
        median = firsts.shift().rolling(RECENT_HEATS, min_periods=1).median()
        known[f"{name} median"] = pd.Series(median.reindex(heat).to_numpy(), minutes.index)
    return pd.DataFrame(known)


def score_dips(events: pd.DataFrame, twin: pd.DataFrame) -> None:
    dips = plausible(events, PROBES)
    history = dip_history(dips)
    dips = dips.join(history, on=["heat", "time_ms"]).merge(twin, "left", ["heat", "time_ms", "name"])
    found = []
    for name in PROBES:
        rows = dips[dips["name"] == name]
        first = rows[f"{name} 1 back"].isna()
        for view, some, rule, column in [
            ("later readings", rows[~first], "last reading", f"{name} 1 back"),
            ("first dip", rows[first].dropna(subset=f"{name} median"), "rolling median", f"{name} median"),
        ]:
            known, unseen = some[~some["later"]], some[some["later"]]
            peer = lightgbm.LGBMRegressor(objective="l1", n_estimators=400, learning_rate=0.04, n_jobs=1, verbose=-1)
            peer.fit(known[history.columns].to_numpy(), known["value"] - known[column])
            boosted = unseen[column] + np.asarray(peer.booster_.predict(unseen[history.columns].to_numpy()))
            found += scored(f"{name}, {view}", unseen, pd.DataFrame({"LightGBM": boosted, rule: unseen[column]}))
    show(found)
    print("Targets, later readings: 15 K; 130 ppm; 87 to 93 % in the interval.\n")


def heat_totals(folder: Path, events: pd.DataFrame) -> pd.DataFrame:
    """A row for each heat with a plausible energy, tap temperature and mass. Materials are summed by class, in kg."""
    with fedtwin.open_plant(folder) as plant:
        classes = {name: material.material_class for name, material in plant.config.materials.items()}
    needed = ["electricity_kwh", "temperature_c", "steel_mass_t"]
    others = events[events["kind"].isin(["addition", "input", "setting"]) & ~events["name"].isin([*needed, "grade"])]
    rows = pd.concat([plausible(events, needed), others.astype({"heat": "str", "name": "str"})])
    totals = rows.assign(name=rows["name"].replace(classes)).pivot_table("value", "heat", "name", "sum")
    by_heat = rows.groupby("heat")
    totals["duration_min"] = (by_heat["end_ms"].max() - by_heat["time_ms"].min()) / MINUTE_MS
    return totals.dropna(subset=needed).fillna(0).join(by_heat["later"].any())


def koehle_terms(totals: pd.DataFrame) -> pd.DataFrame:
    """The terms of Köhle's formula of 2002 for kWh/t, without those for gas, shredded scrap and post-combustion."""
    amounts = totals.assign(
        charge=totals["scrap"] + totals["dri"] + totals["hot_metal"], formers=totals["lime"] + totals["flux"]
    )
    per_t = amounts[["charge", "dri", "hot_metal", "formers", "oxygen_nm3"]].div(totals["steel_mass_t"], axis=0)
    return per_t.join(totals[["temperature_c", "duration_min"]])


def score_energy(totals: pd.DataFrame, twin: pd.DataFrame) -> None:
    kwh, mass_t, earlier = totals["electricity_kwh"], totals["steel_mass_t"], ~totals["later"]
    terms, inputs = koehle_terms(totals), totals.drop(columns=["electricity_kwh", "later"])
    koehle = make_pipeline(StandardScaler(), HuberRegressor()).fit(terms[earlier], (kwh / mass_t)[earlier])
    ridge = make_pipeline(StandardScaler(), RidgeCV(np.logspace(-2, 4, 13))).fit(inputs[earlier], kwh[earlier])
    peers = pd.DataFrame(
        {"ridge": ridge.predict(inputs), "Köhle refitted": koehle.predict(terms) * mass_t, "mean": kwh[earlier].mean()}
    )
    needs = twin[twin["name"] == "electricity_kwh"].set_index("heat")
    show(scored("electricity_kwh of the heat", totals[~earlier].assign(value=kwh).join(needs), peers[~earlier]))


def scored(view: str, unseen: pd.DataFrame, peers: pd.DataFrame) -> list[list[object]]:
    """The twin and its peers on the same readings."""
    if left_out := unseen["fedtwin"].isna().sum():
        print(f"{view}: the twin predicts all but {left_out} of {len(unseen):,}, and no predictor is scored on those.")
    rows = unseen.dropna(subset="fedtwin")
    errors = rows[["fedtwin"]].join(peers).sub(rows["value"], axis=0)
    inside = f"{rows['value'].between(rows['low'], rows['high']).mean():.1%}"
    return [
        [view, len(rows), name, error.abs().mean(), error.mean(), inside if name == "fedtwin" else None]
        for name, error in errors.items()
    ]


def show(rows: list[list[object]]) -> None:
    table(["readings", "count", "predictor", "MAE", "bias", "in the 90 % interval"], rows)


def main(data: Path) -> None:
    os.environ["FEDTWIN_DATA"] = str(data.resolve())
    with TemporaryDirectory() as scratch:
        events = events_of(folder := new_plant(Path(scratch) / "eaf-arc-furnace", "eaf-arc-furnace"))
        score_dips(events, twin_predictions(folder, events))
        events = events_of(folder := new_plant(Path(scratch) / "eaf-hotmetal-dri", "eaf-hotmetal-dri"))
        score_energy(heat_totals(folder, events), twin_predictions(folder, events))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
