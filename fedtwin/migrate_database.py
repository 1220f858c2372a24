"""Bring a plant's database up to the tables that this version of fedtwin uses, as `fedtwin migrate` does.

The migrations themselves are in `fedtwin/store/migrations/versions/`.
"""

from dataclasses import dataclass
from pathlib import Path

from fedtwin.plant import database_location
from fedtwin.plant_config import load_config
from fedtwin.store.database import database_name, open_unmigrated, upgrade
from fedtwin.store.schema import REVISION


@dataclass(frozen=True)
class MigrationReport:
    """The database that was migrated, and its revision before and after."""

    database: str
    found: str | None  # the revision before the migration, or None for a new database
    revision: str


def migrate(directory: str | Path = ".") -> MigrationReport:
    """Bring a plant's database to the revision that this version of fedtwin uses.

    A revision is a numbered layout of the database's tables. Opening a plant migrates it too, so this is needed only to
    do that step on its own, for example during an upgrade. All migrations run in one transaction: after a failure, the
    database is as it was.

    Parameters
    ----------
    directory : str or Path, default "."
        The plant's folder.

    Returns
    -------
    MigrationReport
        It has the name of the `database`, the revision that was `found` (`None` for a new database), and the `revision`
        that it has afterwards.

    Raises
    ------
    InputError
        If the database cannot be opened, was written by a newer fedtwin, or is in use by a server of 0.1.0 or 0.2.0.

    Examples
    --------
    A database that is up to date is left as it is:

    >>> report = fedtwin.migrate("north")
    >>> report.found == report.revision
    True
    """
    folder = Path(directory)
    with open_unmigrated(database_location(folder, load_config(folder).database), "was not migrated") as engine:
        return MigrationReport(database_name(engine), upgrade(engine), REVISION)
