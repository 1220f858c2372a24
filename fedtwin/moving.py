"""Copy a plant's data from its SQLite file into its PostgreSQL database, as `fedtwin move-store` does."""

from pathlib import Path

from fedtwin.config import load_config
from fedtwin.live.live_plant import WORKER_ROLE
from fedtwin.plant import SQLITE
from fedtwin.progress import Progress, quiet
from fedtwin.store.copying import filled_tables, refill, snapshot, take_over
from fedtwin.store.database import claim, transaction, unmigrated
from fedtwin_twins.errors import InputError


def move_store(directory: str | Path = ".", *, progress: Progress = quiet) -> dict[str, int]:
    """Copy a plant's data from `plant.sqlite` into the PostgreSQL database that its `plant.toml` names.

    First stop the plant's server and add a `[database]` table to `plant.toml`. Everything is copied in one transaction,
    so after a failure nothing is. The SQLite file is left in place.

    Parameters
    ----------
    directory : str or Path, default "."
        The plant's folder.
    progress : callable, optional
        A function that is called with a line of text as the work goes on, such as `print`.

    Returns
    -------
    dict of str to int
        The number of rows that were copied, for each table.

    Raises
    ------
    InputError
        If `plant.toml` names no database, there is no SQLite file, a server still works on that file, or the PostgreSQL
        database is not empty.

    Examples
    --------
    The plant `north` names no PostgreSQL database yet, so the call says what to do first:

    >>> try:
    ...     rows = fedtwin.move_store("north")
    ... except fedtwin.InputError as error:
    ...     print(error)
    first name the PostgreSQL database in plant.toml, under [database]
    """
    folder = Path(directory)
    if not (database := load_config(folder).database):
        raise InputError("first name the PostgreSQL database in plant.toml, under [database]")
    if not (path := folder / SQLITE).exists():
        raise InputError(f"there is no {path} to move")
    with (
        unmigrated(path) as sqlite_engine,
        claim(sqlite_engine, WORKER_ROLE) as try_worker_lock,
        snapshot(sqlite_engine) as contents,
    ):
        if not try_worker_lock():
            raise InputError(f"a server still works on {path}: stop it first")
        with (
            unmigrated(database.address(folder), "was left as it is") as postgresql_engine,
            transaction(postgresql_engine, write=True) as target,
        ):
            take_over(target)
            if filled := filled_tables(target):
                raise InputError(f"the database is not empty, and was left as it is: it has {', '.join(filled)}")
            return refill(target, contents, progress)
