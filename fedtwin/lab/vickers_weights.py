"""Load and store the weights of the neural networks that find Vickers indentations.

fedtwin ships one set of weights. A laboratory can train its own with `fedtwin vickers-adapt`, and keep them in a file
or in its plant's database. The store is imported only where it is needed, since measuring needs no plant.
"""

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

WEIGHTS_FILE_NAME: Final = "vickers.safetensors"  # in a plant's folder
_DATABASE: Final = "the plant's database"


def load_weights(path: str | Path | None = None, plant_directory: Path | None = None) -> Arrays:
    """Return the weights in the file `path`, or else the plant's own, or else the shipped ones.

    A plant's own weights are those in its database, or else those in `vickers.safetensors` in its folder.
    """
    if plant_directory and not plant_directory.is_dir():
        raise InputError(f"the plant {plant_directory} is not a folder")
    if path is None and plant_directory:
        if (plant_directory / "plant.toml").exists() and (stored := _read_from_database(plant_directory)):
            return _parse_weights(stored, _DATABASE)
        path = _file_in_folder(plant_directory)
    try:
        return _shipped_weights() if path is None else _parse_weights(Path(path).read_bytes(), path)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from None


def plant_weights(plant: "Plant") -> Arrays:
    """Return the weights in an open plant's database, or else those in its folder, or else the shipped ones."""
    from fedtwin.store.lab_weights import read_weights

    stored = read_weights(plant.store.engine)
    return _parse_weights(stored, _DATABASE) if stored else load_weights(_file_in_folder(plant.directory))


def store_weights(plant: "Plant", weights: Arrays) -> None:
    """Store weights in the plant's database, which makes them the ones that it measures with."""
    from fedtwin.clock import wall_ms
    from fedtwin.store.lab_weights import add_weights

    add_weights(plant.store.engine, save(weights), wall_ms())


def _read_from_database(folder: Path) -> bytes | None:
    """Return the newest weights in the plant's database, or None. A missing SQLite file is not created for this."""
    from fedtwin.plant import database_location, open_plant
    from fedtwin.plant_config import load_config
    from fedtwin.store.lab_weights import read_weights

    database = database_location(folder, load_config(folder).database)
    if isinstance(database, Path) and not database.exists():
        return None
    with open_plant(folder) as plant:
        return read_weights(plant.store.engine)


def _file_in_folder(folder: Path) -> Path | None:
    return folder / WEIGHTS_FILE_NAME if (folder / WEIGHTS_FILE_NAME).exists() else None


def _shipped_weights() -> Arrays:
    return load(files("fedtwin_twins.hardness.vickers").joinpath("weights.safetensors").read_bytes())


def _parse_weights(data: bytes, source: object) -> Arrays:
    """Return the weights in a safetensors file's bytes. They must be finite, and shaped like the shipped ones."""
    try:
        weights = load(data)
    except (SafetensorError, KeyError):  # KeyError means a type of number that NumPy lacks.
        weights = {}
    layouts = [
        {name: (array.shape, array.dtype) for name, array in each.items()} for each in (weights, _shipped_weights())
    ]
    if layouts[0] != layouts[1] or not all(np.isfinite(array).all() for array in weights.values()):
        raise InputError(f"{source} does not hold weights from `fedtwin vickers-adapt`")
    return weights
