"""Compiles the arc furnace's twin into Numba's cache: python -m fedtwin.warming

The first time, that takes half a minute, during which no other twin of the same process could start.
"""

import subprocess
import sys
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager

from fedtwin.catalogue import load_twin
from fedtwin.config import PlantConfig
from fedtwin.simulator import SHOPS, Furnace, plant_toml
from twins.heats import gather_heats


@contextmanager
def warming() -> Iterator["subprocess.Popen[bytes]"]:
    """On another core. If it fails, the twin compiles where it is first used."""
    with subprocess.Popen([sys.executable, "-Pm", __name__], stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


def _advise_once() -> None:
    twin, furnace = load_twin("eaf"), Furnace(SHOPS[0], "1", 0, 0)
    plant = PlantConfig.model_validate(tomllib.loads(plant_toml(furnace.shop, eaf=True)))
    furnace.charge(40, 1000, 500)
    heat, nothing = (gather_heats(furnace.events, units, twin.longest_gap_ms) for units in ([furnace.unit], []))
    twin.follow(twin.fit(twin.prepare(nothing, plant), 0), heat, plant, furnace.now_ms)


if __name__ == "__main__":
    _advise_once()
