"""`fedtwin move-store`: a plant's SQLite file into its PostgreSQL database."""

from pathlib import Path

from fedtwin.config import load_config
from fedtwin.live.live_plant import WORKER_ROLE
from fedtwin.plant import SQLITE
from fedtwin.progress import Progress, quiet
from fedtwin.store.copying import filled_tables, refill, snapshot, take_over
from fedtwin.store.database import claim, transaction, unmigrated
from fedtwin_twins.errors import InputError


def move_store(directory: str | Path = ".", *, progress: Progress = quiet) -> dict[str, int]:
    """Copy everything, or nothing, and count the rows of each table. The file stays."""
    folder = Path(directory)
    if not (database := load_config(folder).database):
        raise InputError("first name the PostgreSQL database in plant.toml, under [database]")
    if not (path := folder / SQLITE).exists():
        raise InputError(f"there is no {path} to move")
    with unmigrated(path) as old, claim(old, WORKER_ROLE) as unserved, snapshot(old) as contents:
        if not unserved():
            raise InputError(f"a server still works on {path}: stop it first")
        with (
            unmigrated(database.address(folder), "was left as it is") as new,
            transaction(new, write=True) as target,
        ):
            take_over(target)
            if filled := filled_tables(target):
                raise InputError(f"the database is not empty, and was left as it is: it has {', '.join(filled)}")
            return refill(target, contents, progress)
