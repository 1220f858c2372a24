"""What a twin sees beside the heat itself: the unit's last few heats, and the same steel on the unit before."""

from dataclasses import replace

import numpy as np
import pandas as pd

from fedtwin_twins.contract import Twin
from fedtwin_twins.heats import Heats, Indices, gather_heats
from fedtwin_twins.plant import PlantDescription


def heats_before(twin: Twin) -> int:
    """How many of the unit's previous heats a prediction may depend on. A twin need not say."""
    return getattr(twin, "heats_before", 0)


def feeding_units(twin: Twin, plant: PlantDescription) -> list[str]:
    """Those of the process that the twin names in `fed_by`, if it has that."""
    return plant.units_of(getattr(twin, "fed_by", ""))


def heats_for(twin: Twin, events: pd.DataFrame, plant: PlantDescription) -> Heats:
    """All heats that the twin serves, as `prepare` takes them."""
    heats = gather_heats(events, plant.units_of(twin.process), twin.longest_gap_ms)
    if not (feeding := feeding_units(twin, plant)):
        return heats
    return with_upstream(heats, gather_heats(events, feeding, twin.longest_gap_ms), twin.longest_gap_ms)


def heat_for(
    twin: Twin, events: pd.DataFrame, plant: PlantDescription, unit: str, heat: str, as_of_ms: int
) -> Heats | None:
    """The latest heat of this number as `advise` takes it, from a table that holds its context too."""
    heats = heats_for(twin, known_at(events, as_of_ms), plant)
    on_unit = np.flatnonzero(heats.unit == unit)
    if not len(found := np.flatnonzero(heats.heat[on_unit] == heat)):
        return None
    earlier = on_unit[max(found[-1] - heats_before(twin), 0) : found[-1]]
    return replace(heats.one(on_unit[found[-1]]), look_back=lambda: heats.take(earlier) or None)


def known_at(events: pd.DataFrame, as_of_ms: int) -> pd.DataFrame:
    return events[(events["received_ms"].to_numpy() <= as_of_ms) & (as_of_ms < events["until_ms"].to_numpy())]


def with_upstream(heats: Heats, feeding: Heats, longest_gap_ms: int) -> Heats:
    """Give each heat the one of `feeding` that has its number and began nearest in time, within the gap."""
    ours, theirs = (
        pd.DataFrame({"ms": each.start_ms, "heat": pd.array(each.heat, "str"), name: np.arange(len(each))})
        for each, name in ((heats, "our"), (feeding, "their"))
    )
    pairs = pd.merge_asof(
        ours.sort_values("ms"), theirs.sort_values("ms"), "ms", by="heat", tolerance=longest_gap_ms, direction="nearest"
    )
    index: Indices = pairs.sort_values("our")["their"].fillna(-1).to_numpy(np.int64)
    return replace(heats, upstream=feeding.take(index))
