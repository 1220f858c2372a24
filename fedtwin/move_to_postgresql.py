"""Copy a plant's data from its SQLite file into its PostgreSQL database, as `fedtwin move-store` does."""

from pathlib import Path

from fedtwin.live.live_plant import WORKER_ROLE
from fedtwin.plant import SQLITE_FILE
from fedtwin.plant_config import load_config
from fedtwin.progress import Progress, no_progress
from fedtwin.store.database import open_unmigrated, process_lock, transaction
from fedtwin.store.database_copy import lock_all_tables, replace_contents, snapshot, tables_with_data
from fedtwin_twins.errors import InputError


def move_store(directory: str | Path = ".", *, progress: Progress = no_progress) -> dict[str, int]:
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
    if not (path := folder / SQLITE_FILE).exists():
        raise InputError(f"there is no {path} to move")
    with (
        open_unmigrated(path) as sqlite_engine,
        process_lock(sqlite_engine, WORKER_ROLE) as try_worker_lock,
        snapshot(sqlite_engine) as contents,
    ):
        if not try_worker_lock():
            raise InputError(f"a server still works on {path}: stop it first")
        with (
            open_unmigrated(database.address(folder), "was left as it is") as postgresql_engine,
            transaction(postgresql_engine, write=True) as target,
        ):
            lock_all_tables(target)
            if filled := tables_with_data(target):
                raise InputError(f"the database is not empty, and was left as it is: it has {', '.join(filled)}")
            return replace_contents(target, contents, progress)
