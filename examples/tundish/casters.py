"""Simulated casters to try the tundish twin on: python examples/tundish/casters.py FOLDER

The truth is not the twin's equation: the ladle cools faster as it drains, and the tundish is a stirred tank.
"""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

import fedtwin

SHOPS = {"small": (8, 70.0, 300.0), "middle": (60, 110.0, 450.0), "large": (150, 160.0, 520.0)}  # heats, t, kW
LIQUIDUS_C = 1515


def casts(heats: int, mass_t: float, loss_kw: float, seed: int, last_start_ms: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    rows: list[tuple[int, str, str, str, str, float]] = []
    tundish_c = 1540.0
    for number in range(heats):
        start_ms = last_start_ms - (heats - 1 - number) * 80 * 60_000
        wait_min, ladle_c, lining = rng.uniform(8, 25), rng.normal(1585, 6), rng.normal(1, 0.1)
        own = [(0.0, "marker", "start", np.nan), (0.0, "setting", "liquidus_c", LIQUIDUS_C)]
        dip = start_ms - round(wait_min * 60_000), "LF1", str(number), "measurement", "temperature_c"
        rows.append((*dip, round(ladle_c + rng.normal(0, 2))))
        k_per_min = 0.6 * lining * (130 / mass_t) ** (1 / 3)
        ladle_c -= 5 + k_per_min * wait_min
        left_t, minute, t_per_h = mass_t, 0, 0
        while left_t > 0:
            if minute % 25 == 0:
                t_per_h = round(mass_t * rng.uniform(0.9, 1.5))
                own.append((minute, "rate", "steel_t", t_per_h))
            if minute % 12 == 11:
                own.append((minute, "measurement", "temperature_c", round(tundish_c + rng.normal(0, 1.5))))
            ladle_c -= k_per_min * (1.2 - 0.4 * left_t / mass_t)
            tundish_c += (t_per_h * (ladle_c - tundish_c) - loss_kw / 0.229) / 60 / (0.1 * mass_t)
            left_t, minute = left_t - t_per_h / 60, minute + 1
        own.append((minute, "marker", "end", np.nan))
        rows += [
            (start_ms + round(at * 60_000), "CC1", str(number), kind, name, value) for at, kind, name, value in own
        ]
    columns = ("time_ms", "unit", "heat", "kind", "name", "value")
    return fedtwin.event_table(**{key: list(each) for key, each in zip(columns, zip(*rows, strict=True), strict=True)})


def write_plants(folder: Path) -> None:
    """Each has a ladle on the caster now."""
    now_ms = round(time.time() * 1000)
    for seed, (name, (heats, mass_t, loss_kw)) in enumerate(SHOPS.items()):
        (plant := folder / name).mkdir(parents=True)
        (plant / "plant.toml").write_text(
            f'name = "{name}"\ntimezone = "UTC"\nsimulated = true\n\n'
            f'[units.CC1]\nprocess = "caster"\nsteel_mass_t = {mass_t}\n'
            f"most_t_per_h = {1.6 * mass_t}\n\n"
            f'[units.LF1]\nprocess = "lf"\nsteel_mass_t = {mass_t}\n'
        )
        events = casts(heats, mass_t, loss_kw, seed, now_ms - 24 * 60_000)
        fedtwin.write_native(events[events["time_ms"] <= now_ms], plant / "events.csv")
        fedtwin.import_(plant, [plant / "events.csv"])


if __name__ == "__main__":
    write_plants(Path(sys.argv[1]))
