"""Three SIMULATED arc furnaces learn together: python -m benchmarks.eaf_federation [SEEDS]

The simulator's equations are not the twin's. This shows the algebra of federating, and nothing of real accuracy.
"""

import random
import sys
import tomllib
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Final

import numpy as np
import pandas as pd

import fedtwin
from fedtwin.config import PlantConfig
from fedtwin.model_versions import in_use
from fedtwin.simulator import SHOPS, Furnace, Order, Shop, dip_and_trim, fixed_kwh, melt, plant_toml
from fedtwin_federation.aggregation import aggregate
from fedtwin_twins.contract import Examples, Floats, Model, Round, Strategy
from fedtwin_twins.eaf import fitting
from fedtwin_twins.eaf.parameters import PARAMETERS, SHARED
from fedtwin_twins.eaf.twin import TWIN
from fedtwin_twins.events import HOUR_MS, concat_events
from fedtwin_twins.heats import gather_heats
from fedtwin_twins.learning import least_squares
from fedtwin_twins.learning.least_squares import Problem
from fedtwin_ui.cli.printing import table

HEATS: Final = {"small": 15, "good": 300, "large": 900}  # the last has a noisy probe, and runs every heat alike
LATER_HEATS: Final = 300
START_MS: Final = 1_750_000_000_000
STRATEGIES: Final[tuple[Strategy, ...]] = ("information", "fedavg")


def varied(furnace: Furnace) -> Order:
    """Each heat has its own moments for the second basket and the burners, and its own amount of oxygen."""
    chance, order, size_t = random.Random(furnace.heat), dip_and_trim(furnace), furnace.shop.steel_mass_t
    return order._replace(
        basket_kwh=order.basket_kwh + chance.uniform(-30, 30) * size_t,
        burners_kwh=order.burners_kwh + chance.uniform(-80, 40) * size_t,
        oxygen_nm3=order.oxygen_nm3 if order.tap_kwh > chance.uniform(-60, 40) * size_t else 0.0,
    )


def heats(shop: Shop, numbers: range, seed: int) -> pd.DataFrame:
    practice = fixed_kwh if shop.name == "large" else varied
    furnaces = (Furnace(shop, f"{seed}-{number}", START_MS + 2 * number * HOUR_MS, seed) for number in numbers)
    return concat_events([melt(furnace, practice).events for furnace in furnaces])


def plant_of(shop: Shop) -> PlantConfig:
    return PlantConfig.model_validate(tomllib.loads(plant_toml(shop, eaf=True)))


def prepare(shop: Shop, events: pd.DataFrame) -> Examples:
    return TWIN.prepare(gather_heats(events, [shop.eaf.unit], TWIN.longest_gap_ms), plant_of(shop))


def pooled_fit(plants: Sequence[Examples]) -> Floats:
    """The shared values of one fit to all readings, in which each plant has its own local parameters and noise."""
    problems, local = [fitting.problem(examples) for examples in plants], PARAMETERS[len(SHARED) :]

    def own(values: Floats, plant: int) -> Floats:
        return np.concatenate([values[: len(SHARED)], np.split(values[len(SHARED) :], len(plants))[plant]])

    def jacobian(values: Floats) -> Floats:
        blocks = [least_squares.jacobian(problem, own(values, plant)) for plant, problem in enumerate(problems)]
        locals_ = [[b[:, len(SHARED) :] * (i == j) for j in range(len(blocks))] for i, b in enumerate(blocks)]
        return np.block([[block[:, : len(SHARED)], *row] for block, row in zip(blocks, locals_, strict=True)])

    pooled = Problem(
        SHARED + local * len(plants),
        np.concatenate([problem.measured for problem in problems]),
        lambda values: np.concatenate([p.equation(own(values, plant)) for plant, p in enumerate(problems)]),
        np.concatenate([p.noise_floor * least_squares.fit(p).noise_factor for p in problems]),
        jacobian,
        noise_known=True,
    )
    return np.asarray(least_squares.fit(pooled).values[: len(SHARED)])


