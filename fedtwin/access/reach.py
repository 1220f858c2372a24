"""How far the actor's units reach into a plant: its twins, its reports, and the events that are to be stored."""

from collections.abc import Collection
from dataclasses import replace

import pandas as pd
from sqlalchemy import Connection, select

from fedtwin.access.acting import actor
from fedtwin.catalogue import load_twin, twin_names
from fedtwin.live.live_plant import LivePlant
from fedtwin.store.schema import events
from fedtwin.store.versions import NO_ID


def narrowed(live: LivePlant) -> LivePlant:
    """The plant as if it had only the actor's units."""
    if (own := actor().units) is None:
        return live
    config = live.plant.config
    fewer = config.model_copy(update={"units": {name: unit for name, unit in config.units.items() if name in own}})
    return replace(live, plant=replace(live.plant, config=fewer))


def reaches_twin(live: LivePlant, twin: str) -> bool:
    return actor().reaches() or actor().reaches(_served(live, twin))


def require_twin(live: LivePlant, twin: str) -> None:
    if not actor().reaches():
        actor().require(_served(live, twin))


def _served(live: LivePlant, twin: str) -> Collection[str]:
    """A twin's model rests on all units of its process, and advises them all. With none, it is the whole plant's."""
    return live.plant.config.units_of(load_twin(twin).process) if twin in twin_names() else ()


def require_rows(connection: Connection, rows: pd.DataFrame) -> None:
    """In the transaction that appends them. A row with an id replaces that record, on whichever unit it is."""
    if actor().reaches() or rows.empty:
        return
    records = events.c.id != NO_ID, events.c.id.in_(set(rows["id"])), events.c.kind != ""
    units = {*rows["unit"][rows["kind"] != ""], *connection.scalars(select(events.c.unit).where(*records).distinct())}
    actor().require(() if "" in units else units)
