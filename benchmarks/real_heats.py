"""The public `lf-temperature` heats, imported through the example mapping into a scratch folder."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

import fedtwin
from twins.contract import Examples
from twins.heats import gather_heats
from twins.lf.temperature import TWIN
from twins.plant import PlantDescription


@contextmanager
def real_plant(data: Path) -> Iterator[Path]:
    os.environ["FEDTWIN_DATA"] = str(data.resolve())
    with TemporaryDirectory() as scratch:
        (folder := Path(scratch) / "real").mkdir()
        shutil.copy(Path(__file__).parents[1] / "examples" / "lf-temperature" / "plant.toml", folder)
        fedtwin.import_(folder)
        yield folder


def prepare(events: pd.DataFrame, plant: PlantDescription) -> Examples:
    return TWIN.prepare(gather_heats(events, list(plant.units), TWIN.longest_gap_ms), plant)
