"""Make the shipped Vickers weights, from rendered images alone.

python -m benchmarks.vickers_weights twins/fedtwin_twins/hardness/vickers/weights.safetensors
"""

import argparse
import time
from pathlib import Path
from typing import Final, NamedTuple

import numpy as np
from safetensors.numpy import save_file

from fedtwin_twins.contract import Arrays
from fedtwin_twins.hardness.vickers import network_training, neural_networks
from fedtwin_twins.hardness.vickers.synthetic_micrographs import TrainingScene
from fedtwin_twins.learning.neural_network import TrainingSchedule

SEED: Final = 6507


class Lesson(NamedTuple):
    network: str
    steps: int
    peak_rate: float
    parts: int  # each has new scenes
    fading: bool  # tips that fade out come last, once the plain ones are learnt


PLAN: Final = (
    Lesson(neural_networks.FINDER, 6000, 3e-3, 4, False),
    Lesson(neural_networks.OUTLINER, 6000, 5e-3, 4, False),
    Lesson(neural_networks.OUTLINER, 3000, 2e-3, 2, True),
)


def taught(weights: Arrays, index: int, share: float = 1.0) -> Arrays:
    """The weights after one lesson of the plan."""
    network, all_steps, rate, parts, fading = PLAN[index]
    steps = max(1, round(all_steps * share / parts))
    misleading: list[TrainingScene] = []
    for part in range(parts):
        seed = SEED + 10 * index + part
        losses: list[float] = []
        rng = np.random.default_rng([seed, 1])
        scenes = network_training.synthetic_scenes(network, 2 * steps, rng, fading)
        if network == neural_networks.OUTLINER:
            misleading = (network_training.misleading_scenes(weights, steps // 2, rng) + misleading)[: len(scenes) // 3]
            scenes += misleading
        schedule = TrainingSchedule(steps, rate, 0.0, part / parts, (part + 1) / parts)
        weights = weights | network_training.train(network, weights, scenes, schedule, seed, on_step=losses.append)
        print(f"{network}{part}: loss {np.mean(losses[-200:]):.3f}, {time.process_time():.0f} s", flush=True)
    return weights


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("--share", type=float, default=1.0, help="of the full training, for a trial")
    arguments = parser.parse_args()
    weights = neural_networks.initial_weights(neural_networks.FINDER, SEED) | neural_networks.initial_weights(
        neural_networks.OUTLINER, SEED
    )
    for index in range(len(PLAN)):
        weights = taught(weights, index, arguments.share)
        save_file(weights, arguments.output)


if __name__ == "__main__":
    main()
