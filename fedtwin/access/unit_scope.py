"""Keep an account whose roles are for some units only within those units.

The *actor* is the account on whose behalf the code is running. These functions limit which units it sees, whose models
it may use, and which events it may store.
"""

from collections.abc import Collection
from dataclasses import replace

import pandas as pd
from sqlalchemy import Connection, select

from fedtwin.access.current_actor import current_actor
from fedtwin.installed_twins import load_twin, twin_names
from fedtwin.live.live_plant import LivePlant
from fedtwin.store.record_versions import NO_ID
from fedtwin.store.schema import events


def restrict_to_actor_units(live: LivePlant) -> LivePlant:
    """Return a view of the plant whose configuration has only the actor's units."""
    if (allowed := current_actor().units) is None:
        return live
    config = live.plant.config
    restricted = config.model_copy(
        update={"units": {name: unit for name, unit in config.units.items() if name in allowed}}
    )
    return replace(live, plant=replace(live.plant, config=restricted))


def may_access_twin(live: LivePlant, twin: str) -> bool:
    """Return whether the actor has the needed right on every unit that this twin serves."""
    return current_actor().has_access() or current_actor().has_access(_units_of_twin(live, twin))


def require_twin_access(live: LivePlant, twin: str) -> None:
    """Raise `AccessDeniedError` unless the actor has the needed right on every unit that this twin serves."""
    if not current_actor().has_access():
        current_actor().require(_units_of_twin(live, twin))


def _units_of_twin(live: LivePlant, twin: str) -> Collection[str]:
    """Return the units of the twin's process, since its model learns from them all and advises them all.

    A twin without any unit counts as belonging to the whole plant.
    """
    return live.plant.config.units_of(load_twin(twin).process) if twin in twin_names() else ()


def require_access_to_events(connection: Connection, rows: pd.DataFrame) -> None:
    """Raise `AccessDeniedError` unless the actor may store these rows of events.

    Call it in the transaction that appends them. A row with an id replaces the stored record of that id, so the actor
    needs the right on that record's unit too.
    """
    if current_actor().has_access() or rows.empty:
        return
    records = events.c.id != NO_ID, events.c.id.in_(set(rows["id"])), events.c.kind != ""
    replaced_units = connection.scalars(select(events.c.unit).where(*records).distinct())
    units = {*rows["unit"][rows["kind"] != ""], *replaced_units}  # A row without a kind only withdraws a record.
    current_actor().require(() if "" in units else units)  # An event without a unit concerns the whole plant.
