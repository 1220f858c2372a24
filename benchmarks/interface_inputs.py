"""What `benchmarks.interfaces` works on: SIMULATED plants, their exports and micrographs."""

import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Final

import cv2
import numpy as np
import pandas as pd

import fedtwin
from fedtwin.access.audit_log import log_action
from fedtwin.clock import utc_text, wall_ms
from fedtwin.simulator import SHOPS, future_heats, plant_history, plant_toml
from fedtwin_twins.events import HOUR_MS, MINUTE_MS, concat_events
from tests.support.vickers_styles import STYLES, example

SHOP: Final = replace(SHOPS[1], alloying=True, history_heats=100)
LADLE, FURNACE = SHOP.unit, SHOP.eaf.unit
_PERIOD_MS: Final = SHOP.history_heats * 80 * MINUTE_MS
_EXPORTS: Final = {"dips": "measurement", "doses": "addition", "arcing": "input"}
_SOURCE: Final = """
[sources.{0}]
file = "../{0}.csv"
unit = "{2}"
heat = "Heat"
time = "Time"
kind = "{1}"
name = {{ column = "Name" }}
value = "Value"
"""


@dataclass(frozen=True)
class Size:
    heats: int  # on each of the two furnaces
    images: int
    bar_mm: int
    mass_kg: int


SIZES: Final = {"small": Size(100, 1, 20, 1), "large": Size(5000, 10, 600, 50)}


@dataclass(frozen=True)
class Inputs:
    """Each is made when it is first needed."""

    folder: Path
    size: Size
    seed: int

    @cached_property
    def now_ms(self) -> int:
        return wall_ms()

    @cached_property
    def running(self) -> pd.DataFrame:
        """Both furnaces in the middle of a heat, the ladle just after its first analysis."""
        _, ladle = next(future_heats(SHOP, 0, self.seed))
        sampled_ms = int(ladle.events.query("name == 'Mn'")["received_ms"].min())
        heats = future_heats(SHOP, self.now_ms - sampled_ms, self.seed)
        events = concat_events([heat.events for _ in range(2) for heat in next(heats)])
        return events[events["received_ms"] <= self.now_ms]

    @property
    def words(self) -> dict[str, object]:
        """What the commands and paths name."""
        heat = self.running.query(f"unit == '{LADLE}'")["heat"].iloc[0]
        melt = self.running.query(f"unit == '{FURNACE}' and heat != '{heat}'")["heat"].iloc[0]
        named = {"ladle": LADLE, "furnace": FURNACE, "heat": heat, "melt": melt, "at": utc_text(self.now_ms)}
        return named | vars(self.size) | {"carbon": 0.35 + self.seed % 100 / 1000}

    @cached_property
    def past(self) -> list[pd.DataFrame]:
        """The same heats again and again, under new numbers and with new noise on the dips. The newest come last."""
        few, random = plant_history(SHOP, self.now_ms - 3 * HOUR_MS, self.seed), np.random.default_rng(self.seed)
        copies = []
        for age in reversed(range(self.size.heats // SHOP.history_heats)):
            times = {name: few[name] - age * _PERIOD_MS for name in ("time_ms", "end_ms", "received_ms")}
            numbers = few["heat"].cat.rename_categories([f"{age}-{name}" for name in few["heat"].cat.categories])
            noise = random.integers(-2, 3, len(few)) * (few["name"] == "temperature_c")
            earlier_ms = age * _PERIOD_MS * (few["name"] == "aim_time")
            copies.append(few.assign(**times, heat=numbers, value=few["value"] + noise - earlier_ms))
        return copies

    @cached_property
    def plant(self) -> Path:
        """With a model of each twin, fitted to the oldest heats, and an audit record for each heat."""
        folder = self._empty("plant")
        with fedtwin.open_plant(folder) as plant:
            plant.store.append(self.past[0])
            for twin in ("lf-temperature", "lf-chemistry", "eaf"):
                fedtwin.models(folder, promote=fedtwin.fit(folder, twin).version)
            plant.store.append(concat_events([*self.past[1:], self.running]))
            with plant.store.engine.begin() as connection:
                for number in range(self.size.heats):
                    log_action(connection, "aim", f"Heat {number}: {1570 + number % 50} °C", LADLE)
        return folder

    @cached_property
    def saved(self) -> Path:
        (folder := self.folder / "saved").mkdir()
        fedtwin.backup(self.plant, folder / "plant.zip")
        return folder

    @cached_property
    def partner(self) -> Path:
        """A small plant to federate with."""
        (folder := self.folder / "partner").mkdir()
        (folder / "plant.toml").write_text(plant_toml(SHOPS[0], eaf=True))
        with fedtwin.open_plant(folder) as plant:
            plant.store.append(plant_history(SHOPS[0], self.now_ms, self.seed))
        return folder

    @cached_property
    def exports(self) -> Path:
        """The ladle's tables as a plant's own programs write them, and an empty plant that maps them."""
        folder = self._empty("exports/plant", "".join(_SOURCE.format(*each, LADLE) for each in _EXPORTS.items()))
        events = concat_events(self.past).query(f"unit == '{LADLE}' and where != 'slag'")
        for name, kind in _EXPORTS.items():
            own = events[events["kind"] == kind]
            times = pd.to_datetime(own["time_ms"], unit="ms", utc=True).dt.tz_convert(SHOP.timezone)
            columns = {"Time": times.dt.strftime("%d.%m.%Y %H:%M:%S"), "Name": own["name"], "Value": own["value"]}
            table = pd.DataFrame({"Heat": own["heat"]} | columns)
            table.to_csv(folder.with_name(f"{name}.csv"), sep=";", decimal=",", index=False)
        return folder.parent

    @cached_property
    def images(self) -> Path:
        (folder := self.folder / "images").mkdir()
        for number in range(self.size.images):
            grey, _ = example(STYLES[number % len(STYLES)], self.seed + number, (960, 1280))
            cv2.imwrite(str(folder / f"{number}.png"), np.clip(255 * grey, 0, 255).astype(np.uint8))
        return folder

    @contextmanager
    def copy(self, names: Iterable[str]) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(dir=self.folder) as into:
            for name in names:
                shutil.copytree(getattr(self, name), Path(into, name))
            yield Path(into)

    def _empty(self, name: str, toml: str = "") -> Path:
        (folder := self.folder / name).mkdir(parents=True)
        (folder / "plant.toml").write_text("auto_refit = false\n" + plant_toml(SHOP, eaf=True) + toml)
        return folder
