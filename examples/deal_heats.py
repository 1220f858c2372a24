"""Deal one plant's real heats to three, like those of Kannisto et al. (La Metallurgia Italiana, 1/2026).

    python examples/deal_heats.py examples/lf-temperature plants

makes the plants `small`, `good` and `dirty` from the first 80 % of the heats, and writes the rest to `later.csv`.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import fedtwin

SMALL_HEATS, GOOD_HEATS = 40, 500  # the dirty plant gets the rest
DIRTY_EFFICIENCY, DIRTY_NOISE_K, DIRTY_LOW_SHARE, DIRTY_LOW_K = 0.8, 8.0, 0.08, 40.0


def earlier_and_later(source: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The events of the first 80 % of the heats that have two dips or more, and those of the rest."""
    complete = fedtwin.predict(source, "lf-temperature").sort_values("time")["heat"].unique()
    if len(complete) < 2 * (SMALL_HEATS + GOOD_HEATS):
        raise fedtwin.InputError(f"{source} has only {len(complete)} complete heats: run `fedtwin import -p {source}`")
    with fedtwin.open_plant(source) as plant:
        events = plant.store.events()
    first = int(0.8 * len(complete))
    return events[events["heat"].isin(complete[:first])], events[events["heat"].isin(complete[first:])]


def deal(events: pd.DataFrame, seed: int) -> dict[str, pd.DataFrame]:
    rng = np.random.default_rng(seed)
    heats = np.split(rng.permutation(sorted(set(events["heat"]))), [SMALL_HEATS, SMALL_HEATS + GOOD_HEATS])
    small, good, dirty = (events[events["heat"].isin(some)] for some in heats)
    return {"small": small, "good": good, "dirty": with_bad_probe(with_weak_arc(dirty), rng)}


def with_weak_arc(events: pd.DataFrame) -> pd.DataFrame:
    return events.assign(value=events["value"] / np.where(events["name"] == "electricity_kwh", DIRTY_EFFICIENCY, 1))


def with_bad_probe(events: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    errors_k = rng.normal(0, DIRTY_NOISE_K, len(events)) - DIRTY_LOW_K * (rng.random(len(events)) < DIRTY_LOW_SHARE)
    return events.assign(value=events["value"] + errors_k.round() * (events["name"] == "temperature_c"))


def make_plant(folder: Path, events: pd.DataFrame, source: Path) -> Path:
    """A plant like `source`, with these heats."""
    with fedtwin.open_plant(source) as plant:
        config = plant.config
    lines = [f'name = "{folder.name}"', f'timezone = "{config.timezone}"']
    for table in ("units", "materials"):
        for name, entry in getattr(config, table).items():
            keys = entry.model_dump(by_alias=True, exclude_defaults=True, exclude={"analysis_pct"})
            lines += [f"\n[{table}.{name!r}]", *(f"{key} = {value!r}" for key, value in keys.items())]
    fedtwin.init(folder).write_text("\n".join(lines) + "\n")
    fedtwin.write_native(events, folder / "heats.csv")
    fedtwin.import_(folder, [folder / "heats.csv"])
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source", type=Path, help="a plant that has imported its heats")
    parser.add_argument("folder", type=Path, help="where the three plants go")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    earlier, later = earlier_and_later(given.source)
    for name, events in deal(earlier, given.seed).items():
        print(f"{make_plant(given.folder / name, events, given.source)}: {events['heat'].nunique():,} heats")
    fedtwin.write_native(later, given.folder / "later.csv")
    print(f"{given.folder / 'later.csv'}: {later['heat'].nunique():,} heats that none of them has seen")


if __name__ == "__main__":
    try:
        main()
    except fedtwin.InputError as error:
        sys.exit(str(error))
