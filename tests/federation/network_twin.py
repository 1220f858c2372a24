"""The toy twin with one round of least squares and one of a "network", whose weights are the plant's count of heats."""

from dataclasses import replace

import numpy as np

from examples.cooling_twin import CoolingTwin
from fedtwin_twins.contract import Stage, Update


class NetworkTwin(CoolingTwin):
    @property
    def stages(self):
        return replace(super().stages[0], rounds=1), Stage("network", 1)

    def start(self, seed):
        return super().start(seed) | {"network.weight": np.zeros((2, 2), np.float32)}

    def update(self, shared, examples, asked):
        if asked.stage.parameters:
            return super().update(shared, examples, asked)
        heats = len(examples.groups)
        return Update({"network.weight": np.full((2, 2), heats, np.float32)}, heats, np.array(1.0))


TWIN = NetworkTwin()
