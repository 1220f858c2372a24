"""Readings become `hardness_hv` measurements of a heat."""

from collections.abc import Sequence

from sqlalchemy import select

from fedtwin import typed
from fedtwin.live.live_plant import LivePlant
from fedtwin.shop import journal
from fedtwin.store import Entry
from fedtwin.store.schema import entries, heats
from fedtwin_connectors.names import respell
from fedtwin_twins.errors import InputError
from fedtwin_twins.events import event_table
from fedtwin_twins.hardness.vickers.standard import Reading


def place_of(live: LivePlant, heat: str, unit: str | None) -> tuple[str, str, int | None]:
    """The heat, its unit (by default the last that it was on) and the time of its last event there, if any."""
    heat, units = typed.name(heat, "the heat"), list(live.plant.config.units)
    if unit:
        if (unit := respell([unit], units)[0]) not in units:
            raise InputError(f"plant.toml has no unit {unit!r}; it has: {', '.join(units)}")
        units = [unit]
    query = select(heats.c.unit, heats.c.last_ms).where(heats.c.heat == heat, heats.c.unit.in_(units))
    query = query.where(heats.c.last_ms.is_not(None))
    with live.plant.store.engine.connect() as connection:
        last = connection.execute(query.order_by(heats.c.last_ms.desc()).limit(1)).first()
    if last is None and len(units) > 1:
        raise InputError(f"no unit has a heat {heat!r} yet: check the number, or name the unit ({', '.join(units)})")
    return (heat, last.unit, last.last_ms) if last else (heat, units[0], None)


def record(live: LivePlant, heat: str, unit: str | None, author: str, digest: str, readings: Sequence[Reading]) -> str:
    """Store one image's readings. They replace what was stored from the same file, for whatever heat."""
    heat, unit, last_ms = place_of(live, heat, unit)
    key, now_ms = f"vickers:{digest}", live.clock()
    # The hardness is the steel's as the heat left it. Dated days later, it would begin a new heat of that number.
    first_ms = now_ms if last_ms is None else last_ms + 1
    times_ms = [first_ms + index for index in range(len(readings))]
    values = [reading.hardness_hv for reading in readings]
    columns = {"kind": "measurement", "name": "hardness_hv", "where": "part", "value": values, "id": key}
    events = event_table(time_ms=times_ms, received_ms=max(now_ms, *times_ms), unit=unit, heat=heat, **columns)
    results = ", ".join(reading.hardness for reading in readings)
    words = f"Stored {results} from {readings[0].image} for {'the new ' * (last_ms is None)}heat {heat} on {unit}"
    query = select(entries.c.heat, entries.c.action).where(entries.c.record == key).order_by(entries.c.number.desc())
    with live.plant.store.engine.connect() as connection:
        earlier = connection.execute(query.limit(1)).first()
    if earlier and earlier.action == "hardness":
        words += f", in place of this image's readings for heat {earlier.heat}"
    journal.append(live, events, Entry(key, unit, heat, now_ms, typed.name(author, "your name"), "hardness", words))
    return words
