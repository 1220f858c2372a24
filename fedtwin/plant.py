"""A plant: a folder with `plant.toml` and the store."""

from dataclasses import dataclass
from pathlib import Path
from typing import Final, Self

from sqlalchemy import URL
from sqlalchemy.exc import DataError, OperationalError

from fedtwin.config import PlantConfig, load_config
from fedtwin.store import Store, open_store
from fedtwin.store.database import first_line
from fedtwin.store.settings import DatabaseSettings
from fedtwin_twins.errors import InputError

SQLITE: Final = "plant.sqlite"


@dataclass(frozen=True)
class Plant:
    directory: Path
    config: PlantConfig
    store: Store

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self.store.engine.dispose()
        if isinstance(error, OperationalError | DataError):  # such as a full disk, or a server that has gone
            raise InputError(f"The database of {self.config.name} fails: {first_line(error)}") from error


def open_plant(directory: str | Path) -> Plant:
    folder = Path(directory)
    config = load_config(folder)
    return Plant(folder, config, open_store(place_of(folder, config.database)))


def place_of(folder: Path, database: DatabaseSettings | None) -> Path | URL:
    return database.address(folder) if database else folder / SQLITE
