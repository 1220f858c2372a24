"""Open a plant: read the `plant.toml` in its folder, and connect to its database."""

from dataclasses import dataclass
from pathlib import Path
from typing import Final, Self

from sqlalchemy import URL
from sqlalchemy.exc import DataError, OperationalError

from fedtwin.plant_config import PlantConfig, load_config
from fedtwin.store import Store, open_store
from fedtwin.store.database import error_summary
from fedtwin.store.database_settings import DatabaseSettings
from fedtwin_twins.errors import InputError

SQLITE_FILE: Final = "plant.sqlite"


@dataclass(frozen=True)
class Plant:
    """An open plant, with its folder, its configuration and its store of events and models.

    At the end of a `with` block, its database connections are closed, and a failure of the database becomes an
    `InputError`.
    """

    directory: Path
    config: PlantConfig
    store: Store
    copy_of: "Plant | None" = None  # the real plant, if this is the temporary copy of a replay

    @property
    def with_accounts(self) -> "Plant":
        """Return the plant whose accounts count. A revoked role must also be gone in a replay."""
        return self.copy_of or self

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self.store.engine.dispose()
        if isinstance(error, OperationalError | DataError):  # for example, a full disk or a lost connection
            raise InputError(f"The database of {self.config.name} fails: {error_summary(error)}") from error


def open_plant(directory: str | Path) -> Plant:
    """Open a plant, to read its configuration and its stored events.

    The database is created if there is none, and migrated if it is of an older revision. Use the result in a `with`
    block, which closes the connections to the database.

    Parameters
    ----------
    directory : str or Path
        The plant's folder, which holds `plant.toml`.

    Returns
    -------
    Plant
        It has the `directory`, the contents of `plant.toml` as `config`, and the database as `store`.
        `store.events()` returns all events as a pandas table.

    Raises
    ------
    InputError
        If `plant.toml` is missing or invalid, or the database cannot be opened.

    Examples
    --------
    >>> with fedtwin.open_plant("north") as plant:
    ...     events = plant.store.events()
    >>> plant.config.name, sorted(plant.config.units)
    ('north', ['EAF', 'LF1'])
    >>> "A1042" in set(events["heat"])
    True
    """
    folder = Path(directory)
    config = load_config(folder)
    return Plant(folder, config, open_store(database_location(folder, config.database)))


def database_location(folder: Path, database: DatabaseSettings | None) -> Path | URL:
    """Return the URL of the plant's PostgreSQL database if it has one, and otherwise the path of its SQLite file."""
    return database.address(folder) if database else folder / SQLITE_FILE
