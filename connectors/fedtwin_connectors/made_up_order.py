"""Put the heats of a table without times in order, after those that earlier imports have stored.

`heat_totals` dates each row by its line. Here the rows are moved by whole steps, so that all rows of a heat share its
time, a stored heat keeps its time, and new heats follow. A *place* is a time counted in such steps.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Final

import numpy as np
import pandas as pd

from fedtwin_connectors.event_parsing import ParsedEvents
from fedtwin_connectors.heat_totals import MADE_UP_STEP_MS, made_up_start_ms
from fedtwin_connectors.source_settings import Column, Source
from fedtwin_twins.events import REUSE_GAP_MS

_HEAT: Final = ["unit", "heat", "use"]  # `use` counts the earlier heats that had the same number.


@dataclass(frozen=True)
class StoredHeats:
    """What earlier imports have stored of a source without times."""

    times: pd.DataFrame  # the unit, heat and time_ms of its events
    remapped: bool  # The mapping has changed since, and may now put the heats in another order.


def in_heat_order(
    readings: Sequence[ParsedEvents], lines: Mapping[int, int], source: Source, stored: StoredHeats | None
) -> Iterator[ParsedEvents]:
    """Yield the pieces of a source with each event moved to its heat's place. `lines` has each row key's line."""
    filled = [each.rows[["unit", "heat", "time_ms", "row_key"]] for each in readings if len(each.rows)]
    if not filled:
        yield from readings
        return
    events = pd.concat(filled, ignore_index=True).astype({"unit": object, "heat": object})
    events["line"] = events["row_key"].map(lines)
    row_place = made_up_start_ms(events["line"].to_numpy(), source.newest_first) // MADE_UP_STEP_MS
    events = events.assign(place=row_place, after_start_ms=events["time_ms"] - row_place * MADE_UP_STEP_MS)
    events["use"] = _uses(events, source)
    by_heat = events.sort_values("line").groupby(_HEAT)
    heats = by_heat.agg(place=("place", "first"), after_start_ms=("after_start_ms", "min")).sort_values("place")
    if stored is not None and len(stored.times):
        heats["place"] = _places_among_stored(heats, stored, source)
    shift_ms = (events.join(heats["place"].rename("new"), on=_HEAT)["new"].to_numpy() - row_place) * MADE_UP_STEP_MS
    ends = np.cumsum([len(each.rows) for each in readings])
    for reading, own_shift_ms in zip(readings, np.split(shift_ms, ends[:-1]), strict=True):
        rows = reading.rows
        moved = {key: rows[key] + own_shift_ms * (rows[key] > 0) for key in ("time_ms", "end_ms", "received_ms")}
        moved["received_ms"] = moved["received_ms"].mask(rows["stated"], rows["received_ms"])
        yield replace(reading, rows=rows.assign(**moved))


def _uses(events: pd.DataFrame, source: Source) -> "pd.Series[int]":
    """Return for each event how many earlier heats had its number.

    Only a table with one row for each heat can show that, by another row with the number some lines further on.
    """
    if any(
        event.only or any(isinstance(field, Column) for field in (event.kind, event.name, event.where, event.material))
        for event in source.event_mappings()
    ):
        return pd.Series(0, events.index)
    ordered = events.sort_values("time_ms")
    number = [ordered["unit"], ordered["heat"]]
    return (ordered["time_ms"].groupby(number).diff() > REUSE_GAP_MS).astype(int).groupby(number).cumsum()


def _places_among_stored(heats: pd.DataFrame, stored: StoredHeats, source: Source) -> list[int]:
    """Return the places of the source's heats, which come oldest first with the places that their lines give them."""
    first_ms = stored.times.assign(use=_uses(stored.times, source)).groupby(_HEAT)["time_ms"].min()
    known = ((first_ms.reindex(heats.index) - heats["after_start_ms"]) / MADE_UP_STEP_MS).round()
    if stored.remapped:
        known[known.notna()] = np.sort(known.dropna())
    taken = {*(first_ms // MADE_UP_STEP_MS), *known.dropna().astype(int)}
    last = max(taken)
    # A new row above a stored heat, such as one that was set aside before, keeps its distance if that place is free.
    wanted = heats["place"] + (known - heats["place"]).bfill()
    places: list[int] = []
    for is_stored, place in zip(known.notna(), wanted, strict=True):
        is_free = not np.isnan(place) and place not in taken and (not places or place > places[-1])
        places.append(int(place) if is_stored or is_free else last + 1)
        taken.add(places[-1])
        last = max(last, places[-1])
    return places
