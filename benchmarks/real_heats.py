"""Public heats, imported through an example mapping into a scratch folder."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

import fedtwin
from fedtwin.plant_config import PlantConfig
from fedtwin_twins.contract import Examples
from fedtwin_twins.heats import gather_heats
from fedtwin_twins.lf.temperature.twin import TWIN
from fedtwin_twins.plant_description import PlantDescription


@contextmanager
def real_plant(data: Path, example: str = "lf-temperature") -> Iterator[Path]:
    os.environ["FEDTWIN_DATA"] = str(data.resolve())
    with TemporaryDirectory() as scratch:
        (folder := Path(scratch) / "real").mkdir()
        shutil.copy(Path(__file__).parents[1] / "examples" / example / "plant.toml", folder)
        fedtwin.import_(folder)
        yield folder


def real_events(data: Path, example: str) -> tuple[pd.DataFrame, PlantConfig]:
    with real_plant(data, example) as folder, fedtwin.open_plant(folder) as plant:
        return plant.store.events(), plant.config


def in_time(examples: Examples, share: float) -> tuple[Examples, Examples]:
    """The first heats, and the rest."""
    first = examples.groups[: int(share * len(examples.groups))]
    return examples.of(first), examples.without(first)


def prepare(events: pd.DataFrame, plant: PlantDescription) -> Examples:
    return TWIN.prepare(gather_heats(events, list(plant.units), TWIN.longest_gap_ms), plant)
