"""Simulated arc furnaces that learn together, and the fit to their pooled data that they should reach."""

import random
import tomllib
from collections.abc import Sequence
from typing import Final

import numpy as np
import pandas as pd

from fedtwin.plant_config import PlantConfig
from fedtwin.simulator import Furnace, Order, Shop, dip_and_trim, fixed_kwh, melt, plant_toml
from fedtwin_federation.aggregation import aggregate
from fedtwin_twins.contract import Examples, Floats, Round, Strategy
from fedtwin_twins.eaf import fitting
from fedtwin_twins.eaf.parameters import PARAMETERS, SHARED
from fedtwin_twins.eaf.twin import TWIN
from fedtwin_twins.events import HOUR_MS, concat_events
from fedtwin_twins.heats import gather_heats
from fedtwin_twins.learning import least_squares
from fedtwin_twins.learning.least_squares import LeastSquaresProblem

START_MS: Final = 1_750_000_000_000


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

    pooled = LeastSquaresProblem(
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