def rounds(plants: Sequence[Examples], strategy: Strategy) -> list[Floats]:
    """The shared values after each round."""
    (stage,), shared, found = TWIN.stages, TWIN.start(0), []
    for number in range(stage.rounds):
        asked = Round(stage, number, strategy, 0)
        shared = aggregate(shared, [TWIN.update(shared, examples, asked) for examples in plants], asked)
        found.append(shared[stage.name])
    return found


def errors(model: Model, later: Examples) -> dict[str, float]:
    miss = np.abs(TWIN.predict(model, later).value - later.measured)
    dips = later.name == "temperature_c"
    rows = {"first dip, K": dips & later.views["first dip"], "every dip, K": dips}
    return {name: miss[some].mean() for name, some in (rows | {"oxygen, ppm": later.name == "oxygen_ppm"}).items()}


def through_the_gate(past: Sequence[pd.DataFrame], strategy: Strategy) -> list[Model]:
    """What each plant has in use after `fit` and then `federate`."""
    with TemporaryDirectory() as scratch:
        folders = [Path(scratch) / shop.name for shop in SHOPS]
        for folder, shop, events in zip(folders, SHOPS, past, strict=True):
            folder.mkdir()
            (folder / "plant.toml").write_text(plant_toml(shop, eaf=True))
            fedtwin.write_native(events, folder / "events.csv")
            fedtwin.import_(folder, [folder / "events.csv"])
            fedtwin.fit(folder, TWIN)
        if left_out := [each for each in fedtwin.federate(TWIN, folders, strategy=strategy).plants if each.dropped]:
            print(f"Left out of a round: {left_out}")
        models = []
        for folder in folders:
            with fedtwin.open_plant(folder) as plant:
                models.append(in_use(plant, TWIN).model)
        return models


def one_seed(seed: int) -> tuple[list[dict[str, object]], dict[str, list[float]]]:
    past = [heats(shop, range(HEATS[shop.name]), seed) for shop in SHOPS]
    plants = [prepare(shop, events) for shop, events in zip(SHOPS, past, strict=True)]
    later = [prepare(shop, heats(shop, range(1000, 1000 + LATER_HEATS), seed)) for shop in SHOPS]
    pooled, paths = pooled_fit(plants), {strategy: rounds(plants, strategy) for strategy in STRATEGIES}
    ways = {"alone": [TWIN.fit(examples, 0) for examples in plants]}
    for way, shared in [("pooled", pooled), *((strategy, path[-1]) for strategy, path in paths.items())]:
        ways[way] = [fitting.fit(examples, shared) for examples in plants]
    ways |= {f"{strategy}, through the gate": through_the_gate(past, strategy) for strategy in STRATEGIES}
    scored: list[dict[str, object]] = [
        {"way": way, "plant": f"{HEATS[shop.name]} heats", **errors(model, unseen)}
        for way, models in ways.items()
        for shop, model, unseen in zip(SHOPS, models, later, strict=True)
    ]
    return scored, {name: [np.abs(shared / pooled - 1).max() for shared in path] for name, path in paths.items()}


def main(seeds: int) -> None:
    runs = [one_seed(seed) for seed in range(seeds)]
    print("Simulated. The largest difference of a shared parameter from the pooled fit, in % (target: 0.1):")
    rows = [[name, seed, *gaps[name]] for name in STRATEGIES for seed, (_, gaps) in enumerate(runs)]
    header = ["strategy", "seed", *(f"round {number + 1}" for number in range(TWIN.stages[0].rounds))]
    table(header, [[*row[:2], *(f"{100 * gap:.3f}" for gap in np.array(row[2:]))] for row in rows])
    means = pd.DataFrame([row for scored, _ in runs for row in scored]).groupby(["plant", "way"], sort=False).mean()
    print(f"Simulated. MAE on {LATER_HEATS} later heats of each plant, mean of {seeds} seeds:")
    table(["plant", "way", *means], means.reset_index().sort_values("plant", kind="stable").to_numpy().tolist())


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1)
