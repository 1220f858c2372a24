"""Declare that a restored copy replaces the original plant, as `fedtwin attach` does."""

from pathlib import Path

from sqlalchemy import Connection, update

from fedtwin.access.audit_log import log_action
from fedtwin.plant import database_location, open_plant
from fedtwin.store.database import open_unmigrated, transaction
from fedtwin.store.restores_and_kafka_offsets import is_detached, restores


def attach(directory: str | Path = ".") -> bool:
    """Let a restored copy take the place of the original plant.

    A plant that `restore` has brought back is detached: it does not connect to the brokers, the polled SQL sources or
    the coordinator that its `plant.toml` names, because it would take the original's messages. Call this once the
    original has been stopped for good. Servers that are running on the copy stop, and must be started again.

    Parameters
    ----------
    directory : str or Path, default "."
        The folder of the restored plant.

    Returns
    -------
    bool
        True if the plant was detached until now, and False if there was nothing to do.

    Examples
    --------
    >>> saved = fedtwin.backup("north", "north.zip")
    >>> restored = fedtwin.restore("north.zip", "recovered")
    >>> fedtwin.attach("recovered"), fedtwin.attach("recovered")
    (True, False)
    """
    with open_plant(directory) as plant:
        location = database_location(plant.directory, plant.config.database)
    # An open plant's connections refuse this change, so it gets its own. A server on the copy stops after it.
    with open_unmigrated(location, "was left as it is") as engine, transaction(engine, write=True) as connection:
        if was_detached := is_detached(connection):
            mark_attached(connection)
    return was_detached


def mark_attached(connection: Connection) -> None:
    """Note that this database is the plant's real one, also in the audit log."""
    connection.execute(update(restores).values(detached=False))
    log_action(connection, "restore", "Attached the restored plant: it replaces the original")
