"""The Vickers networks' weights: in a file, in a plant's database, or as shipped."""

from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Final

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from fedtwin_twins.contract import Arrays
from fedtwin_twins.errors import InputError

if TYPE_CHECKING:
    from fedtwin.plant import Plant

OWN: Final = "vickers.safetensors"  # in a plant's folder
_DATABASE: Final = "the plant's database"


def load_weights(path: str | Path | None = None, plant_directory: Path | None = None) -> Arrays:
    """This file's, else the plant's own, else the shipped ones."""
    if plant_directory and not plant_directory.is_dir():
        raise InputError(f"the plant {plant_directory} is not a folder")
    if path is None and plant_directory:
        if (plant_directory / "plant.toml").exists() and (stored := _stored(plant_directory)):
            return _checked(stored, _DATABASE)
        path = _own_file(plant_directory)
    try:
        return _shipped() if path is None else _checked(Path(path).read_bytes(), path)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from None


def plant_weights(plant: "Plant") -> Arrays:
    """Those in its database, else those in its folder, else the shipped ones."""
    from fedtwin.store.lab_weights import read_weights

    stored = read_weights(plant.store.engine)
    return _checked(stored, _DATABASE) if stored else load_weights(_own_file(plant.directory))


def adopt_weights(plant: "Plant", weights: Arrays) -> None:
    from fedtwin.clock import wall_ms
    from fedtwin.store.lab_weights import add_weights

    add_weights(plant.store.engine, save(weights), wall_ms())


def _stored(folder: Path) -> bytes | None:
    """Return the newest weights in the plant's database, or None. A missing SQLite file is not created for this."""
    from fedtwin.config import load_config
    from fedtwin.plant import open_plant, place_of
    from fedtwin.store.lab_weights import read_weights

    database = place_of(folder, load_config(folder).database)
    if isinstance(database, Path) and not database.exists():
        return None
    with open_plant(folder) as plant:
        return read_weights(plant.store.engine)


def _own_file(folder: Path) -> Path | None:
    return folder / OWN if (folder / OWN).exists() else None


def _shipped() -> Arrays:
    return load(files("fedtwin_twins.hardness.vickers").joinpath("weights.safetensors").read_bytes())


def _checked(data: bytes, place: object) -> Arrays:
    try:
        weights = load(data)
    except (SafetensorError, KeyError):  # the second for a type of number that NumPy lacks
        weights = {}
    forms = [{name: (array.shape, array.dtype) for name, array in each.items()} for each in (weights, _shipped())]
    if forms[0] != forms[1] or not all(np.isfinite(array).all() for array in weights.values()):
        raise InputError(f"{place} does not hold weights from `fedtwin vickers-adapt`")
    return weights
