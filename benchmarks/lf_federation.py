"""Three plants dealt from the real heats, scored on later heats that no fit and no gate saw.

python -m benchmarks.lf_federation DATA [SEEDS]
"""

import shutil
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from rich.progress import track

import fedtwin
from benchmarks.real_heats import prepare, real_plant
from examples.deal_heats import deal, earlier_and_later, make_plant, with_bad_probe, with_weak_arc
from fedtwin.model_versions import version_in_use
from fedtwin_twins.contract import Strategy
from fedtwin_twins.events import concat_events
from fedtwin_twins.lf.temperature.twin import TWIN
from fedtwin_ui.cli.printing import table

STRATEGIES: tuple[Strategy, ...] = ("information", "fedavg")
POOLED = "small and good pooled"
OWN_PROBE = "dirty, by its own probe"


def mae_k(folder: Path, events: pd.DataFrame) -> float:
    with fedtwin.open_plant(folder) as plant:
        examples, model = prepare(events, plant.config), version_in_use(plant, TWIN).model
    return float(np.abs(TWIN.predict(model, examples).value - examples.measured)[examples.main].mean())


def one_seed(source: Path, seed: int) -> list[tuple[str, str, float]]:
    torch.set_num_threads(1)
    earlier, later = earlier_and_later(source)
    dealt, root = deal(earlier, seed), source.parent / str(seed)
    # The dirty plant keeps its weak arc. It is scored against the clean dips, and also against dips like its own.
    noisy = with_bad_probe(with_weak_arc(later), np.random.default_rng([seed, 1]))
    tests = {"small": later, "good": later, "dirty": with_weak_arc(later), OWN_PROBE: noisy}
    for name, events in dealt.items():
        make_plant(root / "new" / name, events, source)

    def scored(way: str, folder: Path) -> list[tuple[str, str, float]]:
        return [(way, name, mae_k(folder / name.split(",")[0], events)) for name, events in tests.items()]

    shutil.copytree(root / "new", root / "alone")
    for name in dealt:
        fedtwin.fit(root / "alone" / name, TWIN, seed=seed)
    pooled = make_plant(root / "pooled", concat_events([dealt["small"], dealt["good"]]), source)
    fedtwin.fit(pooled, TWIN, seed=seed)
    found = [*scored("alone", root / "alone"), *((POOLED, name, mae_k(pooled, later)) for name in ("small", "good"))]
    for strategy in STRATEGIES:
        folder = shutil.copytree(root / "alone", root / strategy)
        report = fedtwin.federate(TWIN, [folder / name for name in dealt], strategy=strategy, seed=seed)
        found += scored(strategy, folder)
        for outcome in report.plants:
            fedtwin.models(folder / outcome.plant, promote=outcome.version)
        found += scored(f"{strategy}, no gate", folder)
        found += [(f"{strategy}, share adopted", outcome.plant, outcome.adopted) for outcome in report.plants]
    return found + [("last dip", name, _last_dip_k(source, events)) for name, events in tests.items()]


def _last_dip_k(source: Path, events: pd.DataFrame) -> float:
    with fedtwin.open_plant(source) as plant:
        examples = prepare(events, plant.config)
    return float(np.abs(examples.baselines["last dip"] - examples.measured)[examples.main].mean())


def main(data: Path, seeds: int) -> None:
    with real_plant(data) as source, ProcessPoolExecutor(2, get_context("spawn")) as pool:
        runs = list(track(pool.map(partial(one_seed, source), range(seeds)), "seeds", seeds))
    found = pd.DataFrame([row for run in runs for row in run], columns=["way", "plant", "value"])
    means = found.astype({"value": float}).pivot_table("value", "way", "plant", sort=False)
    print(f"Next dip, MAE in K on the later heats, mean of {seeds} seeds:")
    table(["", *means], [[way, *(None if pd.isna(x) else f"{x:.3f}" for x in row)] for way, row in means.iterrows()])
    change = means.loc["information"] / means.loc["alone"] - 1
    print(
        "Against alone (target: none over +1 %):", ", ".join(f"{name} {share:+.1%}" for name, share in change.items())
    )
    gaps = (means["small"][way] / means["small"][POOLED] - 1 for way in ("information", "information, no gate"))
    print("The small plant against the pooled fit (target: +3 %): {:+.1%}, and {:+.1%} with no gate".format(*gaps))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 10)
