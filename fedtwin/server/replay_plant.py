"""Make the temporary copy of a plant into which a replay is played, so that the plant itself stays as it is."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Final

from fedtwin.plant import SQLITE_FILE, Plant
from fedtwin.progress import no_progress
from fedtwin.store import Store, open_store
from fedtwin.store.database import open_unmigrated, transaction
from fedtwin.store.database_copy import replace_contents, snapshot
from fedtwin_twins.events import COLUMNS, HOUR_MS, NEVER_MS, event_table

# Twins look back on a unit's last heats. A month of them is enough, and is copied in seconds.
_HISTORY_MS: Final = 30 * 24 * HOUR_MS
_COPIED_TABLES: Final = ("models", "lab_weights", "origin")  # The last holds the id without which no database opens.


@contextmanager
def replay_plant(plant: Plant, first_event_ms: int) -> Iterator[Plant]:
    """Yield a copy of the plant with its models and its last heats before `first_event_ms`, and delete it afterwards.

    Later events are left out, since the replay may bring them again. The accounts stay those of the plant itself.
    """
    with tempfile.TemporaryDirectory(prefix="fedtwin-replay-") as folder:
        path = Path(folder) / SQLITE_FILE
        _copy_models(plant.store, path)
        config = plant.config.model_copy(update={"database": None})
        with Plant(plant.directory, config, open_store(path), copy_of=plant) as copy:
            for unit in config.units:
                events = plant.store.period_events(unit, first_event_ms - _HISTORY_MS, first_event_ms - 1)
                past = events[(events["time_ms"] < first_event_ms) & (events["until_ms"] == NEVER_MS)]
                # Without its id, no event can be replaced by a part of its record that another unit or the replay has.
                copy.store.append(event_table(**{name: past[name].array for name in COLUMNS if name != "id"}))
            yield copy


def _copy_models(store: Store, path: Path) -> None:
    """Create a SQLite database at `path` that has the store's models and nothing else."""
    with (
        snapshot(store.engine) as contents,
        open_unmigrated(path) as engine,
        transaction(engine, write=True) as connection,
    ):
        models_only = replace(
            contents, batches=lambda table: contents.batches(table) if table.name in _COPIED_TABLES else ()
        )
        replace_contents(connection, models_only, no_progress)
