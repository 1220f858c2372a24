"""What does judging in shadow win for small plants? python -m benchmarks.lf_shadow DATA [SEEDS]

Three plants are dealt 100 of the real ladle heats each. They federate at 20 heats and again at 60. At 100 heats each
refits the kind of model that it then has in use, and is scored on later heats that no fit and no gate saw.
"""

import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Final
from unittest.mock import patch

import numpy as np
import pandas as pd

import fedtwin
from benchmarks.ladle_plants import dip_mae, empty_plant
from benchmarks.real_heats import prepare, real_plant
from examples.deal_heats import earlier_and_later
from fedtwin.learning.federated_gate import judge_model_in_shadow, withheld_heats
from fedtwin.model_versions import version_in_use
from fedtwin.plant import Plant
from fedtwin.plant_config import PlantConfig
from fedtwin.sharing import participant
from fedtwin.sharing.local_federation import hold_rounds
from fedtwin_federation.run_checkpoints import new_run
from fedtwin_twins.contract import Examples, Model
from fedtwin_twins.lf.temperature.twin import TWIN
from fedtwin_ui.cli.printing import table

PLANTS, HEATS_AT_RUNS, HEATS = 3, (20, 60), 100
WAYS: Final = ("always withholding", "in shadow")


def member(plant: Plant, examples: Examples, heats: int) -> participant.PlantParticipant:
    return participant.PlantParticipant(plant, "", lambda _: TWIN, lambda *_: examples.of(examples.groups[:heats]))


def final_model(plant: Plant, examples: Examples, seed: int) -> Model:
    times_ms = examples.time_ms[np.unique(examples.group, return_index=True)[1]]
    judge_model_in_shadow(plant, TWIN, times_ms, lambda: examples, unattended=True)
    shared = version_in_use(plant, TWIN).shared
    return TWIN.adapt(shared, examples, seed) if shared else TWIN.fit(examples, seed)


def after_two_runs(histories: list[Examples], config: PlantConfig, way: str, seed: int) -> list[Model]:
    with ExitStack() as stack:
        if way == "always withholding":
            stack.enter_context(
                patch.object(participant, "offered_heats", lambda _, __, own: own.without(withheld_heats(own)).groups)
            )
        plants = [(stack.enter_context(empty_plant(config)), examples) for examples in histories]
        for heats in HEATS_AT_RUNS:
            hold_rounds(TWIN, new_run(TWIN, "information", seed), [member(*each, heats) for each in plants])
        return [final_model(*each, seed) for each in plants]


def main(data: Path, seeds: int) -> None:
    with real_plant(data) as source, fedtwin.open_plant(source) as plant:
        (earlier, later), config = earlier_and_later(source), plant.config
    scored, runs = prepare(later, config), []
    for seed in range(seeds):
        dealt = np.random.default_rng(seed).choice(sorted(set(earlier["heat"])), (PLANTS, HEATS), replace=False)
        histories = [prepare(earlier[earlier["heat"].isin(heats)], config) for heats in dealt]
        models = {"alone": [TWIN.fit(examples, seed) for examples in histories]}
        models |= {way: after_two_runs(histories, config, way, seed) for way in WAYS}
        models["pooled"] = [TWIN.fit(prepare(earlier[earlier["heat"].isin(dealt.ravel())], config), seed)] * PLANTS
        runs.append(
            pd.DataFrame({way: [dip_mae(TWIN, each, scored) for each in found] for way, found in models.items()})
        )
    errors = pd.concat(runs)
    means, worst_harm = errors.mean(), errors.div(errors["alone"], axis=0).max() - 1
    kept = (means["alone"] - means) / (means["alone"] - means["pooled"])
    print(f"Next dip on the later heats, {PLANTS} plants in each of {seeds} seeds:")
    rows = [[way, f"{means[way]:.3f}", f"{kept[way]:.0%}", f"{worst_harm[way]:+.1%}"] for way in errors.columns]
    table(["", "MAE, K", "of pooling's gain", "worst plant against alone"], rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 10)
