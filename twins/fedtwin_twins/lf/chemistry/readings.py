"""Ladle heats as examples for `lf-chemistry`."""

from typing import Final

import numpy as np

from fedtwin_twins.contract import Examples, Quantity
from fedtwin_twins.heats import Heats, Indices
from fedtwin_twins.learning.drift import places
from fedtwin_twins.lf.chemistry.parameters import ELEMENTS, FROM_FIRST, FROM_LATER, FROM_TAP, STARTS, TABLE
from fedtwin_twins.lf.chemistry.windows import ELEMENT_OF, SPOILT, cut_windows
from fedtwin_twins.lf.log import SAMPLE
from fedtwin_twins.lf.past import log_of, slots, with_past
from fedtwin_twins.plant import PlantDescription

END_VIEW: Final = "end from the first sample alone"


def slots_of(place: Indices | int, element: Indices, start: Indices) -> Indices:
    return slots(place, element * len(STARTS) + start)


def prepare(heats: Heats, plant: PlantDescription) -> Examples:
    """A row for each element of each sample that has one before it, and for a heat's last from its first alone."""
    log = log_of(heats, plant)
    read = log.readings(SAMPLE)
    read = read[ELEMENT_OF[log.rows.species[read]] >= 0]
    of_read = log.rows.heat[read]
    sample: Indices = np.cumsum(np.diff([of_read, log.rows.time_ms[read]], prepend=-1).any(axis=0))
    ordinal = sample - sample[np.searchsorted(of_read, of_read)] + 1
    last = sample == sample[np.searchsorted(of_read, of_read, "right") - 1]
    asked = np.concatenate([np.arange(len(read)), np.flatnonzero(last & (ordinal > 2))])
    main, rows = np.arange(len(asked)) < len(read), read[asked]
    heat, time_ms, element = log.rows.heat[rows], log.rows.time_ms[rows], ELEMENT_OF[log.rows.species[rows]]
    inputs = cut_windows(log, plant, heat, element, time_ms, time_ms, first_only=~main)
    start, sampled = inputs["start"], np.isfinite(inputs["start_pct"])
    kept = (start >= 0) & (inputs["window"][:, SPOILT] == 0)
    examples = Examples(
        group=heat,
        unit=heats.unit[heat],
        heat=heats.heat[heat],
        time_ms=time_ms,
        name=np.array(ELEMENTS, object)[element],
        measured=log.rows.value[rows],
        main=main,
        inputs=inputs,
        views={
            "from the tap": sampled & (start == FROM_TAP),
            "from a later sample": sampled & (start == FROM_LATER),
            END_VIEW: sampled & (start == FROM_FIRST) & last[asked] & (~main | (ordinal[asked] == 2)),
            "in no sample before": main & ~sampled,
        },
        baselines={"last sample": inputs["start_pct"]},
        labels=log.materials,
        quantities={
            ELEMENTS[each]: Quantity(TABLE[ELEMENTS[each]].tolerance_pct, "%") for each in np.unique(element[kept])
        },
    )
    slot = slots_of(places(heats)[heat], element, start)
    return with_past(examples.take(kept), slot[kept], log.rows.received_ms[rows][kept])
